"""Where each error, denial or cancellation in a trace began, and which of them ended the run."""

from collections import defaultdict

from otel_agent_obs import _names as names
from otel_agent_obs._traces.conventions import Kind, error_message, error_type, outcome_of
from otel_agent_obs._traces.spans import Span
from otel_agent_obs._traces.traces import Step, Trace

_OUTCOMES = ("error", "denied", "cancelled")


class Failures:
    """Steps are known by their positions in the trace."""

    def __init__(self, trace: Trace) -> None:
        steps = trace.steps
        children: defaultdict[int | None, list[int]] = defaultdict(list)
        for index, step in enumerate(steps):
            children[step.parent].append(index)
        failed = [index for index, step in enumerate(steps) if _has_failed(step)]

        began: dict[int, int] = {}
        for index in reversed(failed):
            source = _source(steps, index, children[index])
            began[index] = index if source is None else began[source]

        self.tops = _tops(steps)  # the steps whose end is the end of a run
        self.fatal = {began[index] for index in self.tops if index in began}
        # A tool that raises to say no has not failed, unless nobody caught it.
        self.declined = {step.parent for step in steps if _is_declined(step)}
        self.origins = set(began.values()) - (self.declined - self.fatal)


def _has_failed(step: Step) -> bool:
    """The error status of an observation only repeats its verdict, and a pause is no failure."""
    ended = outcome_of(step.span)
    has_failed = ended in _OUTCOMES or (step.span.failed and ended != "paused")
    return has_failed and step.kind is not Kind.CHECK


def _is_declined(step: Step) -> bool:
    return step.finding is not None and step.finding.kind == names.DECLINED


def _tops(steps: tuple[Step, ...]) -> list[int]:
    """The roots, and the outermost agents: a server may answer 200 for an agent that crashed."""
    in_agent: list[bool] = []
    tops = []
    for index, step in enumerate(steps):
        inside = step.parent is not None and in_agent[step.parent]
        in_agent.append(inside or step.kind is Kind.AGENT)
        if step.span.parent_id is None or (step.kind is Kind.AGENT and not inside):
            tops.append(index)
    return tops


def _source(steps: tuple[Step, ...], index: int, children: list[int]) -> int | None:
    """The child whose failure this step only passed on."""
    span = steps[index].span
    alike = [n for n in children if _has_failed(steps[n]) and _may_be_one(span, steps[n].span)]
    if not alike:
        return None
    last = max(alike, key=lambda n: steps[n].span.end)
    source = steps[last].span
    if error_message(span) and error_message(source):
        return last
    # A summary has no messages to compare. Work that began afterwards shows that it was handled.
    went_on = (steps[n] for n in children if source.end < steps[n].span.start < span.end)
    return None if any(step.kind is not Kind.CHECK for step in went_on) else last


def _may_be_one(outer: Span, inner: Span) -> bool:
    """Libraries record one exception differently: with or without its module, type or message."""
    types = {name.rpartition(".")[2] for name in map(error_type, (outer, inner)) if name}
    shorter, longer = sorted(map(error_message, (outer, inner)), key=len)
    return outcome_of(outer) == outcome_of(inner) and len(types) < 2 and shorter in longer
