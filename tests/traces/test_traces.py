"""Spans are put in order, and each token and verdict is counted once."""

import json
import random
import subprocess
import sys

import pytest
from opentelemetry import trace

from tests.support.command import environment, run_on, stats_of
from tests.support.trace_files import AGENT, TOOL, checked_call, model, span

OLD_KEYS = {"gen_ai.usage.prompt_tokens": "100", "gen_ai.usage.completion_tokens": "10"}
OPENINFERENCE = {"llm.token_count.prompt": 100, "llm.token_count.completion": 10}
LANGFUSE = {"langfuse.observation.usage_details": json.dumps({"input": 100, "output": 10})}
CALL = model(100, 10)

# Each span's parent and attributes, and the input tokens in all.
USAGE = {
    "old and new keys on one span": ([(None, CALL | OLD_KEYS)], 100),
    "old keys below new": ([(None, CALL), (1, OLD_KEYS)], 100),
    "a span in between": ([(None, CALL), (1, {}), (2, OPENINFERENCE)], 100),
    "Langfuse": ([(None, LANGFUSE)], 100),
    "equal calls side by side": ([(None, AGENT), (1, CALL), (1, CALL)], 200),
    "an agent that sums its calls": ([(None, model(200, 20) | AGENT), (1, CALL), (1, CALL)], 200),
    "a sum with a call missing": ([(None, model(200, 20) | AGENT), (1, CALL)], 200),
    "a wrapper that reports its last try": ([(None, CALL), (1, CALL), (1, CALL)], 200),
    "a model whose tool calls a model": ([(None, CALL), (1, TOOL), (2, CALL)], 200),
    "values that are no counts": ([(None, model("many", float("nan"))), (1, model(-5, -5))], 0),
}


@pytest.mark.parametrize("case", USAGE)
def test_usage_counts_once(tmp_path, case):
    shape, expected = USAGE[case]
    spans = [span(number, parent, None, held) for number, (parent, held) in enumerate(shape, 1)]
    stats = stats_of(tmp_path, spans)
    assert (stats["input_tokens"], stats["output_tokens"]) == (expected, expected // 10)


def test_cost_counts_once_and_an_unknown_price_is_not_zero(tmp_path):
    priced = model(100, 10, 0.25)
    stats = stats_of(tmp_path, [span(1, None, None, priced), span(2, 1, None, priced)])
    assert (stats["cost_usd"], stats["model_calls"]) == (0.25, 1)
    stats = stats_of(tmp_path, [span(1, None, None, CALL)])
    assert (stats["cost_usd"], stats["unpriced_model_calls"]) == (None, 1)


def test_a_tool_call_directly_inside_another_counts_once(tmp_path):
    outer = span(1, None, "refund", {"openinference.span.kind": "TOOL"})
    stats = stats_of(tmp_path, [outer, *checked_call(2, 1, "observed")])
    assert (stats["tool_calls"], stats["checked_tool_calls"]) == (1, 1)
    assert sum(stats["verdicts"].values()) == 1


def test_evidence_from_other_code_is_an_observation(tmp_path):
    evidence = {"agent_obs.verdict": "blocked", "agent_obs.snapshot.state": "odd"}
    spans = [
        span(1, None, "click", TOOL | {"agent_obs.verdict": "blocked"}),
        span(2, 1, "⊘ blocked read page", evidence),
    ]
    [(check, counts)] = stats_of(tmp_path, spans)["verdicts_by_check"].items()
    assert (check, counts["blocked"]) == ("read page", 1)


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_copies_of_a_span_the_fuller_is_kept(tmp_path, order):
    copies = [span(1), span(1, attributes=CALL)][::order]
    assert stats_of(tmp_path, copies)["input_tokens"] == 100


def test_a_span_whose_parent_is_missing_is_shown_and_marked(tmp_path):
    out = run_on(tmp_path, [span(1), span(3, 2), span(4, 3)], "show").out
    assert out.splitlines()[1:] == [
        "span 1      5.0 ms",
        "span 3      5.0 ms  (parent not found)",
        "└─ span 4   5.0 ms",
    ]


def test_a_cycle_is_cut_once_and_keeps_what_hangs_from_it(tmp_path):
    stats = stats_of(tmp_path, [span(1, 3), span(2, 3), span(3, 2), span(4, 4)])
    assert (stats["spans"], stats["spans_with_unknown_parent"]) == (4, 2)


@pytest.mark.parametrize("seed", range(20))
def test_any_parents_in_any_order_show_each_span_once(tmp_path, seed):
    chance = random.Random(seed)
    spans = [span(n, chance.randrange(35), start=chance.randrange(3)) for n in range(1, 31)]
    shown = run_on(tmp_path, spans, "show").out
    numbers = [int(line.split("span ")[1].split()[0]) for line in shown.splitlines()[1:]]
    assert sorted(numbers) == list(range(1, 31))
    assert run_on(tmp_path, chance.sample(spans * 2, 60), "show").out == shown


def test_a_chain_5000_deep_is_read_by_every_command(tmp_path):
    chain = [span(n, n - 1) for n in range(1, 5000)] + checked_call(5000, 4999, "blocked")
    last = run_on(tmp_path, chain, "show").out.splitlines()[-1]
    assert last.lstrip().startswith("[depth 5000] ⊘ blocked")
    assert len(last) < 200
    assert stats_of(tmp_path, chain)["spans"] == 5001
    assert run_on(tmp_path, chain, "check").code == 1
    assert run_on(tmp_path, chain, "report", "-o", tmp_path / "page.html").code == 0


def test_the_sdks_own_spans_give_verdicts_and_a_plain_tree(agent_trace):
    tracer = trace.get_tracer("test")
    call, observation = checked_call(1, None, "not_observed")
    with tracer.start_as_current_span(call["name"], attributes=call["attributes"]):
        tracer.start_span(observation["name"], attributes=observation["attributes"]).end()

    assert [(v.status, v.check, v.reason) for v in agent_trace.verdicts] == [
        ("not_observed", "order_status", "expected_state_not_observed")
    ]
    _, _, verdict = agent_trace.tree().splitlines()
    assert verdict.startswith("└─ ✗ not_observed order_status")
    assert "expected_state_not_observed" in verdict


def test_reading_does_not_import_rich():
    program = "import sys, otel_agent_obs._traces; print('rich' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


PROGRAM = """
import sys
import otel_agent_obs as obs

obs.configure("shop", file=sys.argv[1])
orders = {"A": "paid", "B": "paid"}

@obs.tool
@obs.check("order_status", read=lambda order: orders[order], expect="refunded")
def refund(order):
    orders["A"] = "refunded"

with obs.agent("support"):
    with obs.model("scripted") as call:
        call.set_usage(input_tokens=7, output_tokens=3)
    with obs.activity("route"), obs.state_change("orders", orders):
        refund("A")
        with obs.tool("refund"):
            refund("B")
    with obs.tool("notify"):
        pass
"""


def test_a_file_that_the_library_wrote_is_understood_in_full(tmp_path):
    path = tmp_path / "run.jsonl"
    subprocess.run([sys.executable, "-c", PROGRAM, path], env=environment(), check=True)
    stats = stats_of(tmp_path, path.read_bytes())
    assert stats["verdicts_by_check"] == {
        "order_status": {"observed": 1, "needs_evidence": 1, "not_observed": 0, "blocked": 0}
    }
    assert (stats["spans"], stats["spans_of_unknown_kind"], stats["input_tokens"]) == (10, 0, 7)
    assert (stats["tool_calls"], stats["checked_tool_calls"]) == (3, 2)
    assert "missing" not in run_on(tmp_path, path.read_bytes(), "check").out
