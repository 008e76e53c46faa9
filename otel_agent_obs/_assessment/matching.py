"""Whether a field of a state has the value that is expected of it.

`matches` is the one set of rules for equal values. Where it says no, `compare` says how near the
field comes, for the expectations that have to allow for a tool's own way of storing a value.
"""

import contextlib
import functools
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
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
    is_matcher,
    is_response,
    is_row,
    listed,
    opener_of,
    require_answers,
)
from otel_agent_obs._assessment.states import (
    ATOMS,
    Sealed,
    State,
    copy_of,
    declared_fields,
    incomparable,
    same,
)
from otel_agent_obs._payload.canonical import as_text, encode, sorted_by

ABSENT: Any = object()
ENVELOPE_KEYS = ("result", "results", "items", "data")

_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]{1,3})?")
_ISO_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(\Z|[T ])")
_MAX_PAIRS = 100_000  # of items to compare; a bulk write to a long list would take minutes
_WIDEST_ZONE = timedelta(hours=14)


@dataclass(frozen=True, slots=True)
class Leeway:
    """Each way in which a comparison may be looser than that of `has` and `adds`."""

    numeric_text: bool = False  # "7" matches 7.
    null_for_empty: bool = False  # `[]` matches None.
    # A difference in case, punctuation or time of day alone is no match, but no mismatch either.
    # Nor is null in place of 0, which is how some servers are told to clear a reference.
    reformatted: bool = False


NO_LEEWAY = Leeway()


class Match(IntEnum):
    """How near a field comes to the expected value, from the best to the worst."""

    SAME = 0
    TIDIED = 1  # the same but for case, surrounding space or order, which many tools put right
    UNCLEAR = 2  # A right write may leave this, and so may a wrong one.
    DIFFERENT = 3


SAME, TIDIED, UNCLEAR, DIFFERENT = Match


# --- Finding fields and items ---


@functools.lru_cache(maxsize=4096)
def spelling(name: object) -> str:
    """One form for `first_name` and `firstName`: a tool often takes one and returns the other."""
    return name.replace("_", "").replace("-", "").casefold() if isinstance(name, str) else ""


def is_id_name(name: str) -> bool:
    return spelling(name).endswith(("id", "ids", "key", "number"))


def field_of(record: Any, name: Any) -> Any:
    """The value under a key or an attribute, else `ABSENT`."""
    cls: type = type(record)
    if cls is dict or isinstance(record, Mapping):
        return record[name] if name in record else ABSENT  # noqa: SIM401 (it may have defaults)
    if cls in ATOMS or not isinstance(name, str):
        return ABSENT
    if is_response(record):
        return record.status_code if name == "status_code" else field_of(body_of(record), name)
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


def body_of(response: Any) -> Any:
    """None if there is no such resource. Any other HTTP error raises."""
    require_answers(response)
    return None if response.status_code in GONE else _opened(response)["body"]


def content_of(state: State) -> Any:
    """The state as plain data. Of an HTTP response, that is its body alone."""
    if not is_response(state.live):
        return state.value
    require_answers(state.live)
    return None if state.value["status_code"] in GONE else state.value["body"]


def items_of(state: Any, *, under_any_key: bool = True) -> list[Any]:
    """The items of a collection, or no items for None.

    A mapping's items are its values, unless it wraps a list as `{"items": [...]}` does.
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
    inner = [page[key] for key in ENVELOPE_KEYS if key in page]
    found = [_wrapped_list(part) if isinstance(part, Mapping) else part for part in inner]
    lists = [part for part in found if isinstance(part, list)]
    return lists[0] if len(lists) == 1 else None


def surplus(
    items: Iterable[Any], others: Iterable[Any], plain: Callable[[Any], Any] = lambda item: item
) -> list[Any]:
    """The items that `others` lacks, or has fewer of. `plain` makes plain data of an item."""
    # Only a hash is kept for each item, since the encoder's own bytes take up kilobytes.
    unclaimed, found = Counter(hash(encode(other)) for other in others), []
    for item in items:
        if unclaimed[key := hash(encode(plain(item)))]:
            unclaimed[key] -= 1
        else:
            found.append(item)
    return found


def is_member(item: object, members: set[Any]) -> bool:
    return not isinstance(item, dict | list | set) and item in members


def _opened(value: Any) -> Any:
    opener = opener_of(value.__class__)
    return opener(value) if opener else value


# --- Equal values ---


def matches(expected: Any, read: Any, leeway: Leeway = NO_LEEWAY) -> bool:
    """Whether `read` is the expected value. Either may be plain data or a live object."""
    if type(expected) in ATOMS and type(read) in ATOMS:
        return bool(expected == read) or _matches_scalar(expected, read, leeway)
    if read is ABSENT or isinstance(expected, Sealed) or isinstance(read, Sealed):
        return False
    for side in expected, read:
        if isinstance(side, Iterator) and not opener_of(side.__class__):
            raise incomparable(type(side))
    if is_matcher(expected):  # A matcher that has matched shows that value as its repr.
        return same(copy_of(expected), read)
    if isinstance(expected, Mapping):
        return _matches_fields(expected, read, leeway)
    if isinstance(expected, list | tuple | Set):
        return _matches_items(expected, read, leeway)
    # A model that was passed as an argument, beside the JSON or the row that it was saved as.
    if (fields := declared_fields(expected)) and isinstance(_opened(read), Mapping):
        return _matches_fields(fields, read, leeway)
    if same(expected, read):
        return True
    stored = _bare(read)
    if _is_reference(expected) and _is_record(read) and (key := field_of(read, "id")) is not ABSENT:
        stored = _bare(key)
    return _matches_scalar(_bare(expected), stored, leeway)


def _matches_fields(expected: Mapping[Any, Any], read: Any, leeway: Leeway) -> bool:
    if not expected:  # It asks for the entries to be cleared, so further ones are a mismatch.
        return isinstance(read, Mapping) and expected == read
    return _is_record(read) and all(
        matches(item, field_of(read, name), leeway) for name, item in expected.items()
    )


def _matches_items(expected: Any, read: Any, leeway: Leeway) -> bool:
    if read is None:
        return leeway.null_for_empty and not expected
    if hasattr(type(read), "to_list"):  # A series, whatever its labels.
        read = read.to_list()
    read = tuple(read) if is_row(read.__class__) else _opened(read)
    if isinstance(read, str | bytes) or not isinstance(read, Sequence | Set):
        return False
    if len(expected) != len(read):
        return False
    if isinstance(expected, Set) or isinstance(read, Set):
        expected, read = _sorted(expected), _sorted(read)
    return all(matches(one, other, leeway) for one, other in zip(expected, read, strict=True))


def _matches_scalar(one: Any, other: Any, leeway: Leeway) -> bool:
    """An argument comes as JSON, so its 19.99 is a column's Decimal, and its text a date."""
    if (first := _time(one)) and (second := _time(other)):
        return _moment(first) == _moment(second)
    if isinstance(one, str) and isinstance(other, str):
        return one == other
    if isinstance(one, float | str) and not isinstance(other, float | str):
        one, other = other, one
    if isinstance(one, Decimal) and isinstance(other, float):
        return one == Decimal(repr(other)) or (one.is_nan() and math.isnan(other))
    if isinstance(one, date | time | UUID | Decimal | PurePath) and isinstance(other, str):
        cls: Any = type(one)
        with contextlib.suppress(ValueError, ArithmeticError):
            return bool(one == getattr(cls, "fromisoformat", cls)(other))
    if leeway.numeric_text and (number := as_number(one)) is not None:
        return number == as_number(other)
    return isinstance(one, str | bytes | Number | UUID) and same(one, other)


def _is_record(value: object) -> bool:
    if isinstance(value, Sequence | Set):
        return is_row(value.__class__) or hasattr(value, "_asdict")
    return value is not None and not isinstance(value, Number | Enum)


def _is_reference(value: object) -> bool:
    """Whether the value could be a record's id."""
    return isinstance(value, str | int | UUID) and not isinstance(value, bool)


def _bare(value: Any) -> Any:
    if hasattr(type(value), "get_secret_value"):
        return value.get_secret_value()
    return value.value if isinstance(value, Enum) else _opened(value)


def _sorted(items: Iterable[Any]) -> list[Any]:
    return sorted_by(lambda item: as_text(encode(_bare(item))), items)


def as_number(value: Any) -> Decimal | None:
    """Text with a leading zero is no number: it is a code, such as a postcode."""
    if isinstance(value, str):
        return Decimal(value) if _NUMBER.fullmatch(value) else None
    if isinstance(value, int):
        return Decimal(value)
    if isinstance(value, float | Decimal) and math.isfinite(value):
        return Decimal(str(value))
    return None


def _time(value: Any) -> date | None:
    if not isinstance(value, str):
        return value if isinstance(value, date) else None
    if not (found := _ISO_TIME.match(value)):
        return None
    try:
        return (datetime if found[1] else date).fromisoformat(value)
    except ValueError:
        return None


def _moment(value: date) -> datetime:
    return value if isinstance(value, datetime) else datetime.combine(value, time())


# --- Values that are not equal ---


def compare(argument: Any, field: Any, leeway: Leeway) -> Match:
    """How near a field comes to an argument. Both are plain data, as in `State.value`."""
    if matches(argument, field, leeway):
        return SAME
    argument, field = _as_in_json(argument), _as_in_json(field)
    if isinstance(argument, Sealed) or isinstance(field, Sealed) or argument is None:
        return UNCLEAR
    if field is None:
        is_empty = argument in ("", [], {}) or (leeway.reformatted and argument == 0)
        return UNCLEAR if is_empty else DIFFERENT
    if isinstance(field, dict):
        return _compare_with_record(argument, field, leeway)
    if isinstance(argument, list | set) and isinstance(field, list | set):
        return _compare_items(argument, field, leeway)
    if isinstance(argument, dict | list | set) or isinstance(field, list | set):
        return UNCLEAR
    return _compare_scalars(argument, field, leeway)


def is_close(one: Decimal, other: Decimal) -> bool:
    """Whether the rounding of a float could be all that parts two numbers."""
    return math.isclose(one, other, rel_tol=1e-14)


def _as_in_json(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    return str(value) if isinstance(value, UUID | PurePath) else value


def _compare_with_record(argument: Any, record: dict[Any, Any], leeway: Leeway) -> Match:
    if isinstance(argument, dict) and argument:
        parts = (
            compare(v, record[k], leeway) if k in record else UNCLEAR for k, v in argument.items()
        )
        return max(TIDIED, *parts)
    if not (_is_reference(argument) and argument and "id" in record):
        return UNCLEAR
    # A tool may know the record by another field: a user by login, or a milestone by its number.
    is_text = isinstance(argument, str)
    names = [item for key, item in record.items() if is_text or is_id_name(key)]
    named = (compare(argument, n, leeway) for n in names if isinstance(n, type(argument)))
    return UNCLEAR if any(match is not DIFFERENT for match in named) else DIFFERENT


def _compare_items(argument: Collection[Any], field: Collection[Any], leeway: Leeway) -> Match:
    if isinstance(field, set):
        sought = [item for item in argument if not is_member(item, field)]
    else:
        sought = surplus(argument, field)
    if len(argument) == len(field):
        in_order = max(compare(*pair, leeway) for pair in zip(argument, field, strict=True))
        if in_order is not DIFFERENT:
            return max(TIDIED, in_order)
        if not sought:
            return TIDIED
    # A tool may add items of its own, but an item that is nowhere has been lost.
    if len(sought) * len(field) > _MAX_PAIRS:
        return UNCLEAR
    lost = any(all(compare(item, other, leeway) is DIFFERENT for other in field) for item in sought)
    return DIFFERENT if lost else UNCLEAR


def _compare_scalars(argument: Any, field: Any, leeway: Leeway) -> Match:
    if (one := _time(argument)) and (other := _time(field)):
        return _compare_times(one, other, leeway)
    if isinstance(argument, str) and isinstance(field, str):
        return _compare_texts(argument.strip(), field.strip(), leeway)
    asked, read = as_number(argument), as_number(field)
    if asked is not None and read is not None:
        return UNCLEAR if isinstance(field, float) and is_close(asked, read) else DIFFERENT
    return DIFFERENT if type(argument) is type(field) else UNCLEAR


def _compare_texts(text: str, stored: str, leeway: Leeway) -> Match:
    if stored in (text, text.lower(), text.upper(), text.title(), text.capitalize()):
        return TIDIED
    if not leeway.reformatted:
        return DIFFERENT
    asked, read = as_number(text), as_number(stored)
    if asked is not None and read is not None:  # A number's sign and point are no punctuation.
        return UNCLEAR if asked == read else DIFFERENT
    letters, stored_letters = (re.sub(r"[\W_]+", "", side.casefold()) for side in (text, stored))
    return UNCLEAR if letters and letters == stored_letters else DIFFERENT


def _compare_times(one: date, other: date, leeway: Leeway) -> Match:
    first, second = _moment(one), _moment(other)
    if (first.utcoffset() is None) != (second.utcoffset() is None):  # Only one names its zone.
        apart = abs(first.replace(tzinfo=None) - second.replace(tzinfo=None))
        return UNCLEAR if apart <= _WIDEST_ZONE or first.date() == second.date() else DIFFERENT
    has_hours = isinstance(one, datetime) and isinstance(other, datetime)
    is_same_day = first.date() == second.date()
    return UNCLEAR if is_same_day and (leeway.reformatted or not has_hours) else DIFFERENT
