"""An ended span as plain fields.

The SDK's own cannot be edited, is slow to read, and holds several locks and queues while it waits.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status

from otel_agent_obs import _names
from otel_agent_obs._payload.secrets import Secrets
from otel_agent_obs._scopes.sidepath import Content, Price


@dataclass(slots=True)
class SpanData:
    name: str
    context: SpanContext
    parent: SpanContext | None
    kind: SpanKind
    start_time: int | None
    end_time: int | None
    status: Status
    attributes: dict[str, Any]
    events: Sequence[Event]
    links: Sequence[Link]
    resource: Resource
    instrumentation_scope: InstrumentationScope | None
    dropped_attributes: int
    dropped_events: int
    dropped_links: int


@dataclass(slots=True)
class Ended(SpanData):
    """Before any destination's rules, with what the roll-up and the side path add to it."""

    content: Content | None = None
    price: Price | None = None
    summary_only: bool = False
    secrets: Secrets | None = None  # masked in other spans, which this one's exception crossed
    is_outermost: bool = True  # no span above it is open in this process

    @classmethod
    def of(cls, span: ReadableSpan) -> "Ended":
        return cls(
            span.name,
            span.context,
            span.parent,
            span.kind,
            span.start_time,
            span.end_time,
            span.status,
            cast(Any, span.attributes).copy(),  # Reading it key by key costs much more.
            span.events,
            span.links,
            span.resource,
            span.instrumentation_scope,
            span.dropped_attributes,
            span.dropped_events,
            span.dropped_links,
        )

    def add_cost(self) -> None:
        """Work out a cost that the agent's thread left for later."""
        if (price := self.price) and (cost := price()):
            # A copy, since another destination's thread may be reading the attributes.
            self.attributes = {**self.attributes, _names.COST: cost}
        self.price = None


def readable(span: SpanData) -> ReadableSpan:
    """For an exporter or a processor that is not ours."""
    copy = _Readable(
        span.name,
        span.context,
        span.parent,
        span.resource,
        span.attributes,
        span.events,
        span.links,
        span.kind,
        status=span.status,
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )
    copy.dropped_attributes = span.dropped_attributes
    copy.dropped_events, copy.dropped_links = span.dropped_events, span.dropped_links
    return copy


class _Readable(ReadableSpan):
    """Says how much the limits cost the span, which a plain copy forgets."""

    dropped_attributes = dropped_events = dropped_links = 0
