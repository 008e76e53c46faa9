"""`stats`: figures over the traces, as tables or as JSON."""

import argparse
import dataclasses
import json
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from otel_agent_obs._cli import inputs, terminal
from otel_agent_obs._cli.tables import print_table, print_writes
from otel_agent_obs._traces import packing, wording
from otel_agent_obs._traces.figures import Figures, Tally
from otel_agent_obs._traces.runs import NO_GROUP, runs_in


def add_parser(subparsers: inputs.Subparsers) -> None:
    command = inputs.add_reading_command(
        subparsers,
        "stats",
        "give the share of writes that were observed, with verdicts, cost and latency",
    )
    command.add_argument(
        "--by",
        metavar="ATTRIBUTE",
        help="split the runs by an attribute of a span or of its resource, such as service.version",
    )
    command.add_argument("--json", action="store_true", help="print one JSON object")
    command.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    tallies: defaultdict[str, Tally] = defaultdict(Tally)
    for trace in inputs.scan(arguments, partial(packing.for_figures, by=arguments.by)):
        for found in runs_in(trace):
            tallies[found.group].add(found)
    groups = {value: tally.figures() for value, tally in tallies.items()}
    if arguments.by and list(groups) == [NO_GROUP]:
        terminal.complain("warning", f"no span or resource has the attribute {arguments.by}")

    if arguments.json:
        plain = {value: dataclasses.asdict(figures) for value, figures in groups.items()}
        whole = {"by": arguments.by, "groups": plain} if arguments.by else plain[NO_GROUP]
        print(json.dumps(whole, indent=2))
        return 0
    for number, (value, figures) in enumerate(groups.items()):
        if number:
            terminal.say()
        if arguments.by:
            terminal.say(f"{arguments.by} = {value}", "strong")
        _print(figures)
    return 0


def _print(figures: Figures) -> None:
    by_tool = {name: tool.write_results for name, tool in figures.tools.items()}
    print_writes(figures.write_results, by_tool)
    terminal.write([(f"{label:<15}", "quiet"), (text, "plain")] for label, text in _totals(figures))
    findings = [kind for kind, number in figures.findings.items() if number]
    labels = [wording.verdict(status)[0] for status in figures.verdicts]
    print_table(["Check", *labels, *findings], list(_checks(figures, findings)))
    print_table(
        ["Tool", "calls", "checked", "errors", "median", "p95", "max"], list(_tools(figures))
    )


def _totals(figures: Figures) -> Iterator[tuple[str, str]]:
    if not figures.write_results.total:
        yield "Writes", "none, so nothing was observed"
    yield "Traces", f"{figures.traces:,}, with {wording.count(figures.runs, 'run')}"
    yield (
        "Spans",
        f"{figures.spans:,} ({figures.spans_with_unknown_parent:,} with no known parent, "
        f"{figures.spans_of_unknown_kind:,} of no known kind)",
    )
    checked = f"{figures.checked_tool_calls:,} checked"
    reads = sum(figures.read_only_calls.values())
    others = {"read-only": reads, "paused or denied": figures.tool_calls - reads - figures.writes}
    if listed := ", ".join(f"{number:,} {kind}" for kind, number in others.items() if number):
        checked = f"{listed}; of {wording.count(figures.writes, 'write')}, {checked}"
    yield "Tool calls", f"{figures.tool_calls:,}, {checked}"
    if figures.awaited_verdicts:
        yield "Awaited", wording.count(figures.awaited_verdicts, "verdict")
    yield "Model calls", f"{figures.model_calls:,}"
    tokens = f"{figures.input_tokens:,} in / {figures.output_tokens:,} out"
    yield "Tokens", tokens if figures.input_tokens or figures.output_tokens else "not known"
    cost = wording.cost(figures.cost_usd)
    if cost and figures.unpriced_model_calls:
        cost += f", and {wording.count(figures.unpriced_model_calls, 'call')} with no known price"
    elif figures.unpriced_model_calls:
        cost = "not known: the agent's process needs the prices extra, and a model that it lists"
    yield "Cost", cost or "not known"
    if size := figures.bytes_per_run:
        yield "Bytes per run", f"median {size.median:,}, p95 {size.p95:,}, max {size.max:,}"


def _checks(figures: Figures, findings: list[str]) -> Iterator[list[str] | str]:
    verdicts, found = figures.verdicts_by_check, figures.findings_by_check
    for check in sorted(verdicts.keys() | found.keys()):
        counts = verdicts.get(check, {}) | found.get(check, {})
        yield [check, *(f"{counts.get(key, 0):,}" for key in (*figures.verdicts, *findings))]
        if failures := figures.failures_by_check.get(check):
            yield from _causes("reasons", failures.reasons)
            yield from _causes("fields", failures.mismatched_fields)


def _causes(label: str, counts: dict[str, int]) -> Iterator[str]:
    if counts:
        yield f"  {label}: " + ", ".join(f"{name} ×{number:,}" for name, number in counts.items())


def _tools(figures: Figures) -> Iterator[list[str]]:
    for name, tool in figures.tools.items():
        counts = [f"{number:,}" for number in (tool.calls, tool.checked, tool.errors)]
        if reads := figures.read_only_calls.get(name):
            counts[1] = "read-only" if reads == tool.calls else f"{counts[1]} ({reads:,} read-only)"
        times = dataclasses.astuple(tool.latency_ms) if tool.latency_ms else ()
        yield [name, *counts, *([wording.duration(ms * 1e6) for ms in times] or ["-"] * 3)]
