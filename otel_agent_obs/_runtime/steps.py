"""Runs a procedure that is written once, as a generator, from sync or from async code.

The generator has `yield` where async code would have `await`. It is sent what it yielded, awaited
if that is awaitable, or has the exception thrown in. It may also yield `Sleep`, `Wait` or
`Limited`. Async code may run under asyncio or trio.
"""

import contextlib
import inspect
import sys
import time
from collections.abc import Awaitable, Callable, Generator
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

Steps = Generator[Any, Any, T]


class Sleep(NamedTuple):
    seconds: float


class Wait(NamedTuple):
    """Wait until a `concurrent.futures.Future` is done, but for no longer than `seconds`."""

    future: Any
    seconds: float


class Limited(NamedTuple):
    """Await a value if it is awaitable. After `seconds` it is cancelled, with a `TimeoutError`."""

    value: Any
    seconds: float


class NeedsLoop(TypeError):
    """Sync code was given something to await."""


def run(steps: Steps[T]) -> T:
    resume: Callable[[Any], Any] = steps.send
    value = None
    while True:
        try:
            value = resume(value)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]
        try:
            if type(value) is Limited:
                value = value.value
            elif type(value) is Sleep:
                time.sleep(value.seconds)
            elif type(value) is Wait:
                with contextlib.suppress(TimeoutError):
                    value.future.exception(value.seconds)
            resume, value = steps.send, not_awaitable(value)
        except BaseException as error:
            resume, value = steps.throw, error


async def arun(steps: Steps[T]) -> T:
    resume: Callable[[Any], Any] = steps.send
    value = None
    while True:
        try:
            value = resume(value)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]
        try:
            if type(value) is Limited:
                value = await _limited(*value) if inspect.isawaitable(value.value) else value.value
            elif type(value) is Sleep:
                await async_library().sleep(value.seconds)
            elif type(value) is Wait:
                await _wait(*value)
            elif inspect.isawaitable(value):
                value = await value
            resume = steps.send
        except BaseException as error:
            resume, value = steps.throw, error


def shielded(steps: Steps[T]) -> Steps[T]:
    """For async code: steps that clean up after a cancellation, and end in a limited time.

    asyncio cancels a task once. trio would cancel each of these steps again.
    """
    if not is_trio():
        return (yield from steps)
    with async_library().CancelScope(shield=True):
        return (yield from steps)


def not_awaitable(value: T) -> T:
    """Refuse what nobody here can await: it would pass for a state, or for True."""
    if inspect.isawaitable(value):
        if inspect.iscoroutine(value):
            value.close()
        raise NeedsLoop(
            "sync code got something that must be awaited; make the decorated function async"
        )
    return value


def async_library() -> Any:
    """The module `trio` if it is running the present code, and otherwise `asyncio`."""
    if (trio := sys.modules.get("trio")) is not None:
        with contextlib.suppress(RuntimeError):
            trio.lowlevel.current_task()
            return trio
    import asyncio  # Here, because it would double the time that importing this package takes.

    return asyncio


def is_trio() -> bool:
    return bool(async_library().__name__ == "trio")


def current_loop() -> Any:
    """asyncio's running loop, or the token that stands for trio's."""
    library = async_library()
    return library.lowlevel.current_trio_token() if is_trio() else library.get_running_loop()


async def _limited(awaitable: Awaitable[T], seconds: float) -> T:
    library = async_library()
    if is_trio():
        with library.move_on_after(seconds):
            return await awaitable
        raise TimeoutError
    if library._get_running_loop() is None:  # Some other event loop, whose timers are unknown.
        return await awaitable
    async with library.timeout(seconds):
        return await awaitable


async def _wait(future: Any, seconds: float) -> None:
    done, loop = async_library().Event(), current_loop()
    from_thread = loop.run_sync_soon if is_trio() else loop.call_soon_threadsafe

    def wake(_: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            from_thread(done.set)

    future.add_done_callback(wake)
    with contextlib.suppress(TimeoutError):
        await _limited(done.wait(), seconds)
