"""Reads each vendor's replies, chunks and messages by their shape, so that no SDK is imported.

To add an API, write a module that has what `Api` lists, and name it in `APIS`.
"""

from typing import Protocol

from otel_agent_obs._models.replies import (
    anthropic,
    bedrock,
    gemini,
    gemini_interactions,
    langchain,
    ollama,
    openai_chat,
    openai_responses,
)
from otel_agent_obs._models.replies.facts import Facts
from otel_agent_obs._models.replies.fields import Fields
from otel_agent_obs._models.replies.parts import Convert, Message, Part
from otel_agent_obs._models.replies.transcript import Transcript


class Api(Protocol):
    """What each vendor's module has. Any field may be absent, masked or of the wrong type."""

    PROVIDER: str
    """The provider of a reply in this form, unless the reply names another."""

    def is_reply(self, reply: Fields, /) -> bool:
        """Strict, because a user's own `id` or `model` field is content."""

    def is_chunk(self, chunk: Fields, /) -> bool: ...

    def read(self, reply: Fields, facts: Facts, /) -> None: ...

    def read_chunk(self, chunk: Fields, facts: Facts, transcript: Transcript | None, /) -> None: ...

    def output(self, reply: Fields, convert: Convert, /) -> list[Message]:
        """The messages of a reply that has been decoded from JSON."""

    def message(self, item: Fields, convert: Convert, /) -> Message | None:
        """One item of a request's conversation, if it has a form that is this API's own."""

    def part(self, block: Fields, /) -> Part | None:
        """One block of a message's content, if it is of a type that this API defines."""


# The first that recognises something has it, so forms that others build on come later.
APIS: tuple[Api, ...] = (
    langchain,
    gemini_interactions,
    gemini,
    ollama,
    openai_chat,
    openai_responses,
    anthropic,
    bedrock,
)


def api_of_reply(reply: Fields) -> Api | None:
    return next((api for api in APIS if api.is_reply(reply)), None)


def api_of_chunk(chunk: Fields) -> Api | None:
    return next((api for api in APIS if api.is_chunk(chunk)), None)


def any_part(block: Fields) -> Part | None:
    """Gateways and frameworks mix the APIs' blocks, so a message may hold anyone's."""
    return next((part for api in APIS if (part := api.part(block))), None)
