"""`ProjectionProcessor`: one destination with a view of its own, on any provider."""

from collections.abc import Iterable

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from otel_agent_obs._payload.policy import Display
from otel_agent_obs._projection.processor import Projecting
from otel_agent_obs._projection.projector import Projector
from otel_agent_obs._projection.span_data import Ended, readable
from otel_agent_obs._runtime.validation import Detail


class ProjectionProcessor(SpanProcessor):
    """Wraps the span processor of one destination, and hands it projected copies of ended spans.

    `downstream` never sees a live span, so its `on_start` is not called.

    Example:
        >>> from opentelemetry.sdk.trace import TracerProvider
        >>> from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
        >>> console = SimpleSpanProcessor(ConsoleSpanExporter())
        >>> provider = TracerProvider()
        >>> provider.add_span_processor(obs.ProjectionProcessor(console, detail="transparent"))
        >>> provider.shutdown()

    Args:
        downstream: Where the copies go: a `BatchSpanProcessor`, for one.
        detail: `"summary"` or `"transparent"`.
        keep: Globs of further attribute keys and event names that a summary lets through.
        display: A policy for every span, whoever made it.

    Raises:
        TypeError: `downstream` is not a span processor, or `keep` or `display` has the wrong form.
        ValueError: The detail, or a rule of `display`, is unknown.
    """

    def __init__(
        self,
        downstream: SpanProcessor,
        *,
        detail: Detail = "summary",
        keep: Iterable[str] = (),
        display: Display | None = None,
    ) -> None:
        if isinstance(downstream, type) or not hasattr(downstream, "on_end"):
            raise TypeError(
                "downstream must be a span processor; wrap an exporter as "
                "ProjectionProcessor(BatchSpanProcessor(exporter))"
            )
        self._downstream = downstream
        self._projecting = _AtOnce(Projector(detail, keep, display), downstream)

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        self._projecting.on_start(span, parent_context)

    def on_end(self, span: ReadableSpan) -> None:
        self._projecting.on_end(span)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._downstream.force_flush(timeout_millis)

    def shutdown(self) -> None:
        self._projecting.shutdown()
        self._downstream.shutdown()


class _AtOnce(Projecting):
    """Projects in the thread that ends the span, so that `downstream` never holds raw content."""

    def __init__(self, projector: Projector, downstream: SpanProcessor) -> None:
        super().__init__(projector)
        self._downstream = downstream

    def hand_on(self, ended: Ended) -> None:
        self._downstream.on_end(readable(self.projector.project(ended)))
