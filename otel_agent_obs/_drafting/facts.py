"""What held at a place in every example, as the code of a check's `expect` and `sure`."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from otel_agent_obs._assessment.matching import matches, spelling, surplus
from otel_agent_obs._drafting.json_values import leaves
from otel_agent_obs._drafting.places import Change, Place, Write, fields_of
from otel_agent_obs._drafting.printing import (
    Brackets,
    constant,
    is_python_name,
    keyword_argument,
    literal,
)
from otel_agent_obs._drafting.refusals import wording_of
from otel_agent_obs._drafting.sandboxes import Response

# The forms in which a tool may store an argument.
_FORMS: Mapping[str, Callable[[Any], Any]] = {
    "{}": lambda value: value,
    "{}.lower()": str.lower,
    "{}.upper()": str.upper,
    "{}.title()": str.title,
    "str({})": lambda value: str(value + 0),
    "-{}": lambda value: -value,
    "sorted({})": lambda value: sorted(value + []),  # noqa: RUF005 (it must raise on text)
}
# The ways in which a number may move, with the narrowest first.
_MOVES: Mapping[str, Callable[[float], bool]] = {
    "== {} + 1": lambda step: step == 1,
    "== {} - 1": lambda step: step == -1,
    "> {}": lambda step: step > 0,
    "< {}": lambda step: step < 0,
}
_CONSTANT = re.compile(r"([^\W\d]{1,20}([ -][^\W\d]{1,20})?)?")  # such as a status
_LABEL = re.compile(r"[^\d/\\@]{0,24}")  # what may stand beside an argument in a line of text


@dataclass(frozen=True, slots=True)
class Term:
    """A condition, as code. It may use the state, and the names that it takes."""

    code: str
    takes: tuple[str, ...] = ()


class Strength(IntEnum):
    """How much a fact says of what the write did."""

    CHANGE = 0  # Something changed. A check that rests on this never gives a ✓.
    MOVE = 1  # A certain number moved. That lets another check's ✓ stand, but earns none.
    PRESENCE = 2  # A thing is gone, or is now there.
    VALUE = 3


@dataclass(frozen=True, slots=True)
class Fact:
    """With no `expect`, a check only asks that the place has changed."""

    expect: Brackets | Term | None = None
    shows: Sequence[str] = ()  # the arguments that it compares
    constants: Mapping[str, Any] = field(default_factory=dict)  # for `sure`, by field
    terms: Sequence[Term] = ()  # for `sure`
    strength: Strength = Strength.VALUE


REFLECTS = Brackets("obs.reflects(", [])


def facts_at(place: Place, write: Write, state: str) -> Iterator[Fact]:
    """The best of those that are as good comes first. `state` is the code's name for the place."""
    after = place.right[0].after
    equal = list(_equal_to_an_argument(place, write, state))
    yield from equal
    if isinstance(after, dict):
        yield from _of_a_record(place, write, state)
    if place.lookup.takes("result"):
        return  # The other facts need a baseline.
    yield from _of_a_new_item(place, write)
    if isinstance(after, list):
        yield from _of_a_list(place, write, state)
    if type(after) in (int, float) and not equal:
        yield from _of_a_number(place, write, state)
    yield from _of_an_edit(place, write)
    if isinstance(after, str):
        yield from _of_a_text(place, write, state)
    if term := _presence(place, state):
        yield Fact(terms=[term], strength=Strength.PRESENCE)
    elif place.picks and _takes_a_constant(place.changes):  # a field beside a clock or a random id
        yield Fact(terms=[equals(state, after)])
    elif term := _move(place.changes, state, "before"):
        yield Fact(terms=[term], strength=Strength.MOVE)
    yield Fact(strength=Strength.CHANGE)


def _always(changes: Sequence[Change], holds: Callable[..., object], *more: Any) -> bool:
    try:
        return all(holds(change, *more) for change in changes)
    except (TypeError, LookupError, AttributeError, ValueError):
        return False


def _form_of(name: str, pairs: Sequence[tuple[Any, Any]]) -> str | None:
    """The code that makes each stored value from the argument that it is paired with."""
    for code, form in _FORMS.items():
        with contextlib.suppress(TypeError, ValueError):
            if all(_is_same(form(given), stored) for given, stored in pairs):
                return code.format(name)
    return None


def _is_same(given: Any, stored: Any) -> bool:
    return matches(given, stored) and isinstance(given, bool) == isinstance(stored, bool)


def _equal_to_an_argument(place: Place, write: Write, state: str) -> Iterator[Fact]:
    for name in write.required if any(change.before != [] for change in place.changes) else ():
        if form := _form_of(name, [(c.arguments[name], c.after) for c in place.changes]):
            yield Fact(Term(f"{state} == {form}", (name,)), [name])


# --- Records ---


def _of_a_record(place: Place, write: Write, state: str) -> Iterator[Fact]:
    names = [name for name in write.passed if name not in place.addressed_by]
    shown = _shown_fields(place.changes, write, names)
    constants, terms = _other_fields(place, state, {key for key, _ in shown.values()})
    # `reflects` also compares optional arguments that no example has, and a mapping's entries.
    reflects = Fact(REFLECTS, names, constants)
    is_open = {each.name for each in write.tool.parameters} - set(write.required)
    facts = [reflects] if names else []
    if not shown.keys().isdisjoint(write.required):
        has = Fact(_fields_code("obs.has(", shown), [*shown], constants)
        facts.insert(len(facts) if is_open else 0, has)
    yield from facts
    if constants:
        yield Fact(constants=constants)
    elif terms:
        yield Fact(terms=terms[:2], strength=Strength.MOVE)


def _shown_fields(
    changes: Sequence[Change], write: Write, names: Sequence[str]
) -> dict[str, tuple[str, str]]:
    """For each argument that a field follows: that field, and the code for its value."""
    shown: dict[str, tuple[str, str]] = {}
    for name in names:
        given = [change for change in changes if name in change.arguments]
        keys = given[0].after if given and isinstance(given[0].after, dict) else {}
        for key in sorted(keys, key=lambda key: spelling(key) != spelling(name)):
            is_free = key not in (taken for taken, _ in shown.values())
            # A field of another name may equal the argument by chance, unless it moved.
            is_apt = spelling(key) == spelling(name) or (
                key in fields_of(keys)
                and any(_of(c.before, key) != _of(c.after, key) for c in given)
            )
            pairs = [(change.arguments[name], _of(change.after, key)) for change in given]
            # A list that was always empty before may be one that the tool adds to.
            may_add = all(_of(change.before, key) == [] for change in given)
            form = _form_of(name, pairs) if is_free and is_apt and not may_add else None
            if form and (name in write.required or form == key == name):
                shown[name] = key, form
                break
    return shown


def _of(record: Any, key: str) -> Any:
    return record.get(key, ...) if isinstance(record, dict) else ...


def _fields_code(opening: str, shown: Mapping[str, tuple[str, str]]) -> Brackets:
    plain = [name for name, (key, form) in shown.items() if form == key == name]
    functions = [
        keyword_argument(key, f"lambda {name}: {form}")
        for name, (key, form) in shown.items()
        if name not in plain
    ]
    return Brackets(opening, [*map(literal, plain), *functions])


def _other_fields(place: Place, state: str, shown: set[str]) -> tuple[dict[str, Any], list[Term]]:
    """The fields that always take one constant, and the terms for numbers that always move."""
    constants, terms = {}, []
    for key in fields_of(place.right[0].after):
        moves = [any(keys[:1] == (key,) for keys in change.moved()) for change in place.right]
        changes = [Change({}, _of(c.before, key), _of(c.after, key)) for c in place.changes]
        if key in shown or not all(moves) or any(change.before is ... for change in changes):
            continue
        if _takes_a_constant(changes):
            constants[key] = changes[0].after
        elif term := _move(changes, f"{state}[{literal(key)}]", f"before[{literal(key)}]"):
            terms.append(term)
    return constants, terms


def _takes_a_constant(changes: Sequence[Change]) -> bool:
    """Only what a program would name, such as a status. Any other value is an example's data."""
    value = changes[0].after
    is_word = isinstance(value, str) and bool(_CONSTANT.fullmatch(value))
    is_plain = is_word or value is True or value in (None, [], {}, 0)
    return is_plain and all(_is_same(value, change.after) for change in changes)


def equals(code: str, value: Any) -> Term:
    return Term(f"{code} {'is' if isinstance(value, bool | None) else '=='} {constant(value)}")


def _move(changes: Sequence[Change], now: str, was: str) -> Term | None:
    if any(type(side) not in (int, float) for c in changes for side in (c.before, c.after)):
        return None
    steps = [change.after - change.before for change in changes]
    ways = (way for way, holds in _MOVES.items() if all(map(holds, steps)))
    return next((Term(f"{now} {way.format(was)}", ("before",)) for way in ways), None)


def strays(place: Place) -> Iterator[str]:
    """The arguments that are contradicted by a field of the same name."""
    for change in _new_items(place.right) or place.right:
        for key in fields_of(change.after):
            for name, given in change.arguments.items():
                stored = change.after[key]
                is_compared = given is not None and not isinstance(stored, dict | list)
                is_namesake = is_compared and spelling(name) == spelling(key)
                if is_namesake and not _form_of(name, [(given, stored)]):
                    yield name


# --- Collections ---


def _new_items(changes: Sequence[Change]) -> list[Change]:
    """Each change with its one new item as the state. Empty unless every change has just one."""
    found = []
    for change in changes:
        before, after = change.before or type(change.after)(), change.after
        if isinstance(before, dict) and isinstance(after, dict) and len(after) > len(before):
            new = [
                after[key] for key in after if key not in before and isinstance(after[key], dict)
            ]
        elif isinstance(before, list) and isinstance(after, list):
            new = surplus(after, before)
            # An item that was edited looks new too. Only a full page loses an item to a new one.
            new = new if len(after) > len(before) or _is_shifted(before, after) else []
        else:
            new = []
        if len(new) != 1:
            return []
        found.append(Change(change.arguments, None, new[0]))
    return found


def _is_shifted(before: list[Any], after: list[Any]) -> bool:
    return len(before) > 2 and (before[1:] == after[:-1] or before[:-1] == after[1:])


def _of_a_new_item(place: Place, write: Write) -> Iterator[Fact]:
    if not (items := _new_items(place.changes)):
        return
    shown = _shown_fields(items, write, write.passed)
    is_batch = any(isinstance(value, list) for value in items[0].arguments.values())
    if not shown.keys().isdisjoint(write.required):
        yield Fact(_fields_code("obs.adds(", shown), [*shown])
    elif any(change.before is not None for change in place.changes) and not is_batch:
        yield Fact(Brackets("obs.adds(", []))
    if isinstance(items[0].after, dict):
        yield Fact(REFLECTS, [name for name in write.passed if name not in place.addressed_by])


def _gain(change: Change, name: str) -> int:
    value = change.arguments[name]
    now, was = (side.count(value) if side else 0 for side in (change.after, change.before))
    return int(now - was)


def _of_a_list(place: Place, write: Write, state: str) -> Iterator[Fact]:
    def found(change: Change, name: str, side: str) -> set[bool]:
        return {each in (getattr(change, side) or []) for each in change.arguments[name]}

    changes = place.changes
    for name in write.required:
        gain = f"gained({state}, before, {name})"
        if _always(changes, lambda c, name: _gain(c, name) == 1, name):
            yield Fact(Term(f"{gain} == 1", ("before", name)), [name])
        elif _always(changes, lambda c, name: _gain(c, name) < 0, name):
            yield Fact(Term(f"{gain} < 0", ("before", name)), [name])
        elif isinstance(changes[0].arguments[name], list):
            each = f"(each in {state} for each in {name})"
            for is_in, code in (True, f"all{each}"), (False, f"not any{each}"):
                ends = _always(changes, lambda c, n, to: found(c, n, "after") == {to}, name, is_in)
                if ends and all(found(c, name, "before") != {is_in} for c in place.right):
                    yield Fact(Term(code, (name,)), [name])


# --- Numbers and texts ---


def _of_a_number(place: Place, write: Write, state: str) -> Iterator[Fact]:
    def is_sum(change: Change, name: str, sign: int) -> bool:
        return bool(abs(change.after - (change.before or 0) - sign * change.arguments[name]) < 1e-6)

    changes = place.changes
    before = "(before or 0)" if any(change.before is None for change in changes) else "before"
    integers = {each.name for each in write.tool.parameters if each.types == {"integer"}}
    for name, (sign, symbol) in itertools.product(write.required, [(1, "+"), (-1, "-")]):
        if not isinstance(changes[0].arguments[name], bool) and _always(
            changes, is_sum, name, sign
        ):
            expected = f"{before} {symbol} {name}"
            is_exact = name in integers and all(isinstance(c.after, int) for c in changes)
            code = f"{state} == {expected}" if is_exact else f"is_close({state}, {expected})"
            yield Fact(Term(code, ("before", name)), [name])


def _of_an_edit(place: Place, write: Write) -> Iterator[Fact]:
    """`replaces` and `appends` take a text, or a mapping that has just one."""

    def text(value: Any) -> Any:
        return next(iter(value.values())) if isinstance(value, dict) and len(value) == 1 else value

    def is_append(change: Change, name: str) -> bool:
        added = change.after.removeprefix(change.before or "")
        is_kept = change.after.startswith(change.before or "")
        return bool(is_kept and added.strip() == change.arguments[name].strip() != "")

    def is_replacement(change: Change, old: str, new: str, name: str | None) -> bool:
        outcomes = {change.before}
        for edit in change.arguments[name] if name else [change.arguments]:
            outcomes = {t.replace(edit[old], edit[new], n) for t in outcomes for n in (1, -1)}
        return change.after in outcomes

    changes = [Change(c.arguments, text(c.before), text(c.after)) for c in place.changes]
    arguments = changes[0].arguments
    for name in write.required:
        # An overwrite of an empty text looks like an append.
        if any(change.before for change in changes) and _always(changes, is_append, name):
            yield Fact(Brackets("obs.appends(", [literal(name)]), [name])
        edit = arguments[name][0] if isinstance(arguments[name], list) and arguments[name] else None
        for old, new in itertools.permutations(edit if isinstance(edit, dict) else (), 2):
            if _always(changes, is_replacement, old, new, name):
                pairs = f"[(e[{literal(old)}], e[{literal(new)}]) for e in {name}]"
                yield Fact(Brackets("obs.replaces(", [f"lambda {name}: {pairs}"]), [name])
    for old, new in itertools.permutations(write.required, 2):
        if _always(changes, is_replacement, old, new, None):
            yield Fact(Brackets("obs.replaces(", [literal(old), literal(new)]), [old, new])


def _of_a_text(place: Place, write: Write, state: str) -> Iterator[Fact]:
    """A text that gained an argument. Only a whole line shows that nothing was added to it."""
    for name in write.required:
        if not isinstance(place.right[0].arguments[name], str) or name in place.addressed_by:
            continue
        labels, takes = _labels_around(place.changes, name), ("before", name)
        start, end = labels or ("", "")
        opening, closing = start and f"{literal(start)} + ", end and f" + {literal(end)}"
        expect = Term(f"gained({state}, before, {opening}{name}.strip()) > 0", takes)
        if labels:
            line = Term(f"gained_line({state}, before, {opening}{name}{closing})", takes)
            yield Fact(expect, [name], terms=[line])
        elif _always(place.changes, lambda c, name: _gain(c, name) > 0, name):
            yield Fact(expect, strength=Strength.CHANGE)


def _labels_around(changes: Sequence[Change], name: str) -> tuple[str, ...] | None:
    """What stands before and after the argument, in a line that every change added."""

    def labels(change: Change) -> set[tuple[str, ...]]:
        lines = surplus(str(change.after).splitlines(), str(change.before).splitlines())
        value = change.arguments[name]
        return {line.partition(value)[::2] for line in lines if value in line}

    one_line = [change for change in changes if len(change.arguments[name].splitlines()) == 1]
    shared = set.intersection(*map(labels, one_line)) if one_line else set()
    return min((each for each in shared if _LABEL.fullmatch("".join(each))), default=None)


def _presence(place: Place, state: str) -> Term | None:
    """That a thing is gone, or is now there. A read may say "not found" in its normal answer."""
    changes = place.changes
    if all(change.after is None for change in changes):
        return Term(f"{state} is None")
    if all(change.before is None for change in changes):
        is_addressed = place.addressed_by and (not place.picks or place.picks[-1].argument)
        return Term(f"{state} is not None") if is_addressed else None
    if place.picks or not _always(changes, lambda c: c.before.keys().isdisjoint(c.after.keys())):
        return None
    for side, code in ("after", f"{{}}({state})"), ("before", "{}(before)"):
        wordings = {wording_of(Response(getattr(c, side)), c.arguments) for c in changes}
        sizes = {len(list(leaves(getattr(change, side)))) for change in changes}
        if len(wordings) == 1 and all(wordings) and sizes == {1} and place.addressed_by:
            says = code.format(f"says({literal(wordings.pop())})")
            if side == "after":
                return Term(says)
            key = next(filter(is_python_name, changes[0].after), None)
            return Term(f"{literal(key)} in {state}") if key else None
    return None
