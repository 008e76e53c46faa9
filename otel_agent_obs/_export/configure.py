"""`configure`, `flush` and `shutdown`: the usual pipeline, in one line."""

import atexit
import os
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from opentelemetry import trace
from opentelemetry.environment_variables import OTEL_TRACES_EXPORTER
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SpanExporter
from opentelemetry.trace import Span

from otel_agent_obs import _faults, _names
from otel_agent_obs._assessment.records import Status
from otel_agent_obs._export import destinations
from otel_agent_obs._export.delivery import EXIT_SECONDS, Delivery
from otel_agent_obs._export.pipeline import Pipeline, all_within
from otel_agent_obs._export.projector import Projector
from otel_agent_obs._payload.policy import Display
from otel_agent_obs._scopes.settings import settings
from otel_agent_obs._scopes.sidepath import sidepath
from otel_agent_obs._scopes.validation import Detail, require_detail, require_exceptions

DETAIL_VARIABLE = "OTEL_AGENT_OBS_DETAIL"


@dataclass(slots=True)
class Installation:
    provider: TracerProvider
    pipeline: Pipeline
    made_provider: bool
    # Whether it falls to us to export when no destination is named. Otherwise the host does.
    exports: bool
    warned: bool = False
    exporter: "_UserExporter | None" = None


_installation: Installation | None = None
_lock = threading.RLock()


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
) -> None:
    """Turn tracing on. With no destination named, spans go where `OTEL_*` says, over OTLP/HTTP.

    An SDK provider that is installed already is joined. A second call replaces the first.

    Args:
        service_name: The service's name in the backend. By default, `OTEL_SERVICE_NAME`.
        detail: `"summary"` or `"transparent"`. By default `OTEL_AGENT_OBS_DETAIL`, else summary.
        endpoint: A collector's base URL, or its full traces URL.
        file: A file to append OTLP JSON Lines to.
        exporter: Any span exporter.
        keep: Globs of further attribute keys and event names that a summary lets through.
        display: A policy for every span, whoever made it, such as `{"card": "mask"}`.
        digest_key: Makes every digest an HMAC, so that short values cannot be guessed.
        pauses: Exceptions that mean that a call is paused, not failed.
        error_on: Verdicts, besides `blocked`, that give an observation's span the status ERROR.
        current_span: Finds a framework's tool span, where the framework does not make it current.
    """
    if detail is None:
        detail = require_detail(_variable(DETAIL_VARIABLE) or "summary", DETAIL_VARIABLE)
    keep = (keep,) if isinstance(keep, str) else tuple(keep)
    projector = Projector(detail, keep, display)
    errors = frozenset([error_on] if isinstance(error_on, str) else error_on)
    if unknown := errors - _names.GLYPHS.keys():
        raise ValueError(
            f"error_on has {min(unknown)!r}; the verdicts are {', '.join(_names.GLYPHS)}"
        )
    if digest_key is not None and not (isinstance(digest_key, str | bytes) and digest_key):
        raise ValueError("digest_key must be a string or bytes, and not empty")
    if current_span is not None and not callable(current_span):
        raise TypeError("current_span must be a function that returns the span, not the span")
    if exporter is not None and (isinstance(exporter, type) or not hasattr(exporter, "export")):
        raise TypeError("exporter must be a SpanExporter, such as InMemorySpanExporter()")
    pauses = require_exceptions("pauses", pauses)

    with _lock:
        installed = install(service_name)
        deliveries = _deliveries(installed, endpoint, file, exporter)
        if installed.made_provider and service_name:
            projector.resource = Resource({SERVICE_NAME: service_name})
        installed.pipeline.redirect(projector, deliveries, EXIT_SECONDS)
        settings.digest_key = digest_key.encode() if isinstance(digest_key, str) else digest_key
        settings.display, settings.keep = dict(display or {}), keep
        settings.pauses = pauses
        settings.error_on = errors | {"blocked"}
        settings.current_span = current_span
        if not (installed.exports or installed.warned):
            installed.warned = True
            _faults.logger.warning(
                "Joined the tracer provider that was installed already. Its own exporters are "
                "unprojected: they get other libraries' spans in full, content included, unless "
                "their processors are wrapped in obs.ProjectionProcessor."
            )


def flush(timeout: float = 5) -> bool:
    """Send the spans that have ended, waiting `timeout` seconds at most. True if all arrived."""
    pipeline = _installation and _installation.pipeline
    ours = [lambda seconds: pipeline.force_flush(seconds * 1000)] if pipeline else []
    return all_within(timeout, [*ours, _flush_provider])


def shutdown(timeout: float = 5) -> bool:
    """Flush, and close the destinations that `configure` opened. It is also done at exit."""
    with _lock:
        pipeline = _installation and _installation.pipeline
        ours = [lambda seconds: pipeline.redirect(Projector(), (), seconds)] if pipeline else []
        return all_within(timeout, [*ours, _flush_provider])


def _flush_provider(timeout: float) -> bool:
    """Reaches the processors that the host added. They may not keep to their time."""
    provider = trace.get_tracer_provider()
    if not isinstance(provider, TracerProvider):
        return True
    return provider.force_flush(max(int(timeout * 1000), 1))


def install(service_name: str | None = None) -> Installation:
    """Put our pipeline on the global SDK provider, making that if there is none."""
    global _installation
    with _lock:
        provider = trace.get_tracer_provider()
        if _installation and _installation.provider is provider:
            return _installation
        made = isinstance(provider, trace.ProxyTracerProvider)
        if made:
            resource = Resource.create({SERVICE_NAME: service_name} if service_name else {})
            provider = _Provider(resource=resource)
            trace.set_tracer_provider(provider)
        if not isinstance(provider, TracerProvider):
            raise RuntimeError(
                f"the global tracer provider is a {type(provider).__name__}, not the SDK's; "
                "add an obs.ProjectionProcessor to it, or call configure before it is installed"
            )
        _installation = Installation(provider, Pipeline(), made_provider=made, exports=made)
        provider.add_span_processor(_installation.pipeline)
        # Only the SDK applies OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT.
        if made and SpanLimits().max_span_attribute_length is None:
            sidepath.set_unshared_provider(provider)
        atexit.register(_installation.pipeline.shutdown)
        return _installation


def _deliveries(
    installed: Installation,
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
        if exporter is None and not deliveries and installed.exports:
            deliveries += _from_environment()
    except Exception:
        all_within(0, [delivery.shutdown for delivery in deliveries])
        raise
    if installed.exporter and installed.exporter.inner is exporter:
        installed.exporter.still_needed = True
    installed.exporter = None if exporter is None else _UserExporter(exporter)
    if installed.exporter:
        deliveries.append(Delivery(installed.exporter, type(exporter).__name__))
    return deliveries


def _from_environment() -> list[Delivery]:
    chosen = {name.strip() for name in (_variable(OTEL_TRACES_EXPORTER) or "otlp").split(",")}
    deliveries = []
    if chosen & {"otlp", _names.LIBRARY}:
        deliveries.append(destinations.otlp(None))
    if "console" in chosen and _names.LIBRARY not in chosen:
        deliveries.append(Delivery(ConsoleSpanExporter(), "the console"))
    if not deliveries and chosen != {"none"}:
        raise ValueError(
            f"{OTEL_TRACES_EXPORTER} must be otlp, console or none; for another, pass exporter="
        )
    return deliveries


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip().lower()


class _Provider(TracerProvider):
    """Notices when the host adds a processor of its own."""

    def add_span_processor(self, span_processor: SpanProcessor) -> None:
        sidepath.set_unshared_provider(None)
        super().add_span_processor(span_processor)


class _UserExporter(SpanExporter):
    """A user's exporter, which outlives its delivery if the next `configure` names it again."""

    def __init__(self, inner: SpanExporter) -> None:
        self.inner = inner
        self.still_needed = False
        self.export = inner.export  # type: ignore[method-assign]

    def shutdown(self) -> None:
        if not self.still_needed:
            self.inner.shutdown()
