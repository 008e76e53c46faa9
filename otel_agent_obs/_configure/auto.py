"""`OTEL_TRACES_EXPORTER=otel_agent_obs` under `opentelemetry-instrument`."""

import contextlib
from collections.abc import Iterator, Sequence

from opentelemetry import trace
from opentelemetry.environment_variables import OTEL_TRACES_EXPORTER
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_agent_obs import _names
from otel_agent_obs._configure.configure import configure
from otel_agent_obs._configure.installation import install
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.environment import exporter_names


class AutoExporter(SpanExporter):
    """Takes the place of the raw default exporter, and installs what `configure` would.

    An exporter sees spans too late to count verdicts, read the side path or know a run's detail, so
    this one discards what it is given. The SDK makes it just after installing its provider.
    """

    made = False

    def __init__(self) -> None:
        AutoExporter.made = True
        with _failure_logged():
            if not isinstance(trace.get_tracer_provider(), TracerProvider):
                raise RuntimeError("no SDK tracer provider is installed; call obs.configure()")
            install().exports = True
            configure()
        if others := exporter_names() - {_names.LIBRARY}:
            faults.logger.warning(
                "%s also names %s, which is unprojected: it gets other libraries' content.",
                OTEL_TRACES_EXPORTER,
                ", ".join(sorted(others)),
            )

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        return SpanExportResult.SUCCESS


def after_instrumenting() -> None:
    """The last step of `opentelemetry-instrument`, which runs whatever is disabled.

    Without a distro nothing reads `OTEL_TRACES_EXPORTER`, and no span would be recorded.
    """
    if _names.LIBRARY in exporter_names() and not AutoExporter.made:
        with _failure_logged():
            configure()


@contextlib.contextmanager
def _failure_logged() -> Iterator[None]:
    # One plain line, ahead of the long traceback with which opentelemetry-instrument carries on.
    try:
        yield
    except Exception as error:
        faults.logger.error("No spans will be exported: %s", error)
        raise
