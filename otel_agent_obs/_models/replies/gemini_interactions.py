"""Gemini's Interactions API."""

from otel_agent_obs import _names
from otel_agent_obs._models.replies import parts
from otel_agent_obs._models.replies.facts import Facts
from otel_agent_obs._models.replies.fields import Fields, count, fields, label, records, total
from otel_agent_obs._models.replies.parts import Convert, Message, Part
from otel_agent_obs._models.replies.transcript import Transcript

PROVIDER = "gcp.gemini"

_ROLES = {
    "user_input": "user",
    "system_input": "system",
    "function_result": "tool",
    **dict.fromkeys(["model_output", "thought"], "assistant"),
}
# This API has a status instead of a finish reason. It is given in the words of chat completions.
_REASONS = {
    "completed": "stop",
    "requires_action": "tool_calls",
    "failed": "error",
    **dict.fromkeys(["in_progress", "queued"]),
}
_SHARES = {
    _names.INPUT_TOKENS: "input_tokens_by_modality",
    _names.OUTPUT_TOKENS: "output_tokens_by_modality",
    _names.CACHE_READ_TOKENS: "cached_tokens_by_modality",
}


def is_reply(reply: Fields) -> bool:
    return "status" in reply and (
        label(reply.get("object")) == "interaction"
        or "previous_interaction_id" in reply
        or "total_input_tokens" in fields(reply.get("usage"))
    )


def is_chunk(chunk: Fields) -> bool:
    event = label(chunk.get("event_type")) or ""
    return event.startswith("interaction.") or event in ("step.start", "step.delta")


def read(reply: Fields, facts: Facts) -> None:
    facts.identify(reply.get("model"), reply.get("id"))
    for error in records(reply.get("errors"))[:1] if reply.get("status") == "failed" else ():
        facts.fail(error)
    facts.finish(0, _finish_reason(reply))
    facts.priced_by("service_tier", reply.get("service_tier"))
    usage = fields(reply.get("usage"))
    facts.tally(
        input=total(usage.get("total_input_tokens"), usage.get("total_tool_use_tokens")),
        output=total(usage.get("total_output_tokens"), usage.get("total_thought_tokens")),
        cache_read=usage.get("total_cached_tokens"),
        reasoning=usage.get("total_thought_tokens"),
    )
    for key, name in _SHARES.items():
        shares = records(usage.get(name))
        facts.divide(key, ((share.get("modality"), share.get("tokens")) for share in shares))


def read_chunk(chunk: Fields, facts: Facts, transcript: Transcript | None) -> None:
    slot = count(chunk.get("index"))
    match chunk.get("event_type"):
        case "step.start" if transcript:
            step = fields(chunk.get("step"))
            if step.get("type") == "model_output":
                transcript.write_content(0, slot, step.get("content"))
            elif step.get("type") != "user_input":
                transcript.begin(0, slot, step, part)
        case "step.delta" if transcript:
            delta = fields(chunk.get("delta"))
            if delta.get("type") == "thought_summary":
                transcript.write(0, slot, "reasoning", fields(delta.get("content")).get("text"))
            elif delta.get("type") == "arguments_delta":
                transcript.write(0, slot, "tool_call", delta.get("arguments"))
            else:
                transcript.write_content(0, slot, [delta])
        case str(event) if event.startswith("interaction."):
            read(fields(chunk.get("interaction")) or chunk, facts)


def output(reply: Fields, convert: Convert) -> list[Message]:
    steps = records(reply.get("steps") or reply.get("outputs"))
    said = (step for step in steps if step.get("type") not in ("user_input", "system_input"))
    found = [part for step in said for part in _parts(step, convert)]
    return [parts.answer(found, _finish_reason(reply))] if found else []


def message(item: Fields, convert: Convert) -> Message | None:
    role = _ROLES.get(label(item.get("type")) or "")
    return {"role": role, "parts": _parts(item, convert)} if role else None


def part(block: Fields) -> Part | None:
    match block.get("type"):
        case "thought":
            return parts.reasoning(block.get("summary"))
        case "function_call" if "call_id" not in block:  # With one, it is OpenAI's.
            return parts.tool_call(block.get("id"), block.get("name"), block.get("arguments"))
        case "function_result":
            failed = block.get("is_error") is True
            return parts.tool_response(block.get("call_id"), block.get("result"), failed=failed)
        case "image" | "audio" | "video" | "document" as kind if "data" in block or "uri" in block:
            return parts.media(kind, block.get("uri"), block.get("mime_type"))
    return None


def _parts(step: Fields, convert: Convert) -> list[Part]:
    holds_content = step.get("type") in ("model_output", "user_input", "system_input")
    return parts.of_content(step.get("content") if holds_content else step, convert)


def _finish_reason(reply: Fields) -> str | None:
    status = label(reply.get("status"))
    return _REASONS.get(status or "", status)
