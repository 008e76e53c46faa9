"""How far the state that a call left shows the call's arguments. `reflects` rests on this."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from otel_agent_obs._assessment.likeness import (
    DIFFERENT,
    SAME,
    TIDIED,
    UNCLEAR,
    Likeness,
    is_applied,
    likeness,
)
from otel_agent_obs._assessment.mismatches import Mismatch
from otel_agent_obs._assessment.search import Field, Search, Within, spelling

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


def _compare(argument: Any, fields: list[Field]) -> Likeness:
    if len(fields) != 1 or fields[0].within is Within.CROWD:
        return UNCLEAR
    [field] = fields
    result = likeness(argument, field.value)
    if result == SAME and field.within is Within.SOME_ITEM:
        return UNCLEAR
    if result == DIFFERENT and is_applied(argument, field.old, field.value):
        return UNCLEAR
    return result


def _strays(addressing: Mapping[str, Any], found: Search) -> dict[str, Likeness]:
    """The read's own arguments that the changed item contradicts.

    A read that lists or searches may well return an item other than the one that it was asked for.
    """
    strays = {}
    for name, value in addressing.items():
        # A new item has an id of its own, which is not that of its parent.
        exempt = Within.NEW_ITEM if spelling(name) == "id" else Within.RECORD
        if any(f.within > exempt and likeness(value, f.value) != SAME for f in found[name]):
            is_term = spelling(name) in _SEARCH_TERMS
            strays[name] = _compare(value, found[name]) if is_term else UNCLEAR
    return strays


def _shows(arguments: Mapping[str, Any], found: Search) -> bool:
    """Anywhere at all: a doubt about the baseline must not become a ✓."""
    return all(
        any(likeness(value, field.value) == SAME for field in found[name])
        for name, value in arguments.items()
    )
