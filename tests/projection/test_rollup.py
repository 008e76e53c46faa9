"""Verdicts on the call, counts above it, and evidence that other code put on a span."""

import gc
import weakref

import pytest
from opentelemetry import trace

import otel_agent_obs as obs
from tests.support.recording import Recording

STATES = {"observed": 1, "not_observed": 2, "blocked": 3}


def observe(status):
    obs.observe("c", read=lambda: STATES[status], expect=1, known=[1, 2])


def span(name, **attributes):
    return trace.get_tracer("other").start_as_current_span(name, attributes=attributes)


def counts(span):
    prefix = "agent_obs.verdicts."
    return {k.removeprefix(prefix): v for k, v in span.attributes.items() if k.startswith(prefix)}


@pytest.mark.parametrize(
    ("statuses", "worst"),
    [
        (["observed", "needs_evidence", "observed"], "needs_evidence"),
        (["not_observed", "needs_evidence"], "not_observed"),
        (["not_observed", "blocked", "observed"], "blocked"),
    ],
)
def test_any_parent_gets_the_worst_verdict_and_keeps_its_status(summary, statuses, worst):
    with span("framework tool"):
        for status in statuses:
            observe(status)
    call = summary.one("framework")
    assert call.attributes["agent_obs.verdict"] == worst
    reason = summary.one(f" {worst} c").attributes["agent_obs.reason"]
    assert call.attributes["agent_obs.reason"] == reason
    assert call.status.is_ok


def test_an_agent_span_gets_counts_and_no_verdict(summary):
    with obs.agent("ours"), span("theirs") as theirs:
        observe("observed")
        theirs.set_attribute("openinference.span.kind", "AGENT")
    for agent in summary.spans[1:]:
        assert "agent_obs.verdict" not in agent.attributes
        assert counts(agent) == {"observed": 1}


def test_every_ancestor_counts_each_observation_and_unchecked_call_once(summary):
    with obs.agent("run"):
        with obs.activity("reason", "round"):
            with obs.tool("checked"):
                observe("observed"), observe("blocked")
            with obs.tool("plain"):
                pass
        with obs.tool("deep"), obs.activity("memory", "write"):
            observe("observed")
    assert counts(summary.one("round")) == {"observed": 1, "blocked": 1, "unchecked": 1}
    assert counts(summary.one("run")) == {"observed": 2, "blocked": 1, "unchecked": 1}


@pytest.mark.parametrize("checked", [True, False])
def test_a_tool_call_directly_inside_another_counts_once(summary, checked):
    with obs.agent("run"), span("framework") as outer:
        with obs.tool("inner"):
            if checked:
                observe("observed")
        outer.set_attribute("openinference.span.kind", "TOOL")
    assert counts(summary.one("run")) == {"observed" if checked else "unchecked": 1}


def test_a_paused_call_is_not_unchecked():
    recording = Recording(pauses=[InterruptedError])
    framework_tool = span("tool", **{"gen_ai.operation.name": "execute_tool"})
    check = obs.check("c", read=lambda: 1, expect=2)
    with obs.agent("run"), pytest.raises(InterruptedError), framework_tool, check:
        raise InterruptedError
    assert counts(recording.one("run")) == {}


@pytest.mark.parametrize("middle_is", ["still open", "ended first", "dropped"])
def test_counts_pass_a_span_that_does_not_end_in_order(summary, middle_is):
    with obs.agent("run"):
        middle = trace.get_tracer("other").start_span("middle")
        if middle_is == "ended first":
            middle.end()
        with trace.use_span(middle), obs.tool("t"):
            observe("observed")
        if middle_is == "dropped":
            del middle
            gc.collect()
    assert counts(summary.one("run")) == {"observed": 1}


def test_a_span_that_never_ends_is_let_go(transparent):
    with obs.agent("run"):
        stream = trace.get_tracer("other").start_span("never ends")
        with trace.use_span(stream), obs.tool("t", input="x") as handle:
            references = [weakref.ref(stream), weakref.ref(handle.span)]
        del stream, handle
        gc.collect()
        assert [reference() for reference in references] == [None, None]


EVIDENCE = {
    "agent_obs.action.correlation_id": "c1",
    "agent_obs.action.target": "order/CANARY",
    "agent_obs.action.expected_state": "refunded",
    "agent_obs.contract.known_states": ["paid", "refunded"],
    "agent_obs.snapshot.observed_at": "2026-01-01T00:00:00Z",
    "agent_obs.snapshot.source": "api",
    "agent_obs.snapshot.correlation_id": "c1",
    "agent_obs.snapshot.target": "order/CANARY",
    "agent_obs.snapshot.state": "refunded",
    "agent_obs.snapshot.evidence_status": "observed",
    "agent_obs.snapshot.freshness": "fresh",
    "agent_obs.snapshot.fingerprint": "CANARY-2",
}
PREVIOUS = {
    "agent_obs.previous.correlation_id": "c1",
    "agent_obs.previous.target": "order/CANARY",
    "agent_obs.previous.fingerprint": "CANARY-2",
}


@pytest.mark.parametrize(
    ("changes", "name", "reason"),
    [
        ({}, "✓ observed", "expected_state_observed"),
        ({"agent_obs.snapshot.state": "paid"}, "✗ not_observed", "expected_state_not_observed"),
        ({"agent_obs.snapshot.state": "CANARY"}, "⊘ blocked", "unrecognized_observed_state"),
        ({"agent_obs.snapshot.source": ""}, "? needs_evidence", "snapshot_fields_missing"),
        ({"agent_obs.action.target": ""}, "? needs_evidence", "snapshot_fields_missing"),
        (PREVIOUS, "? needs_evidence", "snapshot_not_advanced"),
    ],
)
def test_other_codes_evidence_is_assessed_and_follows_the_view(summary, changes, name, reason):
    with obs.agent("run"), obs.tool("refund"), span("read order", **EVIDENCE | changes):
        pass
    assessed, call, run = summary.spans
    assert assessed.name == f"{name} read order"
    assert assessed.attributes["agent_obs.reason"] == call.attributes["agent_obs.reason"] == reason
    assert assessed.attributes["agent_obs.action.expected_state"] == "refunded"
    assert assessed.status.is_ok == (name != "⊘ blocked")
    assert counts(run) == {name[2:]: 1}
    assert b"CANARY" not in summary.wire


def test_other_codes_own_verdict_stands(summary):
    with obs.agent("run"), span("read order", **EVIDENCE, **{"agent_obs.verdict": "blocked"}):
        pass
    assert summary.names[0] == "read order"
    assert counts(summary.one("run")) == {"blocked": 1}
