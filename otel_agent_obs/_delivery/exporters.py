"""Any `SpanExporter` as a destination. It says that a batch failed, and never why."""

import logging
import re
from collections.abc import Sequence
from contextvars import ContextVar

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_agent_obs._delivery.sizes import MAX_REQUEST_BYTES, cut_to_fit, size_at_most
from otel_agent_obs._delivery.transport import (
    ACCEPTED,
    AnswerKind,
    ExportAnswer,
    Transport,
    cause_of,
)
from otel_agent_obs._projection.span_data import SpanData, readable

# These log a line for every attempt. During ours, we quote the first in our one warning instead.
_NOISY_LOGGERS = (
    "opentelemetry.exporter.otlp.proto.http.trace_exporter",
    "opentelemetry.exporter.otlp.proto.grpc.exporter",
)
_URL_SECRETS = re.compile(r"(?<=//)[^/\s]*@|\?\S+")

_logged: ContextVar[list[str] | None] = ContextVar("agent_obs.exporter_log", default=None)


class ExporterTransport(Transport):
    def __init__(self, exporter: SpanExporter) -> None:
        self.exporter = exporter
        self.still_needed = False  # by the next `configure`, which was given it again
        for name in _NOISY_LOGGERS:
            logging.getLogger(name).addFilter(_hold_back)

    def pack(self, span: SpanData) -> tuple[ReadableSpan, int]:
        if (size := size_at_most(span)) > MAX_REQUEST_BYTES:
            size = size_at_most(span := cut_to_fit(span))
        return readable(span), size

    def send(self, spans: Sequence[ReadableSpan]) -> ExportAnswer:
        logged: list[str] = []
        _logged.set(logged)
        try:
            # The SDK ignores the result, so exporters that return nothing are in use.
            if self.exporter.export(spans) is not SpanExportResult.FAILURE:
                return ACCEPTED
        except Exception as error:
            return ExportAnswer(AnswerKind.FAILED, cause_of(error))
        cause = _URL_SECRETS.sub("", logged[0]) if logged else "it returned FAILURE"
        return ExportAnswer(AnswerKind.FAILED, cause)

    def close(self) -> None:
        if not self.still_needed:
            self.exporter.shutdown()


def _hold_back(record: logging.LogRecord) -> bool:
    logged = _logged.get()
    if logged is None or record.levelno < logging.WARNING:
        return True
    logged.append(record.getMessage())
    return False
