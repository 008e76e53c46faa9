"""Joins each pause to the decision that ended it, which came later and often in another trace.

A span cannot change once it has ended, so the run that asked says "paused" for ever.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from otel_agent_obs import _names as names
from otel_agent_obs._traces.conventions import conversation_of, is_observation, outcome_of
from otel_agent_obs._traces.spans import Span, quantity

SpanKey = tuple[str, str]  # the ids of a trace and of a span in it
_Traces = Mapping[str, Mapping[str, Span]]
_Waits = list[Span]  # those of one call: each time that it asked, and then the answer

# Of several approvals below a span, the last in this order speaks for the span.
_DECISIONS = ("resumed", "asked again", "approved", "unanswered", "rejected", "pending")


@dataclass(frozen=True, slots=True)
class Approval:
    """What became of a pause: the gate's decision, or one of two words for the lack of one.

    `asked again` means that a new request replaced this one, as happens when an approval expires.
    `resumed` means that the run went on, and no decision is on record.
    """

    decision: str
    actor: str | None = None
    waited: int | None = None  # nanoseconds
    question: str | None = None
    first_wait: SpanKey | None = None  # the same for all the waits of one call

    @property
    def is_pending(self) -> bool:
        return self.decision == "pending"

    @property
    def is_refused(self) -> bool:
        return self.decision in ("rejected", "unanswered")


def is_wait(span: Span) -> bool:
    """The gate's own span of an approval: the question, the answer, or both."""
    return span.text(names.ACTIVITY_KIND) == names.APPROVAL_WAIT and (
        names.GATE_CALL_ID in span.attributes or names.APPROVAL_DECISION in span.attributes
    )


def is_answer(span: Span) -> bool:
    return is_wait(span) and outcome_of(span) != "paused"


def approvals_of(traces: _Traces) -> dict[SpanKey, Approval]:
    """The approval of each wait, and of each span that the wait paused or had denied."""
    spans = [span for by_id in traces.values() for span in by_id.values()]
    found: dict[SpanKey, Approval] = {}

    def pass_up(approval: Approval, below: Span, outcome: str) -> None:
        for span in _ancestors(below, traces):
            if outcome_of(span) == outcome:
                found[_key(span)] = max(approval, found.get(_key(span), approval), key=_weight)

    made_again = set()
    for span in spans:
        if not is_observation(span) and _resumes(span, _parent(span, traces)):
            pass_up(Approval("resumed"), span, "paused")
        if names.GATE_CALL_ID in span.attributes and outcome_of(span) != "paused":
            paused = (above for above in _ancestors(span, traces) if _resumes(span, above))
            made_again |= {_key(above) for above in paused if above.name == span.name}

    refusals = {}
    for waits in _waits_by_call(spans, traces):
        last = waits[-1]
        for wait, approval in _decided(waits, (last.trace_id, last.parent_id) in made_again):
            found[_key(wait)] = approval
            if outcome_of(wait) == "paused":
                pass_up(approval, wait, "paused")
            elif approval.is_refused:
                pass_up(approval, wait, "denied")
                refusals[wait.text(names.GATE_CALL_ID)] = approval
    for span in spans:
        call_id = span.text(names.GATE_CALL_ID)
        if call_id and call_id in refusals and outcome_of(span) == "denied":
            found[_key(span)] = refusals[call_id]
    return found


def _waits_by_call(spans: list[Span], traces: _Traces) -> list[_Waits]:
    calls: list[_Waits] = []
    saved: dict[str | None, _Waits] = {}
    asking: defaultdict[tuple[str, str], list[_Waits]] = defaultdict(list)
    for wait in sorted(filter(is_wait, spans), key=lambda span: span.start):
        if _decision(wait) == "pending" and outcome_of(wait) != "paused":
            continue  # The caller was cancelled while it waited.
        others = asking[conversation_of(wait) or wait.trace_id, wait.name]
        others[:] = [waits for waits in others if _decision(waits[-1]) == "pending"]
        approval_id = wait.text(names.APPROVAL_ID)
        waits = saved.get(approval_id) or _same_call(wait, others, traces)
        if waits is None:
            waits = []
            calls.append(waits)
            others.append(waits)
        waits.append(wait)
        if approval_id:
            saved[approval_id] = waits
    return calls


def _same_call(wait: Span, others: list[_Waits], traces: _Traces) -> _Waits | None:
    """Of the calls of this tool that are waiting in this conversation, the one that `wait` is for.

    Where the calls cannot be compared, it is the only one in the pause that was resumed. With no
    such pause, a framework has replayed the only call that another process asked about.
    """
    alike = [(waits, _is_same(wait, waits[-1], traces)) for waits in others]
    if same := next((waits for waits, is_same in alike if is_same), None):
        return same
    possible = [waits for waits, is_same in alike if is_same is None]
    for span in _ancestors(wait, traces):
        if _resumes(wait, span):
            inside = [w for w in possible if _key(span) in map(_key, _ancestors(w[-1], traces))]
            if inside:
                return inside[0] if len(inside) == 1 else None
    key = wait.text(names.DIGEST_KEY_ID)
    elsewhere = [waits for waits in possible if waits[-1].text(names.DIGEST_KEY_ID) != key]
    is_saved = names.APPROVAL_ID in wait.attributes
    return elsewhere[0] if len(elsewhere) == 1 and not is_saved else None


def _is_same(wait: Span, other: Span, traces: _Traces) -> bool | None:
    """Whether two waits are for one call. None if only digests under different keys could tell."""
    first, second = (_parent(span, traces) or span for span in (wait, other))
    equal = {
        key: first.text(key) == second.text(key)
        for key in (names.TOOL_ARGUMENTS, names.TOOL_CALL_ID, names.INPUT_DIGEST)
        if first.text(key) and second.text(key)
    }
    if equal.get(names.TOOL_ARGUMENTS, any(equal.values())):
        return True
    key = wait.text(names.DIGEST_KEY_ID)
    if not key or key != other.text(names.DIGEST_KEY_ID):
        equal.pop(names.INPUT_DIGEST, None)
    return False if equal else None


def _decided(waits: _Waits, was_made_again: bool) -> Iterator[tuple[Span, Approval]]:
    first, last = waits[0], waits[-1]
    approval_id = last.text(names.APPROVAL_ID)
    if _decision(last) == "pending":
        approval = Approval("resumed" if was_made_again else "pending", first_wait=_key(first))
    else:
        seconds = quantity(last.attributes, names.APPROVAL_WAIT_SECONDS)
        waited = last.duration if seconds is None else round(seconds * 1e9)
        # A framework's pause is timed by nobody: its approver answers at once, when it is replayed.
        if first is not last and not approval_id:
            waited = max(last.end - first.start, 0)
        actor, question = last.text(names.APPROVAL_ACTOR), last.text(names.GATE_REASON)
        approval = Approval(_decision(last), actor, waited, question, _key(first))
    replaced = Approval("asked again", first_wait=_key(first))
    for wait in waits:
        yield wait, approval if wait.text(names.APPROVAL_ID) == approval_id else replaced


def _decision(wait: Span) -> str:
    return wait.text(names.APPROVAL_DECISION) or "pending"


def _resumes(span: Span, above: Span | None) -> bool:
    """Whether `span` began after `above` had paused. `obs.resume` puts such spans below it."""
    return above is not None and span.start > above.end and outcome_of(above) == "paused"


def _ancestors(below: Span, traces: _Traces) -> Iterator[Span]:
    """The nearest first."""
    passed = set()  # Parents may form a cycle.
    span = _parent(below, traces)
    while span and span.span_id not in passed:
        passed.add(span.span_id)
        yield span
        span = _parent(span, traces)


def _weight(approval: Approval) -> int:
    decision = approval.decision
    return _DECISIONS.index(decision) if decision in _DECISIONS else len(_DECISIONS)


def _parent(span: Span, traces: _Traces) -> Span | None:
    return traces[span.trace_id].get(span.parent_id or "")


def _key(span: Span) -> SpanKey:
    return span.trace_id, span.span_id
