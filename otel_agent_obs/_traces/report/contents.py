"""A trace as one run of the developer's report."""

from opentelemetry.sdk.resources import SERVICE_VERSION

from otel_agent_obs import _names as names
from otel_agent_obs._traces import wording
from otel_agent_obs._traces.conventions import Kind, name_of
from otel_agent_obs._traces.report.failures import Failures
from otel_agent_obs._traces.report.labels import Labels
from otel_agent_obs._traces.report.problems import problems_in
from otel_agent_obs._traces.report.records import Run
from otel_agent_obs._traces.report.timeline import Timeline
from otel_agent_obs._traces.traces import Trace
from otel_agent_obs._traces.wording import printable


def run_of(trace: Trace) -> Run:
    failures = Failures(trace)
    labels = Labels(trace, failures)
    timeline = Timeline(trace, labels)
    agent = next((step for step in trace.steps if step.kind is Kind.AGENT), trace.steps[0])
    name = name_of(agent.span).removeprefix(f"{names.INVOKE_AGENT} ")
    cost = wording.cost(trace.usage.cost)
    return Run(
        id=trace.trace_id,
        name=printable(agent.span.text(names.AGENT_NAME) or name),
        when=wording.moment(trace.start),
        conversation=printable(wording.shortened(", ".join(trace.conversations), 200)),
        chips=labels.run_chips(),
        time=wording.duration(trace.duration),
        cost=(f"≥ {cost}" if cost else "not known") if trace.unpriced_calls else cost,
        rows=timeline.rows,
        parents=timeline.parents,
        problems=problems_in(trace, failures, timeline.positions),
        version=printable(agent.span.text(SERVICE_VERSION) or ""),
        last_turn=timeline.last_turn,
    )
