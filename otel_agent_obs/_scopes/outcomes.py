"""What an exception means for the call that it ends."""

from typing import Literal

from otel_agent_obs._runtime.foreign import HAND_OFFS, MCP_ERRORS, MCP_QUESTIONS, PAUSES, is_one_of
from otel_agent_obs._scopes.settings import settings

Outcome = Literal["ok", "error", "cancelled", "paused", "denied"]

URL_ELICITATION_REQUIRED = -32042  # MCP's error code


class Pause(Exception):
    """The call waits for something and will be made again."""


class Suspension(Pause):
    """The call waits for something, and will go on from where it stopped. Nothing is done twice."""


class Refusal(Exception):
    """The call was not allowed to run."""


class Unconfirmed(Exception):
    """The action returned, and it is a check that fails the call."""


class Mistake(Exception):
    """The developer's error. It may also derive from a pause, which frameworks do not catch."""


def outcome_of(error: BaseException) -> Outcome:
    if isinstance(error, Mistake):
        return "error"
    if is_one_of(type(error), HAND_OFFS):
        return "ok"
    if isinstance(error, (Pause, *settings.pauses)) or is_one_of(type(error), PAUSES):
        return "paused"
    if asks_for_input(error):
        return "paused"
    if isinstance(error, Refusal):
        return "denied"
    if isinstance(error, BaseExceptionGroup):  # as a task group raises
        outcomes = {outcome_of(inner) for inner in error.exceptions}
        return outcomes.pop() if len(outcomes) == 1 else "error"
    return "error" if isinstance(error, Exception) else "cancelled"


def asks_for_input(ending: object) -> bool:
    """Whether a result or an exception is MCP's elicitation, after which the call comes again."""
    if type(ending) is dict:
        return "resultType" in ending and ending["resultType"] == "input_required"
    if isinstance(ending, Exception):
        error = getattr(ending, "error", None) if is_one_of(type(ending), MCP_ERRORS) else None
        return getattr(error, "code", None) == URL_ELICITATION_REQUIRED
    # This is asked of every tool's result, and the name is much quicker to look at than the bases.
    return type(ending).__name__ in MCP_QUESTIONS and is_one_of(type(ending), MCP_QUESTIONS)


def type_name(error: BaseException) -> str:
    """The value of `error.type`."""
    cls = type(error)
    return (
        cls.__qualname__ if cls.__module__ == "builtins" else f"{cls.__module__}.{cls.__qualname__}"
    )
