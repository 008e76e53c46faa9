"""A stand-in for a stream that a function returned, which keeps the call open while it is read."""

import contextvars
import functools
import gc
import inspect
import io
from collections.abc import Awaitable, Callable
from types import MethodType
from typing import Any, SupportsIndex

from otel_agent_obs._runtime.functions import is_async
from otel_agent_obs._scopes.engine import Call, move_to
from otel_agent_obs._scopes.generators import awaited_within, begun_at

# The SDKs' helpers that read by iterating `self`. They get the stand-in as their `self`.
_ITERATING = ("until_done", "get_final_", "__stream_text__")


def is_stream(value: object) -> bool:
    cls: type = type(value)
    return is_stream_type(cls)


@functools.lru_cache(maxsize=256)
def is_stream_type(cls: type) -> bool:
    """Whether this is an iterator, or an iterable or context manager that is named as a stream."""
    defined = _defined(cls)
    if issubclass(cls, io.IOBase | str | dict | list) or "model_fields" in defined:
        return False
    # Much else can be iterated or entered: a list, or an HTTP response that has been read.
    named = "Stream" in cls.__name__ or "ContextManager" in cls.__name__
    return not defined.isdisjoint(STEPS if named else ["__next__", "__anext__"])


class StreamedCall:
    """What a stream shares with its iterators and its context manager. It ends the call once."""

    def __init__(self, call: Call, on_chunk: Callable[[Any], None] = lambda chunk: None) -> None:
        self.call = call
        self.has_stream = True
        self._on_chunk = on_chunk
        self._place = self._start = call.place

    def follow(self, stream: object) -> Any:
        """The stream's stand-in."""
        cls: type = type(stream)
        stand_in = object.__new__(_stand_in_type(cls))
        object.__setattr__(stand_in, "_obs_stream", stream)
        object.__setattr__(stand_in, "_obs_streamed", self)
        return stand_in

    def derived(self, value: object) -> Any:
        """What the reader gets for a stream's iterator, or for what entering it gave."""
        if is_stream(value):
            return self.follow(value)
        self.has_stream = False
        return value

    def run(self, fn: Callable[..., Any], /, *args: Any) -> Any:
        """Run a step of the stream, with the call current only meanwhile.

        The step does not get a context of its own. The stream may have begun already, as Flask's
        does, and hold tokens that no other context can reset.
        """
        readers = move_to(self._place)
        try:
            return fn(*args)
        finally:
            self._place = inner, _ = move_to(readers)
            # A block that closes in another thread or task than it opened in leaves itself current.
            if inner is not self.call and (inner is None or inner.ended):
                self._place = inner.outer.place if inner and inner.outer else self._start

    def attempt(self, fn: Callable[..., Any], *args: Any) -> Any:
        """Run a step whose failure is the call's."""
        try:
            return self.run(fn, *args)
        except BaseException as error:
            self.call.end(None if isinstance(error, StopIteration) else error)
            raise

    async def aattempt(self, fn: Callable[..., Awaitable[Any]], *args: Any) -> Any:
        try:
            return await awaited_within(self, begun_at(self._start, fn, *args))
        except BaseException as error:
            self.call.end(None if isinstance(error, StopAsyncIteration) else error)
            raise

    def read(self, fn: Callable[..., Any], *args: Any) -> Any:
        chunk = self.attempt(fn, *args)
        self._on_chunk(chunk)
        return chunk

    async def aread(self, fn: Callable[..., Awaitable[Any]], *args: Any) -> Any:
        chunk = await self.aattempt(fn, *args)
        self._on_chunk(chunk)
        return chunk

    def close(self, fn: Callable[..., Any], *raised: Any) -> Any:
        try:
            return self.run(fn, *raised)
        finally:
            self.leave(*raised[1:2])

    async def aclose(self, fn: Callable[..., Awaitable[Any]], *raised: Any) -> Any:
        try:
            return await awaited_within(self, fn(*raised))
        finally:
            self.leave(*raised[1:2])

    def leave(self, error: BaseException | None = None) -> None:
        """End as a closed generator does. An `error` in the reader's own code is not the call's."""
        self.call.end(GeneratorExit() if self.has_stream else None)

    __del__ = leave


class StandIn:
    """Each type of stream gets a subclass, with just the special methods that the type has."""

    __slots__ = ("__weakref__", "_obs_stream", "_obs_streamed")

    _obs_streamed: StreamedCall
    _obs_stream: Any

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._obs_stream.__class__  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:
        stream, streamed = self._obs_stream, self._obs_streamed
        if name == "text_stream" and hasattr(stream, "__stream_text__"):
            return self.__stream_text__()
        found = getattr(stream, name)
        if name.startswith(_ITERATING) and inspect.ismethod(found):
            return MethodType(found.__func__, self)
        if name not in _METHODS or not callable(found):
            return found
        step = StreamedCall.aclose if name == "close" and is_async(found) else _METHODS[name]
        return functools.partial(step, streamed, found)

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
        # The collector may have interrupted a change to this very context, so use another.
        if gc.is_finalized(self):
            contextvars.copy_context().run(_let_go, self)
        else:
            _let_go(self)


def _let_go(stand_in: StandIn) -> None:
    """A generator that nobody else holds runs its `finally` blocks now, within the call."""
    streamed = stand_in._obs_streamed
    if not streamed.call.ended:
        streamed.run(object.__setattr__, stand_in, "_obs_stream", None)


def abandon(stand_in: StandIn) -> None:
    """Nobody will read any further: do now what dropping the stand-in would."""
    _let_go(stand_in)
    stand_in._obs_streamed.leave()


_METHODS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["send", "throw"], StreamedCall.read),
    **dict.fromkeys(["asend", "athrow"], StreamedCall.aread),
    "close": StreamedCall.close,
    "aclose": StreamedCall.aclose,
}


class _Special(StandIn):
    """The special methods, from which each subclass takes its own."""

    def __next__(self) -> Any:
        return self._obs_streamed.read(next, self._obs_stream)

    def __anext__(self) -> Awaitable[Any]:
        return self._obs_streamed.aread(anext, self._obs_stream)

    def __iter__(self) -> Any:
        return _derived(self, self._obs_streamed.attempt(iter, self._obs_stream))

    def __aiter__(self) -> Any:
        return _derived(self, self._obs_streamed.attempt(aiter, self._obs_stream))

    def __enter__(self) -> Any:
        return _derived(self, self._obs_streamed.attempt(self._obs_stream.__enter__))

    async def __aenter__(self) -> Any:
        return _derived(self, await self._obs_streamed.aattempt(self._obs_stream.__aenter__))

    def __exit__(self, *raised: object) -> Any:
        return self._obs_streamed.close(self._obs_stream.__exit__, *raised)

    async def __aexit__(self, *raised: object) -> Any:
        return await self._obs_streamed.aclose(self._obs_stream.__aexit__, *raised)


STEPS = [f"__{a}{name}__" for name in ("next", "iter", "enter", "exit") for a in ("", "a")]
_FORWARDED = ["__await__", "__bool__", "__call__", "__contains__", "__getitem__", "__len__"]


def _derived(source: StandIn, value: object) -> Any:
    return source if value is source._obs_stream else source._obs_streamed.derived(value)


def _defined(cls: type) -> set[str]:
    # Not hasattr(), which would also find the methods of the class's own type.
    return {name for base in cls.__mro__ for name in vars(base)}


@functools.lru_cache(maxsize=256)
def _stand_in_type(cls: type) -> type[StandIn]:
    defined = _defined(cls)
    methods = {name: vars(_Special)[name] for name in defined.intersection(STEPS)}
    methods |= {name: _forwarding(name) for name in defined.intersection(_FORWARDED)}
    return type(cls.__name__, (StandIn,), {"__slots__": (), **methods})


def _forwarding(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: getattr(self._obs_stream, name)(*args, **kwargs)
