"""`show`: print each trace as a tree."""

import argparse
from collections.abc import Iterable, Iterator

from otel_agent_obs._cli import inputs, terminal
from otel_agent_obs._traces import Trace, packing
from otel_agent_obs._traces.tree import tree_lines
from otel_agent_obs._traces.wording import Phrase


def add_parser(subparsers: inputs.Subparsers) -> None:
    command = inputs.add_reading_command(
        subparsers, "show", "print traces as trees, with durations, tokens and verdicts"
    )
    command.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    print_trees(inputs.scan(arguments, packing.for_tree))
    return 0


def print_trees(traces: Iterable[Trace]) -> None:
    terminal.write(_lines(traces))


def _lines(traces: Iterable[Trace]) -> Iterator[list[Phrase]]:
    for number, trace in enumerate(traces):
        if number:
            yield []
        yield from tree_lines(trace)
