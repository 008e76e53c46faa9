"""What counts as a call and as a check of it, alike on the spans above and in a trace read back."""

import contextlib
import random

import pytest
from opentelemetry import trace

import otel_agent_obs as obs
from tests.support import internals

CLAIM = {
    "agent_obs.check": "claim refund",
    "agent_obs.verdict": "not_observed",
    "agent_obs.reason": "claim_without_call",
}


def span(name, attributes):
    return trace.get_tracer("other").start_as_current_span(name, attributes=attributes)


def tool(name, outcome="ok", *, read_only=False):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    return span(name, attributes | {"agent_obs.outcome": outcome, "agent_obs.read_only": read_only})


def call(name, *, checked=False, **options):
    with tool(name, **options):
        if checked:
            observe()


def observe():
    obs.observe("c", read=lambda: 1, expect=1)


def counted(recording):
    """The run's counts, and the unchecked calls. The two ways of counting must agree."""
    prefix = "agent_obs.verdicts."
    attributes = recording.one("invoke_agent run").attributes
    counts = {k.removeprefix(prefix): v for k, v in attributes.items() if k.startswith(prefix)}
    [read] = internals.read_back(recording.spans)
    unchecked = [step.span.name for step in read.steps if step.unchecked]
    assert counts.pop("unchecked", 0) == len(unchecked)
    assert (read.lost_verdicts, read.lost_unchecked) == ({}, 0)
    return counts, unchecked


def test_a_finding_is_counted_and_checks_its_call_and_is_no_verdict(summary):
    @obs.tool
    @obs.check("order", read=lambda: "shipped", expect="cancelled", declined=lambda reply: reply)
    def cancel():
        return "It has shipped."

    with obs.agent("run"):
        cancel()
    assert counted(summary) == ({"declined": 1}, [])
    assert summary.names[0] == "declined order"
    assert not any("agent_obs.verdict" in span.attributes for span in summary.spans)


def test_a_read_only_tool_is_not_unchecked(summary):
    with obs.agent("run"), obs.tool("get_order", read_only=True):
        pass
    assert counted(summary) == ({}, [])


def test_a_claims_verdict_is_counted_and_checks_no_call(summary):
    with obs.agent("run"), tool("reply"), span("✗ not_observed claim refund", CLAIM):
        pass
    assert counted(summary) == ({"not_observed": 1}, ["reply"])
    assert "agent_obs.verdict" not in summary.one("reply").attributes


def test_a_checked_tool_inside_another_does_not_cover_its_sibling(summary):
    with obs.agent("run"), tool("batch"):
        call("refund", checked=True)
        call("notify")
    assert counted(summary) == ({"observed": 1}, ["notify"])


def test_a_tools_own_check_covers_the_tool_spans_directly_inside_it(summary):
    with obs.agent("run"), tool("refund"):
        call("tools/call get_order"), call("tools/call refund"), observe()
    assert counted(summary) == ({"observed": 1}, [])


@pytest.mark.parametrize("inner", [{"read_only": True}, {"outcome": "denied"}])
@pytest.mark.parametrize(("name", "unchecked"), [("refund", []), ("lookup", ["refund"])])
def test_an_inner_span_excuses_only_the_same_tool_from_a_check(summary, inner, name, unchecked):
    with obs.agent("run"), tool("refund"):
        call(name, **inner)
    assert counted(summary) == ({}, unchecked)


def test_a_write_inside_a_read_only_tool_is_unchecked(summary):
    with obs.agent("run"), tool("search", read_only=True):
        call("save")
    assert counted(summary) == ({}, ["save"])


def test_a_resumed_call_with_no_check_is_unchecked(summary, tmp_path):
    store = obs.Store(tmp_path / "store.db")

    @obs.tool
    @obs.Gate(guards=[lambda request: obs.Ask("sure?")], store=store)
    def pay():
        return "paid"

    with obs.agent("run"), contextlib.closing(store):
        with pytest.raises(obs.ApprovalPending) as pending:
            pay()
        store.decide(pending.value.id, approve=True, actor="on-call")
        with obs.resume(pending.value.carrier):
            pay()
    assert counted(summary) == ({}, ["execute_tool pay"])


def test_the_two_ways_of_counting_agree_on_any_nesting(summary):
    chance = random.Random(1)

    def work(depth):
        for _ in range(chance.randrange(3) if depth < 4 else 0):
            outcome = chance.choice(["ok", "ok", "ok", "paused", "denied"])
            inner = tool(chance.choice("ab"), outcome, read_only=chance.random() < 0.2)
            with span("step", {}) if chance.random() < 0.2 else inner:
                work(depth + 1)
                if chance.random() < 0.2:
                    observe()

    found = []
    for _ in range(150):
        with obs.agent("run"):
            work(0)
        found += counted(summary)[1]
        summary.clear()
    assert len(found) > 50
