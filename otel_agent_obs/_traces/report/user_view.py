"""The report for someone who waited on the agent. It is built from phases and progress alone."""

from collections.abc import Sequence

from otel_agent_obs import _names as names
from otel_agent_obs._traces import wording
from otel_agent_obs._traces.conventions import Kind
from otel_agent_obs._traces.report import timeline
from otel_agent_obs._traces.report.timeline import Report, Row, Timeline
from otel_agent_obs._traces.spans import Span
from otel_agent_obs._traces.traces import Trace


def user_report(traces: Sequence[Trace]) -> Report:
    rows = Timeline()
    for number, trace in enumerate(traces, 1):
        run = Row(
            name=f"Run {number}" if len(traces) > 1 else "The whole run",
            time=wording.duration(trace.duration),
            bar=timeline.bar(trace, trace.start, trace.duration),
            tone="strong",
            is_open=number == 1,
        )
        _add_phases(rows, trace, rows.add(run, None))
    has_phases = len(rows.rows) > len(traces)
    return Report(
        title="What the agent did",
        subtitle=wording.moment(traces[0].start) if has_phases else "No phases were recorded.",
        figures=[],
        problems=[],
        rows=rows.rows,
        parents=rows.parents,
    )


def _add_phases(rows: Timeline, trace: Trace, top: int) -> None:
    """Each entry goes under the nearest phase above it, in order of time."""
    entries: list[tuple[int, Row, int | None, int | None]] = []
    phases: list[int | None] = []  # for each step, the nearest phase at or above it
    starts: dict[int | None, int] = {None: 0}
    for index, step in enumerate(trace.steps):
        phase = None if step.parent is None else phases[step.parent]
        if step.kind is Kind.PHASE:
            # Clocks differ between hosts, yet a phase must be added before what is inside it.
            starts[index] = max(step.span.start, starts[phase])
            entries.append((starts[index], _phase_row(trace, step.span), phase, index))
            phase = index
        phases.append(phase)
        for event in timeline.progress_events(step.span):
            row = timeline.progress_row(trace, event)
            entries.append((max(event.time, starts[phase]), row, phase, None))

    positions: dict[int | None, int] = {None: top}
    for _, row, inside, own_index in sorted(entries, key=lambda entry: entry[0]):
        position = rows.add(row, positions[inside])
        if own_index is not None:
            positions[own_index] = position


def _phase_row(trace: Trace, span: Span) -> Row:
    kind = span.text(names.ACTIVITY_KIND)
    name = span.name.removeprefix(f"{kind} ") if kind else span.text(names.MACHINE_TO) or span.name
    return Row(
        name=wording.printable(name),
        note=wording.printable(kind.replace("_", " ")) if kind and kind != name else "",
        time=wording.duration(span.duration),
        bar=timeline.bar(trace, span.start, span.duration),
        is_open=True,
    )
