"""The thread that projects and encodes ended spans, when their time has come."""

import math
import time
from collections import deque
from typing import Any

from otel_agent_obs._export.backlog import Backlog, Entry
from otel_agent_obs._export.bell import bell
from otel_agent_obs._export.outage_log import Loss, OutageLog
from otel_agent_obs._export.processes import Worker
from otel_agent_obs._export.schedule import Schedule, Urgency
from otel_agent_obs._export.transport import Transport
from otel_agent_obs._runtime import faults

_REVIEW_SECONDS = 1.0
_LULL_SECONDS = 0.002
_LONGEST_BURST = 0.05


class Packer:
    """Apart from the sender, so that raw content is let go even while the destination stalls."""

    def __init__(
        self, backlog: Backlog, transport: Transport, schedule: Schedule, outages: OutageLog
    ) -> None:
        self.urgency = Urgency.NONE
        self.raw_bytes = 0
        self._seen = 0
        self._backlog = backlog
        self._transport = transport
        self._schedule = schedule
        self._outages = outages
        self._calls: deque[Urgency] = deque()
        self._bell = bell()
        self.worker = Worker("packer", self._run)

    def call(self, urgency: Urgency) -> None:
        """Wake the thread. Callers spare it those that are no more urgent than `self.urgency`."""
        self.urgency, self._seen = urgency, len(self._backlog.new)
        self._calls.append(urgency)
        self._bell.ring()

    def _run(self) -> None:
        urgency, since = Urgency.NONE, math.inf
        while not self._backlog.stopped:
            self._bell.wait(self._patience(urgency, since))
            while self._calls:
                urgency, since = max(urgency, self._calls.popleft()), min(since, time.monotonic())
            if time.monotonic() >= self._schedule.due(urgency, since):
                if urgency is not Urgency.NOW:
                    self._await_lull(since + _LONGEST_BURST)
                self.urgency, self.raw_bytes = Urgency.NONE, 0
                urgency, since = Urgency.NONE, math.inf
                self._pack_all()
            if not self._backlog.closed:
                self._outages.review(len(self._backlog))

    def _patience(self, urgency: Urgency, since: float) -> float | None:
        # With nothing to do it never wakes, so it holds no lock when a server's master forks.
        if not (urgency or len(self._backlog) or self._outages.has_news):
            return None
        return min(max(self._schedule.due(urgency, since) - time.monotonic(), 0), _REVIEW_SECONDS)

    def _await_lull(self, latest: float) -> None:
        """A host that is still ending spans is not about to exit, and they can share a request."""
        while self.urgency is not Urgency.NOW and time.monotonic() < latest:
            seen, self._seen = self._seen, len(self._backlog.new)
            if seen == self._seen:
                return
            time.sleep(_LULL_SECONDS)

    def _pack_all(self) -> None:
        entries, size = self._backlog.take_raw(), self._schedule.batch_size
        if entries:
            self._schedule.sent()
        for start in range(0, len(entries), size):
            batch = entries[start : start + size]
            packed = [(entry, form) for entry in batch if (form := self._pack(entry))]
            self._backlog.offer(packed, through=batch[-1].number)

    def _pack(self, entry: Entry) -> tuple[Any, int] | None:
        if (parcel := entry.span) is None:
            return None
        try:
            span = parcel.project()
        except Exception:
            self._backlog.finish([entry], Loss.INTERNAL_ERROR)
            faults.report("projecting a span")
            return None
        try:
            return self._transport.pack(span)
        except Exception:  # The SDK lets a span have what OTLP cannot carry: a negative time.
            self._backlog.finish([entry], Loss.REFUSED)
            return None
