"""What the commands keep of a span. Content and most evidence are left behind as it is read."""

import json
from dataclasses import replace
from typing import Any

from opentelemetry.sdk.resources import SERVICE_VERSION

from otel_agent_obs import _names as names
from otel_agent_obs._traces import conventions, differences
from otel_agent_obs._traces.conventions import Kind
from otel_agent_obs._traces.spans import Event, Span

GROUP = "group"  # the key under which `for_figures` keeps the value that runs are split by

_CORRELATION_ID = names.ACTION + "correlation_id"
_COUNTED = conventions.KEYS | {
    *(names.REASON, names.ALREADY_MET, names.MISMATCHED_FIELDS),
    *(names.FINDING, names.FINAL, names.READ_ONLY),
}
_SHOWN = _COUNTED | {
    *names.VERDICT_COUNTS.values(),
    *(names.MISSING_FIELDS, names.UNCOMPARED_FIELDS, names.BASELINE, names.CLAIM),
    *(names.GATE_CALL_ID, names.GATE_DECIDED_BY, names.GATE_REASON, names.GATE_AUDIT_DEGRADED),
    *(names.APPROVAL_ID, names.APPROVAL_DECISION, names.APPROVAL_ACTOR),
    *(names.APPROVAL_WAIT_SECONDS, names.MACHINE_UNDECLARED, names.ATTEMPT, "logfire.msg"),
}
# A question is matched to its answer by the call's arguments.
_SHOWN_OF_GATED = _SHOWN | {names.INPUT_DIGEST}
_SHOWN_OF_UNPROVEN = _SHOWN | {
    *(differences.READ, differences.EXPECTED, differences.BEFORE),
    *(names.MISMATCHES, names.STATE_DELTA),
}
_LONGEST_TEXT = 200  # more than a tree shows of a state that passed, or of an error


def for_figures(span: Span, by: str | None = None) -> Span:
    attributes = _attributes(span, _COUNTED)
    if by and (value := _text(span.attributes.get(by, (span.resource or {}).get(by)))):
        attributes[GROUP] = value
    return replace(span, attributes=attributes, events=(), status_message="", size=_size(span))


def for_tree(span: Span) -> Span:
    if not conventions.is_observation(span):
        is_gated = names.GATE_CALL_ID in span.attributes
        attributes = _attributes(span, _SHOWN_OF_GATED if is_gated else _SHOWN)
        if is_gated and (arguments := span.text(names.TOOL_ARGUMENTS)):
            attributes.setdefault(names.INPUT_DIGEST, hash(arguments))
    elif span.text(names.VERDICT) == "observed":
        attributes = _attributes(span, _SHOWN)
        if differences.READ in span.attributes:
            attributes[differences.READ] = (span.text(differences.READ) or "")[:_LONGEST_TEXT]
    else:
        attributes = _attributes(span, _SHOWN_OF_UNPROVEN)
    events = tuple(_error(event) for event in span.events if event.name == names.EXCEPTION_EVENT)
    name = conventions.name_of(span)
    return replace(span, name=name, attributes=attributes, events=events, status_message="")


def for_report(span: Span) -> Span:
    """All of it, and of its resource the release, which a reader will want to search for."""
    version = (span.resource or {}).get(SERVICE_VERSION)
    if version is None or (span.parent_id and conventions.kind_of(span) is not Kind.AGENT):
        return span
    return replace(span, attributes={SERVICE_VERSION: version, **span.attributes})


def _attributes(span: Span, keys: frozenset[str]) -> dict[str, Any]:
    kept = {key: value for key, value in span.attributes.items() if key in keys}
    if names.FINAL in kept:
        kept[_CORRELATION_ID] = span.text(_CORRELATION_ID)
    if conventions.is_observation(span):  # It may have been known as one by its evidence alone.
        kept.setdefault(names.CHECK, "")
    return kept


def _error(event: Event) -> Event:
    keys = (names.EXCEPTION_TYPE, names.EXCEPTION_MESSAGE)
    kept = {key: _text(event.attributes.get(key)).strip()[:_LONGEST_TEXT] for key in keys}
    return Event(event.name, event.time, kept)


def _text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def _size(span: Span) -> int:
    """Name, attributes and events as compact JSON, so that the file's layout changes nothing."""
    held = [span.name, span.attributes, [[event.name, event.attributes] for event in span.events]]
    text = json.dumps(held, ensure_ascii=False, separators=(",", ":"))
    return len(text.encode(errors="replace"))
