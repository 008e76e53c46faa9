"""`configure`, `flush` and `shutdown`: the usual pipeline, in one line."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter
from opentelemetry.trace import Span

from otel_agent_obs import _names
from otel_agent_obs._assessment.records import Status
from otel_agent_obs._assessment.traced import TracedVerdict
from otel_agent_obs._configure import destinations
from otel_agent_obs._configure.installation import Installation, install, installed, lock
from otel_agent_obs._configure.other_outputs import open_metrics, other_outputs
from otel_agent_obs._configure.pipeline import all_within
from otel_agent_obs._delivery.delivery import EXIT_SECONDS, Delivery
from otel_agent_obs._delivery.exporters import ExporterTransport
from otel_agent_obs._payload.digests import DigestKey
from otel_agent_obs._payload.policy import Display
from otel_agent_obs._projection.projector import Projector, require_globs
from otel_agent_obs._runtime import environment
from otel_agent_obs._runtime.functions import is_async, is_generator
from otel_agent_obs._runtime.validation import (
    Detail,
    require_callback,
    require_detail,
    require_exceptions,
    require_timeout,
)
from otel_agent_obs._scopes.settings import default_digest_key, settings

DETAIL_VARIABLE = "OTEL_AGENT_OBS_DETAIL"


def configure(
    service_name: str | None = None,
    *,
    detail: Detail | None = None,
    endpoint: str | None = None,
    file: str | os.PathLike[str] | None = None,
    exporter: SpanExporter | None = None,
    keep: Iterable[str] = (),
    display: Display | None = None,
    digest_key: str | bytes | None = None,
    pauses: type[BaseException] | Iterable[type[BaseException]] = (),
    error_on: Status | Iterable[Status] = (),
    current_span: Callable[[], Span | None] | None = None,
    metrics: bool = False,
    on_verdict: Callable[[TracedVerdict], object] | None = None,
) -> None:
    """Turn tracing on. With no destination named, spans go where `OTEL_*` says, over OTLP/HTTP.

    An SDK provider that is installed already is joined. Beside any other kind of provider, this
    library's spans get one of their own. A second call replaces the first.

    Example:
        >>> obs.configure("support", file="traces.jsonl")
        >>> with obs.tool("lookup"):
        ...     pass
        >>> obs.shutdown()
        True

    Args:
        service_name: The service's name in the backend. By default, `OTEL_SERVICE_NAME`.
        detail: `"summary"` or `"transparent"`. By default `OTEL_AGENT_OBS_DETAIL`, else summary.
        endpoint: A collector's base URL, or its full traces URL.
        file: A file to append OTLP JSON Lines to. Its folder is made if it is missing.
        exporter: Any span exporter.
        keep: Globs of further attribute keys and event names that a summary lets through.
        display: A policy for every span, whoever made it, such as `{"card": "mask"}`.
        digest_key: A secret that makes digests comparable between processes. By default it is
            `OTEL_AGENT_OBS_DIGEST_KEY`, or else random for each process.
        pauses: Exceptions that mean that a call is paused, not failed.
        error_on: Verdicts, besides `blocked`, that give an observation's span the status ERROR.
        current_span: Finds a framework's tool span, where the framework does not make it current.
        metrics: Also export this library's metrics: to `endpoint` and `file`, or else where
            `OTEL_*` says. A meter provider of the host's gets them in any case, and then only
            a named destination gets them too.
        on_verdict: Called with each final verdict, in order, on a thread of its own. What it
            raises is logged. Up to 10,000 verdicts wait for it, and at exit it gets 1.5 seconds.

    Raises:
        ValueError: The endpoint is malformed, or a detail, protocol, exporter, verdict or display
            rule is unknown.
        TypeError: An argument is of the wrong kind.
        OSError: The file cannot be written.
    """
    disabled = environment.sdk_disabled()
    if detail is None:
        chosen = "" if disabled else environment.word(DETAIL_VARIABLE)
        detail = require_detail(chosen or "summary", DETAIL_VARIABLE)
    for role, text in {"service_name": service_name, "endpoint": endpoint}.items():
        if not isinstance(text, str | None):
            raise TypeError(f"{role} must be a string, not a {type(text).__name__}")
    if not isinstance(file, str | os.PathLike | None):
        raise TypeError(f"file must be a path, not a {type(file).__name__}")
    keep = require_globs(keep)
    projector = Projector(detail, keep, display)
    errors = _verdicts(error_on)
    key = _digest_key(digest_key)
    if current_span is not None:
        if not callable(current_span) or is_async(current_span):
            raise TypeError("current_span must be a function that returns the span, not the span")
        require_callback("current_span", current_span, (), can_await=False)
    if exporter is not None and (isinstance(exporter, type) or not hasattr(exporter, "export")):
        raise TypeError("exporter must be a SpanExporter, such as InMemorySpanExporter()")
    pauses = require_exceptions("pauses", pauses)
    if not isinstance(metrics, bool):
        raise TypeError("metrics must be True or False")
    if on_verdict is not None:
        if not callable(on_verdict) or is_async(on_verdict) or is_generator(on_verdict):
            raise TypeError("on_verdict must be a plain function: it runs on a thread of its own")
        require_callback("on_verdict", on_verdict, ("verdict",), can_await=False)

    with lock:
        ours = install(service_name)
        deliveries = [] if disabled else _deliveries(ours, endpoint, file, exporter)
        if ours.made_provider and service_name:
            projector.copier.resource = Resource({SERVICE_NAME: service_name})
        resource = projector.copier.shown_resource(ours.provider.resource)
        try:
            measured = open_metrics(endpoint, file, resource) if metrics and not disabled else None
        except Exception:
            all_within(0, [delivery.shutdown for delivery in deliveries])
            raise
        ours.pipeline.replace(projector, deliveries)
        other_outputs.use_metrics(measured, EXIT_SECONDS)
        other_outputs.use_on_verdict(on_verdict, EXIT_SECONDS)
        settings.digest_key = key
        settings.display, settings.keep = dict(display or {}), keep
        settings.pauses = pauses
        settings.error_on = errors | {"blocked"}
        settings.current_span = current_span
        if not disabled:
            ours.warn_of_host_provider()


def flush(timeout: float = 5) -> bool:
    """Send the spans that have ended. True only if all since the last flush have arrived.

    It also sends the metrics, and waits for `on_verdict` to catch up.

    Example:
        >>> obs.configure("support", file="traces.jsonl")
        >>> with obs.tool("lookup"):
        ...     pass
        >>> obs.flush(10)
        True

    Args:
        timeout: The most seconds to wait. Spans that have not arrived by then stay queued.
    """
    require_timeout(timeout)
    ours = installed()
    jobs = [lambda seconds: ours.pipeline.force_flush(seconds * 1000)] if ours else []
    return all_within(timeout, [*jobs, *other_outputs.flushes(), _flush_provider])


def shutdown(timeout: float = 5) -> bool:
    """Flush, and close the destinations that `configure` opened. It is also done at exit.

    Example:
        >>> obs.configure("support", file="traces.jsonl")
        >>> obs.shutdown(10)
        True

    Args:
        timeout: The most seconds to wait. Spans that have not arrived by then are dropped.
    """
    require_timeout(timeout)
    with lock:
        ours = installed()
        jobs = [lambda seconds: ours.pipeline.redirect(Projector(), (), seconds)] if ours else []
        deadline = time.monotonic() + timeout
        done = all_within(
            timeout, [*jobs, partial(other_outputs.use_on_verdict, None), _flush_provider]
        )
        # Last, so that they count the spans that were dropped just now.
        return other_outputs.use_metrics(None, deadline - time.monotonic()) and done


def _verdicts(error_on: Any) -> frozenset[str]:
    if not isinstance(error_on, Iterable) or isinstance(error_on, Mapping):
        raise TypeError("error_on takes verdicts, such as error_on=['not_observed']")
    verdicts = frozenset([error_on] if isinstance(error_on, str) else error_on)
    if unknown := verdicts - _names.GLYPHS.keys():
        raise ValueError(
            f"error_on has {min(unknown, key=str)!r}; the verdicts are {', '.join(_names.GLYPHS)}"
        )
    return verdicts


def _digest_key(given: object) -> DigestKey:
    if given is None:
        return default_digest_key()
    if not (isinstance(given, str | bytes) and given):
        raise ValueError("digest_key must be a string or bytes, and not empty")
    return DigestKey(given.encode() if isinstance(given, str) else given)


def _flush_provider(timeout: float) -> bool:
    """Flush the processors that the host added. They may ignore the time limit."""
    provider = trace.get_tracer_provider()
    if not isinstance(provider, TracerProvider):
        return True
    return provider.force_flush(max(int(timeout * 1000), 1))


def _deliveries(
    ours: Installation,
    endpoint: str | None,
    file: str | os.PathLike[str] | None,
    exporter: SpanExporter | None,
) -> list[Delivery]:
    deliveries: list[Delivery] = []
    try:
        if endpoint is not None:
            deliveries.append(destinations.otlp(endpoint))
        if file is not None:
            deliveries.append(destinations.file(file))
        if exporter is None and not deliveries and ours.exports:
            deliveries += destinations.from_environment()
    except Exception:
        all_within(0, [delivery.shutdown for delivery in deliveries])
        raise
    if ours.exporter and ours.exporter.exporter is exporter:
        ours.exporter.still_needed = True
    ours.exporter = None if exporter is None else ExporterTransport(exporter)
    if ours.exporter:
        deliveries.append(Delivery(ours.exporter, type(exporter).__name__))
    return deliveries
