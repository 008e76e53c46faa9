"""Knows which of this process's observations look at one state at the same time."""

import os
import threading
from collections.abc import Hashable
from contextvars import ContextVar
from typing import Any, cast

from otel_agent_obs._assessment.states import ATOMS, State
from otel_agent_obs._checks.expectation import Asked
from otel_agent_obs._checks.gated import current_try
from otel_agent_obs._checks.rivalry import Aim, are_rivals, meets_another
from otel_agent_obs._checks.spec import BoundCheck
from otel_agent_obs._payload.canonical import encode
from otel_agent_obs._runtime.signatures import Arguments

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

    __slots__ = ("_aim", "_check", "_keys", "_outer", "correlation_id", "had_company", "others")

    def __init__(self, check: BoundCheck, asked: Asked, correlation_id: str) -> None:
        self.correlation_id = correlation_id
        self._check = check
        self._aim = Aim(check.expectation, asked, current_try.get())
        self._keys: list[Hashable] = []
        self.others: list[Aim] = []  # of those that shared its state at some time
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
            are_rivals(self._aim, other) for other in list(self.others)
        )

    def shares_proof(self, state: State, baseline: State | None) -> bool:
        """Whether a state that meets this call's expectation may do so by another call's write."""
        return bool(self.others) and meets_another(self._aim, list(self.others), state, baseline)

    def __enter__(self) -> None:
        self._outer = _within.get()
        # Only the open ones, or tasks that start each other would form a chain.
        _within.set((*[other for other in self._outer if other._keys], self))

    def __exit__(self, *_: object) -> None:
        _within.set(self._outer)  # Not `reset`: a block in a generator may end in another context.


def enclosing_checks() -> list[str]:
    """The correlation ids of the observations whose action the present code is a part of."""
    return [presence.correlation_id for presence in _within.get() if presence._keys]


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
