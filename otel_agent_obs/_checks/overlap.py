"""Which calls look at one state at the same time, and whether one write could pass for both."""

import functools
import threading
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from otel_agent_obs._assessment.matching import is_id_name, matches, spelling
from otel_agent_obs._assessment.states import ATOMS, State, same
from otel_agent_obs._checks.definition import Check
from otel_agent_obs._checks.evidence import Evidence, Overlap, Reading
from otel_agent_obs._checks.expectation import Asked, Equals, Expectation, Predicate
from otel_agent_obs._checks.fields import Adds, Has
from otel_agent_obs._checks.reading import Reader
from otel_agent_obs._payload.canonical import encode
from otel_agent_obs._runtime.forks import PerProcess
from otel_agent_obs._runtime.signatures import Arguments, Filled

if TYPE_CHECKING:
    from otel_agent_obs._store.repeats import Try


class Aim(NamedTuple):
    """What one call means to bring about."""

    expectation: Expectation
    asked: Asked
    gated: "Try | None"

    def is_one_act_with(self, other: "Aim") -> bool:
        return bool(self.gated and other.gated and self.gated.is_one_act_with(other.gated))


class _Table:
    """This process's calls in flight, by the state that they read."""

    def __init__(self) -> None:
        # Re-entrant, because the garbage collector may end an abandoned call at any moment.
        self.lock = threading.RLock()
        self.calls: dict[Hashable, list[InFlight]] = {}


_tables = PerProcess(_Table)


class InFlight:
    """One call's check, from before its baseline until its verdict."""

    __slots__ = ("_aim", "_keys", "_others", "_shares_a_read")

    def __init__(
        self, reader: Reader, target: str, gated: "Try | None", part_of: Collection["InFlight"]
    ) -> None:
        """`part_of` are the checks that watch the same action: those above it, or around it."""
        check, table = reader.check, _tables.get()
        self._aim = Aim(check.expectation, reader.asked, gated)
        self._others: list[Aim] = []  # of the calls that shared its state at some time
        self._shares_a_read = False
        shared = _subjects(check, reader.filling)
        if check.target is not None:
            shared.append((check.name, target))
        unchanged = check.filled_unchanged
        self._keys = [*shared, *_identities(check, unchanged)] if unchanged else shared
        with table.lock:
            met: dict[InFlight, bool] = {}
            for key in self._keys:
                here = table.calls.setdefault(key, [])
                for other in here:
                    if other not in part_of:
                        met.setdefault(other, key in shared)
                here.append(self)
            for other, shares_state in met.items():
                self._shares_a_read = other._shares_a_read = True
                if shares_state:
                    self._others.append(other._aim)
                    other._others.append(self._aim)

    def leave(self) -> None:
        table = _tables.get()
        with table.lock:
            keys, self._keys = self._keys, []
            for key in keys:
                if rest := [other for other in table.calls.get(key, ()) if other is not self]:
                    table.calls[key] = rest
                else:
                    table.calls.pop(key, None)

    def overlap(self, evidence: Evidence, reading: Reading | None) -> Overlap:
        if not (others := list(self._others)):
            return Overlap(same_reads=True) if self._shares_a_read else evidence.overlap
        rival = self._aim.expectation.relative or any(
            are_rivals(self._aim, other) for other in others
        )
        same_proof = False
        if not rival and reading and reading.changed and reading.answer and reading.answer.met:
            assert reading.state
            before = evidence.baseline.state if evidence.baseline else None
            same_proof = _meets_another(self._aim, others, reading.state, before)
        return Overlap(same_state=True, rival=rival, same_proof=same_proof, same_reads=True)


def _subjects(check: Check, filling: Arguments) -> list[Hashable]:
    """Two calls share a state if they have the very same `read`, and arguments for it."""
    try:
        reader, arguments = check.filled_read.subject(filling)
        is_plain = reader is check.filled_read.identity and check.target is None
        readers = _identities(check, check.filled_read) if is_plain else [reader]
        if ATOMS.issuperset(map(type, arguments.values())):
            return [(reader, frozenset(arguments.items())) for reader in readers]
        # A list may name the state, as a list of ids does, or be the very state that is changing.
        passed = check.not_input
        by_value = {
            n: id(v) if n in passed and type(v) not in ATOMS else _by_value(v)
            for n, v in arguments.items()
        }
        by_identity = {n: v if type(v) in ATOMS else id(v) for n, v in arguments.items()}
        both = {frozenset(by_value.items()), frozenset(by_identity.items())}
        return [(reader, keys) for reader in readers for keys in both]
    except Exception:  # The read will fail in the same way, and say so.
        return []


def _identities(check: Check, read: Filled) -> list[Hashable]:
    """`choose` may make a new function for each call, so that is also known by what it holds."""
    if check.chosen_by is None:
        return [read.identity]
    fn = read.fn
    held = [cell.cell_contents for cell in getattr(fn, "__closure__", None) or ()]
    held += getattr(fn, "__defaults__", None) or ()
    if isinstance(fn, functools.partial):
        held += [*fn.args, *fn.keywords.values()]
    return [read.identity, (check.name, *(value for value in held if type(value) in ATOMS))]


def _by_value(value: Any) -> Hashable:
    if isinstance(value, dict | list | set | tuple) or hasattr(value, "model_fields_set"):
        return encode(value)
    try:
        hash(value)
    except TypeError:
        return id(value)
    return cast(Hashable, value)


# --- Whether one write could pass for both ---


def are_rivals(one: Aim, other: Aim) -> bool:
    """Whether their expectations alone show that one write could meet both."""
    if one.is_one_act_with(other):
        return False
    try:
        return _one_write_could_meet(one, other)
    except Exception:
        return True


def _one_write_could_meet(one: Aim, other: Aim) -> bool:
    first, second = one.expectation, other.expectation
    if (is_rival := first.is_rival(second)) is not None:
        return is_rival
    if isinstance(first, Has) and isinstance(second, Has):
        return not set(first.fields(one.asked)).isdisjoint(second.fields(other.asked))
    if isinstance(first, Adds) and isinstance(second, Adds):
        return _agree(first.wanted(one.asked, None), second.wanted(other.asked, None))
    for value, (expectation, asked, _) in (first, other), (second, one):
        if isinstance(value, Equals) and not expectation.needs_baseline:
            return expectation.judge(State(value.value), asked, None).met
    return not _differing(one, other)  # If some do, `_meets_another` decides.


def _agree(one: object, other: object) -> bool:
    """Whether one field could match both."""
    if isinstance(one, dict) and isinstance(other, dict):
        return all(_agree(one[key], other[key]) for key in one.keys() & other.keys())
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_agree, one, other))
    return matches(one, other)


def _differing(one: Aim, other: Aim) -> list[str]:
    """The arguments that both judge by, and in which they differ."""
    ours, theirs = one.asked.arguments, other.asked.arguments
    return [name for name in ours.keys() & theirs.keys() if not same(ours[name], theirs[name])]


def _meets_another(one: Aim, others: Sequence[Aim], state: State, baseline: State | None) -> bool:
    """Whether another call's predicate may be met by the same change, as far as the state shows.

    Two order ids name two parts of a table, and each takes a write of its own. Two minimums name
    nothing in a count, and one write may reach both.
    """
    unclear = [
        other
        for other in others
        if Predicate in (type(one.expectation), type(other.expectation))
        and not one.is_one_act_with(other)
    ]
    if not unclear:
        return False
    parts = _Parts(state, baseline)
    return any(not parts.tell_apart(one, other) and _may_meet(other, state) for other in unclear)


def also_met(one: Aim, others: dict[str, Aim], state: State) -> list[str]:
    """Which other awaited calls the write that met this one may have met too.

    Their baselines are gone, and with them any row that was deleted, so an id is taken on trust.
    """
    parts = _Parts(state)

    def is_rival(other: Aim) -> bool:
        if Predicate not in (type(one.expectation), type(other.expectation)):
            return are_rivals(one, other)
        return not (any(map(is_id_name, _differing(one, other))) or parts.tell_apart(one, other))

    return [id for id, other in others.items() if is_rival(other) and _may_meet(other, state)]


def _may_meet(aim: Aim, state: State) -> bool:
    if aim.expectation.needs_baseline or state.given is not state.live:  # A cursor is used up.
        return True
    try:
        return aim.expectation.judge(state, aim.asked, None).met
    except Exception:  # As on a row that is not there yet.
        return False


class _Parts:
    """What an argument may name in a state: a key, an item, an item's field, or a piece of text."""

    def __init__(self, *states: State | None) -> None:
        leaves = [leaf for state in states if state for leaf in _leaves(state.value)]
        self._texts = {value.casefold() for _, value in leaves if isinstance(value, str)}
        self._fields: dict[str, set[str]] = {}
        for field, value in leaves:
            if field is not None:
                self._fields.setdefault(str(value), set()).add(spelling(field))

    def tell_apart(self, one: Aim, other: Aim) -> bool:
        for name in _differing(one, other):
            ours, theirs = (
                [value for _, value in _leaves(State(aim.asked.arguments[name]).value)]
                for aim in (one, other)
            )
            if any(value not in theirs and self._names(name, value, theirs) for value in ours):
                return True
        return False

    def _names(self, name: str, value: object, theirs: list[Any]) -> bool:
        if fields := self._fields.get(str(value)):
            # A number may be anywhere by chance, so it must stand alone or under a fitting name.
            is_number = isinstance(value, int | float)
            return not is_number or is_id_name(name) or bool(fields & {"", spelling(name)})
        if not isinstance(value, str) or any(value in str(text) for text in theirs):
            return False  # Whoever writes "abc" has written "ab" too.
        return any(value.casefold() in text for text in self._texts)


def _leaves(value: Any, field: object = None, depth: int = 0) -> Iterator[tuple[object, Any]]:
    """Each key and value, with the name of its field in an item. Outside any item, that is None."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield "", key
            yield from _leaves(item, key if depth else None, depth + 1)
    elif isinstance(value, list | set):
        for item in value:
            yield from _leaves(item, "", depth + 1)
    else:
        yield field, value
