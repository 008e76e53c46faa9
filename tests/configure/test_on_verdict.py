"""Verdicts as scores: `configure(on_verdict=)`, and the conventions' evaluation event."""

import sys
import threading
import time

import pytest
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otel_agent_obs as obs
from tests.support import internals

EVENT = "gen_ai.evaluation.result"


def configured(on_verdict, **options):
    exporter = InMemorySpanExporter()
    obs.configure("shop", exporter=exporter, on_verdict=on_verdict, **options)

    def spans():
        assert obs.flush(30)
        return exporter.get_finished_spans()

    return spans


def observe(name="door"):
    return obs.observe(name, read=lambda: "open", expect="open")


def test_each_final_verdict_is_handed_on_with_its_ids_and_is_an_event(tmp_path):
    store, paid, seen = obs.Store(tmp_path / "agent.db"), [], []
    spans = configured(seen.append)

    @obs.tool
    @obs.check("paid", read=lambda: bool(paid), expect=True, within=600, store=store)
    def pay():
        return "accepted"

    @obs.tool
    @obs.check("order", read=lambda: "paid", expect="refunded", declined=lambda result: True)
    def refund():
        return "Too late."

    with obs.agent("support"):
        pay()
        refund()
        obs.check_reply("I have refunded your order.", actions=["refund"])
    paid.append(True)
    while not obs.recheck(store):
        time.sleep(0.1)

    by_id = {f"{span.context.span_id:016x}": span for span in spans()}
    assert [(by_id[v.span_id].name, by_id[v.call_span_id].name) for v in seen] == [
        ("✗ not_observed claim refund", "invoke_agent support"),
        ("✓ observed paid", "execute_tool pay"),
    ]
    assert {v.trace_id for v in seen} == {f"{s.context.trace_id:032x}" for s in by_id.values()}
    assert [id for id, span in by_id.items() if span.events] == [v.span_id for v in seen]


@pytest.mark.parametrize("detail", ["summary", "transparent"])
def test_the_event_has_no_content_and_the_span_no_key_that_hides_ours(detail):
    spans = configured([].append, detail=detail)
    obs.observe("plan", read=lambda: {"plan": "basic"}, expect=obs.has(plan="pro"), target="dana")
    obs.observe("plan", read=lambda: 1 / 0, expect="pro")

    wrong, unread = spans()
    assert [(event.name, event.attributes) for event in wrong.events] == [
        (
            EVENT,
            {
                "gen_ai.evaluation.name": "plan",
                "gen_ai.evaluation.score.label": "not_observed",
                "gen_ai.evaluation.score.value": 0.0,
                "gen_ai.evaluation.explanation": "expected_state_not_observed",
            },
        )
    ]
    assert "gen_ai.evaluation.score.value" not in unread.events[-1].attributes
    assert not [key for key in wrong.attributes if key.startswith("gen_ai.")]


def test_a_function_that_hangs_holds_up_nothing_and_its_queue_is_bounded(monkeypatch, caplog):
    internals.override(monkeypatch, waiting_verdicts=2)
    began, go_on, seen = threading.Event(), threading.Event(), []
    configured(lambda verdict: (began.set(), go_on.wait(), seen.append(verdict.check)))
    observe("a")
    assert began.wait(30)
    for name in "bcd":
        observe(name)

    assert obs.flush(0.05) is False
    go_on.set()
    assert obs.flush(30)
    assert seen == ["a", "b", "c"]
    assert "will miss some" in caplog.text


@pytest.mark.parametrize("fail", [lambda: {}["secret"], sys.exit])
def test_a_function_that_raises_is_logged_once_and_still_gets_the_rest(fail, caplog):
    seen = []
    spans = configured(lambda verdict: (seen.append(verdict), fail()))

    assert [observe().status, observe().status] == ["observed"] * 2
    assert len(spans()) == len(seen) == 2
    assert caplog.text.count("on_verdict raised") == 1
    assert "secret" not in caplog.text


def test_the_function_cannot_reach_the_agents_state_or_feed_itself():
    seen = []
    spans = configured(lambda verdict: (seen.append(verdict), observe()))
    obs.observe("order", read=lambda: {"status": "paid"}, expect=obs.has(status="paid"))
    spans()

    assert len(spans()) == 2
    assert [verdict.observed_state for verdict in seen] == [None]


def test_with_tracing_off_a_verdict_has_no_ids(monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    seen = []
    spans = configured(seen.append)
    observe()
    spans()

    assert [(verdict.trace_id, verdict.span_id) for verdict in seen] == [(None, None)]


def test_a_function_that_cannot_work_is_refused():
    async def later(verdict): ...

    for wrong in (later, "print", lambda verdict, trace_id: None):
        with pytest.raises(TypeError, match="on_verdict must"):
            configured(wrong)
