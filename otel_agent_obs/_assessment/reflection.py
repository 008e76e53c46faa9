"""How far a state shows what a call asked for: its arguments, or the fields of a request's body."""

import itertools
import operator
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any
from uuid import UUID

from otel_agent_obs._assessment.matching import (
    DIFFERENT,
    ENVELOPE_KEYS,
    SAME,
    TIDIED,
    UNCLEAR,
    Leeway,
    Match,
    as_number,
    compare,
    is_close,
    is_id_name,
    matches,
    spelling,
    surplus,
)
from otel_agent_obs._assessment.mismatches import EntryName, Mismatch, name_in_code
from otel_agent_obs._payload.canonical import parsed

_FOR_ARGUMENTS = Leeway(numeric_text=True)
_FOR_BODIES = Leeway(numeric_text=True, null_for_empty=True, reformatted=True)

# One word with a digit in it, or a date and a time.
_STAMP = re.compile(r"[^\s0-9]*[0-9]\S*|[0-9-]{10} [0-9]{2}:\S+")

# A read that takes one of these is a search: nothing is fetched by its title.
_SEARCH_TERMS = frozenset({"title", "subject", "summary", "filename"})


@dataclass(frozen=True, slots=True)
class Reflection:
    """What a state shows of the values that were asked for."""

    mismatches: tuple[Mismatch, ...]
    paths: Mapping[str, tuple[str, ...]]  # for each mismatch, the names whose masks cover it
    uncompared: tuple[str, ...]  # the values that are neither shown nor contradicted
    shows_all: bool  # The state shows every value, and there is at least one.
    showed_all: bool  # The state before the call showed them all too.


# --- A request's body ---


def body_reflection(before: Any, after: Any, body: Any) -> Reflection:
    """How far a resource shows the fields of the body that was sent to it.

    All three are plain data, and `before` is None for a new resource. Unlike an argument, a body's
    field is looked for only at the top of the resource: an issue's title is not its milestone's.
    """
    fields = body if isinstance(body, dict) else {} if body is None else {"body": body}
    shown, showed = (_fields_shown(resource, body) for resource in (after, before))
    results = {
        name: compare(value, shown[name], _FOR_BODIES) if name in shown else UNCLEAR
        for name, value in fields.items()
    }
    for name in fields.keys() & shown.keys() & showed.keys():
        if results[name] is DIFFERENT and _is_restamped(fields[name], showed[name], shown[name]):
            results[name] = UNCLEAR
    wrong = [name for name, result in results.items() if result is DIFFERENT]
    shows_all = bool(fields) and all(result is SAME for result in results.values())
    showed_all = before is not None and matches(fields, showed, _FOR_BODIES)
    return Reflection(
        mismatches=tuple(Mismatch(_body_name(n), fields[n], shown[n]) for n in wrong),
        paths={},
        uncompared=_names(_body_name(n) for n in results if results[n] in (TIDIED, UNCLEAR)),
        shows_all=shows_all,
        showed_all=shows_all and showed_all,
    )


def _fields_shown(resource: Any, body: Any) -> dict[Any, Any]:
    """What the resource has for each of the body's fields, under the body's names for them."""
    if not isinstance(body, dict):
        return {"body": resource}
    if isinstance(resource, list):  # `PUT /labels` takes {"labels": [1]}, and `GET` gives a list.
        is_only_list = [type(value) for value in body.values()] == [list]
        return dict.fromkeys(body, resource) if is_only_list else {}
    if not isinstance(resource, dict):
        return {}
    keys = {spelling(key): key for key in resource if spelling(key)}
    found = {name: name if name in resource else keys.get(spelling(name)) for name in body}
    shown = {name: resource[key] for name, key in found.items() if key is not None}
    wrapped = [resource[key] for key in ENVELOPE_KEYS if isinstance(resource.get(key), dict)]
    return _fields_shown(wrapped[0], body) if len(wrapped) == 1 and not shown else shown


def _is_restamped(sent: Any, old: Any, new: Any) -> bool:
    """Whether the body sent back a version, a hash or a time that the server then moved on."""
    if sent != old:
        return False
    if type(old) is int and type(new) is int:
        return new > old
    return all(isinstance(stamp, str) and _STAMP.fullmatch(stamp) for stamp in (old, new))


def _body_name(key: object) -> str:
    """A key such as an address or a number is data, and no name from the server's schema."""
    return key if isinstance(key, str) and key.isidentifier() else EntryName(key, "body")


def _names(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(name_in_code, names)))


# --- A call's arguments ---


class Within(IntEnum):
    """Where a field was found, from the surest place to the least sure.

    What lies deeper is no surer than its container.
    """

    RECORD = 0  # in no collection
    NEW_ITEM = 1
    NAMED_ITEM = 2  # an item that changed, and that an argument singles out
    SOME_ITEM = 3  # an item that changed, and may not be the one that was meant
    CROWD = 4  # a list in which several items changed


@dataclass(frozen=True, slots=True)
class Field:
    """A field that has an argument's name."""

    path: tuple[Any, ...]
    value: Any
    old: Any  # what the other state has in its place, or None
    within: Within
    is_in_part: bool  # It is in a part of a record, such as a customer's address.


def reflection(
    before: Any, after: Any, arguments: Mapping[str, Any], addressing: Mapping[str, Any]
) -> Reflection:
    """`addressing` has the arguments that `read` takes, and `arguments` has the rest."""
    found = FieldSearch(after, before, {**addressing, **arguments})
    while opened := _with_entries(arguments, addressing, found):
        arguments, found = opened, FieldSearch(after, before, {**addressing, **opened})
    # An entry that is None may mean "leave it" or "clear it". It counts only if there is a field.
    arguments = {n: value for n, value in arguments.items() if value is not None or found[n]}
    given = {**addressing, **arguments}
    results = {name: _compare(name, value, found[name]) for name, value in arguments.items()}
    # A tool may tidy what it writes. If it has written nothing, a new case or order was lost.
    wrote = UNCLEAR in results.values() or any(f.value != f.old for n in results for f in found[n])
    tidied = UNCLEAR if wrote else DIFFERENT
    results = {name: tidied if result == TIDIED else result for name, result in results.items()}
    results |= _strays(addressing, found)
    wrong = {name: found[name][0] for name, result in results.items() if result == DIFFERENT}
    shows_all = bool(arguments) and all(result == SAME for result in results.values())
    return Reflection(
        mismatches=tuple(Mismatch(name, given[name], field.value) for name, field in wrong.items()),
        paths={n: (*getattr(n, "owners", ()), *map(str, field.path)) for n, field in wrong.items()},
        uncompared=_names(name for name, result in results.items() if result in (TIDIED, UNCLEAR)),
        shows_all=shows_all,
        showed_all=shows_all and _shows(arguments, FieldSearch(before, after, given)),
    )


def _with_entries(
    arguments: Mapping[str, Any], addressing: Mapping[str, Any], found: "FieldSearch"
) -> dict[str, Any] | None:
    """The arguments, with each mapping that no field is named for replaced by its entries.

    None if there is no such mapping. A mapping stays whole if one of its entries contradicts
    another argument of that name, since there is no telling which of the two the field should show.
    """
    opened = dict(arguments)
    taken = {spelling(name): value for name, value in {**addressing, **arguments}.items()}
    for name, value in arguments.items():
        entries = parsed(value) if isinstance(value, str) else value
        if found[name] or not (isinstance(entries, dict) and entries):
            continue
        if all(spelling(k) and taken.get(spelling(k), v) == v for k, v in entries.items()):
            new = {EntryName(k, name): v for k, v in entries.items() if spelling(k) not in taken}
            taken |= {spelling(k): v for k, v in new.items()}
            opened.update(new.items())
            del opened[name]
    return None if opened.keys() == arguments.keys() else opened


def _compare(name: str, argument: Any, fields: list[Field]) -> Match:
    if len(fields) != 1 or fields[0].within is Within.CROWD:
        return UNCLEAR
    [field] = fields
    result = compare(argument, field.value, _FOR_ARGUMENTS)
    # The `city` of `billing={"city": ...}` is not shown by a `city` under `shipping`.
    is_elsewhere = isinstance(name, EntryName) and field.is_in_part
    if result == SAME and (field.within is Within.SOME_ITEM or is_elsewhere):
        return UNCLEAR
    if result == DIFFERENT and _is_applied(argument, field.old, field.value):
        return UNCLEAR
    return result


def _is_applied(argument: Any, old: Any, new: Any) -> bool:
    """Whether the field changed as if the argument had been added to it, or taken from it."""
    if all(isinstance(value, list | set) for value in (argument, old, new)):
        return len(new) < len(old) and compare(argument, old, _FOR_ARGUMENTS) != DIFFERENT
    if new is None or new == "":
        return old is not None and matches(argument, old, _FOR_ARGUMENTS)
    if isinstance(argument, str) and isinstance(old, str) and isinstance(new, str):
        return _grew_by(argument.strip(), old.strip(), new.strip())
    step, start, end = map(as_number, (argument, old, new))
    if step is None or start is None or end is None:
        return False
    return bool(step) and is_close(abs(end - start), abs(step))


def _grew_by(text: str, old: str, new: str) -> bool:
    if not (text and old and (new.startswith(old) or new.endswith(old))):
        return False
    added = new.removeprefix(old) if new.startswith(old) else new.removesuffix(old)
    # A tool may put a date or a bullet before what it adds, and a separator after it.
    _, found, rest = added.rpartition(text)
    return bool(found) and not any(map(str.isalnum, rest))


def _strays(addressing: Mapping[str, Any], found: "FieldSearch") -> dict[str, Match]:
    """The read's own arguments that the changed item contradicts.

    A read that lists or searches may well return an item other than the one that it was asked for.
    """
    strays = {}
    for name, value in addressing.items():
        # A new item has an id of its own, which is not that of its parent.
        exempt = Within.NEW_ITEM if spelling(name) == "id" else Within.RECORD
        fields = (field for field in found[name] if field.within > exempt)
        if not all(matches(value, field.value, _FOR_ARGUMENTS) for field in fields):
            is_term = spelling(name) in _SEARCH_TERMS
            strays[name] = _compare(name, value, found[name]) if is_term else UNCLEAR
    return strays


def _shows(arguments: Mapping[str, Any], found: "FieldSearch") -> bool:
    """Whether each argument is shown anywhere at all: a doubtful baseline must not earn a ✓."""
    return all(
        any(matches(value, field.value, _FOR_ARGUMENTS) for field in found[name])
        for name, value in arguments.items()
    )


class FieldSearch:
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

    def _walk(
        self, value: Any, old: Any, path: tuple[Any, ...], within: Within, is_part: bool = False
    ) -> None:
        if isinstance(value, list):
            self._walk_list(value, old if isinstance(old, list) else [], path, within)
        elif isinstance(value, dict):
            was = old if isinstance(old, dict) else {}
            self._walk_record(value, was, path, within, is_part and "id" not in value)

    def _walk_record(
        self,
        record: dict[Any, Any],
        old: dict[Any, Any],
        path: tuple[Any, ...],
        within: Within,
        is_part: bool,
    ) -> None:
        # A mapping with no plain values only wraps or indexes the records that it holds.
        has_parts = is_part or not all(isinstance(item, dict | list) for item in record.values())
        for key, item in record.items():
            if (name := spelling(key)) in self._arguments:
                self._found[name].append(Field((*path, key), item, old.get(key), within, is_part))
            if isinstance(item, dict | list):
                # A mapping by id is a collection too.
                is_another = key in old and _is_id(key) and str(key) not in self._keys
                place = max(within, Within.SOME_ITEM) if is_another else within
                is_inner_part = has_parts and key not in ENVELOPE_KEYS
                self._walk(item, old.get(key), (*path, key), place, is_inner_part)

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
    # Most writes leave both ends of a list as they were, and `==` is cheaper than counting.
    start = _equal_run(items, old)
    items, old = items[start:], old[start:]
    end = _equal_run(reversed(items), reversed(old))
    del items[len(items) - end :], old[len(old) - end :]
    return (surplus(items, old), surplus(old, items)) if items and old else (items, old)


def _equal_run(one: Iterable[Any], other: Iterable[Any]) -> int:
    """How many items are equal, before the first pair that is not."""
    return sum(itertools.takewhile(bool, map(operator.eq, one, other)))
