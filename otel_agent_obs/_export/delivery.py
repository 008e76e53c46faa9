"""The way from an ended span to one destination: a queue bounded in bytes, and its two threads.

The SDK's BatchSpanProcessor cannot do this job. It bounds its queue and its batches by count, so
large spans exhaust memory and overflow a receiver's cap; it discards a batch whose export failed;
and its flush ignores the time it is given.
"""

import copy
import time
import weakref
from collections.abc import Iterable

from opentelemetry.sdk.trace.export import SpanExporter

from otel_agent_obs._export.backlog import Backlog, Parcel
from otel_agent_obs._export.exporters import ExporterTransport
from otel_agent_obs._export.outage_log import Loss, OutageLog
from otel_agent_obs._export.packer import Packer
from otel_agent_obs._export.per_process import PerProcess
from otel_agent_obs._export.processes import at_worker_exit
from otel_agent_obs._export.schedule import Schedule, Urgency
from otel_agent_obs._export.sender import Sender
from otel_agent_obs._export.transport import Transport
from otel_agent_obs._runtime import faults

EXIT_SECONDS = 1.5
_PACKING_SECONDS = 20
# Unprojected content may be far larger than what is sent, so it is not left to wait for a batch.
_PROJECT_AFTER_BYTES = 4 * 2**20


class Delivery:
    """One destination, in any number of forked processes. `name` is for warnings."""

    def __init__(
        self, destination: Transport | SpanExporter, name: str, max_bytes: int = 64 * 2**20
    ) -> None:
        if not isinstance(destination, Transport):
            destination = ExporterTransport(destination)
        self._max_bytes = max_bytes
        # The last quarter is kept for spans without their content, so content is what goes first.
        self._content_bytes = max_bytes * 3 // 4
        schedule = Schedule()
        self._batch_size = schedule.batch_size

        def line(transport: Transport) -> _Line:
            return _Line(transport, copy.copy(schedule), OutageLog(name), max_bytes)

        self._lines = PerProcess(line(destination), lambda: line(destination.for_child()))
        _running.add(self)

    def submit(self, parcel: Parcel, urgency: Urgency = Urgency.SPAN) -> None:
        """Queue an ended span, without waiting."""
        line = self._lines.get()
        backlog, packer = line.backlog, line.packer
        try:
            if backlog.size + parcel.size > self._content_bytes:
                self._lighten(parcel)
            backlog.add(parcel)
            packer.raw_bytes += parcel.size
            if len(backlog.new) >= self._batch_size or packer.raw_bytes >= _PROJECT_AFTER_BYTES:
                urgency = Urgency.NOW
            if urgency > packer.urgency:
                packer.call(urgency)
        except Exception:
            line.outages.drop(1, Loss.INTERNAL_ERROR)
            faults.report("queueing a span")

    def flush(self, timeout: float) -> bool:
        """Wait up to `timeout` seconds. True if all submitted since the last flush has arrived."""
        line = self._lines.running()
        return line is None or line.flush(time.monotonic() + timeout)

    def shutdown(self, timeout: float) -> bool:
        """Flush, give up on what is left after `timeout` seconds, and stop the threads."""
        line = self._lines.running()
        arrived = line is None or line.shutdown(time.monotonic() + timeout)
        # Only now: if the process exits before this thread gets here, exit tells of the loss.
        _running.discard(self)
        return arrived

    def pack(self, deadline: float) -> None:
        """Wait until what has been submitted is ready to send, and on its way."""
        if (line := self._lines.running()) and len(line.backlog):
            last = line.backlog.last_number()
            line.hurry()
            line.backlog.wait_until_packed(last, deadline)

    def drain(self, deadline: float) -> None:
        """Wait as `flush` does, and leave it to the next one to tell of drops."""
        if line := self._lines.running():
            line.drain(deadline)

    def _lighten(self, parcel: Parcel) -> None:
        if parcel.size > self._max_bytes // 4:
            # Even a healthy queue has no room for this. Cut now, the head of its content survives.
            parcel.shrink()
        else:
            parcel.shed()


class _Line:
    """One process's share of a delivery."""

    def __init__(
        self, transport: Transport, schedule: Schedule, outages: OutageLog, max_bytes: int
    ) -> None:
        self.outages = outages
        self.backlog = Backlog(max_bytes, outages)
        self.packer = Packer(self.backlog, transport, schedule, outages)
        self.sender = Sender(self.backlog, transport, schedule, outages)
        self._dropped_at_flush = 0

    def start(self) -> None:
        self.packer.worker.start()
        self.sender.worker.start()

    def hurry(self) -> None:
        self.packer.call(Urgency.NOW)
        self.sender.hurry()

    def flush(self, deadline: float) -> bool:
        dropped_before = self._dropped_at_flush
        if not self.drain(deadline):
            return False
        self.outages.warn_of_drops()
        self._dropped_at_flush = self.outages.dropped
        return self._dropped_at_flush == dropped_before

    def shutdown(self, deadline: float) -> bool:
        closed, self.backlog.closed = self.backlog.closed, True
        if not closed:
            self._wait(deadline)
        self.outages.close(self.backlog.stop())
        self.hurry()
        if not closed:
            self.sender.worker.join(deadline - time.monotonic())
        return self.flush(deadline)

    def drain(self, deadline: float) -> bool:
        if self.backlog.closed or self._wait(deadline):
            return True
        self.outages.warn_of_delay(len(self.backlog))
        return False

    def _wait(self, deadline: float) -> bool:
        if not len(self.backlog):
            return True
        last = self.backlog.last_number()
        self.hurry()
        return self.backlog.wait_until_finished(last, deadline)


_running: weakref.WeakSet[Delivery] = weakref.WeakSet()


def prepare_for_exit(deliveries: Iterable[Delivery]) -> None:
    """Do our own part first: `EXIT_SECONDS` is for a destination that may never answer.

    A short script's first span may have to load the price table, which alone can take that long.
    """
    deadline = time.monotonic() + _PACKING_SECONDS
    for delivery in deliveries:
        delivery.pack(deadline)


def _shut_all_down() -> None:
    deliveries = list(_running)
    # All are sending by then, so a dead destination does not use up the time of a healthy one.
    prepare_for_exit(deliveries)
    deadline = time.monotonic() + EXIT_SECONDS
    for delivery in deliveries:
        delivery.shutdown(deadline - time.monotonic())


at_worker_exit(_shut_all_down)
