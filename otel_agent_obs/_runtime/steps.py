"""Runs a procedure that is written once, as a generator, from sync or from async code.

The generator has `yield` where async code would have `await`. It is sent what it yielded, awaited
if that is awaitable, or has the exception thrown in. To sleep, it yields `Sleep(seconds)`,
and to wait for another thread, `Wait(future, seconds)`.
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
    """Until a `concurrent.futures.Future` is done, but for no longer than `seconds`."""

    future: Any
    seconds: float


def run(steps: Steps[T]) -> T:
    resume: Callable[[Any], Any] = steps.send
    value = None
    while True:
        try:
            value = resume(value)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]
        try:
            if type(value) is Sleep:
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
            if type(value) is Sleep:
                await _sleep(value.seconds)
            elif type(value) is Wait:
                await _wait(*value)
            resume, value = steps.send, await value if inspect.isawaitable(value) else value
        except BaseException as error:
            resume, value = steps.throw, error


def _running_trio() -> Any:
    if (trio := sys.modules.get("trio")) is not None:
        with contextlib.suppress(RuntimeError):
            trio.lowlevel.current_task()
            return trio
    return None


def _sleep(seconds: float) -> Awaitable[None]:
    """In the way of whichever event loop is running."""
    if trio := _running_trio():
        return trio.sleep(seconds)  # type: ignore[no-any-return]
    import asyncio  # Here, because it would double the time that importing this package takes.

    return asyncio.sleep(seconds)


async def _wait(future: Any, seconds: float) -> None:
    if trio := _running_trio():
        done, from_thread = trio.Event(), trio.lowlevel.current_trio_token().run_sync_soon
    else:
        import asyncio

        done, from_thread = asyncio.Event(), asyncio.get_running_loop().call_soon_threadsafe

    def wake(_: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            from_thread(done.set)

    future.add_done_callback(wake)
    if trio:
        with trio.move_on_after(seconds):
            await done.wait()
    else:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await done.wait()


def not_awaitable(value: T) -> T:
    """Refuse what nobody here can await: it would pass for a state, or for True."""
    if inspect.isawaitable(value):
        if inspect.iscoroutine(value):
            value.close()
        raise TypeError("got an awaitable in sync code")
    return value
