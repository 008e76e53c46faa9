"""The thread that hands batches to an exporter, and finds out what a failure means.

An exporter says only that a batch failed, not whether the destination is down or objects to one
span. So a failed batch is halved, and both halves are tried. A span is given up only when it fails
alone although the destination has accepted others since it first failed. Anything else is an
outage, and is waited out.
"""

import threading
import time
from collections import deque
from collections.abc import Callable

from opentelemetry import context
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_agent_obs import _faults
from otel_agent_obs._export.batches import Batch
from otel_agent_obs._export.outage_log import OutageLog

_FIRST_PAUSE = 0.01
_LONGEST_PAUSE = 5.0


class Sender:
    """`release(spans, size)` is called for each batch that has arrived or been given up."""

    def __init__(
        self,
        make_exporter: Callable[[], SpanExporter],
        outages: OutageLog,
        release: Callable[[int, int], None],
    ) -> None:
        self.stopped = False
        self._make_exporter = make_exporter
        self._exporter: SpanExporter | None = None
        self._outages = outages
        self._release = release
        self._changed = threading.Condition()
        self._hurry = threading.Event()
        # The first is the one being sent.
        self._batches: deque[Batch] = deque()
        self._added = 0
        self._accepted = 0
        self._pause = _FIRST_PAUSE
        self._thread = threading.Thread(target=self._run, name="otel_agent_obs.sender", daemon=True)
        self._thread.start()

    def add(self, batch: Batch) -> None:
        with self._changed:
            self._added += 1
            batch.number = self._added
            self._batches.append(batch)
            self._changed.notify_all()

    def wait(self, deadline: float) -> bool:
        """Wait until every batch added so far has arrived or been given up."""
        self._pause = _FIRST_PAUSE
        self._hurry.set()
        with self._changed:
            last = self._added
            return self._changed.wait_for(
                lambda: all(batch.number > last for batch in self._batches),
                min(deadline - time.monotonic(), threading.TIMEOUT_MAX),
            )

    def stop(self, deadline: float) -> None:
        with self._changed:
            self.stopped = True
            self._changed.notify_all()
        self._hurry.set()
        self._thread.join(min(deadline - time.monotonic(), threading.TIMEOUT_MAX))

    def _run(self) -> None:
        # Instrumentation libraries honour this plain key as well as the API's private one. Without
        # it, every export request would make a span to export.
        context.attach(context.set_value("suppress_instrumentation", True, context.Context()))
        self._outages.listen_on_this_thread()
        while self._await_batch():
            self._send_first()
        try:
            if self._exporter is not None:
                self._exporter.shutdown()
        except Exception:
            _faults.report("shutting an exporter down")

    def _await_batch(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._batches or self.stopped)
            return not self.stopped

    def _send_first(self) -> None:
        batch = self._batches[0]
        self._hurry.clear()
        if self._export(batch):
            self._accepted += 1
            self._pause = _FIRST_PAUSE
            self._outages.succeeded()
            self._finish(batch)
            return
        if batch.failed_at is None:
            batch.failed_at = self._accepted
        if len(batch.items) > 1:
            with self._changed:
                # The second half goes last, so that a run of bad spans does not hold up the rest.
                self._batches[0], second = batch.halves()
                self._batches.append(second)
            return
        if self._accepted > batch.failed_at:
            self._outages.refused()
            self._finish(batch)
        else:
            with self._changed:
                self._batches.rotate(-1)
        self._hurry.wait(self._pause)
        self._pause = min(self._pause * 2, _LONGEST_PAUSE)

    def _export(self, batch: Batch) -> bool:
        self._outages.trying()
        try:
            if self._exporter is None:
                self._exporter = self._make_exporter()
            result = self._exporter.export([item.span for item in batch.items])
        except Exception as error:
            self._outages.explain(error)
            return False
        # The SDK ignores the result, so exporters that return nothing are in use.
        return result is not SpanExportResult.FAILURE

    def _finish(self, batch: Batch) -> None:
        self._release(len(batch.items), batch.size)
        with self._changed:
            self._batches.popleft()
            self._changed.notify_all()
