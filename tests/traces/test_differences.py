"""`show` and `check` say what differed, on traces that the library itself wrote."""

import pytest

import otel_agent_obs as obs
from tests.support.command import run, run_on
from tests.support.trace_files import checked_call, jaeger

ACCOUNT = {"plan": "basic", "seats": 3, "owner": {"name": "Ada", "city": "London"}}


def is_pro(account):
    return account["plan"] == "pro"


def output(tmp_path, detail, expect, command="check", **options):
    """Of a call that changes the seats, and another account's too."""
    obs.configure("test", file=tmp_path / "run.jsonl", detail=detail)
    account, other = dict(ACCOUNT), {"B-2": {"seats": 1}}
    if options.pop("guarded", False):
        options["unchanged"] = lambda: other
    check = obs.check("account", read=lambda: account, expect=expect, **options)
    with obs.agent("run", conversation_id="chat-7"), obs.tool("upgrade"), check:
        account["seats"] = other["B-2"]["seats"] = 4
    assert obs.shutdown(30)
    return run(command, tmp_path / "run.jsonl").out


@pytest.mark.parametrize("command", ["show", "check"])
@pytest.mark.parametrize(
    ("detail", "note"),
    [("summary", "(differs: plan)"), ("transparent", '(plan: expected "pro", read "basic")')],
)
def test_a_mismatch_is_named_and_its_values_are_content(tmp_path, command, detail, note):
    assert note in output(tmp_path, detail, obs.has(plan="pro", seats=4), command)


def test_two_records_are_compared_field_by_field(tmp_path):
    expected = ACCOUNT | {"seats": 4, "owner": {"name": "Ada", "city": "Paris"}}
    out = output(tmp_path, "transparent", expected)
    assert '(owner.city: expected "Paris", read "London")' in out


def test_a_predicate_is_named_beside_what_changed(tmp_path):
    out = output(tmp_path, "transparent", is_pro)
    assert "(expected: <predicate is_pro>, changed: seats 3 → 4)" in out


def test_a_change_to_what_was_to_be_left_alone_is_shown(tmp_path):
    out = output(tmp_path, "transparent", obs.has(seats=4), guarded=True)
    assert "unexpected_change  (also changed: B-2.seats 1 → 4)" in out


def test_check_names_the_conversation(tmp_path):
    assert output(tmp_path, "summary", is_pro).splitlines()[0].endswith("  conversation chat-7")


def test_stats_has_the_reasons_and_fields_under_their_check(tmp_path):
    out = output(tmp_path, "summary", obs.has(plan="pro"), "stats")
    assert "0\n  reasons: expected_state_not_observed ×1\n  fields: plan ×1\n" in out


def observation(**attributes):
    found = checked_call(1, None, "not_observed")[1]
    found["attributes"] |= {f"agent_obs.{key}": value for key, value in attributes.items()}
    return [found | {"parent": None}]


def test_jaegers_list_of_many_fields_is_read_and_shortened(tmp_path):
    spans = observation(mismatched_fields='["a","b","c","d","e","f"]')
    assert "(differs: a, b, c, d, 2 more)" in run_on(tmp_path, jaeger(spans), "show").out


@pytest.mark.parametrize("damaged", ['[{"field": "pl', "[1, null]", "{}", "[" * 5000])
def test_values_that_were_cut_short_leave_the_names(tmp_path, damaged):
    spans = observation(mismatches=damaged, mismatched_fields=["plan"])
    assert "(differs: plan)" in run_on(tmp_path, spans, "show").out
