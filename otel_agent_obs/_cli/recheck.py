"""`otel-agent-obs recheck`: finish the verdicts that a store is waiting for."""

import argparse
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from opentelemetry import trace

import otel_agent_obs as obs
from otel_agent_obs import _names
from otel_agent_obs._checks.later.recheck import Rechecker
from otel_agent_obs._cli import inputs, modules, stores, terminal
from otel_agent_obs._store.dialects import StoreUnavailable
from otel_agent_obs._store.outstanding import outstanding

_PAUSE = 0.5  # Seconds between rounds. One with nothing due is a single look at an index.
_REPEAT_AFTER = 600  # Seconds until the same problem is told of again.
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


def add_parser(subparsers: inputs.Subparsers) -> None:
    parser = subparsers.add_parser(
        "recheck",
        help="read again the checks with within= that are due, and finish their verdicts",
        description="Read again the checks with within= that are due, and print each verdict that "
        "becomes final. Spans go where the module's obs.configure says, else to --file or "
        "OTEL_EXPORTER_OTLP_ENDPOINT.",
    )
    stores.add_argument(parser)
    parser.add_argument(
        "--app",
        metavar="MODULE",
        action="append",
        required=True,
        help="a module or a .py file that defines the checks; may be repeated",
    )
    parser.add_argument("--watch", action="store_true", help="keep going until stopped")
    parser.add_argument("--file", help="append the spans to this file")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    problems = _Problems()
    try:
        for module in arguments.app:
            modules.load(module)
        store = stores.existing(arguments.store)
        _see_to_tracing(arguments.file)
        with closing(store), _until_terminated(Rechecker(store._database, problems.tell)) as worker:
            finished = _watch(worker, problems) if arguments.watch else _round(worker)
            awaited = outstanding(store._database).awaited.size
    except (*stores.ERRORS, modules.NotLoaded) as error:
        return stores.complain(error)
    terminal.say(f"Finished: {finished}. Still awaited: {awaited}.")
    return 0


class _Problems:
    def __init__(self) -> None:
        self._told: dict[str, float] = {}

    def tell(self, problem: str) -> None:
        now = time.monotonic()
        self._told = {text: at for text, at in self._told.items() if now - at < _REPEAT_AFTER}
        if problem not in self._told:
            self._told[problem] = now
            terminal.complain("warning", problem)


def _see_to_tracing(file: str | None) -> None:
    if not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        if file:
            raise ValueError("--file cannot be used: the module has set up tracing itself.")
    elif file or any(map(os.environ.get, _ENDPOINTS)):
        obs.configure(file=file)
    else:
        terminal.complain(
            "warning",
            "tracing is off, so these verdicts will reach no trace. Call obs.configure in the "
            "module, set OTEL_EXPORTER_OTLP_ENDPOINT or give --file.",
        )


@contextmanager
def _until_terminated(worker: Rechecker) -> Iterator[Rechecker]:
    """Dying between a row's removal and the export of its span would lose the verdict."""
    earlier = signal.signal(signal.SIGTERM, lambda *_: worker.stop())
    try:
        yield worker
    finally:
        signal.signal(signal.SIGTERM, earlier)
        worker.close()


def _watch(worker: Rechecker, problems: _Problems) -> int:
    finished = 0
    while not worker.is_stopping:
        try:
            finished += _round(worker)
        except StoreUnavailable as error:
            problems.tell(" ".join(str(error).split()))
        time.sleep(_PAUSE)
    return finished


def _round(worker: Rechecker) -> int:
    count = 0
    for verdict in worker.round():
        count += 1
        # Not its sentence, which holds arguments: this output is likely to end up in a log.
        name = _names.observation_name(verdict.status, str(verdict.check))
        terminal.say(f"{name}  {verdict.reason}  {verdict.correlation_id}")
        sys.stdout.flush()
    if count:
        obs.flush()  # The rows are gone, so these spans are all that is left of the verdicts.
    return count
