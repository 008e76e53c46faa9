"""How a run, its ids and its `detail="summary"` travel to other threads and processes."""

import contextlib
import contextvars
import functools
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import TracebackType
from typing import Any, ParamSpec, TypeVar, cast
from weakref import WeakValueDictionary

from opentelemetry import baggage, trace
from opentelemetry import context as otel
from opentelemetry.baggage.propagation import W3CBaggagePropagator
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from otel_agent_obs import _faults, _names
from otel_agent_obs._assessment.records import Verdict
from otel_agent_obs._payload.canonical import well_formed
from otel_agent_obs._scopes.run import Run
from otel_agent_obs._scopes.settings import settings
from otel_agent_obs._scopes.sidepath import sidepath

P = ParamSpec("P")
R = TypeVar("R")

RUN = otel.create_key("agent_obs.run")
_ADOPTED = otel.create_key("agent_obs.adopted")

_IDS = (_names.RUN_ID, _names.CONVERSATION_ID, _names.REQUEST_ID)
_HEADERS = ("traceparent", "tracestate", "baggage")

_trace_context = TraceContextTextMapPropagator()
_baggage = W3CBaggagePropagator()


# Runs that have been handed out, so that resuming one in this process rejoins it.
_injected: WeakValueDictionary[str, Run] = WeakValueDictionary()


def current_run(context: Context | None = None) -> Run | None:
    return cast("Run | None", otel.get_value(RUN, context))


def verdicts() -> list[Verdict]:
    """The current run's verdicts, from all its tasks, threads and sub-agents, oldest first."""
    run = current_run()
    return list(run.verdicts) if run else []


def with_run(context: Context, ids: Mapping[str, str]) -> Context:
    """A context for a new run, which inherits the conversation and the request of any above it."""
    parent = current_run(context)
    ids = {**(parent.ids if parent else {}), **ids, _names.RUN_ID: os.urandom(8).hex()}
    return otel.set_value(RUN, Run(ids, parent), context)


def is_summary_only(context: Context | None) -> bool:
    return baggage.get_baggage(_names.DETAIL_BAGGAGE, context) is not None


def as_summary_only(context: Context) -> Context:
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
            _faults.report("calling configure(current_span=)")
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
    """The current trace, baggage and run, as a JSON-safe dict for `resume`."""
    context = surroundings()
    if run := current_run(context):
        _injected[run.ids.get(_names.RUN_ID, "")] = run
        for key, value in run.ids.items():
            context = baggage.set_baggage(key, well_formed(value), context)
    carrier: dict[str, str] = {}
    _trace_context.inject(carrier, context)
    _baggage.inject(carrier, context)
    return carrier


def child_env() -> dict[str, str]:
    """This process's environment plus the current context, as `env=` for a subprocess."""
    inherited = {key: value for key, value in os.environ.items() if key.lower() not in _HEADERS}
    return inherited | {key.upper(): value for key, value in inject().items()}


class resume:
    """Continue a trace and its run from `inject()`'s dict, HTTP headers or `os.environ`."""

    def __init__(self, carrier: Mapping[Any, Any] | Iterable[tuple[Any, Any]] | None) -> None:
        self._headers = _headers_in(carrier)

    def __enter__(self) -> None:
        self._token = otel.attach(_resumed(self._headers))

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
    headers: dict[str, list[str]] = {}
    for key, value in carrier.items() if hasattr(carrier, "items") else carrier or ():
        if isinstance(key, bytes) and isinstance(value, bytes):  # as ASGI gives them
            key, value = key.decode("latin-1"), value.decode("latin-1")
        if isinstance(key, str) and isinstance(value, str) and key.lower() in _HEADERS:
            headers.setdefault(key.lower(), []).append(value)
    return {key: ",".join(dict.fromkeys(values)) for key, values in headers.items()}


def _resumed(headers: Mapping[str, str]) -> Context:
    context = surroundings()
    remote = trace.get_current_span(_trace_context.extract(headers, Context()))
    here = trace.get_current_span(context).get_span_context()
    if "traceparent" in headers and remote.get_span_context().trace_id != here.trace_id:
        context = trace.set_span_in_context(remote, context)

    context = _baggage.extract(headers, context)
    # Looked for in the header itself too, since the propagator drops overlong baggage whole.
    if is_summary_only(context) or f"{_names.DETAIL_BAGGAGE}=" in headers.get("baggage", ""):
        context = as_summary_only(context)

    entries = baggage.get_all(context)
    ids = {key: str(entries[key]) for key in _IDS if key in entries}
    for key in ids:
        context = baggage.remove_baggage(key, context)
    if ids:
        run = _injected.get(ids.get(_names.RUN_ID, ""))
        context = otel.set_value(RUN, run if run and run.ids == ids else Run(ids), context)
    return context


def bind(fn: Callable[P, R]) -> Callable[P, R]:
    """`fn`, made to run in the present context from whichever thread calls it."""
    if not callable(fn):
        raise TypeError("bind takes the function itself: pool.submit(obs.bind(fn), *args)")
    if inspect.isfunction(fn) and (
        inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn)
    ):
        raise TypeError("a generator's body runs later, unbound; put @obs.activity on it first")
    variables, context = contextvars.copy_context(), surroundings()

    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        with attached(context):
            return fn(*args, **kwargs)

    @functools.wraps(fn)
    def bound(*args: P.args, **kwargs: P.kwargs) -> R:
        # A copy for each call, since one Context cannot be entered by two threads at once.
        return variables.copy().run(call, *args, **kwargs)

    @functools.wraps(fn)
    async def bound_coroutine(*args: P.args, **kwargs: P.kwargs) -> Any:
        with attached(context):
            return await cast(Any, fn(*args, **kwargs))

    return cast("Callable[P, R]", bound_coroutine) if inspect.iscoroutinefunction(fn) else bound
