"""Waiting for a hook or the store, with a time limit, from a thread or from an event loop.

The gate's steps are written once, as coroutines. With a `Blocking` waiter they never suspend,
so `run_now` can run them with no loop.
"""

import asyncio
import contextvars
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from otel_agent_obs._runtime.functions import is_async
from otel_agent_obs._runtime.steps import Steps, Wait, arun, run
from otel_agent_obs._store.jobs import Job

T = TypeVar("T")

_HOOK_THREADS = 32  # For each event loop. A thread that calls a gate has one hook going at most.

_hook_slots: WeakValueDictionary[int, asyncio.Semaphore] = WeakValueDictionary()


class Failed(Exception):
    """The work raised (see `__cause__`) or ran out of time. The text holds none of its content."""


def start(function: Callable[..., T], *args: Any) -> Future[T]:
    """Run in the caller's context, on a new thread: hung work can neither use up a pool nor
    keep the process from exiting."""
    future: Future[T] = Future()

    def work() -> None:
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)

    context = contextvars.copy_context()
    try:
        threading.Thread(target=context.run, args=[work], name="obs-gate", daemon=True).start()
    except RuntimeError as error:  # Out of threads, or the interpreter is exiting.
        future.set_exception(error)
    return future


def run_now(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise AssertionError("a step suspended under a blocking waiter")


class Blocking:
    async def call(self, limit: float, function: Callable[..., Any], *args: Any) -> Any:
        return run(_on_a_thread(limit, function, *args))

    quick_call = call

    async def result(self, limit: float, job: Job[T]) -> T:
        return run(_from_the_store(limit, job))


class Awaiting:
    async def quick_call(self, limit: float, function: Callable[..., Any], *args: Any) -> Any:
        """`call` for what is soon over, and so may queue for a thread. Its time starts then."""
        if is_async(function):
            return await self.call(limit, function, *args)
        loop = id(asyncio.get_running_loop())
        async with _hook_slots.setdefault(loop, asyncio.Semaphore(_HOOK_THREADS)):
            return await self.call(limit, function, *args)

    async def call(self, limit: float, function: Callable[..., Any], *args: Any) -> Any:
        if not is_async(function):
            return await arun(_on_a_thread(limit, function, *args))
        deadline = time.monotonic() + limit
        task = asyncio.create_task(function(*args))
        try:
            # Not wait_for(), which waits on for a task that ignores its cancellation.
            await asyncio.wait([task], timeout=limit)
        finally:
            task.cancel()
        if task.cancelled():
            raise Failed("was cancelled")
        result = _result_of(task, limit)
        if time.monotonic() > deadline:  # It blocked the loop, so no timer could fire.
            raise _overdue(limit)
        return result

    async def result(self, limit: float, job: Job[T]) -> T:
        return await arun(_from_the_store(limit, job))


Waiter = Blocking | Awaiting


def _on_a_thread(limit: float, function: Callable[..., T], *args: Any) -> Steps[T]:
    future = start(function, *args)
    yield Wait(future, limit)
    return _result_of(future, limit)


def _from_the_store(limit: float, job: Job[T]) -> Steps[T]:
    if not (yield from job.wait(limit)):
        raise _overdue(limit)
    return _result_of(job, limit)


def _result_of(future: Future[T] | asyncio.Future[T], limit: float) -> T:
    if not future.done():
        raise _overdue(limit)
    if (error := future.exception()) is not None:
        raise Failed(f"raised {type(error).__name__}") from error
    return future.result()


def _overdue(limit: float) -> Failed:
    return Failed(f"gave no answer within {limit:g} s")
