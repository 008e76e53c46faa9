"""A final verdict, for those outside the run: the counter, the host's logs and `on_verdict`."""

from dataclasses import fields

from opentelemetry import trace
from opentelemetry.trace import Span

from otel_agent_obs import _names
from otel_agent_obs._assessment.records import Verdict, is_label
from otel_agent_obs._assessment.traced import TracedVerdict
from otel_agent_obs._scopes.context import surroundings
from otel_agent_obs._scopes.evaluations import evaluation, host_logger
from otel_agent_obs._scopes.kinds import ToolCall
from otel_agent_obs._scopes.meters import PerMeter
from otel_agent_obs._scopes.outcomes import Outcome, Unconfirmed, outcome_of
from otel_agent_obs._scopes.settings import settings

_counters = PerMeter(
    lambda meter: meter.create_counter(
        _names.VERDICTS_METRIC, "{verdict}", "Final verdicts, by check, reason and outcome."
    )
)


def count(
    verdict: Verdict, raised: BaseException | None = None, call: ToolCall | None = None
) -> None:
    """Even if the action `raised` nothing, the tool around it may still say that it failed."""
    if not (counters := _counters()):
        return

    def add(outcome: Outcome) -> None:
        labels: dict[str, str | bool] = {
            _names.CHECK: str(verdict.check),
            _names.VERDICT: verdict.status,
            _names.REASON: verdict.reason,
            _names.OUTCOME: outcome,
        }
        if verdict.already_met:
            labels[_names.ALREADY_MET] = True
        for counter in counters:
            counter.add(1, labels)

    if call is None or raised is not None:
        add(_outcome(raised, "ok"))
    elif call.ended or call.outcome != "ok":
        add(call.outcome)
    else:
        call.at_end.append(lambda error: add(_outcome(error, call.outcome)))


def _outcome(error: BaseException | None, otherwise: Outcome) -> Outcome:
    if error is None:
        return otherwise
    # Under otherwise="raise" it is a check that fails the call, after the action said "done".
    return "ok" if isinstance(error, Unconfirmed) else outcome_of(error)


def score(verdict: Verdict, span: Span) -> None:
    """Call it where the verdict's span was made, since the current span is taken for its parent."""
    if settings.on_verdict:
        settings.on_verdict(_traced(verdict, span))
    if logger := host_logger():
        logger.emit(
            event_name=_names.EVALUATION_EVENT,
            attributes=evaluation(str(verdict.check), verdict.status, verdict.reason),
            context=surroundings(),
        )


def _traced(verdict: Verdict, span: Span) -> TracedVerdict:
    facts = {field.name: getattr(verdict, field.name) for field in fields(Verdict)}
    if not is_label(verdict.observed_state):  # It is the agent's live object.
        facts["observed_state"] = None
    own, above = span.get_span_context(), trace.get_current_span(surroundings()).get_span_context()
    either = own if own.is_valid else above
    return TracedVerdict(
        **facts,
        trace_id=trace.format_trace_id(either.trace_id) if either.is_valid else None,
        span_id=trace.format_span_id(own.span_id) if own.is_valid else None,
        call_span_id=trace.format_span_id(above.span_id) if above.is_valid else None,
    )
