"""Runs a generator in a context of its own, so that its span is current only while it runs."""

import contextvars
import functools
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from types import coroutine
from typing import Any, Protocol, SupportsIndex

from otel_agent_obs._runtime.functions import FunctionLike
from otel_agent_obs._scopes.engine import Call, Place, move_to


class Runner(Protocol):
    """Runs a step of some work in that work's own context, as a `contextvars.Context` does."""

    def run(self, fn: Callable[..., Any], /, *args: Any) -> Any: ...


class GeneratorFunction(FunctionLike):
    """A traced generator function.

    A plain generator wrapper would first run at the first read, too late to see who called it.
    This runs at the call.
    """

    def __init__(
        self,
        fn: Callable[..., Any],
        begin: Callable[[tuple[Any, ...], dict[str, Any]], Call],
        *,
        is_async: bool,
    ) -> None:
        traced = _traced_async if is_async else _traced
        super().__init__(fn, traced)
        self._begin, self._traced = begin, traced
        # Pickle saves a script's function by name, and cloudpickle by value. Keeping our state in
        # a function that can be found under our name leaves that choice to the pickler.
        state = vars(self)
        self._state = lambda: state
        self._state.__module__ = self.__module__
        self._state.__qualname__ = f"{self.__qualname__}._state"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # Runs none of its body, but refuses wrong arguments now, as the bare function would. The
        # one that runs is made inside ours, so that the garbage collector closes ours first.
        self.__wrapped__(*args, **kwargs)
        return self._traced(
            contextvars.copy_context(),
            functools.partial(self._begin, args, kwargs),
            functools.partial(self.__wrapped__, *args, **kwargs),
        )

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        # The older protocols cannot name a function within another object.
        if int(protocol) < 4 or self._can_be_imported():
            return self.__qualname__
        return object.__new__, (GeneratorFunction,), self._state

    def __setstate__(self, state: Callable[[], dict[str, Any]]) -> None:
        self.__dict__ = state()

    def _can_be_imported(self) -> bool:
        found: object = sys.modules.get(self.__module__)
        for name in self.__qualname__.split("."):
            found = getattr(found, name, None)
        return found is self and self.__module__ != "__main__"


def _traced(
    context: contextvars.Context,
    begin: Callable[[], Call],
    create: Callable[[], Generator[Any, Any, Any]],
) -> Generator[Any, Any, Any]:
    call = context.run(begin)
    context.run(call.enter)  # Never left: the context ends with the generator.
    try:
        result = yield from _within(context, create(), call.yielded)
    except BaseException as error:
        call.end(error)
        raise
    call.end()
    return result


async def _traced_async(
    context: contextvars.Context,
    begin: Callable[[], Call],
    create: Callable[[], AsyncGenerator[Any, Any]],
) -> AsyncGenerator[Any, Any]:
    call = context.run(begin)
    context.run(call.enter)
    try:
        generator = create()
        step = _first_step(generator)
        while True:
            try:
                item = await awaited_within(context, step)
            except StopAsyncIteration:
                break
            call.yielded(item)
            try:
                step = generator.asend((yield item))
            except GeneratorExit:
                await awaited_within(context, generator.aclose())
                raise
            except BaseException as thrown:
                step = generator.athrow(thrown)
    except BaseException as error:
        call.end(error)
        raise
    call.end()


def _first_step(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Start it unknown to the event loop, which would close it behind our back, out of context."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def begun_at(place: Place, fn: Callable[..., Awaitable[Any]], *args: Any) -> Awaitable[Any]:
    """Begin a step. If its generator is ever collected, the event loop closes it at `place`."""
    hooks = sys.get_asyncgen_hooks()
    if hooks.finalizer:
        sys.set_asyncgen_hooks(finalizer=functools.partial(_finalize_at, place, hooks.finalizer))
    try:
        return fn(*args)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _finalize_at(place: Place, finalizer: Callable[[Any], None], generator: object) -> None:
    context = contextvars.copy_context()
    context.run(move_to, place)
    context.run(finalizer, generator)


@coroutine
def awaited_within(context: Runner, step: Awaitable[Any]) -> Generator[Any, Any, Any]:
    return (yield from _within(context, step.__await__()))


def _within(
    context: Runner,
    generator: Generator[Any, Any, Any],
    on_item: Callable[[Any], None] | None = None,
) -> Generator[Any, Any, Any]:
    """`yield from generator`, with each step run in `context`."""
    step: Callable[[Any], Any] = generator.send
    value = None
    while True:
        try:
            item = context.run(step, value)
        except StopIteration as stop:
            return stop.value
        if on_item:
            on_item(item)
        try:
            step, value = generator.send, (yield item)
        except GeneratorExit:
            context.run(generator.close)
            raise
        except BaseException as thrown:
            step, value = generator.throw, thrown
