"""A later verdict replaces the awaited one, its copy on the call and the counts above."""

import itertools

import pytest

from tests.support.command import run, run_on, stats_of
from tests.support.trace_files import AGENT, GLYPHS, REASONS, TOOL, lines, span


def verdict(number, status, reason, final, correlation="one", **changes):
    attributes = {
        "agent_obs.check": "payout",
        "agent_obs.verdict": status,
        "agent_obs.reason": reason,
        "agent_obs.final": final,
        "agent_obs.action.correlation_id": correlation,
    }
    return span(number, 2, f"{GLYPHS[status]} {status} payout", attributes) | changes


def first_call(status="needs_evidence", reason="awaiting_evidence", count=1):
    copy = {"agent_obs.verdict": status, "agent_obs.reason": reason}
    counts = {f"agent_obs.verdicts.{status}": count}
    return [
        span(1, None, "invoke_agent payroll", AGENT | counts),
        span(2, 1, "execute_tool pay", TOOL | copy | counts),
        verdict(3, status, reason, final=False),
    ]


def later(status="observed", **changes):
    return verdict(9, status, REASONS[status], final=True, start=3_600_000, **changes)


def test_check_fails_while_a_verdict_is_awaited(tmp_path):
    result = run_on(tmp_path, first_call(), "check")
    assert result.code == 1
    assert result.out.endswith("0 of 1 verdict observed · 1 awaited\n")
    assert stats_of(tmp_path, first_call())["awaited_verdicts"] == 1


def test_it_passes_once_observed_with_the_spans_in_any_order_and_in_two_files(tmp_path):
    for spans in itertools.permutations([*first_call(), later()]):
        (tmp_path / "a").write_text(lines(spans[:2]), encoding="utf-8")
        (tmp_path / "b").write_text(lines(spans[2:]), encoding="utf-8")
        result = run("check", "--fail-on-unchecked", tmp_path / "a", tmp_path / "b")
        assert result.out.endswith(
            "PASSED  100% of writes observed (1 of 1) · 1 trace · 1 of 1 verdict observed\n"
        )


@pytest.mark.parametrize("first", [first_call(), first_call("blocked", REASONS["blocked"])])
@pytest.mark.parametrize("kept", [[0, 1, 2], [0, 1], [0, 2], [1], []])
def test_what_is_left_of_the_first_verdict_is_replaced_too(tmp_path, first, kept):
    spans = [*(first[n] for n in kept), later()]
    assert run_on(tmp_path, spans, "check", "--min-observed", "100").code == 0


def test_the_later_verdict_may_be_in_another_trace(tmp_path):
    result = run_on(tmp_path, [*first_call(), later(trace=0xDEF, parent=None)], "check")
    assert "PASSED  100% of writes observed (1 of 1)" in result.out


@pytest.mark.parametrize("status", ["not_observed", "needs_evidence"])
def test_a_later_failure_is_the_only_one(tmp_path, status):
    spans = [*first_call(), later(status)]
    [_, failure, gap, *_, summary] = run_on(tmp_path, spans, "check").out.splitlines()
    assert f"{status} payout: {REASONS[status]}  (in execute_tool pay" in failure
    assert (gap, summary) == (
        "",
        "FAILED  0% of writes observed (0 of 1) · 1 trace · 0 of 1 verdict observed",
    )


@pytest.mark.parametrize("is_lost", [False, True])
def test_one_later_verdict_does_not_finish_another(tmp_path, is_lost):
    other = [] if is_lost else [verdict(4, "needs_evidence", "awaiting_evidence", False, "two")]
    assert run_on(tmp_path, [*first_call(count=2), *other, later()], "check").code == 1


def test_the_tree_keeps_the_history_and_the_runs_own_duration(tmp_path):
    heading, *tree = run_on(tmp_path, [*first_call(), later()], "show").out.splitlines()
    assert heading.endswith("4 spans · 7.0 ms")
    assert [line.split(" ms")[1] for line in tree[1:]] == [
        "",
        "  awaiting_evidence  (superseded)",
        "  expected_state_observed  (read again later)",
    ]
