"""What `show` and `check` say beside a verdict: the states, and what the check raised."""

import pytest

from tests.support import hosts
from tests.support.command import run, run_on
from tests.support.trace_files import checked_call

DIGEST = "sha256:" + "0" * 64
BROKEN_CHECKS = """
    import sqlite3

    def query():
        return sqlite3.connect(":memory:").execute("select status from orders")

    logging.disable()
    obs.configure("s", file="t.jsonl", detail=os.environ["DETAIL"])
    with obs.check("read", read=query, expect="refunded"):
        pass
    with obs.check("predicate", read=lambda: 0, expect=lambda state: 1 / state):
        pass
    answers = ["paid"]
    with obs.check("baseline", read=lambda: answers[1], expect="refunded"):
        answers.append("pending")
"""


def observation(verdict, attributes=None, events=()):
    found = checked_call(1, None, verdict, events=events)[1]
    return [found | {"attributes": found["attributes"] | (attributes or {}), "parent": None}]


@pytest.mark.parametrize(
    ("detail", "notes"),
    [
        (
            "summary",
            [
                "(raised OperationalError)",
                "(raised ZeroDivisionError)",
                "(baseline raised IndexError)",
            ],
        ),
        (
            "transparent",
            [
                "(raised OperationalError: no such table: orders)",
                "(raised ZeroDivisionError: division by zero)",
                "(baseline raised IndexError: list index out of range)",
            ],
        ),
    ],
)
def test_what_a_check_raised_stands_in_for_the_missing_fields(tmp_path, detail, notes):
    hosts.run(tmp_path, BROKEN_CHECKS, {"DETAIL": detail})
    for command in "show", "check":
        out = run(command, tmp_path / "t.jsonl").out
        assert [note for note in notes if note not in out] == []
        assert "missing:" not in out


@pytest.mark.parametrize(
    ("message", "shown"), [("\nfirst\nsecond", "first"), ("x" * 500, "x" * 100 + "…")]
)
def test_only_the_start_of_the_first_line_of_an_error_is_shown(tmp_path, message, shown):
    raised = ("exception", {"exception.type": "db.Error", "exception.message": message})
    out = run_on(tmp_path, observation("needs_evidence", events=[raised]), "show").out
    assert out.endswith(f"(raised Error: {shown})\n")


def test_missing_fields_are_named_when_nothing_raised(tmp_path):
    spans = observation("needs_evidence", {"agent_obs.missing_fields": "freshness"})
    assert run_on(tmp_path, spans, "show").out.endswith("(missing: freshness)\n")


def test_a_calls_own_exception_is_not_laid_to_its_check(tmp_path):
    raised = ("exception", {"exception.type": "TimeoutError"})
    call, _ = checked_call(1, None, "blocked", events=[raised])
    assert "raised" not in run_on(tmp_path, [call], "show").out


@pytest.mark.parametrize("command", ["show", "check"])
@pytest.mark.parametrize(
    ("read", "expected", "note"),
    [
        ("shipped", "Shipped", "(read: shipped, expected: Shipped)"),
        ("shipped", "<predicate>", "(read: shipped)"),
        ("shipped", DIGEST, "(read: shipped)"),
        ("shipped", "x" * 41, "(read: shipped)"),
        (DIGEST, "Shipped", "(expected: Shipped)"),
    ],
)
def test_the_expected_state_stands_beside_the_one_read(tmp_path, command, read, expected, note):
    states = {"agent_obs.snapshot.state": read, "agent_obs.action.expected_state": expected}
    out = run_on(tmp_path, observation("not_observed", states), command).out
    assert f"expected_state_not_observed  {note}" in out


def test_an_observed_state_is_given_once(tmp_path):
    states = {"agent_obs.snapshot.state": "paid", "agent_obs.action.expected_state": "paid"}
    assert run_on(tmp_path, observation("observed", states), "show").out.endswith("(read: paid)\n")
