"""What went wrong in a run, the most serious first."""

import hashlib
import re
from collections.abc import Iterator
from enum import IntEnum

from otel_agent_obs import _names as names
from otel_agent_obs._traces import remarks, wording
from otel_agent_obs._traces.conventions import (
    Kind,
    conversation_of,
    name_of,
    outcome_of,
    tool_name,
)
from otel_agent_obs._traces.failures import Failures
from otel_agent_obs._traces.report.comparisons import comparisons_of
from otel_agent_obs._traces.report.details import explanation, quote
from otel_agent_obs._traces.report.labels import refuted_claims, verdict_chip
from otel_agent_obs._traces.report.records import Problem
from otel_agent_obs._traces.traces import Step, Trace
from otel_agent_obs._traces.verdicts import RecordedVerdict
from otel_agent_obs._traces.wording import printable

_LONGEST_TEXT = 200
_WORD = re.compile(r"\w+(?:[-.:,/]\w+)*")
_VARYING = re.compile(r"(?![45]\d\d$).*\d")


class Rank(IntEnum):
    """A false success leads: nothing but this page tells of it."""

    NOT_OBSERVED = 0
    CLAIM = 1
    FATAL = 2
    BLOCKED = 3
    NEEDS_EVIDENCE = 4
    HANDLED = 5
    STOPPED = 6
    AWAITED = 7


_VERDICT_RANKS = {"blocked": Rank.BLOCKED, "needs_evidence": Rank.NEEDS_EVIDENCE}


def problems_in(trace: Trace, failures: Failures, rows: list[int]) -> list[Problem]:
    """`rows` has the row of each step. Problems of one rank are in the order of their time."""
    steps, refuted = trace.steps, refuted_claims(trace)
    problems = []
    # The error of a call with a bad verdict is told with that verdict.
    alarms = {index: verdict for index, step in enumerate(steps) if (verdict := _alarm(step))}
    told = {_call(steps, index) for index, verdict in alarms.items() if not verdict.is_claim}
    for index in sorted(range(len(steps)), key=lambda index: steps[index].span.end):
        step, row = steps[index], rows[index]
        if verdict := alarms.get(index):
            call = _call(steps, index)
            problems.append(_of_verdict(verdict, step, steps[call], failures.error(call), row))
        if verdict := refuted.get(index):
            problems.append(_of_refuted_claim(verdict, step, row))
        is_fatal = index in failures.fatal
        if is_fatal or (index in failures.origins and index not in told):
            problems.append(_of_failure(step, failures.error(index), is_fatal, row))
    return sorted([*problems, *_of_lost_verdicts(trace)], key=lambda problem: problem.rank)


def _alarm(step: Step) -> RecordedVerdict | None:
    return step.verdict if step.verdict and step.verdict.status != "observed" else None


def _call(steps: tuple[Step, ...], index: int) -> int:
    """The step in which a verdict was reached."""
    step = steps[index]
    return index if step.kind is not Kind.CHECK or step.parent is None else step.parent


def _of_verdict(verdict: RecordedVerdict, step: Step, call: Step, error: str, row: int) -> Problem:
    span, chip, diff = step.span, verdict_chip(verdict), comparisons_of(step)
    title, text = verdict.check, explanation(step)
    is_on_a_call = call.kind is not Kind.CHECK and not verdict.is_claim
    if is_on_a_call:
        title, text = _name(call), f"{verdict.check}: {text}"
    cause = _short(error) if is_on_a_call else ""
    raised = _gist(remarks.raised(span))
    fields = sorted(comparison.field for comparison in diff)
    target = span.text(names.ACTION + "target") or ""
    is_telling = target != verdict.check and not target.startswith("sha256:")
    rank = Rank.CLAIM if verdict.is_claim else _VERDICT_RANKS.get(verdict.status, Rank.NOT_OBSERVED)
    return Problem(
        row=row,
        rank=Rank.AWAITED if chip[1] == "awaited" else rank,
        like=_key(chip[0], title, verdict.check, verdict.reason, _gist(cause), raised, *fields),
        chip=(printable(chip[0]), chip[1]),
        title=printable(title),
        text=printable(text),
        when=wording.moment(span.start),
        where=_short(wording.joined(conversation_of(call.span), target if is_telling else "")),
        cause=cause,
        quote=quote(span),
        diff=diff,
    )


def _of_refuted_claim(verdict: RecordedVerdict, claim: Step, row: int) -> Problem:
    span, chip = claim.span, verdict_chip(verdict)
    return Problem(
        row=row,
        rank=Rank.CLAIM,
        like=_key(chip[0], span.name, verdict.check),
        chip=(printable(chip[0]), chip[1]),
        title=printable(span.name),
        text="the reply says it was done, and a later check did not observe it",
        when=wording.moment(span.start),
        where=_short(conversation_of(span) or ""),
        quote=quote(span),
    )


def _of_failure(step: Step, error: str, is_fatal: bool, row: int) -> Problem:
    span, title, approval = step.span, _name(step), step.approval
    words, tone = wording.outcome(span, approval) or ("error", "bad")
    rank = Rank.FATAL if is_fatal else Rank.HANDLED
    question = approval.question if approval and approval.decision == "rejected" else None
    text = _short(question or span.text(names.GATE_REASON) or error or "no reason was recorded")
    return Problem(
        row=row,
        rank=Rank.STOPPED if outcome_of(span) == "denied" else rank,
        like=_key(words, title, str(is_fatal), _gist(text)),
        chip=("error" if tone == "bad" else printable(words), tone),
        title=printable(title),
        text=text,
        when=wording.moment(span.start),
        where=_short(conversation_of(span) or ""),
        is_fatal=is_fatal,
    )


def _of_lost_verdicts(trace: Trace) -> Iterator[Problem]:
    for status, number in trace.lost_verdicts.items():
        if status != "observed":
            yield Problem(
                row=0,
                rank=_VERDICT_RANKS.get(status, Rank.NOT_OBSERVED),
                like=_key(status),
                chip=wording.verdict(status),
                title=f"{wording.count(number, 'verdict')} counted",
                text="the spans are missing",
                when=wording.moment(trace.start),
            )


def _name(step: Step) -> str:
    if step.kind is Kind.TOOL:
        return tool_name(step.span)
    # A gate's denial has a span of its own, named for the tool that it stopped.
    return name_of(step.span).removeprefix(f"{names.DENIED} ")


def _gist(text: str) -> str:
    """A message without its ids, times and amounts. What may be an HTTP status stays."""
    return _WORD.sub(lambda word: "#" if _VARYING.match(word[0]) else word[0], text)


def _short(text: str) -> str:
    return printable(wording.shortened(text.strip().partition("\n")[0], _LONGEST_TEXT))


def _key(*traits: str) -> str:
    """Short enough for an address, and the same in the next report."""
    return hashlib.sha256(ascii(traits).encode()).hexdigest()[:8]
