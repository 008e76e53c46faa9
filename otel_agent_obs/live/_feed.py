"""One subscriber's queue. It numbers the events, and turns those that were lost into a gap."""

import time
from collections.abc import Callable
from contextvars import ContextVar

from otel_agent_obs._runtime.forks import PerProcess
from otel_agent_obs._runtime.workers import BoundedQueue
from otel_agent_obs.live._access import Access
from otel_agent_obs.live._events import unnumbered

_MAX_BYTES = 8 * 1024 * 1024

Numbered = tuple[int, bytes]

# True while events are being handed over. If the spans made by that (an observer's traced HTTP
# call, a traced ASGI send) were streamed too, each event would cause another for ever.
delivering: ContextVar[bool] = ContextVar("agent_obs.delivering", default=False)


class Feed:
    """The numbers are this subscriber's own, so they say nothing of anybody else's traffic."""

    def __init__(
        self, access: Access, size: int, wake: Callable[[], object], after: int | None = None
    ) -> None:
        """`after` is the last number seen by a subscriber who has been away since."""
        self.access = access
        self.dropped = 0
        self.closed = False
        self._wake = wake
        self._queue = PerProcess(lambda: BoundedQueue[Numbered](size, _MAX_BYTES))
        self._issued = self._taken = after or 0
        self._was_away = after is not None
        if self._was_away:
            self._issued += 1

    def put(self, body: bytes) -> None:
        queue = self._queue.get()
        with queue.lock:
            if self.closed:
                return
            self._issued += 1
            self.dropped += len(queue.put((self._issued, body), len(body)))
        self._wake()

    def lose(self) -> None:
        """An event for this subscriber was dropped before it got here."""
        queue = self._queue.get()
        with queue.lock:
            if self.closed:
                return
            self._issued += 1
            self.dropped += 1
        self._wake()

    def take(self) -> Numbered | None:
        """The next event. A gap has the number of the last event that it stands for."""
        queue = self._queue.get()
        with queue.lock:
            first = queue.first()
            last_lost = first[0] - 1 if first else self._issued
            if last_lost > self._taken:
                missed = None if self._was_away else last_lost - self._taken
                self._taken, self._was_away = last_lost, False
                return last_lost, unnumbered("gap", time.time_ns(), {"missed": missed})
            if first is None:
                return None
            self._taken = first[0]
            return queue.take()

    def close(self) -> None:
        """Accept no more. What is queued can still be taken."""
        self.closed = True
        self._wake()

    def discard(self) -> None:
        queue = self._queue.get()
        with queue.lock:
            self.closed = True
            queue.clear()
            self._taken = self._issued
