"""What can be put on a tool to check it: the common base, `choose` and `READ_ONLY`."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from opentelemetry import trace

from otel_agent_obs import _names
from otel_agent_obs._checks.reading import in_read
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.functions import is_async, is_generator
from otel_agent_obs._runtime.signatures import Filled
from otel_agent_obs._runtime.steps import Steps, not_awaitable
from otel_agent_obs._scopes.context import current_run
from otel_agent_obs._scopes.decorating import ROLE, Callee, decorating, layered
from otel_agent_obs._scopes.driver import Invocation, Layer, MakeLayers
from otel_agent_obs._scopes.kinds import current_tool_name, enclosing_tool
from otel_agent_obs._scopes.outcomes import type_name

F = TypeVar("F", bound=Callable[..., Any])

_BAD_CHOICE = "its function must return an obs.check(...), a list of them, obs.READ_ONLY or None"


class Checker:
    """A decorator, and a value in `ToolChecks`."""

    def __call__(self, fn: F, /) -> F:
        return decorating("check", fn, self._wrap)

    def _wrap(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        if is_generator(fn):
            raise TypeError(
                "a generator has no one moment at which it has acted; "
                "put `with obs.check(...):` around the action inside it"
            )
        callee = Callee.function(fn)
        return layered(fn, callee.parameters, self._fit(callee))

    def _fit(self, callee: Callee) -> MakeLayers:
        """What makes the layers for each call. A mistake raises here, at decoration."""
        raise NotImplementedError


Checkers = Checker | Sequence[Checker]


def checkers_in(given: object, complaint: str) -> list[Checker]:
    found: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(each, Checker) for each in found):
        raise TypeError(complaint)
    return found


def choose(function: Callable[..., Checkers | None]) -> Checker:
    """Pick the checks for each call, for a tool that reads and writes under one name.

    It is a decorator, and a value in `ToolChecks`. The function is asked once for each call, after
    a gate's transformers and before its guards. If it raises, the call is an unchecked write.

    A chosen check does without `within=`, since no other process could find it. A gate sees the
    choice only if it is right above this decorator, and not on a context manager. Otherwise it
    takes every call for a write.

    Example:
        >>> notes = {}
        >>> def checks_for(command):
        ...     if command == "get":
        ...         return obs.READ_ONLY
        ...     return obs.check("note", read=lambda key: notes.get(key), expect=obs.has("text"))
        >>> @obs.tool
        ... @obs.choose(checks_for)
        ... def memory(command, key, text=None):
        ...     return notes.get(key) if command == "get" else notes.update({key: {"text": text}})
        >>> with obs.agent("support"):
        ...     _ = memory("set", "name", "Ann"), memory("get", "name")
        ...     [verdict.status for verdict in obs.verdicts()]
        ['observed']

    Args:
        function: Takes any of the tool's arguments by name. It returns a check, a list of them,
            `obs.READ_ONLY` for a call that changes nothing, or None for an unchecked write.

    Raises:
        TypeError: `function` is not a plain function. At decoration: it takes a name that no
            argument fills.
    """
    if not callable(function) or isinstance(function, Checker):
        raise TypeError("choose takes a function of the tool's arguments that returns a check")
    if is_async(function) or is_generator(function):
        raise TypeError("the function that choose takes must be a plain one that returns a check")
    return Choice(function)


class Choice(Checker):
    def __init__(self, function: Callable[..., Checkers | None]) -> None:
        self._function = function

    def _fit(self, callee: Callee) -> MakeLayers:
        function = Filled("choose's function", self._function, callee.parameters)
        return functools.partial(_chosen_layers, function, callee)


def _chosen_layers(function: Filled, callee: Callee, invocation: Invocation) -> Iterable[Layer]:
    try:
        chosen = not_awaitable(function(invocation.arguments))
        checkers = [] if chosen is None else checkers_in(chosen, _BAD_CHOICE)
        makers = [checker._fit(callee._replace(chosen_by=function.names)) for checker in checkers]
    except Exception as error:
        makers = []
        # Only the type is logged, since the text may quote the arguments.
        why = _BAD_CHOICE if error.args == (_BAD_CHOICE,) else type_name(error)
        faults.warn_once(
            "A call of %s is an unchecked write, since choose gave no check that fits: %s.",
            *(callee.parameters.function, why),
        )
    if not makers:
        invocation.note_read_only(False)
    return [_TellTool(), *(layer for make in makers for layer in make(invocation))]


class _ReadOnly(Checker):
    """A call that changes nothing. It needs no check, may repeat, and supports no claim."""

    def __repr__(self) -> str:
        return "obs.READ_ONLY"

    def _fit(self, callee: Callee) -> MakeLayers:
        # A check further down has the last word, even behind someone else's decorator.
        return _no_layers if getattr(callee.fn, ROLE, None) == "check" else _read_only_layers


def _no_layers(invocation: Invocation) -> Iterable[Layer]:
    return []


def _read_only_layers(invocation: Invocation) -> Iterable[Layer]:
    invocation.note_read_only(True)
    return [_TellTool()]


class _TellTool(Layer):
    """Tells the tool's call whether it is read-only, unless this function is one of its steps."""

    def before(self, invocation: Invocation) -> Steps[None]:
        yield from ()
        parameters, read_only = invocation.parameters, bool(invocation.is_read_only)
        if in_read.get():
            return
        if (call := enclosing_tool()) and call.is_made_of(parameters):
            call.note_read_only(read_only)
        elif parameters.function == current_tool_name():
            span = trace.get_current_span()
            if call is None or span is not call.span:
                _tell_frameworks_span(span, read_only)


def _tell_frameworks_span(span: trace.Span, read_only: bool) -> None:
    read_only = read_only and getattr(span, "attributes", {}).get(_names.READ_ONLY) is not False
    span.set_attribute(_names.READ_ONLY, read_only)
    if run := current_run():
        run.call_traced_as(span.get_span_context().span_id).read_only = read_only


READ_ONLY: Checker = _ReadOnly()
