"""The developer's report: every span, with what went wrong listed first."""

import math
from collections import Counter, deque
from collections.abc import Iterator, Sequence

from otel_agent_obs import _names as names
from otel_agent_obs._assessment import severity
from otel_agent_obs._traces import remarks, wording
from otel_agent_obs._traces.conventions import NO_USAGE, Kind, outcome_of
from otel_agent_obs._traces.report import timeline
from otel_agent_obs._traces.report.details import details_of
from otel_agent_obs._traces.report.timeline import Problem, Report, Row, Timeline
from otel_agent_obs._traces.spans import Event, Span
from otel_agent_obs._traces.traces import Step, Trace
from otel_agent_obs._traces.wording import Phrase, printable

_GROUPS = (Kind.AGENT, Kind.PHASE, Kind.STEP, Kind.UNKNOWN)
_WENT_WRONG = ("error", "denied", "cancelled")
_LONGEST_CAUSE = 200
_DIGEST_HINT = (
    "Digests stand in for content. `known=` on a check shows its states by name, "
    'and `detail="transparent"` in `configure` shows content.'
)


def full_report(traces: Sequence[Trace]) -> Report:
    rows = Timeline()
    problems: list[Problem] = []
    for trace in traces:
        top = rows.add(_trace_row(trace, is_open=len(traces) == 1), None)
        problems += _problems(trace, top, _add_steps(rows, trace, top))

    services = dict.fromkeys(service for trace in traces for service in trace.services)
    has_digests = any(row.details and row.details.shows_a_digest for row in rows.rows)
    return Report(
        title=printable(", ".join(list(services)[:4])) or "Trace report",
        subtitle=wording.joined(
            wording.moment(traces[0].start),
            wording.count(len(traces), "trace"),
            wording.count(sum(len(trace.steps) for trace in traces), "span"),
        ),
        figures=[(label, value) for label, value in _figures(traces) if value],
        problems=problems,
        rows=rows.rows,
        parents=rows.parents,
        hint=_DIGEST_HINT if has_digests else "",
    )


def _add_steps(rows: Timeline, trace: Trace, top: int) -> list[int]:
    """Add a row for each step, with progress among them by time. Returns the steps' positions."""
    groups = {step.parent for step in trace.steps}
    worst = _worst_verdicts(trace)
    positions: list[int] = []
    waiting: dict[int, deque[Event]] = {}

    def add_progress(parent: int, until: float) -> None:
        events = waiting.get(parent)
        while events and events[0].time <= until:
            rows.add(timeline.progress_row(trace, events.popleft()), parent)

    for index, step in enumerate(trace.steps):
        parent = top if step.parent is None else positions[step.parent]
        add_progress(parent, until=step.span.start)
        is_group = step.kind in _GROUPS and index in groups
        positions.append(rows.add(_step_row(trace, step, worst[index], is_group), parent))
        if events := list(timeline.progress_events(step.span)):
            waiting[positions[index]] = deque(events)
    for parent in waiting:
        add_progress(parent, until=math.inf)
    return positions


def _figures(traces: Sequence[Trace]) -> Iterator[tuple[str, str]]:
    verdicts = [verdict.status for trace in traces for verdict in trace.verdicts]
    tools = [step.checked for trace in traces for step in trace.steps if step.is_tool_call]
    usage = sum((trace.usage for trace in traces), NO_USAGE)
    observed = f"{verdicts.count('observed'):,} of {len(verdicts):,}"
    yield "Checks observed", observed if verdicts else "no checks"
    yield "Tool calls checked", f"{sum(tools):,} of {len(tools):,}" if tools else ""
    yield "Tokens", wording.tokens(usage)
    yield "Cost", wording.cost(usage.cost)
    yield "Duration", wording.duration(traces[0].duration) if len(traces) == 1 else ""


def _trace_row(trace: Trace, *, is_open: bool) -> Row:
    counts = Counter(verdict.status for verdict in trace.verdicts)
    chips = [
        (f"{label} ×{counts[verdict]}" if counts[verdict] > 1 else label, tone)
        for verdict in names.GLYPHS
        if counts[verdict]
        for label, tone in [wording.verdict(verdict)]
    ]
    root = trace.steps[0].span
    return Row(
        name=trace.trace_id,
        kind="trace",
        note="" if is_open else printable(root.name),
        time=wording.duration(trace.duration),
        bar=timeline.bar(trace, trace.start, trace.duration),
        tone="quiet",
        chips=() if is_open else (*chips, *filter(None, [wording.outcome(root)])),
        is_open=is_open,
    )


def _worst_verdicts(trace: Trace) -> list[str | None]:
    """For each step, the worst verdict at or below it, so that a closed row hides nothing."""
    found = [step.verdict.status if step.verdict else None for step in trace.steps]
    for index in reversed(range(len(found))):
        if (parent := trace.steps[index].parent) is not None:
            found[parent] = severity.worst([found[parent], found[index]])
    return found


def _step_row(trace: Trace, step: Step, worst: str | None, is_group: bool) -> Row:
    span = step.span
    chips: list[Phrase] = []
    if step.kind is not Kind.CHECK and (ended := wording.outcome(span)):
        chips.append(ended)
    # One observed check vouches for its own call, never for a whole phase or run.
    if worst and (worst != "observed" or step.verdict or step.kind is Kind.TOOL):
        chips.append(wording.verdict(worst))
    bar_tone = chips[-1][1] if chips and not is_group else "plain"
    if step.unchecked:
        chips.append((names.UNCHECKED, "quiet"))

    name, note = span.name, ""
    if step.verdict and step.kind is Kind.CHECK:
        name, note = step.verdict.check, remarks.explanation(span)
    elif step.kind is Kind.MODEL:
        note = wording.joined(wording.tokens(step.usage), wording.cost(step.usage.cost))
    return Row(
        name=printable(name),
        kind="" if step.kind is Kind.UNKNOWN else step.kind.value,
        note=printable(note),
        time=wording.duration(span.duration),
        bar=timeline.bar(trace, span.start, span.duration),
        tone=bar_tone,
        chips=tuple((printable(text), tone) for text, tone in chips),
        details=details_of(step),
        is_group=is_group,
        is_open=is_group and (step.depth == 0 or step.kind is Kind.AGENT),
    )


def _problems(trace: Trace, top: int, positions: list[int]) -> list[Problem]:
    """Bad verdicts, and each failure where it began, in the order in which they happened."""
    steps = trace.steps
    failed = [step.span.failed or outcome_of(step.span) in _WENT_WRONG for step in steps]
    passed_on = {
        step.parent
        for step, has_failed in zip(steps, failed, strict=True)
        if has_failed or (step.verdict and step.verdict.status == "blocked")
    }
    timed: list[tuple[int, Problem]] = []
    for index, step in enumerate(steps):
        span = step.span
        if step.verdict and step.verdict.status != "observed":
            is_below_call = step.kind is Kind.CHECK and step.parent is not None
            title = steps[step.parent or 0].span.name if is_below_call else span.name
            chip = wording.verdict(step.verdict.status)
            text = f"{step.verdict.check}: {remarks.explanation(span)}"
            if states := remarks.states(span):
                text += f" ({states})"
        elif failed[index] and index not in passed_on and step.kind is not Kind.CHECK:
            chip = wording.outcome(span) or ("error", "bad")
            title, text = span.name, _cause(span)
        else:
            continue
        chip = printable(chip[0]), chip[1]
        timed.append((span.end, Problem(positions[index], chip, printable(title), printable(text))))

    problems = [problem for _, problem in sorted(timed, key=lambda pair: pair[0])]
    for verdict, number in trace.lost_verdicts.items():
        if verdict != "observed":
            title = f"{wording.count(number, 'verdict')} counted"
            problems.append(Problem(top, wording.verdict(verdict), title, "the spans are missing"))
    return problems


def _cause(span: Span) -> str:
    messages = (event.attributes.get(names.EXCEPTION_MESSAGE) for event in span.events)
    cause = span.text(names.GATE_REASON) or span.status_message or next(filter(None, messages), "")
    return wording.shortened(str(cause), _LONGEST_CAUSE)
