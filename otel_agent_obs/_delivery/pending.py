"""An ended span that waits to be projected, and what it costs to keep meanwhile."""

from collections.abc import Mapping
from typing import Any

from opentelemetry.trace import StatusCode

from otel_agent_obs import _names
from otel_agent_obs._delivery.sizes import size_at_most
from otel_agent_obs._projection import allowlist
from otel_agent_obs._projection.projector import Projector
from otel_agent_obs._projection.span_data import Ended, SpanData

_SPAN_BYTES = 2048  # about what a span without content takes in memory
_ERROR = StatusCode.ERROR
_SMALL_KEYS = allowlist.ALLOWED | allowlist.EVIDENCE


class PendingSpan:
    __slots__ = ("_projector", "_span", "size")

    def __init__(self, ended: Ended, projector: Projector) -> None:
        self._span: SpanData = ended
        self._projector = projector
        size = _SPAN_BYTES
        if not _SMALL_KEYS.issuperset(ended.attributes):
            size += _size(ended.attributes)
        for event in ended.events:
            size += _size(event.attributes or {})
        if ended.content:
            for piece in ended.content.pieces:
                size += len(piece.data)
            for note in ended.content.notes:
                size += _size(note.attributes)
        self.size = size

    @property
    def is_alarm(self) -> bool:
        """A verdict other than observed, an error or a denial. These are dropped last."""
        attributes = self._span.attributes
        return (
            attributes.get(_names.VERDICT, "observed") != "observed"
            or self._span.status.status_code is _ERROR
            or attributes.get(_names.OUTCOME) == "denied"
            or attributes.get(_names.GATE_DECISION) == "denied"
        )

    def project(self) -> SpanData:
        """Mask, scan and cut. This is the costly step."""
        return self._projector.project(self._span) if isinstance(self._span, Ended) else self._span

    def shed(self) -> None:
        """Let go of captured content and leave cut marks, which is cheap."""
        if self.size > _SPAN_BYTES and isinstance(self._span, Ended):
            self._span, self.size = self._projector.without_content(self._span), _SPAN_BYTES

    def shrink(self) -> None:
        """Project now, so that only what will be sent is kept."""
        self._span = self.project()
        self.size = size_at_most(self._span)


def _size(value: Any) -> int:
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, tuple):
        return sum(map(_size, value))
    return sum(map(_size, value.values())) if isinstance(value, Mapping) else 8
