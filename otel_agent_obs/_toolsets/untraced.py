"""Keeps our own requests to a tool set out of the agent's trace and its run."""

from contextlib import AbstractContextManager

from opentelemetry import context as otel
from opentelemetry import trace

from otel_agent_obs._scopes.context import RUN, attached


def untraced() -> AbstractContextManager[None]:
    """Go on as unsampled: the default sampler then drops the spans, even those of a server."""
    here = trace.get_current_span().get_span_context()
    # A sampler pays no heed to a parent whose ids are zero.
    unsampled = trace.SpanContext(here.trace_id or 1, here.span_id or 1, is_remote=False)
    context = trace.set_span_in_context(trace.NonRecordingSpan(unsampled))
    return attached(otel.set_value(RUN, None, context))
