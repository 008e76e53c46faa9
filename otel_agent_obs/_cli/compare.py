"""`compare`: whether a release got worse, by more than chance explains."""

import argparse
import dataclasses
import json
from collections import defaultdict
from functools import partial

from otel_agent_obs._cli import inputs, terminal
from otel_agent_obs._cli.tables import print_table
from otel_agent_obs._traces import packing, wording
from otel_agent_obs._traces.comparison import (
    ENOUGH_RUNS,
    Comparison,
    Estimate,
    Measure,
    Result,
    Side,
    compare,
)
from otel_agent_obs._traces.runs import NO_GROUP, runs_in
from otel_agent_obs._traces.spans import Unreadable
from otel_agent_obs._traces.wording import Phrase

_NamedSide = tuple[str, Side]

_RESULTS: dict[Result, Phrase] = {
    "regression": ("WORSE", "bad"),
    "no_regression": ("", "plain"),
    "too_few_runs": ("too few runs", "quiet"),
    "only_before": ("only before", "quiet"),
    "only_after": ("only after", "unsure"),
}
_LABELS = {
    "observed_share": "writes observed",
    "latency_ms": "median latency",
    "tokens": "mean tokens",
    "cost_usd": "mean cost",
}


def add_parser(subparsers: inputs.Subparsers) -> None:
    command = inputs.add_reading_command(
        subparsers, "compare", "tell whether a release got worse, by more than chance explains"
    )
    command.usage = "%(prog)s [options] (BEFORE AFTER | --by ATTRIBUTE SOURCE ...)"
    command.add_argument(
        "--by",
        metavar="ATTRIBUTE",
        help="compare the two values of an attribute, such as service.version, that appeared last",
    )
    command.add_argument(
        "--fail-on-regression",
        action="store_true",
        help="exit 1 on a regression. With too few runs to tell, the exit code is 0",
    )
    command.add_argument("--json", action="store_true", help="print one JSON object")
    command.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    sides = _split(arguments) if arguments.by else _two_sources(arguments)
    comparisons = compare(*(samples for _, samples in sides))
    regressions = [found for found in comparisons if found.result == "regression"]
    too_few = not regressions and min(samples.runs for _, samples in sides) < ENOUGH_RUNS
    if arguments.json:
        before, after = (
            {
                "name": name,
                "runs": samples.runs,
                "write_results": dataclasses.asdict(samples.writes),
            }
            for name, samples in sides
        )
        whole = {
            "before": before,
            "after": after,
            "too_few_runs": too_few,
            "regressions": [dataclasses.asdict(found) for found in regressions],
            "comparisons": [dataclasses.asdict(found) for found in comparisons],
        }
        print(json.dumps(whole, indent=2))
    else:
        _print(sides, comparisons)
        terminal.write([[], _conclusion(comparisons, regressions, too_few)])
    return int(arguments.fail_on_regression and bool(regressions))


def _two_sources(arguments: argparse.Namespace) -> list[_NamedSide]:
    if len(arguments.sources) != 2:
        raise Unreadable("name two sources, BEFORE and AFTER, or split one with --by ATTRIBUTE")
    return [(source, _groups(arguments, source)[NO_GROUP]) for source in arguments.sources]


def _split(arguments: argparse.Namespace) -> list[_NamedSide]:
    groups = _groups(arguments)
    without = groups.pop(NO_GROUP, None)
    sides = sorted(groups.items(), key=lambda side: (side[1].first_start, side[0]))
    if len(sides) < 2:
        found = f"only the value {sides[0][0]}" if sides else "no value"
        raise Unreadable(f"{arguments.by} has {found} in the input, and a comparison needs two")
    if without:
        runs = wording.count(without.runs, "run")
        terminal.complain("warning", f"left out {runs} with no {arguments.by}")
    if earlier := [value for value, _ in sides[:-2]]:
        listed = wording.shortened(", ".join(earlier), 200)
        terminal.complain("warning", f"left out the earlier values of {arguments.by}: {listed}")
    return sides[-2:]


def _groups(arguments: argparse.Namespace, *only: str) -> dict[str, Side]:
    groups: defaultdict[str, Side] = defaultdict(Side)
    for trace in inputs.scan(arguments, partial(packing.for_figures, by=arguments.by), only=only):
        for found in runs_in(trace):
            groups[found.group].add(found)
    return groups


def _print(sides: list[_NamedSide], comparisons: list[Comparison]) -> None:
    for label, (name, samples) in zip(("Before", "After"), sides, strict=True):
        runs = wording.count(samples.runs, "run")
        writes = wording.observed(samples.writes), wording.unobserved(samples.writes)
        text = wording.joined(*writes, f"{name}, {runs}")
        terminal.write([[(f"{label:<8}", "quiet"), (text, "plain")]])
    shown = [found for found in comparisons if _is_of_interest(found)]
    rows = [
        [
            _subject(found),
            _measure(found),
            *_cells(found.measure, found.before),
            *_cells(found.measure, found.after),
            _RESULTS[found.result][0],
        ]
        for found in shown
    ]
    print_table(
        ["", "", "before", "95% interval", "after", "95% interval", ""],
        rows,
        words=(0, 1, 3, 5, 6),
        tones=[_RESULTS[found.result][1] for found in shown],
    )


def _is_of_interest(found: Comparison) -> bool:
    """A figure that is nil on both sides takes no line, unless it is one of the main ones."""
    if found.measure == "observed_share":
        return True
    if found.scope in ("check", "run") and found.measure == "false_successes":
        return True
    return any(side and side.value for side in (found.before, found.after))


def _subject(found: Comparison) -> str:
    return "all runs" if found.scope == "run" else f"{found.scope} {found.name}"


def _measure(found: Comparison) -> str:
    if found.scope == "claim":
        return "runs with a false claim"
    return _LABELS.get(found.measure) or found.measure.replace("_", " ")


def _cells(measure: Measure, estimate: Estimate | None) -> tuple[str, str]:
    if estimate is None:
        return "-", ""
    value, low, high = (_figure(measure, x) for x in (estimate.value, estimate.low, estimate.high))
    return value, f"{low} to {high}"


def _figure(measure: Measure, value: float) -> str:
    if measure == "latency_ms":
        return wording.duration(value * 1e6)
    if measure == "cost_usd":
        return wording.cost(value)
    return f"{value:,.0f}" if measure == "tokens" else f"{value:.1%}"


def _conclusion(
    comparisons: list[Comparison], regressions: list[Comparison], too_few: bool
) -> list[Phrase]:
    if regressions:
        worse = "; ".join(f"{_subject(found)}: {_measure(found)}" for found in regressions)
        return [("REGRESSION", "bad"), (f"  {worse}", "plain")]
    if too_few:
        return [
            ("UNDECIDED", "unsure"),
            (f"  too few runs to tell: give each side {ENOUGH_RUNS} or more", "plain"),
        ]
    told, untold = (
        sum(found.result == result for found in comparisons)
        for result in ("no_regression", "too_few_runs")
    )
    rest = f", and {untold:,} more with too few runs to tell" if untold else ""
    return [("NO REGRESSION", "good"), (f"  in {wording.count(told, 'comparison')}{rest}", "plain")]
