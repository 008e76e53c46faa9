"""The arguments that say where traces come from, shared by the commands that read them."""

import argparse
import gc
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import TypeAlias

from rich.console import Console

from otel_agent_obs._cli import terminal
from otel_agent_obs._traces import Trace, sources, wording
from otel_agent_obs._traces.packing import PackedTraces
from otel_agent_obs._traces.spans import Span, Unreadable

Subparsers: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

_SPANS_PER_PROGRESS = 2000
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_AGE = re.compile(r"(\d+(?:\.\d+)?) ?([smhdw])")


def add_reading_command(subparsers: Subparsers, name: str, summary: str) -> argparse.ArgumentParser:
    command = subparsers.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
    )
    command.add_argument(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="a file of OTLP, Jaeger or SDK JSON (also .gz), a folder of them, a Jaeger URL, "
        "or - for standard input (the default)",
    )
    command.add_argument("--trace-id", metavar="ID", help="read only this trace")
    command.add_argument(
        "--since",
        type=_moment,
        default=0,
        metavar="WHEN",
        help="leave out traces that started earlier: an age, such as 7d, or an ISO date or time",
    )
    return command


def scan(
    arguments: argparse.Namespace,
    keep: Callable[[Span], Span],
    *,
    only: Sequence[str] = (),
    strict: bool = False,
) -> Iterator[Trace]:
    """The traces that the arguments name, one at a time, with what `keep` leaves of each span."""
    named = only or arguments.sources
    if not named and sys.stdin.isatty():
        raise Unreadable("no input. Name a trace file or a Jaeger URL, or pipe a trace in")
    warnings: list[str] = []
    spans = sources.read(
        named or [sources.STANDARD_INPUT],
        trace_id=arguments.trace_id,
        strict=strict,
        warn=warnings.append,
    )
    # Parsed JSON has no reference cycles, and looking for some nearly doubles the time to read it.
    gc.disable()
    try:
        packed = PackedTraces(_with_progress(spans) if sys.stderr.isatty() else spans, keep)
    finally:
        gc.enable()
    for warning in warnings:
        terminal.complain("warning", warning)
    if arguments.since > packed.latest_start:
        raise Unreadable(
            f"no trace in {', '.join(named) or 'the input'} started since "
            f"{wording.moment(arguments.since)}. Give an earlier --since"
        )
    return packed.traces(arguments.since)


def _with_progress(spans: Iterable[Span]) -> Iterator[Span]:
    with Console(stderr=True).status("Reading") as status:
        for number, span in enumerate(spans, 1):
            if number % _SPANS_PER_PROGRESS == 0:
                status.update(f"Reading: {number:,} spans")
            yield span


def _moment(text: str) -> int:
    """Nanoseconds since 1970. A time with no zone is in UTC, as the commands print times."""
    try:
        if age := _AGE.fullmatch(text):
            moment = datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: float(age[1])})
        else:
            moment = datetime.fromisoformat(text.removesuffix(" UTC"))
        return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6) * 1000
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(
            f"{text!r} is neither an age (90m, 24h, 7d, 2w) nor a time (2026-01-31T09:00)"
        ) from None
