"""Runs the framework, MCP and HTTP examples as a user would, and reads the OTLP that they send."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from tests.support import forks
from tests.support.receivers import HttpReceiver, attributes

EXAMPLES = Path(__file__).parents[2] / "examples"
# Each example that pauses, and the imports that would take most of every run.
PAUSING = {
    "langgraph_agent": ("langgraph.prebuilt", "openinference.instrumentation.langchain"),
    "pydantic_ai_agent": ("pydantic_ai.models.function",),
    "openai_agents_agent": ("agents.testing", "openinference.instrumentation.openai_agents"),
}
APOLOGY = "Reply: The refund of B-42 did not go through, so I opened a ticket."


@pytest.fixture
def receiver():
    with HttpReceiver() as receiver:
        yield receiver


@pytest.fixture
def run(receiver, tmp_path):
    def run(example, *arguments):
        done = forks.run(
            EXAMPLES / f"{example}.py",
            *arguments,
            env=os.environ | receiver.env | {"TMPDIR": str(tmp_path), "PYTHONUTF8": "1"},
            imports=PAUSING.get(example, ()),
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run


def is_tool(span):
    values = attributes(span).values()
    return "execute_tool" in values or "TOOL" in values


def services(receiver):
    return {attributes(resource)["service.name"] for resource in receiver.resources}


def checked_calls(receiver):
    """The two refunds' spans, after asserting all that every example promises."""
    by_id = {span.span_id: span for span in receiver.spans}
    assert len({span.trace_id for span in receiver.spans}) == 1
    roots = [span.name for span in receiver.spans if span.parent_span_id not in by_id]
    assert roots == ["invoke_agent support"]
    tools = [span for span in receiver.spans if is_tool(span)]
    assert not any(is_tool(by_id[tool.parent_span_id]) for tool in tools)
    assert sum("open_ticket" in tool.name for tool in tools) == 1
    assert b"B-42" not in receiver.raw

    observations = [span for span in receiver.spans if "agent_obs.check" in attributes(span)]
    observations.sort(key=lambda span: span.start_time_unix_nano)
    assert [span.name for span in observations] == [
        "✓ observed order_status",
        "? needs_evidence order_status",
    ]
    calls = [by_id[span.parent_span_id] for span in observations]
    assert all(is_tool(call) and "refund" in call.name for call in calls)
    assert [attributes(c)["agent_obs.verdict"] for c in calls] == ["observed", "needs_evidence"]
    return calls


def assert_one_run_without_errors(receiver):
    assert len({attributes(span)["agent_obs.run.id"] for span in receiver.spans}) == 1
    assert not [s.name for s in receiver.spans if s.status.code == Status.STATUS_CODE_ERROR]


@pytest.mark.parametrize("example", PAUSING)
def test_two_pauses_in_one_process_are_one_trace(run, receiver, example):
    printed = run(example)

    assert printed.count("Paused for approval.") == 2
    assert APOLOGY in printed
    assert "? needs_evidence order_status" in printed
    checked_calls(receiver)
    assert_one_run_without_errors(receiver)


@pytest.mark.parametrize("example", PAUSING)
def test_two_pauses_resumed_in_new_processes_are_one_trace(run, receiver, tmp_path, example):
    printed = [run(example, tmp_path) for _ in range(3)]

    assert ["Paused for approval." in text for text in printed] == [True, True, False]
    assert APOLOGY in printed[-1]
    checked_calls(receiver)
    assert_one_run_without_errors(receiver)


def test_the_mcp_verdict_is_on_the_servers_span(run, receiver):
    assert APOLOGY in run("mcp_client")

    assert [call.kind for call in checked_calls(receiver)] == [Span.SPAN_KIND_SERVER] * 2
    assert services(receiver) == {"mcp-client", "mcp-server"}


def test_a_trace_and_its_ids_cross_http(run, receiver):
    assert APOLOGY in run("two_processes")

    calls = checked_calls(receiver)
    assert_one_run_without_errors(receiver)
    assert services(receiver) == {"agent", "shop"}
    assert {attributes(call)["gen_ai.conversation.id"] for call in calls} == {"customer-7"}


def test_the_ceiling_crosses_http(run, receiver, monkeypatch):
    monkeypatch.setenv("OTEL_AGENT_OBS_DETAIL", "transparent")

    run("two_processes")

    checked_calls(receiver)


def test_the_story_follows_the_database(run, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db, db:
        db.execute("CREATE TABLE orders (id PRIMARY KEY, status, locked)")
        db.execute("INSERT INTO orders VALUES ('B-42', 'paid', 0)")

    printed = run("two_processes", tmp_path)

    assert "Reply: Both orders are refunded." in printed
    assert "needs_evidence" not in printed
