"""What delivery asks of a destination, and what a destination can answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Self

from otel_agent_obs._projection.span_data import SpanData


class AnswerKind(Enum):
    ACCEPTED = auto()
    # No span can be the cause of these two.
    UNREACHABLE = auto()
    THROTTLED = auto()
    # These two are most often the destination's own trouble, but one span can cause them.
    UNAVAILABLE = auto()  # a 503, a reset or a time-out
    REFUSED = auto()  # any other status
    BLAMED = auto()  # for the request's size, or for something in it
    FAILED = auto()  # All that a SpanExporter says. It may mean any of the above.


@dataclass(frozen=True, slots=True)
class ExportAnswer:
    kind: AnswerKind
    cause: str = ""
    """A few words for a warning, with no secret in them."""
    advice: str = ""
    """Sentences that say it better, with `{}` for the destination's name."""
    retry_after: float = 0
    rejected: int = 0
    """How many spans of an accepted request were not kept."""


ACCEPTED = ExportAnswer(AnswerKind.ACCEPTED)
NOTHING_LISTENS = ExportAnswer(
    AnswerKind.UNREACHABLE,
    "Connection refused",
    "Nothing is listening at {}. Start a collector there, or pass file= to configure.",
)


class Transport:
    """The way to one destination. `pack` runs on one thread, and `send` and `close` on another."""

    def pack(self, span: SpanData) -> tuple[Any, int]:
        """A projected span in the form in which it waits for `send`, and its size in a request."""
        raise NotImplementedError

    def send(self, spans: Sequence[Any]) -> ExportAnswer:
        """Make one attempt."""
        raise NotImplementedError

    def close(self) -> None:
        """Let go of the connection."""

    def for_child(self) -> Self:
        """The same destination for a forked process, which must not share a connection."""
        return self


def cause_of(error: BaseException) -> str:
    """An exception's own text is left out, as it may quote a span or a URL."""
    return str(getattr(error, "strerror", None) or type(error).__name__)
