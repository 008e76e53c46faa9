"""`bind`: a function that takes the present run with it, to another thread or process."""

import contextvars
import inspect
from collections.abc import Awaitable, Callable
from types import CoroutineType
from typing import Any, ParamSpec, Self, TypeVar, cast

from opentelemetry.context import Context

from otel_agent_obs._runtime.functions import FunctionLike, is_async
from otel_agent_obs._scopes.context import attached, carrier_of, resumed, surroundings

P = ParamSpec("P")
R = TypeVar("R")


def bind(fn: Callable[P, R]) -> Callable[P, R]:
    """Make a function run in the present context, whichever thread or process calls it.

    In a thread it sees all the present context variables. Sent to another process, it takes what
    `inject` gives: the trace, the run's ids and `detail="summary"`.

    Example:
        >>> from concurrent.futures import ThreadPoolExecutor
        >>> with obs.agent("support"), ThreadPoolExecutor() as pool:
        ...     pool.submit(obs.bind(str.upper), "refund").result()
        'REFUND'

    Args:
        fn: A function or a coroutine function. For a process pool it must be picklable.

    Raises:
        TypeError: `fn` is not callable, or is a generator function with no scope on it.
    """
    if not callable(fn):
        raise TypeError("bind takes the function itself: pool.submit(obs.bind(fn), *args)")
    if inspect.isfunction(fn) and (
        inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn)
    ):
        raise TypeError("a generator's body runs later, unbound; put @obs.activity on it first")
    return cast("Callable[P, R]", Bound(fn, surroundings()))


class Bound(FunctionLike):
    def __init__(self, fn: Callable[..., Any], context: Context) -> None:
        super().__init__(fn, _awaited if is_async(fn) else _called)
        self._context = context
        self._variables = contextvars.copy_context()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # A copy for each call, since one Context cannot be entered by two threads at once.
        result = self._variables.copy().run(_called, self._context, self.__wrapped__, args, kwargs)
        return _awaited(self._context, result) if type(result) is CoroutineType else result

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (self.__wrapped__, carrier_of(self._context))

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _called(context: Context, fn: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    with attached(context):
        return fn(*args, **kwargs)


async def _awaited(context: Context, result: Awaitable[Any]) -> Any:
    with attached(context):
        return await result


def _arrived(fn: Callable[..., Any], carrier: dict[str, str]) -> Bound:
    # From an empty context: a forked worker still has that of the run which started the pool.
    return Bound(fn, resumed(carrier, Context()))
