"""What one destination may see of an ended span."""

import fnmatch
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, Status, StatusCode

from otel_agent_obs import _faults, _names
from otel_agent_obs._assessment.attributes import PREDICATE
from otel_agent_obs._export import allowlist, limits
from otel_agent_obs._export.content import ContentMasker, fitted
from otel_agent_obs._export.foreign_evidence import known_states
from otel_agent_obs._payload.canonical import digest, encode, well_formed
from otel_agent_obs._payload.cutting import ATTRIBUTE_BYTES, cut_text, cut_whole
from otel_agent_obs._payload.echoes import MASK, Secrets
from otel_agent_obs._payload.policy import Display, Policy, is_credential
from otel_agent_obs._payload.scan import scan
from otel_agent_obs._scopes.settings import settings
from otel_agent_obs._scopes.sidepath import Content
from otel_agent_obs._scopes.validation import require_detail

PROJECTION_VERSION = "1"

_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_NAME_BYTES = 1024


@dataclass(slots=True)
class Ended:
    """An ended span, with what the tree and the side path add to it. The span itself is shared."""

    span: ReadableSpan
    name: str
    attributes: dict[str, Any]
    status: Status
    events: Sequence[Event]
    content: Content | None = None
    summary_only: bool = False
    secrets: Secrets | None = None  # masked in other spans, which this one's exception crossed

    def settle(self) -> None:
        """Work out a cost that the agent's thread left for later."""
        if callable(price := self.attributes.get(_names.COST)):
            # A copy, since another destination's thread may be reading these.
            attributes = {**self.attributes, _names.COST: price()}
            if attributes[_names.COST] is None:
                del attributes[_names.COST]
            self.attributes = attributes


class Projector:
    def __init__(
        self, detail: str = "summary", keep: Iterable[str] = (), display: Display | None = None
    ) -> None:
        self.transparent = require_detail(detail) == "transparent"
        self.policy = Policy(display)
        globs = [keep] if isinstance(keep, str) else list(keep)
        if not all(isinstance(glob, str) and glob for glob in globs):
            raise TypeError("keep takes globs of attribute keys, such as keep=['app.tenant.*']")
        self._keep = re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)")
        given = limits.from_environment()
        self._limits = given if given.count(None) < len(given) else None
        self._value_bytes = min(given.span_length or ATTRIBUTE_BYTES, ATTRIBUTE_BYTES)
        self.resource: Resource | None = None  # replaces the span's own
        self._resources: dict[int, tuple[Resource, Resource]] = {}

    @property
    def reads_content(self) -> bool:
        """A summary with masks needs it too, to see which digests cover a masked field."""
        return self.transparent or self.policy.conceals

    def project(self, ended: Ended) -> ReadableSpan:
        """A copy of the span that is fit for this destination. This never raises."""
        ended.settle()
        if not (ended.content and ended.content.withheld):
            try:
                if self.transparent and not ended.summary_only:
                    return self._transparent(ended)
                return self._summary(ended)
            except Exception:
                _faults.report("projecting a span")
        return self.without_content(ended)

    def without_content(self, ended: Ended) -> ReadableSpan:
        """The allow-listed attributes alone, with marks for content. Cheap, whatever the size."""
        ended.settle()
        own = ended.attributes
        attributes = {key: own[key] for key in own if allowlist.is_allowed(key, own[key])}
        pieces = ended.content.pieces if ended.content else []
        if self.policy.conceals:
            for piece in pieces:
                attributes.pop(piece.digest or "", None)
        withheld = len(own) - len(attributes) + len(ended.events) + len(pieces)
        attributes = {well_formed(key): fitted(value)[0] for key, value in attributes.items()}
        if (
            self.transparent
            and not ended.summary_only
            and (keys := [p.key for p in pieces if p.key])
        ):
            attributes |= {key: encode(cut_whole(key)).decode() for key in keys} | {
                _names.CUT: keys
            }
        if withheld:
            attributes[_names.WITHHELD] = withheld
        links = [Link(link.context) for link in ended.span.links]
        return self._copy(ended, attributes, [], links, None)

    def _summary(self, ended: Ended) -> ReadableSpan:
        span, content = ended.span, ended.content
        masker = ContentMasker(
            self.policy, content if self.policy.conceals else None, credentials=False
        )
        withheld = int(bool(ended.status.description))

        def filtered(attributes: Mapping[str, Any] | None) -> dict[str, Any]:
            nonlocal withheld
            attributes = attributes or {}
            if allowlist.ALLOWED.issuperset(attributes):
                return masker.fit_all(attributes)
            shown = masker.show(masker.mask(self._allowed(attributes)))
            shown |= _evidence_summary(attributes)
            withheld += len(attributes) - len(shown)
            return shown

        attributes = filtered(ended.attributes)
        _omit_digests(attributes, masker.scrub_pieces())
        events = []
        for event in ended.events:
            if event.name in allowlist.EVENTS or self._keep.match(event.name):
                events.append(Event(_name(event.name), filtered(event.attributes), event.timestamp))
            else:
                withheld += 1
        links = [Link(link.context, filtered(link.attributes)) for link in span.links]
        if withheld:
            attributes[_names.WITHHELD] = withheld
        if content:
            masker.warnings |= self._warnings(content)
        return self._copy(ended, attributes | _remarks(masker), events, links, None)

    def _allowed(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        return {
            key: value
            for key, value in attributes.items()
            if allowlist.is_allowed(key, value) or self._keep.match(key)
        }

    def _warnings(self, content: Content) -> set[str]:
        """What the scan finds in the content that another destination has asked for."""
        if not any(
            scan(piece.data[:ATTRIBUTE_BYTES].decode(errors="ignore")) for piece in content.pieces
        ):
            return set()
        masker = ContentMasker(self.policy, content, credentials=True)
        masker.scrub_pieces()
        masker.pieces()
        return masker.warnings

    def _transparent(self, ended: Ended) -> ReadableSpan:
        span = ended.span
        masker = ContentMasker(
            self.policy, ended.content, credentials=True, limit=self._value_bytes
        )
        masker.secrets.update(ended.secrets or ())
        timeline = _timeline(ended)
        description = ended.status.description or _exception_summary(ended, timeline)

        attributes = masker.mask(ended.attributes)
        events = [(name, time, masker.mask(fields)) for name, time, fields in timeline]
        links = [(link.context, masker.mask(link.attributes or {})) for link in span.links]
        status = masker.mask({"status": description} if description else {})

        _omit_digests(attributes, masker.scrub_pieces())
        attributes = masker.show(attributes) | masker.pieces()
        shown_events = [
            Event(_name(masker.secrets.scrub(name)), masker.show(fields), time)
            for name, time, fields in events
        ]
        shown_links = [Link(context, masker.show(fields)) for context, fields in links]
        description = masker.show(status).get("status")
        attributes |= _remarks(masker) | {_names.PROJECTION_VERSION: PROJECTION_VERSION}
        return self._copy(ended, attributes, shown_events, shown_links, description)

    def _copy(
        self,
        ended: Ended,
        attributes: dict[str, Any],
        events: list[Event],
        links: list[Link],
        description: str | None,
    ) -> ReadableSpan:
        span, status = ended.span, ended.status
        if description != status.description:
            status = Status(status.status_code, description)
        scope = span.instrumentation_scope
        if scope and (scope.attributes or not scope.name.isascii()):
            allowed = {
                k: fitted(v)[0]
                for k, v in (scope.attributes or {}).items()
                if allowlist.is_allowed(k, v)
            }
            scope = InstrumentationScope(
                _name(scope.name), scope.version, scope.schema_url, allowed
            )
        dropped_attributes, dropped_events = span.dropped_attributes, span.dropped_events
        if given := self._limits:
            dropped_attributes += limits.limit_attributes(
                attributes, given.span_length, given.span_attributes
            )
            dropped_events += len(events)
            events = limits.limit_events(events, given)
            dropped_events -= len(events)
        copy = limits.Copy(
            name=_name(ended.name),
            context=span.context,
            parent=span.parent,
            resource=self._resource(span.resource),
            attributes=attributes,
            events=events,
            links=links,
            kind=span.kind,
            status=status,
            start_time=span.start_time,
            end_time=span.end_time,
            instrumentation_scope=scope,
        )
        copy.dropped_attributes, copy.dropped_events = dropped_attributes, dropped_events
        copy.dropped_links = span.dropped_links
        return copy

    def _resource(self, resource: Resource) -> Resource:
        # By identity: hashing a resource serialises it.
        cached = self._resources.get(id(resource))
        if cached is None:
            if len(self._resources) > 64:
                self._resources.clear()
            given = {**resource.attributes, **(self.resource.attributes if self.resource else {})}
            attributes = {
                well_formed(key): MASK if is_credential(key) else fitted(value)[0]
                for key, value in given.items()
                if key not in allowlist.COMMAND_LINE
            }
            cached = self._resources[id(resource)] = (
                resource,
                Resource(attributes, resource.schema_url),
            )
        return cached[1]


def _name(name: str) -> str:
    return name if len(name) < _NAME_BYTES and name.isascii() else cut_text(name, _NAME_BYTES)


def _evidence_summary(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """States and targets as a summary shows them. Ours arrive so; other code's arrive in full."""
    known = [*(known_states(attributes) or ()), PREDICATE]
    shown = {}
    for key in allowlist.DIGESTED.intersection(attributes):
        value = attributes[key]
        is_digest = isinstance(value, str) and _DIGEST.fullmatch(value)
        if is_digest or (key in allowlist.STATES and value in known):
            shown[key] = fitted(value)[0]
        else:
            shown[key] = digest(encode(value), settings.digest_key)
    return shown


def _omit_digests(attributes: dict[str, Any], keys: Iterable[str]) -> None:
    """By value, because one digest may stand under two keys: a state's is also its fingerprint."""
    if digests := [attributes[key] for key in keys if _DIGEST.fullmatch(attributes.get(key, ""))]:
        for key in [key for key, value in attributes.items() if value in digests]:
            del attributes[key]


def _remarks(masker: ContentMasker) -> dict[str, Any]:
    remarks = {_names.CUT: masker.cut_keys, _names.WARNINGS: masker.warnings}
    return {key: tuple(sorted(map(_name, found))) for key, found in remarks.items() if found}


def _timeline(ended: Ended) -> list[tuple[str, int, Mapping[str, Any]]]:
    """The live span's events, each joined by its text from the side path."""
    notes = {(n.name, n.time): n.attributes for n in ended.content.notes} if ended.content else {}
    events: list[tuple[str, int, Mapping[str, Any]]] = [
        (e.name, e.timestamp, {**(e.attributes or {}), **notes.pop((e.name, e.timestamp), {})})
        for e in ended.events
    ]
    return events + [(name, time, fields) for (name, time), fields in notes.items()]


def _exception_summary(
    ended: Ended, timeline: list[tuple[str, int, Mapping[str, Any]]]
) -> str | None:
    if not ended.content or ended.status.status_code is not StatusCode.ERROR:
        return None
    for name, _, fields in reversed(timeline):
        if name == _names.EXCEPTION_EVENT:
            return (
                f"{fields.get(_names.EXCEPTION_TYPE)}: {fields.get(_names.EXCEPTION_MESSAGE, '')}"
            )
    return None
