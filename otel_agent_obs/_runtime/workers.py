"""Background threads that survive forks, gevent and uWSGI, and a worker with a bounded queue."""

import os
import queue
import select
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from otel_agent_obs._runtime import faults, uwsgi
from otel_agent_obs._runtime.forks import ForkAware, PerProcess

T = TypeVar("T")


# --- A thread, and how it sleeps ---


def start_thread(role: str, work: Callable[[], object]) -> threading.Thread:
    """Run `work` in a daemon thread, so that work which hangs cannot keep the process alive.

    Raises RuntimeError if the process is out of threads, or is exiting.
    """
    thread = threading.Thread(
        target=Context().run, args=(_greenlets.run, work), name=f"otel_agent_obs.{role}"
    )
    thread.daemon = True
    thread.start()
    return thread


class _Forked(BaseException):
    """Stops a greenlet's copy, which would do the parent's work a second time."""


class _Greenlets(ForkAware):
    """Under gevent our threads are greenlets, and a fork copies those."""

    def __init__(self) -> None:
        self._running: set[Any] = set()
        super().__init__()

    def run(self, work: Callable[[], object]) -> None:
        monkey, greenlet = sys.modules.get("gevent.monkey"), None
        if monkey and monkey.is_module_patched("threading"):
            self._running.add(greenlet := sys.modules["gevent"].getcurrent())
        try:
            work()
        except _Forked:
            # If the copy ended, `threading` would look for a thread that the fork has removed.
            threading.Event().wait()
        finally:
            self._running.discard(greenlet)

    def after_fork(self, *, child: bool) -> None:
        while child and self._running:
            sys.modules["gevent"].kill(self._running.pop(), _Forked)


_greenlets = _Greenlets()


class Wakeup:
    """Lets one thread sleep until it is wanted. A finalizer or a signal handler may wake it."""

    def __init__(self) -> None:
        # Looked up only now: a gevent worker replaces the class after the application is imported.
        self._calls: queue.SimpleQueue[None] = queue.SimpleQueue()

    def wake(self) -> None:
        self._calls.put(None)

    def wait(self, seconds: float | None) -> bool:
        """Whether `wake` has been called since the last wait."""
        try:
            self._calls.get(timeout=seconds and max(seconds, 0))
        except queue.Empty:
            return False
        while not self._calls.empty():
            self._calls.get()
        return True


class _PipeWakeup(Wakeup):
    """From Python 3.13, a thread that waits for a lock is listed by an address in its own stack.

    uWSGI forks without clearing that list, and a worker crashes when it follows the address.
    """

    def __init__(self) -> None:
        self._out, self._in = os.pipe()
        for end in self._out, self._in:
            os.set_blocking(end, False)
            weakref.finalize(self, os.close, end).atexit = False

    def wake(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._in, b"\0")

    def wait(self, seconds: float | None) -> bool:
        poll = select.poll()
        poll.register(self._out, select.POLLIN)
        return bool(poll.poll(seconds and max(seconds, 0) * 1000) and os.read(self._out, 2**16))


def wakeup() -> Wakeup:
    """For a thread that lasts, and so may be asleep when a server forks."""
    return _PipeWakeup() if sys.version_info >= (3, 13) and hasattr(os, "fork") else Wakeup()


# --- Threads in each process ---


class _HasThreads(Protocol):
    def start(self) -> None: ...


S = TypeVar("S", bound=_HasThreads)


class StartedPerProcess(PerProcess[S]):
    """A `PerProcess` whose value has threads. This process's value starts at once.

    While uWSGI loads the application no thread may start, so `first` only collects work. It then
    goes, with that work, to whichever process asks first.
    """

    def __init__(self, first: S, make: Callable[[], S]) -> None:
        super().__init__(make)
        self._lock = PerProcess(threading.RLock)
        self._first = first
        self._ticket = uwsgi.Ticket() if uwsgi.is_loading() else None
        if not self._ticket:
            self._start(first)

    def get(self) -> S:
        """The value to give work to."""
        if (own := self._values.get(os.getpid())) is not None:
            return own
        if (ticket := self._ticket) and uwsgi.is_loading() and ticket.is_free():
            return self._first
        with self._lock.get():
            own = self.running()
            return self._start(self._make()) if own is None else own

    def running(self) -> S | None:
        """The value to wait for, or None if this process has no work."""
        with self._lock.get():
            ticket, self._ticket = self._ticket, None
            if ticket and ticket.take():
                self._start(self._first)
            return self._values.get(os.getpid())

    def _start(self, new: S) -> S:
        # A finalizer or a signal handler may have come through here while `new` was being made.
        if (own := self._values.setdefault(os.getpid(), new)) is new:
            own.start()
        return own


# --- A worker with a queue ---


class BoundedQueue(Generic[T]):
    """Never makes its writer wait. When it is full, the oldest items make way."""

    def __init__(self, max_items: int, max_bytes: int = sys.maxsize) -> None:
        # Re-entrant, because the garbage collector may end a span in the middle of anything.
        self.lock = threading.RLock()
        self._max_items = max_items
        self._max_bytes = max_bytes
        self._items: deque[tuple[T, int]] = deque()
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._items)

    def put(self, item: T, size: int = 0) -> list[T]:
        """Add an item. Returns the items that made way for it."""
        size = min(size, self._max_bytes // 4)  # One huge item must not push out all the rest.
        dropped = []
        with self.lock:
            self._items.append((item, size))
            self._bytes += size
            while len(self._items) > self._max_items or self._bytes > self._max_bytes:
                dropped.append(self.take())
        return dropped

    def first(self) -> T | None:
        with self.lock:
            return self._items[0][0] if self._items else None

    def take(self) -> T:
        with self.lock:
            item, size = self._items.popleft()
            self._bytes -= size
            return item

    def clear(self) -> None:
        with self.lock:
            self._items.clear()
            self._bytes = 0


class Worker(Generic[T]):
    """Calls `handle` with each item that is put, in order, on a thread of its own.

    Each process has its own queue and thread. The thread ends after `idle_seconds` without work,
    and the next item starts another. With None, the thread runs from now until `stop`, which
    suits work that may come while the interpreter exits, when no thread can start.
    """

    def __init__(
        self,
        role: str,
        handle: Callable[[T], object],
        *,
        max_items: int,
        max_bytes: int = sys.maxsize,
        idle_seconds: float | None = 5,
    ) -> None:
        def make() -> _WorkerThread[T]:
            return _WorkerThread(role, handle, BoundedQueue(max_items, max_bytes), idle_seconds)

        self._threads = StartedPerProcess(make(), make)

    def waiting(self) -> int:
        """How many items are queued, besides the one that is being handled."""
        return len(self._threads.get().items)

    def put(self, item: T, size: int = 0) -> list[T]:
        """Queue an item, without waiting. Returns the oldest items, if they had to make way."""
        return self._threads.get().put(item, size)

    def wait(self, timeout: float) -> bool:
        """Wait for the items that have been put so far. False if the time ran out."""
        thread = self._threads.running()
        return thread is None or thread.wait(timeout)

    def stop(self) -> int:
        """Handle no more items. Returns how many were left unfinished."""
        thread = self._threads.running()
        return 0 if thread is None else thread.stop()


class _WorkerThread(Generic[T]):
    """One process's part of a `Worker`. Items are numbered from 1 as they are put."""

    def __init__(
        self,
        role: str,
        handle: Callable[[T], object],
        items: BoundedQueue[T],
        idle_seconds: float | None,
    ) -> None:
        self.items = items
        self._role = role
        self._handle = handle
        self._idle_seconds = idle_seconds
        self._changed = threading.Condition(items.lock)
        self._wakeup: Wakeup | None = None  # of the thread, while there is one
        self._may_start = self._is_stopped = False
        self._last = 0  # the newest item's number
        self._in_hand: int | None = None

    def start(self) -> None:
        with self._changed:
            self._may_start = True
            if self.items or self._idle_seconds is None:
                self._wake()

    def put(self, item: T, size: int) -> list[T]:
        with self._changed:
            if self._is_stopped:
                return []
            self._last += 1
            dropped = self.items.put(item, size)
            if self._wakeup is None or (self._in_hand is None and len(self.items) == 1):
                self._wake()
            return dropped

    def wait(self, timeout: float) -> bool:
        with self._changed:
            last, limit = self._last, min(timeout, threading.TIMEOUT_MAX)
            return self._changed.wait_for(lambda: self._oldest_unfinished() > last, limit)

    def stop(self) -> int:
        with self._changed:
            left = len(self.items) + (self._in_hand is not None)
            self._is_stopped = True
            self.items.clear()
            if self._wakeup:
                self._wakeup.wake()
            return left

    def _oldest_unfinished(self) -> int:
        return self._in_hand or self._last - len(self.items) + 1

    def _wake(self) -> None:
        if self._wakeup:
            self._wakeup.wake()
        elif self._may_start:
            try:
                # There may be thousands of short-lived workers, too many to give each a pipe.
                self._wakeup = wakeup() if self._idle_seconds is None else Wakeup()
                start_thread(self._role, partial(self._run, self._wakeup))
            except (RuntimeError, OSError):  # Out of threads, or exiting. The next put tries again.
                self._wakeup = None

    def _run(self, wakeup: Wakeup) -> None:
        while True:
            while self._handle_next():
                pass
            was_woken = not self._is_stopped and wakeup.wait(self._idle_seconds)
            with self._changed:
                if not (was_woken or self.items):
                    self._wakeup = None
                    return

    def _handle_next(self) -> bool:
        with self._changed:
            self._in_hand = None
            self._changed.notify_all()
            if not self.items:
                return False
            self._in_hand, item = self._oldest_unfinished(), self.items.take()
        try:
            self._handle(item)
        except Exception:
            faults.report(f"working on the thread {self._role}")
        return True
