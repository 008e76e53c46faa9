"""A trace as the rows of a timeline: its own, one for each span, and progress among them."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from otel_agent_obs import _names as names
from otel_agent_obs._traces import wording
from otel_agent_obs._traces.approvals import is_answer, is_wait
from otel_agent_obs._traces.conventions import Kind, is_true_fact, name_of, tool_name
from otel_agent_obs._traces.report.conversations import conversations_in
from otel_agent_obs._traces.report.details import details_of, explanation
from otel_agent_obs._traces.report.labels import Labels, is_open_claim
from otel_agent_obs._traces.report.records import Row
from otel_agent_obs._traces.spans import Span, SpanEvent, quantity
from otel_agent_obs._traces.traces import Step, Trace
from otel_agent_obs._traces.wording import printable

# A browser cannot nest elements without end, so deeper rows are listed side by side.
DEEPEST_ROW = 24
_GROUPS = (Kind.AGENT, Kind.PHASE, Kind.STEP, Kind.UNKNOWN)
_KINDS = {kind: kind.value for kind in Kind} | {Kind.UNKNOWN: ""}


class Timeline:
    """A row is known by its position, and `positions` has that of each step's row."""

    def __init__(self, trace: Trace, labels: Labels) -> None:
        self._trace, self._labels = trace, labels
        self._conversations = conversations_in(trace)
        self._has_children = {step.parent for step in trace.steps}
        self._depths: list[int] = []
        self.rows: list[Row] = []
        self.parents: list[int | None] = []
        self.positions: list[int] = []
        self._add_steps(self._add(self._trace_row(), None))

    @property
    def last_turn(self) -> int | None:
        steps = self._trace.steps
        newest = max(self._conversations, key=lambda index: steps[index].span.start, default=None)
        return None if newest is None else self.positions[newest]

    def add_label(self, row: int, label: str) -> None:
        self.rows[row] = replace(self.rows[row], labels=(*self.rows[row].labels, label))

    def _add(self, row: Row, parent: int | None) -> int:
        if parent is not None and self._depths[parent] >= DEEPEST_ROW:
            parent = self.parents[parent]
        self.rows.append(row)
        self.parents.append(parent)
        self._depths.append(0 if parent is None else self._depths[parent] + 1)
        return len(self.rows) - 1

    def _add_steps(self, top: int) -> None:
        waiting: dict[int, deque[SpanEvent]] = {}

        def add_progress(parent: int, until: float) -> None:
            events = waiting.get(parent)
            while events and events[0].time <= until:
                self._add(self._progress_row(events.popleft()), parent)

        for index, step in enumerate(self._trace.steps):
            parent = top if step.parent is None else self.positions[step.parent]
            add_progress(parent, until=step.span.start)
            self.positions.append(self._add(self._step_row(index, self.rows[parent]), parent))
            if events := deque(progress_events(step.span)):
                waiting[self.positions[index]] = events
        for parent in waiting:
            add_progress(parent, until=math.inf)

    def _trace_row(self) -> Row:
        trace = self._trace
        return Row(
            name=trace.trace_id,
            kind="trace",
            time=wording.duration(trace.duration),
            bar=self._bar(trace.start, trace.duration),
            tone="quiet",
            chips=self._labels.run_chips(),
            is_open=True,
            labels=tuple(trace.lost_verdicts),
        )

    def _step_row(self, index: int, above: Row) -> Row:
        step = self._trace.steps[index]
        span, chips = step.span, self._labels.chips(index)
        is_group = step.kind in _GROUPS and index in self._has_children
        result = step.verdict or step.superseded or step.finding
        check = printable(result.check) if result else ""
        is_claim = step.verdict is not None and step.verdict.is_claim
        is_reply = is_claim or is_open_claim(step) or is_true_fact(span)
        tool = tool_name(span) if step.kind is Kind.TOOL else above.tool
        if is_claim:
            tool = check.removeprefix("claim ")
        return Row(
            name=check if check and step.kind is Kind.CHECK else printable(name_of(span)),
            span=span.span_id,
            kind="reply" if is_reply else _KINDS[step.kind],
            note=printable(_note(step)),
            time=wording.duration(step.duration),
            bar=self._bar(_start(step), step.duration),
            tone=chips[0][1] if chips and not is_group and chips[0][1] != "quiet" else "plain",
            chips=chips,
            details=details_of(step, self._conversations.get(index)),
            # Where an error began, its traceback is what the reader came for.
            is_group=is_group and "error" not in self._labels.own[index],
            is_open=is_group and (step.depth == 0 or step.kind is Kind.AGENT),
            labels=self._labels.own[index],
            check=check,
            tool=printable(tool),
        )

    def _progress_row(self, event: SpanEvent) -> Row:
        message, amount = progress_words(event)
        return Row(name=message, note=amount, bar=self._bar(event.time, 0), tone="quiet")

    def _bar(self, start: int, duration: int | None) -> tuple[float, float] | None:
        """What lies outside the run, such as a later verdict, is drawn at its edge."""
        whole = self._trace.duration
        if not whole or not start or duration is None:
            return None
        offset = start - self._trace.start
        begin, end = (100 * min(max(at, 0), whole) / whole for at in (offset, offset + duration))
        return round(begin, 2), round(end - begin, 2)


def progress_events(span: Span) -> Iterator[SpanEvent]:
    return (event for event in span.events if event.name == names.PROGRESS_EVENT)


def progress_words(event: SpanEvent) -> tuple[str, str]:
    """The message, and an amount such as "2 of 5"."""
    done = quantity(event.attributes, names.PROGRESS_DONE)
    total = quantity(event.attributes, names.PROGRESS_TOTAL)
    amount = " of ".join(f"{number:,.15g}" for number in (done, total) if number is not None)
    message = printable(str(event.attributes.get(names.PROGRESS_MESSAGE) or "Progress"))
    return message, "" if done is None else amount


def _start(step: Step) -> int:
    """The span with an approval's answer is made when the wait is over."""
    return step.span.end - (step.duration or 0) if is_answer(step.span) else step.span.start


def _note(step: Step) -> str:
    if step.superseded:
        return "superseded by a later verdict"
    if step.kind is Kind.CHECK:
        return explanation(step)
    if is_open_claim(step):
        return "said while the verdict was still awaited"
    if step.kind is Kind.MODEL:
        return wording.joined(wording.tokens(step.usage), wording.cost(step.usage.cost))
    if is_wait(step.span):
        return wording.shortened(step.span.text(names.GATE_REASON) or "", 120)
    return ""
