"""The `otel-agent-obs` command. Each subcommand is a module with an `add_parser` function."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from otel_agent_obs._cli import (
    approvals,
    check,
    compare,
    demo,
    learn,
    proxy,
    recheck,
    report,
    show,
    stats,
    suggest,
    terminal,
    verify,
)
from otel_agent_obs._traces.spans import Unreadable

_SUBCOMMANDS = (
    *(demo, show, report, check, stats, compare),
    *(suggest, learn, verify, proxy, approvals, recheck),
)


def parser() -> argparse.ArgumentParser:
    command = argparse.ArgumentParser(
        prog=terminal.PROGRAM,
        description="See what an agent did, and whether it really worked.",
    )
    command.add_argument(
        "--version", action="version", version=f"%(prog)s {version('otel-agent-obs')}"
    )
    subparsers = command.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for subcommand in _SUBCOMMANDS:
        subcommand.add_parser(subparsers)
    return command


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe on Windows cannot encode the verdicts' glyphs.
        sys.stdout.reconfigure(errors="backslashreplace")
    argv = list(sys.argv[1:] if argv is None else argv)
    arguments = parser().parse_args(argv, argparse.Namespace(argv=argv))
    try:
        code: int = arguments.run(arguments)
        sys.stdout.flush()
    except Unreadable as error:
        terminal.complain("error", str(error))
        return 2
    except MemoryError as error:
        error.__traceback__ = None  # Its frames hold what was read.
        terminal.complain("error", "out of memory. Give it fewer traces at a time, or more memory")
        return 2
    except BrokenPipeError:
        # The reader, perhaps `head`, has gone. Python flushes once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    return code
