"""OTLP over gRPC: one call, and what its status means."""

import re
from pathlib import Path
from typing import Any, Self

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from grpc import StatusCode
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_agent_obs import _names
from otel_agent_obs._delivery.encoding import OtlpTransport
from otel_agent_obs._delivery.otlp_settings import OtlpSettings, provided_credentials
from otel_agent_obs._delivery.transport import NOTHING_LISTENS, AnswerKind, ExportAnswer

_METHODS = {
    "TRACES": "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    "METRICS": "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
}
_OPTIONS = (
    ("grpc.primary_user_agent", _names.LIBRARY),
    # Or a new channel would take over the old one's connection, and its back-off of minutes.
    ("grpc.use_local_subchannel_pool", 1),
)
_COMPRESSIONS = {"gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}
_KINDS = {
    StatusCode.INVALID_ARGUMENT: AnswerKind.BLAMED,
    StatusCode.RESOURCE_EXHAUSTED: AnswerKind.THROTTLED,
    StatusCode.ABORTED: AnswerKind.UNAVAILABLE,
    StatusCode.CANCELLED: AnswerKind.UNAVAILABLE,
    StatusCode.DATA_LOSS: AnswerKind.UNAVAILABLE,
    StatusCode.DEADLINE_EXCEEDED: AnswerKind.UNAVAILABLE,
    StatusCode.OUT_OF_RANGE: AnswerKind.UNAVAILABLE,
    StatusCode.UNAVAILABLE: AnswerKind.UNAVAILABLE,
}

# gRPC has one code for a quota and a size cap, and one for every failure to connect.
_TOO_LARGE = re.compile(r"larger than max|exceeds maximum size|too large", re.IGNORECASE)
_FAILURES_TO_CONNECT = {
    r"Connection refused|actively refused": NOTHING_LISTENS,
    r"Expected SETTINGS frame|connect an http1\.x server": ExportAnswer(
        AnswerKind.REFUSED,
        "an answer in HTTP",
        "{} answers in HTTP, not gRPC. Set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, "
        "or use the collector's gRPC port, usually 4317.",
    ),
    r"(?i)(ssl|tls) handshake": ExportAnswer(
        AnswerKind.REFUSED, "gRPC UNAVAILABLE, in the TLS handshake"
    ),
}


class GrpcTransport(OtlpTransport):
    def __init__(self, target: str, secure: bool, settings: OtlpSettings) -> None:
        super().__init__()
        self._target = target
        self._secure = secure
        self._settings = settings
        provider = secure and settings.credential_provider
        self._provided = provided_credentials(provider) if provider else None
        self._channel: grpc.Channel | None = None

    def request(self, body: bytes) -> ExportAnswer:
        if self._channel is None:
            self._channel = self._open()
        export: grpc.UnaryUnaryMultiCallable[bytes, ExportTraceServiceResponse]
        # The answers of the two services have the same form on the wire.
        method = _METHODS[self._settings.signal]
        export = self._channel.unary_unary(method, None, ExportTraceServiceResponse.FromString)
        try:
            response = export(
                body,
                metadata=tuple(self._settings.headers.items()),
                timeout=self._settings.timeout,
            )
        except grpc.RpcError as error:
            if error.code() in (StatusCode.UNAVAILABLE, StatusCode.DEADLINE_EXCEEDED):
                self.close()
            return _answer(error)
        partly = response.partial_success
        return ExportAnswer(
            AnswerKind.ACCEPTED, partly.error_message, rejected=partly.rejected_spans
        )

    def close(self) -> None:
        if self._channel is not None:
            self._channel.close()
            self._channel = None

    def for_child(self) -> Self:
        return type(self)(self._target, self._secure, self._settings)

    def _open(self) -> grpc.Channel:
        settings = self._settings
        compression = _COMPRESSIONS.get(settings.compression)
        if not self._secure:
            return grpc.insecure_channel(self._target, _OPTIONS, compression)
        files = settings.certificate, settings.client_key, settings.client_certificate
        credentials = self._provided or grpc.ssl_channel_credentials(
            *(Path(file).read_bytes() if file else None for file in files)
        )
        return grpc.secure_channel(self._target, credentials, _OPTIONS, compression)


def _answer(error: grpc.RpcError) -> ExportAnswer:
    code, details = error.code(), error.details() or ""
    cause, kind = f"gRPC {code.name}", _KINDS.get(code, AnswerKind.REFUSED)
    if retry := _retry_info(error):
        kind = AnswerKind.THROTTLED if kind is AnswerKind.UNAVAILABLE else kind
        return ExportAnswer(kind, cause, retry_after=retry.retry_delay.ToNanoseconds() / 1e9)
    if code is StatusCode.UNAVAILABLE:
        for sign, answer in _FAILURES_TO_CONNECT.items():
            if re.search(sign, details):
                return answer
    elif _TOO_LARGE.search(details):
        kind = AnswerKind.BLAMED
    return ExportAnswer(kind, cause)


def _retry_info(error: Any) -> Any:
    """It belongs in the status's details. Python's SDK looks under a key of its own."""
    trailers = dict(error.trailing_metadata() or ())
    if (alone := trailers.get("google.rpc.retryinfo-bin")) is not None:
        return RetryInfo.FromString(alone)
    retry = RetryInfo()
    details = Status.FromString(trailers.get("grpc-status-details-bin", b"")).details
    return retry if any(detail.Unpack(retry) for detail in details) else None
