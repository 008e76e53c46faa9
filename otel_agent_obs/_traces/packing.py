"""Reads any number of traces in little memory.

Each span is cut down to what the command will use, and then held compressed. No trace can be
assembled before the input ends, since the last line may belong to the first trace.
"""

import json
import marshal
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby, islice
from typing import Any

from opentelemetry.sdk.resources import SERVICE_VERSION

from otel_agent_obs import _names as names
from otel_agent_obs._traces import conventions, differences
from otel_agent_obs._traces.approvals import approvals_of, is_wait
from otel_agent_obs._traces.conventions import Kind, outcome_of
from otel_agent_obs._traces.spans import Span, SpanEvent
from otel_agent_obs._traces.traces import Trace, trace_of
from otel_agent_obs._traces.verdicts import History

# --- What each command keeps of a span ---

GROUP = "group"  # the key under which `for_figures` keeps the value that runs are split by

_CORRELATION_ID = names.ACTION + "correlation_id"
_COUNTED = conventions.KEYS | {
    *(names.REASON, names.ALREADY_MET, names.MISMATCHED_FIELDS),
    *(names.FINDING, names.FINAL, names.READ_ONLY),
    *names.VERDICT_COUNTS.values(),
}
_SHOWN = _COUNTED | {
    *(names.MISSING_FIELDS, names.UNCOMPARED_FIELDS, names.BASELINE, names.CLAIM, names.ROWS),
    names.FACT,
    *(names.GATE_CALL_ID, names.GATE_DECIDED_BY, names.GATE_REASON, names.GATE_AUDIT_DEGRADED),
    *(names.APPROVAL_ID, names.APPROVAL_DECISION, names.APPROVAL_ACTOR),
    *(names.APPROVAL_WAIT_SECONDS, names.MACHINE_UNDECLARED, names.ATTEMPT, "logfire.msg"),
}
# A question is matched to its answer by the call's id or arguments.
_SHOWN_OF_GATED = _SHOWN | {names.INPUT_DIGEST, names.DIGEST_KEY_ID, names.TOOL_CALL_ID}
_SHOWN_OF_UNPROVEN = _SHOWN | {
    *(differences.READ, differences.EXPECTED, differences.BEFORE),
    *(names.MISMATCHES, names.STATE_DELTA),
}
_LONGEST_TEXT = 200  # more than a tree shows of a state that passed, or of an error


def for_figures(span: Span, by: str | None = None) -> Span:
    attributes = _attributes(span, _COUNTED)
    if kind := conventions.error_type(span):  # It may be on an event. It tells a crash apart.
        attributes[names.ERROR_TYPE] = kind
    if by and (value := _text(span.attributes.get(by, (span.resource or {}).get(by)))):
        attributes[GROUP] = value
    return replace(span, attributes=attributes, events=(), status_message="", size=_size(span))


def for_tree(span: Span) -> Span:
    if not conventions.is_observation(span):
        is_gated = names.GATE_CALL_ID in span.attributes
        attributes = _attributes(span, _SHOWN_OF_GATED if is_gated else _SHOWN)
        if is_gated and (arguments := span.text(names.TOOL_ARGUMENTS)):
            attributes[names.TOOL_ARGUMENTS] = hash(arguments)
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
    """The whole span. A run's span also gets the release, since readers search for it."""
    version = (span.resource or {}).get(SERVICE_VERSION)
    if version is None or (span.parent_id and conventions.kind_of(span) is not Kind.AGENT):
        return span
    return replace(span, attributes={SERVICE_VERSION: version, **span.attributes})


def _attributes(span: Span, keys: frozenset[str]) -> dict[str, Any]:
    kept = {key: value for key, value in span.attributes.items() if key in keys}
    if names.FINAL in kept:
        kept[_CORRELATION_ID] = span.text(_CORRELATION_ID)
    # Another library's observation is recognised by its evidence, which is about to be dropped.
    if conventions.is_observation(span):
        kept.setdefault(names.CHECK, "")
    return kept


def _error(event: SpanEvent) -> SpanEvent:
    keys = (names.EXCEPTION_TYPE, names.EXCEPTION_MESSAGE)
    kept = {key: _text(event.attributes.get(key)).strip()[:_LONGEST_TEXT] for key in keys}
    return SpanEvent(event.name, event.time, kept)


def _text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def _size(span: Span) -> int:
    """Name, attributes and events as compact JSON, so that the file's layout changes nothing."""
    held = [span.name, span.attributes, [[event.name, event.attributes] for event in span.events]]
    text = json.dumps(held, ensure_ascii=False, separators=(",", ":"))
    return len(text.encode(errors="replace"))


# --- Holding the spans ---

# A run's spans mostly come in a row, and repeat each other's keys and messages, so they are
# compressed together.
_SPANS_PER_BLOCK = 64


class PackedTraces:
    """What `keep` leaves of each span, compressed and grouped by trace."""

    def __init__(self, spans: Iterable[Span], keep: Callable[[Span], Span]) -> None:
        self._blocks: defaultdict[str, list[bytes]] = defaultdict(list)
        self._starts: dict[str, int] = {}
        self._with_approvals: set[str] = set()
        self._history = History()
        for key, row in groupby(spans, lambda span: span.trace_id):
            records = (
                self._record(keep(span), attribute_count=len(span.attributes)) for span in row
            )
            while block := list(islice(records, _SPANS_PER_BLOCK)):
                self._blocks[key].append(zlib.compress(marshal.dumps(block), 1))

    @property
    def latest_start(self) -> int:
        return max(self._starts.values(), default=0)

    def traces(self, since: int = 0) -> Iterator[Trace]:
        """The earliest first. Each trace is forgotten once it has been read."""
        approvals = approvals_of({key: self._without_content(key) for key in self._with_approvals})
        for key in sorted(self._blocks, key=lambda key: (self._starts.get(key, 0), key)):
            if self._starts.get(key, 0) >= since:
                yield trace_of(key, self._unpack(key), self._history, approvals)
            del self._blocks[key]

    def _record(self, span: Span, attribute_count: int) -> tuple[Any, ...]:
        key = span.trace_id
        self._history.note(span)
        if is_wait(span) or outcome_of(span) == "paused":
            self._with_approvals.add(key)
        if span.start:
            self._starts[key] = min(span.start, self._starts.get(key, span.start))
        events = [(event.name, event.time, event.attributes) for event in span.events]
        head = (span.span_id, span.parent_id, span.name, span.service, span.start, span.end)
        return (
            attribute_count,
            *head,
            span.failed,
            span.status_message,
            span.attributes,
            events,
            span.size,
        )

    def _unpack(self, trace_id: str) -> dict[str, Span]:
        blocks = (marshal.loads(zlib.decompress(block)) for block in self._blocks[trace_id])
        # One span may arrive in both views. The fuller copy is kept, whichever came first.
        records = sorted(
            (record for block in blocks for record in block), key=lambda record: record[0]
        )
        spans = {}
        for _, span_id, *fields, events, size in records:
            fields += (tuple(SpanEvent(*event) for event in events), None, size)
            spans[span_id] = Span(trace_id, span_id, *fields)
        return spans

    def _without_content(self, trace_id: str) -> dict[str, Span]:
        return {key: for_tree(span) for key, span in self._unpack(trace_id).items()}
