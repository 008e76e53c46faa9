"""From a running agent, through collector/, to what a person sees in Jaeger."""

import json
import re
import subprocess
import sys
from urllib.parse import urlencode

import pytest

import otel_agent_obs as obs
from tests.support import compose, jaeger_ui

SERVICE = "support-demo"
REASONS = {
    "observed": "expected_state_observed",
    "not_observed": "expected_state_not_observed",
    "needs_evidence": "snapshot_not_advanced",
    "blocked": "effect_unknown_requires_stop_or_escalation",
}


@pytest.fixture(scope="module")
def server():
    with compose.up() as server:
        yield server


@pytest.fixture(scope="module")
def page(server):
    with jaeger_ui.opened(server) as page:
        yield page


@pytest.fixture(scope="module")
def demo(server):
    """The demo's trace as Jaeger has it, fetched by the id that the demo prints."""
    command = [sys.executable, "-m", "otel_agent_obs", "demo", "--endpoint", server.otlp_http]
    printed = subprocess.check_output(command, text=True)
    return server.trace(re.search(r"/trace/(\w{32})", printed)[1], spans=15)


def tags(span):
    return {tag["key"]: tag["value"] for tag in span["tags"]}


def test_each_verdict_hangs_under_the_call_that_it_judges(demo):
    by_id = {span["spanID"]: span for span in demo["spans"]}
    checks = [span for span in demo["spans"] if tags(span).get("agent_obs.check") == "order_status"]
    observations = [span for span in checks if "agent_obs.verdict" in tags(span)]

    assert len(observations) == 4
    for observation in observations:
        call = by_id[observation["references"][0]["spanID"]]
        assert call["operationName"] == "execute_tool refund"
        assert tags(call)["agent_obs.verdict"] == tags(observation)["agent_obs.verdict"]


def test_jaeger_has_no_warning_about_the_trace(demo):
    assert [span["warnings"] for span in demo["spans"]] == [None] * 15


@pytest.mark.parametrize(("verdict", "reason"), REASONS.items())
def test_a_search_by_verdict_and_reason_finds_the_trace(server, demo, verdict, reason):
    found = server.search(SERVICE, {"agent_obs.verdict": verdict, "agent_obs.reason": reason})

    assert [trace["traceID"] for trace in found] == [demo["traceID"]]


def test_a_search_for_a_reason_that_did_not_occur_finds_nothing(server, demo):
    assert server.search(SERVICE, {"agent_obs.reason": "target_mismatch"}) == []


def test_a_search_in_the_ui_leads_to_a_graph_of_the_calls_and_all_four_verdicts(page, demo):
    query = {"service": SERVICE, "tags": json.dumps({"agent_obs.verdict": "needs_evidence"})}
    page.goto(f"/search?{urlencode(query)}")
    page.get_by_text("invoke_agent support").click()

    assert set(jaeger_ui.graph(page)) == {
        "invoke_agent support",
        "chat scripted-model",
        "execute_tool refund",
        "✓ observed order_status",
        "✗ not_observed order_status",
        "? needs_evidence order_status",
        "⊘ blocked order_status",
        "declined order_status",
        "✗ not_observed claim refund",
    }


def test_a_denied_call_can_be_told_from_an_allowed_one_in_the_graph(server, page):
    def limit(request):
        return obs.Deny("over the limit") if request.arguments["amount"] > 100 else None

    @obs.tool
    @obs.Gate(guards=[limit], otherwise=str)
    def pay(amount):
        return "ok"

    obs.configure("payments", endpoint=server.otlp_http)
    with obs.agent("cashier") as run:
        pay(5)
        pay(500)
    assert obs.flush(30)
    trace_id = f"{run.span.get_span_context().trace_id:032x}"
    server.trace(trace_id, spans=4)
    page.goto(f"/trace/{trace_id}")

    assert set(jaeger_ui.graph(page)) == {"invoke_agent cashier", "execute_tool pay", "denied pay"}
