"""The share of writes that were observed: what counts as a write, and `--min-observed`."""

import contextlib

import pytest
from opentelemetry import trace

import otel_agent_obs as obs
from tests.support.command import run, run_on, stats_of
from tests.support.trace_files import AGENT, TOOL, checked_call, span


def finding(number, parent, kind):
    return span(number, parent, kind, {"agent_obs.check": "stock", "agent_obs.finding": kind})


def verdict(number, parent, status, **more):
    found = checked_call(1, None, status)[1]
    attributes = found["attributes"] | {f"agent_obs.{key}": value for key, value in more.items()}
    return span(number, parent, found["name"], attributes)


def call(**more):
    return span(1, None, "execute_tool pay", TOOL | {f"agent_obs.{k}": v for k, v in more.items()})


def results(stats):
    return {kind: number for kind, number in stats["write_results"].items() if number}


OBSERVED = verdict(2, 1, "observed")
CLAIM = verdict(3, 1, "not_observed", reason="claim_without_call")
CASES = {
    "two observed checks": ([call(), OBSERVED, verdict(3, 1, "observed")], {"observed": 1}),
    "observed and changed": ([call(), OBSERVED, finding(3, 1, "changed")], {"changed": 1}),
    "observed and declined": ([call(), OBSERVED, finding(3, 1, "declined")], {"declined": 1}),
    "changed and an alarm": (
        [call(), finding(2, 1, "changed"), verdict(3, 1, "blocked")],
        {"alarms": 1},
    ),
    "a check on a step": ([call(), OBSERVED, span(3, 1), finding(4, 3, "changed")], {"changed": 1}),
    "a finding whose span is lost": ([call(**{"verdicts.changed": 1}), OBSERVED], {"changed": 1}),
    "awaited": ([call(), verdict(2, 1, "needs_evidence", final=False)], {"awaited": 1}),
    "a claim checks no call": ([call(), CLAIM], {"unchecked": 1}),
    "a claim is no write": ([span(1, None, None, AGENT), CLAIM], {}),
    "a check outside any tool call": ([span(1, None, None, AGENT), OBSERVED], {"observed": 1}),
    "a lost call": (
        [span(1, None, None, AGENT | {"agent_obs.verdicts.unchecked": 2})],
        {"unchecked": 2},
    ),
    "a read": ([call(read_only=True), OBSERVED], {}),
    "denied": ([call(outcome="denied")], {}),
    "paused under a framework": ([call(**{"gate.decision": "pending"})], {}),
    "a denied step of a call that ran": (
        [call(outcome="ok", **{"gate.decision": "denied"})],
        {"unchecked": 1},
    ),
    "resumed below its pause": (
        [call(outcome="paused"), OBSERVED | {"start": 99}],
        {"observed": 1},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_write_that_ran_has_one_result(tmp_path, case):
    spans, expected = CASES[case]
    stats = stats_of(tmp_path, spans)

    assert results(stats) == expected
    assert stats["observed_share"] == (expected.get("observed", 0) if expected else None)
    passes = run_on(tmp_path, spans, "check", "--min-observed", "100").code == 0
    assert passes == ("observed" in expected)


def test_a_call_denied_under_a_frameworks_span_is_no_write(tmp_path):
    obs.configure("shop", file=tmp_path / "run.jsonl")
    cancel = obs.Gate(guards=[lambda request: obs.Deny("no")])(lambda order: None)
    with obs.agent("support"), contextlib.suppress(obs.Denied):  # noqa: SIM117
        with trace.get_tracer("framework").start_as_current_span("cancel", attributes=TOOL):
            cancel(1)
    obs.flush()

    result = run("check", "--fail-on-unchecked", tmp_path / "run.jsonl")
    assert "PASSED  no writes" in result.out
    assert "verdicts.unchecked" not in (tmp_path / "run.jsonl").read_text("utf-8")


def test_a_run_that_counted_such_a_call_as_unchecked_has_lost_no_span(tmp_path):
    counted = span(9, None, None, AGENT | {"agent_obs.verdicts.unchecked": 1})
    denied = call(**{"gate.decision": "denied"}) | {"parent": 9}
    assert run_on(tmp_path, [counted, denied], "check", "--fail-on-unchecked").code == 0


def writes(observed, declined):
    spans = [each for n in range(observed) for each in checked_call(2 * n + 1, None, "observed")]
    for n in range(observed, observed + declined):
        spans += span(2 * n + 1, None, None, TOOL), finding(2 * n + 2, 2 * n + 1, "declined")
    return spans


@pytest.mark.parametrize(
    ("observed", "declined", "limit", "code"),
    [(3, 1, "75", 0), (3, 1, "75.1%", 1), (29, 71, "29", 0), (0, 1, "0", 0), (0, 1, "1%", 1)],
)
def test_min_observed_fails_below_the_limit(tmp_path, observed, declined, limit, code):
    spans = writes(observed, declined)
    assert run_on(tmp_path, spans, "check", "--min-observed", limit).code == code


def test_the_failure_says_what_the_other_writes_were(tmp_path):
    out = run_on(tmp_path, writes(3, 1), "check", "--min-observed", "90").out
    assert "75% of writes observed (3 of 4), but at least 90% must be; the rest: 1 declined" in out


@pytest.mark.parametrize("spans", [writes(0, 2), [span(1, None, None, AGENT)]])
def test_without_the_flag_check_passes_and_says_that_nothing_was_observed(tmp_path, spans):
    result = run_on(tmp_path, spans, "check")
    assert result.code == 0
    assert "nothing was observed" in result.out


def test_no_writes_reach_no_limit(tmp_path):
    assert run_on(tmp_path, [span(1)], "check", "--min-observed", "0").code == 1


@pytest.mark.parametrize("limit", ["101", "-1", "nan", "most", "0.8", "1.0"])
def test_a_limit_that_is_no_percentage_is_refused(tmp_path, limit):
    with pytest.raises(SystemExit, match="2"):
        run_on(tmp_path, writes(1, 0), "check", f"--min-observed={limit}")


@pytest.mark.parametrize("command", ["show", "check"])
@pytest.mark.parametrize(
    ("rows", "note"), [(0, "(0 rows)"), (1, "(1 row)"), (1200, "(1,200 rows)")]
)
def test_a_sql_check_says_how_many_rows_it_touched(tmp_path, command, rows, note):
    spans = [verdict(1, None, "not_observed", reason="too_many_rows", rows=rows)]
    assert f"too_many_rows  {note}" in run_on(tmp_path, spans, command).out
