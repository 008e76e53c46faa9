"""A queue with its threads, of which each forked process needs its own."""

import os
import select
import threading
import weakref
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from otel_agent_obs._runtime import uwsgi


class _Threaded(Protocol):
    def start(self) -> None: ...


T = TypeVar("T", bound=_Threaded)


class PerProcess(Generic[T]):
    """Goes by process id, because uWSGI forks without running Python's hooks.

    While uWSGI loads the application, `first` fills up but is not started. It then goes, with all
    that it holds, to whichever process asks first.
    """

    def __init__(self, first: T, make: Callable[[], T]) -> None:
        self._make = make
        # A child holds on to its parent's: closing a connection there would close it for both.
        self._started: dict[int, T] = {}
        # One for each process, since a lock that came through a fork may be held.
        self._locks: dict[int, threading.RLock] = {}
        self._first = first
        self._ticket = _Ticket() if uwsgi.is_loading() else None
        if not self._ticket:
            self._start(first)

    def get(self) -> T:
        """The one to put work in."""
        if (own := self._started.get(os.getpid())) is not None:
            return own
        if (ticket := self._ticket) and uwsgi.is_loading() and ticket.is_free():
            return self._first
        with self._lock():
            own = self.running()
            return self._start(self._make()) if own is None else own

    def running(self) -> T | None:
        """The one to wait for, or None if this process has no work."""
        with self._lock():
            ticket, self._ticket = self._ticket, None
            if ticket and ticket.take():
                self._start(self._first)
            return self._started.get(os.getpid())

    def _start(self, new: T) -> T:
        # A finalizer or a signal handler may have ended a span while `new` was being made.
        if (own := self._started.setdefault(os.getpid(), new)) is new:
            own.start()
        return own

    def _lock(self) -> threading.RLock:
        return self._locks.setdefault(os.getpid(), threading.RLock())


class _Ticket:
    """One byte in a pipe. Of all the processes that inherit it, only one can take it."""

    def __init__(self) -> None:
        self._out, into = os.pipe()
        os.write(into, b"\0")
        os.close(into)
        weakref.finalize(self, os.close, self._out).atexit = False

    def is_free(self) -> bool:
        poll = select.poll()
        poll.register(self._out, select.POLLIN)
        return any(events & select.POLLIN for _, events in poll.poll(0))

    def take(self) -> bool:
        return bool(os.read(self._out, 1))
