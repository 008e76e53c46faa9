"""A returned stream works as it did, and its span ends once, however it is left."""

import asyncio
import contextlib
import gc
import inspect
import io
import subprocess
import sys
import threading
import time
import tracemalloc
from collections.abc import AsyncIterator, Iterator

import anthropic
import openai
import pytest
from opentelemetry import trace
from opentelemetry.trace import StatusCode

import otel_agent_obs as obs
from tests.support import internals, model_servers
from tests.support.model_clients import ANTHROPIC, CHAT, RESPONSES, Way
from tests.support.model_servers import Turn

ANSWER = "It is on its way."
_, CHUNKS = model_servers.openai_chat(Turn(ANSWER), "gpt-4o")


@obs.model
def returning(stream):
    return stream


def outcome(recording):
    return recording.one("chat").attributes["agent_obs.outcome"]


def assert_complete(recording):
    attributes = recording.one("chat").attributes
    assert attributes["agent_obs.outcome"] == "ok"
    assert attributes["gen_ai.usage.output_tokens"] == 30
    assert attributes["gen_ai.response.time_to_first_chunk"] > 0
    [message] = recording.content("chat", "gen_ai.output.messages")
    assert message["parts"] == [{"type": "text", "content": ANSWER}]


def test_the_stream_keeps_its_type_and_attributes(server, summary):
    stream = Way(CHAT, "stream").call(server)

    assert isinstance(stream, openai.Stream)
    assert isinstance(stream, Iterator)
    assert not isinstance(stream, AsyncIterator)
    assert stream.response.status_code == 200
    assert "response" in dir(stream)
    assert repr(stream).startswith("<openai.Stream")
    stream.label = "mine"
    assert vars(stream)["label"] == "mine"
    assert not hasattr(stream, "aclose")
    with stream as entered:
        assert entered is stream
    assert stream.response.is_closed


HELPERS = [
    (ANTHROPIC, "get_final_message", lambda message: message.content[0].text),
    (ANTHROPIC, "get_final_text", str),
    (CHAT, "get_final_completion", lambda reply: reply.choices[0].message.content),
    (RESPONSES, "get_final_response", lambda reply: reply.output_text),
]


@pytest.mark.parametrize(("api", "helper", "text_of"), HELPERS, ids=[row[1] for row in HELPERS])
def test_helpers_that_read_the_stream_yield_usage(api, helper, text_of, server, transparent):
    with Way(api, "manager").call(server) as stream:
        assert text_of(getattr(stream, helper)()) == ANSWER
    assert_complete(transparent)
    transparent.clear()

    async def main():
        async with Way(api, "manager", is_async=True).call(server) as stream:
            return await getattr(stream, helper)()

    assert text_of(asyncio.run(main())) == ANSWER
    assert_complete(transparent)


def test_text_stream_yields_usage(server, transparent):
    with Way(ANTHROPIC, "manager").call(server) as stream:
        assert isinstance(stream, anthropic.MessageStream)
        assert next(stream.text_stream) + "".join(stream.text_stream) == ANSWER
        assert stream.get_final_message().usage.output_tokens == 30
    assert_complete(transparent)
    transparent.clear()

    async def main():
        async with Way(ANTHROPIC, "manager", is_async=True).call(server) as stream:
            return "".join([text async for text in stream.text_stream])

    assert asyncio.run(main()) == ANSWER
    assert_complete(transparent)


def test_the_span_stays_open_over_a_break_while_the_stream_is_held(server, transparent):
    stream = Way(CHAT, "stream").call(server)
    for _ in stream:
        break
    assert transparent.spans == []
    list(stream)
    assert_complete(transparent)


@pytest.mark.parametrize("how", ["close", "exit", "raise", "drop", "cycle"])
def test_a_stream_left_early_ends_once_as_cancelled(how, server, summary):
    with obs.agent("support"):
        stream = Way(ANTHROPIC, "stream").call(server)
        next(stream)
        if how == "close":
            stream.close()
            stream.close()
        elif how == "exit":
            with stream:
                pass
        elif how == "raise":
            with pytest.raises(KeyError), stream:
                raise KeyError("the reader's own")
        else:
            stream.itself = stream if how == "cycle" else None
            del stream
            if how == "cycle":
                gc.collect()
        assert summary.names == ["chat claude-sonnet-4-6"]
        with obs.tool("next"):
            pass

    span = summary.one("chat")
    assert (outcome(summary), span.status.status_code) == ("cancelled", StatusCode.UNSET)
    assert span.attributes["gen_ai.usage.input_tokens"] == 125
    assert summary.parent(summary.one("next")).name == "invoke_agent support"


def test_an_async_stream_closed_from_another_task_ends_once(server, summary):
    async def main():
        stream = await Way(CHAT, "stream", is_async=True).call(server)
        await anext(stream)
        assert inspect.iscoroutinefunction(stream.close)
        await asyncio.create_task(stream.close())
        assert stream.response.is_closed
        assert outcome(summary) == "cancelled"

    asyncio.run(main())
    assert len(summary.spans) == 1


def test_a_stream_closed_by_another_thread_during_a_read_ends_once(summary):
    reading, closed = threading.Event(), threading.Event()

    class Slow:
        close = staticmethod(closed.set)

        def __next__(self):
            reading.set()
            assert closed.wait(30)
            raise StopIteration

    stream = returning(Slow())
    reader = threading.Thread(target=next, args=(stream, None))
    reader.start()
    assert reading.wait(30)
    stream.close()
    reader.join()
    assert len(summary.spans) == 1


def test_leaving_after_the_model_has_finished_is_no_cancellation(server, transparent):
    for event in Way(RESPONSES, "stream").call(server):
        if event.type == "response.completed":
            break
    assert_complete(transparent)


def test_a_manager_that_is_never_entered_ends_its_span(server, summary):
    Way(ANTHROPIC, "manager").call(server)
    assert (outcome(summary), server.requests) == ("cancelled", [])


def test_a_read_that_times_out_is_cancelled(summary):
    async def stalled():
        yield CHUNKS[0]
        await asyncio.Event().wait()

    async def main():
        stream = returning(stalled())
        await anext(stream)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(stream), 0.01)
        assert outcome(summary) == "cancelled"

    asyncio.run(main())


def test_a_stream_still_open_at_exit_prints_nothing():
    program = f"""
import otel_agent_obs as obs
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
obs.configure("test", exporter=InMemorySpanExporter())
stream = obs.model(lambda: (chunk for chunk in {CHUNKS[-1:] * 2}))()
next(stream)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("leave", [list, lambda stream: stream.close(), lambda stream: None])
def test_the_span_is_current_only_while_the_stream_runs(leave, summary):
    def lazy():
        with obs.activity("retrieval"):
            yield from CHUNKS

    with obs.agent("support") as run:
        stream = returning(lazy())
        next(stream)
        assert trace.get_current_span() is run.span
        assert obs.current() is run
        leave(stream)
        del stream

    assert summary.parent(summary.one("retrieval")) is summary.one("chat")


def test_a_returned_generator_keeps_send_throw_and_its_return_value(summary):
    def echo():
        try:
            yield (yield "ready")
        except KeyError:
            yield "caught"
        return "done"

    stream = returning(echo())
    assert inspect.isgenerator(stream)
    assert [next(stream), stream.send("hi"), stream.throw(KeyError())] == ["ready", "hi", "caught"]
    with pytest.raises(StopIteration, match="done"):
        next(stream)
    assert outcome(summary) == "ok"


def test_a_returned_async_generator_keeps_asend_athrow_and_aclose(summary):
    async def echo():
        try:
            yield (yield "ready")
        except KeyError:
            yield "caught"

    async def main():
        stream = returning(echo())
        got = [await anext(stream), await stream.asend("hi"), await stream.athrow(KeyError())]
        await stream.aclose()
        assert (got, outcome(summary)) == (["ready", "hi", "caught"], "cancelled")

    asyncio.run(main())


def test_a_context_manager_of_the_users_own_is_followed(server, transparent):
    @obs.model
    @contextlib.contextmanager
    def ask():
        yield iter(CHUNKS)

    with ask() as stream:
        assert list(stream) == CHUNKS
    assert_complete(transparent)


def test_a_generator_function_may_yield_an_sdks_chunks(transparent):
    @obs.model
    async def inner():
        for chunk in CHUNKS:
            yield chunk

    @obs.agent
    async def outer():
        async for chunk in inner():
            yield chunk

    async def main():
        return [chunk async for chunk in outer()]

    assert asyncio.run(main()) == CHUNKS
    assert_complete(transparent)
    assert transparent.names == ["chat gpt-4o", "invoke_agent outer"]


def test_streamed_text_is_joined_before_it_is_masked(transparent):
    @obs.model(display={"card": "mask"})
    def streamed(card):
        yield from ["Paid with 41", "11-11", "11."]

    @obs.model(display={"card": "mask"})
    def whole(card):
        return "Paid with 4111-1111."

    list(streamed("4111-1111"))
    whole("4111-1111")
    first, second = (span.attributes for span in transparent.spans)
    assert first["agent_obs.output"] == second["agent_obs.output"] == '"Paid with ***."'
    assert first["agent_obs.output.digest"] == second["agent_obs.output.digest"]


def test_unknown_chunks_are_digested_but_not_shown(transparent):
    chunks = [{"arguments": '{"password": "hun'}, {"arguments": 'ter2"}'}, None, 3]
    assert list(returning(iter(chunks))) == chunks

    assert transparent.one().attributes["agent_obs.output.bytes"] > 50
    assert transparent.content("chat", "agent_obs.output") == ["…[cut]"]


@pytest.mark.parametrize("value", [[1], "text", io.BytesIO(b"audio"), threading.Lock()], ids=type)
def test_what_is_no_stream_is_returned_as_it_is(value, summary):
    assert returning(value) is value
    assert outcome(summary) == "ok"


def test_with_no_provider_the_stream_itself_is_returned():
    stream = iter(CHUNKS)
    assert returning(stream) is stream


def test_an_internal_error_spares_the_reader_and_withholds_content(
    transparent, swallowed, monkeypatch
):
    stream = returning(iter(CHUNKS))
    start = [next(stream), next(stream)]
    internals.override(monkeypatch, read_openai_chunk=lambda *_: 1 / 0)

    assert start + list(stream) == CHUNKS
    assert outcome(transparent) == "ok"
    assert b"It " not in transparent.wire
    assert len(swallowed) == 1
    swallowed.clear()


def test_memory_does_not_grow_with_the_streams_length(transparent):
    def chunks():
        for n in range(12_000):
            call = {"index": n, "id": f"call-{n}", "function": {"name": "f", "arguments": "{}"}}
            delta = {"content": f"{n:>40}", "tool_calls": [call]}
            yield {**CHUNKS[0], "choices": [{"index": 0, "delta": delta}]}
        yield CHUNKS[-1]

    held = {}
    tracemalloc.start()
    try:
        for n, _ in enumerate(returning(chunks())):
            if n in (2_000, 7_000, 11_999):
                held[n] = tracemalloc.get_traced_memory()[0]

    finally:
        tracemalloc.stop()

    # A leak shows in both halves. Coverage or another thread may allocate in one.
    assert min(held[7_000] - held[2_000], held[11_999] - held[7_000]) < 5_000
    attributes = transparent.one().attributes
    assert attributes["gen_ai.usage.output_tokens"] == 30
    assert attributes["agent_obs.cut"] == ("gen_ai.output.messages",)
    assert "agent_obs.output.digest" not in attributes


def test_a_dropped_streams_span_ends_at_its_last_chunk(summary):
    stream = returning(iter(CHUNKS))
    next(stream)
    time.sleep(0.2)
    dropped = time.time_ns()
    del stream
    assert summary.one().end_time < dropped
