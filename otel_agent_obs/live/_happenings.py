"""What the agent's thread notes down, and the event that it becomes in each view."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext, format_span_id, format_trace_id

from otel_agent_obs import _names
from otel_agent_obs._payload.secrets import Secrets
from otel_agent_obs._projection import allowlist
from otel_agent_obs._projection.content import ContentMasker, fitted
from otel_agent_obs._projection.projector import Projector
from otel_agent_obs._projection.span_data import Ended, SpanData
from otel_agent_obs._scopes.engine import Call
from otel_agent_obs._scopes.sidepath import Content
from otel_agent_obs.live._access import ViewName
from otel_agent_obs.live._events import EventType, unnumbered

_NAME_BYTES = 1024


class Views:
    """The projections of one stream."""

    def __init__(self, summary: Projector, transparent: Projector) -> None:
        self.summary = summary
        self.transparent = transparent
        self._secrets: WeakKeyDictionary[Call, tuple[int, Secrets]] = WeakKeyDictionary()

    def secrets_of(self, call: Call, content: Content) -> Secrets:
        """What the stream masks in a call. Kept, since each line of its progress needs it."""
        pieces = len(content.pieces)
        known = self._secrets.get(call)
        if known is None or known[0] != pieces:
            masker = ContentMasker(self.transparent.policy, content, credentials=True)
            known = self._secrets[call] = pieces, masker.secrets
        return known[1]


@dataclass(frozen=True, slots=True)
class Position:
    """Where something happened."""

    ids: Mapping[str, str]  # the run's, by attribute key
    phase: int | None = None  # the span id of the innermost phase, which may be this very span
    outer_phase: int | None = None
    # Whether its run was followed from the start. If not, its privacy rules may be unknown.
    followed: bool = False

    def event(self, kind: EventType, time: int | None, data: Mapping[str, Any]) -> bytes:
        conversation, run = self.ids.get(_names.CONVERSATION_ID), self.ids.get(_names.RUN_ID)
        return unnumbered(kind, time or 0, data, conversation, run)


@dataclass(frozen=True, slots=True)
class Start:
    position: Position
    is_phase: bool
    span: ReadableSpan  # still live, so its name and attributes are copied
    name: str
    attributes: Mapping[str, Any]

    @property
    def size(self) -> int:
        return _text_size(self.attributes)

    def event(self, view: ViewName, views: Views) -> bytes:
        data = _phase(self.position, self.span, self.name, self.attributes) if self.is_phase else {}
        if view != "user":
            # No content in any view: what must be masked in it is not known until the end.
            allowed = {
                key: fitted(value)[0]
                for key, value in self.attributes.items()
                if allowlist.is_allowed(key, value)
            }
            data["span"] = _span(self.span, self.name, allowed)
        kind: EventType = "phase.started" if self.is_phase else "span.started"
        return self.position.event(kind, self.span.start_time, data)


@dataclass(frozen=True, slots=True)
class End:
    position: Position
    is_phase: bool
    ended: Ended

    @property
    def size(self) -> int:
        span, content = self.ended, self.ended.content
        fields = [span.attributes, *(event.attributes or {} for event in span.events)]
        if content is None:
            return sum(map(_text_size, fields))
        fields += (note.attributes for note in content.notes)
        return sum(map(_text_size, fields)) + sum(len(piece.data) for piece in content.pieces)

    def event(self, view: ViewName, views: Views) -> bytes:
        span, attributes = self.ended, self.ended.attributes
        seconds = ((span.end_time or 0) - (span.start_time or 0)) / 1e9
        data: dict[str, Any] = {"duration": seconds}
        if self.is_phase:
            data |= _phase(self.position, span, span.name, attributes)
            data["outcome"] = attributes.get(_names.OUTCOME)
            if _names.APPROVAL_DECISION in attributes:
                data["decision"] = attributes[_names.APPROVAL_DECISION]
        if view != "user":
            projection = views.transparent if view == "transparent" else views.summary
            shown = projection.project(span)
            data["span"] = _span(shown, shown.name, shown.attributes) | {
                "status": shown.status.status_code.name.lower(),
                "status_message": shown.status.description,
                "events": [
                    {
                        "name": e.name,
                        "time": e.timestamp / 1e9,
                        "attributes": {**(e.attributes or {})},
                    }
                    for e in shown.events
                ],
            }
        kind: EventType = "phase.ended" if self.is_phase else "span.ended"
        return self.position.event(kind, span.end_time, data)


@dataclass(frozen=True, slots=True)
class Progress:
    position: Position
    span: SpanContext
    time: int
    message: str | None
    counts: Mapping[str, float]
    attributes: Mapping[str, Any]  # of the current span, where a framework may keep the input
    contents: Sequence[tuple[Call, Content]]

    @property
    def size(self) -> int:
        return len(self.message or "")

    def event(self, view: ViewName, views: Views) -> bytes:
        data = {
            "message": None if view == "summary" else self._text(views),
            "done": self.counts.get(_names.PROGRESS_DONE),
            "total": self.counts.get(_names.PROGRESS_TOTAL),
            "phase_id": _id(self.position.phase),
        }
        if view != "user":
            data["span_id"] = _id(self.span.span_id)
        return self.position.event("progress", self.time, data)

    def _text(self, views: Views) -> Any:
        if self.message is None or any(content.withheld for _, content in self.contents):
            return None
        masker = ContentMasker(views.transparent.policy, None, credentials=True)
        masker.mask(self.attributes)
        for call, content in self.contents:
            masker.secrets.update(views.secrets_of(call, content))
        masked = masker.mask({_names.PROGRESS_MESSAGE: self.message})
        return masker.show(masked).get(_names.PROGRESS_MESSAGE)


Happening = Start | End | Progress


def _phase(
    position: Position, span: ReadableSpan | SpanData, name: str, attributes: Mapping[str, Any]
) -> dict[str, Any]:
    kind = str(attributes.get(_names.ACTIVITY_KIND, _names.STATE))
    name = str(attributes.get(_names.MACHINE_TO) or name.removeprefix(f"{kind} "))
    return {
        "phase_id": _id(span.context.span_id),
        "parent_phase_id": _id(position.outer_phase),
        "kind": fitted(kind, _NAME_BYTES)[0],
        "name": fitted(name, _NAME_BYTES)[0],
    }


def _span(span: ReadableSpan | SpanData, name: str, attributes: dict[str, Any]) -> dict[str, Any]:
    return {
        "trace_id": format_trace_id(span.context.trace_id),
        "span_id": _id(span.context.span_id),
        "parent_span_id": _id(span.parent.span_id if span.parent else None),
        "name": fitted(name, _NAME_BYTES)[0],
        "attributes": attributes,
    }


def _id(span_id: int | None) -> str | None:
    return None if span_id is None else format_span_id(span_id)


def _text_size(attributes: Mapping[str, Any]) -> int:
    return sum(len(value) for value in attributes.values() if isinstance(value, str | bytes))
