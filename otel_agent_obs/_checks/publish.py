"""Hands a verdict to each of its receivers: gates, the run, metrics, the log and the trace."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from opentelemetry import metrics, trace

from otel_agent_obs import _faults, _names
from otel_agent_obs._assessment.records import Verdict
from otel_agent_obs._checks.records import Conclusion
from otel_agent_obs._checks.span import write_span
from otel_agent_obs._checks.spec import Misuse
from otel_agent_obs._scopes.context import current_run
from otel_agent_obs._scopes.kinds import enclosing_tool
from otel_agent_obs._scopes.outcomes import type_name

_witnesses: ContextVar[tuple[list[Verdict], ...]] = ContextVar("agent_obs.witnesses", default=())

_verdict_count = metrics.get_meter(_names.LIBRARY).create_counter(
    _names.VERDICTS_METRIC, "{verdict}", "Observations of state, by check and verdict."
)


@contextlib.contextmanager
def witness() -> Iterator[list[Verdict]]:
    """Collect the verdicts that are reached inside the block."""
    seen: list[Verdict] = []
    token = _witnesses.set((*_witnesses.get(), seen))
    try:
        yield seen
    finally:
        _witnesses.reset(token)


def publish(conclusion: Conclusion) -> None:
    for receiver in _RECEIVERS:
        try:
            receiver(conclusion)
        except Exception:
            _faults.report("recording a verdict")


def _tell_witnesses(conclusion: Conclusion) -> None:
    for seen in _witnesses.get():
        seen.append(conclusion.verdict)


def _tell_run(conclusion: Conclusion) -> None:
    if run := current_run():
        run.add_verdict(conclusion.verdict)
    if (call := enclosing_tool()) and call.record:
        call.record.add(conclusion.verdict)


def _count(conclusion: Conclusion) -> None:
    verdict = conclusion.verdict
    _verdict_count.add(
        1, {_names.CHECK: conclusion.check.spec.name, _names.VERDICT: verdict.status}
    )


def _warn_of_failed_read(conclusion: Conclusion) -> None:
    check, error = conclusion.check, conclusion.reading.error
    if error and not check.warned:
        check.warned = True
        # The type alone: the text may be content. The transparent view has all of it.
        _faults.logger.warning(
            "The check %r could not read or judge its state: %s. This is logged once.",
            check.spec.name,
            error if isinstance(error, Misuse) else type_name(error),
        )


_RECEIVERS = (_tell_witnesses, _tell_run, _count, _warn_of_failed_read, write_span)


def note_pause() -> None:
    """Mark the call's span, which may be a framework's, so that it does not count as unchecked."""
    if (span := trace.get_current_span()).is_recording():
        span.set_attribute(_names.OUTCOME, "paused")
