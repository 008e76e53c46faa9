"""Hands a verdict or a finding to its receivers: gates, the run, metrics, log and trace."""

from opentelemetry import trace

from otel_agent_obs import _names
from otel_agent_obs._assessment.counting import result_of_check
from otel_agent_obs._assessment.records import Verdict
from otel_agent_obs._assessment.sources import Advised, Misuse
from otel_agent_obs._checks import reporting
from otel_agent_obs._checks.conclusion import Conclusion
from otel_agent_obs._checks.span import write_claim_span, write_span
from otel_agent_obs._checks.witness import tell_of_claim, tell_witnesses
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.steps import NeedsLoop
from otel_agent_obs._scopes.context import current_run
from otel_agent_obs._scopes.kinds import enclosing_tool
from otel_agent_obs._scopes.outcomes import type_name
from otel_agent_obs._scopes.write_counter import count_write


def publish(conclusion: Conclusion) -> None:
    for receiver in _RECEIVERS:
        try:
            receiver(conclusion)
        except Exception:
            faults.report("recording a verdict")


def publish_claim(verdict: Verdict, attributes: dict[str, str]) -> None:
    """A verdict on a reply is about no call in progress, so no gate and no tool call gets it."""
    try:
        tell_of_claim(verdict)
        if run := current_run():
            run.add_verdict(verdict)
        span = write_claim_span(verdict, attributes)
        reporting.count(verdict)
        reporting.score(verdict, span)
    except Exception:
        faults.report("recording a verdict")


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


def _count_write(conclusion: Conclusion) -> None:
    """A tool call of ours is counted when it ends. With none, the check stands for the write."""
    if conclusion.is_later:
        return
    outcome = conclusion.outcome
    if isinstance(outcome, Verdict):
        result = result_of_check(outcome.status, final=outcome.final)
    else:
        result = result_of_check(outcome.kind)
    if call := enclosing_tool():
        call.add_check(result)
    else:
        count_write(outcome.tool or conclusion.check.name, result)


def _write_and_score(conclusion: Conclusion) -> None:
    span: trace.Span = trace.INVALID_SPAN
    try:
        span = write_span(conclusion)
    finally:
        if isinstance(conclusion.outcome, Verdict) and conclusion.outcome.final:
            reporting.score(conclusion.outcome, span)


def _warn_of_failed_read(conclusion: Conclusion) -> None:
    if error := conclusion.error:
        # The type alone: the text may be content. The transparent view has all of it.
        why = error if isinstance(error, Misuse | NeedsLoop) else type_name(error)
        why = error.advice if isinstance(error, Advised) else why
        conclusion.check.warn("could not read or judge its state", why)


_RECEIVERS = (
    tell_witnesses,
    _tell_run,
    _count,
    _count_write,
    _warn_of_failed_read,
    _write_and_score,
)


def note_pause() -> None:
    """Mark the call's span, which may be a framework's, so that it does not count as unchecked."""
    if (span := trace.get_current_span()).is_recording():
        span.set_attribute(_names.OUTCOME, "paused")
