"""The private way by which content reaches our processors. A live span never holds it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from opentelemetry.context import Context
from opentelemetry.trace import get_current_span

from otel_agent_obs._payload.policy import Policy
from otel_agent_obs._payload.secrets import Secrets

# Turns a decoded value into one or more attributes. It runs on the export thread.
Shape = Callable[[Any], Mapping[str, Any]]
# Works out a model call's cost, which is too slow to do on the agent's thread.
Price = Callable[[], float | None]


@dataclass(slots=True)
class Piece:
    """One captured value, as canonical JSON in which the call's own masks are applied."""

    key: str | None
    """The attribute that shows it. With None it is never shown, but what is masked in it counts."""
    data: bytes
    shape: Shape | None = None
    is_input: bool = False


class Note(NamedTuple):
    """Text for a span event. It joins the live event of the same name and time, if there is one."""

    name: str
    time: int
    attributes: Mapping[str, Any]


@dataclass(slots=True)
class Content:
    policy: Policy
    secrets: Secrets
    pieces: list[Piece]
    notes: list[Note]
    withheld: bool = False


class SidePath:
    """What our calls and our processors know of a live span, beyond what the span itself holds."""

    def __init__(self) -> None:
        self.readers: set[object] = set()  # one token for each destination that needs content
        self.contents: dict[int, Content] = {}  # by span id, as are the rest
        self.prices: dict[int, Price] = {}
        self.first_summary_only: int | None = None  # when the process first met such a run
        self._summary_only: set[int] = set()

    def set_reader(self, token: object, needs_content: bool) -> None:
        """Content is kept only while some destination needs it."""
        (self.readers.add if needs_content else self.readers.discard)(token)

    def open(self, span_id: int, policy: Policy, secrets: Secrets) -> Content | None:
        """The place for the content of a span that has just started, if anyone will read it."""
        if not self.readers:
            return None
        self.contents[span_id] = content = Content(policy, secrets, [], [])
        return content

    def content_of(self, span_id: int) -> Content | None:
        return self.contents.get(span_id)

    def close(self, span_id: int) -> None:
        """The span has ended, and every processor has seen it."""
        self.contents.pop(span_id, None)
        self.prices.pop(span_id, None)

    def mark_summary_only(self, span_id: int) -> None:
        self._summary_only.add(span_id)

    def in_summary_only_span(self, context: Context) -> bool:
        """Whether a processor saw the current span start in a run that allows only summaries.

        A server may read baggage without making it current. This restores it for the next hop.
        """
        marked = self._summary_only
        return bool(marked) and get_current_span(context).get_span_context().span_id in marked

    def forget(self, span_id: int, *, ended: bool) -> None:
        """The span is garbage. If it never ended, nobody has cleared its content away."""
        self._summary_only.discard(span_id)
        if not ended:
            self.contents.pop(span_id, None)


sidepath = SidePath()
