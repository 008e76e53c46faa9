"""The meter provider of `configure(metrics=True)`, and the thread that exports it.

It is not the global one, so it exports nobody else's metrics, and can be replaced.
"""

import math
import threading
import uuid
from collections.abc import Callable, Sequence
from functools import partial

from opentelemetry.metrics import Meter
from opentelemetry.sdk.metrics import AlwaysOffExemplarFilter, MeterProvider
from opentelemetry.sdk.metrics.export import MetricExporter, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import SERVICE_INSTANCE_ID, Resource

from otel_agent_obs import _names
from otel_agent_obs._export import environment
from otel_agent_obs._export.bell import bell
from otel_agent_obs._export.per_process import PerProcess
from otel_agent_obs._export.processes import Worker
from otel_agent_obs._runtime import faults
from otel_agent_obs._scopes import meters

Opener = Callable[[], MetricExporter]

_DEFAULT_INTERVAL_MILLIS = 15_000  # Not the usual minute: a killed process loses this much.
_COLLECT_MILLIS = 120_000  # The SDK discards a collection that overruns, as on a stalled store.


class Metrics:
    """Each forked process counts from zero, under an instance id of its own."""

    def __init__(self, openers: Sequence[Opener], resource: Resource) -> None:
        millis = environment.whole_number("OTEL_METRIC_EXPORT_INTERVAL", least=1)
        interval = min((millis or _DEFAULT_INTERVAL_MILLIS) / 1000, threading.TIMEOUT_MAX)
        reporter = partial(_Reporter, openers, resource, interval)
        self._reporters = PerProcess(reporter(), reporter)

    def meter(self) -> Meter:
        return self._reporters.get().meter

    def flush(self, timeout: float) -> bool:
        reporter = self._reporters.running()
        return reporter is None or reporter.export(timeout)

    def shutdown(self, timeout: float) -> bool:
        reporter = self._reporters.running()
        return reporter is None or reporter.export(timeout, last=True)


class _Reporter:
    """The SDK's reader has a thread too, but its flush retries on the caller's, past any limit."""

    def __init__(self, openers: Sequence[Opener], resource: Resource, interval: float) -> None:
        self._interval = interval
        self._readers = [PeriodicExportingMetricReader(open_(), math.inf) for open_ in openers]
        # Always a new id: a count that restarts under the old one may never be seen to change.
        resource = resource.merge(Resource({SERVICE_INSTANCE_ID: str(uuid.uuid4())}))
        self._provider = MeterProvider(
            self._readers, resource, AlwaysOffExemplarFilter(), shutdown_on_exit=False
        )
        self.meter = self._provider.get_meter(_names.LIBRARY)
        meters.equip(self.meter)
        self._changed = threading.Condition()
        self._bell = bell()
        self._asked = self._answered = 0
        self._is_last = False

    def start(self) -> None:
        Worker("metrics", self._run).start()

    def export(self, timeout: float, *, last: bool = False) -> bool:
        """Whether an attempt to send the present values was over in time."""
        with self._changed:
            if not self._is_last:
                self._asked, self._is_last = self._asked + 1, last
                self._bell.ring()
            ours = self._asked
            limit = min(timeout, threading.TIMEOUT_MAX)
            return self._changed.wait_for(lambda: self._answered >= ours, limit)

    def _run(self) -> None:
        is_last = False
        while not is_last:
            self._bell.wait(self._interval)
            with self._changed:
                asked, is_last = self._asked, self._is_last
            for reader in self._readers:
                try:
                    reader.collect(_COLLECT_MILLIS)
                except Exception:
                    faults.report("collecting metrics")
            with self._changed:
                self._answered = asked
                self._changed.notify_all()
        self._provider.shutdown()
