"""An event, as JSON on its way and as the record that an observer gets."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal

from otel_agent_obs._payload.canonical import decode, encode

VERSION = 1

EventType = Literal["phase.started", "phase.ended", "span.started", "span.ended", "progress", "gap"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """One thing that happened, as one subscriber may see it.

    Example:
        >>> def show(event):
        ...     if event.type == "progress":
        ...         print(event.data["message"])

    Attributes:
        version: 1. Fields and types may be added within a version.
        sequence: 1, 2, 3… for this subscriber alone.
        type: What happened.
        time: Seconds since the epoch.
        conversation_id: None outside a run, and in a gap.
        run_id: Likewise.
        data: The details, which depend on `type`. It is read-only throughout.
    """

    version: int
    sequence: int
    type: EventType
    time: float
    conversation_id: str | None
    run_id: str | None
    data: Mapping[str, Any]


def unnumbered(
    kind: EventType,
    nanoseconds: int,
    data: Mapping[str, Any],
    conversation_id: str | None = None,
    run_id: str | None = None,
) -> bytes:
    """An event's JSON but for its sequence number, so that subscribers can share it."""
    return encode(
        {
            "version": VERSION,
            "type": kind,
            "time": nanoseconds / 1e9,
            "conversation_id": conversation_id,
            "run_id": run_id,
            "data": data,
        }
    )


def numbered(sequence: int, body: bytes) -> bytes:
    return b'{"sequence":%d,%b' % (sequence, body[1:])


def event_from(sequence: int, body: bytes) -> Event:
    return Event(sequence=sequence, **_frozen(decode(body)))


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return MappingProxyType({key: _frozen(item) for key, item in value.items()})
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
