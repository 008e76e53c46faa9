"""What other servers do with OpenAI's form, and failures that arrive with the status 200."""

import pytest

import otel_agent_obs as obs
from tests.support.model_clients import ANTHROPIC, CHAT, GEMINI, RESPONSES, SYNC_WAYS, Way
from tests.support.model_servers import Turn


def chunk(finish=None, index=0, **delta):
    choice = {"index": index, "delta": delta, "finish_reason": finish}
    return {"id": "1", "object": "chat.completion.chunk", "choices": [choice]}


def whole(finish="stop", **message):
    message = {"role": "assistant", "content": "ok", **message}
    return {"id": "1", "choices": [{"index": 0, "finish_reason": finish, "message": message}]}


def piece(index, id, name, arguments):
    function = {"name": name, "arguments": arguments}
    return chunk(tool_calls=[{"index": index, "id": id, "function": function}])


@pytest.fixture
def answer(server, transparent):
    def attributes(canned, api=CHAT):
        server.turns = [Turn(canned=canned)]
        Way(api, "stream" if isinstance(canned, list) else "whole").run(server)
        return transparent.one().attributes

    return attributes


A, B = '{"n":1}', '{"n":2}'
PARALLEL = {
    "one index": [(0, "a", "f", A), (0, "b", "f", B)],
    "no index": [(None, "a", "f", A[:3]), (None, None, None, A[3:]), (None, "b", "f", B)],
    "no id either": [(None, "", "f", A), (None, "", "f", B[:3]), (None, "", None, B[3:])],
    "one id": [(0, "x", "f", A), (0, "x", "f", B)],
    "interleaved by id": [(0, "a", "f", ""), (0, "b", "f", B), (0, "a", None, A)],
    "interleaved by index": [(0, "a", "f", ""), (1, "b", "f", B), (0, None, None, A)],
    "name repeated": [(0, "a", "f", '{"n"'), (0, "a", "f", ":1}"), (1, "b", "f", B)],
    "an id for each piece": [(0, "a", "f", '{"n"'), (0, "z", None, ":1}"), (1, "b", "f", B)],
    "name after id": [(0, "a", None, ""), (0, None, "f", A), (0, "b", "f", B)],
}


@pytest.mark.parametrize("pieces", PARALLEL.values(), ids=PARALLEL)
def test_parallel_tool_calls_stay_apart(pieces, answer, transparent):
    answer([*(piece(*fields) for fields in pieces), chunk("tool_calls")])
    [message] = transparent.content("chat", "gen_ai.output.messages")
    calls = [(part["name"], part["arguments"]) for part in message["parts"]]
    assert calls == [("f", {"n": 1}), ("f", {"n": 2})]


THOUGHTS = [
    {"reasoning": "Hm"},
    {"reasoning": "Hm", "reasoning_content": "Hm"},
    {"reasoning_details": [{"type": "reasoning.text", "text": "Hm"}]},
    {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]},
]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("thought", THOUGHTS, ids=str)
def test_reasoning_is_kept_under_any_of_its_names(thought, streamed, answer, transparent):
    answer([chunk(**thought), chunk("stop")] if streamed else whole(**{"content": "", **thought}))
    [message] = transparent.content("chat", "gen_ai.output.messages")
    assert message["parts"] == [{"type": "reasoning", "content": "Hm"}]


OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "CANARY"}}
FAILURES = {
    "in the body": (CHAT, {"error": {"code": 502, "message": "CANARY"}}, "502"),
    "as text": (CHAT, {"error": "CANARY is loading"}, "failed"),
    "with a sentence for a code": (CHAT, {"error": {"code": "no CANARY here"}}, "failed"),
    "from vLLM": (CHAT, {"object": "error", "message": "CANARY", "code": 400}, "400"),
    "beside choices": (CHAT, whole() | {"error": {"code": "upstream"}}, "upstream"),
    "as the reason": (CHAT, whole("error"), "error"),
    "as a stream's reason": (CHAT, [chunk(content="Hi"), chunk("error")], "error"),
    "from Responses": (RESPONSES, {"error": {"code": "server_error"}}, "server_error"),
    "from Anthropic": (ANTHROPIC, OVERLOADED, "overloaded_error"),
    "from Gemini": (
        GEMINI,
        {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]},
        "MALFORMED_FUNCTION_CALL",
    ),
    "no reason": (CHAT, [chunk(content="Your refund is")], "incomplete_stream"),
    "one choice short": (CHAT, [chunk(index=1, content="A"), chunk("stop")], "incomplete_stream"),
    "no chunk": (CHAT, [], "incomplete_stream"),
}


@pytest.mark.parametrize(("api", "canned", "category"), FAILURES.values(), ids=FAILURES)
def test_a_failure_with_the_status_200_is_an_error(api, canned, category, answer):
    found = answer(canned, api)
    assert (found["agent_obs.outcome"], found["error.type"]) == ("error", category)
    assert found["gen_ai.provider.name"] == api.provider


@pytest.mark.parametrize(
    "value", [whole() | {"error": None}, {"error": {"code": "E42"}, "severity": "low"}]
)
def test_an_error_field_that_reports_no_failure_is_none(value, summary):
    obs.model(lambda: value)()
    assert summary.one().attributes["agent_obs.outcome"] == "ok"


def test_a_stream_of_plain_text_needs_no_finish_reason(summary):
    list(obs.model(lambda: iter(["a", "b"]))())
    assert summary.one().attributes["agent_obs.outcome"] == "ok"


@pytest.mark.parametrize("way", SYNC_WAYS, ids=str)
@pytest.mark.parametrize("own_function", [False, True])
def test_a_failed_call_names_its_provider(way, own_function, server, summary):
    server.turns = [Turn(status=400)]
    run = obs.model("outer")(way.run) if own_function else way.run
    with pytest.raises(Exception, match="400"):
        run(server, {"model": "private-name"})
    assert summary.spans[-1].attributes["gen_ai.provider.name"] == way.api.provider


@pytest.mark.parametrize(("model", "provider"), [("claude-x", "anthropic"), ("ours", None)])
def test_with_no_client_to_go_by_the_models_name_tells_the_provider(model, provider, summary):
    with pytest.raises(TimeoutError), obs.model(model):
        raise TimeoutError
    assert summary.one().attributes.get("gen_ai.provider.name") == provider


USAGE = {"prompt_tokens": 7, "completion_tokens": 2}
STREAMS = {
    "Moonshot": [
        {"choices": [{"delta": {"content": "ok"}, "finish_reason": "stop", "usage": USAGE}]}
    ],
    "Mistral": [{"data": chunk(content="ok")}, {"data": chunk("stop") | {"usage": USAGE}}],
    "speech": [chunk(audio={"transcript": "ok"}), chunk("stop") | {"usage": USAGE}],
    "text completions": [
        {"object": "text_completion", "choices": [{"text": "o"}]},
        {"choices": [{"text": "k", "finish_reason": "stop"}], "usage": USAGE},
    ],
}


@pytest.mark.parametrize("chunks", STREAMS.values(), ids=STREAMS)
def test_a_stream_in_another_layout_keeps_its_text_and_usage(chunks, transparent):
    list(obs.model(lambda: iter(chunks))())
    [message] = transparent.content("chat", "gen_ai.output.messages")
    assert message["parts"] == [{"type": "text", "content": "ok"}]
    assert transparent.one().attributes["gen_ai.usage.input_tokens"] == 7


CALL = {"content": None, "function_call": {"name": "f", "arguments": A}}


@pytest.mark.parametrize("canned", [whole(**CALL), [chunk("stop", **CALL)]], ids=type)
def test_a_call_in_the_older_form_is_kept(canned, answer, transparent):
    answer(canned)
    [message] = transparent.content("chat", "gen_ai.output.messages")
    assert [(part["name"], part["arguments"]) for part in message["parts"]] == [("f", {"n": 1})]


@pytest.mark.parametrize(
    ("canned", "code"), [(whole("abort"), "abort"), ({"base_resp": {"status_code": 1008}}, "1008")]
)
def test_a_failure_in_a_servers_own_words_is_an_error(canned, code, answer):
    assert answer(canned)["error.type"] == code
