"""`progress`: a hint for whoever is waiting."""

import numbers
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from opentelemetry import trace
from opentelemetry.context import Context

from otel_agent_obs import _names
from otel_agent_obs._payload.canonical import well_formed
from otel_agent_obs._payload.masking import mask
from otel_agent_obs._payload.secrets import Secrets
from otel_agent_obs._runtime import faults
from otel_agent_obs._scopes.context import surroundings
from otel_agent_obs._scopes.engine import Call, enclosing_calls
from otel_agent_obs._scopes.sidepath import Note, sidepath

_MAX_NOTES = 128  # as many events as the SDK keeps on a span


@dataclass(frozen=True, slots=True)
class Hint:
    context: Context
    time: int
    message: str  # with the masks of `calls` applied
    counts: Mapping[str, float]
    calls: Sequence[Call]  # those that enclose it, innermost first


# The live streams that have a subscriber.
listeners: list[Callable[[Hint], None]] = []


def progress(message: str, *, done: float | None = None, total: float | None = None) -> None:
    """Tell live subscribers what the run is doing. A trace keeps the text only if transparent.

    The text is for the waiting user. Values that an enclosing call masks stay masked in it.

    Example:
        >>> with obs.tool("search"):
        ...     obs.progress("Reading your orders", done=2, total=5)

    Args:
        message: One line of text.
        done: How much is finished.
        total: How much there is in all.

    Raises:
        TypeError: `message` is not a string, or `done` or `total` is not a number.
    """
    if not isinstance(message, str):
        raise TypeError("progress takes a line of text, such as progress('Searching', done=2)")
    given = {_names.PROGRESS_DONE: done, _names.PROGRESS_TOTAL: total}
    counts = {key: _number(count) for key, count in given.items() if count is not None}
    try:
        context = surroundings()
        span = trace.get_current_span(context)
        if not span.is_recording():
            return
        now = time.time_ns()
        span.add_event(_names.PROGRESS_EVENT, counts, now)
        content = sidepath.content_of(span.get_span_context().span_id)
        if not (content or listeners):
            return
        calls = list(enclosing_calls())
        hint = Hint(context, now, _masked(message, calls), counts, calls)
        if content:
            text = {_names.PROGRESS_MESSAGE: hint.message}
            content.notes.append(Note(_names.PROGRESS_EVENT, now, {**counts, **text}))
            del content.notes[:-_MAX_NOTES]
        for listener in tuple(listeners):
            listener(hint)
    except Exception:
        faults.report("reporting progress")


def _number(count: object) -> float:
    if isinstance(count, numbers.Integral):
        return int(count)
    if isinstance(count, numbers.Real | Decimal):
        return float(count)
    raise TypeError(f"progress takes numbers for done and total, not a {type(count).__name__}")


def _masked(message: str, calls: Sequence[Call]) -> str:
    message, secrets = well_formed(message), Secrets()
    for call in calls:
        secrets.update(getattr(call, "secrets", ()))  # A call that was not sampled has none.
        if call.policy.conceals:
            message = mask(message, call.policy, secrets)
    return str(secrets.scrub(message))
