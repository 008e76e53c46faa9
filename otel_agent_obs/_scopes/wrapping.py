"""Wraps each kind of function in a `Call`, keeping what `inspect` and frameworks see of it."""

import contextlib
import functools
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextvars import ContextVar
from types import CoroutineType
from typing import Any, Literal, TypeVar, cast

from otel_agent_obs._runtime.foreign import TOOL_OBJECTS, is_one_of
from otel_agent_obs._runtime.functions import is_async, is_async_generator, is_generator
from otel_agent_obs._scopes.engine import Call
from otel_agent_obs._scopes.generators import GeneratorFunction

F = TypeVar("F", bound=Callable[..., Any])

Begin = Callable[[tuple[Any, ...], dict[str, Any]], Call]
Finish = Callable[[Call, Any], Any]  # takes the result, and gives what the caller gets
Layer = Literal["tool", "gate", "check"]

_ORDER: tuple[Layer, ...] = ("tool", "gate", "check")  # from the outside in
LAYER = "__agent_obs_layer__"
CHECKED = "__agent_obs_checked__"  # on a wrapper, each check within

# For each check, the `ignore=` of the decorators that the present call came through.
_ignored: ContextVar[tuple[tuple[object, frozenset[str]], ...]] = ContextVar(
    "agent_obs.ignored", default=()
)


def decorating(
    layer: Layer | None,
    fn: F,
    build: Callable[[Any], Callable[..., Any]],
    ignore: frozenset[str] = frozenset(),
) -> F:
    """`build(fn)`, after refusing what cannot be decorated or is stacked in the wrong order."""
    if isinstance(fn, staticmethod | classmethod):
        return cast(F, type(fn)(decorating(layer, fn.__func__, build, ignore)))
    if is_one_of(type(fn), TOOL_OBJECTS):
        raise TypeError(
            f"got a framework's {type(fn).__name__}, not a function; "
            "put this decorator below the framework's, directly on the function"
        )
    if not callable(fn) or isinstance(fn, type):
        found = "a class" if isinstance(fn, type) else f"an instance of {type(fn).__name__}"
        raise TypeError(
            f"got {found}; put this decorator directly on a function or a method, "
            "as in obs.model(client.chat.completions.create)"
        )
    inner = getattr(fn, LAYER, None)
    if layer and inner in _ORDER and _ORDER.index(inner) < _ORDER.index(layer):
        raise TypeError(
            f"a {layer} cannot go outside a {inner}; from the top, stack them as "
            "@obs.tool, @obs.Gate(...), @obs.check(...)"
        )
    wrapper = build(fn)
    if ignore and (checks := getattr(fn, CHECKED, ())):
        wrapper = _passing_down(wrapper, checks, ignore)
    if layer:
        setattr(wrapper, LAYER, layer)
    return cast(F, wrapper)


def ignored_above(check: object) -> set[str]:
    """What is no input to a decorator above `check` is none to `check`, for this call."""
    return {name for below, names in _ignored.get() if below is check for name in names}


@contextlib.contextmanager
def _ignoring(entries: Iterable[tuple[object, frozenset[str]]]) -> Iterator[None]:
    outer = _ignored.get()
    _ignored.set(tuple({*outer, *entries}))
    try:
        yield
    finally:
        _ignored.set(outer)


def _passing_down(
    fn: Callable[..., Any], checks: Iterable[object], ignore: frozenset[str]
) -> Callable[..., Any]:
    entries = [(check, ignore) for check in checks]

    @functools.wraps(fn)
    def function(*args: Any, **kwargs: Any) -> Any:
        with _ignoring(entries):
            result = fn(*args, **kwargs)
        return awaited(result) if type(result) is CoroutineType else result

    @functools.wraps(fn)
    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        return await awaited(fn(*args, **kwargs))

    async def awaited(result: Awaitable[Any]) -> Any:
        with _ignoring(entries):
            return await result

    return coroutine if is_async(fn) else function


def wrap(fn: Callable[..., Any], begin: Begin, finish: Finish) -> Callable[..., Any]:
    """A function like `fn` that runs inside the call which `begin` starts for its arguments."""
    if is_generator(fn):
        return GeneratorFunction(fn, begin, is_async=is_async_generator(fn))

    @functools.wraps(fn)
    def function(*args: Any, **kwargs: Any) -> Any:
        call = begin(args, kwargs)
        call.enter()
        try:
            result = fn(*args, **kwargs)
        except BaseException as error:
            call.leave()
            call.end(error)
            raise
        call.leave()
        # A coroutine function under someone's plain decorator: its work is still to come.
        if type(result) is CoroutineType:
            return _awaited(call, lambda: result, finish)
        return finish(call, result)

    @functools.wraps(fn)
    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        return await _awaited(begin(args, kwargs), lambda: fn(*args, **kwargs), finish)

    return coroutine if is_async(fn) else function


async def _awaited(call: Call, start: Callable[[], Awaitable[Any]], finish: Finish) -> Any:
    call.enter()
    try:
        result = await start()
    except BaseException as error:
        call.leave()
        call.end(error)
        raise
    call.leave()
    if type(result) is CoroutineType:
        return _awaited(call, lambda: result, finish)
    return finish(call, result)
