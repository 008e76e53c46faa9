"""Where `configure(metrics=True)` sends metrics: where the traces go, unless `OTEL_*` objects."""

import os
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import orjson
from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.sdk.metrics.export import MetricExporter, MetricExportResult, MetricsData

from otel_agent_obs._export import destinations, environment
from otel_agent_obs._export.metrics import Opener
from otel_agent_obs._export.otlp_file import FileTransport
from otel_agent_obs._runtime.faults import logger
from otel_agent_obs._scopes.meters import host_provider

_ENDPOINT = "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT"
_PROTOCOL = "OTEL_EXPORTER_OTLP_METRICS_PROTOCOL"
_HEADERS = "OTEL_EXPORTER_OTLP_METRICS_HEADERS"


def openers(endpoint: str | None, file: str | os.PathLike[str] | None) -> list[Opener]:
    """As with spans, a host that has a provider exports for us unless a destination is named."""
    is_named = endpoint is not None or file is not None
    if environment.word("OTEL_METRICS_EXPORTER") == "none" or (host_provider() and not is_named):
        return []
    found: list[Opener] = [] if file is None else [partial(_FileExporter, FileTransport(file))]
    if file is None or endpoint is not None or environment.text(_ENDPOINT):
        found.append(_otlp(endpoint))
    return found


def _otlp(endpoint: str | None) -> Opener:
    source = _PROTOCOL if environment.word(_PROTOCOL) else environment.otlp("PROTOCOL")
    is_grpc = destinations.protocol_in(source) == "grpc"
    options: dict[str, Any] = {}
    if url := environment.text(_ENDPOINT):
        source = _ENDPOINT
    else:
        source = "endpoint" if endpoint else environment.otlp("ENDPOINT")
        url = (endpoint or environment.text(source)).strip()
        if not environment.text(_HEADERS):  # The same backend wants the same key.
            options["headers"] = environment.otlp_settings("HTTP").headers or None
    if is_grpc:
        from opentelemetry.exporter.otlp.proto.grpc import metric_exporter as grpc

        return partial(grpc.OTLPMetricExporter, url or "http://localhost:4317", **options)

    from opentelemetry.exporter.otlp.proto.http import metric_exporter as http

    example = "http://localhost:4318"
    path = destinations.parse(url := url or example, source, example).path.rstrip("/")
    if not (path and source == _ENDPOINT):
        path = path.removesuffix("/v1/traces") + "/v1/metrics"
        url = urlsplit(url)._replace(path=path).geturl()
    return partial(http.OTLPMetricExporter, url, **options)


class _FileExporter(MetricExporter):
    """Lines of OTLP JSON among the spans' own, as the Collector writes and reads them."""

    def __init__(self, file: FileTransport) -> None:
        super().__init__()
        self._file = file
        self._has_warned = False

    def export(
        self, metrics_data: MetricsData, timeout_millis: float = 0, **_: Any
    ) -> MetricExportResult:
        request = MessageToDict(encode_metrics(metrics_data), use_integers_for_enums=True)
        try:
            self._file.append(orjson.dumps(request, option=orjson.OPT_APPEND_NEWLINE))
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                logger.warning("Metrics could not be written: %s. This is logged once.", error)
            return MetricExportResult.FAILURE
        return MetricExportResult.SUCCESS

    def force_flush(self, timeout_millis: float = 0) -> bool:
        return True

    def shutdown(self, timeout_millis: float = 0, **_: Any) -> None:
        """The file is open only while a line is written."""
