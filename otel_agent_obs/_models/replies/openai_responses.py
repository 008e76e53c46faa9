"""OpenAI's Responses API."""

from otel_agent_obs._models.replies import parts
from otel_agent_obs._models.replies.facts import Facts
from otel_agent_obs._models.replies.fields import Fields, count, fields, label, records
from otel_agent_obs._models.replies.parts import Convert, Message, Part
from otel_agent_obs._models.replies.transcript import Transcript

PROVIDER = "openai"

_CALLS = ("function_call", "custom_tool_call")
_RESULTS = ("function_call_output", "custom_tool_call_output", "computer_call_output")
_DELTAS = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "text",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "tool_call",
    "response.custom_tool_call_input.delta": "tool_call",
}


def is_reply(reply: Fields) -> bool:
    return label(reply.get("object")) == "response"


def is_chunk(chunk: Fields) -> bool:
    return (label(chunk.get("type")) or "").startswith("response.")


def read(reply: Fields, facts: Facts) -> None:
    facts.identify(reply.get("model"), reply.get("id"))
    if reply.get("status") == "failed":
        facts.fail(reply.get("error"))
    facts.finish(0, _finish_reason(reply))
    facts.priced_by("service_tier", reply.get("service_tier"))
    usage = fields(reply.get("usage"))
    details = fields(usage.get("input_tokens_details"))
    facts.tally(
        input=usage.get("input_tokens"),
        output=usage.get("output_tokens"),
        cache_read=details.get("cached_tokens"),
        cache_creation=details.get("cache_write_tokens"),
        reasoning=fields(usage.get("output_tokens_details")).get("reasoning_tokens"),
    )
    if total := usage.get("total_tokens"):
        facts.add_reasoning_left_out(total)


def read_chunk(chunk: Fields, facts: Facts, transcript: Transcript | None) -> None:
    event = label(chunk.get("type"))
    if event in _DELTAS:
        if transcript:
            slot = count(chunk.get("output_index"))
            transcript.write(0, slot, _DELTAS[event], chunk.get("delta"))
    elif reply := fields(chunk.get("response")):
        read(reply, facts)
        if transcript and facts.finish_reasons and reply.get("output"):
            transcript.whole = chunk["response"]
    elif event == "error":
        facts.fail({"code": chunk.get("code")})
    elif transcript and event == "response.output_item.added":
        item = chunk.get("item")
        if fields(item).get("type") in _CALLS:
            transcript.begin(0, count(chunk.get("output_index")), item, part)


def output(reply: Fields, convert: Convert) -> list[Message]:
    found: list[Part] = []
    for item in records(reply.get("output")):
        is_message = item.get("type") == "message"
        found += parts.of_content(item.get("content") if is_message else item, convert)
    return [parts.answer(found, _finish_reason(reply))] if found else []


def message(item: Fields, convert: Convert) -> Message | None:
    """An item of input that has a type in place of a role."""
    if not (kind := label(item.get("type"))) or item.keys().isdisjoint(["id", "call_id"]):
        return None
    role = "tool" if kind.endswith("_output") else "assistant"
    return {"role": role, "parts": parts.of_content(item, convert)}


def part(block: Fields) -> Part | None:
    match block.get("type"):
        case "input_text" | "output_text":
            return parts.text(block.get("text"))
        case "refusal":
            return parts.text(block.get("refusal"))
        case "input_image" if block.get("image_url"):
            return parts.media("image", block["image_url"])
        case "input_file" if block.get("file_data") or block.get("file_url"):
            uri = block.get("file_url") or parts.data_url(block["file_data"])
            return parts.media("document", uri)
        case "reasoning":
            return parts.reasoning(block.get("summary") or block.get("content"))
        case kind if kind in _CALLS:
            arguments = block.get("arguments", block.get("input"))
            return parts.tool_call(block.get("call_id"), block.get("name"), arguments)
        case kind if kind in _RESULTS:
            return parts.tool_response(block.get("call_id"), block.get("output"))
    return None


def _finish_reason(reply: Fields) -> str | None:
    """This API has a status instead. It is given in the words of chat completions."""
    match reply.get("status"):
        case "completed":
            calls = any(item.get("type") in _CALLS for item in records(reply.get("output")))
            return "tool_calls" if calls else "stop"
        case "incomplete":
            reason = label(fields(reply.get("incomplete_details")).get("reason"))
            return "length" if reason == "max_output_tokens" else reason or "incomplete"
        case "failed":
            return "error"
    return None
