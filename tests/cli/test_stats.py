"""`stats`, as JSON and as tables."""

import json

from tests.support.command import run_on, stats_of
from tests.support.trace_files import AGENT, TOOL, checked_call, model, otlp, refund_run, span

COUNTS = {"observed": 1, "needs_evidence": 1, "not_observed": 0, "blocked": 0}
NO_WRITES = dict.fromkeys(["observed", "alarms", "awaited", "declined", "changed", "unchecked"], 0)
FIVE_MS = {"median": 5.0, "p95": 5.0, "max": 5.0}
SPANS = [*refund_run(), span(9, 8), span(10, 1, None, model(5, 1))]
FINDINGS_AND_FAILURES = {
    "read_only_calls": {},
    "awaited_verdicts": 0,
    "findings": {"declined": 0, "changed": 0},
    "findings_by_check": {},
    "failures_by_check": {
        "order_status": {"reasons": {"snapshot_not_advanced": 1}, "mismatched_fields": {}}
    },
}


def test_json_has_every_figure(tmp_path):
    stats = stats_of(tmp_path, SPANS)
    del stats["bytes_per_run"]
    assert {key: stats.pop(key) for key in FINDINGS_AND_FAILURES} == FINDINGS_AND_FAILURES
    assert next(iter(stats)) == "observed_share"
    assert stats == {
        "observed_share": 1 / 3,
        "write_results": NO_WRITES | {"observed": 1, "alarms": 1, "unchecked": 1},
        "traces": 1,
        "runs": 1,
        "spans": 9,
        "spans_with_unknown_parent": 1,
        "spans_of_unknown_kind": 1,
        "model_calls": 2,
        "input_tokens": 1205,
        "output_tokens": 31,
        "cost_usd": 0.002,
        "unpriced_model_calls": 1,
        "tool_calls": 3,
        "writes": 3,
        "checked_tool_calls": 2,
        "checked_share": 2 / 3,
        "verdicts": COUNTS,
        "verdicts_by_check": {"order_status": COUNTS},
        "tools": {
            "notify": {
                "observed_share": 0,
                "write_results": NO_WRITES | {"unchecked": 1},
                "calls": 1,
                "checked": 0,
                "errors": 1,
                "latency_ms": FIVE_MS,
            },
            "refund": {
                "observed_share": 0.5,
                "write_results": NO_WRITES | {"observed": 1, "alarms": 1},
                "calls": 2,
                "checked": 2,
                "errors": 0,
                "latency_ms": FIVE_MS,
            },
        },
    }


def test_the_tables_say_the_same(tmp_path):
    shown = [" ".join(line.split()) for line in run_on(tmp_path, SPANS, "stats").out.splitlines()]
    assert shown[:4] == [
        "observed writes alarms declined changed unchecked",
        "all writes 33.3% 3 1 0 0 1",
        "notify 0% 1 0 0 0 1",
        "refund 50% 2 1 0 0 0",
    ]
    assert {
        "Spans 9 (1 with no known parent, 1 of no known kind)",
        "Tool calls 3, 2 checked",
        "Tokens 1,205 in / 31 out",
        "Cost $0.002000, and 1 call with no known price",
        "Check ✓ observed ? needs_evidence ✗ not_observed ⊘ blocked",
        "order_status 1 1 0 0",
        "refund 2 2 0 5.0 ms 5.0 ms 5.0 ms",
    } <= set(shown)


def test_tokens_that_no_span_reports_are_not_shown_as_zero(tmp_path):
    shown = run_on(tmp_path, [span(1, None, "execute_tool search", TOOL)], "stats").out
    assert "Tokens not known" in " ".join(shown.split())


def test_latency_percentiles_are_by_nearest_rank(tmp_path):
    calls = [span(n, None, "execute_tool search", TOOL, length=n) for n in range(1, 101)]
    latency = stats_of(tmp_path, calls)["tools"]["search"]["latency_ms"]
    assert latency == {"median": 50, "p95": 95, "max": 100}


def test_bytes_are_counted_for_each_outermost_agent(tmp_path):
    spans = [span(1), span(2, 1, "a", AGENT), span(3, 1, "a", AGENT), span(4, 3, "a", AGENT)]
    stats = stats_of(tmp_path, spans)
    size = len('["a",{"gen_ai.operation.name":"invoke_agent"},[]]')
    assert stats["runs"] == 2
    assert stats["bytes_per_run"] == {"median": size, "p95": 2 * size, "max": 2 * size}


def test_the_share_of_checked_calls_is_a_share_of_writes(tmp_path):
    read = TOOL | {"agent_obs.read_only": True}
    spans = [*refund_run(), *(span(n, 1, "execute_tool get", read) for n in (8, 9))]
    assert stats_of(tmp_path, spans)["checked_share"] == 2 / 3
    assert "5, 2 read-only; of 3 writes, 2 checked" in run_on(tmp_path, spans, "stats").out


def test_a_call_that_was_paused_or_denied_is_no_write(tmp_path):
    paused, denied = (TOOL | {"agent_obs.outcome": outcome} for outcome in ("paused", "denied"))
    spans = [
        span(1, None, "execute_tool refund", paused),
        *checked_call(2, 1, "observed"),
        span(4, None, "execute_tool refund", denied),
    ]
    shown = run_on(tmp_path, spans, "stats").out
    assert "3, 2 paused or denied; of 1 write, 1 checked" in shown


def groups(tmp_path, content, attribute):
    return json.loads(run_on(tmp_path, content, "stats", "--json", "--by", attribute).out)["groups"]


def test_runs_are_split_by_the_agents_own_resource(tmp_path):
    parts = [
        otlp([span(1)], resource={"service.version": "gateway"}),
        otlp(
            [span(2, 1, None, AGENT), span(3, 2, None, model(5, 1))],
            resource={"service.version": "1"},
        ),
        otlp([span(4, 1, None, AGENT)], resource={"service.version": "2"}),
        otlp([span(5, 4, None, model(7, 1))], resource={"service.version": "backend"}),
    ]
    found = groups(tmp_path, json.dumps(parts), "service.version")
    assert {value: each["input_tokens"] for value, each in found.items()} == {"1": 5, "2": 7}


def test_runs_are_split_by_an_attribute_of_any_of_their_spans(tmp_path):
    spans = [span(1, None, None, AGENT), span(2, 1, None, {"tier": 3}), span(1, trace=2)]
    found = groups(tmp_path, spans, "tier")
    assert {value: each["spans"] for value, each in found.items()} == {"3": 2, "(none)": 1}


def test_a_cost_that_is_not_known_names_the_extra(tmp_path):
    assert "the prices extra" in run_on(tmp_path, [span(1, None, None, model(5, 1))], "stats").out
