"""Whether each phase of a run was done, in the words of the person who waited.

A step that fell short counts against the phases around it. If the step was tried again, it counts
only against the phases that ended before that next try.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator
from enum import Enum

from otel_agent_obs import _names as names
from otel_agent_obs._traces.approvals import SpanKey, is_answer, is_wait
from otel_agent_obs._traces.conventions import (
    Kind,
    conversation_of,
    is_true_fact,
    outcome_of,
    tool_name,
)
from otel_agent_obs._traces.failures import Failures
from otel_agent_obs._traces.spans import quantity
from otel_agent_obs._traces.traces import Step, Trace


class PhaseResult(Enum):
    """From the best to the worst: the words, a mark, and the class that gives them their look."""

    DONE = "Done", "✓", "good"
    APPROVED = "Approved", "✓", "good"
    TRIED_AGAIN = "Tried again", "↻", "quiet"
    CONTINUED = "Continued", "→", "quiet"
    WAITING = "Waiting", "…", "unsure"
    UNCONFIRMED = "Not confirmed", "?", "unsure"
    PARTLY_DONE = "Not all done", "!", "unsure"
    STOPPED = "Stopped", "–", "quiet"
    UNANSWERED = "No answer", "✗", "bad"
    NOT_APPROVED = "Not approved", "✗", "bad"
    NOT_DONE = "Not done", "✗", "bad"


# How the calls that have run ended, by each of their marks. One is kept over all the traces, since
# a gate refuses the repeat of a call that an earlier run made.
EarlierCalls = dict[Hashable, PhaseResult]

_ORDER = {result: position for position, result in enumerate(PhaseResult)}
_DECISIONS = {
    "pending": PhaseResult.WAITING,
    "approved": PhaseResult.APPROVED,
    "rejected": PhaseResult.NOT_APPROVED,
    "unanswered": PhaseResult.UNANSWERED,
}
# A failed model call or request, once handled, leaves nothing undone. One of these does.
_WORK = (Kind.AGENT, Kind.PHASE, Kind.TOOL, Kind.CHECK)
_LOOKUPS = ("retrieval", "memory")  # the kinds of phase that change nothing
_REPEAT_GUARD = "no_blind_retry"


class PhaseResults:
    """How each step ended, and the run. Steps are known by their positions in the trace."""

    def __init__(self, trace: Trace, earlier: EarlierCalls) -> None:
        steps = self._steps = trace.steps
        failures = Failures(trace)
        self._tops = {*failures.tops, *(n for n, step in enumerate(steps) if step.parent is None)}
        self._in_time = sorted(range(len(steps)), key=lambda index: steps[index].span.start)
        self._last_waits: dict[SpanKey | None, int] = {
            approval.first_wait: index
            for index in self._in_time
            if is_wait(steps[index].span) and (approval := steps[index].approval)
        }
        self._tries = _Tries(steps, self._in_time)
        self._fatal = failures.fatal_path
        self._passing_on = _passing_on(steps, failures)
        self._shown = [PhaseResult.DONE] * len(steps)
        self._unmended: set[tuple[int, PhaseResult]] = (
            set()
        )  # results that no later try made up for

        lost = trace.lost_verdicts.keys() - {"observed"}
        self.run = PhaseResult.UNCONFIRMED if lost else PhaseResult.DONE
        for index, step in enumerate(steps):
            if step.verdict and step.verdict.is_claim:
                self._count_claim(step)
            elif (_is_work(step) or index in self._tops) and not _is_refused_repeat(step):
                self._count(index, self._own(index))
        self._count_repeats(earlier)

    def of_phase(self, index: int) -> PhaseResult:
        step = self._steps[index]
        if is_wait(step.span) and step.approval:
            last = self._steps[self._last_waits[step.approval.first_wait]].approval or step.approval
            return _DECISIONS.get(last.decision, PhaseResult.CONTINUED)
        shown = self._shown[index]
        if shown is PhaseResult.DONE or any(
            (index, result) in self._unmended for result in PhaseResult
        ):
            return shown
        is_visit = names.MACHINE_TO in step.span.attributes
        return (
            PhaseResult.TRIED_AGAIN if is_visit or self._tries.after(index) is not None else shown
        )

    def _own(self, index: int) -> PhaseResult:
        """What a step says of itself, apart from the steps inside it."""
        step = self._steps[index]
        ended, approval = outcome_of(step.span), step.approval
        if step.kind is Kind.CHECK:
            return _of_check(step)
        if approval and is_wait(step.span):
            # The wait speaks for the call until the trace has the call itself.
            was_made = approval.decision == "resumed" or (
                approval.decision == "approved" and is_answer(step.span)
            )
            if was_made or self._last_waits[approval.first_wait] != index:
                return PhaseResult.DONE
            return _DECISIONS.get(approval.decision, PhaseResult.CONTINUED)
        if approval and approval.is_refused:
            return PhaseResult.DONE  # Its wait says so.
        # A call that raised may have taken effect all the same. Its check knows better.
        if step.kind is Kind.TOOL and step.worst and ended == "error":
            return PhaseResult.DONE if step.worst == "observed" else PhaseResult.UNCONFIRMED
        if step.verdict and step.verdict.status != "observed":
            return PhaseResult.UNCONFIRMED
        if index in self._passing_on:
            has_crashed = step.kind is Kind.AGENT and ended == "error"
            return PhaseResult.UNCONFIRMED if has_crashed else PhaseResult.DONE
        if ended == "paused":
            # Later spans show that the run went on. They do not show that this call was made.
            went_on = approval is not None and step.kind is not Kind.TOOL
            return PhaseResult.CONTINUED if went_on else PhaseResult.WAITING
        if ended == "error" and names.VERDICT in step.span.attributes and step.worst != "observed":
            return PhaseResult.UNCONFIRMED
        return {"ok": PhaseResult.DONE, "cancelled": PhaseResult.STOPPED}.get(
            ended, PhaseResult.NOT_DONE
        )

    def _count(self, index: int, result: PhaseResult) -> None:
        """Count a step's own result against that step, and against those around it."""
        if result is PhaseResult.DONE:
            return
        steps, next_try = self._steps, self._tries.after(index)
        at: int | None = index
        while at is not None:
            if next_try is None:
                if (at, result) in self._unmended:
                    break
                self._unmended.add((at, result))
                if at in self._tops:
                    self.run = _worst(self.run, result)
            elif self._tries.contains(at, next_try):
                break
            self._shown[at] = _worst(self._shown[at], result)
            step, at = steps[at], steps[at].parent
            went_on = at is not None and outcome_of(steps[at].span) == "ok"
            is_a_part = went_on and step.kind is not Kind.CHECK and index not in self._fatal
            if is_a_part and result in (PhaseResult.NOT_DONE, PhaseResult.STOPPED):
                result = PhaseResult.PARTLY_DONE

    def _count_claim(self, claim: Step) -> None:
        """A false sentence is no fault of its phase. It puts the run in doubt until it is true."""
        later = (step for step in self._steps if step.span.start > claim.span.start)
        if not any(_makes_true(step, claim) for step in later):
            self.run = _worst(self.run, PhaseResult.UNCONFIRMED)

    def _count_repeats(self, earlier: EarlierCalls) -> None:
        """A refused repeat stands as its first call does, if the traces show which call that is."""
        for index in self._in_time:
            step = self._steps[index]
            if _has_acted(step):
                marks = [*_call_marks(step), *step.span.texts(names.GATE_CALL_ID)]
                earlier |= dict.fromkeys(marks, self._shown[index])
            elif _is_refused_repeat(step):
                # The reason names the first call by its id. A summary has no reason.
                named = re.findall(r"[\w-]+", step.span.text(names.GATE_REASON) or "")
                marks = [*named, *_call_marks(self._steps[self._tries.owners[index]])]
                found = (earlier[mark] for mark in marks if mark in earlier)
                self._count(index, next(found, PhaseResult.UNCONFIRMED))


class _Tries:
    """Which tool calls and phases were tried again."""

    def __init__(self, steps: tuple[Step, ...], in_time: list[int]) -> None:
        self._steps = steps
        self._ends = list(range(1, len(steps) + 1))  # where each step's descendants end
        for index in reversed(range(len(steps))):
            if (parent := steps[index].parent) is not None:
                self._ends[parent] = max(self._ends[parent], self._ends[index])

        self.owners: list[int] = []  # the nearest tool call or phase, at or above each step
        self._in_lookup: list[bool] = []
        for index, step in enumerate(steps):
            parent, kind = step.parent, step.span.text(names.ACTIVITY_KIND)
            is_phase = step.kind is Kind.PHASE and not is_wait(step.span)
            outer = index if parent is None else self.owners[parent]
            is_next_try = step.kind is Kind.TOOL and step.span.start > steps[outer].span.end
            self.owners.append(index if is_phase or step.is_tool_call or is_next_try else outer)
            inherited = parent is not None and self._in_lookup[parent]
            self._in_lookup.append(kind in _LOOKUPS if is_phase else inherited)

        self._by_mark: defaultdict[Hashable, list[int]] = defaultdict(list)
        self._by_name: defaultdict[str, list[int]] = defaultdict(list)
        for index in in_time:
            self._by_name[steps[index].span.name].append(index)
            for mark in self._marks(index):
                self._by_mark[mark].append(index)

    def contains(self, outer: int, inner: int) -> bool:
        return outer <= inner < self._ends[outer]

    def after(self, index: int) -> int | None:
        """The next try of the call or phase that this step belongs to."""
        owner = self.owners[index]
        step = self._steps[owner]
        if step.kind is not Kind.TOOL and outcome_of(step.span) == "ok":
            return None  # A phase that ended well and is entered again has other work to do.
        found = [self._next(owner, self._by_mark[mark]) for mark in self._marks(owner)]
        if outcome_of(step.span) == "paused":
            found += (n for n in self._by_name[step.span.name] if self._replays(n, owner))
        tries = (n for n in found if n is not None and self._steps[n].span.start >= step.span.end)
        return min(tries, key=lambda n: self._steps[n].span.start, default=None)

    def _replays(self, later: int, paused: int) -> bool:
        """`obs.resume` puts a paused call's next try inside it. A framework puts it beside it."""
        if self.contains(paused, later):
            return True
        first, second = self._steps[paused], self._steps[later]
        if names.GATE_CALL_ID in first.span.attributes:
            return False  # Its approval says what became of it.
        if call_id := first.span.text(names.TOOL_CALL_ID):
            return call_id == second.span.text(names.TOOL_CALL_ID)
        return first.kind is Kind.TOOL and not _call_marks(first)

    def _next(self, index: int, alike: list[int]) -> int | None:
        steps, first = self._steps, self._steps[index]
        start = bisect_left(alike, first.span.end, key=lambda n: steps[n].span.start)
        for later in alike[start:]:
            # A call that was refused, or is waiting, mends nothing that an earlier one did.
            if later == index or (_has_acted(first) and not _has_acted(steps[later])):
                continue
            if self._only_reads(index) or not _differ_in_secret(first, steps[later]):
                return later
        return None

    def _marks(self, index: int) -> Iterator[Hashable]:
        """Steps that share a mark are tries of one thing. A read may be tried with other words."""
        step = self._steps[index]
        if step.kind is Kind.TOOL and self.owners[index] == index:
            yield from _call_marks(step)
            if self._only_reads(index):
                yield tool_name(step.span)
        elif step.kind is Kind.PHASE:
            if names.MACHINE_TO in step.span.attributes or self._in_lookup[index]:
                yield step.span.name, step.span.text(names.MACHINE_NAME)
            elif digest := step.span.text(names.INPUT_DIGEST):
                yield step.span.name, digest

    def _only_reads(self, index: int) -> bool:
        step = self._steps[index]
        is_guarded = step.checked or names.GATE_CALL_ID in step.span.attributes
        return step.read_only or (self._in_lookup[index] and not is_guarded)


def _call_marks(call: Step) -> list[Hashable]:
    """Equal arguments or digests show one call. Digests from two processes are never equal."""
    span = call.span
    values = (span.text(key) for key in (names.TOOL_ARGUMENTS, names.INPUT_DIGEST, "input.value"))
    scope = conversation_of(span) or span.trace_id
    is_tool = call.kind is Kind.TOOL
    return [(scope, tool_name(span), value) for value in values if value and is_tool]


def _differ_in_secret(first: Step, later: Step) -> bool:
    """A digest leaves masked arguments out, but a run's count of attempts does not."""
    keys = names.RUN_ID, names.INPUT_DIGEST
    look_alike = all(first.span.text(key) == later.span.text(key) for key in keys)
    return look_alike and _has_acted(first) and quantity(later.span.attributes, names.ATTEMPT) == 1


def _passing_on(steps: tuple[Step, ...], failures: Failures) -> set[int]:
    """The steps that failed or paused only because some work inside them did."""
    found: set[int] = set()
    around_a_pause: set[int | None] = set()
    for index in reversed(range(len(steps))):
        step, source = steps[index], failures.sources.get(index)
        is_paused = outcome_of(step.span) == "paused"
        if source is not None and (_is_work(steps[source]) or source in found):
            found.add(index)
        if is_paused and index in around_a_pause:
            found.add(index)
        if (is_paused and _is_work(step)) or index in around_a_pause:
            around_a_pause.add(step.parent)
    return found


def _makes_true(step: Step, claim: Step) -> bool:
    if fact := claim.span.text(names.FACT):
        return is_true_fact(step.span) and step.span.text(names.FACT) == fact
    return _has_acted(step) and claim.span.text(names.CHECK) == f"claim {tool_name(step.span)}"


def _of_check(check: Step) -> PhaseResult:
    if check.finding and check.finding.kind == names.DECLINED:
        return PhaseResult.NOT_DONE
    if not check.verdict or check.span.attributes.get(names.ALREADY_MET) is True:
        return PhaseResult.DONE
    known = {"observed": PhaseResult.DONE, "not_observed": PhaseResult.NOT_DONE}
    return known.get(check.verdict.status, PhaseResult.UNCONFIRMED)


def _is_work(step: Step) -> bool:
    return step.kind in _WORK or _is_denial(step)


def _is_denial(step: Step) -> bool:
    """The span in which a gate says why it refused a call."""
    return step.kind is Kind.STEP and names.GATE_DECIDED_BY in step.span.attributes


def _is_refused_repeat(step: Step) -> bool:
    return _is_denial(step) and step.span.text(names.GATE_DECIDED_BY) == _REPEAT_GUARD


def _has_acted(step: Step) -> bool:
    return step.is_tool_call and outcome_of(step.span) not in names.STOPPED


def _worst(*results: PhaseResult) -> PhaseResult:
    return max(results, key=_ORDER.__getitem__)
