"""The page for the person who waited. It is built from phases and progress alone."""

import html
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby

from otel_agent_obs._traces import wording
from otel_agent_obs._traces.approvals import is_answer, is_wait
from otel_agent_obs._traces.conventions import Kind, outcome_of
from otel_agent_obs._traces.report import plain
from otel_agent_obs._traces.report.timeline import DEEPEST_ROW, progress_events, progress_words
from otel_agent_obs._traces.traces import Step, Trace

_LOOKS = {
    plain.DONE: ("✓", "good"),
    plain.APPROVED: ("✓", "good"),
    plain.WAITING: ("…", "unsure"),
    plain.UNCONFIRMED: ("?", "unsure"),
    plain.PARTLY_DONE: ("!", "unsure"),
    plain.STOPPED: ("–", "quiet"),
    plain.NOT_APPROVED: ("✗", "bad"),
    plain.NOT_DONE: ("✗", "bad"),
    "": ("", "progress"),
}


@dataclass(slots=True)
class _Line:
    name: str
    note: str
    start: int
    length: str = ""
    result: str = ""
    depth: int = 0
    inside: list["_Line"] = field(default_factory=list)


def markup(traces: Iterable[Trace]) -> str:
    runs = [_run(trace, f"Run {number}") for number, trace in enumerate(traces, 1)]
    if len(runs) == 1:
        runs[0].name = "The whole run"
    return "\n".join(map(_section, runs))


def _section(run: _Line) -> str:
    steps = _list(run.inside) or '<p class="empty">No steps were recorded.</p>'
    return f'<section class="card">{_row(run, "h2")}{steps}</section>'


def _run(trace: Trace, name: str) -> _Line:
    """Each line goes under the nearest phase above it."""
    results, result = plain.results(trace)
    run = _Line(name, wording.moment(trace.start), 0, plain.length(trace.duration), result)
    homes: list[_Line] = []
    asked = {step.approval for step in trace.steps if outcome_of(step.span) == "paused"}
    for step, result in zip(trace.steps, results, strict=True):
        home = run if step.parent is None else homes[step.parent]
        # The question and the answer of one approval are two spans, and one line.
        if step.kind is Kind.PHASE and not (is_answer(step.span) and step.approval in asked):
            line = _phase(step, result, home.depth + 1)
            home.inside.append(line)
            home = line if line.depth < DEEPEST_ROW else home
        homes.append(home)
        home.inside += _progress(step)
    return run


def _phase(step: Step, result: str, depth: int) -> _Line:
    if is_wait(step.span) and result == plain.DONE:
        result = plain.APPROVED
    name, note = map(wording.printable, plain.title(step.span))
    return _Line(name, note, step.span.start, plain.length(step.duration), result, depth)


def _progress(step: Step) -> list[_Line]:
    """A count that went up is one line, with its last amount."""
    lines = [_Line(*progress_words(event), event.time) for event in progress_events(step.span)]
    return [list(alike)[-1] for _, alike in groupby(lines, key=lambda line: line.name)]


def _list(lines: list[_Line]) -> str:
    in_order = sorted(lines, key=lambda line: line.start)
    items = "".join(f"<li>{_row(line, 'span')}{_list(line.inside)}</li>" for line in in_order)
    return items and f"<ol>{items}</ol>"


def _row(line: _Line, tag: str) -> str:
    glyph, look = _LOOKS[line.result]
    note = html.escape(wording.joined(line.note, line.length))
    return (
        f'<div class="row {look}"><span class="mark" aria-hidden="true">{glyph}</span>'
        f'<div><{tag} class="name">{html.escape(line.name)}</{tag}>'
        f' <span class="note">{note}</span></div><span class="result">{line.result}</span></div>'
    )
