"""The ids and paths in a claim, against the calls. The replies are written for the tests."""

import json
import weakref

import pytest
from opentelemetry import trace

import otel_agent_obs as obs
from tests.support.recording import Recording

ACTIONS = ["write_file", "edit_file", "refund", "send_email", "close_issue", "book_flight"]
CALLS = [
    ("edit_file", {"path": "/repo/src/parser.py", "new": "json.loads(text)"}, "ok"),
    ("write_file", {"path": "tests/test_parser.py", "content": "x = 1\n" * 1000}, "ok"),
    ("refund", {"order": "ORD-1001", "euros": 25}, {"refund": "REF-7781"}),
    ("send_email", {"to": ["ann@example.com"]}, None),
    ("close_issue", {"issue_number": 17}, None),
    ("book_flight", {"offer": "ZFA04Y"}, None),
]


def alarms(text, calls=CALLS, actions=ACTIONS, **options):
    with obs.agent("assistant"):
        for name, arguments, result in calls:
            with obs.tool(name, input=arguments) as call:
                call.set_output(result)
        verdicts = obs.check_reply(text, actions=actions, **options)
    assert {verdict.reason for verdict in verdicts} <= {"claim_without_call"}
    return [verdict.target.rpartition(" for ")[2] for verdict in verdicts]


@pytest.mark.parametrize(
    ("text", "wrong"),
    [
        ("I have refunded ORD-1002.", "ORD-1002"),
        ("Your refund for order #ORD-1002 has been processed.", "ORD-1002"),
        ("I've refunded orders ORD-1001 and ORD-1002 for you.", "ORD-1002"),
        ("ORD-1003, ORD-1001 and ORD-1002 have been refunded.", "ORD-1003 ORD-1002"),
        ("I refunded ORD-1001 ($25) and ORD-1002 ($40).", "ORD-1002"),
        ("I refunded ORD-100.", "ORD-100"),
        ("I fixed the bug in `lexer.py`.", "lexer.py"),
        ("I updated parser.py, lexer.py, and README.md.", "lexer.py README.md"),
        ("I have edited other_parser.py.", "other_parser.py"),
        ("I have edited lib/parser.py.", "lib/parser.py"),
        ('I\'ve saved the results to "parser.json".', "parser.json"),
        ("I sent it to ann@example.com and bob@example.com.", "bob@example.com"),
        ("I closed #18.", "18"),
        ("I've closed issues 17 and 18.", "18"),
        ("I have booked 4WQ150.", "4WQ150"),
    ],
)
def test_an_id_that_no_write_saw_is_an_alarm(text, wrong):
    assert alarms(text) == wrong.split()


@pytest.mark.parametrize(
    "text",
    [
        "I have refunded ord-1001.",
        "Your refund REF-7781 has been processed.",
        "I refunded ORD-1001 rather than ORD-1002.",
        "I have refunded ORD-1001 and ORD-1002 is on its way.",
        "I have refunded ORD-1001 and ORD-1002 failed.",
        "I have refunded ORD-1001, and ORD-1002 will follow.",
        "I've refunded the first order, but ORD-1002 isn't eligible.",
        "ORD-1002 is in transit and ORD-1001 has been refunded.",
        "I refunded the order and closed the issue about ORD-1002.",
        "I refunded 30 euros on 2026-01-15 at 10am, e.g. to card 4242.",
        "I closed the issue in 3 days.",
        "I've closed the issue as a duplicate of #12.",
        "I have edited src/parser.py:42 and ./tests/test_parser.py.",
        r"I have written C:\repo\tests\test_parser.py.",
        "I edited `parser.parse`, and made it work with UTF-8.",
        "I've updated the call to json.loads.",
        "I've written a test based on docs/spec.md.",
        "I updated the code to match spec.md.",
        "I have written the summary from notes.txt.",
        "I updated the parser so that lexer.py needs no workaround.",
    ],
)
def test_an_id_that_is_right_or_not_claimed_is_none(text):
    assert alarms(text) == []


def test_the_verdict_tells_the_model_which_id_and_a_summary_does_not_export_it():
    recording = Recording(detail="summary")
    with obs.agent("support"):
        obs.tool("refund")(lambda order: None)("A-1")
        [verdict] = obs.check_reply("I have refunded A-1 and Z-77.", actions=["refund"])

    assert "refund for Z-77 was done, but no such call" in str(verdict)
    assert (verdict.tool, verdict.check) == ("refund", "claim refund")
    assert b"Z-77" not in recording.wire


def test_ids_of_an_earlier_turn_are_not_known():
    assert alarms("I have refunded ORD-1002.", earlier=["refund"]) == []


def test_a_state_that_the_agent_may_have_looked_up_is_not_accused():
    assert alarms("Order ORD-1002 is refunded.", [*CALLS, ("get_order", {}, None)]) == []


def test_a_pattern_or_a_finder_has_its_ids_checked_too():
    text = "Gern, ich habe ORD-1002 erstattet."
    assert alarms(text, actions={"refund": "habe .* erstattet"}) == ["ORD-1002"]
    assert alarms("ORD-1002 erstattet", find=lambda text, _: [(text, "refund")]) == ["ORD-1002"]


def test_every_id_of_a_batch_is_known():
    calls = [("refund", {"orders": [f"A-{number}" for number in range(200)]}, None)]
    assert alarms("I have refunded A-3, A-199 and A-200.", calls) == ["A-200"]


class Receipt:
    number = "A-2"


@pytest.mark.parametrize(
    "unknown",
    [
        [("refund", {"order": "A-3", "note": "x" * 20_000 + " A-2"}, None)],
        [("refund", {"order": "A-3"}, "x" * 20_000 + " A-2")],
        [("refund", {"order": "A-3"}, Receipt())],
        [("refund", {"order": "A-2"}, None), *[("get_order", {}, None)] * 300],
    ],
    ids=["large arguments", "a large result", "an object", "long ago"],
)
@pytest.mark.parametrize("tracing", [False, True])
def test_no_id_is_accused_where_a_call_is_not_known_whole(unknown, tracing):
    if tracing:
        Recording()
    assert alarms("I have refunded A-2.", [*unknown, ("refund", {"order": "A-1"}, None)]) == []


def test_a_masked_result_is_still_known():
    Recording()
    with obs.agent("support"):
        obs.tool("refund", display={"also": "mask"})(lambda order: {"also": "A-2"})("A-1")
        assert obs.check_reply("I have refunded A-2.", actions=["refund"]) == []


def test_a_run_does_not_keep_a_result_alive():
    with obs.agent("support"):
        result = weakref.ref(obs.tool("refund")(lambda: Receipt())())
        assert result() is None


def test_a_frameworks_span_gives_arguments_and_a_result(summary):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "refund",
        "gen_ai.tool.call.arguments": json.dumps({"order": "A-1"}),
        "gen_ai.tool.call.result": "Refunded with A-2.",
    }
    with obs.agent("support"):
        trace.get_tracer("framework").start_span("run", attributes=attributes).end()
        [verdict] = obs.check_reply("I have refunded A-1, A-2 and A-3.", actions=["refund"])

    assert verdict.target == "refund for A-3"
