"""The gate's own digest of a call's arguments: lossless, and the same in every process.

Approvals and unsettled calls in existing stores are found by it, so the encoding cannot change.
"""

import copy
import dataclasses
import hashlib
import inspect
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import cached_property, partial
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType
from typing import Any
from uuid import UUID

from otel_agent_obs._payload.sharing import FOR_COMPARING, Sharing
from otel_agent_obs._runtime.functions import qualified_name


class Unfreezable(Exception):
    """Its one argument is the name of the argument that cannot be copied or encoded."""

    def explanation(self) -> str:
        is_deep = isinstance(self.__cause__, RecursionError)
        why = ", since it is nested too deeply or holds itself, or is too repetitive"
        return (
            f"Its argument {self.args[0]!r} cannot be copied and encoded{why if is_deep else ''}; "
            "if it is not input, name it in Gate(ignore=)"
        )


def private_copies(arguments: Mapping[str, Any], uncopied: Collection[object]) -> dict[str, Any]:
    copies = {}
    for name, value in arguments.items():
        try:
            copies[name] = copy.deepcopy(value, {id(kept): kept for kept in uncopied})
        except Exception as error:
            raise Unfreezable(name) from error
    return copies


def digest_of(arguments: Mapping[str, Any]) -> str:
    members = {}
    for name, value in arguments.items():
        try:
            members[name] = (
                f"{json.dumps(name)}: {json.dumps(_encode(Sharing(FOR_COMPARING), value))}"
            )
        except Exception as error:  # A cycle or a great depth ends here too, as a RecursionError.
            raise Unfreezable(name) from error
    text = "{" + ", ".join(members[name] for name in sorted(members)) + "}"
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


def alike(one: object, other: object) -> bool:
    """Whether two values would have the same digest."""
    try:
        return one is other or digest_of({"": one}) == digest_of({"": other})
    except Unfreezable:
        return False


def _encode(sharing: Sharing, value: Any) -> Any:
    first_step = sharing.steps
    sharing.steps += 1
    encoded = _tagged(value, partial(_encode, sharing))
    sharing.walked(value, sharing.steps - first_step)
    if sharing.is_excessive:
        raise RecursionError
    return encoded


def _tagged(value: Any, encode: Callable[[Any], Any]) -> Any:
    """A JSON value. All but None and booleans start with their type, so no two can collide."""
    kind = type(value)
    if value is None or kind is bool:
        return value
    if kind is str:
        # JSON alone would spell a character and its two surrogate halves alike.
        return ["str", value.encode(errors="surrogatepass").hex()]
    if kind is int:
        return ["int", hex(value)]
    if kind is float:
        return ["float", value.hex()]
    if kind in (bytes, bytearray):
        return [kind.__name__, value.hex()]
    if kind in (list, tuple):
        return [kind.__name__, list(map(encode, value))]
    if kind in (set, frozenset):
        return [kind.__name__, sorted(map(encode, value), key=json.dumps)]
    if kind is dict:
        # A model that repeats a call may order the keys differently. It is the same call.
        pairs = ([encode(key), encode(item)] for key, item in value.items())
        return ["dict", sorted(pairs, key=lambda pair: json.dumps(pair[0]))]
    if kind in (Decimal, Fraction, UUID, date):
        return [kind.__name__, str(value)]
    if kind in (datetime, time):
        return [kind.__name__, value.isoformat(), value.fold, getattr(value.tzinfo, "key", None)]
    if kind is timedelta:
        return ["timedelta", value.days, value.seconds, value.microseconds]
    if isinstance(value, PurePath):
        return ["path", kind.__name__, str(value)]
    if isinstance(value, type):
        return ["type", qualified_name(value)]
    return ["object", qualified_name(kind), encode(_state_of(value))]


def _state_of(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.name, value.value  # The members that `_missing_` makes may share a name.
    if isinstance(value, Iterator | FunctionType | BuiltinFunctionType):
        raise TypeError(f"a {type(value).__name__} has no fixed value")
    if hasattr(type(value), "__pydantic_fields_set__"):
        # Not model_dump(), which stars out secrets and drops excluded fields. Which fields were
        # set counts, because `exclude_unset` makes "clear this" and "leave this" of one value.
        fields = {name: vars(value)[name] for name in type(value).model_fields}
        return fields, value.model_fields_set, value.model_extra, value.__pydantic_private__
    if dataclasses.is_dataclass(value) and not isinstance(value, list | dict | set):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return (_uncached(value, getattr(value, "__dict__", None)) or {}) | fields
    # What `copy` and `pickle` would rebuild the object from. A live resource refuses.
    recipe = value.__reduce_ex__(4)
    if isinstance(recipe, str):
        return recipe
    build, *parts = recipe
    if len(parts) > 1:
        parts[1] = _uncached(value, parts[1])
    return [qualified_name(build), *(list(p) if isinstance(p, Iterator) else p for p in parts)]


def _uncached(value: object, state: Any) -> Any:
    """An object's state, as `pickle` would have had it before any cached property was read."""
    cached = {
        name
        for name in getattr(value, "__dict__", ())
        if isinstance(inspect.getattr_static(type(value), name, None), cached_property)
    }
    if not cached:
        return state

    def without_cached(part: Any) -> Any:
        if type(part) is not dict:
            return part
        return {name: item for name, item in part.items() if name not in cached} or None

    # With slots as well as a `__dict__`, the state is a pair.
    return tuple(map(without_cached, state)) if type(state) is tuple else without_cached(state)
