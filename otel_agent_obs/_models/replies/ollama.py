"""Ollama's own API: chat, generate and embed. A chunk has the form of a whole reply."""

from otel_agent_obs._models.replies import openai_chat, parts
from otel_agent_obs._models.replies.facts import Facts
from otel_agent_obs._models.replies.fields import Fields, count, fields, records
from otel_agent_obs._models.replies.parts import Convert, Message, Part
from otel_agent_obs._models.replies.transcript import Transcript

PROVIDER = "ollama"


def is_reply(reply: Fields) -> bool:
    return count(reply.get("prompt_eval_count")) is not None or is_chunk(reply)


def is_chunk(chunk: Fields) -> bool:
    speaks = "role" in fields(chunk.get("message")) or {"response", "created_at"} <= chunk.keys()
    return speaks and isinstance(chunk.get("done"), bool)


def read(reply: Fields, facts: Facts) -> None:
    facts.identify(reply.get("model"), None)
    facts.finish(0, _finish_reason(reply))
    facts.tally(input=reply.get("prompt_eval_count"), output=reply.get("eval_count"))


def read_chunk(chunk: Fields, facts: Facts, transcript: Transcript | None) -> None:
    read(chunk, facts)
    if transcript:
        said = _said(chunk)
        transcript.write(0, "reasoning", "reasoning", said.get("thinking"))
        transcript.write(0, "text", "text", said.get("content"))
        for call in records(said.get("tool_calls")):  # Each comes whole.
            transcript.begin(0, transcript.blocks, call, openai_chat.tool_call)


def output(reply: Fields, convert: Convert) -> list[Message]:
    if "message" not in reply and "response" not in reply:
        return []
    return [parts.answer(_parts(_said(reply), convert), _finish_reason(reply))]


def message(item: Fields, convert: Convert) -> Message | None:
    if item.get("role") in ("user", "assistant") and (item.get("images") or item.get("thinking")):
        return {"role": item["role"], "parts": _parts(item, convert)}
    return None


def part(block: Fields) -> Part | None:
    return None  # Its content is plain text.


def _said(reply: Fields) -> Fields:
    generated = {"content": reply.get("response"), "thinking": reply.get("thinking")}
    return fields(reply.get("message")) or generated


def _parts(said: Fields, convert: Convert) -> list[Part]:
    thoughts = [parts.reasoning(said["thinking"])] if said.get("thinking") else []
    images = [parts.media("image") for _ in records(said.get("images"))]
    return [*thoughts, *openai_chat.parts_of(said, convert), *images]


def _finish_reason(reply: Fields) -> object:
    return reply.get("done_reason") or ("stop" if reply.get("done") else None)
