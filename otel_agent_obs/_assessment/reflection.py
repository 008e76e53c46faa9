"""How far the state that a call left shows the call's arguments. `reflects` rests on this."""

import functools
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any
from uuid import UUID

from otel_agent_obs._assessment.matching import (
    DIFFERENT,
    SAME,
    TIDIED,
    UNCLEAR,
    Match,
    compare,
    is_applied,
)
from otel_agent_obs._assessment.mismatches import Mismatch
from otel_agent_obs._payload.canonical import encode


class Within(IntEnum):
    """From the surest place to the least sure. What lies deeper is no surer than its container."""

    RECORD = 0  # in no collection
    NEW_ITEM = 1
    NAMED_ITEM = 2  # an item that changed, and that an argument singles out
    SOME_ITEM = 3  # an item that changed, and may not be the one that was meant
    CROWD = 4  # a list in which several items changed


@dataclass(frozen=True, slots=True)
class Field:
    path: tuple[Any, ...]
    value: Any
    old: Any  # what the other state has in its place, or None
    within: Within


@functools.lru_cache(maxsize=4096)
def spelling(name: object) -> str:
    """One for `first_name` and `firstName`: a tool often takes one and returns the other."""
    return name.replace("_", "").replace("-", "").casefold() if isinstance(name, str) else ""


def is_id_name(name: str) -> bool:
    return spelling(name).endswith(("id", "ids", "key", "number"))


class Search:
    """The fields of `state` that are named as the arguments are.

    Of a list, only the items that `other` lacks are looked into. If the two states are equal, that
    leaves the item whose `id` is the argument of that name.
    """

    def __init__(self, state: Any, other: Any, arguments: Mapping[str, Any]) -> None:
        self._arguments = {spelling(name): value for name, value in arguments.items()}
        self._keys = {
            str(value)
            for name, value in self._arguments.items()
            if is_id_name(name) and isinstance(value, str | int | UUID)
        }
        self._by_id = "id" in self._arguments and state == other
        self._found: dict[str, list[Field]] = defaultdict(list)
        self._walk(state, other, (), Within.RECORD)

    def __getitem__(self, name: str) -> list[Field]:
        return self._found[spelling(name)]

    def _walk(self, value: Any, old: Any, path: tuple[Any, ...], within: Within) -> None:
        if isinstance(value, dict):
            self._walk_record(value, old if isinstance(old, dict) else {}, path, within)
        elif isinstance(value, list):
            self._walk_list(value, old if isinstance(old, list) else [], path, within)

    def _walk_record(
        self, record: dict[Any, Any], old: dict[Any, Any], path: tuple[Any, ...], within: Within
    ) -> None:
        for key, item in record.items():
            if (name := spelling(key)) in self._arguments:
                self._found[name].append(Field((*path, key), item, old.get(key), within))
            if isinstance(item, dict | list):
                # A mapping by id is a collection too.
                is_another = key in old and _is_id(key) and str(key) not in self._keys
                place = Within.SOME_ITEM if is_another else within
                self._walk(item, old.get(key), (*path, key), max(within, place))

    def _walk_list(
        self, items: list[Any], old: list[Any], path: tuple[Any, ...], within: Within
    ) -> None:
        if self._by_id:
            came = went = [item for item in items if _id_of(item) == str(self._arguments["id"])]
        else:
            came, went = _difference(items, old)
        place = self._place(came, went, old)
        was = went[0] if place in (Within.NAMED_ITEM, Within.SOME_ITEM) else None
        for item in came:
            self._walk(item, was, path, max(within, place))

    def _place(self, came: list[Any], went: list[Any], old: list[Any]) -> Within:
        if len(came) != 1 or len(went) > 1:
            return Within.CROWD
        if not went:
            return Within.NEW_ITEM
        [item], [was] = came, went
        if len(old) == 1 or self._singles_out(item, was, old):
            return Within.NAMED_ITEM
        # On a full page, a new item pushes an old one off.
        ids = _id_of(item), _id_of(was)
        return Within.NEW_ITEM if all(ids) and ids[0] != ids[1] else Within.SOME_ITEM

    def _singles_out(self, item: Any, was: Any, old: list[Any]) -> bool:
        """Whether the item has kept a field, named as an argument is, that no other item shares."""
        if not (isinstance(item, dict) and isinstance(was, dict)):
            return False
        kept = (
            k for k in item if spelling(k) in self._arguments and k in was and was[k] == item[k]
        )
        records = [record for record in old if isinstance(record, dict)]
        return any(sum(record.get(k) == item[k] for record in records) == 1 for k in kept)


def _is_id(key: object) -> bool:
    return not isinstance(key, str) or not spelling(key).isalpha()


def _id_of(item: Any) -> str | None:
    return str(item["id"]) if isinstance(item, dict) and "id" in item else None


def _difference(items: list[Any], old: list[Any]) -> tuple[list[Any], list[Any]]:
    """The items that came and those that went, in whatever order the two lists are."""
    if not old:
        return items, []
    new_keys, old_keys = list(map(encode, items)), list(map(encode, old))
    return _surplus(items, new_keys, old_keys), _surplus(old, old_keys, new_keys)


def _surplus(items: list[Any], keys: list[bytes], others: list[bytes]) -> list[Any]:
    by_key = dict(zip(keys, items, strict=True))
    return [by_key[key] for key in (Counter(keys) - Counter(others)).elements()]


# A read that takes one of these is a search: nothing is fetched by its title.
_SEARCH_TERMS = frozenset({"title", "subject", "summary", "filename"})


@dataclass(frozen=True, slots=True)
class Reflection:
    mismatches: tuple[Mismatch, ...]
    paths: Mapping[str, tuple[str, ...]]  # for each mismatch, the keys that lead to its field
    uncompared: tuple[str, ...]
    shows_all: bool  # and there is at least one
    showed_all: bool  # So did the state before.


def reflection(
    before: Any, after: Any, arguments: Mapping[str, Any], addressing: Mapping[str, Any]
) -> Reflection:
    """`addressing` has the arguments that `read` takes, and `arguments` has the rest."""
    given = {**addressing, **arguments}
    found = Search(after, before, given)
    results = {name: _compare(value, found[name]) for name, value in arguments.items()}
    # A tool may tidy what it writes. If it has written nothing, a new case or order was lost.
    wrote = UNCLEAR in results.values() or any(f.value != f.old for n in results for f in found[n])
    tidied = UNCLEAR if wrote else DIFFERENT
    results = {name: tidied if result == TIDIED else result for name, result in results.items()}
    results |= _strays(addressing, found)
    wrong = {name: found[name][0] for name, result in results.items() if result == DIFFERENT}
    shows_all = bool(arguments) and all(result == SAME for result in results.values())
    return Reflection(
        mismatches=tuple(Mismatch(name, given[name], field.value) for name, field in wrong.items()),
        paths={name: tuple(map(str, field.path)) for name, field in wrong.items()},
        uncompared=tuple(name for name, result in results.items() if result in (TIDIED, UNCLEAR)),
        shows_all=shows_all,
        showed_all=shows_all and _shows(arguments, Search(before, after, given)),
    )


def _compare(argument: Any, fields: list[Field]) -> Match:
    if len(fields) != 1 or fields[0].within is Within.CROWD:
        return UNCLEAR
    [field] = fields
    result = compare(argument, field.value)
    if result == SAME and field.within is Within.SOME_ITEM:
        return UNCLEAR
    if result == DIFFERENT and is_applied(argument, field.old, field.value):
        return UNCLEAR
    return result


def _strays(addressing: Mapping[str, Any], found: Search) -> dict[str, Match]:
    """The read's own arguments that the changed item contradicts.

    A read that lists or searches may well return an item other than the one that it was asked for.
    """
    strays = {}
    for name, value in addressing.items():
        # A new item has an id of its own, which is not that of its parent.
        exempt = Within.NEW_ITEM if spelling(name) == "id" else Within.RECORD
        if any(f.within > exempt and compare(value, f.value) != SAME for f in found[name]):
            is_term = spelling(name) in _SEARCH_TERMS
            strays[name] = _compare(value, found[name]) if is_term else UNCLEAR
    return strays


def _shows(arguments: Mapping[str, Any], found: Search) -> bool:
    """Anywhere at all: a doubt about the baseline must not become a ✓."""
    return all(
        any(compare(value, field.value) == SAME for field in found[name])
        for name, value in arguments.items()
    )
