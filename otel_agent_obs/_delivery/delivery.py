"""The way from an ended span to one destination: a queue bounded in bytes, and its two threads.

The SDK's BatchSpanProcessor cannot do this job. It bounds its queue and its batches by count, so
large spans exhaust memory and overflow a receiver's cap; it discards a batch whose export failed;
and its flush ignores the time it is given.
"""

import copy
import multiprocessing
import multiprocessing.util
import threading
import time
import weakref
from collections.abc import Callable, Iterable

from opentelemetry.sdk.trace.export import SpanExporter

from otel_agent_obs._delivery.exporters import ExporterTransport
from otel_agent_obs._delivery.outages import Loss, OutageLog
from otel_agent_obs._delivery.pending import PendingSpan
from otel_agent_obs._delivery.sender import Sender
from otel_agent_obs._delivery.span_queue import Packer, Schedule, SpanQueue, Urgency
from otel_agent_obs._delivery.transport import Transport
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.workers import StartedPerProcess, start_thread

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

        def channel(transport: Transport) -> _Channel:
            return _Channel(transport, copy.copy(schedule), OutageLog(name), max_bytes)

        self._channels = StartedPerProcess(
            channel(destination), lambda: channel(destination.for_child())
        )
        _running.add(self)

    def submit(self, pending: PendingSpan, urgency: Urgency = Urgency.SPAN) -> None:
        """Queue an ended span, without waiting."""
        channel = self._channels.get()
        queue, packer = channel.queue, channel.packer
        try:
            if queue.size + pending.size > self._content_bytes:
                self._lighten(pending)
            queue.add(pending)
            packer.raw_bytes += pending.size
            if len(queue.new) >= self._batch_size or packer.raw_bytes >= _PROJECT_AFTER_BYTES:
                urgency = Urgency.NOW
            if urgency > packer.urgency:
                packer.call(urgency)
        except Exception:
            channel.outages.drop(1, Loss.INTERNAL_ERROR)
            faults.report("queueing a span")

    def flush(self, timeout: float) -> bool:
        """Wait up to `timeout` seconds. True if all submitted since the last flush has arrived."""
        channel = self._channels.running()
        return channel is None or channel.flush(time.monotonic() + timeout)

    def shutdown(self, timeout: float) -> bool:
        """Flush, give up on what is left after `timeout` seconds, and stop the threads."""
        channel = self._channels.running()
        arrived = channel is None or channel.shutdown(time.monotonic() + timeout)
        # Not earlier: if the process exits meanwhile, the exit handler must report the loss.
        _running.discard(self)
        return arrived

    def pack(self, deadline: float) -> None:
        """Wait until what has been submitted is ready to send, and on its way."""
        if (channel := self._channels.running()) and len(channel.queue):
            last = channel.queue.last_number()
            channel.hurry()
            channel.queue.wait_until_packed(last, deadline)

    def drain(self, deadline: float) -> None:
        """Wait as `flush` does, but leave any drops for the next `flush` to report."""
        if channel := self._channels.running():
            channel.drain(deadline)

    def _lighten(self, pending: PendingSpan) -> None:
        if pending.size > self._max_bytes // 4:
            # Even a healthy queue has no room for this. Cut now, the head of its content survives.
            pending.shrink()
        else:
            pending.shed()


class _Channel:
    """One process's queue and threads for a destination."""

    def __init__(
        self, transport: Transport, schedule: Schedule, outages: OutageLog, max_bytes: int
    ) -> None:
        self.outages = outages
        self.queue = SpanQueue(max_bytes, outages)
        self.packer = Packer(self.queue, transport, schedule, outages)
        self.sender = Sender(self.queue, transport, schedule, outages)
        self._dropped_at_flush = 0

    def start(self) -> None:
        start_thread("packer", self.packer.run)
        self._sending = start_thread("sender", self.sender.run)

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
        closed, self.queue.closed = self.queue.closed, True
        if not closed:
            self._wait(deadline)
        self.outages.close(self.queue.stop())
        self.hurry()
        if not closed:
            self._sending.join(min(deadline - time.monotonic(), threading.TIMEOUT_MAX))
        return self.flush(deadline)

    def drain(self, deadline: float) -> bool:
        if self.queue.closed or self._wait(deadline):
            return True
        self.outages.warn_of_delay(len(self.queue))
        return False

    def _wait(self, deadline: float) -> bool:
        if not len(self.queue):
            return True
        last = self.queue.last_number()
        self.hurry()
        return self.queue.wait_until_finished(last, deadline)


_running: weakref.WeakSet[Delivery] = weakref.WeakSet()


def prepare_for_exit(deliveries: Iterable[Delivery]) -> None:
    """Encode what is queued. That is not counted in `EXIT_SECONDS`, which limits the network.

    A short script's first span may have to load the price table, which alone can take that long.
    """
    deadline = time.monotonic() + _PACKING_SECONDS
    for delivery in deliveries:
        delivery.pack(deadline)


def _shut_all_down() -> None:
    deliveries = list(_running)
    # All destinations start sending here, so a dead one cannot use up a healthy one's time.
    prepare_for_exit(deliveries)
    deadline = time.monotonic() + EXIT_SECONDS
    for delivery in deliveries:
        delivery.shutdown(deadline - time.monotonic())


def at_worker_exit(finish: Callable[[], None]) -> None:
    """A multiprocessing worker ends through `os._exit`: it runs its finalizers, not `atexit`."""

    def register(_: object = None) -> None:
        multiprocessing.util.Finalize(None, finish, exitpriority=-100)

    # A worker clears its finalizers as it starts, and then runs these hooks.
    multiprocessing.util.register_after_fork(finish, register)
    if multiprocessing.parent_process():
        register()


at_worker_exit(_shut_all_down)
