"""Chooses a tool's checks among its drafts.

Each trial was recorded once. Every draft is run, exactly as it would be printed, against those
recordings, so choosing costs no reset.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from otel_agent_obs._drafting.drafts import (
    HELPERS,
    MODULES,
    Draft,
    declined_code,
    declined_source,
)
from otel_agent_obs._drafting.facts import REFLECTS, Strength, Term, strays
from otel_agent_obs._drafting.json_values import leaves
from otel_agent_obs._drafting.places import Place, Write, can_be_taken, places_of
from otel_agent_obs._drafting.printing import Brackets, ModuleEntry
from otel_agent_obs._drafting.sandboxes import Response
from otel_agent_obs._drafting.trials import Effect, Judgement, responses_in
from otel_agent_obs._drafting.verify import RehearsedChecks, ToolProof, proof_of
from otel_agent_obs._payload.canonical import encode
from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._toolsets.tool_set import ToolSet

_MAX_CHECKS = 3  # for one tool

_Play = Callable[[Effect], Judgement]


@dataclass(frozen=True, slots=True)
class _Tried:
    """A draft that was quiet on every right call, and raised an alarm on every dropped one."""

    draft: Draft
    caught: frozenset[int]  # which of the wrong writes
    shown: frozenset[str]  # the arguments that it compares, or that address its read
    observed: int  # how many right calls
    is_fragile: bool  # It alarmed on an altered call that was right in itself, or it may tick.

    @property
    def may_be_sure(self) -> bool:
        return self.observed > 0


class Chooser:
    """Chooses one tool's checks."""

    def __init__(self, write: Write, patterns: Sequence[str]) -> None:
        self._write = write
        self._declined = declined_code(write, bool(patterns))
        self._wrong = [t for r in write.rehearsals for t in r.wrong if r.is_wrong(t)]
        self._module: dict[str, Any] = {}
        imports = f"import {', '.join(MODULES)}, otel_agent_obs as obs"
        exec("\n".join([imports, *HELPERS.values(), declined_source(patterns)]), self._module)

    def entry(self, drafts: Sequence[Draft]) -> ModuleEntry:
        tool = self._write.tool.name
        chosen = self._chosen([tried for draft in drafts if (tried := self._tried(draft))])
        if not chosen:
            return ModuleEntry(f"No read moved in the same way in every example of {tool}.")
        guards, doubt = self._conditions(chosen)
        code = self._code(chosen, None if doubt else guards)
        proof = self._proof(code)
        if "false_observed" in proof.problems:
            doubt = "a wrong write would pass"
            proof = self._proof(code := self._code(chosen, None))
        checks = code[0] if len(code) == 1 else Brackets("[", code, "]")
        return ModuleEntry(" ".join(self._remarks(proof, doubt, chosen)), tool, checks)

    # --- Running drafts against the recordings ---

    def _player(self, code: Sequence[Brackets]) -> _Play:
        """The code has a server's text only in literals, so it is as safe to run as the module."""
        tool = self._write.tool.name
        made = [eval(str(each), self._module) for each in code]
        checks = RehearsedChecks(ToolSet({tool: made}, None, (), False))

        def play(effect: Effect) -> Judgement:
            answers = responses_in(effect.before)

            def write() -> Response:
                nonlocal answers
                answers = responses_in(effect.after)
                return effect.response

            def ask(tool: str, request: Arguments) -> Response:
                return answers[tool, encode(request)]

            return checks.judge(tool, effect.arguments, write, ask)

        return play

    def _proof(self, code: Sequence[Brackets]) -> ToolProof:
        play = self._player(code)
        return proof_of(self._write.rehearsals, lambda trial: play(trial.seen))

    def _tried(self, draft: Draft) -> _Tried | None:
        write, place, fact = self._write, draft.place, draft.fact
        try:
            play = self._player([draft.code(self._declined, [])])
        except (TypeError, SyntaxError):  # The fact needs a baseline, or a name does not fit.
            return None
        right = Counter[str]()
        for rehearsal in write.rehearsals:
            right.update(play(trial.seen).result for trial in rehearsal.right)
            if right.keys() - {"observed", "changed"} or not play(rehearsal.wrong[-1].seen).alarm:
                return None
        # A write that uses something up, as a commit does, has nothing to do when it is repeated.
        uses_up = any(value == [] for value in fact.constants.values())
        others = (each for each in write.further if not (uses_up and each.is_repeat))
        further = Counter(play(each).result for each in others if place.lookup in each.after)
        return _Tried(
            draft,
            frozenset(n for n, trial in enumerate(self._wrong) if play(trial.seen).alarm),
            frozenset({*fact.shows, *place.addressed_by} if right["observed"] else ()),
            right["observed"] and right["observed"] + further["observed"],
            bool(further["alarm"] or (place.ticks and not fact.expect)),
        )

    # --- Choosing ---

    def _chosen(self, left: list[_Tried]) -> list[_Tried]:
        """The best, and then each that catches more, compares more, or shows another thing."""
        chosen: list[_Tried] = []
        caught: set[int] = set()
        shown: set[str] = set()
        known: set[str] = set()

        def merit(tried: _Tried) -> tuple[Any, ...]:
            place, fact = tried.draft.place, tried.draft.fact
            indirect = sum(origin.keys != (name,) for name, origin in place.lookup.fills)
            return (
                not tried.is_fragile,
                len(tried.caught - caught),
                len(tried.shown - shown),
                tried.observed,
                (fact.strength, bool(fact.expect)) if tried.observed else (0, not fact.expect),
                not place.lookup.takes("result"),
                -indirect,
                len(place.lookup.fills),
                -len(place.picks),
            )

        def adds_something(tried: _Tried) -> bool:
            place, fact = tried.draft.place, tried.draft.fact
            is_another_thing = (
                fact.strength is not Strength.PRESENCE
                and not any(_is_same_subject(place, each.draft.place) for each in chosen)
                and _are_mostly_new(_values_moved(place), known)
            )
            shows_more = tried.shown - shown or is_another_thing
            is_gain = tried.caught - caught or (tried.may_be_sure and shows_more)
            return bool(is_gain) and not tried.is_fragile

        while left and len(chosen) < _MAX_CHECKS:
            chosen.append(best := max(left, key=merit))
            caught |= best.caught
            shown |= best.shown
            known |= _values_moved(best.draft.place)
            left = [tried for tried in left if tried is not best and adds_something(tried)]
        return chosen

    def _conditions(self, chosen: Sequence[_Tried]) -> tuple[list[Term], str]:
        """What else a ✓ needs, or why there can be none."""
        write = self._write
        shown = {name for tried in chosen for name in tried.shown}
        is_reflected = any(t.draft.fact.expect is REFLECTS and t.may_be_sure for t in chosen)
        names = dict.fromkeys([*write.passed, *(each.name for each in write.tool.parameters)])
        unseen = [n for n in names if write.is_unseen(n) or not (is_reflected or n in shown)]
        if all(tried.draft.place.lookup.takes("result") for tried in chosen):
            return [], "only the tool's own result says where to look"
        if not (
            all(t.may_be_sure for t in chosen)
            and any(t.draft.fact.strength > Strength.MOVE for t in chosen)
        ):
            return [], "the read shows only that something changed"
        if lost := [name for name in unseen if write.always_passes(name) or not can_be_taken(name)]:
            return [], f"no read shows {', '.join(lost)}"
        return [Term(f"{name} is None", (f"{name}=None",)) for name in unseen], ""

    def _code(self, chosen: Sequence[_Tried], guards: Sequence[Term] | None) -> list[Brackets]:
        """A call is observed only if all its checks are, so the first alone has the guards."""
        code, named = [], Counter[str]()
        for tried in chosen:
            named[name := tried.draft.name] += 1
            name += f" {named[name]}" if named[name] > 1 else ""
            code.append(dataclasses.replace(tried.draft, name=name).code(self._declined, guards))
            guards = guards and []
        return code

    def _remarks(self, proof: ToolProof, doubt: str, chosen: Sequence[_Tried]) -> Iterator[str]:
        examples = proof.right.total()
        yield f"From {examples} example{'s' * (examples != 1)}."
        kinds = {"dropped": proof.dropped, "wrong": proof.wrong}
        caught = (f"{n['alarm']} of {n.total()} {kind}" for kind, n in kinds.items() if n)
        yield f"verify: {proof.right['observed']} observed; caught {', '.join(caught)}."
        if proof.unseen:
            yield f"Passed unseen: {', '.join(proof.unseen)}."
        if doubt:
            yield f"Never observed, since {doubt}."
        compared = {
            n for t in chosen if t.draft.fact.expect is not REFLECTS for n in t.draft.fact.shows
        }
        astray = {name: None for place in places_of(self._write) for name in strays(place)}
        for name in astray:
            if name not in compared:
                yield f"The field {name} did not follow its argument: is that a bug in the tool?"


def _is_same_subject(place: Place, other: Place) -> bool:
    is_same_thing = bool(place.addressed_by) and place.addressed_by == other.addressed_by
    return place.lookup.tool == other.lookup.tool or is_same_thing


def _values_moved(place: Place) -> set[str]:
    """The values that came or went in the first example. Two reads of one thing share them."""
    change = place.right[0]
    was, now = (
        Counter(
            word for keys, v in leaves(side) if keys not in change.noise for word in str(v).split()
        )
        for side in (change.before, change.after)
    )
    return set((was - now) + (now - was)) - {"None", ""}


def _are_mostly_new(values: set[str], known: set[str]) -> bool:
    """A path is not new if its file's name is known."""
    new = [value for value in values - known if value.rpartition("/")[2] not in known]
    return len(new) > len(values) / 2
