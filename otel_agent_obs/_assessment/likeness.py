"""Whether a field shows an argument, given that tools store values in forms of their own."""

import math
import re
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from otel_agent_obs._assessment.values import Record, Sealed
from otel_agent_obs._payload.canonical import encode

_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]{1,3})?")
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_MAX_PAIRS = 100_000  # of items to compare; a bulk write to a long list would take minutes
_WIDEST_ZONE = timedelta(hours=14)


class Likeness(IntEnum):
    SAME = 0
    TIDIED = 1  # but for case, surrounding space or order, which many tools put right
    UNCLEAR = 2  # A right write may leave this, and so may a wrong one.
    DIFFERENT = 3


SAME, TIDIED, UNCLEAR, DIFFERENT = Likeness


def likeness(argument: Any, field: Any) -> Likeness:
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
        return len(new) < len(old) and likeness(argument, old) != DIFFERENT
    if new is None or new == "":
        return old is not None and likeness(argument, old) == SAME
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


def _worst(parts: Iterable[Likeness]) -> Likeness:
    return max(parts, default=SAME)


def _of_mappings(argument: dict[Any, Any], field: dict[Any, Any]) -> Likeness:
    kinds = {side.kind for side in (argument, field) if isinstance(side, Record)}
    if not argument and (field or len(kinds) > 1):  # `Paid()` has no fields, nor has `Refunded()`.
        return UNCLEAR
    return _worst(
        likeness(item, field[key]) if key in field else UNCLEAR for key, item in argument.items()
    )


def _of_lists(argument: list[Any], field: list[Any]) -> Likeness:
    if len(argument) == len(field):
        in_order = _worst(map(likeness, argument, field))
        if in_order != DIFFERENT:
            return in_order
        if sorted(map(encode, argument)) == sorted(map(encode, field)):
            return TIDIED
    # Further items may be the tool's way. An item that is nowhere is not.
    held = set(map(encode, field))
    sought = [item for item in argument if encode(item) not in held]
    if len(sought) * len(field) > _MAX_PAIRS:
        return UNCLEAR
    lost = any(all(likeness(item, other) == DIFFERENT for other in field) for item in sought)
    return DIFFERENT if lost else UNCLEAR


def _of_values(argument: Any, field: Any) -> Likeness:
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


def _of_times(one: date, other: date) -> Likeness:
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
