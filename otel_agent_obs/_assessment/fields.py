"""Finds the fields and the items of a state, and says whether a field matches what is expected."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from datetime import date, time
from decimal import Decimal
from enum import Enum
from numbers import Number
from pathlib import PurePath
from typing import Any
from uuid import UUID

from otel_agent_obs._assessment.sources import (
    GONE,
    Misuse,
    is_response,
    is_row,
    listed,
    opener_of,
    require_answers,
)
from otel_agent_obs._assessment.states import same
from otel_agent_obs._assessment.values import ATOMS, declared_fields, incomparable

ABSENT: Any = object()

_ENVELOPE_KEYS = ("result", "results", "items", "data")


def field_of(record: Any, name: Any) -> Any:
    """The value under a key or an attribute, else `ABSENT`."""
    cls: type = type(record)
    if cls is dict or isinstance(record, Mapping):
        return record[name] if name in record else ABSENT  # noqa: SIM401 (it may have defaults)
    if cls in ATOMS or not isinstance(name, str):
        return ABSENT
    if is_response(record):
        return record.status_code if name == "status_code" else _field_of_response(record, name)
    if is_row(cls):
        return _opened(record).get(name, ABSENT)
    # A data frame's column or a series' label comes before an attribute such as `size` or `name`.
    if opener_of(cls) and name in _labels(record):
        return record[name]
    return getattr(record, name, ABSENT)


def _labels(data: Any) -> Any:
    if not hasattr(type(data), "__getitem__"):
        return ()
    return getattr(data, "columns", ()) if not hasattr(type(data), "keys") else data.keys()


def _field_of_response(response: Any, name: str) -> Any:
    found = field_of(body_of(response), name)
    return getattr(response, name, ABSENT) if found is ABSENT else found


def body_of(response: Any) -> Any:
    require_answers(response)
    return None if response.status_code in GONE else _opened(response)["body"]


def items_of(state: Any, *, under_any_key: bool = True) -> list[Any]:
    """The items of a collection. None has none.

    A mapping's are its values, unless it wraps a list, as `{"items": [...], "total": 3}` does.
    """
    collection = body_of(state) if is_response(state) else _opened(state)
    if collection is None:
        return []
    if isinstance(collection, Mapping):
        if (wrapped := _wrapped_list(collection)) is not None:
            return wrapped
        lists = [value for value in collection.values() if isinstance(value, list)]
        if len(lists) > 1 or (lists and not under_any_key):
            raise Misuse(
                "adds cannot tell which list in a mapping has the items; "
                "have read return a list of records"
            )
        return lists[0] if lists else list(collection.values())
    if isinstance(collection, str | bytes) or not isinstance(collection, Iterable):
        raise Misuse(
            f"adds needs a collection, but the state is a {type(collection).__name__}; "
            "have read return a list of the items"
        )
    return list(collection) if isinstance(collection, list | tuple) else listed(collection)


def _wrapped_list(page: Mapping[Any, Any]) -> list[Any] | None:
    inner = [page[key] for key in _ENVELOPE_KEYS if key in page]
    found = [_wrapped_list(part) if isinstance(part, Mapping) else part for part in inner]
    lists = [part for part in found if isinstance(part, list)]
    return lists[0] if len(lists) == 1 else None


def matches(expected: Any, read: Any) -> bool:
    """A mapping matches a record with at least its keys, lists item by item, numbers by value."""
    if type(expected) in ATOMS and type(read) in ATOMS:
        return bool(expected == read)
    if read is ABSENT:
        return False
    for side in expected, read:
        if isinstance(side, Iterator) and not opener_of(side.__class__):
            raise incomparable(type(side))
    if isinstance(expected, Mapping):
        return _is_record(read) and all(
            matches(item, field_of(read, name)) for name, item in expected.items()
        )
    if isinstance(expected, list | tuple | Set):
        return _matches_items(expected, read)
    # A model that was passed as an argument, beside the JSON or the row that it was saved as.
    if (fields := declared_fields(expected)) and isinstance(_opened(read), Mapping):
        return matches(fields, read)
    return same(expected, read) or _same_scalar(_bare(expected), _bare(read))


def _is_record(value: object) -> bool:
    if isinstance(value, Sequence | Set):
        return is_row(value.__class__) or hasattr(value, "_asdict")
    return value is not None and not isinstance(value, Number)


def _matches_items(expected: Any, read: Any) -> bool:
    if hasattr(type(read), "to_list"):  # A series, whatever its labels.
        read = read.to_list()
    read = tuple(read) if is_row(read.__class__) else _opened(read)
    if isinstance(read, str | bytes) or not isinstance(read, Sequence | Set):
        return False
    if len(expected) != len(read):
        return False
    if isinstance(expected, Set) or isinstance(read, Set):
        with contextlib.suppress(TypeError):
            return set(map(_bare, expected)) == set(map(_bare, read))
        return False
    return all(map(matches, expected, read))


def _opened(value: Any) -> Any:
    opener = opener_of(value.__class__)
    return opener(value) if opener else value


def _bare(value: Any) -> Any:
    if hasattr(type(value), "get_secret_value"):
        return value.get_secret_value()
    return value.value if isinstance(value, Enum) else _opened(value)


def _same_scalar(one: Any, other: Any) -> bool:
    """An argument comes as JSON, so its 19.99 is a column's Decimal, and its text a date."""
    if isinstance(one, float | str) and not isinstance(other, float | str):
        one, other = other, one
    if isinstance(one, Decimal) and isinstance(other, float):
        return one == Decimal(repr(other)) or (one.is_nan() and math.isnan(other))
    if isinstance(one, date | time | UUID | Decimal | PurePath) and isinstance(other, str):
        cls: Any = type(one)
        with contextlib.suppress(ValueError, ArithmeticError):
            return bool(one == getattr(cls, "fromisoformat", cls)(other))
    return isinstance(one, str | bytes | Number) and same(one, other)
