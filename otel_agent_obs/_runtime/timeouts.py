"""Calls somebody else's function, and stops waiting for it when its time is up."""

import contextvars
import functools
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from otel_agent_obs._runtime.functions import is_async
from otel_agent_obs._runtime.steps import Steps, Wait, async_library, current_loop, is_trio
from otel_agent_obs._runtime.workers import start_thread

T = TypeVar("T")

_THREADS_PER_LOOP = 32

_thread_slots: WeakValueDictionary[int, Any] = WeakValueDictionary()  # a semaphore for each loop


def call_within(seconds: float, function: Callable[..., Any], *args: Any) -> Steps[Future[Any]]:
    """The function's outcome. The future is not done if the function was too slow.

    A plain function gets a new thread, which is abandoned if it hangs. So hung work can neither use
    up a pool nor keep the process from exiting.
    """
    if is_async(function):
        outcome: Future[Any] = yield _in_a_task(seconds, function, *args)
        return outcome
    outcome = in_a_thread(function, *args)
    yield Wait(outcome, seconds)
    return outcome


def in_turn(steps: Steps[T]) -> Steps[T]:
    """For async code: `steps` start a thread, and first wait until the loop has few enough."""
    slots = _thread_slots.setdefault(
        id(current_loop()), async_library().Semaphore(_THREADS_PER_LOOP)
    )
    yield slots.acquire()
    try:
        return (yield from steps)
    finally:
        slots.release()


def in_a_thread(function: Callable[..., T], *args: Any) -> Future[T]:
    """Run a function on a daemon thread, in a copy of the caller's context."""
    future: Future[T] = Future()

    def work() -> None:
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)

    try:
        start_thread("call", functools.partial(contextvars.copy_context().run, work))
    except RuntimeError as error:  # Out of threads, or the interpreter is exiting.
        future.set_exception(error)
    return future


async def _in_a_task(seconds: float, function: Callable[..., Any], *args: Any) -> Future[Any]:
    library, deadline = async_library(), time.monotonic() + seconds
    outcome: Future[Any] = Future()

    async def work() -> None:
        try:
            outcome.set_result(await function(*args))
        except Exception as error:
            outcome.set_exception(error)

    if is_trio():
        with library.move_on_after(seconds):
            await work()
    else:
        task = library.create_task(work())
        try:
            # Not wait_for(), which goes on waiting for a task that ignores its cancellation.
            await library.wait([task], timeout=seconds)
        finally:
            task.cancel()
        if task.done() and not outcome.done():
            outcome.set_exception(
                library.CancelledError() if task.cancelled() else task.exception()
            )
    # A function that blocks the loop keeps the timer from firing, and is late all the same.
    return outcome if outcome.done() and time.monotonic() <= deadline else Future()
