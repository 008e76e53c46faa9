"""Work that a decorated function leaves to be done later still belongs to its call."""

import asyncio
import contextlib
import contextvars
import csv
import gc
import inspect
import io
import itertools
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import otel_agent_obs as obs
from tests.support.private_run import assert_within_run, async_body, body, lookup, private
from tests.support.recording import Recording


class Pages:
    def __init__(self):
        self.items = body()

    def __iter__(self):
        return self

    def __next__(self):
        return next(self.items)


LAZY = {
    "generator": body,
    "expression": lambda: (lookup(name) for name in ["CANARY"] * 2),
    "map": lambda: map(lookup, ["CANARY"] * 2),
    "chain": lambda: itertools.chain(body()),
    "own iterator": Pages,
    "a tool's generator": obs.tool("inner")(lambda: body()),
    "a model's stream": obs.model("m")(lambda: body()),
}


@pytest.mark.parametrize("make", LAZY.values(), ids=LAZY)
def test_what_an_agent_returns_is_read_within_its_run(transparent, make):
    stream = private(lambda: make())()
    assert next(stream) == "found"
    assert not trace.get_current_span().is_recording()
    assert list(stream) == ["found"]
    assert_within_run(transparent)


def test_a_stream_in_a_tuple_is_followed(transparent):
    sources, stream = private(lambda: (["a"], body()))()
    assert (sources, list(stream)) == (["a"], ["found"] * 2)
    assert_within_run(transparent)


def test_a_stream_in_a_dict_is_followed(transparent):
    answer = private(lambda: {"sources": [], "tokens": body()})()
    assert list(answer["tokens"]) == ["found"] * 2
    assert_within_run(transparent)


def test_a_scope_on_the_generator_takes_a_blocks_run_along(transparent):
    with private:
        stream = obs.activity("reply")(body)()
    assert list(stream) == ["found"] * 2
    assert b"CANARY" not in transparent.wire


def test_a_coroutine_may_return_an_async_generator_or_another_coroutine(transparent):
    async def inner():
        return async_body()

    @private
    async def route():
        return inner()

    async def main():
        return [item async for item in await (await route())]

    assert asyncio.run(main()) == ["found"] * 2
    assert_within_run(transparent)


def test_a_returned_generators_output_is_its_items(transparent):
    assert list(obs.tool("count")(lambda: (n for n in range(3)))()) == [0, 1, 2]
    assert transparent.content("count", "gen_ai.tool.call.result") == [0, 1, 2]


@pytest.mark.parametrize("leave", [lambda stream: stream.close(), lambda stream: None])
def test_the_clean_up_of_a_stream_left_early_is_within_the_run(transparent, leave):
    def tidy():
        try:
            yield
        finally:
            lookup("CANARY")

    stream = private(lambda: tidy())()
    next(stream)
    leave(stream)
    del stream
    assert_within_run(transparent, "cancelled")


def test_an_async_body_that_the_garbage_collector_finds_cleans_up_within_the_run(transparent):
    async def tidy(done):
        try:
            yield
        finally:
            lookup("CANARY")
            done.set()

    async def main():
        done = asyncio.Event()
        cycle = [private(lambda: tidy(done))()]
        await anext(cycle[0])
        cycle.append(cycle)
        del cycle
        gc.collect()
        await done.wait()

    asyncio.run(main())
    assert transparent.one("lookup").attributes["gen_ai.conversation.id"] == "c1"
    assert b"CANARY" not in transparent.wire


def test_an_error_in_the_body_is_the_agents(transparent):
    def failing():
        yield lookup("CANARY")
        raise KeyError("CANARY")

    with pytest.raises(KeyError):
        list(private(lambda: failing())())
    assert_within_run(transparent, "error")


def test_a_body_read_from_many_threads_keeps_its_nesting(summary):
    def steps():
        with obs.activity("reason", "think"):
            yield
            yield obs.tool("inside")(lambda: 1)()
        yield
        yield obs.tool("after")(lambda: 1)()

    stream = private(lambda: steps())()
    with ThreadPoolExecutor(1) as pool:
        for _ in range(5):
            pool.submit(contextvars.Context().run, next, stream, None).result()
    assert summary.parent(summary.one("inside")).name == "reason think"
    assert summary.parent(summary.one("after")).name == "invoke_agent chat"


def test_a_generator_that_has_begun_can_reset_its_context_variable(summary):
    variable = contextvars.ContextVar("user", default=None)

    def begun():
        token = variable.set("pat")
        yield
        yield variable.get()
        variable.reset(token)

    @private
    def route():
        next(stream := begun())
        return stream

    assert (list(route()), variable.get()) == (["pat"], None)


def test_results_that_hold_no_work_are_returned_as_they_are(summary):
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        for value in [iter([1]), io.StringIO("a"), db.execute("select 1"), (1, [2]), range(2)]:
            assert obs.agent("a")(lambda v: v)(value) is value
    rows = csv.DictReader(["a", "1"])
    assert obs.tool("t")(lambda: rows)() is rows
    assert [span.attributes["agent_obs.outcome"] for span in summary.spans] == ["ok"] * 6


def test_the_run_reaches_a_body_with_tracing_off():
    stream = private(lambda: (obs.inject()["baggage"] for _ in "a"))()
    assert "gen_ai.conversation.id=c1" in next(stream)


@contextlib.contextmanager
def session(name: str = "s"):
    lookup("CANARY")
    try:
        yield name
    except KeyError:
        pass
    finally:
        lookup("CANARY")


@contextlib.asynccontextmanager
async def async_session():
    with session() as name:
        yield name


@pytest.mark.parametrize("fn", [session, lambda: session()], ids=["above", "returned"])
def test_a_scope_on_a_context_manager_covers_the_callers_block(transparent, fn):
    with private(fn)() as name:
        lookup("CANARY")
        raise KeyError("handled by the manager")
    assert (name, len(transparent.all("lookup"))) == ("s", 3)
    assert_within_run(transparent)
    lookup("SHOWN")
    assert b"SHOWN" in transparent.wire


@pytest.mark.parametrize("fn", [async_session, lambda: async_session()], ids=["above", "returned"])
def test_a_scope_on_an_async_context_manager_sees_the_blocks_error(transparent, fn):
    async def main():
        async with private(fn)():
            raise ValueError(lookup("CANARY"))

    with pytest.raises(ValueError, match="found"):
        asyncio.run(main())
    assert_within_run(transparent, "error")


def test_a_covered_manager_keeps_its_signature_and_works_as_a_decorator(summary):
    covered = private(session)
    assert inspect.signature(covered) == inspect.signature(session)
    with pytest.raises(TypeError, match="session"):
        covered(wrong=1)
    twice = covered()(lambda: None)
    twice(), twice()
    assert [summary.parent(span).name for span in summary.all("lookup")] == 4 * [
        "invoke_agent chat"
    ]


def test_a_returned_manager_that_is_never_entered_ends_its_span(summary):
    private(lambda: session())()
    gc.collect()
    assert summary.one().attributes["agent_obs.outcome"] == "cancelled"


def test_a_span_begun_before_configure_stays_within_its_summary_only_run():
    trace.set_tracer_provider(TracerProvider())
    tracer = trace.get_tracer("other")
    with obs.agent("run", detail="summary"):
        early = tracer.start_span("early", attributes={"prompt": "CANARY"})
        recording = Recording(detail="transparent")
    below = trace.set_span_in_context(early)
    tracer.start_span("child", below, attributes={"prompt": "CANARY"}).end()
    early.end()
    tracer.start_span("later", attributes={"prompt": "SHOWN"}).end()
    assert len(recording.spans) == 4
    assert b"CANARY" not in recording.wire
    assert b"SHOWN" in recording.wire
