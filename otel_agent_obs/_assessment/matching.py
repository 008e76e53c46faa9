"""Whether a field of a state has the value that is expected of it."""

import contextlib
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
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
from otel_agent_obs._assessment.states import (
    ATOMS,
    Record,
    Sealed,
    declared_fields,
    incomparable,
    same,
)
from otel_agent_obs._payload.canonical import encode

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


_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]{1,3})?")
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_MAX_PAIRS = 100_000  # of items to compare; a bulk write to a long list would take minutes
_WIDEST_ZONE = timedelta(hours=14)


class Match(IntEnum):
    SAME = 0
    TIDIED = 1  # but for case, surrounding space or order, which many tools put right
    UNCLEAR = 2  # A right write may leave this, and so may a wrong one.
    DIFFERENT = 3


SAME, TIDIED, UNCLEAR, DIFFERENT = Match


def compare(argument: Any, field: Any) -> Match:
    """Both are plain data, as in `State.value`."""
    argument, field = _bare(argument), _bare(field)
    if isinstance(argument, Sealed) or isinstance(field, Sealed):
        return UNCLEAR
    if field is None or argument is None:
        if field is argument:
            return SAME
        return UNCLEAR if argument in (None, "", [], {}) else DIFFERENT
    if isinstance(argument, dict) and isinstance(field, dict):
        return _of_mappings(argument, field)
    if isinstance(argument, list) and isinstance(field, list):
        return _of_lists(argument, field)
    if isinstance(argument, list | set) and isinstance(field, list | set):
        return _of_lists(sorted(argument, key=encode), sorted(field, key=encode))
    if isinstance(argument, dict | list | set) or isinstance(field, dict | list | set):
        return UNCLEAR
    return _of_values(argument, field)


def is_applied(argument: Any, old: Any, new: Any) -> bool:
    """Whether the field changed as if the argument had been added to it, or taken from it."""
    if all(isinstance(value, list | set) for value in (argument, old, new)):
        return len(new) < len(old) and compare(argument, old) != DIFFERENT
    if new is None or new == "":
        return old is not None and compare(argument, old) == SAME
    if isinstance(argument, str) and isinstance(old, str) and isinstance(new, str):
        return _grew_by(argument.strip(), old.strip(), new.strip())
    step, start, end = map(_number, (argument, old, new))
    if step is None or start is None or end is None:
        return False
    return bool(step) and _is_close(abs(end - start), abs(step))


def _grew_by(text: str, old: str, new: str) -> bool:
    if not (text and old and (new.startswith(old) or new.endswith(old))):
        return False
    added = new.removeprefix(old) if new.startswith(old) else new.removesuffix(old)
    # A tool may put a date or a bullet before what it adds, and a separator after it.
    _, found, rest = added.rpartition(text)
    return bool(found) and not any(map(str.isalnum, rest))


def _bare(value: Any) -> Any:
    """An argument often comes as JSON, where the state has a type of its own."""
    if isinstance(value, Enum):
        return value.value
    return str(value) if isinstance(value, UUID | PurePath) else value


def _worst(parts: Iterable[Match]) -> Match:
    return max(parts, default=SAME)


def _of_mappings(argument: dict[Any, Any], field: dict[Any, Any]) -> Match:
    kinds = {side.kind for side in (argument, field) if isinstance(side, Record)}
    if not argument and (field or len(kinds) > 1):  # `Paid()` has no fields, nor has `Refunded()`.
        return UNCLEAR
    return _worst(
        compare(item, field[key]) if key in field else UNCLEAR for key, item in argument.items()
    )


def _of_lists(argument: list[Any], field: list[Any]) -> Match:
    if len(argument) == len(field):
        in_order = _worst(map(compare, argument, field))
        if in_order != DIFFERENT:
            return in_order
        if sorted(map(encode, argument)) == sorted(map(encode, field)):
            return TIDIED
    # Further items may be the tool's way. An item that is nowhere is not.
    held = set(map(encode, field))
    sought = [item for item in argument if encode(item) not in held]
    if len(sought) * len(field) > _MAX_PAIRS:
        return UNCLEAR
    lost = any(all(compare(item, other) == DIFFERENT for other in field) for item in sought)
    return DIFFERENT if lost else UNCLEAR


def _of_values(argument: Any, field: Any) -> Match:
    one, other = _time(argument), _time(field)
    if one and other:
        return _of_times(one, other)
    if isinstance(argument, str) and isinstance(field, str):
        if argument == field:
            return SAME
        return TIDIED if _is_tidied(argument.strip(), field.strip()) else DIFFERENT
    asked, read = _number(argument), _number(field)
    if asked is not None and read is not None:
        return SAME if asked == read else UNCLEAR if _is_close(asked, read, field) else DIFFERENT
    if type(argument) is type(field):
        return SAME if argument is field or argument == field else DIFFERENT  # NaN is itself.
    return UNCLEAR


def _is_tidied(text: str, stored: str) -> bool:
    return stored in (text, text.lower(), text.upper(), text.title(), text.capitalize())


def _number(value: Any) -> Decimal | None:
    """Text with a leading zero is a code, which the number would not be enough to restore."""
    if isinstance(value, str):
        return Decimal(value) if _NUMBER.fullmatch(value) else None
    if isinstance(value, int):
        return Decimal(value)
    if isinstance(value, float | Decimal) and math.isfinite(value):
        return Decimal(str(value))
    return None


def _is_close(one: Decimal, other: Decimal, stored: object = 0.0) -> bool:
    """Whether the rounding of a float could be all that parts them."""
    return isinstance(stored, float) and math.isclose(one, other, rel_tol=1e-14)


def _time(value: Any) -> date | None:
    if isinstance(value, date):
        return value
    if not (isinstance(value, str) and _ISO_DATE.match(value)):
        return None
    try:
        return (date if _ISO_DATE.fullmatch(value) else datetime).fromisoformat(value)
    except ValueError:
        return None


def _of_times(one: date, other: date) -> Match:
    first, second = _moment(one), _moment(other)
    if (first.utcoffset() is None) == (second.utcoffset() is None):
        if first == second:
            return SAME
        is_a_day = not (isinstance(one, datetime) and isinstance(other, datetime))
        return UNCLEAR if is_a_day and first.date() == second.date() else DIFFERENT
    # One of them does not say which zone it is in.
    apart = abs(first.replace(tzinfo=None) - second.replace(tzinfo=None))
    return UNCLEAR if apart <= _WIDEST_ZONE or first.date() == second.date() else DIFFERENT


def _moment(value: date) -> datetime:
    return value if isinstance(value, datetime) else datetime.combine(value, time())
