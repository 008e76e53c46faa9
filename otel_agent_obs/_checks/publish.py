"""Hands a verdict or a finding to its receivers: gates, the run, metrics, log and trace."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from opentelemetry import trace

from otel_agent_obs import _names
from otel_agent_obs._assessment.records import Finding, Verdict
from otel_agent_obs._assessment.sources import Advised, Misuse
from otel_agent_obs._checks import reporting
from otel_agent_obs._checks.records import EFFECT_UNKNOWN, Conclusion
from otel_agent_obs._checks.span import write_claim_span, write_span
from otel_agent_obs._checks.spec import BoundCheck
from otel_agent_obs._runtime import faults
from otel_agent_obs._scopes.context import current_run
from otel_agent_obs._scopes.kinds import enclosing_tool
from otel_agent_obs._scopes.outcomes import type_name


class Witnessed(list[Verdict]):
    """The verdicts that were reached inside a block, and what else its checks found."""

    def __init__(self) -> None:
        super().__init__()
        self.findings: list[Finding] = []
        self.already_met: set[BoundCheck] = set()  # the checks whose verdict says so
        self.hears_claims = False
        self._saw_change = False
        self._refusal: BaseException | None = None  # the exception by which the tool declined
        self._unknown: list[BaseException | None] = []  # those that left an effect unknown

    def add(self, conclusion: Conclusion) -> None:
        outcome, reading = conclusion.outcome, conclusion.reading
        if isinstance(outcome, Verdict):
            self.append(outcome)
            if outcome.already_met:
                self.already_met.add(conclusion.check)
        else:
            self.findings.append(outcome)
        self._saw_change |= bool(reading.changed) or reading.status == "observed"
        if reading.reason == _names.DECLINED:
            self._refusal = conclusion.raised or self._refusal
        elif reading.reason == EFFECT_UNKNOWN:
            self._unknown.append(conclusion.raised)

    def did_nothing(self, error: BaseException | None = None) -> bool:
        """Whether the tool declined, by its result or by `error`, and no check saw a change."""
        declined = any(finding.kind == _names.DECLINED for finding in self.findings)
        # The no of one step says nothing of another step, which failed in a way of its own.
        failures = [*self._unknown, error] if error else self._unknown
        only_refused = all(failure and failure is self._refusal for failure in failures)
        return declined and only_refused and not self._saw_change


_witnesses: ContextVar[tuple[Witnessed, ...]] = ContextVar("agent_obs.witnesses", default=())
# A later verdict is reached in a context of its own, so those who wait for one are listed here.
_awaiting: dict[int, Witnessed] = {}


@contextlib.contextmanager
def witness(
    *, claims: bool = False, later: bool = False, seen: Witnessed | None = None
) -> Iterator[Witnessed]:
    """Collect the verdicts reached inside the block, and with `later` those that replace them."""
    seen = Witnessed() if seen is None else seen
    seen.hears_claims = claims
    token = _witnesses.set((*_witnesses.get(), seen))
    if later:
        _awaiting[id(seen)] = seen
    try:
        yield seen
    finally:
        _awaiting.pop(id(seen), None)
        _witnesses.reset(token)


def publish(conclusion: Conclusion) -> None:
    for receiver in _RECEIVERS:
        try:
            receiver(conclusion)
        except Exception:
            faults.report("recording a verdict")


def publish_claim(verdict: Verdict) -> None:
    """A verdict on a reply is about no call in progress, so no gate and no tool call gets it."""
    try:
        for seen in _witnesses.get():
            if seen.hears_claims:
                seen.append(verdict)
        if run := current_run():
            run.add_verdict(verdict)
        span = write_claim_span(verdict)
        reporting.count(verdict)
        reporting.score(verdict, span)
    except Exception:
        faults.report("recording a verdict")


def _tell_witnesses(conclusion: Conclusion) -> None:
    for seen in _witnesses.get():
        seen.add(conclusion)
    if conclusion.reading.final:
        for seen in list(_awaiting.values()):
            if any(first.correlation_id == conclusion.outcome.correlation_id for first in seen):
                seen.add(conclusion)


def _tell_run(conclusion: Conclusion) -> None:
    outcome, call = conclusion.outcome, enclosing_tool()
    record, run = call.record if call else None, current_run()
    if run and not call:  # The current span may turn out to be a framework's tool call.
        record = run.call_traced_as(trace.get_current_span().get_span_context().span_id)
    if isinstance(outcome, Verdict):
        if run:
            run.add_verdict(outcome)
        if record:
            record.add(outcome)
    elif record and outcome.kind == _names.DECLINED:
        record.declined = True


def _count(conclusion: Conclusion) -> None:
    if isinstance(conclusion.outcome, Verdict) and conclusion.outcome.final:
        reporting.count(conclusion.outcome, conclusion.raised, enclosing_tool())


def _write_and_score(conclusion: Conclusion) -> None:
    span: trace.Span = trace.INVALID_SPAN
    try:
        span = write_span(conclusion)
    finally:
        if isinstance(conclusion.outcome, Verdict) and conclusion.outcome.final:
            reporting.score(conclusion.outcome, span)


def _warn_of_failed_read(conclusion: Conclusion) -> None:
    if error := conclusion.reading.error:
        # The type alone: the text may be content. The transparent view has all of it.
        why = error if isinstance(error, Misuse) else type_name(error)
        why = error.advice if isinstance(error, Advised) else why
        conclusion.check.warn("could not read or judge its state", why)


_RECEIVERS = (_tell_witnesses, _tell_run, _count, _warn_of_failed_read, _write_and_score)


def note_pause() -> None:
    """Mark the call's span, which may be a framework's, so that it does not count as unchecked."""
    if (span := trace.get_current_span()).is_recording():
        span.set_attribute(_names.OUTCOME, "paused")
