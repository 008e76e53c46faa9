"""The page for the person who waited. It shows phases and progress, and nothing else."""

import html
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby

from otel_agent_obs import _names as names
from otel_agent_obs._traces import wording
from otel_agent_obs._traces.approvals import SpanKey, is_wait
from otel_agent_obs._traces.conventions import Kind
from otel_agent_obs._traces.report.results import EarlierCalls, PhaseResult, PhaseResults
from otel_agent_obs._traces.report.timeline import DEEPEST_ROW, progress_events, progress_words
from otel_agent_obs._traces.spans import Span
from otel_agent_obs._traces.traces import Step, Trace

_KINDS = {
    "intent": "Understanding the request",
    "route": "Choosing what to do",
    "reason": "Thinking it through",
    "react_round": "Working on it",
    "retrieval": "Looking things up",
    "memory": "Checking earlier notes",
    names.APPROVAL_WAIT: "Asking for approval",
    "reply": "Writing the answer",
}
_BREAK_IN_CODE = re.compile(r"[_.]+|(?<=[a-z])(?=[A-Z][a-z])")


@dataclass(slots=True)
class _Line:
    name: str
    note: str
    start: int
    length: str = ""
    result: PhaseResult | None = None  # A line of progress has none.
    depth: int = 0
    inside: list["_Line"] = field(default_factory=list)


def markup(traces: Iterable[Trace]) -> str:
    earlier: EarlierCalls = {}
    return "\n".join(_section(_run(trace, PhaseResults(trace, earlier))) for trace in traces)


def _run(trace: Trace, results: PhaseResults) -> _Line:
    """Each line goes under the nearest phase above it."""
    run = _Line("Your request", "", trace.start, _length(trace.duration), results.run)
    homes: list[_Line] = []
    asked: set[SpanKey] = set()
    for index, step in enumerate(trace.steps):
        home = run if step.parent is None else homes[step.parent]
        # However often a call asks, its questions and its answer are one line.
        first_wait = step.approval.first_wait if step.approval and is_wait(step.span) else None
        if step.kind is Kind.PHASE and first_wait not in asked:
            name, note = map(wording.printable, _title(step.span))
            length, result = _length(step.duration), results.of_phase(index)
            line = _Line(name, note, step.span.start, length, result, home.depth + 1)
            home.inside.append(line)
            home = line if line.depth < DEEPEST_ROW else home
        if first_wait:
            asked.add(first_wait)
        homes.append(home)
        home.inside += _progress(step)
    return run


def _title(span: Span) -> tuple[str, str]:
    """A phase's name, and a note that helps where the name is a single word."""
    kind = span.text(names.ACTIVITY_KIND) or ""
    name = span.name.removeprefix(kind).strip() if kind else span.text(names.MACHINE_TO) or ""
    if " " in name:
        return name, ""
    # A phase that nobody named has its function's name, and a gate's wait has its tool's.
    is_unnamed = name in ("", kind, "<lambda>")
    if not (is_unnamed or is_wait(span) or _BREAK_IN_CODE.search(name)):
        return name, _KINDS.get(kind, "")
    spelled = _BREAK_IN_CODE.sub(" ", kind if is_unnamed else name)
    return _KINDS.get(kind) or spelled.strip().lower(), ""


def _length(nanoseconds: int | None) -> str:
    """Nobody notices less than a second."""
    if nanoseconds is None or nanoseconds < 1e9:
        return ""
    seconds = round(nanoseconds / 1e9)
    return wording.count(seconds, "second") if seconds < 60 else wording.duration(seconds * 1e9)


def _progress(step: Step) -> list[_Line]:
    """A count that went up is one line, with its last amount."""
    lines = [_Line(*progress_words(event), event.time) for event in progress_events(step.span)]
    return [list(alike)[-1] for _, alike in groupby(lines, key=lambda line: line.name)]


def _section(run: _Line) -> str:
    steps = _list(run.inside) or '<p class="empty">No steps were recorded.</p>'
    return f'<section class="card">{_row(run, "h2", _time(run.start))}{steps}</section>'


def _time(nanoseconds: int) -> str:
    """In UTC. The page's one script rewrites it in the reader's zone."""
    if not nanoseconds:
        return ""
    moment = datetime.fromtimestamp(nanoseconds // 10**9, UTC)
    return f'<time datetime="{moment.isoformat()}">{wording.moment(nanoseconds)}</time>'


def _list(lines: list[_Line]) -> str:
    in_order = sorted(lines, key=lambda line: line.start)
    items = "".join(f"<li>{_row(line, 'span')}{_list(line.inside)}</li>" for line in in_order)
    return items and f"<ol>{items}</ol>"


def _row(line: _Line, tag: str, time: str = "") -> str:
    words, mark, look = line.result.value if line.result else ("", "", "progress")
    note = wording.joined(time, html.escape(line.note), line.length)
    return (
        f'<div class="row {look}"><span class="mark" aria-hidden="true">{mark}</span>'
        f'<div><{tag} class="name">{html.escape(line.name)}</{tag}>'
        f' <span class="note">{note}</span></div><span class="result">{words}</span></div>'
    )
