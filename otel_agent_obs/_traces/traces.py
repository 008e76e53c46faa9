"""Shuffled, repeated and missing spans as traces, in which each call and token counts once.

A trace is a flat list in reading order, so that no depth of nesting needs recursion.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from otel_agent_obs import _names as names
from otel_agent_obs._assessment import severity
from otel_agent_obs._assessment.counting import (
    ToolSpan,
    WriteResult,
    result_of_check,
    result_of_write,
)
from otel_agent_obs._traces.approvals import Approval, SpanKey, approvals_of, is_wait
from otel_agent_obs._traces.conventions import (
    NO_USAGE,
    Kind,
    Usage,
    conversation_of,
    is_log_line,
    kind_of,
    usage_of,
)
from otel_agent_obs._traces.spans import Span, quantity
from otel_agent_obs._traces.verdicts import History, RecordedFinding, RecordedVerdict, finding_on
from otel_agent_obs._traces.writes import WriteCounts


@dataclass(frozen=True, slots=True)
class Step:
    """A span in its place. `parent` is an index into the trace's steps."""

    span: Span
    kind: Kind
    parent: int | None
    depth: int
    usage: Usage  # of this span and all below it
    verdict: RecordedVerdict | None  # the verdict on this span, if it still stands
    superseded: RecordedVerdict | None  # the verdict on this span, if a later one replaced it
    finding: RecordedFinding | None
    worst: str | None  # of the verdicts that stand, here and below
    checked: bool  # a check gave a verdict or a finding, here or below
    is_call: bool  # a model or tool call, and not a part of the call above it
    tool: ToolSpan | None  # for a tool call
    write_result: WriteResult | None  # for a write, or for a check that is outside any tool call
    approval: Approval | None  # the approval that this span waited for, or was stopped by

    @property
    def duration(self) -> int | None:
        """A wait for approval lasts until the decision, though its span ended with the pause."""
        return self.approval.waited if self.approval and is_wait(self.span) else self.span.duration

    @property
    def orphaned(self) -> bool:
        """Its parent is not in the input, or the chain of parents is a cycle."""
        return self.parent is None and self.span.parent_id is not None

    @property
    def is_tool_call(self) -> bool:
        return self.tool is not None

    @property
    def is_model_call(self) -> bool:
        return self.is_call and self.kind is Kind.MODEL

    @property
    def read_only(self) -> bool:
        return self.tool is not None and self.tool.read_only

    @property
    def is_write(self) -> bool:
        """A call is taken to write unless it is declared read-only, or was paused or denied."""
        return self.tool is not None and self.tool.needs_check

    @property
    def unchecked(self) -> bool:
        return self.write_result == "unchecked"

    @property
    def unpriced(self) -> bool:
        """A model call that has tokens and no cost."""
        if not self.usage or self.usage.cost is not None:
            return False
        return self.is_model_call or (self.kind is Kind.MODEL and is_log_line(self.span))


@dataclass(frozen=True, slots=True)
class Trace:
    trace_id: str
    steps: tuple[Step, ...]  # each followed by its descendants; siblings by start time
    start: int
    duration: int | None
    usage: Usage
    replaced: tuple[str, ...]  # the statuses that later verdicts replaced, even on missing spans

    @property
    def services(self) -> list[str]:
        return list(dict.fromkeys(step.span.service for step in self.steps if step.span.service))

    @property
    def conversations(self) -> list[str]:
        found = (conversation_of(step.span) for step in self.steps)
        return list(dict.fromkeys(filter(None, found)))

    @property
    def verdicts(self) -> list[RecordedVerdict]:
        return [step.verdict for step in self.steps if step.verdict]

    @property
    def findings(self) -> list[RecordedFinding]:
        return [step.finding for step in self.steps if step.finding]

    @property
    def counts(self) -> Counter[str]:
        """Its verdicts, those of them that are observed or awaited, and each kind of finding."""
        counts = Counter(finding.kind for finding in self.findings)
        for verdict in self.verdicts:
            is_observed = verdict.status == "observed"
            counts.update(verdicts=1, observed=is_observed, awaited=verdict.awaited)
        return counts

    @property
    def writes(self) -> WriteCounts:
        """What came of its writes, with the unchecked ones whose spans are missing."""
        results = (step.write_result for step in self.steps if step.write_result)
        return WriteCounts.of(results) + WriteCounts(unchecked=self.lost_unchecked)

    @property
    def unpriced_calls(self) -> int:
        return sum(step.unpriced for step in self.steps)

    @property
    def lost_verdicts(self) -> dict[str, int]:
        """Verdicts that an ancestor counted, though the spans that carried them are missing."""
        found = Counter(self.replaced)
        found.update(verdict.status for verdict in self.verdicts if not verdict.is_later)
        lost = {status: self._counted(status) - found[status] for status in names.GLYPHS}
        return {status: number for status, number in lost.items() if number > 0}

    @property
    def lost_unchecked(self) -> int:
        """Unchecked tool calls that an ancestor counted, though their spans are missing."""
        found = sum(map(_may_be_counted_as_unchecked, self.steps))
        return max(self._counted(names.UNCHECKED) - found, 0)

    def _counted(self, status: str) -> int:
        key = names.VERDICT_COUNTS[status]
        return int(max(quantity(step.span.attributes, key) or 0 for step in self.steps))


def _may_be_counted_as_unchecked(step: Step) -> bool:
    """Whether the run may have counted this call as unchecked, rightly or not."""
    if step.tool and step.tool.stopped:
        # Files from some releases count a framework's span of a call that the gate stopped.
        return names.OUTCOME not in step.span.attributes
    if not (step.is_write and step.checked):
        return step.unchecked
    # A call that was checked only after its end has no record of its verdict.
    counts = (names.VERDICT_COUNTS[key] for key in (*names.GLYPHS, *names.FINDINGS))
    return step.span.text(names.VERDICT, *counts) is None


def assemble(spans: Iterable[Span]) -> list[Trace]:
    """Group spans that are already in memory into traces, the earliest first."""
    grouped: defaultdict[str, dict[str, Span]] = defaultdict(dict)
    history = History()
    for span in spans:
        history.note(span)
        grouped[span.trace_id][span.span_id] = span
    approvals = approvals_of(grouped)
    traces = [trace_of(key, by_id, history, approvals) for key, by_id in grouped.items()]
    return sorted(traces, key=lambda trace: (trace.start, trace.trace_id))


def trace_of(
    trace_id: str,
    by_id: Mapping[str, Span],
    history: History,
    approvals: Mapping[SpanKey, Approval],
) -> Trace:
    spans, parents = _reading_order(by_id)
    kinds = [kind_of(span) for span in spans]
    usage = _usage(spans, parents, kinds)
    standing, superseded, replaced = history.verdicts_in(spans, parents)
    findings = [finding_on(span) for span in spans]
    checks = [
        bool(finding or old or (verdict and not verdict.is_claim))
        for finding, old, verdict in zip(findings, superseded, standing, strict=True)
    ]
    is_call, tools = _calls_in(spans, parents, kinds, checks)
    results = list(map(history.result_on, spans, standing))
    write_results = _write_results(spans, parents, tools, results)

    worst = [verdict.status if verdict else None for verdict in standing]
    checked = list(checks)
    for index in reversed(range(len(spans))):
        if (parent := parents[index]) is not None and (checked[index] or worst[index]):
            checked[parent] |= checked[index]
            worst[parent] = severity.worst([worst[parent], worst[index]])

    steps: list[Step] = []
    for index, parent in enumerate(parents):
        steps.append(
            Step(
                span=spans[index],
                kind=kinds[index],
                parent=parent,
                depth=0 if parent is None else steps[parent].depth + 1,
                usage=usage[index],
                verdict=standing[index],
                superseded=superseded[index],
                finding=findings[index],
                worst=worst[index],
                checked=checked[index],
                is_call=is_call[index],
                tool=tools[index],
                write_result=write_results[index],
                approval=approvals.get((trace_id, spans[index].span_id)),
            )
        )
    total = sum((step.usage for step in steps if step.parent is None), NO_USAGE)
    return Trace(trace_id, tuple(steps), *_period(steps), total, replaced)


def _write_results(
    spans: list[Span],
    parents: list[int | None],
    tools: list[ToolSpan | None],
    results: list[WriteResult | None],
) -> list[WriteResult | None]:
    """For each span that stands for a write, what came of it. `results` are those of the checks."""
    below: list[WriteResult] = [result or "unchecked" for result in results]
    for index in reversed(range(len(spans))):
        if tools[index]:  # Its own counts stand in for the span of a finding, if that is lost.
            below[index] = result_of_write([below[index], *_counted_findings(spans[index])])
        if (parent := parents[index]) is not None:
            below[parent] = result_of_write([below[parent], below[index]])

    found: list[WriteResult | None] = []
    calls: list[int | None] = []  # the innermost tool call at or above each span
    for index, (tool, parent) in enumerate(zip(tools, parents, strict=True)):
        call = index if tool else None if parent is None else calls[parent]
        calls.append(call)
        if tool:
            found.append(below[index] if tool.needs_check else None)
        elif call is None or _resumes(spans[index], spans[call], tools[call]):
            found.append(results[index])
        else:
            found.append(None)
    return found


def _counted_findings(span: Span) -> list[WriteResult]:
    keys = {kind: names.VERDICT_COUNTS[kind] for kind in names.FINDINGS}
    return [result_of_check(kind) for kind, key in keys.items() if quantity(span.attributes, key)]


def _resumes(span: Span, call: Span, tool: ToolSpan | None) -> bool:
    """Work that is taken up again lies below the call that paused, which is no write itself."""
    return tool is not None and tool.stopped and span.start > call.end


def _period(steps: list[Step]) -> tuple[int, int | None]:
    """Start and duration. A verdict that came an hour later does not make the run an hour long."""
    timed = [step.span for step in steps if not (step.verdict and step.verdict.is_later)]
    timed = timed or [step.span for step in steps]
    start = min((span.start for span in timed if span.start), default=0)
    end = max(span.end for span in timed)
    return start, max(end - start, 0) if start and end else None


def _usage(spans: list[Span], parents: list[int | None], kinds: list[Kind]) -> list[Usage]:
    """The usage of each subtree. What a span reports is taken to include what lies below it.

    The exception is a model call that runs tools: the models which those call are further work.
    """
    totals = [NO_USAGE] * len(spans)
    direct = [NO_USAGE] * len(spans)
    delegated = [NO_USAGE] * len(spans)
    for index in reversed(range(len(spans))):
        own = usage_of(spans[index])
        if kinds[index] is Kind.MODEL:
            direct[index] = own.overlap(direct[index])
        elif kinds[index] in (Kind.TOOL, Kind.AGENT):
            delegated[index] = own.overlap(direct[index] + delegated[index])
            direct[index] = NO_USAGE
        elif own:
            direct[index] = own.overlap(direct[index] + delegated[index])
            delegated[index] = NO_USAGE
        totals[index] = direct[index] + delegated[index]
        if (parent := parents[index]) is not None:
            direct[parent] += direct[index]
            delegated[parent] += delegated[index]
    return totals


def _reading_order(by_id: Mapping[str, Span]) -> tuple[list[Span], list[int | None]]:
    """Every span once, depth first, with the position of its parent."""
    by_time = sorted(by_id.values(), key=lambda span: (span.start, span.span_id))
    children: defaultdict[str | None, list[Span]] = defaultdict(list)
    for span in by_time:
        children[span.parent_id if span.parent_id in by_id else None].append(span)

    spans: list[Span] = []
    parents: list[int | None] = []
    placed: set[str] = set()

    def place(root: Span) -> None:
        waiting: list[tuple[Span, int | None]] = [(root, None)]
        while waiting:
            span, parent = waiting.pop()
            if span.span_id not in placed:
                placed.add(span.span_id)
                below = reversed(children.get(span.span_id, ()))
                waiting.extend((child, len(spans)) for child in below)
                spans.append(span)
                parents.append(parent)

    for root in children[None]:
        place(root)
    for span in by_time:
        if span.span_id not in placed:
            place(_cycle_above(span, by_id))
    return spans, parents


def _cycle_above(span: Span, by_id: Mapping[str, Span]) -> Span:
    """A span that no root leads to hangs from a cycle of parents. Return a member of the cycle."""
    passed = set()
    while span.span_id not in passed and span.parent_id:
        passed.add(span.span_id)
        span = by_id[span.parent_id]
    return span


def _calls_in(
    spans: list[Span], parents: list[int | None], kinds: list[Kind], checks: list[bool]
) -> tuple[list[bool], list[ToolSpan | None]]:
    """For each span, whether it is a call, and the tool call that it is.

    `checks` says which spans hold a check's verdict or finding. The tool spans directly inside a
    call with a check of its own are that call's work, such as the check's reads.
    """
    has_check = {
        parent if kinds[index] is Kind.CHECK else index
        for index, parent in enumerate(parents)
        if checks[index]
    }
    tools: list[ToolSpan | None] = [None] * len(spans)
    inside: defaultdict[int | None, dict[int, ToolSpan]] = defaultdict(dict)
    for index in reversed(range(len(spans))):
        if kinds[index] is not Kind.TOOL:
            continue
        tool, inner = ToolSpan.of(spans[index].attributes), inside.pop(index, {})
        merged = tool.merged(*inner.values()) if len(inner) == 1 else None
        if merged or index in has_check:
            for part in inner:
                tools[part] = None
        tools[index] = inside[parents[index]][index] = merged or tool

    is_call = [
        tool is not None or _is_model_call(span, kind, None if parent is None else kinds[parent])
        for span, tool, kind, parent in zip(spans, tools, kinds, parents, strict=True)
    ]
    return is_call, tools


def _is_model_call(span: Span, kind: Kind, above: Kind | None) -> bool:
    return kind is Kind.MODEL and above is not Kind.MODEL and not is_log_line(span)
