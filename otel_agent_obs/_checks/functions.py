"""Puts a check around a function, a coroutine function or a context manager."""

import contextlib
import functools
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from otel_agent_obs._checks import core
from otel_agent_obs._checks.spec import BoundCheck
from otel_agent_obs._runtime.functions import is_async
from otel_agent_obs._scopes.unfinished import gives_async_block, gives_block


def checked(fn: Callable[..., Any], check: BoundCheck) -> Callable[..., Any]:
    bind, left_out = check.parameters.bind, check.parameters.left_out
    never_began = functools.partial(_never_entered, fn)

    def function(*args: Any, **kwargs: Any) -> Any:
        action = functools.partial(fn, *args, **kwargs)
        return core.call(check, bind(args, kwargs), action, never_began, left_out(args, kwargs))

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        action = functools.partial(fn, *args, **kwargs)
        return await core.acall(check, bind(args, kwargs), action, left_out=left_out(args, kwargs))

    def block(*args: Any, **kwargs: Any) -> Iterator[Any]:
        manager = fn(*args, **kwargs)
        with core.around(check, bind(args, kwargs), manager, left_out(args, kwargs)) as value:
            yield value

    async def ablock(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        manager = fn(*args, **kwargs)
        async with core.aaround(
            check, bind(args, kwargs), manager, left_out(args, kwargs)
        ) as value:
            yield value

    if gives_block(fn):
        return contextlib.contextmanager(block)
    if gives_async_block(fn):
        return contextlib.asynccontextmanager(ablock)
    return coroutine if is_async(fn) else function


def _never_entered(fn: Callable[..., Any], error: BaseException) -> bool:
    """Whether the arguments did not fit, as when a model misnames one. Then nothing has acted."""
    is_python = inspect.isfunction(fn) or inspect.ismethod(fn)
    trace = error.__traceback__
    return is_python and isinstance(error, TypeError) and trace is not None and not trace.tb_next
