"""How a background thread sleeps until it is wanted. Even a finalizer or a signal may wake it."""

import os
import queue
import select
import sys
import weakref
from contextlib import suppress


class _QueueBell:
    def __init__(self) -> None:
        # Looked up only here: a gevent worker replaces it after the application is imported.
        self._rings: queue.SimpleQueue[None] = queue.SimpleQueue()

    def ring(self) -> None:
        self._rings.put(None)

    def wait(self, seconds: float | None) -> bool:
        """Whether it has rung since the last wait."""
        try:
            self._rings.get(timeout=seconds and max(seconds, 0))
        except queue.Empty:
            return False
        while not self._rings.empty():
            self._rings.get()
        return True


class _PipeBell:
    """From Python 3.13, a thread that waits for a lock is listed by an address in its own stack.

    uWSGI forks without clearing that list, and a worker crashes when it follows the address.
    """

    def __init__(self) -> None:
        self._out, self._in = os.pipe()
        for end in self._out, self._in:
            os.set_blocking(end, False)
            weakref.finalize(self, os.close, end).atexit = False

    def ring(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._in, b"\0")

    def wait(self, seconds: float | None) -> bool:
        poll = select.poll()
        poll.register(self._out, select.POLLIN)
        return bool(poll.poll(seconds and max(seconds, 0) * 1000) and os.read(self._out, 2**16))


def bell() -> _QueueBell | _PipeBell:
    return _PipeBell() if sys.version_info >= (3, 13) and hasattr(os, "fork") else _QueueBell()
