"""Joins each pause to the decision that ended it, which came later and often in another trace.

A span cannot change once it has ended, so the run that asked says "paused" for ever.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace

from otel_agent_obs import _names as names
from otel_agent_obs._traces.conventions import conversation_of, is_observation, outcome_of
from otel_agent_obs._traces.spans import Span, quantity

SpanKey = tuple[str, str]  # the ids of a trace and of a span in it
_Traces = Mapping[str, Mapping[str, Span]]

# Of several approvals below a span, the last in this order speaks for it.
_WEIGHTS = {"resumed": 0, "approved": 1, "unanswered": 2, "rejected": 3, "pending": 4}


@dataclass(frozen=True, slots=True)
class Approval:
    """`resumed` means that the call was made again, and no decision is on record."""

    decision: str
    actor: str | None = None
    waited: int | None = None  # nanoseconds
    question: str | None = None

    @property
    def is_pending(self) -> bool:
        return self.decision == "pending"

    @property
    def went_on(self) -> bool:
        return self.decision in ("approved", "resumed")


def is_wait(span: Span) -> bool:
    """The gate's own span of an approval: the question, the answer, or both."""
    return span.text(names.ACTIVITY_KIND) == names.APPROVAL_WAIT and (
        names.GATE_CALL_ID in span.attributes or names.APPROVAL_DECISION in span.attributes
    )


def is_answer(span: Span) -> bool:
    return is_wait(span) and outcome_of(span) != "paused"


def approvals_of(traces: _Traces) -> dict[SpanKey, Approval]:
    """The approval of each wait, and of each span that it paused or had denied."""
    spans = [span for by_id in traces.values() for span in by_id.values()]
    waits = sorted(filter(is_wait, spans), key=lambda span: span.start)
    found: dict[SpanKey, Approval] = {}
    resumed = set()
    for span in spans:
        if _resumes(span, traces):
            resumed.add((span.trace_id, span.parent_id))
            _pass_up(Approval("resumed"), span, "paused", traces, found)
    rejections = {}
    for wait, approval in _decisions(waits, traces):
        if approval.is_pending and (wait.trace_id, wait.parent_id) in resumed:
            approval = Approval("resumed")
        found[_key(wait)] = approval
        if outcome_of(wait) == "paused":
            _pass_up(approval, wait, "paused", traces, found)
        elif approval.decision == "rejected":
            _pass_up(approval, wait, "denied", traces, found)
            rejections[wait.text(names.GATE_CALL_ID)] = approval
    for span in spans:
        call_id = span.text(names.GATE_CALL_ID)
        if call_id and call_id in rejections and outcome_of(span) == "denied":
            found[_key(span)] = rejections[call_id]
    return found


def _decisions(waits: list[Span], traces: _Traces) -> Iterator[tuple[Span, Approval]]:
    """Each wait with its decision. A question's is the next answer about the same call."""
    questions: defaultdict[Hashable, list[Span]] = defaultdict(list)
    for wait in waits:
        call = _call(wait, traces)
        decision = wait.text(names.APPROVAL_DECISION) or "pending"
        if decision == "pending":
            if outcome_of(wait) == "paused":
                questions[call].append(wait)
            continue
        seconds = quantity(wait.attributes, names.APPROVAL_WAIT_SECONDS)
        waited = wait.duration if seconds is None else round(seconds * 1e9)
        actor, question = wait.text(names.APPROVAL_ACTOR), wait.text(names.GATE_REASON)
        approval = Approval(decision, actor, waited, question)
        asked = questions.pop(call, [])
        # A framework's pause is timed by nobody: its approver answers at once, when it is replayed.
        if asked and names.APPROVAL_ID not in wait.attributes:
            approval = replace(approval, waited=max(wait.end - asked[0].start, 0))
        yield from ((span, approval) for span in (*asked, wait))
    yield from ((span, Approval("pending")) for asked in questions.values() for span in asked)


def _call(wait: Span, traces: _Traces) -> Hashable:
    """A saved approval has an id. Any other is known by its conversation, tool and arguments."""
    if saved := wait.text(names.APPROVAL_ID):
        return saved
    tool = _parent(wait, traces)
    arguments = tool and tool.text(names.INPUT_DIGEST, names.TOOL_ARGUMENTS)
    return conversation_of(wait) or wait.trace_id, wait.name, arguments


def _resumes(span: Span, traces: _Traces) -> bool:
    """Whether it takes a paused call up again: `obs.resume` puts it below that call."""
    parent = _parent(span, traces)
    if parent is None or span.start <= parent.end:
        return False
    return outcome_of(parent) == "paused" and not is_observation(span)


def _pass_up(
    approval: Approval, below: Span, outcome: str, traces: _Traces, found: dict[SpanKey, Approval]
) -> None:
    """Give the approval to the ancestors of a span that ended with this outcome."""
    passed = set()  # Parents may form a cycle.
    span = _parent(below, traces)
    while span and span.span_id not in passed:
        passed.add(span.span_id)
        if outcome_of(span) == outcome:
            found[_key(span)] = max(approval, found.get(_key(span), approval), key=_weight)
        span = _parent(span, traces)


def _weight(approval: Approval) -> int:
    return _WEIGHTS.get(approval.decision, len(_WEIGHTS))


def _parent(span: Span, traces: _Traces) -> Span | None:
    return traces[span.trace_id].get(span.parent_id or "")


def _key(span: Span) -> SpanKey:
    return span.trace_id, span.span_id
