"""Looks for a call's arguments in the state that the call left. `reflects` rests on this."""

import functools
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from otel_agent_obs._assessment.likeness import (
    DIFFERENT,
    SAME,
    UNCLEAR,
    Likeness,
    is_applied,
    likeness,
)
from otel_agent_obs._assessment.mismatches import Mismatch
from otel_agent_obs._payload.canonical import encode

# A read that takes one of these is a search: nothing else is fetched by its title.
_SEARCH_TERMS = frozenset({"title", "subject", "summary", "filename"})


@dataclass(frozen=True, slots=True)
class Reflection:
    """How far a state shows the arguments."""

    mismatches: tuple[Mismatch, ...]
    paths: Mapping[str, tuple[str, ...]]  # for each mismatch, the keys that lead to its field
    uncompared: tuple[str, ...]
    shows_all: bool  # and there is at least one
    showed_all: bool  # So did the state before.


class _Within(Enum):
    RECORD = auto()  # in no list
    ADDED_ITEM = auto()
    CHANGED_ITEM = auto()
    CROWD = auto()  # in a list that changed in more than one item, or got shorter


@dataclass(frozen=True, slots=True)
class _Field:
    path: tuple[Any, ...]
    value: Any
    old: Any
    within: _Within


def reflection(
    before: Any, after: Any, arguments: Mapping[str, Any], addressing: Mapping[str, Any]
) -> Reflection:
    """`addressing` has the arguments that `read` takes, and `arguments` has the rest."""
    names = {*map(_spelling, arguments), *map(_spelling, addressing)}
    found = _fields(after, before, names)
    results = {name: _compare(value, found[_spelling(name)]) for name, value in arguments.items()}
    results |= _strays(addressing, found)
    given = {**addressing, **arguments}
    shows_all = bool(arguments) and all(result == SAME for result in results.values())
    wrong = {name: found[_spelling(name)][0] for name in results if results[name] == DIFFERENT}
    return Reflection(
        mismatches=tuple(Mismatch(name, given[name], field.value) for name, field in wrong.items()),
        paths={name: tuple(map(str, field.path)) for name, field in wrong.items()},
        uncompared=tuple(name for name, result in results.items() if result == UNCLEAR),
        shows_all=shows_all,
        showed_all=shows_all and _showed(arguments, _fields(before, after, names)),
    )


def _compare(argument: Any, fields: list[_Field]) -> Likeness:
    if len(fields) != 1 or fields[0].within is _Within.CROWD:
        return UNCLEAR
    [field] = fields
    result = likeness(argument, field.value)
    if result == DIFFERENT and is_applied(argument, field.old, field.value):
        return UNCLEAR
    return result


def _strays(
    addressing: Mapping[str, Any], found: Mapping[str, list[_Field]]
) -> dict[str, Likeness]:
    """The read's own arguments that the changed item contradicts.

    A read that lists or searches may well return an item other than the one that it was asked for.
    """
    strays = {}
    for name, value in addressing.items():
        key = _spelling(name)
        items = [field for field in found[key] if field.within is not _Within.RECORD]
        if key == "id":  # A new item has an id of its own, which is not its parent's.
            items = [field for field in items if field.within is not _Within.ADDED_ITEM]
        if any(likeness(value, field.value) != SAME for field in items):
            strays[name] = _compare(value, found[key]) if key in _SEARCH_TERMS else UNCLEAR
    return strays


def _showed(arguments: Mapping[str, Any], found: Mapping[str, list[_Field]]) -> bool:
    return all(
        any(likeness(value, field.value) == SAME for field in found[_spelling(name)])
        for name, value in arguments.items()
    )


@functools.lru_cache(maxsize=4096)
def _spelling(name: object) -> str:
    """One for `first_name` and `firstName`: a tool often takes one and returns the other."""
    return name.replace("_", "").replace("-", "").casefold() if isinstance(name, str) else ""


def _fields(state: Any, other: Any, names: set[str]) -> dict[str, list[_Field]]:
    """The fields with these names. Of a list, only the items that `other` lacks are looked into."""
    found = defaultdict(list)

    def walk(value: Any, old: Any, path: tuple[Any, ...], within: _Within) -> None:
        if isinstance(value, dict):
            for key, item in value.items():
                was = old.get(key) if isinstance(old, dict) else None
                if (name := _spelling(key)) in names:
                    found[name].append(_Field((*path, key), item, was, within))
                if isinstance(item, dict | list):
                    walk(item, was, (*path, key), within)
        elif isinstance(value, list):
            came, went = _difference(value, old if isinstance(old, list) else [])
            if within is _Within.CROWD or len(came) > 1 or len(went) > 1:
                within = _Within.CROWD
            else:
                within = _Within.CHANGED_ITEM if went else _Within.ADDED_ITEM
            for item in came:
                walk(item, went[0] if len(went) == len(came) == 1 else None, path, within)

    walk(state, other, (), _Within.RECORD)
    return found


def _difference(items: list[Any], old: list[Any]) -> tuple[list[Any], list[Any]]:
    """The items that came and those that went, in whatever order the two lists are."""
    if not old:
        return items, []
    new_keys, old_keys = list(map(encode, items)), list(map(encode, old))
    return _surplus(items, new_keys, old_keys), _surplus(old, old_keys, new_keys)


def _surplus(items: list[Any], keys: list[bytes], others: list[bytes]) -> list[Any]:
    by_key = dict(zip(keys, items, strict=True))
    return [by_key[key] for key in (Counter(keys) - Counter(others)).elements()]
