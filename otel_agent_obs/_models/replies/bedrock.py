"""Amazon Bedrock's Converse API."""

from otel_agent_obs._models.replies import parts
from otel_agent_obs._models.replies.facts import Facts
from otel_agent_obs._models.replies.fields import Fields, count, fields, label, records, total
from otel_agent_obs._models.replies.parts import Convert, Message, Part
from otel_agent_obs._models.replies.transcript import Transcript

PROVIDER = "aws.bedrock"

_EVENTS = ("messageStart", "contentBlockStart", "contentBlockDelta", "messageStop")


def is_reply(reply: Fields) -> bool:
    return "stopReason" in reply and "output" in reply


def is_chunk(chunk: Fields) -> bool:
    return any(event in chunk for event in _EVENTS)


def read(reply: Fields, facts: Facts) -> None:
    # A reply names its model only if a prompt router chose it. The ARN holds the account's id.
    routed = label(fields(fields(reply.get("trace")).get("promptRouter")).get("invokedModelId"))
    model = routed and routed.rpartition("/")[2]
    facts.identify(model, fields(reply.get("ResponseMetadata")).get("RequestId"))
    facts.finish(0, reply.get("stopReason"))
    facts.priced_by("service_tier", fields(reply.get("serviceTier")).get("type"))
    usage = fields(reply.get("usage"))
    cache_read, written = usage.get("cacheReadInputTokens"), usage.get("cacheWriteInputTokens")
    facts.tally(
        input=total(usage.get("inputTokens"), cache_read, written),
        output=usage.get("outputTokens"),
        cache_read=cache_read,
        cache_creation=written,
    )
    for share in records(usage.get("cacheDetails")):
        if share.get("ttl") == "1h":
            facts.billed_for("cache_write_1h_tokens", share.get("inputTokens"))


def read_chunk(chunk: Fields, facts: Facts, transcript: Transcript | None) -> None:
    if ending := fields(chunk.get("messageStop") or chunk.get("metadata")):
        read(ending, facts)
    elif transcript and (event := fields(chunk.get("contentBlockStart"))):
        transcript.begin(0, count(event.get("contentBlockIndex")), event.get("start"), part)
    elif transcript and (event := fields(chunk.get("contentBlockDelta"))):
        slot, delta = count(event.get("contentBlockIndex")), fields(event.get("delta"))
        transcript.write(0, slot, "text", delta.get("text"))
        transcript.write(0, slot, "reasoning", fields(delta.get("reasoningContent")).get("text"))
        transcript.write(0, slot, "tool_call", fields(delta.get("toolUse")).get("input"))


def output(reply: Fields, convert: Convert) -> list[Message]:
    content = fields(fields(reply.get("output")).get("message")).get("content")
    return [parts.answer(parts.of_content(content, convert), reply.get("stopReason"))]


def message(item: Fields, convert: Convert) -> Message | None:
    return None  # A role and content, as in OpenAI's chat.


def part(block: Fields) -> Part | None:
    if call := fields(block.get("toolUse")):
        return parts.tool_call(call.get("toolUseId"), call.get("name"), call.get("input"))
    if result := fields(block.get("toolResult")):
        failed = result.get("status") == "error"
        return parts.tool_response(result.get("toolUseId"), result.get("content"), failed=failed)
    if thought := fields(block.get("reasoningContent")):
        return parts.reasoning(fields(thought.get("reasoningText")).get("text"))
    if cited := fields(block.get("citationsContent")):
        pieces = (piece.get("text") for piece in records(cited.get("content")))
        return parts.text("".join(piece for piece in pieces if isinstance(piece, str)))
    for modality in ("image", "document", "video", "audio"):
        source = fields(fields(block.get(modality)).get("source"))
        if "bytes" in source or "s3Location" in source:
            return parts.media(modality, label(fields(source.get("s3Location")).get("uri")))
    return None
