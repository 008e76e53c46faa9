"""`demo`: what it prints, and what it exports."""

import re

import pytest

from tests.support import internals
from tests.support.command import run, spawn
from tests.support.receivers import GrpcReceiver, HttpReceiver, attributes

VERDICTS = ["observed", "not_observed", "needs_evidence", "blocked"]


@pytest.fixture
def demo(monkeypatch):
    def demo(*arguments, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return run("demo", *arguments)

    return demo


def test_it_prints_one_trace_and_explains_each_verdict():
    result = spawn("demo")
    assert (result.code, result.err) == (0, "")
    assert "model is scripted" in result.out
    assert len(re.findall("^trace ", result.out, re.M)) == 1
    assert re.findall(r"└─ . (\w+) order_status", result.out) == VERDICTS
    assert re.findall(r"^. (\w+) +A-\d is (\w+)\. +\w", result.out, re.M) == list(
        zip(VERDICTS, ["refunded", "pending", "paid", "refunded"], strict=True)
    )
    assert result.out.count("✗ not_observed claim refund") == 2
    assert "It claims 2 refunds that were not observed." in result.out
    assert "└─ declined order_status" in result.out
    assert re.search(r"declined +A-5 is disputed\. +The tool said no", result.out)
    assert 'delivery: expected "shipped", read "refunded"' in result.out


@pytest.mark.parametrize("way", ["option", "variable", "gRPC"])
def test_it_exports_the_trace_that_it_prints(way, demo):
    with GrpcReceiver() if way == "gRPC" else HttpReceiver() as receiver:
        result = demo("--endpoint", receiver.endpoint) if way == "option" else demo(**receiver.env)
    assert (result.code, result.err) == (0, "")
    [trace_id] = {span.trace_id.hex() for span in receiver.spans}
    assert f"http://127.0.0.1:16686/trace/{trace_id}" in result.out
    assert f"· {len(receiver.spans)} spans ·" in result.out
    [root] = [attributes(span) for span in receiver.spans if not span.parent_span_id]
    assert [root[f"agent_obs.verdicts.{verdict}"] for verdict in VERDICTS] == [1, 3, 1, 1]


def test_the_variable_for_traces_is_used_as_it_stands(demo):
    with HttpReceiver(path="/intake") as receiver:
        result = demo(OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{receiver.endpoint}/intake")
    assert result.code == 0
    assert "invoke_agent support" in receiver.names


def test_a_failed_export_is_said_plainly(demo, monkeypatch, caplog):
    internals.override(monkeypatch, demo_export_wait=0.3)
    with HttpReceiver(path="/elsewhere") as receiver:
        result = demo("--endpoint", receiver.endpoint)
    assert result.code == 1
    assert "needs_evidence" in result.out
    assert "Exported" not in result.out
    assert "the trace was not exported" in result.err
    assert receiver.endpoint in caplog.text


def test_a_malformed_endpoint_is_refused(demo):
    result = demo("--endpoint", "ftp://")
    assert result.code == 2
    assert "http or https URL" in result.err


def test_it_says_so_when_tracing_is_switched_off(demo):
    result = demo(OTEL_TRACES_SAMPLER="always_off")
    assert result.code == 1
    assert "OTEL_TRACES_SAMPLER" in result.err
