"""How a run, its ids and its `detail="summary"` travel to other threads and processes."""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from types import TracebackType
from typing import Any
from weakref import WeakValueDictionary

from opentelemetry import baggage, trace
from opentelemetry import context as otel
from opentelemetry.baggage.propagation import W3CBaggagePropagator
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from otel_agent_obs import _names
from otel_agent_obs._assessment.records import Verdict
from otel_agent_obs._payload.canonical import well_formed
from otel_agent_obs._runtime import faults
from otel_agent_obs._scopes.run import Run
from otel_agent_obs._scopes.settings import settings
from otel_agent_obs._scopes.sidepath import sidepath

RUN = otel.create_key("agent_obs.run")
_ADOPTED = otel.create_key("agent_obs.adopted")
_APPROVALS = otel.create_key("agent_obs.approvals")

[_BAGGAGE] = baggage.clear(Context())  # the key under which a context holds it

_IDS = (_names.RUN_ID, _names.CONVERSATION_ID, _names.REQUEST_ID)
_HEADERS = ("traceparent", "tracestate", "baggage")

_trace_context = TraceContextTextMapPropagator()
_baggage = W3CBaggagePropagator()


# Runs that have been handed out, so that resuming one in this process rejoins it.
_injected: WeakValueDictionary[str, Run] = WeakValueDictionary()


def current_run(context: Context | None = None) -> Run | None:
    run: Any = (otel.get_current() if context is None else context).get(RUN)
    return run  # type: ignore[no-any-return]


def verdicts() -> list[Verdict]:
    """List the current run's verdicts, from all its tasks, threads and sub-agents, oldest first.

    Example:
        >>> with obs.agent("support"):
        ...     _ = obs.observe("order", read=lambda: "paid", expect="paid")
        ...     [verdict.status for verdict in obs.verdicts()]
        ['observed']
    """
    run = current_run()
    return list(run.verdicts) if run else []


def with_run(context: Context, ids: Mapping[str, str]) -> Context:
    """A context for a new run, which inherits the conversation and the request of any above it."""
    parent = current_run(context)
    ids = {**(parent.ids if parent else {}), **ids, _names.RUN_ID: os.urandom(8).hex()}
    return otel.set_value(RUN, Run(ids, parent), context)


def is_summary_only(context: Context | None) -> bool:
    if context is not None and _BAGGAGE not in context:  # It is asked of every span that starts.
        return False
    return baggage.get_baggage(_names.DETAIL_BAGGAGE, context) is not None


def as_summary_only(context: Context) -> Context:
    sidepath.first_summary_only = sidepath.first_summary_only or time.time_ns()
    # First in line: the propagator drops the last entries of baggage that is too long.
    others = baggage.get_all(context)
    context = baggage.set_baggage(_names.DETAIL_BAGGAGE, "summary", baggage.clear(context))
    for key in others.keys() - {_names.DETAIL_BAGGAGE}:
        context = baggage.set_baggage(key, others[key], context)
    return context


def surroundings() -> Context:
    """The context that a call belongs in: the current one, with what a framework left out of it."""
    context = otel.get_current()
    if settings.current_span is not None:
        try:
            span = settings.current_span()
            if span and span.get_span_context().is_valid and span is not context.get(_ADOPTED):
                context = otel.set_value(_ADOPTED, span, trace.set_span_in_context(span, context))
        except Exception:
            faults.report("calling configure(current_span=)")
    if sidepath.in_summary_only_span(context) and not is_summary_only(context):
        context = as_summary_only(context)
    return context


@contextlib.contextmanager
def attached(context: Context) -> Iterator[None]:
    token = otel.attach(context)
    try:
        yield
    finally:
        otel.detach(token)


def framework_span() -> contextlib.AbstractContextManager[None]:
    """Make the framework's own tool span current, where `configure(current_span=)` finds one."""
    context = surroundings()
    return contextlib.nullcontext() if context is otel.get_current() else attached(context)


def inject() -> dict[str, str]:
    """Give the current trace, baggage and run as a JSON-safe dict, for `resume`.

    Example:
        >>> with obs.agent("support", detail="summary"):
        ...     carrier = obs.inject()
        >>> "agent_obs.detail=summary" in carrier["baggage"]
        True
    """
    return carrier_of(surroundings())


def carrier_naming(approval_id: str) -> dict[str, str]:
    """`inject`, for a call that awaits a saved approval. A call under this carrier may use it."""
    return carrier_of(otel.set_value(_APPROVALS, (approval_id,), surroundings()))


def resumed_approvals(context: Context | None = None) -> tuple[str, ...]:
    """The ids of the approvals that are named by the carriers which this code runs under."""
    ids: Any = otel.get_value(_APPROVALS, context)
    return ids or ()


def carrier_of(context: Context) -> dict[str, str]:
    if approvals := resumed_approvals(context):
        context = baggage.set_baggage(_names.APPROVAL_ID, " ".join(approvals), context)
    if run := current_run(context):
        _injected[run.ids.get(_names.RUN_ID, "")] = run
        for key, value in run.ids.items():
            context = baggage.set_baggage(key, well_formed(value), context)
    carrier: dict[str, str] = {}
    _trace_context.inject(carrier, context)
    _baggage.inject(carrier, context)
    return carrier


def child_env() -> dict[str, str]:
    """Give this process's environment plus the current context, as `env=` for a subprocess.

    The subprocess continues the run with `obs.resume(os.environ)`.

    Example:
        >>> import subprocess, sys
        >>> with obs.agent("support"):
        ...     subprocess.run([sys.executable, "-c", "pass"], env=obs.child_env()).returncode
        0
    """
    inherited = {key: value for key, value in os.environ.items() if key.lower() not in _HEADERS}
    return inherited | {key.upper(): value for key, value in inject().items()}


class resume:
    """Continue a trace and its run, in a `with` or `async with` block.

    A malformed `traceparent` starts a new trace. If the current span is in the carrier's trace
    already, it stays current.

    Example:
        >>> with obs.agent("support", conversation_id="c1"):
        ...     carrier = obs.inject()
        >>> with obs.resume(carrier):
        ...     "gen_ai.conversation.id=c1" in obs.inject()["baggage"]
        True

    Args:
        carrier: The dict from `inject`, HTTP headers or `os.environ`: any mapping or list of
            pairs, in any letter case. Other keys are ignored.

    Raises:
        TypeError: `carrier` is anything else, such as JSON that has not been parsed.
    """

    def __init__(self, carrier: Mapping[Any, Any] | Iterable[tuple[Any, Any]] | None) -> None:
        self._headers = _headers_in(carrier)

    def __enter__(self) -> None:
        self._token = otel.attach(resumed(self._headers, surroundings()))

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        otel.detach(self._token)

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)


def _headers_in(carrier: Any) -> dict[str, str]:
    if isinstance(carrier, str | bytes):
        raise TypeError("resume takes a mapping or a list of pairs; parse saved JSON first")
    if not (carrier is None or hasattr(carrier, "items") or isinstance(carrier, Iterable)):
        raise TypeError(f"resume takes the dict from obs.inject(), not a {type(carrier).__name__}")
    headers: dict[str, list[str]] = {}
    for key, value in carrier.items() if hasattr(carrier, "items") else carrier or ():
        if isinstance(key, bytes) and isinstance(value, bytes):  # as ASGI gives them
            key, value = key.decode("latin-1"), value.decode("latin-1")
        if isinstance(key, str) and isinstance(value, str) and key.lower() in _HEADERS:
            headers.setdefault(key.lower(), []).append(value)
    return {key: ",".join(dict.fromkeys(values)) for key, values in headers.items()}


def resumed(headers: Mapping[str, str], context: Context) -> Context:
    remote = trace.get_current_span(_trace_context.extract(headers, Context()))
    here = trace.get_current_span(context).get_span_context()
    if "traceparent" in headers and remote.get_span_context().trace_id != here.trace_id:
        context = trace.set_span_in_context(remote, context)

    context = _baggage.extract(headers, context)
    # Looked for in the header itself too, since the propagator drops overlong baggage whole.
    if is_summary_only(context) or f"{_names.DETAIL_BAGGAGE}=" in headers.get("baggage", ""):
        context = as_summary_only(context)

    entries = baggage.get_all(context)
    if named := entries.get(_names.APPROVAL_ID):
        approvals = dict.fromkeys([*resumed_approvals(context), *str(named).split()])
        context = otel.set_value(_APPROVALS, tuple(approvals), context)
        context = baggage.remove_baggage(_names.APPROVAL_ID, context)
    ids = {key: str(entries[key]) for key in _IDS if key in entries}
    for key in ids:
        context = baggage.remove_baggage(key, context)
    if ids:
        run = _injected.get(ids.get(_names.RUN_ID, ""))
        context = otel.set_value(RUN, run if run and run.ids == ids else Run(ids), context)
    return context
