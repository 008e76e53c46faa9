"""The parts of a read's answer that a write moved in every example, and the code that reads one."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from otel_agent_obs._assessment.matching import surplus
from otel_agent_obs._checks.expectation import OURS
from otel_agent_obs._drafting.json_values import Keys, differences
from otel_agent_obs._drafting.lookups import Lookup
from otel_agent_obs._drafting.printing import is_python_name, literal
from otel_agent_obs._drafting.tool_lists import Tool
from otel_agent_obs._drafting.trials import Effect, Rehearsal, Trial, Views, changes
from otel_agent_obs._runtime.signatures import Arguments

_MAX_DEPTH = 4
_MAX_PARTS = 12  # of one value, that are followed further
_FIELD_NAME = re.compile(r"[^\W\d]+([ -][^\W\d]+)?")


@dataclass(frozen=True, slots=True)
class Pick:
    """A step into a value.

    It takes a field; or the entry whose key is an argument; or, with both, the item of a list
    whose field is that argument.
    """

    field: str | None = None
    argument: str | None = None

    def part(self, value: Any, arguments: Arguments) -> Any:
        if self.field is None or self.argument is None:
            key = self.field if self.argument is None else str(arguments.get(self.argument))
            return value.get(key) if isinstance(value, dict) else None
        sought = arguments.get(self.argument)
        items = (
            [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
        )
        found = [item for item in items if item.get(self.field) == sought]
        return found[0] if len(found) == 1 else None


@dataclass(frozen=True, slots=True)
class Change:
    """A place before and after one call. `noise` is what differs in it between two replays."""

    arguments: Arguments
    before: Any
    after: Any
    noise: frozenset[Keys] = frozenset()

    def moved(self) -> set[Keys]:
        return set(differences(self.before, self.after)) - self.noise


@dataclass(frozen=True, slots=True)
class Place:
    lookup: Lookup
    picks: tuple[Pick, ...]
    right: Sequence[Change]  # one for each example
    further: Sequence[Change]  # for each altered call that moved it too
    ticks: bool  # It differs between replays even before the write, as a clock does.

    @property
    def changes(self) -> list[Change]:
        return [*self.right, *self.further]

    @property
    def addressed_by(self) -> set[str]:
        """The arguments that say which thing is read."""
        origins = [origin for _, origin in self.lookup.fills if origin.kind == "argument"]
        picking = {pick.argument for pick in self.picks if pick.argument}
        return {origin.keys[0] for origin in origins if len(origin.keys) == 1} | picking


@dataclass(frozen=True)
class Write:
    """A tool that writes, and all that it was seen to do."""

    tool: Tool
    rehearsals: Sequence[Rehearsal]
    further: Sequence[Effect]  # altered and repeated calls that took effect: examples of their own
    refusals: Sequence[Effect]

    @property
    def effects(self) -> list[Effect]:
        return [*(rehearsal.right[-1].seen for rehearsal in self.rehearsals), *self.further]

    @property
    def passed(self) -> list[str]:
        """The arguments that some example gave a value."""
        calls = (rehearsal.case.call.arguments for rehearsal in self.rehearsals)
        return list({name: None for call in calls for name in call if call[name] is not None})

    def always_passes(self, name: str) -> bool:
        return all(each.case.call.arguments.get(name) is not None for each in self.rehearsals)

    def is_unseen(self, name: str) -> bool:
        """Whether the tool took another value for the argument, and no read could tell."""
        return any(
            not rehearsal.is_refusal(trial.real) and not rehearsal.shows(trial)
            for rehearsal, trial in self._alterations(name)
        )

    def is_addressed(self, lookup: Lookup) -> bool:
        """Whether each argument that fills the read under another name changes its answer."""

        def matters(name: str) -> bool:
            return any(
                keys[0] == lookup
                for rehearsal, trial in self._alterations(name)
                for pair in (
                    (trial.seen.before, trial.real.before),
                    (trial.seen.after, trial.real.after),
                )
                for keys in changes(*pair) - rehearsal.noise
            )

        renamed = (o for name, o in lookup.fills if o.kind == "argument" and o.keys != (name,))
        return all(matters(origin.keys[0]) for origin in renamed)

    def _alterations(self, name: str) -> Iterator[tuple[Rehearsal, Trial]]:
        for rehearsal in self.rehearsals:
            for trial in rehearsal.wrong:
                if trial.fault.kind == "altered" and trial.fault.keys[0] == name:
                    yield rehearsal, trial

    @property
    def required(self) -> list[str]:
        """The arguments that every call has, and so that a printed function may take."""
        optional = {each.name for each in self.tool.parameters if not each.always_given}
        given = (name for name in self.passed if self.always_passes(name) and name not in optional)
        return [name for name in given if can_be_taken(name)]


def can_be_taken(name: str) -> bool:
    return is_python_name(name) and name not in OURS


def places_of(write: Write) -> Iterator[Place]:
    moved = [rehearsal.moved(rehearsal.right[-1].seen) for rehearsal in write.rehearsals]
    for lookup in write.rehearsals[0].lookups:
        is_usable = all(lookup in each for each in moved) and not lookup.takes("example")
        if is_usable and write.is_addressed(lookup):
            yield from _places_from(write, lookup, ())


def _places_from(write: Write, lookup: Lookup, picks: tuple[Pick, ...]) -> Iterator[Place]:
    def at(views: Views, effect: Effect) -> Any:
        value = views[lookup][1].state if lookup in views else None
        for pick in picks:
            value = pick.part(value, effect.arguments)
        return value

    right, ticks = [], False
    for rehearsal in write.rehearsals:
        first, second = (trial.seen for trial in rehearsal.right)
        before, after = at(second.before, second), at(second.after, second)
        earlier = [first.before] if lookup in first.before else []
        clock = {keys for views in earlier for keys in differences(at(views, first), before)}
        noise = clock | set(differences(at(first.after, first), after))
        right.append(Change(second.arguments, before, after, frozenset(noise)))
        ticks |= bool(clock)
    if not all(change.moved() for change in right):
        return
    noise = {keys for change in right for keys in change.noise}
    further = (
        Change(e.arguments, at(e.before, e), at(e.after, e), frozenset(noise))
        for e in write.further
        if lookup in e.after
    )
    yield Place(lookup, picks, right, [change for change in further if change.moved()], ticks)
    if len(picks) < _MAX_DEPTH:
        for pick in list(dict.fromkeys(_picks_into(right[0], write.required)))[:_MAX_PARTS]:
            yield from _places_from(write, lookup, (*picks, pick))


def _picks_into(change: Change, required: Sequence[str]) -> Iterator[Pick]:
    before, after = change.before, change.after
    keys = {n: value for n in required if type(value := change.arguments[n]) in (str, int)}
    if isinstance(after, dict):
        before = before if isinstance(before, dict) else {}
        for key in after | before:
            if before.get(key) != after.get(key):
                named = [Pick(argument=name) for name in keys if str(keys[name]) == key]
                yield from named or ([Pick(key)] if key in fields_of(after) else [])
    elif isinstance(before, list) and isinstance(after, list):
        for item in surplus(before, after)[:1]:
            for field, value in item.items() if isinstance(item, dict) else ():
                yield from (Pick(field, name) for name in keys if keys[name] == value)


def fields_of(record: Any) -> list[str]:
    """The keys that name fields. A key that names an entity is data, which is never printed."""
    if not isinstance(record, dict):
        return []
    shapes = [value.keys() if isinstance(value, dict) else None for value in record.values()]
    if len(shapes) > 1 and all(shape and shape == shapes[0] for shape in shapes):
        return []
    return [key for key in record if _FIELD_NAME.fullmatch(key)]


def picking_code(place: Place, state: str, may_lack: bool) -> str:
    """The expression that leads from `state` to the place. `may_lack` if a field can be missing."""
    code, arguments = state, place.right[0].arguments
    for pick in place.picks:
        if pick.field is None or pick.argument is None:
            key = pick.argument or literal(pick.field or "")
            key = f"str({key})" if isinstance(arguments.get(pick.argument or ""), int) else key
            if pick.argument or may_lack:
                code += f".get({key})" if pick is place.picks[-1] else f".get({key}, {{}})"
            else:
                code += f"[{key}]"
        else:
            code = f"find({code}, {literal(pick.field)}, {pick.argument})"
    return code
