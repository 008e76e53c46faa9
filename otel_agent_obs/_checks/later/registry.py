"""Finds the check that a row was saved by, among those that this process has defined.

Two products of one factory share a family, and may read different things. Another process could
only guess which is which, so their rows are left to the very definitions that saved them.
"""

import os
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from otel_agent_obs._checks.expectation import Expectation
from otel_agent_obs._checks.spec import CheckSpec
from otel_agent_obs._store.database import Database

if TYPE_CHECKING:
    from otel_agent_obs._checks.later.definitions import Definition

Namesakes = dict[str, "Definition"]  # by a random token

ADVICE = "give each its own name or target="
_MOST_NAMESAKES = 100  # A factory that is called for each request must not fill the memory.
_MOST_LEVELS = 8  # A closure may hold itself.
_ONE_OF_SEVERAL = "+"

_defined: dict[str, dict[str, Namesakes]] = {}  # by family, then by the URL of their store


def register(new: "Definition") -> tuple[Namesakes, str]:
    """Its namesakes and its token. It replaces one that is made of the same things."""
    namesakes = _defined.setdefault(new.family, {}).setdefault(new.database.dialect.url, {})
    same = (t for t, old in list(namesakes.items()) if _alike(old.check.spec, new.check.spec))
    token = next(same, None) or os.urandom(8).hex()
    namesakes[token] = new
    for oldest in list(namesakes)[:-_MOST_NAMESAKES]:
        namesakes.pop(oldest, None)
    if len(namesakes) > 1:
        new.check.warn(
            f"was defined again for {new.tool}, so only this process can finish its verdicts",
            ADVICE,
        )
    return namesakes, token


def name_of(family: str, token: str, namesakes: Namesakes) -> str:
    return f"{family}\n{token}{_ONE_OF_SEVERAL if len(namesakes) > 1 else ''}"


def family_of(name: str) -> str:
    return name.partition("\n")[0]


def defined(name: str, database: Database) -> "Definition | None":
    by_store = _defined.get(family_of(name), {})
    # A store's URL may be spelt in many ways, so failing this one, any serves.
    namesakes = by_store.get(database.dialect.url) or {
        token: each for found in list(by_store.values()) for token, each in found.copy().items()
    }
    if own := namesakes.get(name.partition("\n")[2].removesuffix(_ONE_OF_SEVERAL)):
        return own
    found = list(namesakes.values())
    return found[0] if len(found) == 1 and not name.endswith(_ONE_OF_SEVERAL) else None


def is_ambiguous(name: str) -> bool:
    """Of a name that is not `defined`: whether that is for too many candidates, or for none."""
    return family_of(name) in _defined


def _alike(one: Any, other: Any, levels: int = _MOST_LEVELS) -> bool:
    """Whether they are the same code with the same values, and the very same objects."""
    if one is other:
        return True
    if type(one) is not type(other) or not levels:
        return False
    if isinstance(one, str | bytes | int | float | frozenset | CodeType | MethodType):
        return bool(one == other)
    ours, theirs = _parts(one), _parts(other)
    if not (ours and theirs and ours.keys() == theirs.keys()):
        return False
    return all(_alike(ours[name], theirs[name], levels - 1) for name in ours)


def _parts(thing: Any) -> dict[Any, Any] | None:
    if isinstance(thing, CheckSpec):
        known = frozenset(thing.known) if isinstance(thing.known, set) else thing.known
        return vars(thing) | {"known": known, "store": None, "otherwise": None}
    if isinstance(thing, Expectation):
        return {
            name: tuple(part.items()) if isinstance(part, dict) else part
            for name, part in vars(thing).items()
        }
    if isinstance(thing, FunctionType):
        try:
            held = tuple(cell.cell_contents for cell in thing.__closure__ or ())
        except ValueError:  # A variable that is not set yet.
            return None
        place = {"file": thing.__code__.co_filename, "code": thing.__code__}
        return place | {"held": (*held, thing.__defaults__), **(thing.__kwdefaults__ or {})}
    if isinstance(thing, partial):
        return {0: thing.func, 1: thing.args, **thing.keywords}
    return dict(enumerate(thing)) if isinstance(thing, tuple) else None
