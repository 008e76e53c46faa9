"""Reads an SDK's object and a plain dict alike, trusting the type of no field."""

from collections.abc import Mapping
from enum import Enum
from typing import Any

from otel_agent_obs._payload.canonical import well_formed

Fields = Mapping[str, Any]

_NONE: Fields = {}


def fields(value: object) -> Fields:
    """What a dict or an object holds. No property runs."""
    if value is None:
        return _NONE
    if isinstance(value, dict):
        return value
    own = getattr(value, "__dict__", _NONE)
    extra = getattr(value, "__pydantic_extra__", None)
    return {**own, **extra} if extra and isinstance(extra, dict) else own


def records(value: object) -> list[Fields]:
    """The fields of each item of a list."""
    return list(map(fields, value)) if isinstance(value, list) else []


def label(value: object) -> str | None:
    """A name, id or reason, fit for an attribute."""
    if type(value) is not str and isinstance(value, Enum):
        value = value.value
    return well_formed(value) if isinstance(value, str) and value else None


def count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 2**53 else None


def total(*values: object) -> int | None:
    """The sum of the counts that are given, or None if none is."""
    counts = [found for found in map(count, values) if found is not None]
    return sum(counts) if counts else None
