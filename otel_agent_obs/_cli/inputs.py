"""The arguments that say where traces come from, shared by the commands that read them."""

import argparse
import sys
from typing import TypeAlias

from rich.console import Console

from otel_agent_obs._cli import terminal
from otel_agent_obs._traces import Trace, sources
from otel_agent_obs._traces.spans import Unreadable

Subparsers: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def add_reading_command(subparsers: Subparsers, name: str, summary: str) -> argparse.ArgumentParser:
    command = subparsers.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
    )
    command.add_argument(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="a file of OTLP or Jaeger JSON, a Jaeger URL, or - for standard input (the default)",
    )
    command.add_argument("--trace-id", metavar="ID", help="read only this trace")
    return command


def read(arguments: argparse.Namespace, *, strict: bool = False) -> list[Trace]:
    """Read the traces that the arguments name, showing progress on a terminal."""
    if not arguments.sources and sys.stdin.isatty():
        raise Unreadable("no input. Name a trace file or a Jaeger URL, or pipe a trace in")
    warnings: list[str] = []
    with Console(stderr=True).status("Reading") as status:
        traces = sources.read(
            arguments.sources or [sources.STANDARD_INPUT],
            trace_id=arguments.trace_id,
            strict=strict,
            warn=warnings.append,
            progress=lambda spans: status.update(f"Reading: {spans:,} spans"),
        )
    for warning in warnings:
        terminal.complain("warning", warning)
    return traces
