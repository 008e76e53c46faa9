"""A verdict with its place in a trace."""

from dataclasses import dataclass

from otel_agent_obs._assessment.records import Verdict


@dataclass(frozen=True, slots=True, kw_only=True)
class TracedVerdict(Verdict):
    """What `configure(on_verdict=)` gets: a final `Verdict`, and the ids that find it.

    Its `status`, `reason`, `correlation_id`, `missing_fields`, `already_met`, `check`, `tool` and
    `final` are the verdict's. So are `target` and `mismatches`, which may hold content.
    It is read on another thread, so `observed_state` is None unless it is a word or a number.
    An id is in hex, or None where there is no such span.

    Example:
        >>> seen = []
        >>> obs.configure("support", file="traces.jsonl", on_verdict=seen.append)
        >>> verdict = obs.observe("door", read=lambda: "open", expect="open")
        >>> obs.shutdown(), seen[0].status, len(seen[0].trace_id)
        (True, 'observed', 32)

    Args:
        trace_id: The trace.
        span_id: The verdict's own span.
        call_span_id: The span above it: the call that it judges, or the run whose reply it does.
    """

    trace_id: str | None = None
    span_id: str | None = None
    call_span_id: str | None = None
