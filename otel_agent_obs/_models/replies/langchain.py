"""LangChain's messages, which any provider's chat model takes and gives."""

from otel_agent_obs import _names
from otel_agent_obs._models.replies import parts, providers
from otel_agent_obs._models.replies.facts import Facts
from otel_agent_obs._models.replies.fields import Fields, count, fields, label, records, total
from otel_agent_obs._models.replies.parts import Convert, Message, Part
from otel_agent_obs._models.replies.transcript import Transcript

PROVIDER = ""  # Each reply names its own.

ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant", "system": "system"}
# Its integrations pass on their vendors' own names for these.
_MODELS = ("model_name", "model", "model_id")
_REASONS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_STATUSES = {"completed": "stop", "failed": "error", "in_progress": None, "queued": None}


def is_reply(reply: Fields) -> bool:
    return ROLES.get(label(reply.get("type")) or "") == "assistant" and "response_metadata" in reply


def is_chunk(chunk: Fields) -> bool:
    return is_reply(chunk) and "tool_call_chunks" in chunk


def read(reply: Fields, facts: Facts) -> None:
    facts.usage.clear()
    read_chunk(reply, facts, None)


def read_chunk(chunk: Fields, facts: Facts, transcript: Transcript | None) -> None:
    about = fields(chunk.get("response_metadata"))
    facts.identify(next(filter(None, map(about.get, _MODELS)), None), about.get("id"))
    facts.provider = providers.of_integration(label(about.get("model_provider"))) or facts.provider
    facts.promises_reason = facts.provider in providers.KNOWN
    facts.finish(0, _finish_reason(chunk))
    facts.priced_by("service_tier", about.get("service_tier"))
    if usage := fields(chunk.get("usage_metadata")):
        _add_usage(usage, facts)
    if transcript:
        transcript.write(0, "reasoning", "reasoning", _thought(chunk))
        transcript.write_content(0, None, chunk.get("content"))
        for call in records(chunk.get("tool_call_chunks")):
            transcript.write_call(0, *map(call.get, ("index", "id", "name", "args")))


def output(reply: Fields, convert: Convert) -> list[Message]:
    return [parts.answer(_parts(reply, convert), _finish_reason(reply))]


def message(item: Fields, convert: Convert) -> Message | None:
    kind = label(item.get("type")) or ""
    if kind == "tool" and "tool_call_id" in item:
        failed = item.get("status") == "error"
        response = parts.tool_response(item["tool_call_id"], item.get("content"), failed=failed)
        return {"role": "tool", "parts": [response]}
    if kind in ROLES and "content" in item:
        return {"role": ROLES[kind], "parts": _parts(item, convert)}
    return None


def part(block: Fields) -> Part | None:
    match block.get("type"):
        case "reasoning" if "reasoning" in block:
            return parts.reasoning(block["reasoning"])
        case "image" | "audio" | "video" | "file" as kind if "base64" in block or "url" in block:
            modality = "document" if kind == "file" else kind
            return parts.media(modality, block.get("url"), block.get("mime_type"))
    return None


def _add_usage(usage: Fields, facts: Facts) -> None:
    """Unlike any vendor's, the counts of its chunks add up."""
    given, spent = (fields(usage.get(f"{side}_token_details")) for side in ("input", "output"))
    hour = given.get("ephemeral_1h_input_tokens")
    by_lifetime = total(given.get("ephemeral_5m_input_tokens"), hour)
    more = Facts()
    more.model = facts.model
    more.tally(
        input=usage.get("input_tokens"),
        output=usage.get("output_tokens"),
        cache_read=_detail(given, "cache_read"),
        cache_creation=by_lifetime or _detail(given, "cache_creation"),
        reasoning=_detail(spent, "reasoning"),
    )
    more.add_reasoning_left_out(usage.get("total_tokens"))
    facts.usage |= {key: facts.usage.get(key, 0) + tokens for key, tokens in more.usage.items()}
    facts.billed_for("cache_write_1h_tokens", hour)
    facts.divide(_names.INPUT_TOKENS, [("audio", given.get("audio"))])
    facts.divide(_names.OUTPUT_TOKENS, [("audio", spent.get("audio"))])


def _detail(details: Fields, name: str) -> int | None:
    """A service tier's name may stand before a count's: `flex_cache_read`."""
    return total(*(count(value) for key, value in details.items() if str(key).endswith(name)))


def _parts(item: Fields, convert: Convert) -> list[Part]:
    found = parts.of_content(item.get("content"), convert)
    calls = records(item.get("tool_calls")) + records(item.get("invalid_tool_calls"))
    if calls:  # The content may repeat them, in the vendor's form.
        found = [part for part in found if part["type"] != "tool_call"]
    thoughts = [parts.reasoning(thought)] if (thought := _thought(item)) else []
    return [
        *thoughts,
        *found,
        *(parts.tool_call(*map(c.get, ("id", "name", "args"))) for c in calls),
    ]


def _thought(item: Fields) -> object:
    return fields(item.get("additional_kwargs")).get("reasoning_content")


def _finish_reason(reply: Fields) -> object:
    about = fields(reply.get("response_metadata"))
    reason = label(next(filter(None, map(about.get, _REASONS)), None))
    return _STATUSES.get(reason or "", reason)
