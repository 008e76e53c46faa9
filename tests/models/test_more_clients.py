"""Bedrock Converse, Ollama, Gemini's interactions and LangChain, each through its real client."""

import asyncio
import functools

import boto3
import botocore.config
import ollama
import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI

import otel_agent_obs as obs
from tests.support import model_servers
from tests.support.model_clients import MESSAGES, QUESTION, gemini_client, openai_client
from tests.support.model_servers import Turn

CLAUDE = "anthropic.claude-sonnet-4-5-20250929-v1:0"
TURN = Turn("Смотрю 订单.", {"pay": {"card": "4111-1111"}, "notify": {}})


@functools.cache
def aws_session():
    # With keys and a region given, the client looks for neither.
    return boto3.Session("none", "none", region_name="us-east-1")


def bedrock_client(server):
    config = botocore.config.Config(retries={"total_max_attempts": 1}, defaults_mode="legacy")
    return aws_session().client("bedrock-runtime", endpoint_url=server.url, config=config)


def chat_model(server, **options):
    http = openai_client(server)._client
    ours = {"http_client": http, "http_async_client": openai_client(server, True)._client}
    url = server.url + "/v1"
    return ChatOpenAI(
        model="gpt-4o", base_url=url, api_key="none", max_retries=0, **ours, **options
    )


def bedrock(server, streamed, trace):
    client = bedrock_client(server)
    ask = {"modelId": CLAUDE, "messages": [{"role": "user", "content": [{"text": QUESTION}]}]}
    return (
        list(trace(client.converse_stream)(**ask)["stream"])
        if streamed
        else trace(client.converse)(**ask)
    )


def local(server, streamed, trace):
    chat = trace(ollama.Client(server.url, verify=False).chat)
    reply = chat("deepseek-r1", MESSAGES, stream=streamed)
    return list(reply) if streamed else reply


def local_async(server, streamed, trace):
    async def main():
        chat = trace(ollama.AsyncClient(server.url, verify=False).chat)
        reply = await chat(model="deepseek-r1", messages=MESSAGES, stream=streamed)
        return [chunk async for chunk in reply] if streamed else reply

    return asyncio.run(main())


def interactions(server, streamed, trace):
    create = trace(gemini_client(server).interactions.create)
    reply = create(model="gemini-2.5-flash", input=QUESTION, stream=streamed)
    return list(reply) if streamed else reply


def langchain(server, streamed, trace, **options):
    model = chat_model(server, **options)
    return list(trace(model.stream)(QUESTION)) if streamed else trace(model.invoke)(QUESTION)


def langchain_responses(server, streamed, trace):
    return langchain(server, streamed, trace, use_responses_api=True)


CLIENTS = {
    bedrock: (CLAUDE, "aws.bedrock", model_servers.bedrock),
    local: ("deepseek-r1", "ollama", model_servers.ollama),
    local_async: ("deepseek-r1", "ollama", model_servers.ollama),
    interactions: ("gemini-2.5-flash", "gcp.gemini", model_servers.gemini_interactions),
    langchain: ("gpt-4o", "openai", model_servers.openai_chat),
    langchain_responses: ("gpt-4o", "openai", model_servers.openai_responses),
}


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("ask", CLIENTS)
def test_usage_cost_and_messages_are_read(ask, streamed, server, transparent):
    server.turns = [TURN]
    ask(server, streamed, obs.model(display={"card": "mask"}))

    model, provider, _ = CLIENTS[ask]
    found = transparent.one(f"chat {model}").attributes
    assert (found["agent_obs.outcome"], found["gen_ai.provider.name"]) == ("ok", provider)
    assert (found["gen_ai.usage.input_tokens"], found["gen_ai.usage.output_tokens"]) == (125, 30)
    # A local model costs nothing, though a hosted one of its name does.
    hosted = provider != "ollama"
    assert found.get("gen_ai.usage.cache_read.input_tokens") == (100 if hosted else None)
    assert (found.get("agent_obs.cost.usd", 0) > 0) == hosted
    assert transparent.content("chat", "gen_ai.input.messages") == [
        {"role": "user", "parts": [{"type": "text", "content": QUESTION}]}
    ]
    [message] = transparent.content("chat", "gen_ai.output.messages")
    said, *calls = message["parts"]
    assert (said["content"], message["finish_reason"]) == (TURN.text, "tool_call")
    assert [(call["name"], call["arguments"]) for call in calls] == [
        ("pay", {"card": "***"}),
        ("notify", {}),
    ]
    assert b"4111" not in transparent.wire


@pytest.mark.parametrize("ask", [bedrock, local, interactions, langchain])
def test_a_failed_call_names_its_provider(ask, server, summary):
    server.turns = [Turn(status=400)]
    with pytest.raises(Exception, match=r"400|no"):
        ask(server, False, obs.model("private-name"))
    assert summary.one().attributes["gen_ai.provider.name"] == CLIENTS[ask][1]


@pytest.mark.parametrize("ask", [bedrock, local, interactions, langchain])
def test_a_stream_that_stops_short_is_an_error(ask, server, summary):
    model, _, api = CLIENTS[ask]
    server.turns = [Turn(canned=api(Turn("Your refund is on its way."), model)[1][:4])]
    ask(server, True, obs.model)
    assert summary.one().attributes["error.type"] == "incomplete_stream"


def test_a_langchain_model_that_never_gives_a_reason_is_no_error(transparent):
    model = GenericFakeChatModel(messages=iter(["On its way."]))
    list(obs.model(model.stream)("Hi"))
    assert transparent.one().attributes["agent_obs.outcome"] == "ok"
    [message] = transparent.content("chat", "gen_ai.output.messages")
    assert message["parts"] == [{"type": "text", "content": "On its way."}]


def test_ollamas_generate_is_read(server, transparent):
    generate = obs.model(ollama.Client(server.url, verify=False).generate)
    generate("llava", "What is it?", system="Be brief.", images=["QUJD" * 100])
    [message] = transparent.content("chat llava", "gen_ai.output.messages")
    assert message["parts"] == [{"type": "text", "content": "It is on its way."}]
    assert b"QUJD" not in transparent.wire


def kinds(recording):
    messages = recording.content("chat", "gen_ai.input.messages")
    return [(message["role"], *(part["type"] for part in message["parts"])) for message in messages]


def test_langchains_history_is_shown_in_each_of_its_forms(server, transparent):
    server.turns = [Turn(calls={"pay": {}})]
    model = chat_model(server)
    said = model.invoke("Hi")
    start = [SystemMessage("Be brief."), HumanMessage("Hi")]
    pairs = [("system", "Be brief."), ("human", "Hi")]
    for given in start, pairs, ChatPromptTemplate(pairs).invoke({}):
        obs.model(model.invoke)(given)
        assert kinds(transparent) == [("system", "text"), ("user", "text")]
        transparent.clear()
    obs.model(model.invoke)([said, ToolMessage("paid", tool_call_id="call-pay")])
    assert kinds(transparent) == [("assistant", "tool_call"), ("tool", "tool_call_response")]


@pytest.mark.parametrize("streamed", [False, True])
def test_a_prompt_routers_choice_is_the_model_and_sets_the_cost(streamed, server, summary):
    arn, chosen = "arn:aws:bedrock:us-east-1:123456789012:", "us.amazon.nova-pro-v1:0"
    reply, events = model_servers.bedrock(Turn("Hi."), chosen)
    trace = {"promptRouter": {"invokedModelId": f"{arn}inference-profile/{chosen}"}}
    reply["trace"] = events[-1]["metadata"]["trace"] = trace
    server.turns = [Turn(canned=events if streamed else reply), Turn("Hi.")]
    bedrock(server, streamed, obs.model(f"{arn}default-prompt-router/amazon.nova:1"))
    bedrock(server, streamed, obs.model(chosen))
    routed, direct = (span.attributes for span in summary.spans)
    assert routed["gen_ai.response.model"] == chosen
    assert routed["agent_obs.cost.usd"] == direct["agent_obs.cost.usd"] > 0


def test_bedrocks_cited_answer_is_text(server, transparent):
    reply, _ = model_servers.bedrock(Turn(), CLAUDE)
    cited = {"content": [{"text": "It takes "}, {"text": "5 days."}], "citations": [{"title": "A"}]}
    reply["output"]["message"]["content"] = [{"citationsContent": cited}]
    server.turns = [Turn(canned=reply)]
    bedrock(server, False, obs.model)
    [message] = transparent.content("chat", "gen_ai.output.messages")
    assert message["parts"] == [{"type": "text", "content": "It takes 5 days."}]


def test_bedrocks_history_is_shown(server, transparent):
    server.turns = [Turn(calls={"pay": {}})]
    converse = bedrock_client(server).converse
    image = {"image": {"format": "png", "source": {"bytes": b"png"}}}
    messages = [{"role": "user", "content": [{"text": "Hi"}, image]}]
    messages.append(converse(modelId=CLAUDE, messages=messages)["output"]["message"])
    result = {"toolResult": {"toolUseId": "call-pay", "content": [{"text": "paid"}]}}
    messages.append({"role": "user", "content": [result]})
    obs.model(converse)(modelId=CLAUDE, messages=messages, system=[{"text": "Be brief."}])

    expected = [
        ("user", "text", "blob"),
        ("assistant", "tool_call"),
        ("user", "tool_call_response"),
    ]
    assert kinds(transparent) == expected
    assert transparent.content("chat", "gen_ai.system_instructions")[0]["content"] == "Be brief."


def test_an_interactions_history_is_shown(server, transparent):
    server.turns = [TURN]
    create = gemini_client(server).interactions.create
    asked = {"type": "user_input", "content": [{"type": "text", "text": "Hi"}]}
    said = create(model="gemini-2.5-flash", input=[asked]).steps[:2]
    result = {"type": "function_result", "call_id": "call-pay", "result": "paid"}
    obs.model(create)(model="gemini-2.5-flash", input=[asked, *said, result])
    assert kinds(transparent) == [
        ("user", "text"),
        ("assistant", "text"),
        ("assistant", "tool_call"),
        ("tool", "tool_call_response"),
    ]
