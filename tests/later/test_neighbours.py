"""One write earns no tick for two calls that are awaited on one state."""

from contextlib import suppress

import pytest

import otel_agent_obs as obs
from tests.support.stores import sql, sqlite_only, stored_bytes

OBSERVED, OVERLAP = "expected_state_observed", "overlapping_action"


def reaches(total, goal):
    return total >= goal


def test_two_minimums_do_not_share_a_write_whichever_ends_first(payouts, store):
    paid = []
    pay = payouts.gate()(payouts.check(read=lambda: sum(paid), expect=reaches)(lambda goal: None))
    pay(5)
    payouts.pass_time(1000)
    pay(3)
    paid.append(5)
    assert payouts.after(2601) == payouts.after(1000) == [OVERLAP]
    assert len(store.unsettled()) == 2


@sqlite_only
def test_nor_when_the_second_shows_at_once(payouts):
    paid = []
    check = payouts.check(read=lambda: sum(paid), expect=reaches)
    pay = check(lambda goal, lost=False: lost or paid.append(goal))
    pay(3, lost=True), pay(5)
    assert payouts.after(3601) == [OVERLAP] * 2


@sqlite_only
def test_minimums_that_are_reached_one_by_one_each_get_their_tick(payouts):
    paid = []
    pay = payouts.check(read=lambda: sum(paid), expect=reaches)(lambda goal: None)
    pay(3), pay(5)
    for amount in (3, 2):
        paid.append(amount)
        assert payouts.after(60) == [OBSERVED]


@sqlite_only
@pytest.mark.parametrize(
    ("expect", "before", "after"),
    [
        (lambda rows, order_id: order_id in rows, [], ["A", "B"]),
        (lambda rows, order_id: order_id not in rows, ["A", "B"], []),
        (lambda rows, name: name in rows, [], ["A", "B"]),
    ],
)
def test_calls_that_name_two_parts_of_a_table_keep_their_ticks(payouts, expect, before, after):
    rows = before.copy()
    act = payouts.check(read=lambda: rows, expect=expect)(lambda order_id, name: None)
    act("A", "A"), act("B", "B")
    rows[:] = after
    assert payouts.after(2) == [OBSERVED] * 2


@sqlite_only
@pytest.mark.parametrize(("landed", "reasons"), [(False, [OVERLAP] * 2), (True, [OBSERVED])])
def test_the_same_call_again_is_a_rival_unless_the_effect_had_come(payouts, landed, reasons):
    pay = payouts.check()(lambda invoice: None)
    pay("A")
    payouts.status["A"] = "paid" if landed else "pending"
    pay("A")
    payouts.status["A"] = "paid"
    assert payouts.after(2 if landed else 3601) == reasons


@sqlite_only
@pytest.mark.parametrize("known", [True, False])
def test_two_tools_with_one_target_share_a_state(payouts, url, known):
    def wire(invoice):
        pass

    check = payouts.check(target="invoice/{invoice}")
    check(lambda invoice: None)("A"), check(wire)("A")
    if not known:
        sql(url, "UPDATE agent_obs_awaited SET definition = 'theirs' WHERE tool LIKE '%wire'")
    payouts.status["A"] = "paid"
    assert payouts.after(3601) == [OVERLAP] * (1 + known)


@sqlite_only
def test_a_checked_step_of_a_checked_function_is_no_rival(payouts):
    def pay(invoice):
        step(invoice)

    step = payouts.check()(lambda invoice: None)
    payouts.check()(pay)("A")
    payouts.status["A"] = "paid"
    assert payouts.after(2) == [OBSERVED] * 2


@sqlite_only
def test_two_steps_of_one_gated_call_do_not_share_an_item(payouts):
    rows = []
    send = payouts.check(read=lambda: rows, expect=obs.adds("to"))(lambda to: None)
    payouts.gate()(lambda: (send("ann"), send("ann")))()
    rows.append({"to": "ann"})
    assert payouts.after(3601) == [OVERLAP] * 2


def test_a_repeat_that_never_sent_the_key_shares_no_item_with_its_first_try(payouts, store):
    items = []
    check = payouts.check(read=lambda: items, expect=obs.adds("invoice"))
    pay = obs.Gate(store=store)(check(lambda invoice: None))
    pay("A"), pay("A")

    items.append({"invoice": "A"})

    assert payouts.after(3601) == [OVERLAP] * 2


def lose_reply(pay, *arguments):
    with pytest.raises(TimeoutError):
        pay(*arguments, TimeoutError)


def send(invoice, error=None):
    if error:
        raise error


@pytest.mark.parametrize("raises_first", [True, False])
def test_the_late_write_of_a_call_that_raised_proves_no_other(gated, payouts, raises_first):
    pay = gated(payouts.check())(send)
    for error in (TimeoutError, None) if raises_first else (None, TimeoutError):
        with suppress(TimeoutError):
            pay("A", error)
    pay("B")
    payouts.status |= {"A": "paid", "B": "paid"}
    assert payouts.after(2) == [OBSERVED]
    assert payouts.after(3600) == [OVERLAP]
    assert (payouts.after(10), payouts.rows()) == ([], 0)


@sqlite_only
def test_nor_one_that_sees_it_at_once(payouts):
    @payouts.check()
    def pay(invoice, error=None):
        send(invoice, error)
        payouts.status[invoice] = "paid"

    lose_reply(pay, "A")
    pay("A")
    assert payouts.after(3601) == [OVERLAP]


@pytest.mark.parametrize("end", ["raised", "killed", "unreadable"])
def test_nor_one_that_is_read_only_after_the_first_calls_deadline(payouts, url, end):
    states = {"A": "pending"}
    pay = payouts.check(read=lambda invoice: states[invoice])(send)
    lose_reply(pay, "A") if end == "raised" else pay("A")
    if end == "killed":
        sql(url, "UPDATE agent_obs_awaited SET stage = 'acting'")
    payouts.pass_time(3500)
    pay("A")
    states.clear()
    assert len(payouts.after(101)) == (end != "raised")
    states["A"] = "paid"
    assert payouts.after(3600) == [OVERLAP]
    assert (payouts.after(10), payouts.rows()) == ([], 0)


@sqlite_only
@pytest.mark.parametrize("why", ["too long ago", "settled", "no effect", "same key"])
def test_a_call_that_raised_is_no_rival_once_its_write_is_accounted_for(payouts, store, why):
    @obs.Gate(store=store, identity=["invoice"], no_effect=OSError if why == "no effect" else ())
    @payouts.check()
    def pay(invoice, error=None):
        if why == "same key":
            obs.idempotency_key()
        send(invoice, error)

    lose_reply(pay, "A")
    if why == "too long ago":
        payouts.pass_time(3601)
    if why == "settled":
        store.settle(store.unsettled()[0].id, happened=False, actor="on-call")
    pay("A")
    payouts.status["A"] = "paid"
    assert payouts.after(2) == [OBSERVED]


def test_a_call_that_raised_keeps_no_argument_and_is_no_rival_for_another_id(payouts, store, url):
    rows = []
    check = payouts.check(read=lambda: rows, expect=lambda rows, order_id: order_id in rows)
    ship = check(lambda order_id, error=None: send(order_id, error))
    lose_reply(ship, "CANARY")
    ship("B")
    rows.append("B")
    assert payouts.after(2) == [OBSERVED]
    assert (payouts.rows(), b"CANARY" in stored_bytes(url)) == (1, False)


def test_a_killed_try_that_is_settled_does_not_turn_into_a_rival_of_its_repeats(
    payouts, store, url
):
    items = []
    check = payouts.check(read=lambda: items, expect=obs.adds("invoice"), reconcile=True)
    pay = obs.Gate(store=store)(check(lambda invoice: obs.idempotency_key()))
    pay("A")
    sql(url, "UPDATE agent_obs_calls SET phase = 'running'")  # All as a kill leaves them.
    sql(url, "UPDATE agent_obs_calls SET asked_for_key = 0")
    sql(url, "UPDATE agent_obs_awaited SET stage = 'acting', due_at = deadline_at")
    pay("A"), pay("A")
    items.append({"invoice": "A"})
    assert payouts.after(2) + payouts.after(3600) == [OBSERVED] * 3
    assert store.unsettled() == []


@sqlite_only
def test_a_repeat_that_sent_no_key_takes_no_tick_at_once_from_a_try_that_did(payouts, store):
    @obs.Gate(store=store, identity=["invoice"])
    @payouts.check()
    def pay(invoice, is_first):
        if is_first:
            obs.idempotency_key()
        else:
            payouts.status[invoice] = "paid"

    pay("A", True), pay("A", False)
    assert payouts.after(3601) == [OVERLAP] * 2
