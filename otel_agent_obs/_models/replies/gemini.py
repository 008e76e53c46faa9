"""Google's Gemini API. A chunk has the form of a whole reply."""

import functools
import re
from typing import Any

from otel_agent_obs import _names
from otel_agent_obs._models.replies import parts
from otel_agent_obs._models.replies.facts import Facts
from otel_agent_obs._models.replies.fields import Fields, count, fields, label, records, total
from otel_agent_obs._models.replies.parts import Convert, Message, Part
from otel_agent_obs._models.replies.transcript import Transcript

PROVIDER = "gcp.gemini"

_SHARES = {
    _names.INPUT_TOKENS: "prompt_tokens_details",
    _names.OUTPUT_TOKENS: "candidates_tokens_details",
    _names.CACHE_READ_TOKENS: "cache_tokens_details",
}
_VERTEX_TIERS = {"ON_DEMAND_FLEX": "flex", "ON_DEMAND_PRIORITY": "priority"}


def is_reply(reply: Fields) -> bool:
    return _get(fields(_get(reply, "usage_metadata")), "prompt_token_count") is not None or any(
        "parts" in fields(candidate.get("content")) or _get(candidate, "finish_reason")
        for candidate in records(reply.get("candidates"))
    )


is_chunk = is_reply


def read(reply: Fields, facts: Facts) -> None:
    read_chunk(reply, facts, None)


def read_chunk(chunk: Fields, facts: Facts, transcript: Transcript | None) -> None:
    if facts.id is None:
        facts.identify(_get(chunk, "model_version"), _get(chunk, "response_id"))
    if usage := fields(_get(chunk, "usage_metadata")):
        _read_usage(usage, facts)
    if feedback := fields(_get(chunk, "prompt_feedback")):
        facts.finish(0, _get(feedback, "block_reason"))
    for position, candidate in enumerate(records(chunk.get("candidates"))):
        index = count(candidate.get("index")) or position
        facts.finish(index, _get(candidate, "finish_reason"))
        if transcript:
            for block in records(fields(candidate.get("content")).get("parts")):
                _write(block, index, transcript)


def output(reply: Fields, convert: Convert) -> list[Message]:
    return [
        parts.answer(
            parts.of_content(fields(candidate.get("content")).get("parts"), convert),
            _get(candidate, "finish_reason"),
        )
        for candidate in records(reply.get("candidates"))
    ]


def message(item: Fields, convert: Convert) -> Message | None:
    if "parts" not in item:
        return None
    role = label(item.get("role")) or "user"
    # Not anyone's blocks: a message that has the conventions' form already must stay as it is.
    found = parts.of_content(item["parts"], part)
    return {"role": "assistant" if role == "model" else role, "parts": found}


def part(block: Fields) -> Part | None:
    if "type" in block:  # Gemini's parts have none.
        return None
    if block.get("text") is not None:
        return (parts.reasoning if block.get("thought") else parts.text)(block["text"])
    if call := fields(_get(block, "function_call")):
        return parts.tool_call(call.get("id"), call.get("name"), call.get("args"))
    if result := fields(_get(block, "function_response")):
        response = result.get("response")
        failed = bool(fields(response).get("error"))
        return parts.tool_response(result.get("id"), response, result.get("name"), failed)
    if data := fields(_get(block, "inline_data") or _get(block, "file_data")):
        mime_type = label(_get(data, "mime_type"))
        return parts.media((mime_type or "").partition("/")[0], _get(data, "file_uri"), mime_type)
    return None


def _read_usage(usage: Fields, facts: Facts) -> None:
    thoughts = _get(usage, "thoughts_token_count")
    from_tools = _get(usage, "tool_use_prompt_token_count")
    facts.tally(
        input=total(_get(usage, "prompt_token_count"), from_tools),
        output=total(_get(usage, "candidates_token_count"), thoughts),
        cache_read=_get(usage, "cached_content_token_count"),
        reasoning=thoughts,
    )
    for key, name in _SHARES.items():
        if shares := records(_get(usage, name)):
            facts.divide(key, ((one.get("modality"), _get(one, "token_count")) for one in shares))
    on_vertex = _VERTEX_TIERS.get(label(_get(usage, "traffic_type")) or "")
    facts.priced_by("service_tier", on_vertex or _get(usage, "service_tier"))


def _write(block: Fields, choice: int, transcript: Transcript) -> None:
    # Parts are not numbered. Text runs on until a part of another kind comes between.
    if block.get("text") is None:
        transcript.begin(choice, transcript.blocks, block, part)
    else:
        kind = "reasoning" if block.get("thought") else "text"
        transcript.write(choice, (kind, transcript.blocks), kind, block["text"])


def _get(record: Fields, name: str) -> Any:
    """A field as the SDK spells it, else as the REST API does."""
    return record[name] if name in record else record.get(_camel_case(name))


@functools.cache
def _camel_case(name: str) -> str:
    return re.sub(r"_(.)", lambda found: found[1].upper(), name)
