"""Any value as compact, key-sorted UTF-8 JSON, without calling `repr` or consuming an iterator."""

import contextlib
import dataclasses
import functools
import hashlib
import heapq
import json
import math
import pickle
import re
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Callable, Iterable, Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import accumulate, islice
from pathlib import PurePath
from types import MappingProxyType, ModuleType
from typing import Any
from uuid import UUID

import orjson

from otel_agent_obs._payload.libraries import TABLES, Opener, data_opener, looked_up, numbers_of
from otel_agent_obs._payload.plain import plain_size
from otel_agent_obs._payload.sharing import FOR_SHOWING, SMALL, Sharing

MAX_DEPTH = 100
TOO_DEEP = "<too deep>"
_MAX_ARRAY = 10_000  # numbers; a larger array stands as its digest, as bytes do
_RUN = 500  # items that are sorted or encoded at a time
_SUSPECT_VISITS = 8  # Fewer, and an object that is merely shared would often pay for a trial.

# orjson leaves a dataclass's fields unsorted, so those go through `_opened` as well.
_OPTIONS = orjson.OPT_SORT_KEYS | orjson.OPT_PASSTHROUGH_DATACLASS
_REFUSALS = (orjson.JSONEncodeError, RuntimeError)  # too deep, or changed by another thread
_MAX_NESTING = 254  # the most levels that a C encoder or decoder is ever given
_ATOMS = frozenset({str, int, float, bool, type(None)})
_BRACKETS = re.compile(r""""(?:[^"\\]++|\\.)*+"?|([\[\]{}])""", re.DOTALL)  # outside strings
_STEPS = {"": 0, "[": 1, "{": 1, "]": -1, "}": -1}


def encode(value: object) -> bytes:
    """Containers, arrays, dataclasses and pydantic models are opened; the rest is `<TypeName>`."""
    try:
        return _dumps(value, _opened, _OPTIONS)
    except _REFUSALS as error:
        return _encode_awkward(value, _opened, error)


def encode_state(value: object) -> bytes:
    """As `encode`, but data frames and plain objects are opened too: they are the state."""
    try:
        return _dumps(value, _opened_state, _OPTIONS)
    except _REFUSALS as error:
        return _encode_awkward(value, _opened_state, error)


def is_within(value: object, limit: int) -> bool:
    """Whether it is plain JSON, with whole characters and modest integers, of `limit` bytes."""
    try:
        return len(_dumps(value, None, orjson.OPT_STRICT_INTEGER)) <= limit
    except _REFUSALS:
        return False


def decode(data: bytes) -> Any:
    """Read what `encode` made. JSON from anywhere else goes through `parsed`."""
    # orjson is faster, but rounds integers beyond 64 bits.
    return orjson.loads(data) if len(data) > 65_536 else json.loads(data)


def parsed(text: str) -> Any:
    """The object or array that a string holds as JSON, else None."""
    if not text.lstrip().startswith(("{", "[")) or _nests_too_deep(text):
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def as_text(data: bytes) -> str:
    """An encoded string without its quotes; any other value as JSON."""
    return str(orjson.loads(data)) if data.startswith(b'"') else data.decode()


def sorted_by(key: Callable[[Any], str], items: Iterable[Any]) -> list[Any]:
    """As `sorted`, in runs. The keys of all the items at once would far outweigh short items."""
    return list(heapq.merge(*(sorted(run, key=key) for run in _runs(items)), key=key))


def well_formed(text: str) -> str:
    """Replace half a surrogate pair, which neither JSON nor protobuf can carry."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def attributes_of(value: object) -> dict[str, Any]:
    """What a plain object holds, in its `__dict__` and its slots. No property runs."""
    if isinstance(value, type | ModuleType | Iterator) or callable(value):
        return {}
    state = object.__getstate__(value)
    parts = state if isinstance(state, tuple) else (state,)
    return {name: item for part in parts if isinstance(part, dict) for name, item in part.items()}


def _nests_too_deep(text: str) -> bool:
    """Python's decoder overflows the stack on such text, if the host raised the recursion limit."""
    if text.count("[") + text.count("{") <= _MAX_NESTING:
        return False
    return max(accumulate(map(_STEPS.__getitem__, _BRACKETS.findall(text)))) > _MAX_NESTING


def _encode_awkward(value: object, opened: Opener, error: Exception) -> bytes:
    if "key" in str(error):  # Keys that are numbers are common, and orjson can take them.
        with contextlib.suppress(*_REFUSALS):
            return _dumps(value, opened, _OPTIONS | orjson.OPT_NON_STR_KEYS)
    return orjson.dumps(_Repair(opened).value(value), option=_OPTIONS)


def _dumps(value: object, opened: Opener | None, options: int) -> bytes:
    """The only way in which a host's value reaches orjson.

    orjson does not count tuples towards its limit on depth, and corrupts memory when they nest
    about a thousand deep. It also writes a shared part out each time. So the value is walked first.
    """
    if type(value) in _ATOMS:
        return orjson.dumps(value, None, options)
    default = None
    if (size := plain_size(value)) is None:
        precheck = _Precheck(opened)
        size, default = precheck.size_of((value,), _MAX_NESTING), precheck.open
    return orjson.dumps(
        _in_runs(value, default, options) if size > _RUN else value, default, options
    )


def _in_runs(value: Any, default: Opener | None, options: int) -> Any:
    """The value with its long collections encoded: orjson reserves 200 bytes or more an item."""
    cls = type(value)
    runs: Iterator[Any]
    if issubclass(cls, dict):
        pairs = list(dict.items(value))
        if len(pairs) <= _RUN:
            return {key: _in_runs(item, default, options) for key, item in pairs}
        if not all(type(key) in (str, int) for key, _ in pairs):
            return value  # Only orjson knows how such keys sort.
        form, runs = b"{%b}", map(dict, _runs(sorted_by(lambda pair: str(pair[0]), pairs)))
    elif cls is list and len(value) > _RUN:
        form, runs = b"[%b]", _runs(value)
    else:
        return value
    return orjson.Fragment(form % b",".join(orjson.dumps(r, default, options)[1:-1] for r in runs))


def _runs(items: Iterable[Any]) -> Iterator[list[Any]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, _RUN)), [])


class _Precheck:
    """Raises `RecursionError` if a value is too deep, cyclic or too repetitive for orjson."""

    __slots__ = ("_levels_left", "_opened", "_sharing", "_sizes", "_visits")

    def __init__(self, opened: Opener | None) -> None:
        self._opened = opened
        self._sharing = Sharing(FOR_SHOWING)
        # By id, for each object that orjson will ask us to open.
        self._levels_left: dict[int, int] = {}
        self._visits: dict[int, int] = {}
        self._sizes: dict[int, int] = {}

    def size_of(self, items: Iterable[Any], levels: int) -> int:
        """Walk the containers among `items`, and count the items inside them."""
        if levels < 0:
            raise RecursionError
        total = 0
        for item in items:
            if (cls := type(item)) in _ATOMS:
                continue
            if cls is dict:
                size = len(item) + self.size_of(item.values(), levels - 1)
            elif cls is list or cls is tuple:
                size = len(item) + self.size_of(item, levels - 1)
            elif issubclass(cls, dict):  # orjson reads past whatever methods a subclass has.
                size = dict.__len__(item) + self.size_of(dict.values(item), levels - 1)
            elif issubclass(cls, list):
                size = list.__len__(item) + self.size_of(list.__iter__(item), levels - 1)
            else:
                self._levels_left[id(item)] = min(levels, self._levels_left.get(id(item), levels))
                size = self.size_of((item.value,), levels - 1) if issubclass(cls, Enum) else 0
            if size > SMALL:
                self._walked(item, size)
            total += size
        return total

    def open(self, value: object) -> Any:
        """orjson would go round a cycle a hundred times, so an object that recurs is examined."""
        if self._opened is None:
            raise TypeError
        key = id(value)
        self._visits[key] = visits = self._visits.get(key, 0) + 1
        if visits == _SUSPECT_VISITS:
            trial = _Repair(self._opened)
            trial.value(value)
            if trial.met_cycle or trial.sharing.is_excessive:
                raise RecursionError
            self._sizes[key] = trial.sharing.steps
        elif visits > _SUSPECT_VISITS:
            self._walked(value, self._sizes[key])
        inside = self._opened(value)
        self.size_of((inside,), self._levels_left[key])
        return inside

    def _walked(self, part: object, size: int) -> None:
        self._sharing.walked(part, size)
        if self._sharing.is_excessive:
            raise RecursionError


def _opened(value: Any) -> Any:
    cls: type = type(value)
    return _opener(cls)(value)


def _opened_state(value: Any) -> Any:
    cls: type = type(value)
    opener = data_opener(cls) or _opener(cls)
    # pydantic's secret types are plain objects that exist in order not to be shown.
    if opener is _opaque and not hasattr(cls, "get_secret_value"):
        fields = attributes_of(value)
        # Behind a private name, another plain object is machinery: an ORM's session, for one.
        for name, item in fields.items():
            if name.startswith("_") and attributes_of(item) and _opener(item.__class__) is _opaque:
                fields[name] = _opaque(item)
        return fields or _opaque(value)
    return opener(value)


def _sorted_atoms(value: set[Any]) -> Any:
    """Sort a set of plain values. Any other member raises, and `_Repair` then takes the set."""
    # The keys are text, which sorts as its UTF-8 does: each of orjson's results takes up 4 KB.
    members = sorted_by(lambda item: _dumps(item, None, _OPTIONS).decode(), value)
    return _in_runs(members, None, _OPTIONS)


def _array(array: Any) -> Any:
    if array.size <= _MAX_ARRAY or array.dtype.hasobject:
        return numbers_of(array)
    return _stand_in(array.shape, array.dtype.name, array.tobytes())


def _table(table: Any) -> str:
    """Its rows are not shown, yet two calls with different tables must not pass for repeats."""
    # Equal tables may be pickled differently, but opening a large one would take seconds.
    is_small = math.prod(table.shape) <= _MAX_ARRAY
    data = encode_state(table) if is_small else pickle.dumps(table)
    return _stand_in(table.shape, type(table).__name__, data)


def _stand_in(shape: tuple[int, ...], kind: str, data: bytes) -> str:
    return f"<{'x'.join(map(str, shape))} {kind} {hashlib.sha256(data).hexdigest()[:16]}>"


def _opaque(value: object) -> str:
    return f"<{type(value).__name__}>"


@functools.lru_cache(maxsize=1024)
def _opener(cls: type) -> Opener:
    """How to open one level of a type that orjson does not know."""
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls)]
        return lambda value: {name: getattr(value, name) for name in names}
    if hasattr(cls, "__pydantic_validator__") and hasattr(cls, "model_fields"):
        # Not model_dump(), which runs the model's serialisers and drains its iterators.
        return lambda value: {**value.__dict__, **(value.__pydantic_extra__ or {})}
    if data_opener(cls) is numbers_of:
        return _array
    if looked_up(TABLES, cls):
        return _table
    if issubclass(cls, tuple) and hasattr(cls, "_asdict"):
        return lambda value: value._asdict()
    # Only containers known to be in memory: reading another Mapping may load a file or a table.
    is_row = looked_up({("sqlite3", "Row"): True}, cls)
    if is_row or issubclass(cls, MappingProxyType | UserDict | ChainMap):
        return dict
    if issubclass(cls, tuple | deque | UserList):
        return list
    if issubclass(cls, set | frozenset):
        return _sorted_atoms
    if issubclass(cls, bytes | bytearray):
        return lambda value: f"<{len(value)} bytes {hashlib.sha256(value).hexdigest()[:16]}>"
    if issubclass(cls, Decimal | PurePath | timedelta | UUID):
        return str
    if issubclass(cls, date | time):
        return lambda value: value.isoformat()
    if issubclass(cls, Enum):
        return lambda value: value.value
    return float if issubclass(cls, float) else _opaque


class _Repair:
    """The slow way, for what orjson refuses: cycles, depth, surrogates, odd keys, huge integers."""

    def __init__(self, opened: Opener) -> None:
        self._opened = opened
        self._path: set[int] = set()
        self._seen: dict[int, object] = {}  # Holding the objects keeps their ids in use.
        self._tangled = False  # by a cycle, or by depth alone
        self.met_cycle = False
        self.sharing = Sharing(FOR_SHOWING)

    def value(self, value: Any) -> Any:
        cls, first_step = type(value), self.sharing.steps
        self.sharing.steps += 1
        if value is None or cls in (bool, float):
            return value
        if id(value) in self._path or len(self._path) >= MAX_DEPTH:
            self._tangled = True
            self.met_cycle |= id(value) in self._path
            return "<cycle>" if id(value) in self._path else TOO_DEEP
        if not issubclass(cls, str | int):
            # A graph has exponentially many paths. In a tangled one, no part is opened twice.
            if (self._tangled or self.sharing.is_excessive) and id(value) in self._seen:
                return "<repeated>"
            self._seen[id(value)] = value
        self._path.add(id(value))
        try:
            if issubclass(cls, str):
                return well_formed(str.__str__(value))
            if issubclass(cls, int):
                # No reader takes a number beyond the range of a double.
                return orjson.Fragment(b"%d" % value) if abs(value) < 1e308 else _opaque(value)
            if issubclass(cls, dict):
                return {self._key(key): self.value(item) for key, item in list(value.items())}
            if issubclass(cls, list):
                return [self.value(item) for item in list(value)]
            if issubclass(cls, set | frozenset):
                members = [self.value(item) for item in list(value)]
                return sorted(members, key=lambda each: orjson.dumps(each, None, _OPTIONS).decode())
            return self.value(self._opened(value))
        except Exception:  # The value's own code failed, or the stack is nearly full.
            return _opaque(value)
        finally:
            self._path.discard(id(value))
            self.sharing.walked(value, self.sharing.steps - first_step)

    def _key(self, key: object) -> str:
        return as_text(orjson.dumps(self.value(key)))
