"""Keeps a span small enough for a request of its own."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, TypeVar

from opentelemetry.sdk.trace import Event
from opentelemetry.trace import Link

from otel_agent_obs._names import CUT
from otel_agent_obs._projection.span_data import SpanData

_Entry = TypeVar("_Entry", Event, Link)

# Receivers commonly stop at 4 MiB. The rest is room for the resource.
MAX_REQUEST_BYTES = 7 * 2**19

# Overheads. Each exceeds what the wire needs for ids, times and framing.
_SPAN_BYTES = 1024
_ENTRY_BYTES = 256
_VALUE_BYTES = 24


def cut_to_fit(span: SpanData) -> SpanData:
    """Each attribute is small by now, but nothing bounds the sum over many events and links."""
    events = _head(span.events, MAX_REQUEST_BYTES // 4)
    links = _head(span.links, MAX_REQUEST_BYTES // 8)
    cut = [*span.attributes.get(CUT, ())]
    if len(events) < len(span.events):
        cut.append("events")
    if len(links) < len(span.links):
        cut.append("links")
    return replace(span, attributes={**span.attributes, CUT: cut}, events=events, links=links)


def _head(entries: Sequence[_Entry], room: int) -> Sequence[_Entry]:
    return entries[: bisect_right(list(accumulate(map(_entry_size, entries))), room)]


def size_at_most(span: SpanData) -> int:
    """A bound on the bytes that an exporter will make of the span."""
    size = _SPAN_BYTES + _size(span.name) + _size(span.status.description) + _size(span.attributes)
    return size + sum(map(_entry_size, span.events)) + sum(map(_entry_size, span.links))


def _entry_size(entry: Event | Link) -> int:
    name = entry.name if isinstance(entry, Event) else None
    return _ENTRY_BYTES + _size(name) + _size(entry.attributes)


def _size(value: Any) -> int:
    if isinstance(value, str):
        return _VALUE_BYTES + len(value if value.isascii() else value.encode(errors="replace"))
    if value is None or isinstance(value, int | float):
        return _VALUE_BYTES
    if isinstance(value, bytes):
        return _VALUE_BYTES + len(value)
    if isinstance(value, Mapping):
        return _size(value.keys()) + _size(value.values())
    return _VALUE_BYTES + (sum(map(_size, value)) if isinstance(value, Iterable) else 0)
