"""Messages and their parts, in the form of OpenTelemetry's GenAI conventions."""

from collections.abc import Callable
from typing import Any

from otel_agent_obs._models.replies.fields import Fields, label
from otel_agent_obs._payload.canonical import parsed
from otel_agent_obs._payload.cutting import CUT_MARK

Part = dict[str, Any]
Message = dict[str, Any]
Convert = Callable[[Fields], Part | None]

# Vendors' words, in lower case, for the reasons that the conventions name.
_FINISH_REASONS = {
    **dict.fromkeys(["end_turn", "stop_sequence"], "stop"),
    **dict.fromkeys(["max_tokens", "model_context_window_exceeded"], "length"),
    **dict.fromkeys(["tool_calls", "function_call", "tool_use"], "tool_call"),
    **dict.fromkeys(["refusal", "safety", "blocklist", "prohibited_content"], "content_filter"),
    **dict.fromkeys(["recitation", "spii"], "content_filter"),
}


def text(content: object) -> Part:
    return {"type": "text", "content": content or ""}


def reasoning(content: object) -> Part:
    return {"type": "reasoning", "content": content or ""}


def tool_call(id: object, name: object, arguments: object) -> Part:
    if isinstance(arguments, str) and (value := parsed(arguments)) is not None:
        arguments = value
    return {"type": "tool_call", "id": id, "name": name, "arguments": arguments}


def tool_response(id: object, response: object) -> Part:
    return {"type": "tool_call_response", "id": id, "response": response}


def media(modality: str, uri: object = None, mime_type: object = None) -> Part:
    """A link is kept. Inline bytes are not: they would crowd the text out of the attribute."""
    if isinstance(uri, str) and uri.startswith("data:"):
        mime_type = uri[len("data:") : 100].partition(",")[0].partition(";")[0]
        uri = None
    body = {"type": "uri", "uri": uri} if uri else {"type": "blob", "content": CUT_MARK}
    return {**body, "modality": modality, "mime_type": mime_type}


def of_content(content: object, convert: Convert) -> list[Part]:
    """The parts of a string or a list of blocks. A block of an unknown type is kept as it is."""
    blocks = content if isinstance(content, list) else [content]
    return [
        (convert(block) or {"type": "unknown", **block}) if isinstance(block, dict) else text(block)
        for block in blocks
        if block
    ]


def answer(parts: list[Part], finish_reason: object) -> Message:
    reason = (label(finish_reason) or "incomplete").lower()
    reason = _FINISH_REASONS.get(reason, reason)
    if reason == "stop" and parts and parts[-1]["type"] == "tool_call":  # as Gemini reports one
        reason = "tool_call"
    return {"role": "assistant", "parts": parts, "finish_reason": reason}
