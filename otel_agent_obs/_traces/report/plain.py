"""Phases in the words of the person who waited: what each was, and whether it was done."""

import re

from otel_agent_obs import _names as names
from otel_agent_obs._traces import wording
from otel_agent_obs._traces.approvals import Approval, is_answer, is_wait
from otel_agent_obs._traces.conventions import Kind, outcome_of, tool_name
from otel_agent_obs._traces.spans import Span
from otel_agent_obs._traces.traces import Step, Trace

_KINDS = {
    "intent": "Understanding the request",
    "route": "Choosing what to do",
    "reason": "Thinking it through",
    "react_round": "Working on it",
    "retrieval": "Looking things up",
    "memory": "Checking earlier notes",
    names.APPROVAL_WAIT: "Asking for approval",
    "reply": "Writing the answer",
}
_BREAK_IN_CODE = re.compile(r"[_.]+|(?<=[a-z])(?=[A-Z][a-z])")

DONE = "Done"
WAITING = "Waiting"
UNCONFIRMED = "Not confirmed"
PARTLY_DONE = "Not all done"
STOPPED = "Stopped"
NOT_APPROVED = "Not approved"
NOT_DONE = "Not done"
APPROVED = "Approved"
_BEST_TO_WORST = [
    DONE,
    APPROVED,
    WAITING,
    UNCONFIRMED,
    PARTLY_DONE,
    STOPPED,
    NOT_APPROVED,
    NOT_DONE,
]
# A failed model call or request, once handled, leaves nothing undone. One of these does.
_WORK = (Kind.AGENT, Kind.PHASE, Kind.TOOL, Kind.CHECK)
_ENDINGS = {"ok": DONE, "paused": WAITING, "cancelled": STOPPED}


def title(span: Span) -> tuple[str, str]:
    """A name, and a note that helps where the name is a single word."""
    kind = span.text(names.ACTIVITY_KIND) or ""
    name = span.name.removeprefix(kind).strip() if kind else span.text(names.MACHINE_TO) or ""
    if " " in name:
        return name, ""
    # A phase that nobody named has its function's name, and a gate's wait has its tool's.
    is_unnamed = name in ("", kind, "<lambda>")
    if not (is_unnamed or is_wait(span) or _BREAK_IN_CODE.search(name)):
        return name, _KINDS.get(kind, "")
    spelled = _BREAK_IN_CODE.sub(" ", kind if is_unnamed else name)
    return _KINDS.get(kind) or spelled.strip().lower(), ""


def length(nanoseconds: int | None) -> str:
    """Nobody notices less than a second."""
    if nanoseconds is None or nanoseconds < 1e9:
        return ""
    seconds = round(nanoseconds / 1e9)
    return wording.count(seconds, "second") if seconds < 60 else wording.duration(seconds * 1e9)


def results(trace: Trace) -> tuple[list[str], str]:
    """How each step ended, and the run. Neither is done while something inside it is not."""
    steps, retried = trace.steps, _retried(trace)
    answers = {step.approval for step in steps if is_answer(step.span)}
    own = [_own_result(step, answers) for step in steps]
    inside = [DONE] * len(steps)
    for index in reversed(range(len(steps))):
        step = steps[index]
        if step.parent is not None and index not in retried:
            result = _worst(inside[index], own[index] if step.kind in _WORK else DONE)
            is_part = result in (NOT_DONE, STOPPED) and step.kind is not Kind.CHECK
            inside[step.parent] = _worst(inside[step.parent], PARTLY_DONE if is_part else result)
    found = list(map(_worst, own, inside))
    roots = [result for result, step in zip(found, steps, strict=True) if step.parent is None]
    agents = [result for result, step in zip(found, steps, strict=True) if step.kind is Kind.AGENT]
    lost = [UNCONFIRMED for status in trace.lost_verdicts if status != "observed"]
    return found, _worst(*roots, *agents[:1], *lost)


def _own_result(step: Step, answers: set[Approval | None]) -> str:
    if step.kind is Kind.CHECK:
        if step.finding and step.finding.kind == names.DECLINED:
            return NOT_DONE
        status = step.verdict.status if step.verdict else "observed"
        return {"observed": DONE, "not_observed": NOT_DONE}.get(status, UNCONFIRMED)
    if (approval := step.approval) and not approval.is_pending:
        if not approval.went_on:
            return NOT_APPROVED
        # If the call went on in another run, this one cannot tell how it ended.
        return DONE if approval in answers or approval.decision == "resumed" else APPROVED
    # A call that raised may have taken effect all the same. Its check knows better.
    if step.kind is Kind.TOOL and step.worst and outcome_of(step.span) == "error":
        return DONE if step.worst == "observed" else UNCONFIRMED
    if step.verdict and step.verdict.status != "observed":
        return UNCONFIRMED
    return _ENDINGS.get(outcome_of(step.span), NOT_DONE)


def _retried(trace: Trace) -> set[int]:
    """The tool calls that were made again with the same arguments. The last try is what counts."""
    last: dict[tuple[str, str], int] = {}
    retried = set()
    for index, step in enumerate(trace.steps):
        arguments = step.span.text(names.INPUT_DIGEST, names.TOOL_ARGUMENTS)
        if step.is_tool_call and arguments:
            call = tool_name(step.span), arguments
            if call in last and last[call] != step.parent:
                retried.add(last[call])
            last[call] = index
    return retried


def _worst(*found: str) -> str:
    return max(found, key=_BEST_TO_WORST.index)
