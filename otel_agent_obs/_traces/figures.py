"""Figures over many runs: the observed share, verdicts, usage, latency and size."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from otel_agent_obs import _names as names
from otel_agent_obs._assessment.counting import WriteResult
from otel_agent_obs._traces.conventions import NO_USAGE, Kind, outcome_of, tool_name
from otel_agent_obs._traces.runs import RecordedRun
from otel_agent_obs._traces.traces import Step
from otel_agent_obs._traces.writes import WriteCounts


@dataclass(frozen=True)
class Spread:
    """Percentiles by nearest rank, so that each is a value that really occurred."""

    median: float
    p95: float
    max: float


@dataclass(frozen=True)
class ToolFigures:
    observed_share: float | None
    write_results: WriteCounts
    calls: int
    checked: int
    errors: int
    latency_ms: Spread | None


@dataclass(frozen=True)
class FailureCauses:
    """What lies behind a check's verdicts other than observed. The commonest comes first."""

    reasons: dict[str, int]
    mismatched_fields: dict[str, int]


@dataclass(frozen=True)
class Figures:
    """The fields are the keys of `stats --json`."""

    observed_share: float | None
    write_results: WriteCounts
    traces: int
    runs: int
    spans: int
    spans_with_unknown_parent: int
    spans_of_unknown_kind: int
    model_calls: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    unpriced_model_calls: int
    tool_calls: int
    writes: int
    checked_tool_calls: int
    checked_share: float | None
    verdicts: dict[str, int]
    verdicts_by_check: dict[str, dict[str, int]]
    tools: dict[str, ToolFigures]
    bytes_per_run: Spread | None
    read_only_calls: dict[str, int]
    awaited_verdicts: int
    findings: dict[str, int]
    findings_by_check: dict[str, dict[str, int]]
    failures_by_check: dict[str, FailureCauses]


@dataclass
class _ToolTally:
    results: Counter[WriteResult] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)
    latencies: list[float] = field(default_factory=list)


class Tally:
    """Adds up runs without keeping them. The runs of a trace come one after another."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._writes = WriteCounts()
        self._usage = NO_USAGE
        self._sizes: list[int] = []
        self._trace_id = ""
        self._verdicts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._findings: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._reasons: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._fields: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._tools: defaultdict[str, _ToolTally] = defaultdict(_ToolTally)

    def add(self, run: RecordedRun) -> None:
        self._counts["traces"] += run.trace.trace_id != self._trace_id
        self._trace_id = run.trace.trace_id
        self._usage += run.usage
        self._sizes.append(sum(step.span.size for step in run.steps))
        self._writes += run.writes
        counts = self._counts
        for step in run.all_steps:
            counts["spans"] += 1
            counts["orphans"] += step.orphaned
            counts["unknown"] += step.kind is Kind.UNKNOWN
            counts["models"] += step.is_model_call
            counts["unpriced"] += step.unpriced
            self._add_conclusion(step)
            if step.is_tool_call:
                self._add_tool_call(step)

    def _add_conclusion(self, step: Step) -> None:
        if step.finding:
            self._findings[step.finding.check][step.finding.kind] += 1
        if verdict := step.verdict:
            self._verdicts[verdict.check][verdict.status] += 1
            self._counts["awaited"] += verdict.awaited
            if verdict.status != "observed":
                self._reasons[verdict.check][verdict.reason or "(not recorded)"] += 1
                self._fields[verdict.check].update(step.span.texts(names.MISMATCHED_FIELDS))

    def _add_tool_call(self, step: Step) -> None:
        tool = self._tools[tool_name(step.span)]
        tool.counts["calls"] += 1
        tool.counts["checked"] += step.is_write and not step.unchecked
        tool.counts["errors"] += outcome_of(step.span) == "error"
        tool.counts["writes"] += step.is_write
        tool.counts["reads"] += step.read_only
        if step.write_result:
            tool.results[step.write_result] += 1
        if step.duration is not None:
            tool.latencies.append(step.duration / 1e6)

    def figures(self) -> Figures:
        counts, usage = self._counts, self._usage
        calls = _sum(tool.counts for tool in self._tools.values())
        writes = calls["writes"]
        return Figures(
            observed_share=self._writes.observed_share,
            write_results=self._writes,
            traces=counts["traces"],
            runs=len(self._sizes),
            spans=counts["spans"],
            spans_with_unknown_parent=counts["orphans"],
            spans_of_unknown_kind=counts["unknown"],
            model_calls=counts["models"],
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cost_usd=None if usage.cost is None else round(usage.cost, 10),
            unpriced_model_calls=counts["unpriced"],
            tool_calls=calls["calls"],
            writes=writes,
            checked_tool_calls=calls["checked"],
            checked_share=calls["checked"] / writes if writes else None,
            verdicts=_with_zeros(names.GLYPHS, _sum(self._verdicts.values())),
            verdicts_by_check=_by_check(names.GLYPHS, self._verdicts),
            tools={name: _tool_figures(self._tools[name]) for name in sorted(self._tools)},
            bytes_per_run=_spread(self._sizes),
            read_only_calls={
                name: tool.counts["reads"]
                for name, tool in sorted(self._tools.items())
                if tool.counts["reads"]
            },
            awaited_verdicts=counts["awaited"],
            findings=_with_zeros(names.FINDINGS, _sum(self._findings.values())),
            findings_by_check=_by_check(names.FINDINGS, self._findings),
            failures_by_check={
                check: FailureCauses(
                    dict(found.most_common()), dict(self._fields[check].most_common())
                )
                for check, found in sorted(self._reasons.items())
            },
        )


def _sum(counters: Iterable[Counter[str]]) -> Counter[str]:
    return sum(counters, Counter())


def _with_zeros(keys: Iterable[str], counts: Counter[str]) -> dict[str, int]:
    return dict.fromkeys(keys, 0) | counts


def _by_check(keys: Iterable[str], counts: Mapping[str, Counter[str]]) -> dict[str, dict[str, int]]:
    return {check: _with_zeros(keys, counts[check]) for check in sorted(counts)}


def _tool_figures(tool: _ToolTally) -> ToolFigures:
    results = WriteCounts.of(tool.results.elements())
    return ToolFigures(
        observed_share=results.observed_share,
        write_results=results,
        calls=tool.counts["calls"],
        checked=tool.counts["checked"],
        errors=tool.counts["errors"],
        latency_ms=_spread(tool.latencies),
    )


def _spread(values: Sequence[float]) -> Spread | None:
    if not values:
        return None
    ranked = sorted(values)
    return Spread(*(ranked[math.ceil(len(ranked) * rank / 100) - 1] for rank in (50, 95, 100)))
