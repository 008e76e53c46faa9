"""Figures over many traces: verdicts, coverage, usage, latency and size."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from otel_agent_obs import _names as names
from otel_agent_obs._traces.conventions import NO_USAGE, Kind, outcome_of, tool_name
from otel_agent_obs._traces.spans import Span
from otel_agent_obs._traces.traces import Step, Trace


@dataclass(frozen=True)
class Spread:
    """Percentiles by nearest rank, so that each is a value that really occurred."""

    median: float
    p95: float
    max: float


@dataclass(frozen=True)
class ToolFigures:
    calls: int
    checked: int
    errors: int
    latency_ms: Spread | None


@dataclass(frozen=True)
class Figures:
    """The fields are the keys of `stats --json`."""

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
    checked_tool_calls: int
    checked_share: float | None
    verdicts: dict[str, int]
    verdicts_by_check: dict[str, dict[str, int]]
    tools: dict[str, ToolFigures]
    bytes_per_run: Spread | None


def figures_of(traces: Sequence[Trace]) -> Figures:
    steps = [step for trace in traces for step in trace.steps]
    usage = sum((trace.usage for trace in traces), NO_USAGE)
    model_calls = [step for step in steps if step.is_call and step.kind is Kind.MODEL]
    tool_calls = [step for step in steps if step.is_tool_call]
    checked = sum(step.checked for step in tool_calls)
    run_sizes = [size for trace in traces for size in _run_sizes(trace)]

    by_check: defaultdict[str, list[str]] = defaultdict(list)
    for step in steps:
        if step.verdict:
            by_check[step.verdict.check].append(step.verdict.status)
    by_tool: defaultdict[str, list[Step]] = defaultdict(list)
    for step in tool_calls:
        by_tool[tool_name(step.span)].append(step)

    return Figures(
        traces=len(traces),
        runs=len(run_sizes),
        spans=len(steps),
        spans_with_unknown_parent=sum(step.orphaned for step in steps),
        spans_of_unknown_kind=sum(step.kind is Kind.UNKNOWN for step in steps),
        model_calls=len(model_calls),
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cost_usd=None if usage.cost is None else round(usage.cost, 10),
        unpriced_model_calls=sum(
            1 for step in model_calls if step.usage and step.usage.cost is None
        ),
        tool_calls=len(tool_calls),
        checked_tool_calls=checked,
        checked_share=checked / len(tool_calls) if tool_calls else None,
        verdicts=_tally([verdict for verdicts in by_check.values() for verdict in verdicts]),
        verdicts_by_check={check: _tally(by_check[check]) for check in sorted(by_check)},
        tools={tool: _tool_figures(by_tool[tool]) for tool in sorted(by_tool)},
        bytes_per_run=_spread(run_sizes),
    )


def _tally(verdicts: list[str]) -> dict[str, int]:
    return dict.fromkeys(names.GLYPHS, 0) | Counter(verdicts)


def _tool_figures(calls: list[Step]) -> ToolFigures:
    durations = [call.span.duration for call in calls]
    return ToolFigures(
        calls=len(calls),
        checked=sum(call.checked for call in calls),
        errors=sum(outcome_of(call.span) == "error" for call in calls),
        latency_ms=_spread([duration / 1e6 for duration in durations if duration is not None]),
    )


def _spread(values: Sequence[float]) -> Spread | None:
    if not values:
        return None
    ranked = sorted(values)
    return Spread(*(ranked[math.ceil(len(ranked) * rank / 100) - 1] for rank in (50, 95, 100)))


def _run_sizes(trace: Trace) -> Iterator[int]:
    """A run is an outermost agent span and all below it. A trace without one is a single run."""
    runs: list[int | None] = []
    sizes: Counter[int | None] = Counter()
    for index, step in enumerate(trace.steps):
        run = None if step.parent is None else runs[step.parent]
        runs.append(index if run is None and step.kind is Kind.AGENT else run)
        sizes[runs[index]] += _size(step.span)
    return (size for run, size in sizes.items() if run is not None or len(sizes) == 1)


def _size(span: Span) -> int:
    """Name, attributes and events as compact JSON, so that the file's layout changes nothing."""
    held = [span.name, span.attributes, [[event.name, event.attributes] for event in span.events]]
    text = json.dumps(held, ensure_ascii=False, separators=(",", ":"))
    return len(text.encode(errors="replace"))
