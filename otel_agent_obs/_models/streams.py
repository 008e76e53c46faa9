"""A stand-in for a stream that a function returned, which keeps the call open while it is read."""

import contextlib
import contextvars
import functools
import inspect
import io
from collections.abc import Awaitable, Callable
from types import MethodType
from typing import Any, SupportsIndex

from otel_agent_obs._scopes.engine import Call
from otel_agent_obs._scopes.generators import awaited_within
from otel_agent_obs._scopes.wrapping import is_async

# The SDKs' helpers that read by iterating `self`. They get the stand-in as their `self`.
_ITERATING = ("until_done", "get_final_", "__stream_text__")


def is_stream(value: object) -> bool:
    """Whether this is an iterator, or an iterable or context manager that is named as a stream."""
    cls: type = type(value)
    return _stand_in_type(cls) is not None


def follow(stream: object, call: Call) -> Any:
    """The stream's stand-in. It gives each chunk to `call.yielded`, and ends the call once."""
    return _stand_in(stream, _Reading(call))


class _Reading:
    """What a stream shares with its iterators and its context manager."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.has_stream = True
        self._running = False
        # As with a generator, the span is current in a context that only the stream runs in.
        self._context = contextvars.copy_context()
        self._context.run(call.enter)

    def run(self, fn: Callable[..., Any], *args: Any) -> Any:
        if self._running:  # Another thread closes the stream in the middle of a read.
            return fn(*args)
        self._running = True
        try:
            return self._context.run(fn, *args)
        finally:
            self._running = False

    def attempt(self, fn: Callable[..., Any], *args: Any) -> Any:
        """Run a step whose failure is the call's."""
        try:
            return self.run(fn, *args)
        except BaseException as error:
            self.call.end(None if isinstance(error, StopIteration) else error)
            raise

    async def aattempt(self, fn: Callable[..., Awaitable[Any]], *args: Any) -> Any:
        try:
            return await awaited_within(self._context, fn(*args))
        except BaseException as error:
            self.call.end(None if isinstance(error, StopAsyncIteration) else error)
            raise

    def read(self, fn: Callable[..., Any], *args: Any) -> Any:
        chunk = self.attempt(fn, *args)
        self.call.yielded(chunk)
        return chunk

    async def aread(self, fn: Callable[..., Awaitable[Any]], *args: Any) -> Any:
        chunk = await self.aattempt(fn, *args)
        self.call.yielded(chunk)
        return chunk

    def close(self, fn: Callable[..., Any], *args: Any) -> Any:
        try:
            return self.run(fn, *args)
        finally:
            self.leave()

    async def aclose(self, fn: Callable[..., Awaitable[Any]], *args: Any) -> Any:
        try:
            return await awaited_within(self._context, fn(*args))
        finally:
            self.leave()

    def leave(self) -> None:
        """End as a closed generator does. An error in the reader's own code is not the call's."""
        self.call.end(GeneratorExit() if self.has_stream else None)

    __del__ = leave


class _StandIn:
    """Each type of stream gets a subclass, with just the special methods that the type has."""

    __slots__ = ("__weakref__", "_obs_reading", "_obs_stream")

    _obs_reading: _Reading
    _obs_stream: Any

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._obs_stream.__class__  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:
        stream, reading = self._obs_stream, self._obs_reading
        if name == "text_stream" and hasattr(stream, "__stream_text__"):
            return self.__stream_text__()
        found = getattr(stream, name)
        if name.startswith(_ITERATING) and inspect.ismethod(found):
            return MethodType(found.__func__, self)
        if name not in _STEPS or not callable(found):
            return found
        step = _Reading.aclose if name == "close" and is_async(found) else _STEPS[name]
        return functools.partial(step, reading, found)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._obs_stream, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._obs_stream, name)

    def __dir__(self) -> list[str]:
        return dir(self._obs_stream)

    def __repr__(self) -> str:
        return repr(self._obs_stream)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return self._obs_stream.__reduce_ex__(protocol)

    def __del__(self) -> None:
        # A generator that goes with us runs its `finally` blocks now, and needs its own context.
        with contextlib.suppress(RuntimeError):  # Collected during a read, so in it already.
            self._obs_reading.run(object.__setattr__, self, "_obs_stream", None)


_STEPS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["send", "throw"], _Reading.read),
    **dict.fromkeys(["asend", "athrow"], _Reading.aread),
    "close": _Reading.close,
    "aclose": _Reading.aclose,
}


class _Special(_StandIn):
    """The special methods, from which each subclass takes its own."""

    def __next__(self) -> Any:
        return self._obs_reading.read(next, self._obs_stream)

    def __anext__(self) -> Awaitable[Any]:
        return self._obs_reading.aread(anext, self._obs_stream)

    def __iter__(self) -> Any:
        return _derived(self, self._obs_reading.attempt(iter, self._obs_stream))

    def __aiter__(self) -> Any:
        return _derived(self, self._obs_reading.attempt(aiter, self._obs_stream))

    def __enter__(self) -> Any:
        return _derived(self, self._obs_reading.attempt(self._obs_stream.__enter__))

    async def __aenter__(self) -> Any:
        return _derived(self, await self._obs_reading.aattempt(self._obs_stream.__aenter__))

    def __exit__(self, *raised: object) -> Any:
        return self._obs_reading.close(self._obs_stream.__exit__, *raised)

    async def __aexit__(self, *raised: object) -> Any:
        return await self._obs_reading.aclose(self._obs_stream.__aexit__, *raised)


_FOLLOWED = [f"__{a}{name}__" for name in ("next", "iter", "enter", "exit") for a in ("", "a")]
_FORWARDED = ["__await__", "__bool__", "__call__", "__contains__", "__getitem__", "__len__"]


def _derived(source: _StandIn, value: object) -> Any:
    """What a stream gave as its iterator, or on entering it."""
    if value is source._obs_stream:
        return source
    if is_stream(value):
        return _stand_in(value, source._obs_reading)
    source._obs_reading.has_stream = False
    return value


def _stand_in(stream: object, reading: _Reading) -> Any:
    cls: type = type(stream)
    stand_in = object.__new__(_stand_in_type(cls) or _StandIn)
    object.__setattr__(stand_in, "_obs_stream", stream)
    object.__setattr__(stand_in, "_obs_reading", reading)
    return stand_in


@functools.lru_cache(maxsize=256)
def _stand_in_type(cls: type) -> type[_StandIn] | None:
    # Not hasattr(), which would also find the methods of the class's own type.
    defined = {name for base in cls.__mro__ for name in vars(base)}
    if issubclass(cls, io.IOBase | str | dict | list) or "model_fields" in defined:
        return None
    # Much else can be iterated or entered: a list, or an HTTP response that has been read.
    named = "Stream" in cls.__name__ or "ContextManager" in cls.__name__
    if defined.isdisjoint(_FOLLOWED if named else ["__next__", "__anext__"]):
        return None
    methods = {name: vars(_Special)[name] for name in defined.intersection(_FOLLOWED)}
    methods |= {name: _forwarding(name) for name in defined.intersection(_FORWARDED)}
    return type(cls.__name__, (_StandIn,), {"__slots__": (), **methods})


def _forwarding(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: getattr(self._obs_stream, name)(*args, **kwargs)
