"""OpenAI's chat completions, which many other servers imitate."""

from otel_agent_obs import _names
from otel_agent_obs._models.replies import parts
from otel_agent_obs._models.replies.facts import Facts
from otel_agent_obs._models.replies.fields import Fields, count, fields, label, records
from otel_agent_obs._models.replies.parts import Convert, Message, Part
from otel_agent_obs._models.replies.transcript import Transcript

PROVIDER = "openai"

_MODALITIES = ("text", "image", "audio")


def is_reply(reply: Fields) -> bool:
    # By their usage, this takes in embeddings and the older text completions as well.
    return "prompt_tokens" in fields(reply.get("usage")) or any(
        "finish_reason" in choice or "role" in fields(choice.get("message"))
        for choice in records(reply.get("choices"))
    )


def is_chunk(chunk: Fields) -> bool:
    chunk = _unwrapped(chunk)
    return label(chunk.get("object")) in ("chat.completion.chunk", "text_completion") or any(
        "delta" in choice for choice in records(chunk.get("choices"))
    )


def read(reply: Fields, facts: Facts) -> None:
    _read_totals(reply, facts)
    for index, choice in enumerate(records(reply.get("choices"))):
        _read_ending(choice, index, facts)


def read_chunk(chunk: Fields, facts: Facts, transcript: Transcript | None) -> None:
    chunk = _unwrapped(chunk)
    if facts.id is None or chunk.get("usage") or chunk.get("x_groq"):
        _read_totals(chunk, facts)
    for choice in records(chunk.get("choices")):
        index = count(choice.get("index")) or 0
        facts.choices.add(index)
        if choice.get("finish_reason") or choice.get("error"):
            _read_ending(choice, index, facts)
        if usage := choice.get("usage"):  # as Moonshot has it
            _read_totals({"usage": usage}, facts)
        if transcript:
            delta = fields(choice.get("delta")) or {"content": choice.get("text")}
            _write(delta, index, transcript)


def output(reply: Fields, convert: Convert) -> list[Message]:
    return [
        parts.answer(parts_of(fields(choice["message"]), convert), choice.get("finish_reason"))
        for choice in records(reply.get("choices"))
        if "message" in choice
    ]


def message(item: Fields, convert: Convert) -> Message | None:
    """A message with a role and content. Other APIs share the form, with blocks of their own."""
    if not (label(item.get("role")) and ("content" in item or "tool_calls" in item)):
        return None
    if item["role"] == "tool":
        name = item.get("name") or item.get("tool_name")  # The second is Ollama's.
        response = parts.tool_response(item.get("tool_call_id"), item.get("content"), name)
        return {"role": "tool", "parts": [response]}
    return {"role": item["role"], "parts": parts_of(item, convert)}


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
        case "file" if fields(block.get("file")).get("file_data"):
            return parts.media("document", parts.data_url(block["file"]["file_data"]))
    return None


def _unwrapped(chunk: Fields) -> Fields:
    """`chat.completions.stream()` gives each chunk inside an event, as Mistral does."""
    return chunk if "choices" in chunk else fields(chunk.get("chunk") or chunk.get("data")) or chunk


def _read_totals(reply: Fields, facts: Facts) -> None:
    facts.identify(reply.get("model"), reply.get("id"))
    facts.priced_by("service_tier", reply.get("service_tier"))
    usage = fields(reply.get("usage") or fields(reply.get("x_groq")).get("usage"))
    if not usage:
        return
    prompt = fields(usage.get("prompt_tokens_details"))
    completion = fields(usage.get("completion_tokens_details"))
    # DeepSeek and Moonshot have names of their own for what was read from the cache.
    facts.tally(cache_read=usage.get("prompt_cache_hit_tokens") or usage.get("cached_tokens"))
    facts.tally(
        input=usage.get("prompt_tokens"),
        output=usage.get("completion_tokens"),
        cache_read=prompt.get("cached_tokens"),
        cache_creation=prompt.get("cache_write_tokens"),
        reasoning=completion.get("reasoning_tokens", usage.get("reasoning_tokens")),
    )
    facts.add_reasoning_left_out(usage.get("total_tokens"))
    for key, details in (_names.INPUT_TOKENS, prompt), (_names.OUTPUT_TOKENS, completion):
        facts.divide(key, ((name, details.get(f"{name}_tokens")) for name in _MODALITIES))


def _read_ending(choice: Fields, index: int, facts: Facts) -> None:
    facts.finish(index, choice.get("finish_reason"))
    if error := choice.get("error"):
        facts.fail(error)


def _write(delta: Fields, choice: int, transcript: Transcript) -> None:
    if thought := _thought(delta):
        transcript.write(choice, (None, "reasoning"), "reasoning", thought)
    transcript.write_content(choice, None, _said(delta))
    for call in _calls(delta):
        name, arguments = _named(call)
        transcript.write_call(choice, call.get("index"), call.get("id"), name, arguments)


def parts_of(item: Fields, convert: Convert) -> list[Part]:
    thought = _thought(item)
    return [
        *([parts.reasoning(thought)] if thought else []),
        *parts.of_content(_said(item), convert),
        *map(tool_call, _calls(item)),
    ]


def _said(item: Fields) -> object:
    return item.get("content") or item.get("refusal") or fields(item.get("audio")).get("transcript")


def _calls(item: Fields) -> list[Fields]:
    older = item.get("function_call")
    return records(item.get("tool_calls")) or ([{"function": older}] if older else [])


def tool_call(call: Fields) -> Part:
    return parts.tool_call(call.get("id"), *_named(call))


def _named(call: Fields) -> tuple[object, object]:
    tool = fields(call.get("function") or call.get("custom"))
    return tool.get("name"), tool.get("arguments", tool.get("input"))


def _thought(item: Fields) -> object:
    """Servers differ in the field's name, and some fill several with the same text."""
    given = item.get("reasoning_content") or item.get("reasoning") or item.get("reasoning_details")
    return given and parts.joined(given)
