"""The `OTEL_*_LIMIT` variables. The SDK applies them to a live span, and we to what we add."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from opentelemetry.sdk.trace import Event, SpanLimits

from otel_agent_obs import _names
from otel_agent_obs._projection import allowlist
from otel_agent_obs._runtime.environment import whole_number

_DEFAULT_COUNT = 128
# Without these a reader would take an alarm for an ordinary span.
_FIRST_TO_STAY = {_names.CHECK, _names.VERDICT, _names.REASON, _names.FINDING, _names.OUTCOME}


class Limits(NamedTuple):
    """None where no variable sets one: a host may have given its provider limits of its own."""

    span_length: int | None
    length: int | None  # in events and links
    span_attributes: int | None
    event_attributes: int | None
    events: int | None


def from_environment() -> Limits:
    return Limits(
        _limit("SPAN_ATTRIBUTE_VALUE_LENGTH", "ATTRIBUTE_VALUE_LENGTH"),
        _limit("ATTRIBUTE_VALUE_LENGTH"),
        _limit("SPAN_ATTRIBUTE_COUNT", "ATTRIBUTE_COUNT"),
        _limit("EVENT_ATTRIBUTE_COUNT", "ATTRIBUTE_COUNT"),
        _limit("SPAN_EVENT_COUNT"),
    )


def provider_limits() -> SpanLimits:
    """Spelled out, because the SDK raises on a value that its specification says to ignore."""
    ours = from_environment()
    counts = {
        "max_attributes": _limit("ATTRIBUTE_COUNT"),
        "max_span_attributes": ours.span_attributes,
        "max_event_attributes": ours.event_attributes,
        "max_link_attributes": _limit("LINK_ATTRIBUTE_COUNT", "ATTRIBUTE_COUNT"),
        "max_events": ours.events,
        "max_links": _limit("SPAN_LINK_COUNT"),
    }
    lengths = {"max_attribute_length": ours.length, "max_span_attribute_length": ours.span_length}
    return SpanLimits(
        **{name: _DEFAULT_COUNT if n is None else n for name, n in counts.items()},
        **{name: SpanLimits.UNSET if n is None else n for name, n in lengths.items()},
    )


def _limit(*names: str) -> int | None:
    given = (whole_number(f"OTEL_{name}_LIMIT") for name in names)
    return next((number for number in given if number is not None), None)


class _LimitedEvent(Event):
    dropped_attributes = 0


def limit_attributes(attributes: dict[str, Any], length: int | None, count: int | None) -> int:
    """Shorten values and drop keys, the least telling first. Returns how many were dropped."""
    surplus = [] if count is None else sorted(attributes, key=_rank)[count:]
    for key in surplus:
        del attributes[key]
    if length is not None:
        attributes.update({key: _shortened(value, length) for key, value in attributes.items()})
    return len(surplus)


def limit_events(events: list[Event], limits: Limits) -> list[Event]:
    """The newest, as in the SDK. An exception's event comes last."""
    kept: list[Event] = []
    for event in events[0 if limits.events is None else max(len(events) - limits.events, 0) :]:
        attributes = dict(event.attributes or {})
        dropped = limit_attributes(attributes, limits.length, limits.event_attributes)
        kept.append(limited := _LimitedEvent(event.name, attributes, event.timestamp))
        limited.dropped_attributes = dropped
    return kept


def _rank(key: str) -> int:
    return 0 if key in _FIRST_TO_STAY else 1 if key in allowlist.ALLOWED else 2


def _shortened(value: Any, length: int) -> Any:
    if isinstance(value, str):
        return value[:length]
    if isinstance(value, tuple | list):
        return tuple(_shortened(item, length) for item in value)
    if isinstance(value, Mapping):
        return {key: _shortened(item, length) for key, item in value.items()}
    return value
