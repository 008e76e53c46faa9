"""A span's messages in the form of OpenTelemetry's conventions, whichever form recorded them."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from otel_agent_obs import _names as names
from otel_agent_obs._models.replies import messages as vendors
from otel_agent_obs._models.replies.fields import fields, records
from otel_agent_obs._traces.conventions import INPUT_KEYS, OUTPUT_KEYS
from otel_agent_obs._traces.spans import Span

# OpenInference, and the conventions before they had lists, give each field an attribute.
_FLAT_INPUT = re.compile(r"(?:llm\.input_messages|gen_ai\.prompt)\.(\d{1,9})\.(?:message\.)?(.+)")
_FLAT_OUTPUT = re.compile(
    r"(?:llm\.output_messages|gen_ai\.completion)\.(\d{1,9})\.(?:message\.)?(.+)"
)
_FLAT_CALL = re.compile(r"tool_calls\.(\d{1,9})\.(?:tool_call\.)?(?:function\.)?(.+)")
_FLAT_CONTENT = re.compile(r"contents\.(\d{1,9})\.message_content\.(.+)")


@dataclass(frozen=True, slots=True)
class Messages:
    items: list[Any]
    keys: set[str]  # the attributes that say nothing more


def sent(span: Span) -> Messages | None:
    """What a model was given, with its instructions first."""
    found = (
        _standard(span, names.INPUT_MESSAGES)
        or _flat(span, _FLAT_INPUT, "user")
        or _of_request(_first(span, INPUT_KEYS))
    )
    if found and (instructions := parsed(span.attributes.get(names.SYSTEM_INSTRUCTIONS))):
        system = {"role": "system", "parts": instructions}
        return Messages([system, *found.items], found.keys | {names.SYSTEM_INSTRUCTIONS})
    return found


def received(span: Span) -> Messages | None:
    return (
        _standard(span, names.OUTPUT_MESSAGES)
        or _flat(span, _FLAT_OUTPUT, "assistant")
        or _of_reply(span)
    )


def parsed(value: object) -> Any:
    """The value that some text spells in JSON, or else the text."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _standard(span: Span, key: str) -> Messages | None:
    items = parsed(span.attributes.get(key))
    if not any("role" in item for item in records(items)):
        return None
    items = [item if "parts" in fields(item) else _converted(item) for item in items]
    return Messages(items, {key})


def _flat(span: Span, pattern: re.Pattern[str], role: str) -> Messages | None:
    keys = set(filter(pattern.fullmatch, span.attributes))
    items = [_of_flat({"role": role} | item) for item in _numbered(dict(span.attributes), pattern)]
    return Messages(items, keys) if items else None


def _numbered(flat: dict[str, Any], pattern: re.Pattern[str]) -> list[dict[str, Any]]:
    """Keys such as "calls.0.name" as a list of records, in the order of their numbers."""
    found: dict[int, dict[str, Any]] = {}
    for key, value in flat.items():
        if match := pattern.fullmatch(key):
            found.setdefault(int(match[1]), {})[match[2]] = value
    return [found[number] for number in sorted(found)]


def _of_flat(flat: dict[str, Any]) -> Any:
    content = flat.get("content")
    # Content in several blocks is one attribute of JSON, or else has attributes of its own.
    if any("type" in block for block in records(parsed(content))):
        content = parsed(content)
    calls = _numbered(flat, _FLAT_CALL)
    if name := flat.get("function_call_name"):
        calls.append({"name": name, "arguments": flat.get("function_call_arguments_json")})
    message = {
        "role": flat["role"],
        "name": flat.get("name"),
        "content": content or _numbered(flat, _FLAT_CONTENT),
        "tool_call_id": flat.get("tool_call_id"),
        "tool_calls": [{"id": call.get("id"), "function": call} for call in calls],
    }
    return _converted(message)


def _converted(message: Any) -> Any:
    """A message in a vendor's form. What is not one stays as it is."""
    if "role" not in fields(message):
        return message
    return vendors.of_input({"messages": [message]}).get(names.INPUT_MESSAGES, [message])[0]


def _first(span: Span, keys: tuple[str, ...]) -> Any:
    return next((parsed(span.attributes[key]) for key in keys if key in span.attributes), None)


def _of_request(request: Any) -> Messages | None:
    """Langfuse records the request whole. It has more than the messages, so it stays on show."""
    listed = fields(request).get("messages", request)
    if not any("role" in item for item in records(listed)):
        return None
    return Messages([_converted(item) for item in listed], set())


def _of_reply(span: Span) -> Messages | None:
    key = next((key for key in OUTPUT_KEYS if key in span.attributes), "")
    reply = parsed(span.attributes.get(key))
    if isinstance(reply, str):
        return Messages([{"role": "assistant", "parts": reply}], {key})
    if "role" in fields(reply):
        return Messages([_converted(reply)], {key})
    return None
