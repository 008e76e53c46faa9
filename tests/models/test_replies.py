"""Replies as plain dicts, the many shapes of a model function, and what is not a reply at all."""

import copy
import json
import subprocess
import sys
from unittest.mock import MagicMock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.trace import StatusCode

import otel_agent_obs as obs
from tests.support import model_servers
from tests.support.model_servers import Turn
from tests.support.recording import Recording

TURN = Turn("Looking.", {"find": {"order": "A1"}})
APIS = [
    model_servers.openai_chat,
    model_servers.openai_responses,
    model_servers.anthropic,
    model_servers.gemini,
    model_servers.gemini_interactions,
    model_servers.ollama,
]
REPLY, _ = model_servers.openai_chat(Turn("Hello."), "gpt-4o-2024-08-06")
HI = [{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}]


def answer(reply):
    return obs.model(lambda: reply)()


@pytest.mark.parametrize("api", APIS)
def test_plain_dicts_read_the_same_whole_and_streamed(api, transparent):
    reply, chunks = api(TURN, "some-model")
    assert answer(reply) is reply
    list(answer(iter(chunks)))

    whole, streamed = (dict(span.attributes) for span in transparent.spans)
    assert transparent.names == ["chat some-model"] * 2
    assert (whole["gen_ai.usage.input_tokens"], whole["gen_ai.usage.output_tokens"]) == (125, 30)
    assert len(json.loads(whole["gen_ai.output.messages"])[0]["parts"]) == 2
    assert all(streamed[key] == whole[key] for key in whole if key.startswith("gen_ai."))


def test_no_sdk_and_no_price_table_is_imported_until_there_is_usage():
    program = """
import sys, otel_agent_obs as obs
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
obs.configure("test", exporter=InMemorySpanExporter())
obs.model("gpt-4o")(lambda: {"choices": [{"finish_reason": "stop"}]})()
print(sys.modules.keys() & {"openai", "anthropic", "google.genai", "genai_prices"})
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_the_model_is_the_name_else_the_argument_else_the_replys(summary):
    def ask(prompt, model="by-default"):
        return REPLY

    obs.model("named")(ask)("Hi", model="passed")
    obs.model(ask)("Hi", "positional")
    obs.model(ask)("Hi")
    obs.model(lambda **kwargs: REPLY)(model="keyword")
    obs.model(ask)("Hi", model=object())
    obs.model(lambda: "text")()
    models = ["named", "positional", "by-default", "keyword", "gpt-4o-2024-08-06"]
    assert summary.names == [*(f"chat {model}" for model in models), "chat"]


def test_what_the_user_states_outranks_the_reply(summary):
    @obs.model(provider="groq")
    def ask():
        obs.current().set_usage(output_tokens=7)
        return REPLY

    ask()
    attributes = summary.one().attributes
    assert attributes["gen_ai.provider.name"] == "groq"
    assert attributes["gen_ai.usage.output_tokens"] == 7
    assert attributes["gen_ai.usage.input_tokens"] == 125


def test_a_function_that_returns_text_can_hand_over_the_reply(transparent):
    @obs.model
    def ask(prompt):
        obs.current().set_output(REPLY)
        return "Hello."

    assert ask("Hi") == "Hello."
    assert transparent.one("gpt-4o").attributes["gen_ai.usage.output_tokens"] == 30


def test_a_block_reads_its_input_and_its_reply(transparent):
    with obs.model("gpt-4o", input=[{"role": "user", "content": "Hi"}]) as call:
        call.set_output(REPLY)

    assert transparent.content("chat", "gen_ai.input.messages") == HI
    assert transparent.content("chat", "gen_ai.output.messages")[0]["finish_reason"] == "stop"
    assert transparent.one().attributes["agent_obs.cost.usd"] > 0


@pytest.mark.parametrize(
    ("arguments", "messages", "rest"),
    [
        ({"prompt": "Hi"}, HI, None),
        ({"messages": HI}, HI, None),
        ({"history": [{"role": "user", "content": "Hi"}], "seed": 1}, HI, {"seed": 1}),
        ({"question": "Hi"}, None, {"question": "Hi"}),
        ({"input": [1, 2]}, None, {"input": [1, 2]}),
        ({"staff": [{"role": "cook"}]}, None, {"staff": [{"role": "cook"}]}),
    ],
)
def test_what_is_no_message_is_shown_as_input(arguments, messages, rest, transparent):
    obs.model(lambda **kwargs: "Hello.")(**arguments)

    shown = transparent.one().attributes
    assert json.loads(shown.get("gen_ai.input.messages", "null")) == messages
    assert json.loads(shown.get("agent_obs.input", "null")) == rest
    assert shown["agent_obs.output"] == '"Hello."'


def test_embeddings_have_usage_and_no_messages(transparent):
    reply = {"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 8}}
    obs.model("text-embedding-3-small", operation="embeddings")(lambda input: reply)("Hi")

    attributes = transparent.one("embeddings text-embedding-3-small").attributes
    assert attributes["gen_ai.usage.input_tokens"] == 8
    assert attributes["agent_obs.input"] == '{"input":"Hi"}'


def test_inline_media_is_left_out_and_links_are_kept(transparent):
    data = "QUJD" * 10_000
    blocks = [
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}},
        {"inline_data": {"mime_type": "image/png", "data": data}},
        {"type": "input_image", "image_url": "https://example.com/a.png"},
    ]
    obs.model(lambda messages: None)([{"role": "user", "content": blocks}])

    [message] = transparent.content("chat", "gen_ai.input.messages")
    blob = {"type": "blob", "modality": "image", "mime_type": "image/png", "content": "…[cut]"}
    assert message["parts"][:3] == [blob] * 3
    assert message["parts"][3]["uri"] == "https://example.com/a.png"


def test_streamed_reasoning_and_several_choices_stay_apart(transparent):
    def chunk(index, finish=None, **delta):
        return {"choices": [{"index": index, "delta": delta, "finish_reason": finish}]}

    chunks = [chunk(1, content="B"), chunk(0, reasoning_content="Hm"), chunk(0, content="A")]
    list(answer(iter([*chunks, chunk(1, "length", content="b"), chunk(0, "stop")])))

    first, second = transparent.content("chat", "gen_ai.output.messages")
    assert [tuple(part.values()) for part in first["parts"]] == [("Hm", "reasoning"), ("A", "text")]
    assert (second["parts"][0]["content"], second["finish_reason"]) == ("Bb", "length")
    assert transparent.one().attributes["gen_ai.response.finish_reasons"] == ("stop", "length")


def test_a_response_that_reports_its_own_failure_is_an_error(summary):
    failed = {"object": "response", "status": "failed", "error": {"code": "server_error"}}
    answer(failed)
    list(answer(iter([{"type": "response.failed", "response": failed}])))

    assert [(span.status.status_code, span.attributes["error.type"]) for span in summary.spans] == [
        (StatusCode.ERROR, "server_error")
    ] * 2


@pytest.mark.parametrize("rule", ["mask", "hide", "preview"])
@pytest.mark.parametrize("field", ["prompt", "content"])
def test_a_rule_holds_under_the_arguments_name_and_the_messages(field, rule, transparent):
    obs.model(display={field: rule})(lambda prompt: None)("word " * 100 + "CANARY")
    assert b"CANARY" not in transparent.wire
    assert (b"word word" in transparent.wire) == (rule == "preview")


@pytest.mark.parametrize(
    "display",
    [{"prompt": "mask"}, {"prompt": "hide"}, {"prompt": "preview"}, {"content": "preview"}],
)
def test_a_rule_on_configure_holds_within_messages(display):
    recording = Recording(detail="transparent", display=display)
    obs.model(lambda prompt: None)("word " * 100 + "CANARY")
    # As a message, the argument would lose the name that its preview goes by.
    key = "agent_obs.input" if display == {"prompt": "preview"} else "gen_ai.input.messages"
    assert key in recording.one().attributes
    assert b"CANARY" not in recording.wire


@pytest.mark.parametrize(
    "value",
    [
        {"id": "CANARY", "model": "CANARY", "choices": ["a", "b"], "usage": "daily"},
        {"id": "CANARY", "type": "message", "candidates": [{"name": "CANARY"}]},
        None,
        object(),
        MagicMock(spec=["choices", "usage"]),
    ],
)
def test_an_unknown_reply_is_no_error_and_gives_nothing_to_the_summary(value, summary):
    assert answer(value) is value
    assert summary.one().attributes["agent_obs.outcome"] == "ok"
    assert summary.names == ["chat"]
    assert b"CANARY" not in summary.wire


def places(value):
    """Every container within a JSON value, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


ODD = st.sampled_from([None, True, -1, 2**70, 1.5, "", "\ud800", "text", [], [1], {}, {"a": [{}]}])


def test_no_field_of_the_wrong_type_causes_an_error(swallowed):
    recording = Recording(detail="transparent")

    @settings(max_examples=200)
    @given(st.sampled_from([*APIS, model_servers.bedrock]), st.booleans(), st.data())
    def run(api, streamed, data):
        value = copy.deepcopy(api(Turn("Hi", {"f": {}}), "some-model")[streamed])
        for _ in range(2):
            container, key = data.draw(st.sampled_from(list(places(value))))
            container[key] = copy.deepcopy(data.draw(ODD))
        history = [container for container, _ in places(value) if "role" in container][:3]
        result = obs.model(lambda messages: iter(value) if streamed else value)(history)
        assert (list(result) if streamed else result) == value

    run()
    assert len(recording.spans) >= 200
    assert recording.wire
    assert swallowed == []


@pytest.mark.parametrize("options", [{"name": ""}, {"provider": 3}, {"operation": ""}])
def test_misuse_raises_at_decoration(options):
    with pytest.raises(TypeError, match="must be a string"):
        obs.model(**options)
