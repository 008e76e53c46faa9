"""Other libraries' spans count, and read, as what they are."""

import json
from pathlib import Path

import pytest

from tests.support.command import run, run_on, stats_of
from tests.support.trace_files import model, span

FOREIGN = Path(__file__).parents[1] / "projection" / "foreign"


def stats(library):
    return json.loads(run("stats", "--json", FOREIGN / f"{library}.jsonl").out)


@pytest.mark.parametrize("library", ["langfuse", "traceloop", "openinference", "openai-agents"])
def test_tool_spans_count_as_tools(library):
    tools = stats(library)["tools"]
    assert {name: (tool["calls"], tool["errors"]) for name, tool in tools.items()} == {
        "refund": (2, 1)
    }


def test_logfires_line_about_a_stream_is_no_second_call():
    figures = stats("logfire")
    assert (figures["model_calls"], figures["input_tokens"]) == (4, 3600)


def test_an_error_of_no_known_type_is_just_an_error():
    out = run("show", FOREIGN / "openai-agents.jsonl").out
    assert "_OTHER" not in out
    assert "error  unchecked" in out


@pytest.mark.parametrize(
    ("details", "cost"),
    [
        ('{"input": 0.25, "output": 0.5, "total": 1}', 1),
        ('{"input": 0.25, "output": 0.5}', 0.75),
        ('{"input": 0, "output": 0, "total": 0}', None),
        ("[1]", None),
    ],
)
def test_langfuses_cost_is_read(tmp_path, details, cost):
    held = {"langfuse.observation.type": "generation", "langfuse.observation.cost_details": details}
    assert stats_of(tmp_path, [span(1, None, None, held)])["cost_usd"] == cost


def test_logfires_templates_are_filled_even_without_content(tmp_path):
    assert "Chat Completion with 'gpt-4o-mini'" in run("show", FOREIGN / "logfire.jsonl").out
    held = {"logfire.span_type": "span", "gen_ai.request.model": "small"}
    summary = span(1, None, "Chat with {request_data[model]!r} took {duration:.2f}s", held)
    assert "Chat with small took …s" in run_on(tmp_path, [summary], "show").out


def test_a_cost_that_leaves_calls_out_says_so(tmp_path):
    spans = [span(1, None, None, model(1, 1, 0.5)), span(2, None, None, model(1, 1))]
    assert "at least $0.50" in run_on(tmp_path, spans, "show").out
