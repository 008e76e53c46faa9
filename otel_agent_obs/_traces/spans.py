"""A recorded span, the same whichever format it was read from."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any


class Unreadable(Exception):
    """The input holds no traces that can be read. The message is one line and names the cause."""


class Empty(Unreadable):
    """A source holds no spans yet: it has nothing, or half of its first line."""


@dataclass(frozen=True, slots=True)
class SpanEvent:
    name: str
    time: int
    attributes: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Span:
    """Ids are lower-case hex. Times are nanoseconds since 1970, and 0 where none was recorded."""

    trace_id: str
    span_id: str
    parent_id: str | None
    name: str
    service: str
    start: int
    end: int
    failed: bool
    status_message: str
    attributes: Mapping[str, Any]
    events: tuple[SpanEvent, ...]
    resource: Mapping[str, Any] | None = None  # the attributes of the process that recorded it
    size: int = 0  # in bytes, where that was measured before most of it was left behind

    @property
    def duration(self) -> int | None:
        return max(self.end - self.start, 0) if self.start and self.end else None

    def text(self, *keys: str) -> str | None:
        """The value of the first of these attributes that the span has, as text."""
        for key in keys:
            value = self.attributes.get(key)
            if isinstance(value, list | tuple):
                value = ", ".join(map(str, value))
            if value is not None and value != "":
                return str(value)
        return None

    def texts(self, key: str) -> list[str]:
        """The items of a list. Jaeger's JSON has a list as text, in JSON."""
        value = self.attributes.get(key)
        if isinstance(value, str) and value.startswith("["):
            with suppress(ValueError, RecursionError):
                value = json.loads(value)
        if isinstance(value, list | tuple):
            return [str(item) for item in value]
        return [] if value in (None, "") else [str(value)]


def quantity(values: Mapping[str, Any], *keys: str) -> float | None:
    """The first of these values that is a count or an amount. Some exporters write them as text."""
    for key in keys:
        if key in values:
            try:
                number = float(values[key])
            except (TypeError, ValueError, OverflowError):
                continue
            if 0 <= number < 2**63:
                return number
    return None
