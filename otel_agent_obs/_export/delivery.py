"""The way from an ended span to one destination: a queue bounded in bytes, and its threads.

The SDK's BatchSpanProcessor cannot do this job. It bounds its queue and its batches by count, so
large spans exhaust memory and overflow a receiver's cap; it discards a batch whose export failed;
and its flush ignores the time it is given.
"""

import multiprocessing
import multiprocessing.util
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Protocol

from opentelemetry.sdk.environment_variables import (
    OTEL_BSP_MAX_EXPORT_BATCH_SIZE,
    OTEL_BSP_SCHEDULE_DELAY,
)
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter

from otel_agent_obs import _faults
from otel_agent_obs._export.batches import MAX_BATCH_BYTES, Batch, Item, weigh
from otel_agent_obs._export.outage_log import OutageLog
from otel_agent_obs._export.sender import Sender

EXIT_SECONDS = 1.5
# Unprojected content may be far larger than what is sent, so it is not left to wait for a batch.
_PROJECT_AFTER_BYTES = 4 * 2**20


class Parcel(Protocol):
    """An ended span that has not been projected yet."""

    @property
    def size(self) -> int:
        """An estimate of the bytes that it holds."""

    def project(self) -> ReadableSpan:
        """Mask, scan and cut. Costly."""

    def shed(self) -> None:
        """Let go of captured content, leaving cut marks, and lower `size`. Cheap."""


class Delivery:
    """One destination. One thread projects and batches; another, the sender's, does the waiting.

    `name` is for warnings. `renew` makes the exporter of a forked child, where the parent's holds
    a connection that cannot be shared.
    """

    def __init__(
        self,
        exporter: SpanExporter,
        name: str,
        max_bytes: int = 64 * 2**20,
        *,
        renew: Callable[[], SpanExporter] | None = None,
    ) -> None:
        # A child holds on to this too: closing it there would close the parent's connection.
        self._exporter = exporter
        self._renew = renew or (lambda: exporter)
        self._name = name
        self._max_bytes = max_bytes
        # The last quarter is kept for spans without their content, so content is what goes first.
        self._content_bytes = max_bytes * 3 // 4
        self._delay = _setting(OTEL_BSP_SCHEDULE_DELAY, 1000) / 1000
        self._batch_size = _setting(OTEL_BSP_MAX_EXPORT_BATCH_SIZE, 512)
        self._closed = False
        self._start(lambda: exporter)
        _running.add(self)
        if multiprocessing.parent_process():
            _drain_at_worker_exit()

    def _start(self, make_exporter: Callable[[], SpanExporter]) -> None:
        # A span can end in a finalizer or a signal handler that interrupts `submit`. RLock and
        # SimpleQueue allow that; Lock and Event would deadlock.
        self._lock = threading.RLock()
        self._calls: SimpleQueue[threading.Event | None] = SimpleQueue()
        self._parcels: deque[tuple[Parcel | Item, int]] = deque()
        self._held_bytes = 0
        self._held_spans = 0
        self._bytes_since_call = 0
        self._spans_since_call = 0
        self._dropped_at_flush = 0
        self._outages = OutageLog(self._name)
        self._sender = Sender(make_exporter, self._outages, self._release)
        threading.Thread(target=self._pack, name="otel_agent_obs.packer", daemon=True).start()

    def submit(self, parcel: Parcel) -> None:
        """Queue an ended span. This never waits and never raises."""
        try:
            entry: Parcel | Item = parcel
            size = parcel.size
            if self._held_bytes + size > self._content_bytes:
                entry = self._lighten(parcel)
                size = entry.size
            with self._lock:
                if self._closed:
                    return
                if self._held_bytes + size > self._max_bytes:
                    self._outages.drop(1, "the queue was full")
                    return
                self._held_bytes += size
                self._held_spans += 1
                self._parcels.append((entry, size))
                self._bytes_since_call += size
                self._spans_since_call += 1
                if (
                    self._spans_since_call >= self._batch_size
                    or self._bytes_since_call >= _PROJECT_AFTER_BYTES
                ):
                    self._bytes_since_call = self._spans_since_call = 0
                    self._calls.put(None)
        except Exception:
            self._outages.drop(1, "of an internal error")
            _faults.report("queueing a span")

    def flush(self, timeout: float) -> bool:
        """Wait up to `timeout` seconds. True if all submitted since the last flush has arrived."""
        dropped_before = self._dropped_at_flush
        if not self._closed and not self._drain(time.monotonic() + timeout):
            self._outages.warn_of_delay(self._held_spans)
            return False
        self._outages.warn_of_drops()
        self._dropped_at_flush = self._outages.dropped
        return self._dropped_at_flush == dropped_before

    def shutdown(self, timeout: float) -> bool:
        """Flush, give up on what is left after `timeout` seconds, and stop the threads."""
        deadline = time.monotonic() + timeout
        with self._lock:
            closed, self._closed = self._closed, True
        if not closed:
            _running.discard(self)
            self._drain(deadline)
            self._sender.stop(deadline)
            self._calls.put(None)
            self._outages.close(self._held_spans)
        return self.flush(0)

    def _lighten(self, parcel: Parcel) -> Parcel | Item:
        if parcel.size > self._max_bytes // 4:
            # Even a healthy queue has no room for this. Cut now, the head of its content survives.
            return weigh(parcel.project())
        parcel.shed()
        return parcel

    def _release(self, spans: int, size: int) -> None:
        with self._lock:
            self._held_spans -= spans
            self._held_bytes -= size

    def _drain(self, deadline: float) -> bool:
        packed = threading.Event()
        self._calls.put(packed)
        seconds = min(deadline - time.monotonic(), threading.TIMEOUT_MAX)
        return not self._held_spans or (packed.wait(seconds) and self._sender.wait(deadline))

    def _pack(self) -> None:
        batch = Batch()
        due = time.monotonic() + self._delay
        while not self._sender.stopped:
            flush = None
            with suppress(Empty):
                flush = self._calls.get(timeout=max(due - time.monotonic(), 0))
            # Only those that are here now: a busy host must not keep a flush waiting.
            for _ in range(len(self._parcels)):
                if self._sender.stopped:
                    break
                if item := self._project_next():
                    if batch.size + item.size > MAX_BATCH_BYTES:
                        batch = self._hand_over(batch)
                    batch.add(item)
                    if len(batch.items) >= self._batch_size:
                        batch = self._hand_over(batch)
            if flush or time.monotonic() >= due:
                batch = self._hand_over(batch)
                due = time.monotonic() + self._delay
            if flush:
                flush.set()
            if not self._closed:
                self._outages.review(self._held_spans)
        self._parcels.clear()

    def _project_next(self) -> Item | None:
        entry, size = self._parcels.popleft()
        try:
            item = entry if isinstance(entry, Item) else weigh(entry.project())
        except Exception:
            self._outages.drop(1, "of an internal error")
            self._release(1, size)
            _faults.report("projecting a span")
            return None
        self._release(0, size - item.size)
        return item

    def _hand_over(self, batch: Batch) -> Batch:
        if batch.items:
            self._sender.add(batch)
        return Batch()


def _setting(variable: str, default: int) -> int:
    text = os.environ.get(variable, "").strip()
    if text.isdecimal() and int(text) > 0:
        return int(text)
    if text:
        _faults.logger.warning(
            "%s must be a whole number above 0, not %r. Using %d.", variable, text, default
        )
    return default


_running: weakref.WeakSet[Delivery] = weakref.WeakSet()


def _restart_after_fork() -> None:
    """Threads do not survive a fork, and what was queued is the parent's to send."""
    for delivery in list(_running):
        delivery._start(delivery._renew)


def _drain_at_worker_exit(_: object = None) -> None:
    """A multiprocessing worker ends through `os._exit`: it runs these finalizers, not `atexit`."""
    multiprocessing.util.Finalize(None, _shut_all_down, exitpriority=-100)


def _shut_all_down() -> None:
    deadline = time.monotonic() + EXIT_SECONDS
    deliveries = list(_running)
    # All begin at once, so that a dead destination does not use up the time of a healthy one.
    for delivery in deliveries:
        delivery._calls.put(threading.Event())
    for delivery in deliveries:
        delivery.shutdown(deadline - time.monotonic())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_after_fork)
multiprocessing.util.register_after_fork(_running, _drain_at_worker_exit)
