"""A trace as runs, which are what figures are split by and what a comparison takes as trials."""

from collections import defaultdict
from dataclasses import dataclass

from otel_agent_obs._traces.conventions import NO_USAGE, Kind, Usage, usage_of
from otel_agent_obs._traces.failures import Failures
from otel_agent_obs._traces.packing import GROUP
from otel_agent_obs._traces.traces import Step, Trace
from otel_agent_obs._traces.writes import WriteCounts

NO_GROUP = "(none)"


@dataclass(frozen=True, slots=True)
class RecordedRun:
    """An outermost agent span and all below it. A trace without one is a single run.

    Whatever belongs to a trace and to none of its runs is given to the first run, as `others` and
    `lost_unchecked`, so that it counts once.
    """

    trace: Trace
    steps: list[Step]
    others: list[Step]
    usage: Usage
    duration: int | None
    failed: bool
    lost_unchecked: int = 0

    @property
    def all_steps(self) -> list[Step]:
        return self.steps + self.others

    @property
    def writes(self) -> WriteCounts:
        results = (step.write_result for step in self.all_steps if step.write_result)
        return WriteCounts.of(results) + WriteCounts(unchecked=self.lost_unchecked)

    @property
    def group(self) -> str:
        """The value to split by: that of the agent's span, or else the values of the others."""
        for steps in (self.steps[:1], self.steps, self.others):
            if values := set(filter(None, (step.span.text(GROUP) for step in steps))):
                return ", ".join(sorted(values))
        return NO_GROUP

    def call_of(self, step: Step) -> Step | None:
        """The innermost tool call at or above a step."""
        while not step.is_tool_call and step.parent is not None:
            step = self.trace.steps[step.parent]
        return step if step.is_tool_call else None


def runs_in(trace: Trace) -> list[RecordedRun]:
    owners: list[int | None] = []
    members: defaultdict[int, list[Step]] = defaultdict(list)
    others: list[Step] = []
    for index, step in enumerate(trace.steps):
        owner = None if step.parent is None else owners[step.parent]
        owners.append(owner := index if owner is None and step.kind is Kind.AGENT else owner)
        (others if owner is None else members[owner]).append(step)
    failed, lost = Failures(trace).ended_in_error, trace.lost_unchecked
    if not members:
        return [RecordedRun(trace, others, [], trace.usage, trace.duration, failed(0), lost)]

    (top, first), *rest = members.items()
    usage = trace.usage
    if rest:
        outside = (usage_of(step.span) for step in others if step.is_model_call)
        usage = sum(outside, NO_USAGE) + first[0].usage
    return [
        RecordedRun(trace, first, others, usage, first[0].duration, failed(top), lost),
        *(RecordedRun(trace, run, [], run[0].usage, run[0].duration, failed(n)) for n, run in rest),
    ]
