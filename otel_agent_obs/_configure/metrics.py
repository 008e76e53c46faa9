"""The meter provider of `configure(metrics=True)`, and the thread that exports it.

It is not the global one, so it exports nobody else's metrics, and can be replaced.
"""

import math
import os
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import orjson
from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.metrics import Meter
from opentelemetry.sdk.metrics import AlwaysOffExemplarFilter, MeterProvider
from opentelemetry.sdk.metrics.export import (
    MetricExporter,
    MetricExportResult,
    MetricsData,
    PeriodicExportingMetricReader,
)
from opentelemetry.sdk.resources import SERVICE_INSTANCE_ID, Resource

from otel_agent_obs import _names
from otel_agent_obs._configure import destinations
from otel_agent_obs._delivery.encoding import OtlpTransport
from otel_agent_obs._delivery.otlp_file import FileTransport
from otel_agent_obs._delivery.otlp_settings import METRICS_ENDPOINT, otlp_settings
from otel_agent_obs._delivery.transport import AnswerKind
from otel_agent_obs._runtime import environment, faults
from otel_agent_obs._runtime.workers import StartedPerProcess, start_thread, wakeup
from otel_agent_obs._scopes import meters
from otel_agent_obs._scopes.meters import host_provider

Opener = Callable[[], MetricExporter]

_DEFAULT_INTERVAL_MILLIS = 15_000  # Not the usual minute: a killed process loses this much.
_COLLECT_MILLIS = 120_000  # The SDK discards a collection that overruns, as on a stalled store.
_FIRST_RETRY_SECONDS = 1.0


class Metrics:
    """Each forked process counts from zero, under an instance id of its own."""

    def __init__(self, openers: Sequence[Opener], resource: Resource) -> None:
        millis = environment.whole_number("OTEL_METRIC_EXPORT_INTERVAL", least=1)
        interval = min((millis or _DEFAULT_INTERVAL_MILLIS) / 1000, threading.TIMEOUT_MAX)
        reporter = partial(_Reporter, openers, resource, interval)
        self._reporters = StartedPerProcess(reporter(), reporter)

    def meter(self) -> Meter:
        return self._reporters.get().meter

    def flush(self, timeout: float) -> bool:
        reporter = self._reporters.running()
        return reporter is None or reporter.export(timeout)

    def shutdown(self, timeout: float) -> bool:
        reporter = self._reporters.running()
        return reporter is None or reporter.export(timeout, last=True)


class _Reporter:
    """The SDK's reader has a thread too, but it flushes on the caller's, with no time limit."""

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
        self._wakeup = wakeup()
        self._asked = self._answered = 0
        self._is_last = False

    def start(self) -> None:
        start_thread("metrics", self._run)

    def export(self, timeout: float, *, last: bool = False) -> bool:
        """Whether an attempt to send the present values was over in time."""
        with self._changed:
            if not self._is_last:
                self._asked, self._is_last = self._asked + 1, last
                self._wakeup.wake()
            ours = self._asked
            limit = min(timeout, threading.TIMEOUT_MAX)
            return self._changed.wait_for(lambda: self._answered >= ours, limit)

    def _run(self) -> None:
        is_last = False
        while not is_last:
            self._wakeup.wait(self._interval)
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


def openers(endpoint: str | None, file: str | os.PathLike[str] | None) -> list[Opener]:
    """As with spans, a host that has a provider exports for us unless a destination is named."""
    is_named = endpoint is not None or file is not None
    if environment.word("OTEL_METRICS_EXPORTER") == "none" or (host_provider() and not is_named):
        return []
    found: list[Opener] = [] if file is None else [partial(_FileExporter, FileTransport(file))]
    has_own_endpoint = bool(environment.text(METRICS_ENDPOINT))
    if file is None or endpoint is not None or has_own_endpoint:
        transport, name = destinations.otlp_transport(
            None if has_own_endpoint else endpoint, "METRICS"
        )
        timeout = otlp_settings("HTTP", "METRICS").timeout
        found.append(lambda: _OtlpExporter(transport.for_child(), name, timeout))
    return found


class _OtlpExporter(OTLPMetricExporter):
    """Sends as spans are sent, so that the time-out and the rule for redirects are the same.

    The SDK's class is kept for what it reads from `OTEL_*`: the temporality and the aggregation.
    """

    def __init__(self, transport: OtlpTransport, name: str, timeout: float) -> None:
        super().__init__(timeout=timeout, compression=Compression.NoCompression)
        self._way, self._name, self._seconds = transport, name, timeout

    def export(
        self, metrics_data: MetricsData, timeout_millis: float | None = 0, **_: Any
    ) -> MetricExportResult:
        body = encode_metrics(metrics_data).SerializeToString()
        deadline, pause = time.monotonic() + self._seconds, _FIRST_RETRY_SECONDS
        while (answer := self._way.request(body)).kind is not AnswerKind.ACCEPTED:
            pause = max(pause, answer.retry_after)
            is_final = answer.kind in (AnswerKind.REFUSED, AnswerKind.BLAMED)
            if is_final or time.monotonic() + pause > deadline:
                faults.warn_once("Metrics are not reaching %s: %s.", self._name, answer.cause)
                return MetricExportResult.FAILURE
            time.sleep(pause)
            pause *= 2
        return MetricExportResult.SUCCESS

    def shutdown(self, timeout_millis: float = 0, **_: Any) -> None:
        self._way.close()
        super().shutdown()


class _FileExporter(MetricExporter):
    """Lines of OTLP JSON among the spans' own, as the Collector writes and reads them."""

    def __init__(self, file: FileTransport) -> None:
        super().__init__()
        self._file = file

    def export(
        self, metrics_data: MetricsData, timeout_millis: float = 0, **_: Any
    ) -> MetricExportResult:
        request = MessageToDict(encode_metrics(metrics_data), use_integers_for_enums=True)
        try:
            self._file.append(orjson.dumps(request, option=orjson.OPT_APPEND_NEWLINE))
        except OSError as error:
            faults.warn_once("Metrics could not be written: %s.", error)
            return MetricExportResult.FAILURE
        return MetricExportResult.SUCCESS

    def force_flush(self, timeout_millis: float = 0) -> bool:
        return True

    def shutdown(self, timeout_millis: float = 0, **_: Any) -> None:
        """The file is open only while a line is written."""
