"""`configure(metrics=True)`, over the real OTLP wire."""

import asyncio
import contextlib
import json
import subprocess
import sys
import threading
import time

import pytest
from opentelemetry import metrics
from opentelemetry.metrics import _internal
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.util._once import Once

import otel_agent_obs as obs
from tests.support import internals
from tests.support.metrics import MetricsReceiver
from tests.support.receivers import HttpReceiver, Reply

VERDICTS = "agent_obs.verdicts"


@pytest.fixture
def receiver(monkeypatch):
    with MetricsReceiver() as receiver:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.endpoint)
        yield receiver
        obs.shutdown(30)


@pytest.fixture
def points(receiver):
    obs.configure("shop", exporter=InMemorySpanExporter(), metrics=True)

    def points(name):
        assert obs.flush(30)
        return receiver.points(name)

    return points


def stuck(**options):
    return obs.check("order", read=lambda: "paid", expect="refunded", **options)


def observe():
    obs.observe("door", read=lambda: "open", expect="open")


@pytest.fixture(autouse=True)
def _ended_before_the_receiver(receiver):
    """Or the SDK's exporter would go on retrying, and log its failure during a later test."""
    yield
    obs.shutdown(30)
    for thread in threading.enumerate():
        if thread.name == "otel_agent_obs.metrics":
            thread.join(60)


def refuse():
    raise PermissionError


def time_out():
    raise TimeoutError


def test_a_verdict_is_counted_with_its_reason_and_its_calls_outcome(points, receiver):
    refund = obs.tool("refund")(stuck()(lambda: "done"))
    refund()
    refund()

    labels = {"check": "order", "verdict": "needs_evidence", "reason": "snapshot_not_advanced"}
    assert points(VERDICTS) == [(labels | {"outcome": "ok"}, 2)]
    assert receiver.resources[-1]["service.name"] == "shop"


@pytest.mark.parametrize(
    ("tool", "check", "action", "outcomes"),
    [
        ({}, {"otherwise": "raise"}, lambda: "done", ["ok"]),
        ({"failed": lambda result: result == "no"}, {}, lambda: "no", ["error"]),
        ({}, {"otherwise": "raise"}, lambda: obs.current().fail("too_late"), ["error"]),
        ({}, {"no_effect": PermissionError}, refuse, ["error"]),
        ({}, {}, time_out, ["error"]),
        ({}, {"declined": PermissionError}, refuse, []),
    ],
    ids=["unverified", "failed", "fail", "no_effect", "raised", "declined"],
)
def test_only_a_call_that_said_done_is_ok(points, tool, check, action, outcomes):
    with contextlib.suppress(obs.Unverified, OSError):
        obs.tool("refund", **tool)(stuck(**check)(action))()

    assert [labels["outcome"] for labels, _ in points(VERDICTS)] == outcomes


def test_a_cancelled_call_and_a_state_that_was_met_already_are_told_apart(points):
    @stuck()
    async def refund():
        raise asyncio.CancelledError

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(refund())
    obs.check("paid", read=lambda: "paid", expect="paid")(lambda: None)()

    found = {labels["check"]: labels for labels, _ in points(VERDICTS)}
    assert (found["order"]["outcome"], found["paid"]["already_met"]) == ("cancelled", True)


def test_each_write_that_ran_is_counted_once_by_what_came_of_it(points):
    def met(**options):
        return obs.check("door", read=iter(["shut", "open"]).__next__, expect="open", **options)

    def no():
        return "no"

    obs.tool("proved")(met()(no))()
    obs.tool("half")(met()(met(sure=False)(no)))()
    obs.tool("refused")(stuck(declined=lambda result: result == "no")(no))()
    obs.tool("dropped")(stuck()(no))()
    obs.tool("bare")(no)()
    obs.tool("read", read_only=True)(no)()
    obs.tool("no")(obs.choose(lambda: obs.READ_ONLY)(no))()
    obs.tool("denied")(obs.Gate(guards=[lambda request: obs.Deny("no")], otherwise=str)(no))()
    obs.ToolChecks({"named": met()}).call("named", {}, lambda *_: obs.tool("named")(no)())
    observe()

    counted = {p["gen_ai.tool.name"]: (p["result"], n) for p, n in points("agent_obs.writes")}
    assert counted == {
        "proved": ("observed", 1),
        "half": ("changed", 1),
        "refused": ("declined", 1),
        "dropped": ("alarm", 1),
        "bare": ("unchecked", 1),
        "named": ("observed", 1),
        "door": ("observed", 1),
    }


def test_a_claim_is_counted(points):
    with obs.agent("support"):
        obs.check_reply("I have refunded your order.", actions=["refund"])

    ((labels, count),) = points(VERDICTS)
    assert (labels["check"], labels["reason"], count) == ("claim refund", "claim_without_call", 1)


def test_an_awaited_verdict_is_in_the_backlog_until_it_is_counted(points, tmp_path):
    store, paid = obs.Store(tmp_path / "agent.db"), []

    @obs.check("paid", read=lambda: bool(paid), expect=True, within=600, store=store)
    def pay():
        return "accepted"

    def here(name):
        return [value for labels, value in points(name) if str(tmp_path) in labels["store"]]

    pay()
    assert (points(VERDICTS), here("agent_obs.awaited_verdicts")) == ([], [1])
    assert 0 < here("agent_obs.awaited_verdicts.age")[0] < 600
    paid.append(True)
    while not obs.recheck(store):
        time.sleep(0.1)

    assert [(labels["verdict"], count) for labels, count in points(VERDICTS)] == [("observed", 1)]
    assert points("agent_obs.writes") == [({"gen_ai.tool.name": "paid", "result": "awaited"}, 1)]
    assert here("agent_obs.awaited_verdicts") == here("agent_obs.awaited_verdicts.age") == [0]


def test_a_gates_decisions_and_unsettled_calls_are_counted(points, tmp_path):
    store = obs.Store(tmp_path / "agent.db")
    pay = obs.Gate(store=store, guards=[obs.no_blind_retry])(time_out)
    for error in (TimeoutError, obs.Denied):
        with pytest.raises(error):
            pay()

    tool = {"gen_ai.tool.name": "time_out"}
    assert points("agent_obs.gate.decisions") == [
        (tool | {"gate.decision": "allowed"}, 1),
        (tool | {"gate.decision": "denied", "gate.decided_by": "no_blind_retry"}, 1),
    ]
    unsettled = ({"store": str(tmp_path / "agent.db")}, 1)
    assert unsettled in points("agent_obs.unsettled_calls")
    store.close()
    assert unsettled not in points("agent_obs.unsettled_calls")


def test_a_broken_store_costs_no_other_metric(points, tmp_path, caplog):
    store = obs.Store(tmp_path / "agent.db")
    (tmp_path / "agent.db").unlink()
    observe()

    assert len(points(VERDICTS)) == 1
    assert "lack a store" in caplog.text
    store.close()


def test_dropped_spans_are_counted_by_cause_and_only_once(receiver, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", receiver.endpoint + "/v1/metrics")
    with HttpReceiver() as traces:
        for _ in range(2):
            traces.replies.append(Reply(rejected=1))
            obs.configure("shop", endpoint=traces.endpoint, metrics=True)
            observe()
            obs.shutdown(30)

    assert receiver.points("agent_obs.spans.dropped") == [({"cause": "rejected"}, 1)] * 2


def test_metrics_follow_the_traces_url_and_headers(monkeypatch):
    with MetricsReceiver(path="/otlp/v1/metrics") as receiver:
        url = receiver.endpoint + "/otlp/v1/traces"
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "x-key=abc")
        obs.configure("shop", exporter=InMemorySpanExporter(), metrics=True)
        with obs.model("gpt-4o") as call:
            call.set_usage(input_tokens=7)
        assert obs.shutdown(30)

    assert receiver.headers[-1]["x-key"] == "abc"
    assert receiver.points("gen_ai.client.inference.usage.input_tokens")[0][1] == 7


def test_a_file_gets_them_among_its_spans(tmp_path):
    obs.configure("shop", file=tmp_path / "traces.jsonl", metrics=True)
    observe()
    assert obs.shutdown(30)

    lines = (tmp_path / "traces.jsonl").read_text("utf-8").splitlines()
    assert [list(json.loads(line)) for line in lines] == [["resourceSpans"], ["resourceMetrics"]]


@pytest.mark.parametrize("variable", [None, "OTEL_SDK_DISABLED=true", "OTEL_METRICS_EXPORTER=none"])
def test_none_are_sent_when_they_are_off(receiver, monkeypatch, variable):
    if variable:
        monkeypatch.setenv(*variable.split("="))
    obs.configure("shop", exporter=InMemorySpanExporter(), metrics=variable is not None)
    observe()
    assert obs.shutdown(30)

    assert receiver.attempts == 0


def test_a_hosts_provider_stays_and_gets_them_once(receiver, monkeypatch):
    monkeypatch.setattr(_internal, "_METER_PROVIDER", None)
    monkeypatch.setattr(_internal, "_METER_PROVIDER_SET_ONCE", Once())
    reader = InMemoryMetricReader()
    metrics.set_meter_provider(MeterProvider([reader], shutdown_on_exit=False))
    obs.configure("shop", exporter=InMemorySpanExporter(), metrics=True)
    observe()
    assert obs.shutdown(30)

    assert VERDICTS in reader.get_metrics_data().to_json()
    assert receiver.attempts == 0


def test_a_stalled_backend_holds_up_no_shutdown(receiver, points):
    receiver.stall()
    observe()

    assert obs.shutdown(0.2) is False
    receiver.recover()


def test_each_forked_worker_counts_from_zero_and_reports_at_exit(receiver, tmp_path):
    program = """
import multiprocessing, otel_agent_obs as obs
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
obs.configure("shop", exporter=InMemorySpanExporter(), metrics=True, on_verdict=print)
def observe():
    obs.observe("door", read=lambda: "open", expect="open")
observe(), observe(), obs.flush(30)
worker = multiprocessing.get_context("fork").Process(target=observe)
worker.start(), worker.join(), observe()
"""
    done = subprocess.run([sys.executable, "-uc", program], capture_output=True, text=True)

    assert sorted(count for _, count in receiver.points(VERDICTS)) == [1, 3], done.stderr
    assert len(done.stdout.splitlines()) == 4


def test_a_stopping_server_sends_them_as_its_last_run_ends(points, receiver, monkeypatch):
    internals.override(monkeypatch, server_is_stopping=lambda: True, exit_wait=60)
    with obs.agent("support"):
        observe()

    assert len(receiver.points(VERDICTS)) == 1


def test_bad_settings_are_refused(monkeypatch):
    with pytest.raises(TypeError, match="metrics must be True or False"):
        obs.configure(metrics="no")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", "collector:4318")
    with pytest.raises(ValueError, match="OTEL_EXPORTER_OTLP_METRICS_ENDPOINT must be an http"):
        obs.configure(exporter=InMemorySpanExporter(), metrics=True)


def test_deltas_are_sent_if_asked_for_and_outlast_a_short_outage(receiver, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "delta")
    receiver.replies.append(Reply(503))
    obs.configure("s", exporter=InMemorySpanExporter(), metrics=True)
    for _ in range(2):
        obs.observe("c", read=lambda: 1, expect=1)
        assert obs.flush(30)
    assert len(receiver.requests) == 2
    assert [count for _, count in receiver.points("agent_obs.verdicts")] == [1]
