"""Spans out of OTLP JSON (ours, the Collector's, Tempo's), Jaeger's JSON and the SDK's."""

import base64
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from opentelemetry.sdk.resources import SERVICE_NAME

from otel_agent_obs._traces.spans import Span, SpanEvent, Unreadable

MAX_NESTING = 64

_TOO_DEEP = f"an attribute is nested deeper than the limit of {MAX_NESTING} levels"
_HEX = re.compile(r"[0-9a-fA-F]+")
_EPOCH = datetime.fromtimestamp(0, UTC)
_OTHER_SIGNALS = {"resourceMetrics", "resourceLogs", "resourceProfiles"}


def spans_in(document: Any) -> Iterator[Span]:
    """The spans of one JSON value, whose format is told from its keys."""
    try:
        for part in document if isinstance(document, list) else [document]:
            yield from _by_format(part)
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
        raise Unreadable(
            f"a field is missing or of the wrong type for a trace ({str(error)[:120]})"
        ) from None


def trace_id(text: str) -> str | None:
    """Jaeger leaves out leading zeros, and the OTLP specification allows either letter case."""
    return text.lower().zfill(32) if len(text) <= 32 and _HEX.fullmatch(text) else None


def _by_format(document: Any) -> Iterator[Span]:
    match document:
        case (
            {"resourceSpans": batches}
            | {"result": {"resourceSpans": batches}}  # Jaeger's API v3
            | {"trace": {"resourceSpans": batches}}  # Tempo's API v2
            | {"batches": batches}  # Tempo's API v1
        ):
            for batch in batches or ():
                yield from _otlp_batch(batch)
        case {"spans": list(), "processes": dict()}:
            yield from _jaeger_trace(document)
        case {"name": _, "context": dict()}:
            yield _sdk_span(document)
        case {"data": [_, *_] as traces}:
            for trace in traces:
                yield from _jaeger_trace(trace)
        case {"errors": [{"msg": message}, *_]} | {"error": {"message": message}}:
            raise Unreadable(f"it holds a server's error, not a trace: {str(message)[:200]}")
        case {"data": [] | None}:
            pass
        case dict() if document.keys() <= _OTHER_SIGNALS:
            pass  # The Collector writes metrics and logs to the same file, if it is told to.
        case _:
            raise Unreadable(
                f'expected OTLP JSON ("resourceSpans"), Jaeger\'s JSON ("data") or '
                f"the Python SDK's spans, but found {_describe(document)}"
            )


def _describe(value: Any) -> str:
    if isinstance(value, dict):
        return "an object with the keys " + ", ".join(key[:30] for key in list(value)[:4])
    kinds = {type(None): "null", str: "a string", list: "a list", bool: "a boolean"}
    return kinds.get(type(value), "a number")


def _id(value: Any, digits: int) -> str | None:
    """An id in hex, perhaps after 0x, or in protobuf's base64. Empty or all zeros means none."""
    if not value:
        return None
    text = str(value)
    if text.endswith("="):
        with suppress(ValueError):
            text = base64.urlsafe_b64decode(text).hex()
    text = text.removeprefix("0x")
    if len(text) > digits or not _HEX.fullmatch(text):
        raise Unreadable(f"the id {text[:50]!r} is not {digits // 2} bytes in hex or base64")
    return text.lower().zfill(digits) if text.strip("0") else None


def _required_id(span: dict[str, Any], key: str, digits: int) -> str:
    if found := _id(span.get(key), digits):
        return found
    name = str(span.get("name") or span.get("operationName") or "")[:50]
    raise Unreadable(
        f"the span {name!r} has an empty {key}, so it cannot be placed in a trace. "
        "Export spans with their ids"
    )


def _time(value: Any) -> int:
    nanoseconds = int(value or 0)
    if not 0 <= nanoseconds < 2**64:
        raise Unreadable(f"the time {str(value)[:30]} is out of range")
    return nanoseconds


def _otlp_batch(batch: dict[str, Any]) -> Iterator[Span]:
    resource = _otlp_attributes((batch.get("resource") or {}).get("attributes"))
    service = str(resource.get(SERVICE_NAME) or "")
    for scope in batch.get("scopeSpans") or batch.get("instrumentationLibrarySpans") or ():
        for span in scope.get("spans") or ():
            status = span.get("status") or {}
            yield Span(
                trace_id=_required_id(span, "traceId", 32),
                span_id=_required_id(span, "spanId", 16),
                parent_id=_id(span.get("parentSpanId"), 16),
                name=str(span.get("name") or ""),
                service=service,
                start=_time(span.get("startTimeUnixNano")),
                end=_time(span.get("endTimeUnixNano")),
                failed=status.get("code") in (2, "2", "STATUS_CODE_ERROR"),
                status_message=str(status.get("message") or ""),
                attributes=_otlp_attributes(span.get("attributes")),
                events=tuple(map(_otlp_event, span.get("events") or ())),
                resource=resource,
            )


def _otlp_event(event: dict[str, Any]) -> SpanEvent:
    return SpanEvent(
        str(event.get("name") or ""),
        _time(event.get("timeUnixNano")),
        _otlp_attributes(event.get("attributes")),
    )


def _otlp_attributes(pairs: Any, depth: int = 0) -> dict[str, Any]:
    return {
        sys.intern(pair.get("key", "")): _otlp_value(pair.get("value"), depth)
        for pair in pairs or ()
    }


def _otlp_value(value: Any, depth: int) -> Any:
    if depth > MAX_NESTING:
        raise Unreadable(_TOO_DEEP)
    for form, held in (value or {}).items():
        if held is None:
            continue
        if form in ("stringValue", "bytesValue", "boolValue"):
            return _scalar(held)
        if form == "intValue":
            return int(held)
        if form == "doubleValue":
            return float(held)
        if form == "arrayValue":
            return [_otlp_value(item, depth + 1) for item in held.get("values") or ()]
        if form == "kvlistValue":
            return _otlp_attributes(held.get("values"), depth + 1)
    return None


def _scalar(value: Any) -> Any:
    if isinstance(value, list | dict):
        raise TypeError("an attribute holds a list or object where one value belongs")
    return value


def _sdk_span(span: dict[str, Any]) -> Span:
    """As `ReadableSpan.to_json` writes it, which is what the console exporter prints."""
    ids = {"name": span["name"], **span["context"]}
    status = span.get("status") or {}
    resource = _sdk_attributes((span.get("resource") or {}).get("attributes"))
    return Span(
        trace_id=_required_id(ids, "trace_id", 32),
        span_id=_required_id(ids, "span_id", 16),
        parent_id=_id(span.get("parent_id"), 16),
        name=str(span["name"] or ""),
        service=str(resource.get(SERVICE_NAME) or ""),
        start=_iso_time(span.get("start_time")),
        end=_iso_time(span.get("end_time")),
        failed=status.get("status_code") == "ERROR",
        status_message=str(status.get("description") or ""),
        attributes=_sdk_attributes(span.get("attributes")),
        events=tuple(map(_sdk_event, span.get("events") or ())),
        resource=resource,
    )


def _sdk_event(event: dict[str, Any]) -> SpanEvent:
    return SpanEvent(
        str(event.get("name") or ""),
        _iso_time(event.get("timestamp")),
        _sdk_attributes(event.get("attributes")),
    )


def _sdk_attributes(attributes: Any, depth: int = 0) -> dict[str, Any]:
    return {sys.intern(key): _sdk_value(held, depth) for key, held in (attributes or {}).items()}


def _sdk_value(value: Any, depth: int) -> Any:
    if depth > MAX_NESTING:
        raise Unreadable(_TOO_DEEP)
    if isinstance(value, list):
        return [_sdk_value(item, depth + 1) for item in value]
    return _sdk_attributes(value, depth + 1) if isinstance(value, dict) else value


def _iso_time(text: Any) -> int:
    if not text:
        return 0
    moment = datetime.fromisoformat(text)
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    return _time(since // timedelta(microseconds=1) * 1000)


def _jaeger_trace(trace: dict[str, Any]) -> Iterator[Span]:
    processes = trace.get("processes") or {}
    for span in trace["spans"] or ():
        process = span.get("process") or processes.get(span.get("processID")) or {}
        service = str(process.get("serviceName") or "")
        tags = _jaeger_tags(span.get("tags"))
        own_trace = _required_id(span, "traceID", 32)
        start = _time(span.get("startTime")) * 1000
        yield Span(
            trace_id=own_trace,
            span_id=_required_id(span, "spanID", 16),
            parent_id=_jaeger_parent(span, own_trace),
            name=str(span.get("operationName") or ""),
            service=service,
            start=_time(start),
            end=_time(start + _time(span.get("duration")) * 1000),
            failed=tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR",
            status_message=str(tags.get("otel.status_description") or ""),
            attributes=tags,
            events=tuple(map(_jaeger_event, span.get("logs") or ())),
            resource={SERVICE_NAME: service, **_jaeger_tags(process.get("tags"))},
        )


def _jaeger_parent(span: dict[str, Any], own_trace: str) -> str | None:
    """The CHILD_OF reference. Jaeger writes a link as FOLLOWS_FROM, and a link is no parent."""
    for reference in span.get("references") or ():
        if reference["refType"] == "CHILD_OF" and _id(reference["traceID"], 32) == own_trace:
            return _id(reference["spanID"], 16)
    return _id(span.get("parentSpanID"), 16)


def _jaeger_event(log: dict[str, Any]) -> SpanEvent:
    fields = _jaeger_tags(log.get("fields"))
    return SpanEvent(str(fields.pop("event", "")), _time(log.get("timestamp")) * 1000, fields)


def _jaeger_tags(tags: Any) -> dict[str, Any]:
    return {sys.intern(tag["key"]): _scalar(tag.get("value")) for tag in tags or ()}
