"""Follows spans and progress in the agent's thread, and does no more there than note them down."""

from collections.abc import Callable, Mapping
from typing import Any, cast
from weakref import WeakKeyDictionary

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span

from otel_agent_obs import _names
from otel_agent_obs._projection.processor import Projecting
from otel_agent_obs._projection.rollup import Node
from otel_agent_obs._projection.span_data import Ended
from otel_agent_obs._runtime import faults
from otel_agent_obs._scopes.context import current_run, is_summary_only
from otel_agent_obs._scopes.engine import innermost
from otel_agent_obs._scopes.progress import Hint
from otel_agent_obs._traces.conventions import is_phase
from otel_agent_obs.live._happenings import End, Happening, Position, Progress, Start, Views


class Follower(Projecting):
    """Lasts for one stretch of time in which the stream is watched, and knows nothing earlier."""

    def __init__(self, views: Views, publish: Callable[[Happening], None]) -> None:
        super().__init__(views.transparent)
        self._publish = publish
        self._positions: WeakKeyDictionary[trace.Span, Position] = WeakKeyDictionary()

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        try:
            node = self._rollup.start(span, parent_context)
            attributes = cast(Any, span.attributes).copy()
            above = self._position_of(_span_of(node.parent), {})
            phase = is_phase(span.name, attributes)
            self._positions[span] = position = Position(
                node.ids,
                phase=span.context.span_id if phase else above.phase,
                outer_phase=above.phase,
                followed=above.followed or _opens_run(span, attributes),
            )
            self._publish(Start(position, phase, span, span.name, attributes))
        except Exception:
            faults.report("streaming the start of a span")

    def hand_on(self, ended: Ended) -> None:
        position = self._position_of(
            _span_of(self._rollup.nodes.get(ended.context.span_id)), ended.attributes
        )
        if not position.followed:
            ended.summary_only = True
        self._publish(End(position, is_phase(ended.name, ended.attributes), ended))

    def on_progress(self, hint: Hint) -> None:
        span = trace.get_current_span(hint.context)
        if not isinstance(span, ReadableSpan):
            return
        attributes = cast(Any, span.attributes).copy()
        position = self._position_of(span, attributes)
        if run := current_run(hint.context):
            position = Position(run.ids, position.phase)
        message = None if is_summary_only(hint.context) else hint.message
        contents = [(call, content) for call in hint.calls if (content := call.content)]
        self._publish(
            Progress(position, span.context, hint.time, message, hint.counts, attributes, contents)
        )

    def _position_of(self, span: trace.Span | None, attributes: Mapping[str, Any]) -> Position:
        if span is not None and (position := self._positions.get(span)):
            return position
        # It began unwatched. Only our own spans say reliably which conversation they are in.
        return Position(attributes if _names.RUN_ID in attributes else {})


def _span_of(node: Node | None) -> Span | None:
    return None if node is None else node()


def _opens_run(span: Span, attributes: Mapping[str, Any]) -> bool:
    """Whether nothing of ours in this process is above the span."""
    if innermost() is not None:
        return False
    is_agent = attributes.get(_names.OPERATION) == _names.INVOKE_AGENT
    return (
        span.parent is None or span.parent.is_remote or (is_agent and _names.RUN_ID in attributes)
    )
