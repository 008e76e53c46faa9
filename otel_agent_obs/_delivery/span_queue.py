"""The spans that one destination has yet to take, and when they are made ready for it.

A span enters the queue raw. When the schedule says so, the packer's thread projects and encodes it,
and it then waits for the sender's thread. A host's thread only appends to a list, unless the queue
is full.
"""

import math
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from opentelemetry.sdk.environment_variables import (
    OTEL_BSP_MAX_EXPORT_BATCH_SIZE,
    OTEL_BSP_SCHEDULE_DELAY,
)

from otel_agent_obs._delivery.outages import Loss, OutageLog
from otel_agent_obs._delivery.pending import PendingSpan
from otel_agent_obs._delivery.sizes import MAX_REQUEST_BYTES
from otel_agent_obs._delivery.transport import Transport
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.environment import whole_number
from otel_agent_obs._runtime.workers import wakeup

ENTRY_BYTES = 320  # what keeping a packed span takes, beyond the span

# Finished runs cause a request this often, on average.
_SPACING = 0.05
# How many requests may go ahead of that pace. Most are kept for a run that may be the last.
_AHEAD = 1
_AHEAD_WHEN_IDLE = 4
_WARY_SECONDS = 600

_REVIEW_SECONDS = 1.0
_LULL_SECONDS = 0.002
_LONGEST_BURST = 0.05


@dataclass(slots=True)
class QueuedSpan:
    span: Any
    """A `PendingSpan`, then its packed form, and None once it has arrived or been dropped."""
    size: int
    number: int
    is_alarm: bool
    sending: bool = False


class SpanQueue:
    """Bounded in bytes. When it is full, an alarm pushes the newest ordinary spans out."""

    def __init__(self, max_bytes: int, outages: OutageLog) -> None:
        self.size = 0
        self.new: list[PendingSpan] = []
        self.closed = False  # to new spans
        self.stopped = False
        self._max_bytes = max_bytes
        self._outages = outages
        # A span can end in a finalizer or a signal handler that interrupts `add`: hence RLock.
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self.work = wakeup()  # on which the sender sleeps
        self._numbered = self._packed_through = 0
        self._raw: list[QueuedSpan] = []
        self._packed: deque[QueuedSpan] = deque()
        self._ordinary: OrderedDict[int, QueuedSpan] = OrderedDict()
        self._alarms: OrderedDict[int, QueuedSpan] = OrderedDict()

    def __len__(self) -> int:
        with self._lock:  # Or a span on its way out of `new` is missed, and a flush ends early.
            return len(self.new) + len(self._ordinary) + len(self._alarms)

    def add(self, pending: PendingSpan) -> None:
        size = pending.size
        with self._lock:
            if self.closed:
                return
            if self.size + size <= self._max_bytes or (pending.is_alarm and self._make_room(size)):
                self.size += size
                self.new.append(pending)
            else:
                self._outages.drop(1, Loss.QUEUE_FULL)

    def _enter_new(self) -> None:
        new, self.new = self.new, []
        for pending in new:
            self._numbered += 1
            entry = QueuedSpan(pending, pending.size, self._numbered, pending.is_alarm)
            (self._alarms if entry.is_alarm else self._ordinary)[entry.number] = entry
            self._raw.append(entry)

    def take_raw(self) -> list[QueuedSpan]:
        with self._lock:
            self._enter_new()
            raw, self._raw = self._raw, []
        return raw

    def _make_room(self, size: int) -> bool:
        """Drop the newest ordinary spans, which a full queue would have turned away first."""
        self._enter_new()
        while self.size + size > self._max_bytes:
            newest = next((e for e in reversed(self._ordinary.values()) if not e.sending), None)
            if newest is None:
                # The only ordinary spans left are in a request. They will soon arrive, or can
                # be dropped then, so an alarm may exceed the limit by their size.
                in_flight = sum(entry.size for entry in self._ordinary.values())
                return self.size + size <= self._max_bytes + in_flight
            self._remove(newest)
            self._outages.drop(1, Loss.QUEUE_FULL)
        return True

    def offer(self, packed: Iterable[tuple[QueuedSpan, tuple[Any, int]]], through: int) -> None:
        """Put each raw span's packed form and size in its place, for the sender to take.

        No span up to the number `through` is raw any more.
        """
        with self._changed:
            self._packed_through = through
            for entry, (span, size) in packed:
                if entry.span is not None:
                    size += ENTRY_BYTES
                    self.size += size - entry.size
                    entry.span, entry.size = span, size
                    self._packed.append(entry)
            self._changed.notify_all()
        self.work.wake()

    @property
    def has_packed(self) -> bool:
        return bool(self._packed)

    def take(self, most: int) -> list[QueuedSpan]:
        """The oldest packed spans, as many as one request holds."""
        batch: list[QueuedSpan] = []
        room = MAX_REQUEST_BYTES + ENTRY_BYTES
        with self._lock:
            while self._packed and len(batch) < most:
                if self._packed[0].size > room and batch:
                    break
                entry = self._packed.popleft()
                if entry.span is not None:
                    room -= entry.size
                    batch.append(entry)
        return batch

    def put_back(self, batch: list[QueuedSpan]) -> None:
        with self._lock:
            self._packed.extendleft(reversed(batch))

    def mark_sending(self, batch: list[QueuedSpan], sending: bool) -> list[QueuedSpan]:
        """Returns the entries that are still queued. One that is being sent is never evicted."""
        with self._lock:
            for entry in batch:
                entry.sending = sending
            return [entry for entry in batch if entry.span is not None]

    def finish(self, batch: list[QueuedSpan], loss: Loss | None = None) -> None:
        """Remove spans that have arrived, or, with a `loss`, that are given up."""
        with self._changed:
            for entry in batch:
                if entry.span is not None:
                    self._remove(entry)
                    if loss:
                        self._outages.drop(1, loss)
            self._changed.notify_all()

    def last_number(self) -> int:
        with self._lock:
            self._enter_new()
            return self._numbered

    def wait_until_packed(self, number: int, deadline: float) -> None:
        self._wait(
            lambda: self._packed_through >= number or self.stopped, deadline - time.monotonic()
        )

    def wait_until_finished(self, number: int, deadline: float) -> bool:
        """Wait until every span up to `number` has arrived or been dropped."""

        def finished() -> bool:
            oldest = (next(iter(held), number + 1) for held in (self._ordinary, self._alarms))
            return min(oldest) > number

        return self._wait(finished, deadline - time.monotonic())

    def stop(self) -> int:
        """Let go of what is left, and say how many spans that is."""
        with self._changed:
            self.closed = self.stopped = True
            self._enter_new()
            left = [*self._ordinary.values(), *self._alarms.values()]
            self.finish(left)
            self._packed.clear()
        self.work.wake()
        return len(left)

    def _remove(self, entry: QueuedSpan) -> None:
        del (self._alarms if entry.is_alarm else self._ordinary)[entry.number]
        self.size -= entry.size
        entry.span = None

    def _wait(self, condition: Callable[[], bool], seconds: float) -> bool:
        with self._changed:
            return self._changed.wait_for(condition, min(seconds, threading.TIMEOUT_MAX))


class Urgency(IntEnum):
    NONE = 0
    SPAN = 1
    RUN = 2  # a run has finished
    IDLE = 3  # and no span is open
    NOW = 4


class Schedule:
    """When ended spans are sent.

    A process that is told to stop may end within a tenth of a second of its last run, and call no
    exit handler. So a finished run does not wait for its batch, if the destination can bear that.
    """

    def __init__(self) -> None:
        delay = whole_number(OTEL_BSP_SCHEDULE_DELAY)
        self.delay = 1.0 if delay is None else delay / 1000
        self.batch_size = whole_number(OTEL_BSP_MAX_EXPORT_BATCH_SIZE, least=1) or 512
        self._next_slot = -math.inf
        self._wary_until = -math.inf

    def due(self, urgency: Urgency, since: float) -> float:
        """When to send spans that have been waiting `since` that time."""
        if urgency is Urgency.NONE:
            return math.inf
        if urgency is Urgency.NOW:
            return since
        if urgency is Urgency.SPAN:
            return since + self.delay
        ahead = _AHEAD_WHEN_IDLE if urgency is Urgency.IDLE else _AHEAD
        return min(since + self.delay, self._next_slot - ahead * _SPACING)

    def sent(self) -> None:
        now = time.monotonic()
        if now < self._wary_until:
            self._next_slot = now + self.delay + _AHEAD_WHEN_IDLE * _SPACING
        else:  # Full batches and flushes do not wait for a slot, so they must not run up a debt.
            self._next_slot = min(max(self._next_slot, now), now + _AHEAD_WHEN_IDLE * _SPACING)
            self._next_slot += _SPACING

    def throttled(self) -> None:
        """The destination limits our requests. For a while, runs cause no more than batches do."""
        self._wary_until = time.monotonic() + _WARY_SECONDS
        self.sent()


class Packer:
    """Projects and encodes spans. It has its own thread, to free raw content during an outage."""

    def __init__(
        self, queue: SpanQueue, transport: Transport, schedule: Schedule, outages: OutageLog
    ) -> None:
        self.urgency = Urgency.NONE
        self.raw_bytes = 0
        self._seen = 0
        self._queue = queue
        self._transport = transport
        self._schedule = schedule
        self._outages = outages
        self._calls: deque[Urgency] = deque()
        self._wakeup = wakeup()

    def call(self, urgency: Urgency) -> None:
        """Wake the thread. There is no need to, unless `urgency` is above `self.urgency`."""
        self.urgency, self._seen = urgency, len(self._queue.new)
        self._calls.append(urgency)
        self._wakeup.wake()

    def run(self) -> None:
        urgency, since = Urgency.NONE, math.inf
        while not self._queue.stopped:
            self._wakeup.wait(self._patience(urgency, since))
            while self._calls:
                urgency, since = max(urgency, self._calls.popleft()), min(since, time.monotonic())
            if time.monotonic() >= self._schedule.due(urgency, since):
                if urgency is not Urgency.NOW:
                    self._await_lull(since + _LONGEST_BURST)
                self.urgency, self.raw_bytes = Urgency.NONE, 0
                urgency, since = Urgency.NONE, math.inf
                self._pack_all()
            if not self._queue.closed:
                self._outages.review(len(self._queue))

    def _patience(self, urgency: Urgency, since: float) -> float | None:
        # An idle packer never wakes, so it holds no lock when a server's master process forks.
        if not (urgency or len(self._queue) or self._outages.has_news):
            return None
        return min(max(self._schedule.due(urgency, since) - time.monotonic(), 0), _REVIEW_SECONDS)

    def _await_lull(self, latest: float) -> None:
        """Wait while spans keep ending: the host is not exiting, and they can share a request."""
        while self.urgency is not Urgency.NOW and time.monotonic() < latest:
            seen, self._seen = self._seen, len(self._queue.new)
            if seen == self._seen:
                return
            time.sleep(_LULL_SECONDS)

    def _pack_all(self) -> None:
        entries, size = self._queue.take_raw(), self._schedule.batch_size
        if entries:
            self._schedule.sent()
        for start in range(0, len(entries), size):
            batch = entries[start : start + size]
            packed = [(entry, form) for entry in batch if (form := self._pack(entry))]
            self._queue.offer(packed, through=batch[-1].number)

    def _pack(self, entry: QueuedSpan) -> tuple[Any, int] | None:
        if (pending := entry.span) is None:
            return None
        try:
            span = pending.project()
        except Exception:
            self._queue.finish([entry], Loss.INTERNAL_ERROR)
            faults.report("projecting a span")
            return None
        try:
            return self._transport.pack(span)
        except Exception:  # The SDK lets a span have what OTLP cannot carry: a negative time.
            self._queue.finish([entry], Loss.REFUSED)
            return None
