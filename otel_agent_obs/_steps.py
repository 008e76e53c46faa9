"""Runs a procedure that is written once, as a generator, from sync or from async code.

The generator has `yield` where async code would have `await`. It is sent what it yielded, awaited
if that is awaitable, or has the exception thrown in. To sleep, it yields `Sleep(seconds)`.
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
            resume, value = steps.send, await value if inspect.isawaitable(value) else value
        except BaseException as error:
            resume, value = steps.throw, error


def _sleep(seconds: float) -> Awaitable[None]:
    """In the way of whichever event loop is running."""
    trio = sys.modules.get("trio")
    if trio is not None:
        with contextlib.suppress(RuntimeError):
            trio.lowlevel.current_task()
            return trio.sleep(seconds)  # type: ignore[no-any-return]
    import asyncio  # Here, because it would double the time that importing this package takes.

    return asyncio.sleep(seconds)


def not_awaitable(value: T) -> T:
    """Refuse what nobody here can await: it would pass for a state, or for True."""
    if inspect.isawaitable(value):
        if inspect.iscoroutine(value):
            value.close()
        raise TypeError("got an awaitable in sync code")
    return value
