"""`check` passes only what was observed."""

import pytest

from tests.support.command import run_on, spawn
from tests.support.trace_files import AGENT, TOOL, checked_call, lines, refund_run, span

RUN = span(1, None, "invoke_agent support", AGENT)


@pytest.mark.parametrize(
    ("verdict", "code"),
    [("observed", 0), ("not_observed", 1), ("needs_evidence", 1), ("blocked", 1)],
)
def test_only_observed_passes(tmp_path, verdict, code):
    assert run_on(tmp_path, [RUN, *checked_call(2, 1, verdict)], "check").code == code


def test_each_failure_is_named_once_with_its_call(tmp_path):
    spans = refund_run() + checked_call(1, None, "not_observed", "ship", "parcel", trace=0xDEF)
    assert run_on(tmp_path, spans, "check").out.splitlines() == [
        f"trace {'abc'.zfill(32)}  started 2025-06-15 15:06:40 UTC",
        "  ? needs_evidence order_status: snapshot_not_advanced"
        "  (in execute_tool refund, span 0000000000000006)",
        "",
        f"trace {'def'.zfill(32)}  started 2025-06-15 15:06:40 UTC",
        "  ✗ not_observed parcel: expected_state_not_observed"
        "  (in execute_tool ship, span 0000000000000002)",
        "",
        "            observed  writes  alarms  declined  changed  unchecked",
        "all writes       25%       4       2         0        0          1",
        "notify            0%       1       0         0        0          1",
        "refund           50%       2       1         0        0          0",
        "ship              0%       1       1         0        0          0",
        "",
        "FAILED  25% of writes observed (1 of 4)"
        " · 2 traces · 1 of 3 verdicts observed · 1 unchecked tool call",
    ]


def test_unchecked_tool_calls_fail_only_when_asked(tmp_path):
    spans = [RUN, span(2, 1, "execute_tool notify", TOOL)]
    lenient = run_on(tmp_path, spans, "check")
    assert lenient.code == 0
    assert "nothing was verified" in lenient.out
    strict = run_on(tmp_path, spans, "check", "--fail-on-unchecked")
    assert strict.code == 1
    assert "unchecked execute_tool notify" in strict.out


@pytest.mark.parametrize(("outcome", "code"), [("paused", 0), ("denied", 0), ("error", 1)])
def test_a_call_that_never_acted_is_not_unchecked(tmp_path, outcome, code):
    spans = [RUN, span(2, 1, "execute_tool pay", {**TOOL, "agent_obs.outcome": outcome})]
    assert run_on(tmp_path, spans, "check", "--fail-on-unchecked").code == code


def test_an_observation_anywhere_below_a_tool_call_checks_it(tmp_path):
    observation = checked_call(2, 1, "observed")[1]
    spans = [span(1, None, None, TOOL), span(2, 1), observation]
    assert run_on(tmp_path, spans, "check", "--fail-on-unchecked").code == 0


def test_a_calls_copy_of_the_verdict_stands_in_for_a_lost_observation(tmp_path):
    call, _ = checked_call(2, 1, "blocked")
    result = run_on(tmp_path, [RUN, call], "check")
    assert result.code == 1
    assert "blocked" in result.out


def test_a_runs_count_stands_in_for_a_lost_call(tmp_path):
    run = span(1, None, None, AGENT | {"agent_obs.verdicts.blocked": 2})
    result = run_on(tmp_path, [run, *checked_call(2, 1, "blocked")], "check")
    assert "blocked 1 counted by the run, whose spans are missing" in result.out
    assert run_on(tmp_path, [run], "check").code == 1


def test_a_runs_count_stands_in_for_a_lost_unchecked_call(tmp_path):
    spans = [span(1, None, None, AGENT | {"agent_obs.verdicts.unchecked": 2})]
    spans += checked_call(2, 1, "observed")
    assert run_on(tmp_path, spans, "check").code == 0
    result = run_on(tmp_path, spans, "check", "--fail-on-unchecked")
    assert result.code == 1
    assert "- unchecked 2 counted by the run, whose spans are missing" in result.out
    one_lost = run_on(tmp_path, [*spans, span(9, 1, None, TOOL)], "check", "--fail-on-unchecked")
    assert "- unchecked 1 counted by the run" in one_lost.out
    assert one_lost.out.endswith("2 unchecked tool calls\n")


def test_a_call_that_was_checked_after_its_end_is_not_taken_for_a_lost_one(tmp_path):
    run = span(1, None, None, AGENT | {"agent_obs.verdicts.unchecked": 1})
    spans = [run, span(2, 1, None, TOOL), checked_call(2, 1, "observed")[1]]
    assert run_on(tmp_path, spans, "check", "--fail-on-unchecked").code == 0


@pytest.mark.parametrize("between", ["", "\n"])
def test_a_line_cut_before_the_end_of_a_source_is_unreadable(tmp_path, between):
    cut = lines(checked_call(4, 1, "blocked")[1:])[:-30]
    result = run_on(tmp_path, cut + between + lines(checked_call(2, 1, "observed")), "check")
    assert (result.code, result.out) == (2, "")
    assert "line 1 is cut off, and may have held a failure" in result.err


@pytest.mark.parametrize("after", ["", "\n\n"])
def test_a_cut_last_line_is_a_warning_in_each_source(tmp_path, after):
    text = lines(checked_call(2, 1, "observed")) + lines([RUN])[:-30] + after
    (tmp_path / "first.json").write_text(text, encoding="utf-8")
    result = run_on(tmp_path, text, "check", tmp_path / "first.json")
    assert result.code == 0
    assert result.err.count("line 3 is cut off and was left out") == 2


@pytest.mark.parametrize("verdict", [{}, {"agent_obs.verdict": "from_a_later_version"}])
def test_a_verdict_that_is_absent_or_unknown_fails(tmp_path, verdict):
    observation = span(1, None, None, {"agent_obs.check": "paid"} | verdict)
    assert run_on(tmp_path, [observation], "check").code == 1


def test_the_exit_code_reaches_the_shell():
    assert spawn("check", stdin=lines(refund_run())).code == 1
    assert spawn("check", stdin="").code == 2
