"""The spans that one destination has yet to take, bounded in bytes.

A span enters raw, is packed, and then waits for its turn. The host's threads, the packer and the
sender meet here and nowhere else. A host's thread only appends to a list, unless the queue is full.
"""

import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from otel_agent_obs._export.bell import bell
from otel_agent_obs._export.outage_log import Loss, OutageLog
from otel_agent_obs._export.sizes import MAX_REQUEST_BYTES
from otel_agent_obs._export.span_data import SpanData

ENTRY_BYTES = 320  # what keeping a packed span takes, beyond the span


class Parcel(Protocol):
    """An ended span that has not been projected yet."""

    @property
    def size(self) -> int:
        """An estimate of the bytes that it holds."""

    @property
    def vital(self) -> bool:
        """Whether it is among the last to be dropped."""

    def project(self) -> SpanData:
        """Mask, scan and cut. Costly."""

    def shed(self) -> None:
        """Let go of captured content, leaving cut marks, and lower `size`. Cheap."""

    def shrink(self) -> None:
        """Project now, and lower `size`."""


@dataclass(slots=True)
class Entry:
    span: Any
    """Raw at first, then packed. None once it has left: whoever still lists it passes over it."""
    size: int
    number: int
    vital: bool
    sending: bool = False


class Backlog:
    def __init__(self, max_bytes: int, outages: OutageLog) -> None:
        self.size = 0
        self.new: list[Parcel] = []
        self.closed = False  # to new spans
        self.stopped = False
        self._max_bytes = max_bytes
        self._outages = outages
        # A span can end in a finalizer or a signal handler that interrupts `add`: hence RLock.
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._work = bell()
        self._numbered = self._packed_through = 0
        self._raw: list[Entry] = []
        self._packed: deque[Entry] = deque()
        self._ordinary: OrderedDict[int, Entry] = OrderedDict()
        self._vital: OrderedDict[int, Entry] = OrderedDict()

    def __len__(self) -> int:
        with self._lock:  # Or a span on its way out of `new` is missed, and a flush ends early.
            return len(self.new) + len(self._ordinary) + len(self._vital)

    def add(self, parcel: Parcel) -> None:
        size = parcel.size
        with self._lock:
            if self.closed:
                return
            if self.size + size <= self._max_bytes or (parcel.vital and self._make_room(size)):
                self.size += size
                self.new.append(parcel)
            else:
                self._outages.drop(1, Loss.QUEUE_FULL)

    def _enter_new(self) -> None:
        new, self.new = self.new, []
        for parcel in new:
            self._numbered += 1
            entry = Entry(parcel, parcel.size, self._numbered, parcel.vital)
            (self._vital if entry.vital else self._ordinary)[entry.number] = entry
            self._raw.append(entry)

    def take_raw(self) -> list[Entry]:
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
                # Those that are being sent will leave, or be the next to go. Their room is lent.
                lent = sum(entry.size for entry in self._ordinary.values())
                return self.size + size <= self._max_bytes + lent
            self._remove(newest)
            self._outages.drop(1, Loss.QUEUE_FULL)
        return True

    def offer(self, packed: Iterable[tuple[Entry, tuple[Any, int]]], through: int) -> None:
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
        self._work.ring()

    def wait_for_work(self) -> None:
        while not (self._packed or self.stopped):
            self._work.wait(None)

    def take(self, most: int) -> list[Entry]:
        """The oldest packed spans, as many as one request holds."""
        batch: list[Entry] = []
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

    def put_back(self, batch: list[Entry]) -> None:
        with self._lock:
            self._packed.extendleft(reversed(batch))

    def mark_sending(self, batch: list[Entry], sending: bool) -> list[Entry]:
        """Those that are still here. While they are being sent, none is dropped to make room."""
        with self._lock:
            for entry in batch:
                entry.sending = sending
            return [entry for entry in batch if entry.span is not None]

    def finish(self, batch: list[Entry], loss: Loss | None = None) -> None:
        """They have arrived, or else are given up."""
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
        """Wait for every span up to this one."""

        def finished() -> bool:
            oldest = (next(iter(held), number + 1) for held in (self._ordinary, self._vital))
            return min(oldest) > number

        return self._wait(finished, deadline - time.monotonic())

    def stop(self) -> int:
        """Let go of what is left, and say how many spans that is."""
        with self._changed:
            self.closed = self.stopped = True
            self._enter_new()
            left = [*self._ordinary.values(), *self._vital.values()]
            self.finish(left)
            self._packed.clear()
        self._work.ring()
        return len(left)

    def _remove(self, entry: Entry) -> None:
        del (self._vital if entry.vital else self._ordinary)[entry.number]
        self.size -= entry.size
        entry.span = None

    def _wait(self, condition: Callable[[], bool], seconds: float) -> bool:
        with self._changed:
            return self._changed.wait_for(condition, min(seconds, threading.TIMEOUT_MAX))
