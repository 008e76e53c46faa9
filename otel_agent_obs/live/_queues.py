"""A bounded queue that never makes its writer wait, and a thread that empties one."""

import os
import threading
from collections import deque
from collections.abc import Callable
from contextvars import Context, ContextVar
from typing import Generic, TypeVar
from weakref import WeakSet

from otel_agent_obs._runtime import faults

T = TypeVar("T")

_LINGER_SECONDS = 5

# True while events are being handed over. If the spans made by that (an observer's traced HTTP
# call, a traced ASGI send) were streamed too, each event would cause another for ever.
delivering: ContextVar[bool] = ContextVar("agent_obs.delivering", default=False)

# What a forked child must start anew: their locks may be held, and their threads are gone.
_renewed_at_fork: "WeakSet[Forkable]" = WeakSet()


class Forkable:
    def __init__(self) -> None:
        self.renew()
        _renewed_at_fork.add(self)

    def renew(self) -> None:
        raise NotImplementedError


def _renew_all() -> None:
    for each in list(_renewed_at_fork):
        each.renew()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_all)


class Backlog(Forkable, Generic[T]):
    """When it is full the oldest items go: to someone watching, the newest matter most."""

    def __init__(self, max_items: int, max_bytes: int) -> None:
        self._max_items = max_items
        self._max_bytes = max_bytes
        super().__init__()

    def renew(self) -> None:
        # Re-entrant, because the garbage collector may end a span in the middle of anything.
        self.lock = threading.RLock()
        self._items: deque[tuple[T, int]] = deque()
        self._bytes = 0

    def put(self, item: T, size: int) -> list[T]:
        """Add an item. Returns those that made way for it."""
        size = min(size, self._max_bytes // 4)  # One huge item must not push out all the rest.
        dropped = []
        with self.lock:
            self._items.append((item, size))
            self._bytes += size
            while len(self._items) > self._max_items or self._bytes > self._max_bytes:
                dropped.append(self._pop())
        return dropped

    def first(self) -> T | None:
        with self.lock:
            return self._items[0][0] if self._items else None

    def take(self) -> T | None:
        with self.lock:
            return self._pop() if self._items else None

    def clear(self) -> None:
        with self.lock:
            self._items.clear()
            self._bytes = 0

    def _pop(self) -> T:
        item, size = self._items.popleft()
        self._bytes -= size
        return item


class Worker(Forkable):
    """Once woken, calls `step` until that returns False. It has no thread while it is idle.

    The thread is a daemon, so that a step which never returns cannot keep the process alive.
    """

    def __init__(self, step: Callable[[], bool], name: str) -> None:
        self._step = step
        self._name = name
        super().__init__()

    def renew(self) -> None:
        self._changed = threading.Condition()
        self._running = self._woken = self._busy = False

    def wake(self) -> None:
        if self._woken:
            return
        with self._changed:
            self._woken = True
            self._changed.notify_all()
            if self._running:
                return
            self._running = True
        try:
            thread = threading.Thread(target=Context().run, args=[self._run], name=self._name)
            thread.daemon = True
            thread.start()
        except RuntimeError:  # Out of threads, or exiting. The next wake tries again.
            self._running = self._woken = False

    def wait(self, timeout: float) -> bool:
        """Wait until there is nothing left to do. False if the time ran out."""
        with self._changed:
            return self._changed.wait_for(lambda: not (self._woken or self._busy), timeout)

    def _run(self) -> None:
        delivering.set(True)
        while self._await_work():
            try:
                while self._step():
                    pass
            except Exception:
                faults.report("delivering a live event")
                self._woken = True  # The items behind that one are still there.

    def _await_work(self) -> bool:
        with self._changed:
            self._busy = False
            self._changed.notify_all()
            self._running = self._busy = self._changed.wait_for(
                lambda: self._woken, _LINGER_SECONDS
            )
            self._woken = False
            return self._running
