"""OpenAI's chat completions, which many other servers imitate."""

from otel_agent_obs._models.replies import parts
from otel_agent_obs._models.replies.facts import Facts
from otel_agent_obs._models.replies.fields import Fields, count, fields, label, records
from otel_agent_obs._models.replies.parts import Convert, Message, Part
from otel_agent_obs._models.replies.transcript import Transcript

PROVIDER = "openai"


def is_reply(reply: Fields) -> bool:
    # By their usage, this takes in embeddings and the older text completions as well.
    return "prompt_tokens" in fields(reply.get("usage")) or any(
        "finish_reason" in choice or "role" in fields(choice.get("message"))
        for choice in records(reply.get("choices"))
    )


def is_chunk(chunk: Fields) -> bool:
    chunk = _unwrapped(chunk)
    return label(chunk.get("object")) == "chat.completion.chunk" or any(
        "delta" in choice for choice in records(chunk.get("choices"))
    )


def read(reply: Fields, facts: Facts) -> None:
    _read_totals(reply, facts)
    for index, choice in enumerate(records(reply.get("choices"))):
        facts.finish(index, choice.get("finish_reason"))


def read_chunk(chunk: Fields, facts: Facts, transcript: Transcript | None) -> None:
    chunk = _unwrapped(chunk)
    if facts.id is None or chunk.get("usage"):
        _read_totals(chunk, facts)
    for choice in records(chunk.get("choices")):
        index = count(choice.get("index")) or 0
        if reason := choice.get("finish_reason"):
            facts.finish(index, reason)
        if transcript:
            _write(fields(choice.get("delta")), index, transcript)


def output(reply: Fields) -> list[Message]:
    return [
        parts.answer(_parts(fields(choice["message"]), part), choice.get("finish_reason"))
        for choice in records(reply.get("choices"))
        if "message" in choice
    ]


def message(item: Fields, convert: Convert) -> Message:
    """A message with a role and content. Other APIs share the form, with blocks of their own."""
    if item["role"] == "tool":
        response = parts.tool_response(item.get("tool_call_id"), item.get("content"))
        return {"role": "tool", "parts": [response]}
    return {"role": item["role"], "parts": _parts(item, convert)}


def part(block: Fields) -> Part | None:
    match block.get("type"):
        case "text":
            return parts.text(block.get("text"))
        case "refusal":
            return parts.text(block.get("refusal"))
        case "image_url":
            return parts.media("image", fields(block.get("image_url")).get("url"))
        case "input_audio":
            return parts.media("audio")
    return None


def _unwrapped(chunk: Fields) -> Fields:
    """`chat.completions.stream()` gives each chunk inside an event."""
    return fields(chunk["chunk"]) if "chunk" in chunk else chunk


def _read_totals(reply: Fields, facts: Facts) -> None:
    facts.identify(reply.get("model"), reply.get("id"))
    facts.priced_by("service_tier", reply.get("service_tier"))
    usage = fields(reply.get("usage"))
    prompt = fields(usage.get("prompt_tokens_details"))
    facts.tally(
        input=usage.get("prompt_tokens"),
        output=usage.get("completion_tokens"),
        cache_read=prompt.get("cached_tokens"),
        cache_creation=prompt.get("cache_write_tokens"),
        reasoning=fields(usage.get("completion_tokens_details")).get("reasoning_tokens"),
    )


def _write(delta: Fields, choice: int, transcript: Transcript) -> None:
    if thought := delta.get("reasoning_content"):
        transcript.write(choice, "reasoning", "reasoning", thought)
    transcript.write(choice, "text", "text", delta.get("content") or delta.get("refusal"))
    if calls := delta.get("tool_calls"):
        for call in records(calls):
            slot, function = count(call.get("index")), fields(call.get("function"))
            start = {"id": call.get("id"), "function": {"name": function.get("name")}}
            transcript.begin(choice, slot, start, _tool_call)
            transcript.write(choice, slot, "tool_call", function.get("arguments"))


def _parts(item: Fields, convert: Convert) -> list[Part]:
    thought = item.get("reasoning_content")
    return [
        *([parts.reasoning(thought)] if thought else []),
        *parts.of_content(item.get("content") or item.get("refusal"), convert),
        *map(_tool_call, records(item.get("tool_calls"))),
    ]


def _tool_call(call: Fields) -> Part:
    tool = fields(call.get("function") or call.get("custom"))
    arguments = tool.get("arguments", tool.get("input"))
    return parts.tool_call(call.get("id"), tool.get("name"), arguments)
