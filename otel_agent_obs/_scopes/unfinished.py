"""Keeps a call open for work that its function left to be done: a generator, a block, a body."""

import contextlib
import functools
import inspect
import itertools
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.functions import gives_async_block, gives_block
from otel_agent_obs._runtime.signatures import Parameters
from otel_agent_obs._scopes import responses, streams
from otel_agent_obs._scopes.decorating import Begin, traced
from otel_agent_obs._scopes.driver import Invocation
from otel_agent_obs._scopes.engine import Call

_GENERATORS = (GeneratorType, AsyncGeneratorType)
_ADAPTERS = (map, filter, zip, enumerate)
_LONGEST_TUPLE = 4  # Flask's (body, status, headers) has three items. A longer one is a row.
_MAX_FIELDS = 16  # of a dict that are looked at

# Takes a call and its function's result. Gives what the caller gets, or None if no work is left.
Follower = Callable[[Call, Any], Any]


def traced_to_the_end(
    fn: Callable[..., Any], parameters: Parameters, begin: Begin, *, is_tool: bool
) -> Callable[..., Any]:
    """As `traced`, and the call lasts until what the function returned has run.

    A tool's own kinds of iterator (a cursor, a pager) are its result, and are left as they are.
    """
    if gives_block(fn) or gives_async_block(fn):
        return _covering(fn, parameters, begin)
    if not is_tool:
        begin = functools.partial(_binding_background_tasks, begin)
    return traced(fn, parameters, begin, functools.partial(_finish, is_tool))


def _binding_background_tasks(begin: Begin, invocation: Invocation) -> Call:
    try:
        for value in (*invocation.args, *invocation.kwargs.values()):
            cls: type = type(value)
            if responses.is_task_list(cls):
                responses.bind_added_tasks(value)
    except Exception:
        faults.report("looking for background tasks")
    return begin(invocation)


def _finish(is_tool: bool, call: Call, result: Any) -> Any:
    cls: type = type(result)
    try:
        if (follower := _follower(cls, is_tool)) and (kept := follower(call, result)) is not None:
            return kept
    except Exception:
        faults.report("following what a function returned")
    return call.returned(result)


@functools.lru_cache(maxsize=1024)
def _follower(cls: type, is_tool: bool) -> Follower | None:
    if cls in _GENERATORS:
        return _generator
    if cls in _BLOCKS_BY_TYPE:
        return _block
    if cls is tuple:
        return _tuple
    if cls is dict and not is_tool:
        return _dict
    if responses.is_response(cls):
        return _response
    if cls in _ADAPTERS or cls.__module__ == "itertools" or issubclass(cls, streams.StandIn):
        return _stream
    return None if is_tool or not _is_own_stream(cls) else _stream


def _is_own_stream(cls: type) -> bool:
    """Whether reading it runs Python code, as reading a list's iterator does not."""
    steps = (getattr(cls, name, None) for name in streams.STEPS)
    is_cursor = hasattr(cls, "fetchone") or "Cursor" in cls.__name__
    return streams.is_stream_type(cls) and any(map(inspect.isfunction, steps)) and not is_cursor


def _generator(call: Call, generator: object) -> Any:
    return streams.StreamedCall(call, call.yielded).follow(generator)


def _stream(call: Call, stream: object) -> Any:
    return _unrecorded(call, stream).follow(stream)


def _unrecorded(call: Call, output: object) -> streams.StreamedCall:
    """A body's chunks are not kept: no mask could find a value that is split between two."""
    if not call.has_output:
        call.set_output(output)
    return streams.StreamedCall(call)


def _response(call: Call, response: Any) -> Any:
    responses.bind_background(response, call)
    if (body := responses.streamed_body(response)) is None:
        return None
    responses.follow_body(response, body, _unrecorded(call, response))
    return response


def _tuple(call: Call, items: tuple[Any, ...]) -> Any:
    """A body with its status, or a stream with its sources."""
    if len(items) > _LONGEST_TUPLE:
        return None
    for index, item in enumerate(items):
        cls: type = type(item)
        if responses.is_response(cls):
            return None if _response(call, item) is None else items
        if _is_lazy(item):
            return (*items[:index], _unrecorded(call, items).follow(item), *items[index + 1 :])
    return None


def _dict(call: Call, record: dict[Any, Any]) -> Any:
    for key, item in itertools.islice(record.items(), _MAX_FIELDS):
        if _is_lazy(item):
            return {**record, key: _unrecorded(call, record).follow(item)}
    return None


def _is_lazy(item: object) -> bool:
    return type(item) in _GENERATORS or issubclass(type(item), streams.StandIn)


# --- Context managers from contextlib. The call is current in the body of the caller's block. ---


@contextlib.contextmanager
def _within(begin: Callable[[], Call], manager: Callable[[], Any]) -> Iterator[Any]:
    with begin(), manager() as value:
        yield value


@contextlib.asynccontextmanager
async def _awithin(begin: Callable[[], Call], manager: Callable[[], Any]) -> AsyncIterator[Any]:
    with begin():
        async with manager() as value:
            yield value


_BLOCKS_BY_TYPE: dict[type, Any] = {
    type(within(Call, Call)): within  # type: ignore[arg-type]
    for within in (_within, _awithin)
}


def _covering(fn: Callable[..., Any], parameters: Parameters, begin: Begin) -> Callable[..., Any]:
    """The call begins at each entry, since such a manager may also be used as a decorator."""
    within: Any = _within if gives_block(fn) else _awithin

    @functools.wraps(fn)
    def function(*args: Any, **kwargs: Any) -> Any:
        fn(*args, **kwargs)  # Runs none of its body, but refuses wrong arguments now.
        return within(
            lambda: begin(Invocation(parameters, args, kwargs)), lambda: fn(*args, **kwargs)
        )

    return function


def _block(call: Call, manager: object) -> Any:
    covered = _BLOCKS_BY_TYPE[type(manager)](lambda: call, lambda: manager)
    weakref.finalize(covered, call.end, GeneratorExit())  # in case it is never entered
    return covered
