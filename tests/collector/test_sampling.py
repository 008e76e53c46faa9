"""Tail sampling, as configured in collector/, on the real binary."""

import contextvars
from contextlib import suppress

import pytest

import otel_agent_obs as obs
from tests.support import compose, jaeger

SERVICE = "sampled"
WHOLE = 4  # the agent, the model, the tool and the check


@pytest.fixture(scope="module")
def keeps_only_trouble():
    with compose.up("sampling", SAMPLING_WAIT="2s", SAMPLING_PERCENT="0") as server:
        yield server


@pytest.fixture
def server(keeps_only_trouble):
    obs.configure(SERVICE, endpoint=keeps_only_trouble.otlp_http)
    return keeps_only_trouble


def refund(leaves):
    order = {"status": "paid"}
    check = obs.check(
        "status",
        read=lambda: order["status"],
        expect="refunded",
        known={"paid", "pending", "refunded"},
    )
    with obs.tool("refund"), check:
        order["status"] = leaves


def run(leaves="refunded", *, model_fails=False):
    """One run of an agent. Gives its trace id."""
    with obs.agent("support") as agent:
        with suppress(TimeoutError), obs.model("scripted"):
            if model_fails:
                raise TimeoutError
        refund(leaves)
    return trace_id(agent)


def trace_id(scope):
    return f"{scope.span.get_span_context().trace_id:032x}"


def await_decisions(server):
    """Traces are decided in order of arrival, so all are once a later one has been kept whole."""
    assert obs.flush(30)
    last = run("pending")
    assert obs.flush(30)
    server.trace(last, spans=WHOLE)


def stored(server):
    """The sorted span names of each trace."""
    return {
        trace["traceID"]: sorted(span["operationName"] for span in trace["spans"])
        for trace in server.search(SERVICE)
    }


def test_troubled_runs_are_kept_whole_and_a_clean_one_is_dropped(server):
    clean = run()
    troubled = {
        run("pending"): "✗ not_observed status",
        run("paid"): "? needs_evidence status",
        run("no such state"): "⊘ blocked status",
        run(model_fails=True): "✓ observed status",
    }
    await_decisions(server)

    assert clean not in stored(server)
    for kept, verdict in troubled.items():
        server.trace(kept, spans=WHOLE)
        assert stored(server)[kept] == sorted(
            ["invoke_agent support", "chat scripted", "execute_tool refund", verdict]
        )


def test_a_verdict_after_the_decision_to_drop_still_arrives_with_the_spans_above_it(server):
    with obs.agent("slow") as agent:
        refund("refunded")
        contextvars.Context().run(await_decisions, server)  # outside this trace
        refund("paid")
    await_decisions(server)

    assert stored(server)[trace_id(agent)] == [
        "? needs_evidence status",
        "execute_tool refund",
        "invoke_agent slow",
    ]


def test_a_share_of_clean_runs_is_kept():
    with compose.up("sampling", SAMPLING_WAIT="1s", SAMPLING_PERCENT="25") as server:
        obs.configure(SERVICE, endpoint=server.otlp_http)
        clean = {run() for _ in range(400)}
        await_decisions(server)

        jaeger.wait_for(
            lambda: {len(names) for names in stored(server).values()} == {WHOLE}, "whole traces"
        )
        assert 50 < len(clean & set(stored(server))) < 150  # 100, give or take six deviations


def test_later_verdicts_arrive_though_their_trace_was_dropped(server, tmp_path):
    store, paid = obs.Store(tmp_path / "agent.db"), set()
    check = obs.check("paid", read=lambda n: n in paid, expect=True, within=0.001, store=store)
    pay = obs.tool("pay")(check(lambda n: None))
    with obs.agent("slow") as agent:
        refund("refunded")
        contextvars.Context().run(await_decisions, server)
        pay(1), pay(2)
    await_decisions(server)
    paid.add(1)
    assert len(obs.recheck(store)) == 2
    await_decisions(server)

    assert {"✓ observed paid", "✗ not_observed paid"} <= set(stored(server)[trace_id(agent)])
    assert "✓ observed status" not in stored(server)[trace_id(agent)]
