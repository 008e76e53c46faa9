"""Generators of both kinds behave as undecorated, and their spans end once."""

import asyncio
import gc

import pytest
from opentelemetry import trace

import otel_agent_obs as obs
from tests.support.internals import digest_of


@pytest.fixture(autouse=True)
def nothing_logged(caplog):
    yield
    assert [record.getMessage() for record in caplog.get_records("call")] == []


def current_name():
    return getattr(trace.get_current_span(), "name", None)


@obs.tool
def numbers():
    with trace.get_tracer("test").start_as_current_span("inside"):
        yield current_name()
        yield current_name()


@obs.tool
async def letters(ours=False):
    with (
        obs.activity("inside") if ours else trace.get_tracer("test").start_as_current_span("inside")
    ):
        try:
            yield current_name()
            await asyncio.sleep(0)
            yield current_name()
        finally:
            await asyncio.sleep(0)


def test_between_items_the_consumers_span_is_current(summary):
    async def consume():
        return [(item, current_name()) async for item in letters()]

    with obs.activity("reply", "x"):
        assert [(item, current_name()) for item in numbers()] == [("inside", "reply x")] * 2
        assert asyncio.run(consume()) == [("inside", "reply x")] * 2


def test_the_span_starts_at_the_first_read_under_the_span_of_the_call(summary):
    with obs.activity("route", "caller"):
        stream, _never_read = numbers(), numbers()
    with obs.activity("reply", "reader"):
        list(stream)
    span = summary.one("numbers")
    assert summary.parent(span).name == "route caller"
    assert span.start_time >= summary.one("reader").start_time


def test_an_async_generator_that_iterates_another_nests(summary):
    @obs.agent
    async def outer():
        async for item in letters():
            yield item

    async def consume():
        return [item async for item in outer()]

    assert len(asyncio.run(consume())) == 2
    inside, inner, whole = summary.spans
    assert (summary.parent(inside).name, summary.parent(inner).name) == (inner.name, whole.name)
    assert inside.end_time <= inner.end_time <= whole.end_time


def test_the_output_is_the_list_of_items(transparent):
    list(numbers())
    found = transparent.one("numbers").attributes
    assert found["gen_ai.tool.call.result"] == '["inside","inside"]'
    assert found["agent_obs.output.bytes"] == 19
    assert found["agent_obs.output.digest"] == digest_of('["inside","inside"]')


def test_a_long_output_keeps_its_start_and_marks_the_cut(transparent):
    assert sum(obs.tool("count")(lambda: (yield from range(20_000)))()) == sum(range(20_000))
    shown = transparent.content("count", "gen_ai.tool.call.result")
    assert shown[:3] == [0, 1, 2]
    assert "…[cut]" in shown


@pytest.mark.parametrize("how", ["closed", "dropped", "in a cycle"])
def test_a_generator_left_early_ends_once(summary, how):
    with obs.agent("run"):
        holder = [numbers()]
        next(holder[0])
        if how == "closed":
            holder[0].close()
        elif how == "in a cycle":
            holder.append(holder)
        del holder
        gc.collect()
        with obs.activity("reply", "next"):
            pass
    assert summary.one("numbers").attributes["agent_obs.outcome"] == "cancelled"
    assert summary.parent(summary.one("next")).name == "invoke_agent run"


@pytest.mark.parametrize("how", ["other task", "dropped", "in a cycle", "loop ends"])
def test_an_async_generator_left_early_ends_once(summary, how):
    kept = []

    @obs.agent
    async def run():
        # In a cycle the collector closes OpenTelemetry's own block first, decorated or not.
        holder = [letters(ours=how == "in a cycle")]
        await anext(holder[0])
        if how == "other task":
            await asyncio.ensure_future(holder[0].aclose())
        elif how == "in a cycle":
            holder.append(holder)
        elif how == "loop ends":
            kept.append(holder)
        del holder
        gc.collect()
        with obs.activity("reply", "next"):
            await asyncio.sleep(0.01)

    asyncio.run(run())
    assert summary.parent(summary.one("inside")).name == summary.one("letters").name
    assert summary.parent(summary.one("next")).name == "invoke_agent run"


def test_send_throw_and_the_return_value_pass_through(summary):
    @obs.tool
    def echo():
        try:
            yield (yield "ready")
        except KeyError:
            yield "caught"
        return "done"

    stream = echo()
    assert [next(stream), stream.send(5), stream.throw(KeyError())] == ["ready", 5, "caught"]
    with pytest.raises(StopIteration, match="done"):
        next(stream)
    assert summary.one().attributes["agent_obs.outcome"] == "ok"


def test_asend_and_athrow_pass_through(summary):
    @obs.tool
    async def echo():
        try:
            yield (yield "ready")
        except KeyError:
            yield "caught"

    async def main():
        stream = echo()
        seen = [await anext(stream), await stream.asend(5), await stream.athrow(KeyError())]
        with pytest.raises(ValueError, match="unhandled"):
            await stream.athrow(ValueError("unhandled"))
        return seen

    assert asyncio.run(main()) == ["ready", 5, "caught"]
    assert summary.one().attributes["error.type"] == "ValueError"


def test_cancelling_a_read_reaches_the_generator(summary):
    @obs.tool
    async def slow():
        await asyncio.sleep(60)
        yield

    async def main():
        await asyncio.wait_for(anext(slow()), 0.05)

    with pytest.raises(TimeoutError):
        asyncio.run(main())
    assert summary.one().attributes["agent_obs.outcome"] == "cancelled"


def test_wrong_arguments_are_refused_at_the_call():
    with pytest.raises(TypeError, match="numbers"):
        numbers(1)


def test_a_block_in_a_bare_generator_may_be_closed_from_another_task(summary):
    async def bare():
        with obs.activity("reply", "x"):
            yield

    async def main():
        stream = bare()
        await asyncio.ensure_future(anext(stream))
        await asyncio.ensure_future(stream.aclose())

    asyncio.run(main())
    assert summary.names == ["reply x"]
