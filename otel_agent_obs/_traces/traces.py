"""Puts shuffled, repeated and missing spans in order, and finds each verdict and token once.

A trace is a flat list in reading order, so that no depth of nesting needs recursion.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from otel_agent_obs import _names as names
from otel_agent_obs._traces.conventions import (
    NO_USAGE,
    Kind,
    Usage,
    is_observation,
    kind_of,
    usage_of,
)
from otel_agent_obs._traces.spans import Span, quantity

UNNAMED_CHECK = "(name not recorded)"


@dataclass(frozen=True, slots=True)
class Finding:
    """One verdict of one check."""

    verdict: str
    check: str
    reason: str


@dataclass(frozen=True, slots=True)
class Step:
    """A span in its place. `parent` is an index into the trace's steps."""

    span: Span
    kind: Kind
    parent: int | None
    depth: int
    usage: Usage  # of this span and all below it
    finding: Finding | None
    checked: bool  # there is a finding here or below
    is_call: bool  # a model or tool call, and not the same call traced a second time

    @property
    def orphaned(self) -> bool:
        """Its parent is not in the input, or the chain of parents is a cycle."""
        return self.parent is None and self.span.parent_id is not None

    @property
    def is_tool_call(self) -> bool:
        return self.is_call and self.kind is Kind.TOOL

    @property
    def unchecked(self) -> bool:
        """A call that was paused or denied has not acted, so there was nothing to check."""
        stopped = self.span.text(names.OUTCOME) in names.STOPPED
        return self.is_tool_call and not (self.checked or stopped)


@dataclass(frozen=True, slots=True)
class Trace:
    trace_id: str
    steps: tuple[Step, ...]  # each followed by its descendants; siblings by start time
    start: int
    duration: int | None
    usage: Usage

    @property
    def services(self) -> list[str]:
        return list(dict.fromkeys(step.span.service for step in self.steps if step.span.service))

    @property
    def findings(self) -> list[Finding]:
        return [step.finding for step in self.steps if step.finding]

    @property
    def lost_verdicts(self) -> dict[str, int]:
        """Verdicts that an ancestor counted, though the spans that carried them are missing."""
        found = Counter(finding.verdict for finding in self.findings)
        lost = {}
        for verdict in names.GLYPHS:
            if (counted := self._counted(verdict)) > found[verdict]:
                lost[verdict] = counted - found[verdict]
        return lost

    @property
    def lost_unchecked(self) -> int:
        """Unchecked tool calls that an ancestor counted, though their spans are missing."""
        found = sum(step.unchecked or _checked_after_its_end(step) for step in self.steps)
        return max(self._counted(names.UNCHECKED) - found, 0)

    def _counted(self, verdict: str) -> int:
        key = names.VERDICT_COUNTS[verdict]
        return int(max(quantity(step.span.attributes, key) or 0 for step in self.steps))


def _checked_after_its_end(step: Step) -> bool:
    """Such a call has no record of its verdict, and the run has counted it as unchecked."""
    records = (names.VERDICT, *(names.VERDICT_COUNTS[verdict] for verdict in names.GLYPHS))
    return step.is_tool_call and step.checked and step.span.text(*records) is None


def assemble(spans: Iterable[Span]) -> list[Trace]:
    """Group spans into traces, the earliest first."""
    grouped: defaultdict[str, dict[str, Span]] = defaultdict(dict)
    for span in spans:
        known = grouped[span.trace_id].setdefault(span.span_id, span)
        # One span may arrive in both views. The fuller copy is kept, whichever came first.
        if len(span.attributes) > len(known.attributes):
            grouped[span.trace_id][span.span_id] = span
    traces = [_trace(trace_id, by_id) for trace_id, by_id in grouped.items()]
    return sorted(traces, key=lambda trace: (trace.start, trace.trace_id))


def _trace(trace_id: str, by_id: Mapping[str, Span]) -> Trace:
    spans, parents = _reading_order(by_id)
    kinds = [kind_of(span) for span in spans]
    usage = _usage(spans, parents, kinds)
    findings = _findings(spans, parents)

    checked = [finding is not None for finding in findings]
    for index in reversed(range(len(spans))):
        if checked[index] and (parent := parents[index]) is not None:
            checked[parent] = True

    steps: list[Step] = []
    for index, (span, parent, kind) in enumerate(zip(spans, parents, kinds, strict=True)):
        depth = 0 if parent is None else steps[parent].depth + 1
        is_call = kind in (Kind.MODEL, Kind.TOOL) and (parent is None or kinds[parent] is not kind)
        steps.append(
            Step(span, kind, parent, depth, usage[index], findings[index], checked[index], is_call)
        )

    start = min((span.start for span in spans if span.start), default=0)
    end = max(span.end for span in spans)
    total = sum((step.usage for step in steps if step.parent is None), NO_USAGE)
    return Trace(
        trace_id, tuple(steps), start, max(end - start, 0) if start and end else None, total
    )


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


def _findings(spans: list[Span], parents: list[int | None]) -> list[Finding | None]:
    """A call's copy of a verdict counts only when the observation it came from is missing."""
    explained = {
        (parent, span.text(names.VERDICT))
        for span, parent in zip(spans, parents, strict=True)
        if names.VERDICT in span.attributes
    }
    findings: list[Finding | None] = []
    for index, span in enumerate(spans):
        verdict = span.text(names.VERDICT)
        if is_observation(span):
            verdict = verdict or "unassessed"
            unprefixed = span.name.removeprefix(f"{names.GLYPHS.get(verdict)} {verdict} ")
            check = span.text(names.CHECK) or unprefixed
        elif verdict and (index, verdict) not in explained:
            check = UNNAMED_CHECK
        else:
            findings.append(None)
            continue
        findings.append(Finding(verdict, check, span.text(names.REASON) or ""))
    return findings
