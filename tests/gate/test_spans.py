import time

import pytest
from opentelemetry import trace
from opentelemetry.trace import StatusCode

import otel_agent_obs as obs
from tests.support.recording import Recording


def asks(request):
    return obs.Ask("PRIVATE reason")


def too_much(request):
    return obs.Deny(f"PRIVATE: {request.arguments['card']} is over its limit.")


def test_an_allowed_call_carries_its_id_and_not_the_gates_digest(summary, store):
    obs.tool("pay")(obs.Gate(store=store)(lambda n: n))(1)
    span = summary.one()
    call = store.call(span.attributes["agent_obs.gate.call_id"])
    assert span.attributes["agent_obs.gate.decision"] == "allowed"
    assert f"{span.context.trace_id:032x}-{span.context.span_id:016x}" in call.traceparent
    assert call.digest.encode() not in summary.wire


@pytest.mark.parametrize("otherwise", ["raise", str])
def test_a_denial_has_a_span_that_says_so_by_name(summary, otherwise):
    @obs.tool(failed=lambda result: True)
    @obs.Gate(guards=[too_much], otherwise=otherwise)
    def pay(card):
        pass

    try:
        pay("4111")
    except obs.Denied:
        assert otherwise == "raise"
    denial, tool = summary.spans
    assert (denial.name, summary.parent(denial).name) == ("denied pay", "execute_tool pay")
    for span in denial, tool:
        assert span.attributes["agent_obs.outcome"] == "denied"
        assert span.attributes["agent_obs.gate.decided_by"] == "too_much"
        assert span.status.status_code != StatusCode.ERROR
    assert b"PRIVATE" not in summary.wire


def test_a_denial_that_is_handled_does_not_mark_the_agent_denied(summary):
    obs.agent("a")(obs.Gate(guards=[too_much], otherwise=str)(lambda card: None))("4111")
    assert summary.one("invoke_agent").attributes["agent_obs.outcome"] == "ok"


def test_a_denial_below_a_framework_span_does_not_mark_the_tool_above_that(summary):
    with obs.tool("delegate"), trace.get_tracer("framework").start_as_current_span("their tool"):
        obs.Gate(guards=[too_much], otherwise=str)(lambda card: None)("4111")
    assert summary.one("delegate").attributes["agent_obs.outcome"] == "ok"


def test_a_reason_is_shown_in_the_transparent_view_with_masks_applied(transparent):
    @obs.tool(display={"card": "mask"})
    @obs.Gate(guards=[too_much])
    def pay(card):
        pass

    with pytest.raises(obs.Denied):
        pay("4111111111111111")
    reason = transparent.one("denied").attributes["agent_obs.gate.reason"]
    assert reason == "PRIVATE: *** is over its limit."
    assert b"4111111111111111" not in transparent.wire


def test_a_central_mask_covers_a_reason_with_no_tool_span_above():
    recording = Recording(detail="transparent", display={"card": "mask"})
    obs.Gate(guards=[too_much], otherwise=str)(lambda card: None)("4111111111111111")
    assert b"over its limit" in recording.wire
    assert b"4111111111111111" not in recording.wire


@pytest.mark.parametrize("detail", ["summary", "transparent"])
def test_the_approver_waits_inside_a_span(gated, detail):
    recording = Recording(detail=detail)

    def approver(request):
        with obs.activity("chat_message"):
            time.sleep(0.02)
        return obs.Decision(True, "PRIVATE actor")

    @obs.tool("pay")
    @gated(obs.Gate(guards=[asks], approver=approver))
    def pay():
        pass

    pay()
    wait = recording.parent(recording.one("chat_message"))
    assert (wait.name, recording.parent(wait).name) == ("approval_wait pay", "execute_tool pay")
    assert wait.attributes["agent_obs.approval.decision"] == "approved"
    assert wait.attributes["agent_obs.approval.wait_seconds"] >= 0.02
    shown = [wait.attributes.get(f"agent_obs.{key}") for key in ("approval.actor", "gate.reason")]
    assert shown == ([None, None] if detail == "summary" else ["PRIVATE actor", "PRIVATE reason"])


@pytest.mark.parametrize("resumed", [True, False])
def test_a_saved_approval_continues_the_first_trace_or_links_to_it(summary, store, resumed):
    @obs.tool
    @obs.Gate(guards=[asks], store=store, scope=lambda r: "ann", otherwise=lambda pending: pending)
    def pay():
        pass

    pending = pay()
    asked, first = summary.spans
    assert [span.attributes["agent_obs.outcome"] for span in (asked, first)] == ["paused"] * 2
    assert first.attributes["agent_obs.gate.decision"] == "pending"
    summary.clear()
    time.sleep(0.05)
    store.decide(pending.id, approve=True, actor="operator")
    with obs.resume(pending.carrier if resumed else {}):
        pay()

    decided, second = summary.spans
    assert decided.attributes["agent_obs.approval.id"] == pending.id
    assert decided.attributes["agent_obs.approval.decision"] == "approved"
    assert decided.attributes["agent_obs.approval.wait_seconds"] >= 0.04
    assert (second.context.trace_id == first.context.trace_id) == resumed
    links = [link.context.span_id for link in second.links]
    assert links == ([] if resumed else [first.context.span_id])


def test_a_failed_audit_after_the_call_is_marked(summary):
    gate = obs.Gate(auditors=[lambda request: None if request.phase == "allowed" else 1 / 0])
    obs.tool(gate(lambda: None))()
    assert summary.one().attributes["agent_obs.gate.audit_degraded"] is True
    assert summary.one().attributes["agent_obs.outcome"] == "ok"


def test_the_decision_lands_on_a_framework_span_that_is_not_current():
    recording = Recording(current_span=lambda: theirs)
    theirs = trace.get_tracer("framework").start_span("their tool")
    obs.Gate(guards=[too_much], otherwise=str)(lambda card: None)("4111")
    theirs.end()
    parent = recording.parent(recording.one("denied"))
    assert (parent.name, parent.attributes["agent_obs.gate.decision"]) == ("their tool", "denied")


def test_the_gate_decides_when_the_span_is_not_sampled(monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    recording = Recording()
    with pytest.raises(obs.Denied):
        obs.tool(obs.Gate(guards=[too_much])(lambda card: None))("4111")
    assert recording.spans == []


def test_what_a_gate_ignores_stays_out_of_its_checks_target():
    @obs.Gate(ignore=["dsn"])
    @obs.check("row", read=lambda key, dsn: 1, expect=1)
    def write(key, dsn):
        pass

    with obs.agent("run"):
        write("k", "postgres://secret")
        assert [verdict.target for verdict in obs.verdicts()] == ["row/k"]
