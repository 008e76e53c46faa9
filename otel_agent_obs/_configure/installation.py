"""Finds or makes the tracer provider, and puts our pipeline on it."""

import atexit
import random
import threading
from dataclasses import dataclass

from opentelemetry import trace
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from otel_agent_obs._configure.pipeline import Pipeline
from otel_agent_obs._delivery.exporters import ExporterTransport
from otel_agent_obs._projection.limits import provider_limits
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.forks import PerProcess
from otel_agent_obs._scopes.settings import settings


@dataclass(slots=True)
class Installation:
    provider: TracerProvider
    global_provider: trace.TracerProvider  # the same, unless that is not the SDK's
    pipeline: Pipeline
    made_provider: bool
    # Whether we export when no destination is named. If not, the host's processors do.
    exports: bool
    warned: bool = False
    exporter: ExporterTransport | None = None

    def warn_of_host_provider(self) -> None:
        """Warn once of what a provider that the host installed means for its spans."""
        warned, self.warned = self.warned, True
        if not warned and self.provider is not self.global_provider:
            faults.logger.warning(
                "The global tracer provider is a %s, not the SDK's. This library's spans go to "
                "the destination of configure, and other libraries' spans stay with that provider.",
                type(self.global_provider).__name__,
            )
        elif not (warned or self.exports):
            faults.logger.warning(
                "Joined the tracer provider that was installed already. Its own exporters are "
                "unprojected: they get other libraries' spans in full, content included, unless "
                "their processors are wrapped in obs.ProjectionProcessor."
            )


lock = threading.RLock()
_installation: Installation | None = None


def installed() -> Installation | None:
    return _installation


def install(service_name: str | None = None) -> Installation:
    """Join the global provider if it is the SDK's. Else make one: global, if there is none."""
    global _installation
    with lock:
        found = trace.get_tracer_provider()
        if _installation and _installation.global_provider is found:
            return _installation
        provider = found if isinstance(found, TracerProvider) else _Provider(service_name)
        made, pipeline = provider is not found, Pipeline()
        provider.add_span_processor(pipeline)
        if made:
            settings.unshared_provider = provider
        if isinstance(found, trace.ProxyTracerProvider):
            trace.set_tracer_provider(provider)
            found = trace.get_tracer_provider()
        settings.provider = None if found is provider else provider
        atexit.register(pipeline.shutdown)
        _installation = Installation(provider, found, pipeline, made_provider=made, exports=made)
        return _installation


class _Provider(TracerProvider):
    """Notices when the host adds a processor of its own."""

    def __init__(self, service_name: str | None) -> None:
        resource = Resource.create({SERVICE_NAME: service_name} if service_name else {})
        super().__init__(resource=resource, id_generator=_Ids(), span_limits=provider_limits())

    def add_span_processor(self, span_processor: SpanProcessor) -> None:
        settings.unshared_provider = None
        super().add_span_processor(span_processor)


class _Ids(RandomIdGenerator):
    """The SDK's ids come from `random` itself, so they repeat after `random.seed` and in uWSGI."""

    def __init__(self) -> None:
        self._random = PerProcess(random.Random)

    def generate_span_id(self) -> int:
        return self._random.get().getrandbits(64) or 1

    def generate_trace_id(self) -> int:
        return self._random.get().getrandbits(128) or 1
