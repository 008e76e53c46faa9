"""`stats`: figures over the traces, as tables or as JSON."""

import argparse
import dataclasses
import json
from collections.abc import Iterator, Sequence

from otel_agent_obs._cli import inputs, terminal
from otel_agent_obs._traces import wording
from otel_agent_obs._traces.figures import Figures, figures_of


def add_parser(subparsers: inputs.Subparsers) -> None:
    command = inputs.add_reading_command(
        subparsers, "stats", "count verdicts, tokens, cost, latency and size"
    )
    command.add_argument("--json", action="store_true", help="print one JSON object")
    command.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    figures = figures_of(inputs.read(arguments))
    if arguments.json:
        print(json.dumps(dataclasses.asdict(figures), indent=2))
        return 0
    terminal.write([(f"{label:<15}", "quiet"), (text, "plain")] for label, text in _totals(figures))
    _print_table(
        ["Check", *(wording.verdict(verdict)[0] for verdict in figures.verdicts)],
        [
            [check, *(f"{counts.get(verdict, 0):,}" for verdict in figures.verdicts)]
            for check, counts in figures.verdicts_by_check.items()
        ],
    )
    _print_table(
        ["Tool", "calls", "checked", "errors", "median", "p95", "max"], list(_tools(figures))
    )
    return 0


def _totals(figures: Figures) -> Iterator[tuple[str, str]]:
    yield "Traces", f"{figures.traces:,}, with {wording.count(figures.runs, 'run')}"
    yield (
        "Spans",
        f"{figures.spans:,} ({figures.spans_with_unknown_parent:,} with no known parent, "
        f"{figures.spans_of_unknown_kind:,} of no known kind)",
    )
    share = "" if figures.checked_share is None else f" ({figures.checked_share:.0%})"
    yield "Tool calls", f"{figures.tool_calls:,}, {figures.checked_tool_calls:,} checked{share}"
    yield "Model calls", f"{figures.model_calls:,}"
    yield "Tokens", f"{figures.input_tokens:,} in / {figures.output_tokens:,} out"
    cost = wording.cost(figures.cost_usd)
    if cost and figures.unpriced_model_calls:
        cost += f", and {wording.count(figures.unpriced_model_calls, 'call')} with no known price"
    yield "Cost", cost or "not known"
    if size := figures.bytes_per_run:
        yield "Bytes per run", f"median {size.median:,}, p95 {size.p95:,}, max {size.max:,}"


def _tools(figures: Figures) -> Iterator[list[str]]:
    for name, tool in figures.tools.items():
        counts = [f"{number:,}" for number in (tool.calls, tool.checked, tool.errors)]
        times = dataclasses.astuple(tool.latency_ms) if tool.latency_ms else ()
        yield [name, *counts, *([wording.duration(ms * 1e6) for ms in times] or ["-"] * 3)]


def _print_table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """The first column is aligned left and the rest right. No cell is wrapped or shortened."""
    if not rows:
        return
    table = [[wording.printable(cell) for cell in row] for row in (heading, *rows)]
    widths = [max(map(wording.width, column)) for column in zip(*table, strict=True)]
    terminal.say()
    for number, row in enumerate(table):
        gaps = [
            " " * (width - wording.width(cell)) for cell, width in zip(row, widths, strict=True)
        ]
        cells = [row[0] + gaps[0], *(gaps[n] + row[n] for n in range(1, len(row)))]
        terminal.say("  ".join(cells), "plain" if number else "strong")
