"""`with_raw_response` and `with_streaming_response` give the usage that a plain call does."""

import asyncio
import contextlib
import functools
import inspect

import httpx
import pytest

import otel_agent_obs as obs
from tests.support.model_clients import ANTHROPIC, CHAT, RESPONSES, gemini_client
from tests.support.model_servers import Turn

apis = pytest.mark.parametrize("api", [CHAT, RESPONSES, ANTHROPIC], ids=lambda api: api.name)


def call(api, server, form, is_async=False, **arguments):
    *path, method = api.methods["whole"].split(".")
    create = functools.reduce(getattr, [*path, form, method], api.client(server, is_async))
    return obs.model(create)(**api.arguments, **arguments)


def assert_complete(recording, streamed):
    found = recording.one().attributes
    assert (found["agent_obs.outcome"], found["gen_ai.usage.input_tokens"]) == ("ok", 125)
    assert found["gen_ai.usage.output_tokens"] == 30
    assert found["agent_obs.cost.usd"] > 0
    assert found.get("gen_ai.request.stream", False) == streamed
    [message] = recording.content("chat", "gen_ai.output.messages")
    assert message["parts"] == [{"type": "text", "content": "It is on its way."}]
    recording.clear()


@apis
@pytest.mark.parametrize("streamed", [False, True])
def test_what_the_caller_parses_is_recorded(api, streamed, server, transparent):
    assert list(call(api, server, "with_raw_response", stream=streamed).parse())
    assert_complete(transparent, streamed)
    with call(api, server, "with_streaming_response", stream=streamed) as response:
        assert list(response.parse())
    assert_complete(transparent, streamed)


@apis
@pytest.mark.parametrize("streamed", [False, True])
def test_what_an_async_caller_parses_is_recorded(api, streamed, server, transparent):
    async def read(response):
        parsed = response.parse()
        parsed = await parsed if inspect.isawaitable(parsed) else parsed
        assert [chunk async for chunk in parsed] if streamed else parsed.id

    async def main():
        await read(await call(api, server, "with_raw_response", True, stream=streamed))
        assert_complete(transparent, streamed)
        async with call(api, server, "with_streaming_response", True, stream=streamed) as response:
            await read(response)
        assert_complete(transparent, streamed)

    asyncio.run(main())


@pytest.mark.parametrize("streamed", [False, True])
def test_a_body_that_is_only_passed_on_is_recorded(streamed, server, transparent):
    with call(CHAT, server, "with_streaming_response", stream=streamed) as response:
        assert b"usage" in b"".join(response.iter_bytes(7))
    assert_complete(transparent, streamed)


@pytest.mark.parametrize("streamed", [False, True])
def test_geminis_interactions_have_a_streaming_response_too(streamed, server, transparent):
    create = obs.model(gemini_client(server).interactions.with_streaming_response.create)
    with create(model="gemini-2.5-flash", input="Hi", stream=streamed) as response:
        assert list(response.parse())
    assert_complete(transparent, streamed)


def test_a_raw_reply_that_is_never_parsed_is_recorded(server, transparent):
    assert call(CHAT, server, "with_raw_response").status_code == 200
    assert_complete(transparent, False)


def test_a_response_of_httpx_itself_is_read(server, transparent):
    post = obs.model(
        lambda **body: httpx.post(server.url + "/completions", json=body, verify=False)
    )
    assert post(**CHAT.arguments).json()["id"]
    assert_complete(transparent, False)


def test_a_raw_stream_that_is_closed_early_is_cancelled(server, summary):
    stream = call(CHAT, server, "with_raw_response", stream=True).parse()
    stream.close()
    assert summary.one().attributes["agent_obs.outcome"] == "cancelled"


def test_a_raw_stream_that_breaks_is_an_error(server, summary):
    server.turns = [Turn("It is on its way.", breaks_after=3)]
    with pytest.raises(Exception, match=r"(?i)connection"):
        list(call(CHAT, server, "with_raw_response", stream=True).parse())
    assert summary.one().attributes["agent_obs.outcome"] == "error"


def test_a_manager_that_gives_no_stream_covers_the_callers_block(summary):
    @obs.model("m")
    @contextlib.contextmanager
    def session():
        yield "client"

    def use():
        with session():
            obs.current().set_usage(input_tokens=3)
            raise KeyError

    with obs.agent("run") as run:
        with pytest.raises(KeyError):
            use()
        assert obs.current() is run
    found = summary.one("chat").attributes
    assert (found["gen_ai.usage.input_tokens"], found["error.type"]) == (3, "KeyError")
