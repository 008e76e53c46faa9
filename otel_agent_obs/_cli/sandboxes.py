"""The arguments that name examples and a sandbox, shared by `learn` and `verify`."""

import argparse
import contextlib
import os
import signal
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from otel_agent_obs._cli import modules, servers, terminal
from otel_agent_obs._drafting.examples import read_examples
from otel_agent_obs._drafting.sandboxes import (
    DEFAULT_TIMEOUT,
    FIXTURE,
    Sandbox,
    SandboxError,
    server_sandbox,
)
from otel_agent_obs._drafting.trials import NotReplayed, Stage
from otel_agent_obs._traces.wording import printable

USAGE = "EXAMPLES... (--sandbox MODULE:NAME | [--fixture DIR] [--reset COMMAND] -- SERVER...)"
FAILURES = (SandboxError, modules.NotLoaded)
NOTHING_REPLAYED = "no write could be replayed"

_DISABLED = "OTEL_SDK_DISABLED"
_WARNING = "writes will run with altered arguments, so the sandbox must reach nothing real"


def add_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "examples",
        nargs="+",
        metavar="EXAMPLES",
        help="files or folders with example calls: transparent traces, or JSON Lines",
    )
    command.add_argument(
        "--sandbox",
        metavar="MODULE:NAME",
        help="a context manager that takes an example's name, and yields tools and run()",
    )
    command.add_argument(
        "--fixture",
        type=Path,
        metavar="DIR",
        help=f"a folder to copy for each start of the server; {FIXTURE} stands for the copy",
    )
    command.add_argument(
        "--reset", metavar="COMMAND", help="a shell command to run before each start of the server"
    )
    command.add_argument(
        "--timeout",
        type=_seconds,
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help="how long the sandbox may take to start, or to answer (default: %(default)s)",
    )
    # Before Python 3.12, the words after `--` have nowhere to go once an option has come between.
    command.add_argument("server", nargs="+", help=argparse.SUPPRESS).required = False


@contextlib.contextmanager
def staged(arguments: argparse.Namespace) -> Iterator[Stage]:
    """Inside it, whatever the user's code prints goes to standard error."""
    command = servers.command_of(arguments)
    words = [*arguments.examples, *(arguments.server or ())]
    if not (sources := words[: len(words) - len(command)]):
        raise SandboxError("name the examples, before the --")
    with (
        _tidy_on_sigterm(),
        _without_telemetry(),
        contextlib.redirect_stdout(sys.stderr),
        _sandbox(arguments, command) as sandbox,
    ):
        examples = read_examples(sources, partial(terminal.complain, "warning"))
        terminal.complain("warning", _WARNING)
        yield Stage(sandbox, examples, lambda text: print(printable(text), file=sys.stderr))


def reasons(not_replayed: Sequence[NotReplayed]) -> Iterator[str]:
    """One phrase for each reason why writes were not replayed."""
    for reason, count in Counter(each.reason for each in not_replayed).items():
        first = next(each.example for each in not_replayed if each.reason == reason)
        yield f"in {first!r}{f' and {count - 1} more' if count > 1 else ''}, {reason}"


def warn_of(not_replayed: Mapping[str, Sequence[NotReplayed]]) -> None:
    for tool, each in not_replayed.items():
        for reason in reasons(each):
            terminal.complain("warning", f"{tool} was not replayed: {reason}")


def _sandbox(
    arguments: argparse.Namespace, command: Sequence[str]
) -> contextlib.AbstractContextManager[Sandbox]:
    fixture, reset = arguments.fixture, arguments.reset
    if bool(arguments.sandbox) == bool(command):
        raise SandboxError("name one sandbox: either --sandbox MODULE:NAME, or -- SERVER")
    if arguments.sandbox:
        if fixture or reset:
            raise SandboxError("--fixture and --reset are for a server. A --sandbox resets itself")
        opener = modules.named(arguments.sandbox, "function", callable)
        return contextlib.nullcontext(Sandbox(opener, arguments.timeout))
    is_used = any(FIXTURE in word for word in command)
    if not (fixture or reset):
        raise SandboxError(
            "the server's writes could not be undone. Give --fixture DIR and put "
            f"{FIXTURE} in its command, or give --reset COMMAND"
        )
    if fixture and not is_used:
        raise SandboxError(f"the server would not use the copy. Put {FIXTURE} in its command")
    if is_used and not fixture:
        raise SandboxError(f"the command has {FIXTURE}. Name the folder with --fixture DIR")
    if fixture and not fixture.is_dir():
        raise SandboxError(f"--fixture {fixture}: there is no such folder")
    return server_sandbox(command, fixture, reset, arguments.timeout)


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (seconds := float(text)) <= 1e6:
            return seconds
    raise argparse.ArgumentTypeError("give a number of seconds, above 0 and up to 1,000,000")


@contextlib.contextmanager
def _tidy_on_sigterm() -> Iterator[None]:
    """Being told to stop, as by `timeout` or a CI runner, then ends the way that Ctrl-C does."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, handler)
        yield


@contextlib.contextmanager
def _without_telemetry() -> Iterator[None]:
    """A module may call `obs.configure`, and a trial's alarms must not reach a real backend."""
    was = os.environ.get(_DISABLED)
    os.environ[_DISABLED] = "true"
    try:
        yield
    finally:
        del os.environ[_DISABLED]
        os.environ.update({_DISABLED: was} if was else {})
