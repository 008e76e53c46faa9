"""A time-out for a whole HTTP request.

That of `requests` applies to each read, so an answer that trickles in can take for ever.
"""

import functools
import http.client
import io
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from requests.adapters import HTTPAdapter

_deadline: ContextVar[float] = ContextVar("agent_obs.http_deadline")


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """All that a `DeadlineAdapter` sends and reads in the block shares this time."""
    token = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


class DeadlineAdapter(HTTPAdapter):
    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        """The one hook that every version of `requests` calls with the pool of connections."""
        super().cert_verify(conn, url, verify, cert)  # type: ignore[no-untyped-call]
        conn.ConnectionCls = _with_deadline(type(conn).ConnectionCls)


@functools.cache
def _with_deadline(connection: Any) -> type:
    def send(self: Any, data: Any) -> None:
        self.timeout = _seconds_left()  # for connecting
        if self.sock:
            self.sock.settimeout(self.timeout)
        connection.send(self, data)

    return type(connection.__name__, (connection,), {"send": send, "response_class": _Response})


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp = io.BufferedReader(_Reader(self.fp.detach(), sock))


class _Reader(io.RawIOBase):
    def __init__(self, raw: Any, sock: socket.socket) -> None:
        self._raw = raw
        self._sock = sock

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> Any:
        self._sock.settimeout(_seconds_left())
        return self._raw.readinto(buffer)

    def close(self) -> None:
        self._raw.close()
        super().close()


def _seconds_left() -> float:
    if (left := _deadline.get() - time.monotonic()) <= 0:
        raise TimeoutError
    return left
