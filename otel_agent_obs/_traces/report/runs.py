"""A trace as one run of the developer's report."""

from opentelemetry.sdk.resources import SERVICE_VERSION

from otel_agent_obs import _names as names
from otel_agent_obs._traces import wording
from otel_agent_obs._traces.conventions import Kind, name_of
from otel_agent_obs._traces.failures import Failures
from otel_agent_obs._traces.report.labels import PROBLEM, Labels
from otel_agent_obs._traces.report.problems import problems_in
from otel_agent_obs._traces.report.records import RunRecord
from otel_agent_obs._traces.report.timeline import Timeline
from otel_agent_obs._traces.traces import Trace
from otel_agent_obs._traces.wording import printable

_AGENT_NAME_KEYS = (names.AGENT_NAME, "agent.name")


def run_of(trace: Trace) -> RunRecord:
    failures = Failures(trace)
    labels = Labels(trace, failures)
    timeline = Timeline(trace, labels)
    agents = [step.span for step in trace.steps if step.kind is Kind.AGENT] or [trace.steps[0].span]
    # A framework may wrap each agent in a nameless one, such as "Agent workflow".
    name = next(filter(None, (span.text(*_AGENT_NAME_KEYS) for span in agents)), None)
    problems = problems_in(trace, failures, timeline.positions)
    for row in {problem.row for problem in problems}:
        timeline.add_label(row, PROBLEM)
    cost = wording.cost(trace.usage.cost)
    return RunRecord(
        id=trace.trace_id,
        name=printable(name or name_of(agents[0]).removeprefix(f"{names.INVOKE_AGENT} ")),
        when=wording.moment(trace.start),
        conversation=printable(wording.shortened(", ".join(trace.conversations), 200)),
        chips=labels.run_chips(),
        time=wording.duration(trace.duration),
        cost=(f"≥ {cost}" if cost else "not known") if trace.unpriced_calls else cost,
        rows=timeline.rows,
        parents=timeline.parents,
        problems=problems,
        version=printable(agents[0].text(SERVICE_VERSION) or ""),
        last_turn=timeline.last_turn,
    )
