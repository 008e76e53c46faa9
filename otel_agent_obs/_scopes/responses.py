"""Finds the work that a web framework does for a route after the route has returned."""

import functools
import inspect
from typing import Any

from otel_agent_obs._runtime.foreign import Classes, is_one_of
from otel_agent_obs._scopes import streams
from otel_agent_obs._scopes.binding import Bound
from otel_agent_obs._scopes.context import surroundings
from otel_agent_obs._scopes.engine import Call, move_to

_RESPONSES: Classes = {
    "Response": ("starlette", "werkzeug", "litestar", "aiohttp"),
    "ResponseStream": ("sanic",),
    "StreamingHttpResponse": ("django",),
}
# Where a body is kept: by Starlette and FastAPI, by Flask and Quart, by Django, and by Litestar.
_BODIES = ("body_iterator", "response", "_iterator", "iterator")
# Where a function that writes the body is kept: by Sanic, and by sse-starlette.
_WRITERS = ("streaming_fn", "data_sender_callable")


@functools.lru_cache(maxsize=1024)
def is_response(cls: type) -> bool:
    return is_one_of(cls, _RESPONSES)


def streamed_body(response: Any) -> tuple[Any, str] | None:
    """The object and attribute that hold the body, if code has yet to run to produce it."""
    # A server knows a file's body by its type, and sends it without reading it through Python.
    if getattr(response, "direct_passthrough", None) or getattr(response, "file_to_stream", None):
        return None
    places = [(response, name) for name in _BODIES]
    places.append((getattr(response, "_body", None), "_iter"))  # aiohttp's
    return next((place for place in places if _is_lazy(getattr(*place, None))), None)


def follow_body(response: Any, place: tuple[Any, str], streamed: streams.StreamedCall) -> None:
    holder, name = place
    body = getattr(holder, name)
    if name == "body_iterator":
        _follow_starlette_body(response, body, streamed)
        return
    body = streamed.follow(body() if _is_generator_function(body) else body)
    setattr(holder, name, body)
    # Django has noted the bare body's `close` already, which would run outside the call.
    if hasattr(response, "_resource_closers"):
        response._resource_closers.insert(0, getattr(body, "close", streamed.leave))


def _follow_starlette_body(response: Any, body: Any, streamed: streams.StreamedCall) -> None:
    """When a client goes away, Starlette leaves the body to the garbage collector.

    That would keep the span open, and run the body's `finally` blocks outside the call.
    """
    if "_obs_bodies" not in vars(response):  # A second scope may follow the same response.
        response.__class__, response._obs_bodies = _abandoning(response.__class__), []
    frame = getattr(body, "ag_frame", None)
    if frame and frame.f_code.co_name == "iterate_in_threadpool" and "iterator" in frame.f_locals:
        # Starlette's adapter for a plain iterator. It is the iterator that has to be let go.
        stand_in = streamed.follow(frame.f_locals["iterator"])
        response.body_iterator = frame.f_globals[frame.f_code.co_name](stand_in)
    else:
        response.body_iterator = stand_in = streamed.follow(body)
    response._obs_bodies.append(stand_in)


@functools.lru_cache(maxsize=64)
def _abandoning(cls: Any) -> type:
    async def send(self: Any, *args: Any, **kwargs: Any) -> None:
        try:
            await cls.__call__(self, *args, **kwargs)
        finally:
            for stand_in in self._obs_bodies:
                streams.abandon(stand_in)

    return type(cls.__name__, (cls,), {"__call__": send, "__module__": cls.__module__})


def _is_lazy(body: object) -> bool:
    cls = type(body)
    iterable = hasattr(cls, "__iter__") or hasattr(cls, "__aiter__")
    # These are in memory or on disk. Quart's finished bodies have the last of the names.
    finished = any(hasattr(cls, name) for name in ("__len__", "read", "make_conditional"))
    return (iterable and not finished) or _is_generator_function(body)


def _is_generator_function(body: object) -> bool:
    return inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body)


# --- Background tasks. They belong to the run, but its span does not wait for them. ---


def bind_background(response: Any, call: Call) -> None:
    """Bind the functions that a response carries."""
    places = [(response, name) for name in _WRITERS if getattr(response, name, None)]
    if background := getattr(response, "background", None):
        tasks = getattr(background, "tasks", [background])
        places += [(task, "func" if hasattr(task, "func") else "fn") for task in tasks]
    if places:
        left = move_to(call.place)
        try:
            for holder, name in places:
                setattr(holder, name, Bound(getattr(holder, name), surroundings()))
        finally:
            move_to(left)


@functools.lru_cache(maxsize=1024)
def is_task_list(cls: type) -> bool:
    """Whether this is the `BackgroundTasks` that FastAPI passes to a route."""
    return is_one_of(cls, {"BackgroundTasks": ("starlette",)})


def bind_added_tasks(tasks: Any) -> None:
    """From now on, each task is bound where it is added."""
    add = functools.partial(type(tasks).add_task, tasks)
    tasks.add_task = lambda func, *args, **kwargs: add(Bound(func, surroundings()), *args, **kwargs)
