"""A function's arguments by name: which of them are input, and how they fill other functions."""

import copy
import inspect
import sys
from collections.abc import Callable, Collection, Hashable, Mapping
from inspect import Parameter
from typing import Any

from otel_agent_obs._runtime.functions import name_of, unwrapped
from otel_agent_obs._runtime.injected import injected

Arguments = dict[str, Any]

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


def parameters_of(fn: Callable[..., Any]) -> list[Parameter]:
    try:
        if sys.version_info >= (3, 14):
            from annotationlib import Format

            signature = inspect.signature(fn, annotation_format=Format.FORWARDREF)
        else:
            signature = inspect.signature(fn)
    except ValueError:  # Some built-ins have no signature.
        return [Parameter("args", Parameter.VAR_POSITIONAL)]
    return list(signature.parameters.values())


def any_arguments(**arguments: Any) -> None:
    """Has the signature of a tool that is called by name."""


class Parameters:
    """The parameters of a decorated function, worked out once."""

    def __init__(self, fn: Callable[..., Any], ignore: Collection[str] = ()) -> None:
        parameters = parameters_of(fn)
        self.function = name_of(fn)
        *_, self.origin = unwrapped(fn)  # the same object, whichever decorator is looking
        self.names = frozenset(p.name for p in parameters if p.kind != Parameter.VAR_KEYWORD)
        self.takes_keywords = len(self.names) < len(parameters)
        self._positional = [p.name for p in parameters if p.kind in _POSITIONAL]
        self._rest = next((p.name for p in parameters if p.kind == Parameter.VAR_POSITIONAL), None)
        self._defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self.require_ignorable(ignore)
        self.not_input = frozenset(
            [
                *ignore,
                *(name for name in self._positional[:1] if name in ("self", "cls")),
                *injected(fn, parameters),
            ]
        )

    @classmethod
    def of_dispatched(cls, tool: str) -> "Parameters":
        """For a tool that has no Python signature: its arguments may have any names."""
        parameters = copy.copy(_ANY_PARAMETERS)
        parameters.function = tool
        return parameters

    def require_ignorable(self, ignore: Collection[str]) -> None:
        if not self.takes_keywords and (unknown := set(ignore) - self.names):
            raise TypeError(
                f"ignore names {min(unknown)!r}, which is not a parameter of {self.function}()"
            )

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Arguments:
        """Every argument by name, with defaults; those of `**kwargs` stand beside the others.

        `Signature.bind` costs as much as the rest of a span, and a wrong call is the function's to
        refuse.
        """
        arguments = self._defaults.copy()
        arguments.update(zip(self._positional, args))  # noqa: B905
        if self._rest:
            arguments[self._rest] = args[len(self._positional) :]
        if kwargs:
            arguments.update(kwargs)
        return arguments

    def left_out(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Collection[str]:
        """The optional parameters that a call does not fill."""
        if not self._defaults:
            return ()
        return self._defaults.keys() - kwargs.keys() - set(self._positional[: len(args)])

    def input(self, arguments: Arguments) -> Arguments:
        """The arguments without `self`, `cls`, and injected or ignored parameters."""
        if not self.not_input:
            return arguments
        return {name: value for name, value in arguments.items() if name not in self.not_input}


class ByName:
    """Stands where a function would be filled by name, and says itself which names it takes."""

    names: tuple[str, ...]

    def __call__(self, arguments: Arguments, /) -> Any:
        """`arguments` has those of `names` that the call has."""
        raise NotImplementedError

    def subject(self, arguments: Arguments) -> tuple[Hashable, Arguments]:
        """What it would call, and with which arguments."""
        return self, arguments


class Filled:
    """A user's function whose parameters are filled by name from a call's arguments."""

    def __init__(
        self,
        role: str,
        fn: Callable[..., Any],
        source: Parameters,
        *,
        ours: Collection[str] = (),
        takes_state: bool = False,
        late: bool = False,
    ) -> None:
        """`ours` are names that we supply; with `late`, yet others may turn up at the call."""
        self.fn = fn
        # Two bound methods of one object are equal, though not the same.
        self.identity: Hashable = fn if inspect.isroutine(fn) else id(fn)
        parameters = [] if isinstance(fn, ByName) else parameters_of(fn)
        self.state_name = parameters[0].name if takes_state and parameters else None
        if takes_state:
            if not parameters or parameters[0].kind not in (*_POSITIONAL, Parameter.VAR_POSITIONAL):
                raise TypeError(f"{role} must take the state as its first parameter")
            parameters = parameters[1:]
        parameters = [p for p in parameters if p.kind not in _VARIADIC]
        self.names = list(fn.names) if isinstance(fn, ByName) else [p.name for p in parameters]
        self._by_position = [p.name for p in parameters if p.kind == Parameter.POSITIONAL_ONLY]
        self._defaults = optional = {
            p.name: p.default for p in parameters if p.default is not p.empty
        }
        self.required = set(self.names) - set(optional)
        available = source.names | set(ours)
        for name in self.names:
            if name in ours and name in source.names:
                raise TypeError(
                    f"{role} takes {name!r}, which could mean the check's own or that of "
                    f"{source.function}(); rename the function's parameter"
                )
            if not (name in available or name in optional or late or source.takes_keywords):
                raise TypeError(
                    f"{role} takes {name!r}, which nothing fills. It may take: "
                    f"{', '.join(sorted(available)) or 'nothing'}. "
                    "Rename the parameter, give it a default, or bind it with a lambda"
                )

    def subject(self, arguments: Arguments) -> tuple[Hashable, Arguments]:
        """What it would call, and with which arguments."""
        taken = {name: arguments[name] for name in self.names if name in arguments}
        return self.fn.subject(taken) if isinstance(self.fn, ByName) else (self.identity, taken)

    def __call__(self, arguments: Arguments, *leading: Any) -> Any:
        taken = {name: arguments[name] for name in self.names if name in arguments}
        if isinstance(self.fn, ByName):
            return self.fn(taken)
        for name in self._by_position:
            leading += (taken.pop(name) if name in taken else self._defaults[name],)
        return self.fn(*leading, **taken)


_ANY_PARAMETERS = Parameters(any_arguments)
# Stands in for the function where a scope or a check is a block.
NO_PARAMETERS = Parameters(lambda: None)
NO_PARAMETERS.function = ""
