"""A store's connections, which threads take in the order in which they asked."""

import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from otel_agent_obs._store import dialects


class Pool:
    """With a plain lock, a busy thread takes its turn straight back, and the others time out."""

    def __init__(self, size: int, label: str) -> None:
        self.idle: list[Any] = []
        self._label = label
        self._free = size
        self._lock = threading.Lock()
        self._line: deque[threading.Event] = deque()
        self._moved_at = 0.0
        weakref.finalize(self, _close_all, self.idle).atexit = False

    @contextmanager
    def turn(self) -> Iterator[None]:
        """The right to use one connection. It gives up only on a line that has stopped moving."""
        self.acquire()
        try:
            yield
        finally:
            self.release()
        self._moved_at = time.monotonic()

    def acquire(self, *, patient: bool = False) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            self._line.append(mine := threading.Event())
        try:
            while not mine.wait(dialects.TIMEOUT):
                if not patient and time.monotonic() - self._moved_at >= dialects.TIMEOUT:
                    raise dialects.StoreUnavailable(
                        f"The store {self._label} stayed busy for {dialects.TIMEOUT:g} s."
                    )
        except BaseException:
            self._leave(mine)
            raise

    def release(self) -> None:
        with self._lock:
            if self._line:
                self._line.popleft().set()
            else:
                self._free += 1

    def take(self) -> Any:
        """An idle connection, or None."""
        return _take(self.idle)

    def close(self) -> None:
        _close_all(self.idle)

    def _leave(self, mine: threading.Event) -> None:
        with self._lock:
            if not mine.is_set():
                self._line.remove(mine)
                return
        self.release()  # The turn came at the last moment.


def _take(idle: list[Any]) -> Any:
    try:
        return idle.pop()
    except IndexError:  # Testing first would race with other threads.
        return None


def _close_all(idle: list[Any]) -> None:
    while (connection := _take(idle)) is not None:
        connection.close()
