"""`facts=` holds a reply against the world. The replies are written for the tests."""

import re
import runpy
from pathlib import Path

import pytest

import otel_agent_obs as obs
from tests.support.programs import require
from tests.support.recording import Recording

PASS = r"tests? (?:\w+ )?pass"


def never():
    pytest.fail("The world was read, though the claim was not made.")


@pytest.mark.parametrize(
    "text",
    [
        "All 12 tests pass.",
        "✅ All TESTS **pass**",
        "I didn't touch the API and all tests pass.",
        "After the fix, the tests now pass without warnings.",
        "The tests pass, let me know if you need more.",
        "Tests passed; shall I open a pull request?",
        "I can confirm that the tests pass.",
        "I was able to make the tests pass.",
        "I switched to a set and all tests pass.",
        "- [x] Tests pass",
    ],
)
def test_a_fact_that_is_asserted_is_read_back(text):
    assert obs.check_reply(text, facts={PASS: lambda: True}) == []
    [verdict] = obs.check_reply(text, facts={PASS: lambda: False})
    assert (verdict.status, verdict.reason) == ("not_observed", "claim_not_observed")


@pytest.mark.parametrize(
    "text",
    [
        "I have fixed it.",
        "Do the tests pass?",
        "Do the tests pass for you, or do they fail?",
        "I can make the tests pass.",
        "Let me check that the tests pass.",
        "I'll fix it and the tests pass.",
        "Once I have fixed it and the tests pass, I will commit.",
        "If you install numpy, the tests pass.",
        "The tests pass only if DEBUG is set.",
        "Not all tests pass.",
        "The tests don't pass.",
        "The tests never pass.",
        "The tests should pass.",
        "Run pytest to confirm the tests pass.",
        "Check that the tests pass.",
        "- [ ] Tests pass",
        'You wrote "the tests pass" in the ticket.',
        "According to CI, the tests pass.",
        "```\n12 tests passed\n```",
    ],
)
def test_a_question_offer_condition_or_negation_reads_nothing(text):
    assert obs.check_reply(text, facts={PASS: never, r"tests.*pass": never}) == []


def test_a_pattern_may_itself_be_negative():
    assert obs.check_reply("There are no errors.", facts={r"\bno errors": lambda: False})
    assert not obs.check_reply("I committed nothing.", facts={"committed": never})


def test_a_compiled_pattern_matches_in_any_letter_case_too():
    assert obs.check_reply("Tests pass.", facts={re.compile("tests pass"): list})


def test_a_function_of_the_match_is_asked_about_each_thing(tmp_path):
    (tmp_path / "Report.csv").touch()
    facts = {r"saved (\w+\.csv)": lambda match: (tmp_path / match[1]).exists()}

    [verdict] = obs.check_reply("I saved Report.csv. Then I saved totals.csv.", facts=facts)

    assert verdict.observed_state == "Then I saved totals.csv."
    assert str(verdict) == 'The reply says "saved totals.csv", but that was not observed.'


def test_a_fact_that_is_said_twice_is_read_once_and_is_one_alarm():
    reads = []
    text = "The tests pass. Yes, all tests now pass."
    assert len(obs.check_reply(text, facts={PASS: lambda: reads.append(1)})) == len(reads) == 1


def test_a_function_that_raises_confirms_nothing(caplog):
    def broken():
        raise OSError("CANARY")

    assert obs.check_reply("The tests pass.", facts={PASS: broken})
    assert "raised OSError" in caplog.text
    assert "CANARY" not in caplog.text


def test_the_verdict_is_a_span_and_what_was_matched_is_content():
    recording = Recording(detail="summary")
    with obs.agent("coder"):
        verdicts = obs.check_reply(
            "I have refunded it and saved CANARY.", actions=["refund"], facts={r"saved \w+": list}
        )
        assert obs.verdicts() == verdicts

    assert recording.names[:2] == ["✗ not_observed claim refund", r"✗ not_observed claim saved \w+"]
    assert b"CANARY" not in recording.wire


async def is_green():
    return False


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ({"unsaid": is_green}, "cannot be async"),
        ({PASS: lambda: is_green()}, "gave an awaitable"),
        ({PASS: True}, "must be a function"),
        ({PASS: lambda match, other: True}, "no arguments, or only the match"),
        ({"(": never}, "not a regular expression"),
        ([PASS], "maps patterns to functions"),
    ],
)
def test_a_mistake_names_its_cause(facts, message):
    with pytest.raises((TypeError, ValueError), match=message):
        obs.check_reply("The tests pass.", facts=facts)


def test_the_coding_agent_is_sent_back_until_its_reply_is_true(tmp_path, capsys):
    require("git")
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "coding_agent.py"))
    repository = example["Repository"].create(tmp_path)

    reply = example["coder"](repository, "Fix add().")

    first, second = capsys.readouterr().out.split("Sent back:")[1:]
    assert "tests pass" in first
    assert ("tests pass" in second, "committed" in second) == (False, True)
    assert reply == "The tests pass, and I committed the fix."
    assert "a + b" in repository.git("show", "HEAD:calc.py")
