"""Anthropic's Messages API."""

from otel_agent_obs import _names
from otel_agent_obs._models.replies import parts
from otel_agent_obs._models.replies.facts import Facts
from otel_agent_obs._models.replies.fields import Fields, count, fields, label, records, total
from otel_agent_obs._models.replies.parts import Convert, Message, Part
from otel_agent_obs._models.replies.transcript import Transcript

PROVIDER = "anthropic"

_EVENTS = {"message_start", "message_delta", "content_block_start", "content_block_delta"}
# For each type of delta, the type of part that it adds to and the field that holds the fragment.
_DELTAS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("reasoning", "thinking"),
    "input_json_delta": ("tool_call", "partial_json"),
    "compaction_delta": ("compaction", "content"),
}


def is_reply(reply: Fields) -> bool:
    return "stop_reason" in reply or (label(reply.get("type")) == "message" and "usage" in reply)


def is_chunk(chunk: Fields) -> bool:
    return label(chunk.get("type")) in _EVENTS


def read(reply: Fields, facts: Facts) -> None:
    facts.identify(reply.get("model"), reply.get("id"))
    facts.finish(0, reply.get("stop_reason"))
    _read_usage(fields(reply.get("usage")), facts)


def read_chunk(chunk: Fields, facts: Facts, transcript: Transcript | None) -> None:
    match chunk.get("type"):
        case "content_block_delta" if transcript:
            delta = fields(chunk.get("delta"))
            if (name := label(delta.get("type"))) in _DELTAS:
                kind, field = _DELTAS[name]
                transcript.write(0, count(chunk.get("index")), kind, delta.get(field))
        case "content_block_start" if transcript:
            transcript.begin(0, count(chunk.get("index")), chunk.get("content_block"), part)
        case "message_start":
            read(fields(chunk.get("message")), facts)
        case "message_delta":
            facts.finish(0, fields(chunk.get("delta")).get("stop_reason"))
            _read_usage(fields(chunk.get("usage")), facts)


def output(reply: Fields, convert: Convert) -> list[Message]:
    return [parts.answer(parts.of_content(reply.get("content"), convert), reply.get("stop_reason"))]


def message(item: Fields, convert: Convert) -> Message | None:
    return None  # A role and content, as in OpenAI's chat.


def part(block: Fields) -> Part | None:
    match block.get("type"):
        case "text":
            return parts.text(block.get("text"))
        case "thinking" | "redacted_thinking":
            return parts.reasoning(block.get("thinking"))
        case "tool_use" | "server_tool_use" | "mcp_tool_use":
            return parts.tool_call(block.get("id"), block.get("name"), block.get("input"))
        case str(kind) if kind.endswith("tool_result"):
            call_id, failed = block.get("tool_use_id"), block.get("is_error") is True
            return parts.tool_response(call_id, block.get("content"), failed=failed)
        case "image" | "document" as kind:
            source = fields(block.get("source"))
            if source.get("type") in ("base64", "url"):
                return parts.media(kind, source.get("url"), source.get("media_type"))
    return None


def _read_usage(usage: Fields, facts: Facts) -> None:
    facts.tally(
        output=usage.get("output_tokens"),
        cache_read=usage.get("cache_read_input_tokens"),
        cache_creation=usage.get("cache_creation_input_tokens"),
        reasoning=fields(usage.get("output_tokens_details")).get("thinking_tokens"),
    )
    # Anthropic's input leaves the cache out, and a later event may repeat only some of the three.
    if (uncached := count(usage.get("input_tokens"))) is not None:
        facts.uncached_tokens = uncached
    cached = map(facts.usage.get, (_names.CACHE_READ_TOKENS, _names.CACHE_CREATION_TOKENS))
    facts.tally(input=total(facts.uncached_tokens, *cached))
    facts.priced_by("speed", usage.get("speed"))
    if usage.get("service_tier") == "batch":
        facts.priced_by("processing", "batch")
    lifetimes, tools = fields(usage.get("cache_creation")), fields(usage.get("server_tool_use"))
    facts.billed_for("cache_write_1h_tokens", lifetimes.get("ephemeral_1h_input_tokens"))
    facts.billed_for("web_searches", tools.get("web_search_requests"))
    if iterations := records(usage.get("iterations")):
        _read_rounds(iterations, facts)


def _read_rounds(iterations: list[Fields], facts: Facts) -> None:
    """The totals leave out compaction and an advisor's work, which are billed all the same."""
    facts.rounds = [Facts() for _ in iterations]
    for iteration, one in zip(iterations, facts.rounds, strict=True):
        one.identify(iteration.get("model"), None)
        _read_usage({**iteration, "iterations": None}, one)
    if not any(one.get("type") in ("message", "fallback_message") for one in iterations):
        answer = Facts()
        answer.usage = facts.usage
        facts.rounds.append(answer)
