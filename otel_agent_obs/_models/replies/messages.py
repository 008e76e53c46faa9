"""A model call's decoded input and output as attributes, in the conventions' form where it fits."""

from typing import Any

from otel_agent_obs import _names
from otel_agent_obs._models.replies import (
    APIS,
    api_of_reply,
    gemini,
    openai_chat,
    openai_responses,
    parts,
)
from otel_agent_obs._models.replies.fields import Fields, fields, records
from otel_agent_obs._models.replies.parts import Message, Part

# Under these names even bare text is taken for a message. Under others, only a list with roles is.
_PROMPTS = ("messages", "contents", "input", "prompt")
_INSTRUCTIONS = ("system", "instructions", "system_instruction", "system_prompt")


def of_input(value: Any) -> dict[str, Any]:
    """Messages and system instructions under their own keys, and other arguments beside them."""
    rest = _given(value) if isinstance(value, dict) else {"input": value}
    found = _take_messages(rest)
    if not found:
        return {_names.INPUT: value}
    attributes: dict[str, Any] = {_names.INPUT_MESSAGES: found}
    instructions = _take_instructions(rest)
    if isinstance(rest.get("config"), dict):  # Gemini's
        rest["config"] = _given(rest["config"])
        instructions += _take_instructions(rest["config"])
    if instructions:
        attributes[_names.SYSTEM_INSTRUCTIONS] = instructions
    if isinstance(rest.get("model"), str):  # The span has it already.
        del rest["model"]
    if rest:
        attributes[_names.INPUT] = rest
    return attributes


def of_output(value: Any) -> dict[str, Any]:
    api = api_of_reply(fields(value))
    found = api.output(value) if api else None
    return {_names.OUTPUT_MESSAGES: found} if found else {_names.OUTPUT: value}


def _given(arguments: Fields) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def _take_messages(arguments: dict[str, Any]) -> list[Message]:
    conversations = (
        name for name, value in arguments.items() if any("role" in item for item in records(value))
    )
    for name in (*conversations, *_PROMPTS):
        if found := _messages(arguments.get(name)):
            del arguments[name]
            return found
    return []


def _take_instructions(arguments: dict[str, Any]) -> list[Part]:
    given = [arguments.pop(name) for name in _INSTRUCTIONS if name in arguments]
    contents = (fields(value).get("parts", value) for value in given)
    return [part for content in contents for part in parts.of_content(content, _part)]


def _messages(value: Any) -> list[Message]:
    """Nothing unless every item is understood, so that none goes missing from the view."""
    items = value if isinstance(value, list) else [value]
    found = [message for message in map(_message, items) if message]
    return found if len(found) == len(items) else []


def _message(item: Any) -> Message | None:
    if isinstance(item, str):
        return {"role": "user", "parts": [parts.text(item)]}
    item = fields(item)
    if "parts" in item:
        return gemini.message(item)
    if "role" in item:
        return openai_chat.message(item, _part) if _has_content(item) else None
    if "type" in item and ("id" in item or "call_id" in item):
        return openai_responses.message(item)
    part = gemini.part(item)
    return {"role": "user", "parts": [part]} if part else None


def _has_content(item: Fields) -> bool:
    return "content" in item or "tool_calls" in item


def _part(block: Fields) -> Part | None:
    return next((part for api in APIS if (part := api.part(block))), None)
