"""A model call's decoded input and output as attributes, in the conventions' form where it fits."""

from typing import Any

from otel_agent_obs import _names
from otel_agent_obs._models.replies import APIS, any_part, api_of_reply, langchain, parts
from otel_agent_obs._models.replies.fields import Fields, fields, records
from otel_agent_obs._models.replies.media import without_media
from otel_agent_obs._models.replies.parts import Message, Part

MODEL_ARGUMENTS = ("model", "modelId")

# Under these names even bare text is taken for a message. Under others, only a list with roles is.
_PROMPTS = ("messages", "contents", "input", "prompt")
_INSTRUCTIONS = ("system", "instructions", "system_instruction", "system_prompt")
# LangChain also takes a message as a pair of a role and content.
_PAIR_ROLES = ("system", "developer", "user", "human", "assistant", "ai")


def of_input(value: Any) -> dict[str, Any]:
    """Messages and system instructions under their own keys, and other arguments beside them."""
    return _without_media(_shaped_input(value))


def _shaped_input(value: Any) -> dict[str, Any]:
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
    for name in MODEL_ARGUMENTS:
        if isinstance(rest.get(name), str):  # The span has it already.
            del rest[name]
    if rest:
        attributes[_names.INPUT] = rest
    return attributes


def of_output(value: Any) -> dict[str, Any]:
    api = api_of_reply(fields(value))
    found = api.output(value, any_part) if api else None
    return _without_media({_names.OUTPUT_MESSAGES: found} if found else {_names.OUTPUT: value})


def _without_media(attributes: dict[str, Any]) -> dict[str, Any]:
    return {key: without_media(value) for key, value in attributes.items()}


def _given(arguments: Fields) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def _take_messages(arguments: dict[str, Any]) -> list[Message]:
    conversations = (
        name for name, value in arguments.items() if any(map(_has_role, records(value)))
    )
    for name in (*conversations, *_PROMPTS):
        if found := _messages(arguments.get(name)):
            del arguments[name]
            return found
    return []


def _has_role(item: Fields) -> bool:
    return "role" in item or "additional_kwargs" in item  # LangChain's role is its `type`.


def _take_instructions(arguments: dict[str, Any]) -> list[Part]:
    given = [arguments.pop(name) for name in _INSTRUCTIONS if name in arguments]
    contents = (fields(value).get("parts", value) for value in given)
    return [part for content in contents for part in parts.of_content(content, any_part)]


def _messages(value: Any) -> list[Message]:
    """Nothing unless every item is understood, so that none goes missing from the view."""
    if fields(value).keys() - {"type"} == {"messages"}:  # as a LangChain template gives
        value = value.get("messages")
    items = value if isinstance(value, list) else [value]
    found = [message for message in map(_message, items) if message]
    return found if len(found) == len(items) else []


def _message(item: Any) -> Message | None:
    if isinstance(item, str):
        return {"role": "user", "parts": [parts.text(item)]}
    if isinstance(item, list) and len(item) == 2 and item[0] in _PAIR_ROLES:
        item = {"role": langchain.ROLES.get(item[0], item[0]), "content": item[1]}
    item = fields(item)
    if found := next(filter(None, (api.message(item, any_part) for api in APIS)), None):
        return found
    part = any_part(item)  # Gemini takes bare content for the user's.
    return {"role": "user", "parts": [part]} if part else None
