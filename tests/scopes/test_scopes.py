"""Scopes on functions, methods and coroutines, and as blocks."""

import asyncio
import functools
import inspect
import pickle
import typing

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor
from opentelemetry.trace import StatusCode

import otel_agent_obs as obs
from tests.support.internals import digest_of
from tests.support.recording import Recording


def function(a: int, b: "str" = "x", *, c: float = 1.0) -> int:
    """Doc."""
    return a


async def coroutine(a: int, b: "str" = "x") -> int:
    return a


def generator(a: int, b: "str" = "x") -> typing.Iterator[int]:
    yield a


async def async_generator(a: int, b: "str" = "x") -> typing.AsyncIterator[int]:
    yield a


@obs.tool
def decorated_generator():
    yield


@pytest.mark.parametrize("fn", [function, coroutine, generator, async_generator])
@pytest.mark.parametrize("scope", [obs.agent, obs.model, obs.tool, obs.activity("reason")])
def test_a_decorated_function_looks_as_it_did(scope, fn):
    questions = [
        inspect.signature,
        inspect.getdoc,
        inspect.iscoroutinefunction,
        inspect.isgeneratorfunction,
        inspect.isasyncgenfunction,
        typing.get_type_hints,
        lambda f: (f.__name__, f.__qualname__, f.__module__),
    ]
    assert [ask(scope(fn)) for ask in questions] == [ask(fn) for ask in questions]


def test_a_generator_function_pickles_by_name():
    assert pickle.loads(pickle.dumps(decorated_generator)) is decorated_generator


def test_calls_nest_and_the_ids_reach_every_span(summary):
    @obs.model(provider="scripted")
    async def ask(model):
        with trace.get_tracer("http").start_as_current_span("POST"):
            return "hello"

    @obs.tool(call_id=lambda query: f"call-{query}")
    def search(query):
        return []

    @obs.agent(conversation_id=lambda thread: thread, request_id="r1")
    async def support(thread):
        async with obs.activity("reason", "plan"):
            await ask("m1")
        search("q")

    asyncio.run(support("t1"))
    assert {s.name: getattr(summary.parent(s), "name", None) for s in summary.spans} == {
        "POST": "chat m1",
        "chat m1": "reason plan",
        "reason plan": "invoke_agent support",
        "execute_tool search": "invoke_agent support",
        "invoke_agent support": None,
    }
    keys = ("agent_obs.run.id", "gen_ai.conversation.id", "agent_obs.request.id")
    ((_, *ids),) = {tuple(s.attributes[key] for key in keys) for s in summary.spans}
    assert ids == ["t1", "r1"]
    assert summary.one("search").attributes["gen_ai.tool.call.id"] == "call-q"
    assert summary.one("chat").kind is trace.SpanKind.INTERNAL


def test_methods_of_every_kind_leave_self_and_cls_out(summary):
    class Shop:
        @obs.tool
        def method(self, a):
            return self

        @obs.tool
        def stream(self, a):
            yield self

        @obs.tool
        @classmethod
        def of_class(cls, a):
            return cls

        @obs.tool
        @staticmethod
        def static(a):
            return a

    shop = Shop()
    results = [shop.method(1), *shop.stream(1), shop.of_class(1), shop.static(1)]
    assert results == [shop, shop, Shop, 1]
    assert [s.attributes["agent_obs.input.digest"] for s in summary.spans] == [
        digest_of('{"a":1}')
    ] * 4


def test_partials_and_callable_objects_can_be_decorated(summary):
    class Search:
        async def __call__(self, query):
            return query

    assert obs.tool(functools.partial(function, 1))() == 1
    assert asyncio.run(obs.tool(Search())("q")) == "q"
    assert summary.names == ["execute_tool function", "execute_tool Search"]


def test_the_digest_is_of_the_arguments_by_name_with_defaults(summary):
    obs.tool(function)(1, c=2.5)
    obs.tool(lambda *rest, **more: "é")(1, 2, z=3)
    named, variadic = (span.attributes for span in summary.spans)
    assert named["agent_obs.input.digest"] == digest_of('{"a":1,"b":"x","c":2.5}')
    assert variadic["agent_obs.input.digest"] == digest_of('{"rest":[1,2],"z":3}')
    assert (variadic["agent_obs.output.digest"], variadic["agent_obs.output.bytes"]) == (
        digest_of('"é"'),
        4,
    )


def test_the_digest_is_of_what_was_passed(transparent):
    obs.tool(lambda items: items.append(2))([1])
    assert transparent.one().attributes["agent_obs.input.digest"] == digest_of('{"items":[1]}')
    assert transparent.content("", "gen_ai.tool.call.arguments") == {"items": [1]}


def test_attempt_counts_identical_calls_in_one_run(summary):
    @obs.tool(display={"card": "mask"}, ignore=["db"])
    def pay(amount, card, db=None):
        pass

    for _ in range(2):
        with obs.agent("run"):
            pay(1, "4111", db=1), pay(card="4111", amount=1, db=2), pay(2, "4111"), pay(1, "4222")
    assert [s.attributes["agent_obs.attempt"] for s in summary.all("pay")] == [1, 2, 1, 1] * 2


def test_a_block_takes_input_and_gives_a_handle(transparent):
    with obs.activity("retrieval", "docs", input={"query": "q"}) as handle:
        assert obs.current() is handle
        assert handle.span is trace.get_current_span()
        handle.set_output(["a"])
        handle.set_usage(input_tokens=3, output_tokens=0)
        handle.fail("empty_index")
    span = transparent.one("retrieval docs")
    assert span.status.status_code is StatusCode.ERROR
    assert {
        "agent_obs.input": '{"query":"q"}',
        "agent_obs.output": '["a"]',
        "gen_ai.usage.input_tokens": 3,
        "gen_ai.usage.output_tokens": 0,
        "error.type": "empty_index",
        "agent_obs.outcome": "error",
    }.items() <= span.attributes.items()


def test_one_scope_object_serves_overlapping_tasks(summary):
    scope = obs.activity("reason", "step")

    async def step(tokens, turns):
        async with scope as handle:
            for _ in range(turns):
                await asyncio.sleep(0)
            handle.set_usage(input_tokens=tokens)

    async def main():
        await asyncio.gather(step(1, 1), step(2, 3))

    asyncio.run(main())
    assert [s.attributes["gen_ai.usage.input_tokens"] for s in summary.spans] == [1, 2]


def test_handles_work_with_tracing_off_and_outside_any_scope():
    def use():
        handle = obs.current()
        handle.set_output(1), handle.set_usage(input_tokens=1), handle.fail("x")
        return handle.span.is_recording()

    assert (use(), obs.tool(use)()) == (False, False)


class Waiting(Exception):
    pass


class StillWaiting(Waiting):
    pass


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (ValueError("PAYLOAD"), "error"),
        (StopIteration(), "error"),
        (KeyboardInterrupt("PAYLOAD"), "cancelled"),
        (StillWaiting("PAYLOAD"), "paused"),
        (ExceptionGroup("tasks", [Waiting("PAYLOAD")]), "paused"),
        (ExceptionGroup("tasks", [Waiting(), ValueError()]), "error"),
    ],
)
def test_an_exception_sets_the_outcome_and_goes_on_unchanged(error, outcome):
    recording = Recording(detail="transparent", pauses=[Waiting])

    @obs.tool
    def fail():
        raise error

    with pytest.raises(type(error)) as caught:
        fail()
    assert caught.value is error
    span = recording.one()
    assert span.attributes["agent_obs.outcome"] == outcome
    if outcome == "error":
        assert not span.status.is_ok
        assert span.attributes["error.type"] == type(error).__name__
    else:
        assert span.status.is_ok
        assert b"PAYLOAD" not in recording.wire


def test_a_time_out_cancels(summary):
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(obs.tool(asyncio.sleep)(60), 0.05))
    assert summary.one().attributes["agent_obs.outcome"] == "cancelled"


def test_a_returned_error_is_an_error(summary):
    call = obs.tool(failed=lambda result: "error" in result)(lambda reply: reply)
    assert call({"error": "no"}) == {"error": "no"}
    call({})
    assert [s.attributes["agent_obs.outcome"] for s in summary.spans] == ["error", "ok"]
    assert [s.status.is_ok for s in summary.spans] == [False, True]


def test_a_callback_that_raises_is_logged_once_and_harms_nobody(summary, swallowed):
    call = obs.tool(failed=lambda r: r["x"], call_id=lambda a: a["y"])(lambda a: a)
    assert [call({}), call({})] == [{}, {}]
    assert len(summary.spans) == len(swallowed) == 2
    swallowed.clear()


def test_a_hosts_processor_that_raises_harms_nobody(summary, swallowed):
    class Broken(SpanProcessor):
        def on_start(self, span, parent_context=None):
            raise RuntimeError

    trace.get_tracer_provider().add_span_processor(Broken())
    assert obs.tool(function)(7) == 7
    assert swallowed
    swallowed.clear()


@pytest.mark.parametrize(("sampler", "encodings"), [("always_off", 0), ("always_on", 2)])
def test_a_span_that_is_not_sampled_does_no_payload_work(monkeypatch, sampler, encodings):
    touched = []

    class Value(tuple):
        def _asdict(self):
            touched.append(1)
            return {}

    monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)
    Recording(detail="transparent")
    obs.tool(lambda value: value)(Value())
    assert len(touched) == encodings


def test_state_change_reports_what_changed(transparent):
    class Cart:
        def __init__(self):
            self.items, self.total, self.note, self.paid = [{"qty": 1}], 5, "n", 0

    cart = Cart()
    with obs.state_change("cart", cart):
        cart.items[0]["qty"] = 2
        cart.items.append("pen")
        cart.paid = False
        del cart.note
    found = transparent.one("state cart").attributes
    assert found["agent_obs.state.changed_fields"] == 4
    assert found["agent_obs.state.before.digest"] != found["agent_obs.state.after.digest"]
    assert transparent.content("cart", "agent_obs.state.delta") == {
        "items": {"0": {"qty": {"before": 1, "after": 2}}, "1": {"after": "pen"}},
        "note": {"before": "n"},
        "paid": {"before": 0, "after": False},
    }


def test_state_change_takes_a_function_and_shows_no_change_as_none(summary):
    with obs.state_change("status", lambda: "PAID"):
        pass
    found = summary.one().attributes
    assert found["agent_obs.state.changed_fields"] == 0
    assert found["agent_obs.state.before.digest"] == found["agent_obs.state.after.digest"]
    assert b"PAID" not in summary.wire
