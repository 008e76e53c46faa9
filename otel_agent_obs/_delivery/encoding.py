"""Spans as OTLP's protobuf messages.

The SDK's encoder builds each message apart and copies it into its parent. Filling them in place is
several times as fast. A span is encoded once, and waits as bytes however often it is sent.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, SpanFlags
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanKind, StatusCode

from otel_agent_obs._delivery.sizes import MAX_REQUEST_BYTES, cut_to_fit
from otel_agent_obs._delivery.transport import ExportAnswer, Transport
from otel_agent_obs._projection.span_data import SpanData

# A ResourceSpans and a ScopeSpans, each without its children.
Origin = tuple[bytes, bytes]
# A span's origin, and a ScopeSpans with just that span. Protobuf merges messages that are joined.
Encoded = tuple[Origin, bytes]

_KINDS = {kind: Span.SpanKind.Value(f"SPAN_KIND_{kind.name}") for kind in SpanKind}
_INTERNAL, _INTERNAL_KIND = SpanKind.INTERNAL, Span.SPAN_KIND_INTERNAL
_UNSET = StatusCode.UNSET
_LOCAL = SpanFlags.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK
_REMOTE = _LOCAL | SpanFlags.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK
_MAX_ORIGINS = 256


class OtlpTransport(Transport):
    """A destination that takes OTLP requests."""

    def __init__(self) -> None:
        # By identity, since hashing a resource serialises it. The values keep those ids in use.
        self._origins: dict[tuple[int, int], tuple[Origin, object]] = {}

    def pack(self, span: SpanData) -> tuple[Encoded, int]:
        data = _encoded(span)
        if len(data) > MAX_REQUEST_BYTES:
            data = _encoded(cut_to_fit(span))
        resource, scope = span.resource, span.instrumentation_scope
        known = self._origins.get(key := (id(resource), id(scope)))
        if known is None:
            if len(self._origins) >= _MAX_ORIGINS:
                self._origins.clear()
            known = self._origins[key] = _origin(resource, scope), (resource, scope)
        return (known[0], data), len(data)

    def send(self, spans: Sequence[Encoded]) -> ExportAnswer:
        return self.request(request_of(spans))

    def request(self, body: bytes) -> ExportAnswer:
        """Make one attempt to deliver an encoded request."""
        raise NotImplementedError


def request_of(spans: Iterable[Encoded]) -> bytes:
    """An ExportTraceServiceRequest. Its classes would parse every span only to write it again."""
    resources: dict[bytes, dict[bytes, list[bytes]]] = {}
    for (resource, scope), data in spans:
        resources.setdefault(resource, {}).setdefault(scope, [scope]).append(data)
    request: list[bytes] = []
    for resource, scopes in resources.items():
        parts = [resource]
        for scope_spans in scopes.values():
            parts += _field(ResourceSpans.SCOPE_SPANS_FIELD_NUMBER, scope_spans)
        request += _field(ExportTraceServiceRequest.RESOURCE_SPANS_FIELD_NUMBER, parts)
    return b"".join(request)


def _field(number: int, parts: list[bytes]) -> list[bytes]:
    """A message inside another: its field's tag, its length at seven bits to a byte, and itself."""
    header, length = [number << 3 | 2], sum(map(len, parts))
    while length > 0x7F:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    return [bytes([*header, length]), *parts]


def _origin(resource: Resource, scope: InstrumentationScope | None) -> Origin:
    outer = ResourceSpans(schema_url=resource.schema_url)
    outer.resource.SetInParent()
    _add_attributes(outer.resource.attributes, resource.attributes)
    inner = ScopeSpans()
    inner.scope.SetInParent()
    if scope is not None:
        inner.scope.name, inner.scope.version = scope.name, scope.version or ""
        inner.schema_url = scope.schema_url or ""
        _add_attributes(inner.scope.attributes, scope.attributes)
    return outer.SerializeToString(), inner.SerializeToString()


def _encoded(span: SpanData) -> bytes:
    holder = ScopeSpans()
    message = holder.spans.add()
    context, parent, kind, status = span.context, span.parent, span.kind, span.status
    message.trace_id = context.trace_id.to_bytes(16)
    message.span_id = context.span_id.to_bytes(8)
    if state := context.trace_state:
        message.trace_state = state.to_header()
    if parent is not None:
        message.parent_span_id = parent.span_id.to_bytes(8)
    message.flags = _REMOTE if parent is not None and parent.is_remote else _LOCAL
    message.name = span.name
    message.kind = _INTERNAL_KIND if kind is _INTERNAL else _KINDS[kind]  # An enum hashes slowly.
    message.start_time_unix_nano = span.start_time or 0
    message.end_time_unix_nano = span.end_time or 0
    message.status.SetInParent()
    if status.status_code is not _UNSET:
        message.status.code = status.status_code.value  # type: ignore[assignment]
        message.status.message = status.description or ""
    _add_attributes(message.attributes, span.attributes)
    if span.events or span.links:
        _add_events_and_links(message, span)
    if span.dropped_attributes or span.dropped_events or span.dropped_links:
        message.dropped_attributes_count = span.dropped_attributes
        message.dropped_events_count = span.dropped_events
        message.dropped_links_count = span.dropped_links
    return holder.SerializeToString()


def _add_events_and_links(message: Span, span: SpanData) -> None:
    for event in span.events:
        added_event = message.events.add(
            name=event.name,
            time_unix_nano=event.timestamp,
            dropped_attributes_count=event.dropped_attributes,
        )
        _add_attributes(added_event.attributes, event.attributes)
    for link in span.links:
        added_link = message.links.add(
            trace_id=link.context.trace_id.to_bytes(16),
            span_id=link.context.span_id.to_bytes(8),
            flags=_REMOTE if link.context.is_remote else _LOCAL,
            dropped_attributes_count=link.dropped_attributes,
        )
        _add_attributes(added_link.attributes, link.attributes)


def _add_attributes(pairs: Any, attributes: Mapping[str, Any] | None) -> None:
    add = pairs.add
    for key, value in attributes.items() if attributes else ():
        pair = add()
        pair.key = key
        if type(value) is str:  # Most are, and the call below would cost as much as the rest.
            pair.value.string_value = value
        elif type(value) is int:
            pair.value.int_value = value
        else:
            _set_value(pair.value, value)


def _set_value(message: AnyValue, value: object) -> None:
    if isinstance(value, str):
        message.string_value = value
    elif isinstance(value, bool):
        message.bool_value = value
    elif isinstance(value, int):
        message.int_value = value
    elif isinstance(value, float):
        message.double_value = value
    elif isinstance(value, bytes):
        message.bytes_value = value
    elif isinstance(value, Sequence):
        message.array_value.SetInParent()
        add = message.array_value.values.add
        for item in value:
            _set_value(add(), item)
    elif isinstance(value, Mapping):
        message.kvlist_value.SetInParent()
        _add_attributes(message.kvlist_value.values, value)
    else:
        message.SetInParent()
