"""What one destination may see of an ended span."""

import fnmatch
import re
from collections.abc import Iterable, Mapping
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, Status, StatusCode

from otel_agent_obs import _names
from otel_agent_obs._assessment.attributes import PREDICATE
from otel_agent_obs._payload.canonical import encode, well_formed
from otel_agent_obs._payload.cutting import ATTRIBUTE_BYTES, cut_text, cut_whole
from otel_agent_obs._payload.policy import Display, Policy, is_credential
from otel_agent_obs._payload.scan import scan
from otel_agent_obs._payload.secrets import MASK
from otel_agent_obs._projection import allowlist, limits
from otel_agent_obs._projection.content import ContentMasker, fitted
from otel_agent_obs._projection.foreign_evidence import known_states
from otel_agent_obs._projection.span_data import Ended, SpanData
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.validation import require_detail
from otel_agent_obs._scopes.evaluations import evaluation, host_logger
from otel_agent_obs._scopes.settings import settings
from otel_agent_obs._scopes.sidepath import Content

PROJECTION_VERSION = "1"

_EVALUATED = (_names.CHECK, _names.VERDICT, _names.REASON)
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_NAME_BYTES = 1024
_MAX_ORIGINS = 256

_Origin = tuple[Resource, InstrumentationScope | None]


def require_globs(keep: Iterable[str]) -> tuple[str, ...]:
    is_list = isinstance(keep, Iterable) and not isinstance(keep, str | Mapping)
    globs: tuple[Any, ...] = tuple(keep) if is_list else (keep,)
    if not all(isinstance(glob, str) and glob for glob in globs):
        raise TypeError("keep takes globs of attribute keys, such as keep=['app.tenant.*']")
    return globs


class Projector:
    def __init__(
        self, detail: str = "summary", keep: Iterable[str] = (), display: Display | None = None
    ) -> None:
        self.transparent = require_detail(detail) == "transparent"
        self.policy = Policy(display)
        self._keep = re.compile("|".join(map(fnmatch.translate, require_globs(keep))) or "(?!)")
        self.copier = Copier()
        self._value_bytes = min(self.copier.limits.span_length or ATTRIBUTE_BYTES, ATTRIBUTE_BYTES)

    @property
    def reads_content(self) -> bool:
        """A summary with masks needs it too, to mask their repeats in what `keep` lets out."""
        return self.transparent or self.policy.conceals

    def project(self, ended: Ended) -> SpanData:
        """A copy of the span that is fit for this destination. This never raises."""
        ended.add_cost()
        if not (ended.content and ended.content.withheld):
            try:
                if self.transparent and not ended.summary_only:
                    return self._transparent(ended)
                return self._summary(ended)
            except Exception:
                faults.report("projecting a span")
        return self.without_content(ended)

    def without_content(self, ended: Ended) -> SpanData:
        """The allow-listed attributes alone, with marks for content. Cheap, whatever the size."""
        ended.add_cost()
        own = ended.attributes
        attributes = {key: own[key] for key in own if allowlist.is_allowed(key, own[key])}
        pieces = ended.content.pieces if ended.content else []
        withheld = len(own) - len(attributes) + len(ended.events) + len(pieces)
        attributes = {well_formed(key): fitted(value)[0] for key, value in attributes.items()}
        keys = [piece.key for piece in pieces if piece.key]
        if keys and self.transparent and not ended.summary_only:
            attributes |= {key: encode(cut_whole(key)).decode() for key in keys}
            attributes[_names.CUT] = keys
        if withheld:
            attributes[_names.WITHHELD] = withheld
        links = [Link(link.context) for link in ended.links]
        return self._copy(ended, attributes, [], links, None)

    def _summary(self, ended: Ended) -> SpanData:
        content = ended.content
        masker = ContentMasker(
            self.policy, content if self.policy.conceals else None, credentials=False
        )
        attributes = self._filtered(ended.attributes, masker)
        withheld = len(ended.attributes) - len(attributes) + bool(ended.status.description)
        events, links = [], []
        for event in ended.events:
            if event.name in allowlist.EVENTS or self._keep.match(event.name):
                shown = self._filtered(event.attributes or {}, masker)
                withheld += len(event.attributes or {}) - len(shown)
                events.append(Event(fitted_name(event.name), shown, event.timestamp))
            else:
                withheld += 1
        for link in ended.links:
            shown = self._filtered(link.attributes or {}, masker)
            withheld += len(link.attributes or {}) - len(shown)
            links.append(Link(link.context, shown))
        if withheld:
            attributes[_names.WITHHELD] = withheld
        if content:
            masker.texts += self._suspect_texts(content)
        _add_remarks(attributes, masker)
        return self._copy(ended, attributes, events, links, None)

    def _filtered(self, attributes: Mapping[str, Any], masker: ContentMasker) -> dict[str, Any]:
        if allowlist.PLAIN.issuperset(attributes):
            return masker.fit_all(attributes)
        plain, others = {}, {}
        for key, value in attributes.items():
            if key in allowlist.PLAIN:
                plain[key] = value
            elif key in allowlist.DIGESTED:
                plain[key] = _evidence_summary(key, attributes)
            elif allowlist.is_allowed(key, value) or self._keep.match(key):
                others[key] = value
        return masker.fit_all(plain) | masker.show(masker.mask(others))

    def _suspect_texts(self, content: Content) -> list[str]:
        """The content as a transparent view would show it, if it may hold a secret to warn of."""
        heads = [piece.data[:ATTRIBUTE_BYTES].decode(errors="ignore") for piece in content.pieces]
        if not scan(heads):
            return []
        masker = ContentMasker(self.policy, content, credentials=True)
        masker.scrub_pieces()
        masker.pieces()
        return masker.texts

    def _transparent(self, ended: Ended) -> SpanData:
        masker = ContentMasker(
            self.policy, ended.content, credentials=True, limit=self._value_bytes
        )
        if ended.secrets:
            masker.secrets.update(ended.secrets)
        timeline = _timeline(ended)
        description = ended.status.description or _exception_summary(ended, timeline)

        attributes = masker.mask(ended.attributes)
        events = [(name, time, masker.mask(fields)) for name, time, fields in timeline]
        links = [(link.context, masker.mask(link.attributes or {})) for link in ended.links]
        status = masker.mask({"status": description}) if description else None

        masker.scrub_pieces()
        attributes = masker.show(attributes)
        attributes |= masker.pieces()
        shown_events = [
            Event(fitted_name(masker.secrets.scrub(name)), masker.show(fields), time)
            for name, time, fields in events
        ]
        shown_links = [Link(context, masker.show(fields)) for context, fields in links]
        description = masker.show(status).get("status") if status else None
        _add_remarks(attributes, masker)
        attributes[_names.PROJECTION_VERSION] = PROJECTION_VERSION
        return self._copy(ended, attributes, shown_events, shown_links, description)

    def _copy(
        self,
        ended: Ended,
        attributes: dict[str, Any],
        events: list[Event],
        links: list[Link],
        description: str | None,
    ) -> SpanData:
        if _names.CHECK in attributes:
            events = [*events, *_evaluation(ended)]
        status = ended.status
        if description != status.description:
            status = Status(status.status_code, description)
        return self.copier.copy(ended, status, attributes, events, links)


def _evaluation(ended: Ended) -> list[Event]:
    """Made here, so that it costs the agent's thread nothing."""
    own = ended.attributes
    if own.get(_names.VERDICT) not in _names.GLYPHS or own.get(_names.FINAL) is False:
        return []
    facts = [fitted_name(str(own.get(key, ""))) for key in _EVALUATED]
    event = Event(_names.EVALUATION_EVENT, evaluation(*facts), ended.end_time)
    return [] if host_logger() else [event]


def _evidence_summary(key: str, attributes: Mapping[str, Any]) -> Any:
    """A state or a target as a summary shows it. Ours arrive so; other code's arrive in full."""
    value = attributes[key]
    if isinstance(value, str) and _DIGEST.fullmatch(value):
        return value
    if key in allowlist.STATES and value in (*(known_states(attributes) or ()), PREDICATE):
        return value
    return settings.digest_key.digest(encode(value))


def _add_remarks(attributes: dict[str, Any], masker: ContentMasker) -> None:
    if masker.cut_keys:
        attributes[_names.CUT] = tuple(sorted(map(fitted_name, masker.cut_keys)))
    if masker.texts and (warnings := scan(masker.texts)):
        attributes[_names.WARNINGS] = tuple(sorted(warnings))


def _timeline(ended: Ended) -> list[tuple[str, int, Mapping[str, Any]]]:
    """The live span's events, each joined by its text from the side path."""
    given = ended.content.notes if ended.content else ()
    if not (given or ended.events):
        return []
    notes = {(note.name, note.time): note.attributes for note in given}
    events: list[tuple[str, int, Mapping[str, Any]]] = [
        (e.name, e.timestamp, {**(e.attributes or {}), **notes.pop((e.name, e.timestamp), {})})
        for e in ended.events
    ]
    return events + [(name, time, fields) for (name, time), fields in notes.items()]


def _exception_summary(
    ended: Ended, timeline: list[tuple[str, int, Mapping[str, Any]]]
) -> str | None:
    if not (timeline and ended.content) or ended.status.status_code is not StatusCode.ERROR:
        return None
    for name, _, fields in reversed(timeline):
        if name == _names.EXCEPTION_EVENT:
            return (
                f"{fields.get(_names.EXCEPTION_TYPE)}: {fields.get(_names.EXCEPTION_MESSAGE, '')}"
            )
    return None


class Copier:
    """Puts a projected span together, within the limits that the environment sets."""

    def __init__(self) -> None:
        self.resource: Resource | None = None  # Its attributes replace those of a span's own.
        self.limits = limits.from_environment()
        self._has_limits = any(limit is not None for limit in self.limits)
        # By identity, since hashing a resource serialises it. The values keep those ids in use.
        self._origins: dict[tuple[int, int], tuple[_Origin, _Origin]] = {}

    def copy(
        self,
        span: SpanData,
        status: Status,
        attributes: dict[str, Any],
        events: list[Event],
        links: list[Link],
    ) -> SpanData:
        resource, scope = self._origin(span.resource, span.instrumentation_scope)
        dropped_attributes, dropped_events = span.dropped_attributes, span.dropped_events
        if self._has_limits:
            dropped_attributes += limits.limit_attributes(
                attributes, self.limits.span_length, self.limits.span_attributes
            )
            kept = limits.limit_events(events, self.limits)
            events, dropped_events = kept, dropped_events + len(events) - len(kept)
        return SpanData(
            fitted_name(span.name),
            span.context,
            span.parent,
            span.kind,
            span.start_time,
            span.end_time,
            status,
            attributes,
            events,
            links,
            resource,
            scope,
            dropped_attributes,
            dropped_events,
            span.dropped_links,
        )

    def _origin(self, resource: Resource, scope: InstrumentationScope | None) -> _Origin:
        known = self._origins.get(key := (id(resource), id(scope)))
        if known is None:
            if len(self._origins) >= _MAX_ORIGINS:
                self._origins.clear()
            shown = self.shown_resource(resource), scope and _shown_scope(scope)
            known = self._origins[key] = shown, (resource, scope)
        return known[0]

    def shown_resource(self, resource: Resource) -> Resource:
        given = {**resource.attributes, **(self.resource.attributes if self.resource else {})}
        attributes = {
            well_formed(key): MASK if is_credential(key) else fitted(value)[0]
            for key, value in given.items()
            if key not in allowlist.COMMAND_LINE
        }
        return Resource(attributes, resource.schema_url)


def _shown_scope(scope: InstrumentationScope) -> InstrumentationScope:
    given = scope.attributes or {}
    allowed = {key: fitted(v)[0] for key, v in given.items() if allowlist.is_allowed(key, v)}
    return InstrumentationScope(fitted_name(scope.name), scope.version, scope.schema_url, allowed)


def fitted_name(name: str) -> str:
    return well_formed(name) if 4 * len(name) < _NAME_BYTES else cut_text(name, _NAME_BYTES)
