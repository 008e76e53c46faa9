"""What makes a scope both a decorator and a block."""

from collections.abc import Callable, Iterable
from types import TracebackType
from typing import Any, TypeVar

from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.functions import is_async
from otel_agent_obs._runtime.signatures import NO_PARAMETERS, Filled, Parameters
from otel_agent_obs._runtime.validation import require_ignore, require_text
from otel_agent_obs._scopes.decorating import Begin, Role, decorating, ignoring
from otel_agent_obs._scopes.driver import Invocation
from otel_agent_obs._scopes.engine import Call, Handle, innermost
from otel_agent_obs._scopes.unfinished import traced_to_the_end

F = TypeVar("F", bound=Callable[..., Any])

Id = str | int | Callable[..., object] | None
IdOfCall = Callable[[Invocation], str | None]


class _NoInput:
    def __repr__(self) -> str:
        return "..."  # as `help` shows a default


NO_INPUT: Any = _NoInput()


class Scope:
    """A decorator for any kind of function, and a `with` or `async with` block."""

    def __init__(
        self,
        prepare: Callable[[Parameters], Begin],
        input: object = NO_INPUT,
        ignore: Iterable[str] = (),
        role: Role | None = None,
    ) -> None:
        """`prepare` does once, for a function's parameters, all that need not be done per call."""
        self._prepare = prepare
        self._input = input
        self._ignore = require_ignore(ignore)
        self._role = role
        self._open: list[Call] = []

    def __call__(self, fn: F, /) -> F:
        if self._input is not NO_INPUT:
            raise TypeError("input= is for a block; a decorated function's input is its arguments")
        return decorating(self._role, fn, self._wrap)

    def _wrap(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        parameters = Parameters(fn, self._ignore)
        start = self._prepare(parameters)

        def begin(invocation: Invocation) -> Call:
            call = start(invocation)
            if call.recording or call.record:
                call.set_input(parameters.input(invocation.arguments))
            return call

        return self._around(ignoring(fn, parameters, self._ignore), parameters, begin)

    def _around(
        self, fn: Callable[..., Any], parameters: Parameters, begin: Begin
    ) -> Callable[..., Any]:
        return traced_to_the_end(fn, parameters, begin, is_tool=self._role == "tool")

    def __enter__(self) -> Handle:
        call = self._prepare(NO_PARAMETERS)(Invocation(NO_PARAMETERS, (), {}))
        if (value := self._input) is not NO_INPUT:
            if self._ignore and isinstance(value, dict):
                value = {key: item for key, item in value.items() if key not in self._ignore}
            call.set_input(value)
        self._open.append(call)
        return call.__enter__()

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        # One scope object may be open in several threads or tasks at once.
        call = innermost()
        if call is None or call not in self._open:
            call = self._open[-1]
        self._open.remove(call)
        call.__exit__(kind, error, traceback)

    async def __aenter__(self) -> Handle:
        return self.__enter__()

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)


def applied(scope: Scope, name_or_function: object) -> Any:
    """The scope itself or, where it was used bare, the function that it decorates."""
    if name_or_function is None or isinstance(name_or_function, str):
        return scope
    return scope(name_or_function)  # type: ignore[type-var]


def subject(kind: str, name: object, parameters: Parameters) -> str:
    """The name that was given, else the decorated function's."""
    if isinstance(name, str):
        return require_text(f"the name of a {kind}", name)
    if parameters is NO_PARAMETERS:
        raise TypeError(f"a block needs a name: with obs.{kind}('name'): ...")
    return parameters.function


def id_of_call(role: str, given: Id, parameters: Parameters) -> IdOfCall:
    """An id that is given outright, or by a function of the call's arguments."""
    if not callable(given):
        fixed = None if given is None else str(given)
        return lambda invocation: fixed
    if is_async(given):
        raise TypeError(f"{role} cannot be async; give a plain function of the arguments")
    filled = Filled(role, given, parameters)

    def find(invocation: Invocation) -> str | None:
        try:
            found = filled(invocation.arguments)
            return None if found is None else str(found)
        except Exception:
            faults.report(f"calling {role}=")
            return None

    return find
