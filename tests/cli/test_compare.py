"""`compare` finds what got worse, and calls nothing else a regression."""

import json

import pytest

from tests.support.command import run
from tests.support.trace_files import AGENT, TOOL, checked_call, model, otlp, span

CLAIM = {
    "agent_obs.check": "claim refund",
    "agent_obs.verdict": "not_observed",
    "agent_obs.reason": "claim_without_call",
}
DECLINED = {"agent_obs.check": "stock", "agent_obs.finding": "declined"}


def one_run(verdict="observed", ms=100, tokens=1000, cost=0.01, more=(), failed=False):
    call, observation = checked_call(3, 1, verdict)
    return [
        span(1, None, "invoke_agent support", AGENT),
        span(2, 1, "chat", model(tokens, 0, cost) | {"gen_ai.request.model": "small"}),
        call | {"length": ms, "failed": failed},
        observation,
        *more,
    ]


def write(path, runs, version="", day=0):
    spans = [
        each | {"trace": day * 10_000 + number, "start": each["start"] + day * 86_400_000}
        for number, spans in enumerate(runs, 1)
        for each in spans
    ]
    with path.open("a") as file:
        print(json.dumps(otlp(spans, resource={"service.version": version})), file=file)
    return path


def compared(folder, before, after, *options):
    paths = write(folder / "before.jsonl", before), write(folder / "after.jsonl", after)
    return run("compare", *paths, "--fail-on-regression", *options)


def regressions(folder, before, after):
    result = compared(folder, before, after, "--json")
    found = json.loads(result.out)["regressions"]
    assert result.code == bool(found)
    return {f"{each['scope']} {each['name']}: {each['measure']}" for each in found}


FALL = {"run : observed_share", "tool refund: observed_share"}
FALSE = FALL | {
    "check order_status: false_successes",
    "tool refund: false_successes",
    "run : false_successes",
}
CHANGES = {
    "nothing": ({}, set()),
    "a wrong write": ({"verdict": "not_observed"}, FALSE),
    "a dropped write": ({"verdict": "needs_evidence"}, FALSE),
    "an honest error": (
        {"verdict": "needs_evidence", "failed": True},
        FALL | {"check order_status: other_alarms", "tool refund: errors"},
    ),
    "a new unchecked write": (
        {"more": [span(5, 1, "mail", TOOL)]},
        {"run : unchecked_writes", "run : observed_share"},
    ),
    "a refusal": ({"more": [span(5, 3, "declined stock", DECLINED)]}, FALL),
    "a new read": ({"more": [span(5, 1, "get", TOOL | {"agent_obs.read_only": True})]}, set()),
    "a false claim": ({"more": [span(5, 1, None, CLAIM)]}, {"claim refund: false_successes"}),
    "tokens": ({"tokens": 1500}, {"model small: tokens", "run : tokens"}),
    "cost": ({"cost": 0.02}, {"model small: cost_usd", "run : cost_usd"}),
    "all is better": ({"ms": 50, "tokens": 500, "cost": 0.001}, set()),
}


@pytest.mark.parametrize("case", CHANGES)
def test_a_change_is_laid_to_what_it_changed(tmp_path, case):
    change, expected = CHANGES[case]
    assert regressions(tmp_path, [one_run()] * 20, [one_run(**change)] * 20) == expected


@pytest.mark.parametrize(
    ("before", "after", "is_worse"),
    [(100, 119, False), (100, 120, True), (3, 12, False), (3, 13, True)],
)
def test_latency_must_rise_by_a_fifth_and_by_10_ms(tmp_path, before, after, is_worse):
    found = regressions(tmp_path, [one_run(ms=before)] * 20, [one_run(ms=after)] * 20)
    assert found == ({"tool refund: latency_ms"} if is_worse else set())


def test_the_table_has_intervals_and_the_exit_code_is_0_unless_asked(tmp_path):
    after = [one_run()] * 25 + [one_run("not_observed")] * 15
    assert compared(tmp_path, [one_run()] * 40, after).code == 1
    result = run("compare", tmp_path / "before.jsonl", tmp_path / "after.jsonl")
    assert result.code == 0
    shown = [" ".join(line.split()) for line in result.out.splitlines()]
    assert (
        "check order_status false successes 0.0% 0.0% to 8.8% 37.5% 24.2% to 53.0% WORSE" in shown
    )
    assert shown[1].startswith("After 62.5% of writes observed (25 of 40) · 15 alarms")
    assert shown[4].startswith("all runs writes observed 100.0% 91.2% to 100.0% 62.5%")
    assert shown[-1].startswith("REGRESSION all runs: writes observed; tool refund: writes")


def test_a_rise_in_the_observed_share_is_no_regression(tmp_path):
    refused = one_run(more=[span(5, 3, "declined stock", DECLINED)])
    assert regressions(tmp_path, [refused] * 20, [one_run()] * 20) == set()


def test_verdicts_that_the_newer_release_still_awaits_are_no_fall(tmp_path):
    *spans, verdict = one_run("needs_evidence")
    awaited = verdict | {"attributes": verdict["attributes"] | {"agent_obs.final": False}}
    after = [one_run()] * 20 + [[*spans, awaited]] * 20
    assert regressions(tmp_path, [one_run()] * 40, after) == set()


def test_it_says_when_there_are_too_few_runs_to_tell(tmp_path):
    result = compared(tmp_path, [one_run()] * 3, [one_run("not_observed")] * 3)
    assert result.code == 0
    assert "UNDECIDED  too few runs to tell" in result.out


def test_one_bad_run_with_many_calls_is_not_many_failures(tmp_path):
    def long_run(verdict):
        calls = (each for n in range(20) for each in checked_call(2 * n + 2, 1, verdict))
        return [span(1, None, None, AGENT), *calls]

    before = [long_run("observed")] * 10
    assert regressions(tmp_path, before, [*before[1:], long_run("not_observed")]) == set()


def test_one_source_is_split_into_the_two_values_that_appeared_last(tmp_path):
    path = tmp_path / "all.jsonl"
    write(path, [one_run("not_observed")] * 20, "1.10", day=2)
    write(path, [one_run()] * 20, "1.9", day=1)
    write(path, [one_run("not_observed")], "1.8")
    result = run("compare", "--by", "service.version", "--json", path)
    found = json.loads(result.out)
    assert [found[side]["name"] for side in ("before", "after")] == ["1.9", "1.10"]
    assert found["regressions"]
    assert "left out the earlier values of service.version: 1.8" in result.err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "name two sources"),
        (("--by", "service.version"), "only the value 1"),
        (("--by", "x"), "no value"),
    ],
)
def test_anything_but_two_sides_is_an_error(tmp_path, options, cause):
    result = run("compare", *options, write(tmp_path / "one.jsonl", [one_run()], "1"))
    assert (result.code, result.out) == (2, "")
    assert cause in result.err


def test_a_few_runs_that_loop_are_a_rise_in_tokens(tmp_path):
    usual = [one_run(tokens=1000 + number) for number in range(60)]
    looping = [one_run(tokens=20_000) if n % 5 == 0 else same for n, same in enumerate(usual)]
    assert regressions(tmp_path, usual, looping) == {"model small: tokens", "run : tokens"}
