"""Messages keep the conventions' form however they are cut, and hold no inline media."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.util.genai import types
from pydantic import TypeAdapter

import otel_agent_obs as obs
from tests.support.recording import Recording

# OpenTelemetry's own models of the published schemas.
SCHEMAS = {
    "gen_ai.input.messages": TypeAdapter(list[types.InputMessage]),
    "gen_ai.output.messages": TypeAdapter(list[types.OutputMessage]),
    "gen_ai.system_instructions": TypeAdapter(list[types.SystemInstructionPart]),
}


def assert_valid(span):
    for key in SCHEMAS.keys() & span.attributes.keys():
        SCHEMAS[key].validate_json(span.attributes[key], strict=True)
        assert len(span.attributes[key].encode()) <= 16 * 1024


def turns(count, size):
    roles = ("user", "assistant")
    return [{"role": roles[n % 2], "content": f"{n} " + "wörd " * size} for n in range(count)]


def test_the_schema_refuses_a_bare_cut_mark():
    for stray in ['["…[cut]"]', '[{"role": "user", "parts": ["…[cut]"]}]']:
        with pytest.raises(ValueError, match="validation error"):
            SCHEMAS["gen_ai.input.messages"].validate_json(stray, strict=True)


@pytest.mark.parametrize(("count", "size"), [(14, 300), (60, 60), (900, 5), (30, 5000)])
def test_a_long_conversation_keeps_its_system_message_and_newest_turns(count, size, transparent):
    messages = [{"role": "system", "content": "Be brief."}, *turns(count, size)]
    obs.model(lambda messages: None)(messages)

    assert_valid(transparent.one())
    shown = transparent.content("chat", "gen_ai.input.messages")
    system, mark, *rest = (message["parts"][0]["content"] for message in shown)
    assert (system, mark) == ("Be brief.", "…[cut]")
    assert [int(text.split()[0]) for text in rest] == list(range(count))[-len(rest) :]
    assert len(rest) >= 3
    assert "gen_ai.input.messages" in transparent.one().attributes["agent_obs.cut"]


def test_another_librarys_conversation_is_cut_the_same_way(transparent):
    messages = [{"role": "user", "parts": [{"type": "text", "content": "word " * 99}]}] * 99
    attributes = {"gen_ai.input.messages": json.dumps(messages)}
    trace.get_tracer("other").start_span("chat", attributes=attributes).end()
    assert_valid(transparent.one())


def test_any_cut_leaves_valid_messages():
    recording = Recording(detail="transparent")
    sizes = st.sampled_from([1, 30, 900, 20_000])
    shapes = st.sampled_from([(1, 1), (3, 3), (150, 1), (1, 150), (20, 8)])

    @settings(max_examples=25)
    @given(sizes, shapes, st.booleans(), st.booleans())
    def run(size, shape, masked, streamed):
        parts, count = shape
        text = 'é"\n' * min(size, 20_000 // parts // count + 1)
        call = {"type": "tool_use", "id": "1", "name": "f", "input": {"a": text, "b": [text]}}
        blocks = [{"type": "text", "text": text}, call] * parts
        choices = [
            {"index": n, "delta" if streamed else "message": {"content": text * 9}}
            | {"finish_reason": "stop"}
            for n in range(count)
        ]
        reply = iter([{"choices": choices}]) if streamed else {"choices": choices}
        history = [{"role": "assistant", "content": blocks}] * count
        secret = {"password": "hunter2"} if masked else {}
        ask = obs.model(lambda **arguments: reply)
        list(ask(messages=history, system=blocks[::2], **secret))
        assert recording.one().attributes.keys() >= SCHEMAS.keys()
        assert_valid(recording.one())
        recording.clear()

    run()


DATA = "iVBORw0KGgo+/AAB" * 500
PNG, PDF = f"data:image/png;base64,{DATA}", f"data:application/pdf;base64,{DATA}"
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": DATA}}
MCP_IMAGE = {"type": "image", "data": DATA, "mimeType": "image/png"}


def user(block):
    return {"role": "user", "content": [block]}


def tool(content):
    return {"role": "tool", "tool_call_id": "t", "content": content}


def output(kind, value):
    return {"type": f"{kind}_call_output", "call_id": "t", "output": value}


INLINE = {
    "anthropic result": user({"type": "tool_result", "tool_use_id": "t", "content": [IMAGE]}),
    "anthropic document": user(
        {"type": "document", "source": {"type": "content", "content": [IMAGE]}}
    ),
    "function output": output("function", [{"type": "input_image", "image_url": PNG}]),
    "screenshot": output("computer", {"type": "computer_screenshot", "image_url": PNG}),
    "generated image": {"type": "image_generation_call", "id": "g", "result": DATA},
    "chat file": user({"type": "file", "file": {"filename": "a.pdf", "file_data": PDF}}),
    "bare file": user({"type": "file", "file": {"file_data": DATA}}),
    "responses file": user({"type": "input_file", "filename": "a.pdf", "file_data": PDF}),
    "video": user({"type": "video_url", "video_url": {"url": f"data:video/mp4;base64,{DATA}"}}),
    "mcp blocks": tool([MCP_IMAGE]),
    "mcp json": tool(json.dumps({"content": [MCP_IMAGE]})),
    "markdown": tool(f"The chart: ![chart]({PNG})"),
    "gemini result": {
        "parts": [{"functionResponse": {"response": {"mimeType": "image/png", "data": DATA}}}]
    },
    "langchain": {"type": "human", "content": [{"type": "image", "base64": DATA}]},
    "ollama": {"role": "user", "content": "", "images": [DATA]},
    "no known form": {"picture": PNG},
}


@pytest.mark.parametrize("item", INLINE.values(), ids=INLINE)
def test_inline_media_is_left_out_wherever_it_is(item, transparent):
    obs.model(lambda messages: None)([item, {"role": "user", "content": "What is it?"}])
    assert DATA[:16].encode() not in transparent.wire
    assert b"What is it?" in transparent.wire


def test_a_result_that_only_looks_encoded_is_kept(transparent):
    result = {"data": "a" * 200, "result": "b" * 200}
    obs.model(lambda messages: None)([tool(result)])
    [message] = transparent.content("chat", "gen_ai.input.messages")
    assert message["parts"][0]["response"] == result
