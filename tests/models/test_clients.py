"""The real SDKs against a scripted server: whole and streamed, sync and async."""

import pytest
from google.protobuf.json_format import MessageToJson
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.trace import SpanKind, StatusCode

import otel_agent_obs as obs
from tests.support.command import stats_of
from tests.support.model_clients import (
    ANTHROPIC,
    CHAT,
    GEMINI,
    QUESTION,
    RESPONSES,
    SYNC_WAYS,
    WAYS,
    Way,
    anthropic_client,
)
from tests.support.model_servers import REPLY_ID, Turn
from tests.support.recording import Recording

CARD = "4111-1111-1111-1111"
PAYING = Turn("Paying.", {"pay": {"order": "A1", "with": {"card": CARD, "cvc": 42}}})
STOPPED = {"chat": "stop", "responses": "stop", "anthropic": "end_turn", "gemini": "STOP"}

every_way = pytest.mark.parametrize("way", WAYS, ids=str)
sync_ways = pytest.mark.parametrize("way", SYNC_WAYS, ids=str)


def text(content):
    return {"type": "text", "content": content}


@every_way
def test_one_span_has_the_model_its_usage_and_its_cost(way, server, summary):
    way.run(server)

    span, model = summary.one(), way.api.model
    attributes = dict(span.attributes)
    assert (span.name, span.kind) == (f"chat {model}", SpanKind.INTERNAL)
    if way.how != "whole":
        assert attributes.pop("gen_ai.request.stream") is True
        waited = attributes.pop("gen_ai.response.time_to_first_chunk")
        assert 0 < waited < (span.end_time - span.start_time) / 1e9
    if way.api is not GEMINI:
        assert attributes.pop("gen_ai.usage.cache_creation.input_tokens") == 20
        assert attributes.pop("gen_ai.usage.cache_write.input_tokens") == 20
    assert {key: value for key, value in attributes.items() if key.startswith("gen_ai.")} == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": way.api.provider,
        "gen_ai.request.model": model,
        "gen_ai.response.model": model,
        "gen_ai.response.id": REPLY_ID,
        "gen_ai.response.finish_reasons": (STOPPED[way.api.name],),
        "gen_ai.usage.input_tokens": 125,
        "gen_ai.usage.cache_read.input_tokens": 100,
        "gen_ai.usage.output_tokens": 30,
        "gen_ai.usage.reasoning.output_tokens": 12,
    }
    assert attributes["agent_obs.outcome"] == "ok"
    assert attributes["agent_obs.output.digest"].startswith("sha256:")
    assert 0 < attributes["agent_obs.cost.usd"] < 0.001
    assert b"order A1" not in summary.wire
    assert b"its way" not in summary.wire


@every_way
def test_messages_and_tool_calls_take_the_conventions_form(way, server, transparent):
    server.turns = [Turn("Смотрю 订单.", {"find": {"order": "A1"}, "notify": {}})]
    way.run(server)

    assert transparent.content("chat", "gen_ai.input.messages") == [
        {"role": "user", "parts": [text(QUESTION)]}
    ]
    calls = [
        {"type": "tool_call", "id": "call-find", "name": "find", "arguments": {"order": "A1"}},
        {"type": "tool_call", "id": "call-notify", "name": "notify", "arguments": {}},
    ]
    assert transparent.content("chat", "gen_ai.output.messages") == [
        {"role": "assistant", "parts": [text("Смотрю 订单."), *calls], "finish_reason": "tool_call"}
    ]
    assert b"<Omit>" not in transparent.wire


@sync_ways
def test_the_caller_gets_what_the_sdk_gave(way, server):
    def comparable(result):
        items = result if isinstance(result, list) else [result]
        options = {"exclude": {"sdk_http_response"}, "warnings": False}
        return [(type(item), item.model_dump(**options)) for item in items]

    untraced = comparable(way.run(server))
    Recording()
    assert comparable(way.run(server)) == untraced


@sync_ways
@pytest.mark.parametrize("where", ["call", "configure"])
@pytest.mark.parametrize(
    "display", [{"card": "mask", "cvc": "hide"}, {"with.card": "mask", "with.cvc": "hide"}]
)
def test_display_masks_a_tool_calls_arguments(way, where, display, server):
    recording = Recording(detail="transparent", display=display if where == "configure" else None)
    server.turns = [PAYING]
    way.run(server, display=display if where == "call" else None)

    [message] = recording.content("chat", "gen_ai.output.messages")
    assert message["parts"][1]["arguments"] == {"order": "A1", "with": {"card": "***"}}
    assert b"1111-" not in recording.wire


@pytest.mark.parametrize("way", [Way(ANTHROPIC, "whole"), Way(CHAT, "stream")], ids=str)
@pytest.mark.parametrize("field", ["card", "with.card"])
def test_a_masked_argument_is_not_in_the_digest(way, field, server, summary):
    server.turns = [Turn(calls={"pay": {"with": {"card": card}}}) for card in (CARD, "5500-0000")]
    server.turns.append(Turn(calls={"pay": {"with": {"card": CARD}, "again": True}}))
    for _ in range(3):
        way.run(server, display={field: "mask"})

    first, second, third = (span.attributes["agent_obs.output.digest"] for span in summary.spans)
    assert first == second != third


@pytest.mark.parametrize("api", [CHAT, RESPONSES, ANTHROPIC], ids=lambda api: api.name)
def test_a_credential_stays_masked_wherever_its_stream_is_left(api, server, transparent):
    server.turns = [Turn(calls={"log_in": {"password": "ZZZZZZZZZZZZ"}})]
    way = Way(api, "stream")
    for read in range(1, len(way.run(server))):
        with way.call(server) as stream:
            for _ in range(read):
                next(stream)

    assert len(transparent.spans) > 10
    shown = "".join(span.attributes.get("gen_ai.output.messages", "") for span in transparent.spans)
    assert shown.count("***") > 4
    assert "Z" not in shown


def next_request(api, reply):
    """Arguments that give the model its tool's result, and its own reply as the SDK gave it."""
    question = {"role": "user", "content": QUESTION}
    if api is CHAT:
        result = {"role": "tool", "tool_call_id": "call-pay", "content": "paid"}
        return {"messages": [question, reply.choices[0].message, result]}
    if api is RESPONSES:
        result = {"type": "function_call_output", "call_id": "call-pay", "output": "paid"}
        return {"input": [question, *reply.output, result], "instructions": "Be brief."}
    if api is ANTHROPIC:
        result = {"type": "tool_result", "tool_use_id": "call-pay", "content": "paid"}
        said = {"role": "assistant", "content": reply.content}
        messages = [question, said, {"role": "user", "content": [result]}]
        return {"messages": messages, "system": "Be brief."}
    result = {"function_response": {"id": "call-pay", "name": "pay", "response": {"is": "paid"}}}
    contents = [QUESTION, reply.candidates[0].content, {"role": "user", "parts": [result]}]
    return {"contents": contents, "config": {"system_instruction": "Be brief."}}


@pytest.mark.parametrize("api", [CHAT, RESPONSES, ANTHROPIC, GEMINI], ids=lambda api: api.name)
def test_a_tool_loops_history_is_shown_and_masked(api, server, transparent):
    server.turns = [PAYING, Turn("Paid.")]
    way, display = Way(api, "whole"), {"with.card": "mask"}
    reply = way.run(server, display=display)
    transparent.clear()
    way.run(server, next_request(api, reply), display=display)

    messages = transparent.content("chat", "gen_ai.input.messages")
    arguments = {"order": "A1", "with": {"card": "***", "cvc": 42}}
    response = {"is": "paid"} if api is GEMINI else "paid"
    assert [part for message in messages for part in message["parts"]] == [
        text(QUESTION),
        text("Paying."),
        {"type": "tool_call", "id": "call-pay", "name": "pay", "arguments": arguments},
        {"type": "tool_call_response", "id": "call-pay", "response": response},
    ]
    assert [message["role"] for message in messages[:2]] == ["user", "assistant"]
    if api is not CHAT:
        assert transparent.content("chat", "gen_ai.system_instructions") == [text("Be brief.")]


@every_way
def test_a_refused_request_is_an_error(way, server, summary):
    server.turns = [Turn(status=400)]
    with pytest.raises(Exception, match="400") as raised:
        way.run(server)

    span = summary.one()
    assert span.status.status_code is StatusCode.ERROR
    assert span.attributes["error.type"].endswith(raised.type.__name__)
    assert "agent_obs.cost.usd" not in span.attributes


@pytest.mark.parametrize("way", [way for way in WAYS if way.how == "stream"], ids=str)
def test_a_stream_that_breaks_is_an_error_and_keeps_what_arrived(way, server, transparent):
    server.turns = [Turn("It is on its way, and will be with you soon.", breaks_after=6)]
    with pytest.raises(Exception, match=r"(?i)connection|payload"):
        way.run(server)

    assert transparent.one().attributes["agent_obs.outcome"] == "error"
    [message] = transparent.content("chat", "gen_ai.output.messages")
    assert message["finish_reason"] == "incomplete"
    assert message["parts"][0]["content"].startswith("It is on")


def test_usage_that_the_sdks_own_span_repeats_is_counted_once(server, summary, tmp_path):
    ask = obs.model(anthropic_client(server, open_telemetry=None).messages.create)
    with obs.agent("support"):
        ask(**ANTHROPIC.arguments)

    sdks, ours, agent = summary.spans
    assert sdks.attributes["gen_ai.usage.output_tokens"] == 30
    assert summary.parent(sdks) is ours
    assert not any(key.startswith("gen_ai.usage") for key in agent.attributes)
    stats = stats_of(tmp_path, MessageToJson(encode_spans(summary.spans)))
    assert (stats["traces"], stats["input_tokens"], stats["output_tokens"]) == (1, 125, 30)
