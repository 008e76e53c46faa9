"""Reads each vendor's replies, chunks and messages by their shape, so that no SDK is imported."""

from typing import Protocol

from otel_agent_obs._models.replies import anthropic, gemini, openai_chat, openai_responses
from otel_agent_obs._models.replies.facts import Facts
from otel_agent_obs._models.replies.fields import Fields
from otel_agent_obs._models.replies.parts import Message, Part
from otel_agent_obs._models.replies.transcript import Transcript


class Api(Protocol):
    """What each vendor's module has. Any field may be absent, masked or of the wrong type."""

    PROVIDER: str

    def is_reply(self, reply: Fields, /) -> bool:
        """Strict, because a user's own `id` or `model` field is content."""

    def is_chunk(self, chunk: Fields, /) -> bool: ...

    def read(self, reply: Fields, facts: Facts, /) -> None: ...

    def read_chunk(self, chunk: Fields, facts: Facts, transcript: Transcript | None, /) -> None: ...

    def output(self, reply: Fields, /) -> list[Message]:
        """The messages of a reply that has been decoded from JSON."""

    def part(self, block: Fields, /) -> Part | None:
        """One block of a message's content, if it is of a type that this API defines."""


APIS: tuple[Api, ...] = (openai_chat, openai_responses, anthropic, gemini)


def api_of_reply(reply: Fields) -> Api | None:
    return next((api for api in APIS if api.is_reply(reply)), None)


def api_of_chunk(chunk: Fields) -> Api | None:
    return next((api for api in APIS if api.is_chunk(chunk)), None)
