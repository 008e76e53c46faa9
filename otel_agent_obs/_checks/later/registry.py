"""The checks with `within=` that this process has defined, and the names that rows know them by.

Two products of one factory share a family, and may read different things. Another process could
only guess which is which, so their rows are left to the very definitions that saved them.
"""

import json
import os
from collections.abc import Iterable
from dataclasses import fields
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

from otel_agent_obs._checks.definition import Check
from otel_agent_obs._checks.expectation import Expectation
from otel_agent_obs._payload.policy import is_credential
from otel_agent_obs._runtime.signatures import NO_PARAMETERS, ByName
from otel_agent_obs._runtime.validation import require_period
from otel_agent_obs._store.database import Database
from otel_agent_obs._store.store import Store

ADVICE = "give each its own name or target="
_MOST_NAMESAKES = 100  # A factory that is called for each request must not fill the memory.
_MOST_LEVELS = 8  # A closure may hold itself.
_ONE_OF_SEVERAL = "+"

# By family, then by the URL of their store, then by a random token.
_defined: dict[str, dict[str, dict[str, "LaterCheck"]]] = {}


class LaterCheck:
    """Making one registers it, and refuses a check that no other process could finish."""

    def __init__(
        self,
        check: Check,
        tool: str,
        within: float | None,
        store: Store | None,
        beside: Iterable[Check],
    ) -> None:
        """`beside` are the other checks with `within=` on the same function."""
        if within is None or not isinstance(store, Store):
            raise TypeError("within= and store= go together: within=3600, store=obs.Store('a.db')")
        require_period("within", within)
        _require_no_old_state(check)
        _require_savable(check)
        self.check = check
        self.tool = tool
        self.within = within
        self._store = store
        self._family = _family(check, tool)
        if any(_family(other, tool) == self._family for other in beside):
            raise TypeError(
                f"two checks with within= on one function are named {check.name!r}, "
                "and recheck could not tell them apart; rename one"
            )
        by_store = _defined.setdefault(self._family, {})
        self._namesakes = by_store.setdefault(self.database.dialect.url, {})
        self._token = self._register()

    def _register(self) -> str:
        """It takes the place, and the token, of a namesake that is made of the same things."""
        namesakes = self._namesakes
        same = (t for t, old in list(namesakes.items()) if self._is_like(old))
        token = next(same, None) or os.urandom(8).hex()
        namesakes[token] = self
        for oldest in list(namesakes)[:-_MOST_NAMESAKES]:
            namesakes.pop(oldest, None)
        if len(namesakes) > 1:
            self.check.warn(
                f"was defined again for {self.tool}, so only this process can finish its verdicts",
                ADVICE,
            )
        return token

    def _is_like(self, other: "LaterCheck") -> bool:
        return self.within == other.within and _alike(self.check, other.check)

    @property
    def name(self) -> str:
        mark = _ONE_OF_SEVERAL if len(self._namesakes) > 1 else ""
        return f"{self._family}\n{self._token}{mark}"

    @property
    def database(self) -> Database:
        return self._store._database

    def peer(self, name: str) -> Check | None:
        """The check of another row in the same store, if this process has defined it."""
        found = self if name == self.name else defined(name, self.database)
        return found.check if found else None


def _family(check: Check, tool: str) -> str:
    # A saved baseline means something only to the kind of expectation that made it.
    return json.dumps([check.name, tool, check.target, type(check.expectation).__name__])


def family_of(name: str) -> str:
    return name.partition("\n")[0]


def defined(name: str, database: Database) -> LaterCheck | None:
    by_store = _defined.get(family_of(name), {})
    # A store's URL may be spelt in many ways, so if none has this URL, any store will do.
    namesakes = by_store.get(database.dialect.url) or {
        token: each for found in list(by_store.values()) for token, each in found.copy().items()
    }
    if own := namesakes.get(name.partition("\n")[2].removesuffix(_ONE_OF_SEVERAL)):
        return own
    found = list(namesakes.values())
    return found[0] if len(found) == 1 and not name.endswith(_ONE_OF_SEVERAL) else None


def is_ambiguous(name: str) -> bool:
    """Whether `defined` found nothing because it had too many candidates, rather than none."""
    return family_of(name) in _defined


def _require_no_old_state(check: Check) -> None:
    if check.parameters is NO_PARAMETERS:
        raise TypeError(
            "within= needs a decorated function: no other process could find a block's check"
        )
    if isinstance(check.read, ByName):
        raise TypeError(
            "within= cannot go with read_tool, since recheck has no tool set to call; "
            "give read a function that reaches the system itself"
        )
    if check.expectation.relative or check.unchanged is not None:
        raise TypeError(
            "within= saves no state, so it cannot go with 'before', reflects() or unchanged=; "
            "expect a value, has(...), adds(...) or a predicate of the new state"
        )
    if check.sure is not True:
        raise TypeError("within= cannot go with sure=; put the whole condition in expect=")


def _require_savable(check: Check) -> None:
    for name in sorted(check.takes):
        if name in check.not_input or is_credential(name):
            what = "a credential" if is_credential(name) else "not an input of the call"
            raise TypeError(
                f"within= would have to save {name!r}, which is {what}; "
                "have the check get it for itself, such as from its module"
            )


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
    if isinstance(thing, Check):
        known = frozenset(thing.known) if isinstance(thing.known, set) else thing.known
        settings = {field.name: getattr(thing, field.name) for field in fields(thing)}
        return settings | {"known": known, "otherwise": None, "parameters": None, "can_await": None}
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
