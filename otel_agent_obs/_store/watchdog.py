"""Breaks a connection whose server has gone silent, as the old one does after a failover.

The server's time limits cannot do that, nor can TCP's when a proxy is in between. psycopg's pool
has no such limit: it would hang in the very check that it makes of a connection.
"""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from otel_agent_obs._runtime.workers import start_thread

_TICK = 0.1
_IDLE_TICKS = 20  # After so many with nothing to watch, the thread ends.


class Watchdog:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._deadlines: dict[socket.socket, float] = {}
        self._is_awake = False

    @contextmanager
    def watching(self, line: socket.socket, seconds: float) -> Iterator[None]:
        """Shut the socket down, which wakes whoever waits on it, if the block lasts too long."""
        with self._lock:
            if not self._is_awake:
                with suppress(RuntimeError):  # Out of threads, or the interpreter is exiting.
                    start_thread("watchdog", self._watch)
                    self._is_awake = True
            self._deadlines[line] = time.monotonic() + seconds
        try:
            yield
        finally:
            with self._lock:
                del self._deadlines[line]

    def _watch(self) -> None:
        idle = 0
        while True:
            time.sleep(_TICK)
            with self._lock:
                idle = 0 if self._deadlines else idle + 1
                if idle > _IDLE_TICKS:
                    self._is_awake = False
                    return
                for line, deadline in self._deadlines.items():
                    if time.monotonic() > deadline:
                        with suppress(OSError):
                            line.shutdown(socket.SHUT_RDWR)
