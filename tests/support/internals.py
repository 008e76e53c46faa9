"""What tests need from inside the package, so that a rename there changes only this file.

`patch` is pytest's `monkeypatch`. Nothing here imports pytest or an extra.
"""

import builtins
import itertools
import pkgutil
import time
from types import SimpleNamespace

from otel_agent_obs._runtime import faults, steps
from otel_agent_obs._scopes import progress
from otel_agent_obs._scopes.context import current_run
from otel_agent_obs._scopes.kinds import enclosing_tool
from otel_agent_obs._scopes.settings import Settings, settings
from otel_agent_obs._scopes.sidepath import sidepath

FOR_GOOD = builtins  # A `patch` that is never undone, for a process that a test has started.

# Each is imported when a test first asks for it.
_PARTS = {
    # Times. The browser's is in milliseconds, and the others are in seconds.
    "store_timeout": "_store.dialects:TIMEOUT",
    "postgres_grace": "_store.postgres:GRACE",
    "page_wait": "browser._capture:PAGE_WAIT",
    "trial_pause": "_drafting.trials:PAUSE",
    "demo_export_wait": "_cli.demo:_EXPORT_SECONDS",
    "exit_wait": "_configure.pipeline:EXIT_SECONDS",
    "outage_patience": "_delivery.outages:_PATIENCE_SECONDS",
    # Sizes and counts.
    "earlier_calls_read": "_store.repeats:_MOST_EARLIER",
    "awaited_batch": "_store.awaited:_FEW",
    "prune_batch": "_store.store:_BATCH",
    "waiting_verdicts": "_configure.on_verdict:MAX_WAITING",
    "waiting_live_events": "live._hub:_MAX_HAPPENINGS",
    "trace_file_bytes": "_traces.sources:MAX_BYTES",
    "trace_chunk_bytes": "_traces.sources:_CHUNK_BYTES",
    "heavy_report_bytes": "_cli.report:_HEAVY_PAGE_BYTES",
    "repeats_shown": "_payload.canonical:FOR_SHOWING",
    "repeats_compared": "_assessment.states:FOR_COMPARING",
    "repeats_frozen": "_gate.freeze:FOR_COMPARING",
    # Functions and clocks.
    "store_wait": "_gate.waiting:store_limit",
    "store_clock": "_store.jobs:time",
    "claim": "_store.ledger:claim",
    "insert_row": "_store.transaction:Transaction.insert",
    "run_statement": "_store.transaction:Transaction.run",
    "mask": "_projection.content:mask",
    "project": "_projection.projector:Projector.project",
    "read_openai_chunk": "_models.replies.openai_chat:read_chunk",
    "server_is_stopping": "_configure.pipeline:_server_is_stopping",
}


def _find(path):
    return pkgutil.resolve_name(f"otel_agent_obs.{path}")


def _place_of(part):
    module, _, path = _PARTS[part].partition(":")
    owner, _, name = path.rpartition(".")
    found = _find(f"{module}:{owner}")
    getattr(found, name)  # A name that has gone must fail the test, whatever the patch.
    return found, name


# --- Limits, faults and clocks ---


def override(patch, **parts):
    """Replace parts by their names in `_PARTS`: `override(monkeypatch, store_timeout=0.1)`."""
    for part, value in parts.items():
        patch.setattr(*_place_of(part), value)


def before_each(patch, part, hook):
    """Call `hook` with the arguments of each call to a function in `_PARTS`, before it runs."""
    owner, name = _place_of(part)
    original = getattr(owner, name)

    def hooked(*args):
        hook(*args)
        return original(*args)

    patch.setattr(owner, name, hooked)


def hang_claims(patch, until):
    """The store answers no claim until the event is set, and then records nothing."""
    conflict = _find("_store.ledger:Conflict")
    override(patch, claim=lambda *_: until.wait() and conflict(None))


def shorten_export_retries(patch):
    sender = _find("_delivery.sender")
    patch.setattr(sender, "_PAUSES", dict.fromkeys(sender._PAUSES, (0.002, 0.02)))
    patch.setattr(sender, "_PAUSES_ALONE", (0.002, 0.02))
    patch.setattr(sender, "_SECONDS_BEFORE_HALVING", 0.01)


def skip_pauses_between_reads(patch):
    """Each pause of a check is one turn of the loop, and each look at the clock takes a second."""
    observation = _find("_checks.observation")
    clock = SimpleNamespace(
        monotonic=itertools.count().__next__, time=time.time, time_ns=time.time_ns
    )
    patch.setattr(observation, "time", clock)
    patch.setattr(observation, "Sleep", lambda seconds: steps.Sleep(0))


def record_pauses_between_reads(patch):
    """A list that gains each pause of a check. The pause takes no real time."""
    slept = []
    clock = SimpleNamespace(**vars(time) | {"sleep": slept.append, "monotonic": lambda: sum(slept)})
    patch.setattr(steps, "time", clock)
    patch.setattr(_find("_checks.observation"), "time", clock)
    return slept


# --- The state of the process ---


def reset_settings():
    sidepath.readers.clear()
    for name in Settings.__slots__:
        setattr(settings, name, getattr(Settings(), name))


def forget_logged_faults():
    faults._logged.clear()


def forget_defined_checks(patch):
    """As in a new process, no check is known that could finish an awaited verdict."""
    patch.setattr(_find("_checks.later.registry"), "_defined", {})


def digest_of(text):
    """The digest that this process gives to a value whose JSON is `text`."""
    return settings.digest_key.digest(text.encode())


# --- What must not be left behind ---


def held_content():
    return sidepath.contents


def content_readers():
    return set(sidepath.readers)


def progress_listeners():
    return progress.listeners


def checks_in_flight():
    return _find("_checks.overlap")._tables.get().calls


# --- What the package knows, and shows only in part ---


def conclusions():
    """A context manager that gives the verdicts reached in it, with `.findings` beside them.

    Outside, a finding shows only on a span. This is for workloads that run with tracing off.
    """
    return _find("_checks.witness:witness")()


def remembered_calls():
    """The current run's records of its tool calls, against which a reply is checked."""
    return current_run().tool_calls()


def current_call():
    """The tool call in progress. Its `read_only` is settled when it ends."""
    return enclosing_tool()


def is_read_only(checks, tool):
    return checks._tools.is_read_only(tool)


def backlog(store):
    """The `size` and `oldest_age` of what is `unsettled` and `awaited` in a store."""
    return _find("_store.outstanding:outstanding")(store._database)


def read_back(spans):
    """The SDK's spans as the traces that the commands work on."""
    return _find("_traces:traces_from_sdk")(spans)


def failed_runs(path, warn):
    """For each run in a trace file, whether `compare` counts it as failed."""
    packing, runs_in = _find("_traces.packing"), _find("_traces.runs:runs_in")
    spans = _find("_traces.sources:read")([str(path)], warn=warn)
    traces = packing.PackedTraces(spans, packing.for_figures).traces()
    return [run.failed for trace in traces for run in runs_in(trace)]


def oldest_version(package):
    return _find("integrations._versions:OLDEST")[package]
