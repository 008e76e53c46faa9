"""Puts a projected span together, within the limits that the environment sets."""

from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, Status

from otel_agent_obs._export import allowlist, limits
from otel_agent_obs._export.content import fitted
from otel_agent_obs._export.span_data import SpanData
from otel_agent_obs._payload.canonical import well_formed
from otel_agent_obs._payload.cutting import cut_text
from otel_agent_obs._payload.echoes import MASK
from otel_agent_obs._payload.policy import is_credential

_NAME_BYTES = 1024
_MAX_ORIGINS = 256

_Origin = tuple[Resource, InstrumentationScope | None]


class Copier:
    def __init__(self) -> None:
        self.resource: Resource | None = None  # is laid over the span's own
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
