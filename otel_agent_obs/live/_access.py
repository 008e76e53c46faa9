"""What one subscriber may see: a conversation, and a view of it."""

from dataclasses import dataclass
from enum import Enum
from typing import Final, Literal, get_args
from uuid import UUID

ViewName = Literal["user", "summary", "transparent"]


class Every(Enum):
    ALL = "every conversation"


# Not None, so that a look-up which found no conversation cannot open all of them.
ALL: Final = Every.ALL

Conversation = str | int | UUID | Every


@dataclass(frozen=True, slots=True)
class Access:
    """A grant of one conversation, or of `live.ALL`, in one view.

    Example:
        >>> from otel_agent_obs import live
        >>> app = live.EventStream().app(lambda scope: live.Access("chat-7", "user"))

    Args:
        conversation_id: The id that was given to `obs.agent`, or `live.ALL`.
        view: `"user"` for phases and progress, or `"summary"` or `"transparent"` for every span.

    Raises:
        TypeError: `conversation_id` is None or empty.
        ValueError: `view` is none of the three.
    """

    conversation_id: Conversation
    view: ViewName = "user"

    def __post_init__(self) -> None:
        given = self.conversation_id
        if type(given) is int or isinstance(given, UUID):  # as `agent` records them
            object.__setattr__(self, "conversation_id", str(given))
        elif not (given is ALL or (isinstance(given, str) and given)):
            raise TypeError(
                "conversation_id must be a string that is not empty, "
                f"or live.ALL for every conversation, not {given!r}"
            )
        if self.view not in get_args(ViewName):
            raise ValueError(f"view must be 'user', 'summary' or 'transparent', not {self.view!r}")
