"""A state, which is whatever `read` returns: as plain data, as a copy, and beside another."""

import copy
import dataclasses
import functools
import itertools
import math
import numbers
import pickle
from collections import UserString, defaultdict
from collections.abc import (
    Collection,
    ItemsView,
    Iterator,
    KeysView,
    Mapping,
    Sequence,
    Set,
    ValuesView,
)
from datetime import date, time, timedelta, tzinfo
from enum import Enum
from pathlib import PurePath
from types import (
    BuiltinFunctionType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple, NoReturn, Self
from uuid import UUID

from otel_agent_obs._assessment.mismatches import Description
from otel_agent_obs._assessment.sources import (
    Misuse,
    Rows,
    is_matcher,
    is_response,
    is_row,
    listed,
    opener_of,
    query_runner,
)
from otel_agent_obs._payload.canonical import MAX_DEPTH, attributes_of
from otel_agent_obs._payload.libraries import looked_up
from otel_agent_obs._payload.sharing import FOR_COMPARING, Sharing

ATOMS = frozenset({str, int, bool, bytes, type(None), object})

_IMMUTABLE = (
    *(str, bytes, numbers.Number, Enum, type, range),
    *(date, time, timedelta, tzinfo, UUID, PurePath),
)
_FUNCTIONS = (FunctionType, BuiltinFunctionType, MethodType, ModuleType, functools.partial)
_NO_STATE = dict.fromkeys(
    [("_thread", "lock"), ("_thread", "RLock"), ("asyncio", "Lock"), ("logging", "Logger")], True
)
_CACHES = ("_cache", "_hash")
_POINTER = 8  # bytes
_CONTAINERS = (dict, list, tuple)
_COPY_HOOKS = ("__deepcopy__", "__reduce__", "__reduce_ex__", "__getstate__")


# --- As plain data ---


class ParsedText(NamedTuple):
    """What `read` gives for text that it parsed as JSON. The text may be a file, to be edited."""

    value: Any
    text: str


class State:
    """One reading. `value` has only dicts, lists, sets and immutable values, at any depth."""

    __slots__ = ("given", "live", "text", "unsound", "value")

    def __init__(self, live: Any) -> None:
        self.live = live  # what was read; for a cursor or a query, a list of what it held
        self.given = live  # what a predicate gets
        self.value = live
        self.text: str | None = None  # the JSON that it was parsed from, if it was
        self.unsound: type | None = None  # the type of a part that could not be copied, if any
        if type(live) not in ATOMS:
            walk = _Walk()
            self.value, self.unsound = walk.value(live), walk.unsound

    def differs_from(self, other: "State") -> bool | None:
        """None if they look alike, but one of them has a part that could not be copied."""
        if self.value is not other.value and self.value != other.value:
            return True
        return None if self.unsound or other.unsound else False


def incomparable(cls: type | None) -> Misuse:
    return Misuse(
        f"a {cls and cls.__name__} in the state cannot be copied or compared; "
        "have read return what it holds, as a list, a dict or text"
    )


class Record(dict[str, Any]):
    """The fields of an object. `Paid()` is not `Refunded()`, though their fields are the same."""

    __slots__ = ("kind",)
    kind: type

    def __eq__(self, other: object) -> bool:
        return self.kind is getattr(other, "kind", self.kind) and dict.__eq__(self, other) is True

    def __ne__(self, other: object) -> bool:
        return not self == other


class Defaults(dict[Any, Any]):
    """The entries of a defaultdict. Looking up a key adds an empty one, which is no change."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Defaults):
            return dict.__eq__(self, other) is True
        return self._filled() == other._filled()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def _filled(self) -> dict[Any, Any]:
        return {key: item for key, item in self.items() if item and item != Defaults()}


class Sealed(str):
    """A value that counts in a comparison, but shows only as `<TypeName>`."""

    held: Any

    def __new__(cls, label: str, held: object = None) -> Self:
        sealed = super().__new__(cls, label)
        sealed.held = held
        return sealed

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sealed) and str.__eq__(self, other) and self.held == other.held

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return str.__hash__(self)


def declared_fields(value: Any) -> dict[str, Any] | None:
    """The fields of a dataclass, an attrs class, a pydantic model or a named tuple."""
    cls = type(value)
    if dataclasses.is_dataclass(cls):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(cls)}
    if hasattr(cls, "__attrs_attrs__"):
        return {field.name: getattr(value, field.name) for field in cls.__attrs_attrs__}
    if hasattr(cls, "__pydantic_validator__") and hasattr(cls, "model_fields"):
        return {**_without_caches(cls, vars(value)), **(value.__pydantic_extra__ or {})}
    if isinstance(value, tuple) and hasattr(cls, "_asdict"):
        return dict(cls._asdict(value))
    return None


class _Walk:
    def __init__(self) -> None:
        self.unsound: type | None = None
        self._path: dict[int, int] = {}  # the depth of each container that is open
        self._seen: dict[int, tuple[int, object]] = {}  # Holding an object keeps its id unique.
        self._tangled = False
        self._sharing = Sharing(FOR_COMPARING)

    def value(self, value: Any) -> Any:
        cls = type(value)
        if cls in ATOMS:
            return value
        if cls is float:
            return value if value == value else math.nan  # In a list, this NaN equals itself.
        key = id(value)
        if key in self._path or len(self._path) >= MAX_DEPTH:
            self._tangled = True
            return Sealed("<cycle>", self._path[key]) if key in self._path else self._unknown(cls)
        # A graph has exponentially many paths, so after the first cycle each node is opened once.
        if self._tangled or self._sharing.is_excessive:
            if key in self._seen:
                return Sealed("<repeated>", self._seen[key][0])
            self._seen[key] = len(self._seen), value
        self._path[key], first_step = len(self._path), self._sharing.steps
        try:
            if cls is dict:
                return self._fields(value)
            return self._items(value) if cls is list or cls is tuple else self._opened(value)
        except Exception:  # The value's own code failed, or it cannot be pickled.
            return self._unknown(cls)
        finally:
            del self._path[key]
            self._sharing.walked(value, self._sharing.steps - first_step)

    def _fields(self, fields: Mapping[Any, Any]) -> dict[Any, Any]:
        plain = self.value
        self._sharing.steps += len(fields)
        return {k: v if type(v) in ATOMS else plain(v) for k, v in list(fields.items())}

    def _items(self, items: Collection[Any]) -> list[Any]:
        plain, items = self.value, list(items)
        self._sharing.steps += len(items)
        return [item if type(item) in ATOMS else plain(item) for item in items]

    def _opened(self, value: Any) -> Any:
        cls: type = type(value)
        if opener := opener_of(cls):
            return self.value(opener(value))
        if is_matcher(value):
            return Description(repr(value))
        if isinstance(value, _IMMUTABLE):
            return value if value == value else math.nan
        if hasattr(cls, "get_secret_value"):
            return _sealed(cls, self.value(value.get_secret_value()))
        if (fields := declared_fields(value)) is not None:
            return self._fields(fields) if isinstance(value, tuple) else self._record(cls, fields)
        if isinstance(value, bytearray | memoryview | UserString):
            return str(value) if isinstance(value, UserString) else bytes(value)
        if isinstance(value, Mapping):
            fields = self._fields(dict(listed(value.items())))
            return Defaults(fields) if isinstance(value, defaultdict) else fields
        if _is_set_of_atoms(value):
            return set(value)
        if isinstance(value, Set):
            return _unordered(self._items(value))
        if isinstance(value, Sequence | ValuesView):
            return self._items(listed(value))
        return self._object(value)

    def _object(self, value: object) -> Any:
        cls: type = type(value)
        if isinstance(value, _FUNCTIONS) or looked_up(_NO_STATE, cls):
            return _sealed(cls, getattr(value, "__qualname__", None))
        if isinstance(value, Iterator):  # It may be the host's, so it must not be used up.
            return self._unknown(cls)
        if callable(value) or not _is_all_attributes(cls):
            return _sealed(cls, pickle.dumps(value))
        return self._record(cls, _without_caches(cls, attributes_of(value)))

    def _record(self, cls: type, fields: dict[str, Any]) -> Record:
        record = Record(self._fields(fields))
        record.kind = cls
        # Behind a private name, another object is machinery, which may hold a client's keys.
        for name, item in record.items():
            if type(item) is Record and name.startswith("_") and not declared_fields(fields[name]):
                record[name] = _sealed(item.kind, item)
        return record

    def _unknown(self, cls: type) -> Sealed:
        self.unsound = self.unsound or cls
        return _sealed(cls, None)


def _sealed(cls: type, held: object) -> Sealed:
    return Sealed(f"<{cls.__name__}>", held)


def _is_set_of_atoms(value: Any) -> bool:
    """Such a set is copied in one step. One that grows by members takes up to twice the room."""
    return type(value) is set and ATOMS.issuperset(map(type, value))


def _unordered(members: list[Any]) -> set[Any] | list[Any]:
    try:
        return set(members)
    except TypeError:
        return sorted(members, key=repr)


def _without_caches(cls: type, attributes: Mapping[str, Any]) -> dict[str, Any]:
    """A cache fills when the object is merely looked at, which is no change of state."""
    return {
        name: item
        for name, item in attributes.items()
        if name not in _CACHES
        and not isinstance(getattr(cls, name, None), functools.cached_property)
    }


@functools.lru_cache(maxsize=1024)
def _is_all_attributes(cls: type) -> bool:
    """Whether attributes are all that an instance holds. A type written in C may hold more."""
    declared = [vars(base)["__slots__"] for base in cls.__mro__ if "__slots__" in vars(base)]
    slots = sum(1 if isinstance(names, str) else len(names) for names in declared)
    room = object.__basicsize__ + _POINTER * (slots + 2)  # the two: `__dict__` and weak references
    return bool(declared or cls.__dictoffset__) and cls.__basicsize__ <= room


# --- Beside another ---


def same(one: Any, other: Any) -> bool:
    """Equality, extended to objects that define none, and to arrays, data frames and rows."""
    if type(one) in ATOMS and type(other) in ATOMS:
        return bool(one == other)
    return _same(one, other, set())


def _same(one: Any, other: Any, compared: set[tuple[int, int]]) -> bool:
    if one is other:
        return True
    cls: type = type(one)
    if opener_of(cls):
        return _same_value(one, other)
    if opener_of(other.__class__):
        return _same_value(other, one)
    # A container's own `==` would take two Django rows with the same primary key for equal.
    if not (cls in _CONTAINERS and other.__class__ is cls) and _equal(one, other):
        return True
    if other.__class__ is not cls or cls in ATOMS:
        return False
    # This pair is being compared already, on a cycle or by another path.
    if (id(one), id(other)) in compared:
        return True
    compared.add((id(one), id(other)))
    return _same_parts(one, other, compared)


def _same_parts(one: Any, other: Any, compared: set[tuple[int, int]]) -> bool:
    cls = type(one)
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(_same, one, other, itertools.repeat(compared)))
    if not isinstance(one, dict):
        if defines(cls, "__eq__") and not _has_generated_equality(cls):
            return _equal(one != one, True) and _equal(other != other, True)  # both NaN
        one, other = attributes_of(one), attributes_of(other)
        if not one:
            return False
    return one.keys() == other.keys() and all(_same(one[k], other[k], compared) for k in one)


def _same_value(opened: Any, other: Any) -> bool:
    cls: type = type(opened)
    if is_row(cls) and isinstance(other, tuple):
        return same(tuple(opened), other)
    if opener_of(other.__class__):
        state, wanted = State(opened), State(other)
        # The rows of two tables may well have the same columns.
        is_other_table = isinstance(state.value, dict) and not (
            isinstance(other, cls) or isinstance(opened, type(other)) or is_row(cls)
        )
        return not is_other_table and state.differs_from(wanted) is False
    value = State(opened).value
    # `other` may have an `==` of its own, as `pytest.approx` has.
    return _equal(value, other) or _equal(value, State(other).value)


def _equal(one: Any, other: Any) -> bool:
    try:
        return one is other or bool(one == other)
    except Exception:  # Arrays have no truth value, and cyclic lists overflow the stack.
        return False


def _has_generated_equality(cls: type) -> bool:
    return dataclasses.is_dataclass(cls) or hasattr(cls, "__attrs_attrs__")


def defines(cls: type, *methods: str) -> bool:
    return any(method in vars(base) for base in cls.__mro__[:-1] for method in methods)


# --- As a copy that keeps its types ---


class _Attributes(SimpleNamespace):
    """Stands for an object with a finaliser, whose copy would close what the two of them share."""


class _Unreadable:
    """Stands for an iterator. A shared one would be used up, and would then seem empty."""

    def __init__(self, cls: type) -> None:
        self._cls = cls

    def _refuse(self, *_: object) -> NoReturn:
        raise incomparable(self._cls)

    __iter__ = __next__ = __len__ = __eq__ = __ne__ = __getattr__ = _refuse


def copy_of(state: Any) -> Any:
    """A deep copy, in which only what cannot be copied (rows, locks, connections) is shared."""
    return _copy(state, {})


def _copy(value: Any, copies: dict[int, Any]) -> Any:
    cls: type = type(value)
    if cls in ATOMS or cls is float or isinstance(value, Enum):
        return value
    if id(value) in copies:
        return copies[id(value)]
    # A view may make each item anew, and an item that was freed would pass its id to the next.
    copies.setdefault(id(copies), []).append(value)
    if cls is dict:
        fields: dict[Any, Any] = copies.setdefault(id(value), {})
        fields.update((key, _copy(item, copies)) for key, item in list(value.items()))
        return fields
    if cls is list or cls is Rows:
        items: list[Any] = copies.setdefault(id(value), cls())
        items.extend(_copy(item, copies) for item in list(value))
        return items
    if _is_set_of_atoms(value):
        return set(value)
    if cls is tuple:
        return copies.setdefault(id(value), tuple(_copy(item, copies) for item in value))
    # A view would go on showing the live mapping.
    if cls is MappingProxyType:
        return MappingProxyType({key: _copy(item, copies) for key, item in value.items()})
    if isinstance(value, KeysView):
        return dict.fromkeys(value).keys()
    if isinstance(value, ItemsView):
        return {key: _copy(item, copies) for key, item in value}.items()
    if isinstance(value, ValuesView):
        return [_copy(item, copies) for item in value]
    return _copy_foreign(value, copies)


def _copy_foreign(value: Any, copies: dict[int, Any]) -> Any:
    cls: type = type(value)
    if run := query_runner(cls):  # A copy of a query would show the state after the action.
        return run(value)
    if is_response(value):
        return value
    if hasattr(cls, "refresh_from_db"):  # Django's own copy needs the model's app to be installed.
        twin: Any = copies.setdefault(id(value), object.__new__(cls))
        vars(twin).update(_copy(vars(value), copies))
        return twin
    if opener_of(cls):
        return _copy_by_its_own_means(value)
    return _Unreadable(cls) if isinstance(value, Iterator) else _copy_object(value, copies)


def _copy_by_its_own_means(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except TypeError:  # A driver's row, which nothing can change.
        return value


def _copy_object(value: Any, copies: dict[int, Any]) -> Any:
    cls, attributes = type(value), attributes_of(value)
    try:
        if hasattr(cls, "__del__"):
            twin = _Attributes() if attributes else value
        elif isinstance(value, dict | list | set) or defines(cls, *_COPY_HOOKS) or not attributes:
            return copy.deepcopy(value)
        else:
            twin = copy.copy(value)
    except Exception:  # Some part cannot be copied. Copy around it.
        if isinstance(value, dict | list):
            return _copy(dict(value) if isinstance(value, dict) else list(value), {})
        try:
            twin = copy.copy(value)
        except Exception:
            return value
    copies[id(value)] = twin
    if twin is not value:
        for name, item in attributes.items():
            object.__setattr__(twin, name, _copy(item, copies))
    return twin
