"""Knows which of this process's observations look at one state at the same time."""

import os
import threading
from collections.abc import Hashable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from otel_agent_obs._assessment.fields import matches
from otel_agent_obs._assessment.states import same
from otel_agent_obs._assessment.values import ATOMS, State
from otel_agent_obs._checks.expectation import Asked, Equals, Expectation
from otel_agent_obs._checks.fields import Adds, Has
from otel_agent_obs._checks.gated import current_try
from otel_agent_obs._checks.spec import BoundCheck
from otel_agent_obs._payload.canonical import encode
from otel_agent_obs._scopes.parameters import Arguments

if TYPE_CHECKING:
    from otel_agent_obs._store.repeats import Try


class _Aim(NamedTuple):
    """What one call means to bring about."""

    expectation: Expectation
    asked: Asked
    gated: "Try | None"


# Re-entrant, because the collector may close an abandoned observation at any moment.
_lock = threading.RLock()
_present: dict[Hashable, list["Presence"]] = {}

# The observations whose action the present code is a part of.
_within: ContextVar[tuple["Presence", ...]] = ContextVar("agent_obs.within", default=())


def _start_afresh() -> None:
    global _lock
    _lock = threading.RLock()
    _present.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


class Presence:
    """An observation, from before its baseline until its verdict. `with` it, the action runs."""

    __slots__ = ("_aim", "_check", "_keys", "_outer", "had_company", "others")

    def __init__(self, check: BoundCheck, asked: Asked) -> None:
        self._check = check
        self._aim = _Aim(check.expectation, asked, current_try.get())
        self._keys: list[Hashable] = []
        self.others: list[_Aim] = []  # of those that shared its state at some time
        self.had_company = False  # Some other call had the same state, or the same `unchanged=`.

    def join(self, filling: Arguments, target: str) -> None:
        check, within = self._check, _within.get()
        shared = _subjects(check, filling)
        if check.spec.target is not None:
            shared.append((check.spec.name, target))
        self._keys = [*shared, check.unchanged.identity] if check.unchanged else shared
        with _lock:
            met: dict[Presence, bool] = {}
            for key in self._keys:
                here = _present.setdefault(key, [])
                # Stacked checks, and a checked step of a checked function, watch the one action.
                for other in here:
                    if other not in within:
                        met.setdefault(other, key in shared)
                here.append(self)
            for other, shares_state in met.items():
                self.had_company = other.had_company = True
                if shares_state:
                    self.others.append(other._aim)
                    other.others.append(self._aim)

    def leave(self) -> None:
        with _lock:
            keys, self._keys = self._keys, []
            for key in keys:
                if rest := [other for other in _present.get(key, ()) if other is not self]:
                    _present[key] = rest
                else:
                    _present.pop(key, None)

    def has_rival(self) -> bool:
        """Whether another call's write could be taken for this one's, or could hide it."""
        if not self.others:
            return False
        return self._aim.expectation.relative or any(
            _are_rivals(self._aim, other) for other in list(self.others)
        )

    def __enter__(self) -> None:
        self._outer = _within.get()
        # Only the open ones, or tasks that start each other would form a chain.
        _within.set((*[other for other in self._outer if other._keys], self))

    def __exit__(self, *_: object) -> None:
        _within.set(self._outer)  # Not `reset`: a block in a generator may end in another context.


def _subjects(check: BoundCheck, filling: Arguments) -> list[Hashable]:
    """Two calls have one in common if they have the very same `read`, and arguments for it."""
    try:
        reader, arguments = check.read.subject(filling)
        if ATOMS.issuperset(map(type, arguments.values())):
            return [(reader, frozenset(arguments.items()))]
        # A list may name the state, as a list of ids does, or be the very state that is changing.
        passed = check.parameters.not_input
        by_value = {
            n: id(v) if n in passed and type(v) not in ATOMS else _by_value(v)
            for n, v in arguments.items()
        }
        by_identity = {n: v if type(v) in ATOMS else id(v) for n, v in arguments.items()}
        return [*{(reader, frozenset(keys.items())) for keys in (by_value, by_identity)}]
    except Exception:  # The read will fail in the same way, and say so.
        return []


def _by_value(value: Any) -> Hashable:
    if isinstance(value, dict | list | set | tuple) or hasattr(value, "model_fields_set"):
        return encode(value)
    try:
        hash(value)
    except TypeError:
        return id(value)
    return cast(Hashable, value)


def _are_rivals(one: _Aim, other: _Aim) -> bool:
    if one.gated and other.gated and one.gated.is_one_act_with(other.gated):
        return False
    try:
        if isinstance(one.expectation, Has) and isinstance(other.expectation, Has):
            fields = one.expectation.fields(one.asked)
            return not set(fields).isdisjoint(other.expectation.fields(other.asked))
        return _one_write_could_meet(one, other)
    except Exception:
        return True


def _one_write_could_meet(one: _Aim, other: _Aim) -> bool:
    first, second = one.expectation, other.expectation
    if isinstance(first, Adds) and isinstance(second, Adds):
        ours, theirs = first.wanted(one.asked, None), second.wanted(other.asked, None)
        return all(_agree(ours[name], theirs[name]) for name in ours.keys() & theirs.keys())
    for value, (expectation, asked, _) in (first, other), (second, one):
        if isinstance(value, Equals) and not expectation.needs_baseline:
            return expectation.judge(State(value.value), asked, None).met
    # There is no looking into a predicate. But calls that differ in an argument that both of them
    # judge by are about different things, such as two orders in one table.
    ours, theirs = one.asked.arguments, other.asked.arguments
    return all(same(ours[name], theirs[name]) for name in ours.keys() & theirs.keys())


def _agree(one: object, other: object) -> bool:
    """Whether one field could match both."""
    if isinstance(one, dict) and isinstance(other, dict):
        return all(_agree(one[key], other[key]) for key in one.keys() & other.keys())
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_agree, one, other))
    return matches(one, other)
