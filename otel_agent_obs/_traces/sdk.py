"""Traces from the SDK's own finished spans, for readers in the process that recorded them."""

from collections.abc import Iterable

from opentelemetry.sdk.resources import SERVICE_NAME
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import StatusCode, format_span_id, format_trace_id

from otel_agent_obs._traces.spans import Span, SpanEvent
from otel_agent_obs._traces.traces import Trace, assemble


def traces_from_sdk(spans: Iterable[ReadableSpan]) -> list[Trace]:
    """Group finished spans, in any order, into traces."""
    return assemble(span_from(span) for span in spans if span.context)


def span_from(span: ReadableSpan) -> Span:
    return Span(
        trace_id=format_trace_id(span.context.trace_id),
        span_id=format_span_id(span.context.span_id),
        parent_id=format_span_id(span.parent.span_id) if span.parent else None,
        name=span.name,
        service=str(span.resource.attributes.get(SERVICE_NAME, "")),
        start=span.start_time or 0,
        end=span.end_time or 0,
        failed=span.status.status_code is StatusCode.ERROR,
        status_message=span.status.description or "",
        attributes=dict(span.attributes or {}),
        events=tuple(
            SpanEvent(event.name, event.timestamp, dict(event.attributes or {}))
            for event in span.events
        ),
    )
