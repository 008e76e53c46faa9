"""Replays the examples' writes in a sandbox, rightly and wrongly, and records what reads show.

A trial is one reset: replay the earlier writes, read, write, read.
"""

import contextlib
import dataclasses
import itertools
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from otel_agent_obs._assessment.counting import WriteResult
from otel_agent_obs._assessment.matching import is_id_name
from otel_agent_obs._drafting.alterations import Fault, faults_for, other_lists
from otel_agent_obs._drafting.examples import Example, ExampleCall
from otel_agent_obs._drafting.json_values import Keys, differences, leaves, part_of, with_part
from otel_agent_obs._drafting.lookups import Lookup, lookups_for
from otel_agent_obs._drafting.refusals import form_of, text_of
from otel_agent_obs._drafting.sandboxes import Ask, Response, Sandbox
from otel_agent_obs._drafting.tool_lists import Tool
from otel_agent_obs._payload.canonical import encode
from otel_agent_obs._runtime.signatures import Arguments

PAUSE = 1.0  # seconds between two right replays, so that a clock's reading differs

# For each tool. With a second right replay of each case, and the trials that `learn` spends on
# the reads, they stay within 60 resets.
_CASES = 5
_FIRST_REPLAYS = 10
_FAULTS = 32
_CASES_PER_FAULT = 2

Views = Mapping[Lookup, tuple[Arguments, Response]]  # each lookup's request, and its response


@dataclass(frozen=True, slots=True)
class Judgement:
    """What a tool's checks made of one call."""

    result: WriteResult = "unchecked"
    alarm: str = ""
    states: Mapping[str, Any] = field(default_factory=dict)  # that they read afterwards


# Makes a call under its checks. It gets the tool, the arguments, the write, and a way to read.
Judge = Callable[[str, Arguments, Callable[[], Response], Ask], Judgement]


@dataclass(frozen=True, slots=True)
class Effect:
    """A call, and what the reads showed around it."""

    arguments: Arguments
    response: Response
    before: Views
    after: Views
    is_repeat: bool = False  # It came straight after the right call.


@dataclass(frozen=True, slots=True)
class Trial:
    fault: Fault
    seen: Effect  # the call as its caller made it
    real: Effect  # the last call that the tool got, with reads that are filled from that one
    judgement: Judgement


@dataclass(frozen=True, slots=True)
class Case:
    """One write of one example."""

    example: Example
    index: int

    @property
    def call(self) -> ExampleCall:
        return self.example.calls[self.index]


@dataclass
class Rehearsal:
    """The trials of one case."""

    case: Case
    lookups: list[Lookup]
    began: float
    right: list[Trial]
    wrong: list[Trial] = field(default_factory=list)  # with the dropped call last
    noise: set[Keys] = field(default_factory=set)  # what differs though no write made it

    def moved(self, effect: Effect) -> set[Lookup]:
        return {keys[0] for keys in changes(effect.before, effect.after) - self.noise}

    def shows(self, trial: Trial) -> bool:
        """Whether any read, or any check's state, is not as the right call leaves it."""
        return bool(_apart(self.right[-1], trial) - self.noise)

    def is_refusal(self, effect: Effect) -> bool:
        """An error, or an answer of another form than usual from a call that moved nothing."""
        if effect.response.error:
            return True
        usual = self.right[0].seen
        is_usual = form_of(effect.response, effect.arguments) == form_of(
            usual.response, usual.arguments
        )
        return not (is_usual or self.moved(effect))

    def is_wrong(self, trial: Trial) -> bool:
        """A fault is none if the tool refused it, or if it left what the right call leaves."""
        if trial.fault.kind == "altered" and self.is_refusal(trial.real):
            return False
        return trial.fault.kind not in ("longer", "next") and self.shows(trial)


@dataclass(frozen=True, slots=True)
class NotReplayed:
    example: str
    reason: str
    effect: Effect | None = None  # if it was tried


@dataclass
class ToolTrials:
    rehearsals: list[Rehearsal] = field(default_factory=list)
    not_replayed: list[NotReplayed] = field(default_factory=list)

    @property
    def ran_without_effect(self) -> bool:
        return any(each.effect and not each.effect.response.error for each in self.not_replayed)


class Stage:
    """A sandbox and its examples. Calls of tools other than `reads` are the writes."""

    def __init__(
        self, sandbox: Sandbox, examples: Sequence[Example], say: Callable[[str], None]
    ) -> None:
        self.say = say
        self.tools = {tool.name: tool for tool in sandbox.tools(examples[0].name)}
        self.reads: list[Tool] = []
        self._sandbox = sandbox
        self._examples = [self._fitted(example) for example in examples]
        self._calls = [call for example in self._examples for call in example.calls]

    def _fitted(self, example: Example) -> Example:
        """Without the calls that replaying another will make, and aimed at the sandbox."""
        calls = []
        for call in example.calls:
            if self.tools.keys().isdisjoint(call.inside):
                flaw = call.flaw if call.tool in self.tools else "the sandbox has no such tool"
                arguments = self._sandbox.relocated(call.arguments)
                calls.append(dataclasses.replace(call, arguments=arguments, flaw=flaw))
        return Example(example.name, tuple(calls))

    def cases(self) -> dict[str, list[Case]]:
        """Each write's cases. Those come first that differ most from the ones before them."""
        ranked: dict[str, list[tuple[Any, Case]]] = {name: [] for name in self.tools}
        met: Counter[tuple[Any, ...]] = Counter()
        reads = {read.name for read in self.reads}
        for example in self._examples:
            for index, call in enumerate(example.calls):
                if call.tool not in reads:
                    tool, names = call.tool, frozenset(call.arguments)
                    traits = (tool, encode(call.arguments)), (tool, names), (tool, id(example))
                    rank = met[traits[0]], bool(met[traits[1]]), met[traits[2]]
                    ranked.setdefault(tool, []).append((rank, Case(example, index)))
                    met.update(traits)
        return {
            tool: [case for _, case in sorted(cases, key=lambda each: each[0])]
            for tool, cases in ranked.items()
            if cases
        }

    @contextlib.contextmanager
    def ready_for(self, case: Case) -> Iterator[tuple[Ask, Callable[[Arguments], Arguments]]]:
        """A fresh sandbox after the earlier writes, and what gives a call this replay's ids."""
        ids, reads = _NewIds(), {read.name for read in self.reads}
        with self._sandbox.fresh(case.example.name) as ask:
            for call in case.example.calls[: case.index]:
                if not (call.flaw or call.tool in reads):
                    ids.note(call.result, ask(call.tool, ids.put_in(call.arguments)).state)
            yield ask, ids.put_in

    def lookups(self, case: Case, arguments: Arguments, result: Any = None) -> list[Lookup]:
        return lookups_for(self.reads, arguments, result, [*case.example.calls, *self._calls])

    def rehearse(
        self, tools: Collection[str], judge: Judge | None = None, *, vary_lists: bool = False
    ) -> dict[str, ToolTrials]:
        """Each case's second right replay comes last, so that any clock has moved by then."""
        found = {}
        cases = {tool: each for tool, each in self.cases().items() if tool in tools}
        for number, tool in enumerate(cases, 1):
            self.say(f"Trying {tool} ({number} of {len(cases)})")
            found[tool] = self._first_replays(cases[tool], judge)
            for rehearsal, fault in self._planned(found[tool].rehearsals, vary_lists):
                with self.ready_for(rehearsal.case) as ready:
                    rehearsal.wrong.append(_trial(rehearsal, fault, judge, *ready))
        for number, (tool, trials) in enumerate(found.items(), 1):
            if trials.rehearsals:
                self.say(f"Dropping calls of {tool} ({number} of {len(cases)})")
            for rehearsal in list(trials.rehearsals):
                self._replay_again(rehearsal, judge)
                if not rehearsal.shows(rehearsal.wrong[-1]):
                    trials.rehearsals.remove(rehearsal)
                    trials.not_replayed.append(_without_effect(rehearsal))
        return found

    def _first_replays(self, cases: Sequence[Case], judge: Judge | None) -> ToolTrials:
        flawed = [NotReplayed(c.example.name, c.call.flaw) for c in cases if c.call.flaw]
        trials = ToolTrials(not_replayed=flawed)
        for case in [case for case in cases if not case.call.flaw][:_FIRST_REPLAYS]:
            rehearsal = self._first_replay(case, judge)
            if _may_have_acted(rehearsal):
                trials.rehearsals.append(rehearsal)
            else:
                trials.not_replayed.append(_without_effect(rehearsal))
            if len(trials.rehearsals) == _CASES:
                break
        return trials

    def _first_replay(self, case: Case, judge: Judge | None) -> Rehearsal:
        """It also finds the lookups, some of which need the write's result."""
        with self.ready_for(case) as (ask, with_ids):
            arguments = with_ids(case.call.arguments)
            rehearsal = Rehearsal(case, self.lookups(case, arguments), 0, [])
            trial = _trial(rehearsal, Fault("none"), judge, ask, with_ids)
            result = trial.seen.response.state
            located = [
                each for each in self.lookups(case, arguments, result) if each.takes("result")
            ]
            after = {**trial.seen.after, **look(ask, located, arguments, result)}
        effect = dataclasses.replace(trial.seen, after=after)
        answered = (lookup for views in (effect.before, after) for lookup in _answered(views))
        trial = Trial(trial.fault, effect, effect, trial.judgement)
        return Rehearsal(case, list(dict.fromkeys(answered)), time.monotonic(), [trial])

    def _planned(
        self, rehearsals: Sequence[Rehearsal], vary_lists: bool
    ) -> list[tuple[Rehearsal, Fault]]:
        """Every kind of fault once, before any is tried again. The cases take turns."""
        by_kind = defaultdict(list)
        for rehearsal in rehearsals:
            call = rehearsal.case.call
            calls = [*rehearsal.case.example.calls, *self._calls]
            varied = other_lists(call, calls) if vary_lists else ()
            for fault in (*varied, *faults_for(call, self.tools[call.tool], calls)):
                by_kind[fault.is_neighbour, fault.kind, fault.keys].append((rehearsal, fault))
        kinds = [by_kind[kind] for kind in sorted(by_kind, key=lambda kind: kind[0])]
        planned = (
            each[(number + turn) % len(each)]
            for turn in range(_CASES_PER_FAULT)
            for number, each in enumerate(kinds)
            if turn < len(each)
        )
        return list(itertools.islice(planned, _FAULTS))

    def _replay_again(self, rehearsal: Rehearsal, judge: Judge | None) -> None:
        """A dropped call leaves the sandbox as it was, so it needs no reset of its own."""
        wait_from(rehearsal.began)
        with self.ready_for(rehearsal.case) as ready:
            dropped = _trial(rehearsal, Fault("dropped"), judge, *ready)
            second = _trial(rehearsal, Fault("none"), judge, *ready)
        first = rehearsal.right[0]
        rehearsal.noise = (
            _apart(first, second)
            | changes(first.seen.before, second.seen.before)
            | changes(dropped.seen.before, dropped.seen.after)
        )
        rehearsal.right.append(second)
        rehearsal.wrong.append(dropped)


def wait_from(began: float) -> None:
    time.sleep(max(0, began + PAUSE - time.monotonic()))


def _trial(
    rehearsal: Rehearsal,
    fault: Fault,
    judge: Judge | None,
    ask: Ask,
    with_ids: Callable[[Arguments], Arguments],
) -> Trial:
    call, lookups = rehearsal.case.call, rehearsal.lookups
    arguments, sent = with_ids(call.arguments), with_ids(fault.sent(call.arguments))
    usual = rehearsal.right[0].seen.response if rehearsal.right else Response()
    # Before the write, the usual result says where a new thing would be.
    before = look(ask, lookups, arguments, usual.state)
    real_before = look(ask, lookups, sent, usual.state, known=before)
    responses: list[Response] = []

    def write() -> Response:
        nonlocal real_before
        if fault.kind in ("doubled", "next"):
            responses.append(ask(call.tool, arguments))
            real_before = look(ask, lookups, sent, responses[0].state)
        responses.append(usual if fault.kind == "dropped" else ask(call.tool, sent))
        return responses[0]

    judgement = judge(call.tool, arguments, write, ask) if judge else Judgement()
    response = responses[0] if responses else write()
    after = look(ask, lookups, arguments, response.state)
    real_after = look(ask, lookups, sent, responses[-1].state, known=after)
    seen = Effect(arguments, response, before, after)
    real = Effect(sent, responses[-1], real_before, real_after, is_repeat=len(responses) > 1)
    return Trial(fault, seen, real, judgement)


def look(
    ask: Ask,
    lookups: Sequence[Lookup],
    arguments: Arguments,
    result: Any,
    known: Views | None = None,
) -> Views:
    """Make each lookup that can be filled. A request that `known` has is not made again."""
    answered = responses_in(known or {})
    views = {}
    for lookup in lookups:
        if (request := lookup.request(arguments, result)) is not None:
            if (key := (lookup.tool, encode(request))) not in answered:
                answered[key] = ask(lookup.tool, request)
            views[lookup] = request, answered[key]
    return views


def responses_in(views: Views) -> dict[tuple[str, bytes], Response]:
    return {
        (lookup.tool, encode(request)): response for lookup, (request, response) in views.items()
    }


def changes(before: Views, after: Views) -> set[Keys]:
    """Where the reads differ. Each place begins with its lookup."""
    return {
        keys
        for lookup in before.keys() & after.keys()
        for keys in differences(_shown(before[lookup][1]), _shown(after[lookup][1]), (lookup,))
    }


def _shown(response: Response) -> Any:
    return response.state if response.error is None else ...


def _answered(views: Views) -> list[Lookup]:
    return [lookup for lookup, (_, response) in views.items() if not response.error]


def _apart(one: Trial, other: Trial) -> set[Keys]:
    states, others = one.judgement.states, other.judgement.states
    checks = states.keys() & others.keys()
    return changes(one.seen.after, other.seen.after) | {
        keys for check in checks for keys in differences(states[check], others[check], (check,))
    }


def _may_have_acted(rehearsal: Rehearsal) -> bool:
    """A read that needs the result has no baseline yet. Only the dropped call will tell."""
    [trial] = rehearsal.right
    is_located = any(lookup.takes("result") for lookup in rehearsal.lookups)
    is_seen = trial.judgement.result in ("observed", "changed")
    return not trial.seen.response.error and bool(
        is_located or is_seen or rehearsal.moved(trial.seen)
    )


def _without_effect(rehearsal: Rehearsal) -> NotReplayed:
    effect = rehearsal.right[0].seen
    reason = "no read shows an effect"
    if error := effect.response.error:
        kind = f"{type(error).__name__}: " if effect.response.raised else ""
        reason = f"it failed: {kind}{text_of(effect.response)[:200]}"
    return NotReplayed(rehearsal.case.example.name, reason, effect)


class _NewIds:
    """The ids that a replay was answered with, in place of those in the example."""

    def __init__(self) -> None:
        self._new: dict[str, tuple[Any, Any]] = {}  # for an old id: the new one, and its field

    def note(self, recorded: Any, replayed: Any) -> None:
        for keys, old in leaves(recorded):
            with contextlib.suppress(LookupError):
                new = part_of(replayed, keys)
                if type(old) is type(new) and type(old) in (str, int) and old != new:
                    self._pair(old, new, keys[-1] if keys else None)

    def _pair(self, old: Any, new: Any, name: Any) -> None:
        """An id may be the whole value, or a word in a sentence such as "Created T-17."."""
        if isinstance(old, str) or not isinstance(name, str) or is_id_name(name):
            self._new[str(old)] = new, name
        words = [re.findall(r"\w+(?:-\w+)*", each) for each in (old, new) if isinstance(each, str)]
        if words and len(words[0]) == len(words[1]):
            for word, other in zip(*words, strict=True):
                if word != other and re.search(r"\d", word):
                    self._new.setdefault(word, (other, None))

    def put_in(self, arguments: Arguments) -> Arguments:
        for keys, old in list(leaves(arguments)):
            if str(old) in self._new and type(old) in (str, int):
                new, field_name = self._new[str(old)]
                name = [key for key in keys if isinstance(key, str)][-1]
                # A number may as well be a quantity, so its argument must be named as an id.
                if not str(old).isdigit() or is_id_name(name) or name == field_name:
                    is_number = isinstance(old, int) and str(new).isdigit()
                    arguments = with_part(arguments, keys, int(new) if is_number else str(new))
        return arguments
