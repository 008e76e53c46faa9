"""Messages and their parts, in the form of OpenTelemetry's GenAI conventions."""

from collections.abc import Callable
from typing import Any

from otel_agent_obs._models.replies.fields import Fields, label, records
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
    **dict.fromkeys(["guardrail_intervened", "content_filtered"], "content_filter"),
    **dict.fromkeys(["malformed_function_call", "malformed_response"], "error"),
    **dict.fromkeys(["malformed_model_output", "malformed_tool_use"], "error"),
    **dict.fromkeys(["insufficient_system_resource", "network_error", "abort"], "error"),
}


def text(content: object) -> Part:
    return {"type": "text", "content": content or ""}


def reasoning(content: object) -> Part:
    return {"type": "reasoning", "content": joined(content) or ""}


def joined(content: object) -> object:
    """Reasoning as text, where it is given as a list of blocks."""
    if not isinstance(content, list):
        return content
    texts = (label(block.get("text") or block.get("summary")) for block in records(content))
    return "\n\n".join(filter(None, texts))


def tool_call(id: object, name: object, arguments: object) -> Part:
    if isinstance(arguments, str) and (value := parsed(arguments)) is not None:
        arguments = value
    return {"type": "tool_call", "id": id, "name": name, "arguments": arguments}


def tool_response(id: object, response: object, name: object = None, failed: bool = False) -> Part:
    """The conventions allow further fields. Without an id, the name shows whose result it is."""
    part = {"type": "tool_call_response", "id": id, "response": response}
    if name and not id:
        part["name"] = name
    if failed:
        part["is_error"] = True
    return part


def media(modality: str, uri: object = None, mime_type: object = None) -> Part:
    """A link is kept. Inline bytes are not: they would crowd the text out of the attribute."""
    if isinstance(uri, str) and uri.startswith("data:"):
        mime_type = uri[len("data:") : 100].partition(",")[0].partition(";")[0]
        uri = None
    body = {"type": "uri", "uri": uri} if uri else {"type": "blob", "content": CUT_MARK}
    return {**body, "modality": modality, "mime_type": mime_type}


def data_url(data: object) -> str | None:
    """For a field that holds a data URL or bare Base64, which `media` must not take for a link."""
    return data if isinstance(data, str) and data.startswith("data:") else None


def of_content(content: object, convert: Convert) -> list[Part]:
    """The parts of a string or a list of blocks. A block of an unknown type is kept as it is."""
    blocks = content if isinstance(content, list) else [content]
    return [_part(block, convert) for block in blocks if block]


def _part(block: object, convert: Convert) -> Part:
    if not isinstance(block, dict):
        return text(block)
    return convert(block) or {**block, "type": label(block.get("type")) or "unknown"}


def finish_reason(given: object) -> str:
    """A vendor's reason in the conventions' words, where they have one for it."""
    reason = (label(given) or "incomplete").lower()
    return _FINISH_REASONS.get(reason, reason)


def answer(parts: list[Part], why: object) -> Message:
    reason = finish_reason(why)
    if reason == "stop" and parts and parts[-1]["type"] == "tool_call":  # as Gemini reports one
        reason = "tool_call"
    return {"role": "assistant", "parts": parts, "finish_reason": reason}
