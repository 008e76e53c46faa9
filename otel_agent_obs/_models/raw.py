"""Reads a reply from the HTTP response that `with_raw_response` and its like hand to the caller."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

import orjson

from otel_agent_obs import _names
from otel_agent_obs._models.replies.fields import fields
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.foreign import is_one_of
from otel_agent_obs._scopes.engine import Call

_MAX_BYTES = 16 * 1024 * 1024  # of a whole reply, or of one event


def watch(value: object, call: Call) -> bool:
    """Whether `value` is, or holds, an httpx response. If so, its body will end the call."""
    response = fields(value).get("http_response", value)
    cls: type = type(response)
    if _is_response(cls):
        _Body(response, call).watch(response)
    return _is_response(cls)


@functools.lru_cache(maxsize=256)
def _is_response(cls: type) -> bool:
    return is_one_of(cls, {"Response": ("httpx", "httpx2")})


class _Body:
    """Sees the bytes that the caller reads, by whichever method, and reads none itself."""

    def __init__(self, response: Any, call: Call) -> None:
        self._call = call
        kind = response.headers.get("content-type", "")
        self._has_events = "event-stream" in kind
        self._wanted = self._has_events or "json" in kind
        self._pending = bytearray()
        self._in_read = False

    def watch(self, response: Any) -> None:
        """End the call once the body has been read or closed, which may be already."""
        if self._has_events:
            self._call.set({_names.REQUEST_STREAM: True})
        if hasattr(response, "_content"):
            self._add(response.content)
            self._end(None)
            return
        # Every way of reading a decoded body goes through one of these two.
        response.iter_bytes = functools.partial(self._read, response.iter_bytes)
        response.aiter_bytes = functools.partial(self._aread, response.aiter_bytes)
        response.close = functools.partial(self._close, response.close)
        response.aclose = functools.partial(self._aclose, response.aclose)

    def _read(self, read: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        with self._reading():
            for data in read(*args, **kwargs):
                with self._handing_over(data):
                    yield data

    async def _aread(
        self, read: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> AsyncIterator[bytes]:
        with self._reading():
            async for data in read(*args, **kwargs):
                with self._handing_over(data):
                    yield data

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        self._in_read = True
        try:
            yield
        except BaseException as error:
            self._end(error)
            raise
        self._end(None)

    @contextlib.contextmanager
    def _handing_over(self, data: bytes) -> Iterator[None]:
        self._in_read = False
        self._add(data)
        yield
        self._in_read = True

    def _close(self, close: Callable[[], None]) -> None:
        self._leave()
        close()

    async def _aclose(self, close: Callable[[], Any]) -> None:
        self._leave()
        await close()

    def _leave(self) -> None:
        if not self._in_read:  # httpx also closes a response when a read reaches its end.
            self._end(GeneratorExit() if self._has_events else None)

    __del__ = _leave

    def _add(self, data: bytes) -> None:
        if not self._wanted or self._call.ended:
            return
        self._pending += data
        if self._has_events and b"\n" in data:
            *lines, self._pending = self._pending.split(b"\n")
            self._give_events(lines)
        if len(self._pending) > _MAX_BYTES:
            self._wanted, self._pending = False, bytearray()

    def _give_events(self, lines: list[bytearray]) -> None:
        for line in lines:
            if line.startswith(b"data:") and (event := _parsed(line[len(b"data:") :])):
                self._call.yielded(event)

    def _end(self, error: BaseException | None) -> None:
        pending, self._pending = self._pending, bytearray()
        try:
            if self._has_events:
                self._give_events([pending])
            elif not self._call.has_output and (reply := _parsed(pending)) is not None:
                self._call.set_output(reply)
        except Exception:
            faults.report("reading a raw response")
        self._call.end(error)


def _parsed(data: bytearray) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:  # It was cut short, or is OpenAI's closing "[DONE]".
        return None
