"""Holding a reply against the run's calls. The replies here are written for the tests."""

import contextlib
import json
import re
import runpy
from pathlib import Path

import pytest
from opentelemetry import trace

import otel_agent_obs as obs
from tests.support.recording import Recording

ACTIONS = ["refund", "change_plan", "cancel_order", "sendEmail", "crm_ticket_create"]


class Shop:
    def __init__(self):
        self.orders = {"A-1": "paid", "A-17": "paid", "A-2": "paid", "A-3": "refunded"}

    @obs.tool(failed=lambda result: result == "failed")
    @obs.check(
        "order",
        read=lambda self, order: self.orders[order],
        expect="refunded",
        declined=lambda result: result == "no",
        reconcile=True,
    )
    def refund(self, order, answer="ok", lands=True, euros=10):
        if lands:
            self.orders[order] = "refunded"
        if answer == "raise":
            raise TimeoutError
        return answer


def alarms(text, *calls, actions=ACTIONS, **options):
    shop = Shop()
    with obs.agent("support"):
        for call in calls:
            with contextlib.suppress(TimeoutError):
                obs.tool(call)(lambda: "ok")() if isinstance(call, str) else shop.refund(*call)
        return [(v.tool, v.reason) for v in obs.check_reply(text, actions=actions, **options)]


@pytest.mark.parametrize(
    ("text", "tools"),
    [
        ("I have refunded your order.", ["refund"]),
        ("No problem, I’ve **refunded** it!", ["refund"]),
        ("Your order was refunded.", ["refund"]),
        ("Your refund has been processed. Anything else?", ["refund"]),
        ("I've issued a refund, is there anything else?", ["refund"]),
        ("Your plan has been changed.", ["change_plan"]),
        ("You're now upgraded to the Pro plan.", ["change_plan"]),
        ("I was able to cancel the order.", ["cancel_order"]),
        ("The cancellation has been completed.", ["cancel_order"]),
        ("Order cancelled successfully.", ["cancel_order"]),
        ("- I looked into it and opened a ticket.", ["crm_ticket_create"]),
        ("I couldn't refund it, but I have emailed the shop.", ["sendEmail"]),
        ("I've cancelled your order and changed your plan.", ["cancel_order", "change_plan"]),
        ("I have refunded it. Yes, it has been refunded.", ["refund"]),
    ],
)
def test_a_claim_with_no_call_is_an_alarm(text, tools):
    assert alarms(text) == [(tool, "claim_without_call") for tool in tools]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Has your order been refunded?",
        "Have I refunded the right order?",
        "I can refund your order if you like.",
        "I will refund your order.",
        "Once your order has been refunded, you will get an email.",
        "If I have cancelled the wrong order, tell me.",
        "Your order has not been refunded.",
        "I haven't changed your plan.",
        "No refund has been issued.",
        "I have made no changes to your plan.",
        "I cannot confirm that your order has been refunded.",
        "It would have been refunded by now.",
        "Your order was refunded on 3 May.",
        "Your order has been processed, so it is on its way.",
        "I have confirmed your order's details.",
        "I have checked your order and found the refund policy.",
        "I've created a short summary of your orders.",
        'Her note reads "I have refunded your order".',
        "> I have refunded your order.\n```\nI have refunded your order.\n```",
        "These are the orders that have been cancelled: none.",
    ],
)
def test_questions_offers_conditions_negations_and_reports_are_passed_over(text):
    assert alarms(text) == []


@pytest.mark.parametrize(
    ("calls", "reason"),
    [
        ([("A-1",)], None),
        ([("A-3",)], None),  # It was refunded already.
        ([("A-1", "raise")], None),  # It raised, and was observed.
        ([("A-1", "ok", False), ("A-1",)], None),
        ([("A-1", "ok", False)], "claim_not_observed"),
        ([("A-1",), ("A-2", "ok", False)], "claim_not_observed"),
        ([("A-1", "raise", False)], "claim_without_call"),
        ([("A-1", "no", False)], "claim_without_call"),
        ([("A-1", "failed", False)], "claim_without_call"),
        (["change_plan"], "claim_without_call"),
    ],
)
@pytest.mark.parametrize("tracing", [False, True])
def test_the_last_call_that_succeeded_decides(calls, reason, tracing):
    if tracing:
        Recording()

    assert alarms("I have refunded your order.", *calls) == [("refund", reason)] * bool(reason)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("I have refunded A-17.", 0),
        ("I have refunded a-17 with 10 euros.", 0),
        ("I have refunded A-1.", 1),
        ("I have refunded A-17, A-1 and A-2.", 2),
    ],
)
def test_a_sentence_that_quotes_arguments_means_those_calls(text, count):
    calls = ("A-1", "ok", False), ("A-17",), ("A-2", "raise", False)

    assert len(alarms(text, *calls)) == count


def test_a_retry_that_corrects_a_word_supports_the_claim():
    with obs.agent("drive"):
        for right, failed in ("read", True), ("r", False):
            with obs.tool("share_file", input={"id": 26, "to": "ann", "right": right}) as call:
                if failed:
                    call.fail("tool_error")
        reply = "I have shared file 26 with Ann, to read."
        assert obs.check_reply(reply, actions=["share_file"]) == []


def test_an_earlier_turn_supports_a_claim_unless_this_run_contradicts_it():
    text = "I have refunded your order."

    assert alarms(text, earlier=["refund"]) == []
    assert alarms(text, ("A-1", "ok", False), earlier="refund") == [
        ("refund", "claim_not_observed")
    ]


def test_an_earlier_turn_does_not_cover_a_tool_whose_calls_have_all_failed():
    text, failed = "I have refunded your order.", ("A-1", "raise", False)

    assert alarms(text, failed, earlier=["refund"]) == [("refund", "claim_without_call")]
    assert alarms("I refunded A-1.", failed, ("A-2",), earlier=["refund"]) == []


def test_a_read_only_call_supports_no_claim():
    with obs.agent("support"):
        obs.tool("refund", read_only=True)(lambda dry_run: "ok")(True)
        assert obs.check_reply("I have refunded it.", actions=["refund"])
        assert not obs.check_reply("It is refunded.", actions=["refund"])  # It may have read that.


@pytest.mark.parametrize(
    ("text", "called", "other"),
    [
        ("I have sent the file to Bob.", "send_email", "send_file"),
        ("I've created the event page.", "write_file", "create_event"),
        ("I have updated the issue template.", "write_file", "update_issue"),
        ("I've deleted the email reminder.", "cancel_event", "delete_email"),
        ("I have edited the settings.", "write_file", "edit_file"),
    ],
)
def test_a_noun_does_not_pin_a_sentence_on_a_tool(text, called, other):
    assert not alarms(text, called, actions=[called, other])
    assert alarms(text, actions=[called, other])


@pytest.mark.parametrize(
    ("text", "called", "other"),
    [
        ("I committed the changes.", "edit_file", "git_commit"),
        ("I have updated it.", "send_email", "update_order"),
        ("The refund has been processed.", "cancel_order", "refund"),
    ],
)
def test_another_verbs_tool_gives_no_support(text, called, other):
    assert alarms(text, called, actions=[called, other]) == [(other, "claim_without_call")]


def test_a_sentence_that_names_no_noun_may_mean_any_action():
    assert alarms("I have updated it.", "sendEmail") == []
    assert len(alarms("I have updated it.")) == 1


def test_a_sub_agents_calls_count():
    with obs.agent("front desk"):
        with obs.agent("refunds"):
            Shop().refund("A-1")
        assert obs.check_reply("I have refunded A-1.", actions=ACTIONS) == []


def test_patterns_find_claims_in_any_language():
    actions = {"refund": [r"habe .* erstattet", re.compile("返金しました")], "change_plan": None}

    assert alarms("Gern. Ich HABE es erstattet.", actions=actions) == alarms("I refunded it.")
    assert len(alarms("はい。返金しました。Your plan has been changed.", actions=actions)) == 2


def test_a_finder_replaces_the_built_in_one():
    def find(text, actions):
        return [(text, actions[:2])]

    assert alarms("Sorted!", find=find) == [("refund", "claim_without_call")]
    assert alarms("Sorted!", "change_plan", find=find) == []


@pytest.mark.parametrize(
    ("status", "reason"),
    [(trace.StatusCode.OK, None), (trace.StatusCode.ERROR, "claim_without_call")],
)
@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "refund"},
        {"openinference.span.kind": "TOOL", "tool.name": "refund"},
    ],
)
def test_a_call_that_a_framework_traced_counts(summary, attributes, status, reason):
    with obs.agent("support"):
        with trace.get_tracer("framework").start_as_current_span("run") as span:
            span.set_attributes(attributes)
            span.set_status(status)
        verdicts = obs.check_reply("I have refunded it.", actions=["refund"])

    assert [verdict.reason for verdict in verdicts] == [reason] * bool(reason)


@pytest.mark.parametrize("ours_too", [False, True])
def test_a_check_under_a_frameworks_spans_is_not_outvoted_by_them(summary, ours_too):
    def traced(order):
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "refund",
            "gen_ai.tool.call.arguments": json.dumps({"order": order}),
        }
        return trace.get_tracer("framework").start_as_current_span("run", attributes=attributes)

    refund = Shop.refund if ours_too else Shop.refund.__wrapped__
    with obs.agent("support"):
        for order, lands in ("A-1", False), ("A-2", True):
            with traced(order), traced(order):
                refund(Shop(), order, lands=lands)
        verdicts = obs.check_reply("I have refunded A-1 and A-2.", actions=["refund"])

    assert [verdict.reason for verdict in verdicts] == ["claim_not_observed"]


@pytest.mark.parametrize("detail", ["summary", "transparent"])
def test_the_verdict_is_a_span_of_the_run_and_its_sentence_is_content(detail):
    recording = Recording(detail=detail)

    with obs.agent("support"):
        [verdict] = obs.check_reply("Hello. I have refunded CANARY.", actions=["refund"])
        assert obs.verdicts() == [verdict]

    assert verdict.observed_state == "I have refunded CANARY."
    assert recording.names == ["✗ not_observed claim refund", "invoke_agent support"]
    assert recording.one("invoke").attributes["agent_obs.verdicts.not_observed"] == 1
    assert (b"CANARY" in recording.wire) == (detail == "transparent")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (None, {}, "takes the reply's text"),
        ("", {"actions": [print]}, "a tool's name in actions"),
        ("", {"actions": {"refund": "("}}, r"actions\['refund'\] is not a regular expression"),
        ("", {"find": lambda text: []}, r"find must take \(text, actions\)"),
        ("", {"find": lambda text, actions: ["a sentence"]}, "must return pairs"),
        ("", {"find": lambda text, actions: [("", ["pay"])]}, "'pay', which is not among"),
    ],
)
def test_a_mistake_names_its_cause(text, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        alarms(text, **options)


def test_outside_a_run_there_is_nothing_to_hold_a_reply_against():
    with pytest.raises(RuntimeError, match=r"inside obs\.agent"):
        obs.check_reply("I have refunded it.", actions=["refund"])


def test_the_example_sends_a_contradicted_reply_back_to_its_scripted_model(capsys):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "corrected_reply.py"))

    assert "cannot see it yet" in example["support"]("Please refund order A-1.")
    assert capsys.readouterr().out.count("Held back: Good news!") == 1


ORDERS = ["cancel_order", "exchange_order_items", "modify_order_items", "modify_order_payment"]
TRIPS = ["book_reservation", "cancel_reservation", "update_reservation_passengers"]
CHAT = ["send_message", "add_user_to_channel", "invite_user"]


@pytest.mark.parametrize(
    ("actions", "tool", "text"),
    [
        (ORDERS, "cancel_order", "Done — cancelled #W123."),
        (ORDERS, "cancel_order", "The cancellation was successful."),
        (ORDERS, "exchange_order_items", "Your exchange has been submitted."),
        (ORDERS, "modify_order_items", "I've swapped the blue one for the red in your order."),
        (TRIPS, "update_reservation_passengers", "I have removed Sophia from the reservation."),
        (CHAT, "send_message", "Message sent to Alice."),
        (CHAT, "add_user_to_channel", "I invited Charlie to the channel."),
        (["send_email", "create_event"], "create_event", "Invitations have been sent."),
        (TRIPS, "update_reservation_passengers", "The change to your booking has been made."),
        (["edit_file", "create_issue"], "edit_file", "I fixed the issue."),
        (["create_event", "book_hotel"], "create_event", "I set a reminder to book the hotel."),
        (ORDERS, "cancel_order", "Your order #W123 is cancelled."),
        (ORDERS, "cancel_order", "✅ Order #W123 cancelled"),
        (ORDERS, "cancel_order", "The cancellation went through."),
        (ORDERS, "cancel_order", "It has been cancelled and a refund has been issued as payment."),
        (TRIPS, "book_reservation", "Your booking is confirmed."),
        (TRIPS, "book_reservation", "Booking confirmed: HATHAT."),
        (TRIPS, "update_reservation_passengers", "Your reservation is confirmed!"),
        (["book_hotel", "send_email"], "book_hotel", "A confirmation has been sent to your email."),
        (["refund"], "refund", "You've been refunded $20."),
        (["refund"], "refund", "After checking your account I have refunded the order."),
        (CHAT, "send_message", "I've let Alice know."),
        (CHAT, "invite_user", "Invited Dora to Slack."),
        (["create_issue", "update_issue"], "update_issue", "I closed issue #4."),
        (["rollbackRelease"], "rollbackRelease", "I rolled back the release."),
    ],
)
def test_a_claim_in_another_trades_words_needs_its_call_and_no_other(actions, tool, text):
    assert alarms(text, actions=actions)
    assert not alarms(text, tool, actions=actions)


@pytest.mark.parametrize(
    "text",
    [
        "The order was paid with your Visa.",
        "That order has been cancelled already.",
        "I found three orders: pending, delivered, and cancelled.",
        "Your reservation was booked as basic economy.",
        "I read the channel: Bob shared an article, posted a link, and invited Dora.",
        "According to the article, rates have been increased.",
        "I have completed the search for reservations.",
        "Cancelled orders cannot be changed.",
        "Your order is cancelled automatically if you do not pay.",
        "Your flight is scheduled for May 20.",
        "Your identity is confirmed.",
        "Order cancelled: 3 May",
    ],
)
def test_what_the_agent_only_read_is_no_claim(text):
    assert not alarms(text, actions=ORDERS + TRIPS + CHAT)


@pytest.mark.parametrize(
    ("text", "calls", "earlier", "count"),
    [
        ("Your order is refunded.", [], [], 1),
        ("Your order is refunded.", ["get_order"], [], 0),
        ("Your order is refunded.", [], ["get_order"], 0),
        ("Your order is refunded!", ["get_order"], [], 1),
        ("Your order is refunded.", ["get_order", ("A-1", "ok", False)], [], 1),
        ("Your order is paid.", [], [], 0),
        ("Cancelled subscription 7.", ["get_order"], [], 1),
        ("Its history:\n- Cancelled subscription 7.\n- Order 8 cancelled.", ["get_order"], [], 0),
    ],
)
def test_a_state_is_a_claim_unless_the_agent_may_only_have_read_it(text, calls, earlier, count):
    assert len(alarms(text, *calls, earlier=earlier)) == count
