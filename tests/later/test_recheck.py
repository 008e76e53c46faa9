"""What becomes of a verdict that is awaited, and of its gated call."""

import asyncio
import threading
import time
from contextlib import suppress
from datetime import timedelta

import pytest

import otel_agent_obs as obs
from tests.support import internals
from tests.support.stores import sql, sqlite_only

OBSERVED, NOT_OBSERVED = "expected_state_observed", "expected_state_not_observed"
UNKNOWN = "effect_unknown_requires_stop_or_escalation"


def accept(invoice):
    return "accepted"


def time_out(invoice):
    raise TimeoutError


def verdicts_of(call, *args):
    with obs.agent("billing"):
        with suppress(TimeoutError):
            call(*args)
        return [(verdict.reason, verdict.final) for verdict in obs.verdicts()]


def phases(store):
    return [call.phase for call in store.unsettled()]


def test_a_late_effect_is_observed_under_the_first_call_and_settles_it(payouts, store, summary):
    pay = obs.tool("pay")(payouts.gate()(payouts.check()(accept)))
    assert verdicts_of(pay, "A") == [("awaiting_evidence", False)]
    (call,) = store.unsettled()
    assert "still awaited" in pay("A")
    assert payouts.after(2) == []

    payouts.status["A"] = "paid"
    payouts.pass_time(2)
    with obs.agent("other"), obs.tool("sweep"):
        (verdict,) = obs.recheck(store)
        assert obs.verdicts() == []
    assert (verdict.status, verdict.final, verdict.tool) == ("observed", True, "pay")
    first, later = summary.one("needs_evidence"), summary.one("✓ observed paid")
    assert (later.parent.span_id, later.context.trace_id) == (
        first.parent.span_id,
        first.context.trace_id,
    )
    for key in ("agent_obs.action.correlation_id", "agent_obs.run.id"):
        assert first.attributes[key] == later.attributes[key]
    assert [span.attributes["agent_obs.final"] for span in (first, later)] == [False, True]
    assert (store.call(call.id).phase, store.audit(call.id)[-1].actor) == ("happened", "recheck")
    assert (payouts.rows(), store.unsettled()) == (0, [])


def test_a_call_that_recheck_settled_is_remembered_for_a_day(payouts, store):
    pay = payouts.gate()(payouts.check()(accept))
    pay("A")
    payouts.status["A"] = "paid"
    assert payouts.after(2) == [OBSERVED]
    payouts.pass_time(86_000)
    store.prune(timedelta(0))
    assert "already took effect, and a check observed it" in pay("A")
    payouts.pass_time(500)
    assert pay("A") == "accepted"


def test_an_effect_that_never_comes_is_an_alarm_and_stays_for_a_person(payouts, store):
    payouts.gate()(payouts.check()(accept))("A")
    assert payouts.after(3000) == []
    assert payouts.after(601) == [NOT_OBSERVED]
    (call,) = store.unsettled()
    assert (call.phase, call.verdict, payouts.rows()) == ("unverified", "not_observed", 0)
    assert store.audit()[-1].event == "not_observed"


@sqlite_only
def test_the_first_look_is_after_a_second_and_the_pauses_grow_up_to_the_deadline(payouts, url):
    payouts.check(within=600)(accept)("A")
    due = "SELECT due_at - started_at, deadline_at - started_at FROM agent_obs_awaited"
    times = []
    while rows := sql(url, due):
        ((next_look, deadline),) = rows
        times.append(next_look)
        ((due_at,),) = sql(url, "SELECT due_at FROM agent_obs_awaited")
        payouts.after(max(due_at - time.time(), 0) + 0.01)
    assert times[0] >= 1
    assert times[-1] == pytest.approx(deadline)
    assert times[10] - times[9] > 30
    assert len(times) == len(payouts.reads) - 2 < 25


def test_an_effect_that_shows_at_once_leaves_nothing_behind(gated, payouts, store, summary):
    pay = payouts.check()(lambda invoice: payouts.status.update({invoice: "paid"}))
    pay("A")
    gated(payouts.gate())(pay)("B")
    assert all("agent_obs.final" not in span.attributes for span in summary.all("observed"))
    assert [row.event for row in store.audit()] == ["running", "returned"]
    assert payouts.rows() == 0


@sqlite_only
def test_otherwise_applies_to_a_verdict_that_is_awaited(payouts, store):
    with pytest.raises(obs.Unverified, match="do not repeat it"):
        payouts.gate()(payouts.check(otherwise="raise")(accept))("A")
    payouts.status["A"] = "paid"
    assert (payouts.after(2), store.unsettled()) == ([OBSERVED], [])


@sqlite_only
def test_a_state_that_was_so_already_never_earns_a_later_tick(payouts, store):
    payouts.status["A"] = "paid"
    payouts.gate()(payouts.check()(accept))("A")
    assert payouts.after(2) == []
    payouts.pass_time(3600)
    (verdict,) = obs.recheck(store)
    assert (verdict.already_met, phases(store)) == (True, ["unverified"])


@sqlite_only
def test_nor_does_one_whose_baseline_could_not_be_read(payouts):
    def read(invoice):
        return payouts.status[invoice]

    payouts.check(read=read)(accept)("A")
    payouts.status["A"] = "paid"
    assert payouts.after(3601) == ["snapshot_not_confirmed"]


@sqlite_only
def test_an_action_that_raised_is_final_without_reconcile(payouts, store):
    assert verdicts_of(payouts.gate()(payouts.check()(time_out)), "A") == [(UNKNOWN, True)]
    payouts.status["A"] = "paid"
    assert internals.backlog(store).awaited.size == 0
    assert "may have taken effect" in payouts.gate()(time_out)("A")
    assert (payouts.after(3601), payouts.rows(), phases(store)) == ([], 0, ["raised"])


def test_under_reconcile_it_is_looked_at_again(payouts, store):
    pay = payouts.gate()(payouts.check(reconcile=True)(time_out))
    assert verdicts_of(pay, "A") == verdicts_of(pay, "B") == [(UNKNOWN, False)]
    payouts.status["A"] = "paid"
    assert payouts.after(2) == [OBSERVED]
    assert payouts.after(3600) == [UNKNOWN]
    assert phases(store) == ["raised"]


def test_a_lost_reply_whose_effect_shows_at_once_is_settled_and_remembered(payouts, store):
    @payouts.gate()
    @payouts.check(reconcile=True)
    def pay(invoice):
        payouts.status[invoice] = "paid"
        raise TimeoutError

    assert verdicts_of(pay, "A") == [(OBSERVED, True)]
    assert (store.unsettled(), payouts.rows()) == ([], 0)
    assert "already took effect" in pay("A")


@sqlite_only
@pytest.mark.parametrize("how", ["declined", "no_effect"])
def test_a_tool_that_says_it_did_nothing_is_not_waited_for(payouts, how):
    verdicts_of(payouts.check(reconcile=True, **{how: TimeoutError})(time_out), "A")
    assert payouts.rows() == 0


def test_a_call_is_settled_only_by_the_last_of_its_checks(payouts, store):
    booked = set()
    ledger = payouts.check("booked", read=lambda invoice: invoice in booked, expect=True)
    payouts.gate()(ledger(payouts.check()(accept)))("A")
    payouts.status["A"] = "paid"
    assert (payouts.after(2), phases(store)) == ([OBSERVED], ["unverified"])
    booked.add("A")
    assert (payouts.after(5), phases(store)) == ([OBSERVED], [])


@sqlite_only
@pytest.mark.parametrize("other", ["above", "below", "observe", "gated"])
def test_a_later_tick_does_not_settle_a_call_with_another_check_that_failed(payouts, store, other):
    failing, later = obs.check("mailed", read=lambda: False, expect=True), payouts.check()
    action = {
        "observe": lambda invoice: obs.observe("mailed", read=lambda: False, expect=True),
        "gated": obs.Gate(store=store)(failing(lambda invoice: None)),
    }.get(other)
    pay = {"above": lambda: failing(later(accept)), "below": lambda: later(failing(accept))}.get(
        other, lambda: later(lambda invoice: action(invoice))
    )()
    payouts.gate()(pay)("A")
    before = phases(store)
    payouts.status["A"] = "paid"
    assert (payouts.after(2), phases(store)) == ([OBSERVED], before)
    assert before


def test_a_call_that_is_still_running_is_not_settled_under_it(payouts, store):
    step = payouts.check()(accept)

    @payouts.gate()
    def pay(invoice):
        step(invoice)
        payouts.status[invoice] = "paid"
        assert (payouts.after(60), phases(store)) == ([], ["running"])

    pay("A")
    assert (payouts.after(2), phases(store)) == ([OBSERVED], [])


@sqlite_only
def test_an_action_that_outlasts_its_deadline_keeps_its_own_verdict(payouts):
    def slow(invoice):
        assert payouts.after(3601) == [UNKNOWN]

    assert verdicts_of(payouts.check()(slow), "A")[-1] == ("snapshot_not_advanced", True)


@sqlite_only
def test_a_caller_that_is_cancelled_during_the_wait_leaves_the_check_to_recheck(payouts, store):
    acted = threading.Event()

    @payouts.gate()
    @payouts.check(wait=60)
    async def pay(invoice):
        acted.set()

    async def main():
        task = asyncio.create_task(pay("A"))
        await asyncio.to_thread(acted.wait)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(main())
    payouts.status["A"] = "paid"
    assert (payouts.after(2), store.unsettled()) == ([OBSERVED], [])


@sqlite_only
def test_what_locate_found_is_saved_too(payouts):
    located = payouts.check(read=lambda id: payouts.read(id), locate=lambda made: {"id": made})
    located(lambda invoice: f"payout of {invoice}")("A")
    payouts.status["payout of A"] = "paid"
    assert payouts.after(2) == [OBSERVED]


@sqlite_only
def test_an_argument_that_was_left_out_is_still_skipped(payouts):
    record = {"status": "pending", "note": "the provider's own"}
    check = payouts.check(read=lambda: record, expect=obs.has("note", status="paid"))
    check(lambda note=None: None)()
    record["status"] = "paid"
    assert payouts.after(2) == [OBSERVED]


def test_adds_counts_from_its_baseline_and_cannot_be_met_by_anothers_item(payouts):
    rows = [{"to": "ann"}]
    send = payouts.check(read=lambda: rows, expect=obs.adds("to"))(lambda to: None)
    for to in ("ann", "bob", "cy", "cy"):
        send(to)
    assert payouts.after(2) == []
    rows += [{"to": "ann"}, {"to": "bob"}, {"to": "bob"}, {"to": "cy"}]
    assert payouts.after(5) == [OBSERVED]
    assert sorted(payouts.after(3600)) == [NOT_OBSERVED, *["overlapping_action"] * 2]


@sqlite_only
def test_calls_that_overlapped_do_not_share_a_later_tick(payouts):
    @payouts.check()
    async def pay(invoice):
        await asyncio.sleep(0)

    async def main():
        await asyncio.gather(pay("A"), pay("A"))

    asyncio.run(main())
    payouts.status["A"] = "paid"
    assert payouts.after(3601) == ["overlapping_action"] * 2


@sqlite_only
def test_a_later_state_must_hold(payouts):
    states = iter(["pending", "pending", "paid", "reversed"])
    payouts.check(read=lambda: next(states), hold=60)(accept)("A")
    assert (payouts.after(2), list(states)) == ([], [])


def test_an_unknown_check_and_a_failing_read_hold_up_no_other(payouts, store, url, caplog):
    def read(invoice):
        if invoice in payouts.status.get("broken", ()):
            raise ConnectionError("CANARY")
        return payouts.read(invoice)

    payouts.check("theirs")(accept)("X")
    sql(url, "UPDATE agent_obs_awaited SET definition = 'of another program'")
    pay = payouts.check(read=read)(accept)
    pay("A"), pay("B")
    payouts.status |= {"broken": ["A"], "B": "paid", "X": "paid"}
    assert payouts.after(2) == [OBSERVED]
    assert "could not read or judge its state: ConnectionError" in caplog.text
    assert payouts.after(3600) == ["snapshot_fields_missing"]
    assert caplog.text.count("has not defined it") == 1
    assert "CANARY" not in caplog.text

    assert (store.prune(timedelta(0)), payouts.rows()) == (0, 1)
    payouts.pass_time(31 * 86400)
    assert (store.prune(timedelta(0)), payouts.rows()) == (1, 0)


@sqlite_only
def test_checks_of_one_name_on_two_functions_are_kept_apart(payouts):
    payouts.check(read=lambda: "pending")(accept)("A")
    payouts.check()(lambda invoice: None)("A")
    payouts.status["A"] = "paid"
    assert payouts.after(2) == [OBSERVED]


@sqlite_only
def test_an_async_read_serves_recheck_and_arecheck(payouts, store, caplog):
    async def read(invoice):
        return payouts.read(invoice)

    @payouts.check(read=read)
    async def pay(invoice):
        pass

    async def main():
        await pay("A"), await pay("B")
        payouts.status["A"] = "paid"
        assert payouts.after(2) == []
        return await obs.arecheck(store)

    assert [verdict.target for verdict in asyncio.run(main())] == ["paid/A"]
    assert "use arecheck" in caplog.text
    payouts.status["B"] = "paid"
    assert payouts.after(5) == [OBSERVED]


@sqlite_only
def test_a_tool_set_has_later_verdicts_too(payouts, store):
    checks = obs.ToolChecks({"pay": payouts.check()}, gate=payouts.gate())
    checks.call("pay", {"invoice": "A"}, lambda name, arguments: "accepted")
    payouts.status["A"] = "paid"
    assert (payouts.after(2), store.unsettled()) == ([OBSERVED], [])


@sqlite_only
def test_the_key_reaches_a_later_read_and_tells_our_write_from_anothers(payouts):
    record, keys = {}, []
    expect = obs.has("idempotency_key", again=obs.idempotency_key)
    check = payouts.check(read=lambda: record, expect=expect)
    payouts.gate()(check(lambda: keys.append(obs.idempotency_key())))()
    record.update(idempotency_key="theirs", again="theirs")
    assert payouts.after(2) == []
    record.update(idempotency_key=keys[0], again=keys[0])
    assert payouts.after(5) == [OBSERVED]


def test_every_row_that_is_due_is_read_in_one_round(payouts, monkeypatch):
    internals.override(monkeypatch, awaited_batch=2)
    pay = payouts.check()(accept)
    for invoice in "ABC":
        pay(invoice)
    assert payouts.after(3601) == [NOT_OBSERVED] * 3


def test_the_backlog_has_the_number_and_age_of_what_is_open(payouts, store):
    assert internals.backlog(store).awaited == (0, 0)
    payouts.gate()(payouts.check()(accept))("A")
    payouts.pass_time(100)
    payouts.check("another")(accept)("B")
    found = internals.backlog(store)
    assert (found.unsettled.size, found.awaited.size) == (1, 2)
    assert found.awaited.oldest_age >= 100


@sqlite_only
def test_a_write_that_reached_two_minimums_earns_no_later_tick(payouts):
    paid = []

    @payouts.check(read=lambda: sum(paid), expect=lambda total, goal: total >= goal)
    async def pay(goal, lost=False):
        await asyncio.sleep(0)
        paid.extend([] if lost else [goal])

    async def main():
        await asyncio.gather(pay(5), pay(3, lost=True))

    asyncio.run(main())
    assert payouts.after(3601) == ["overlapping_action"] * 2


@sqlite_only
@pytest.mark.parametrize("first_sent_the_key", [True, False])
def test_a_repeat_that_sent_no_key_is_judged_by_its_own_baseline(
    payouts, store, first_sent_the_key
):
    rows = []
    check = payouts.check(read=lambda: rows, expect=obs.adds("to"))
    gate = obs.Gate(store=store, identity=["to"])
    send = gate(check(lambda to, keyed=False: keyed and obs.idempotency_key()))
    send("ann", first_sent_the_key)
    rows.append({"to": "ann"})
    assert payouts.after(2) == [OBSERVED]

    assert verdicts_of(send, "ann") == [("awaiting_evidence", False)]
    assert payouts.after(2) == []
    rows.append({"to": "ann"})
    assert payouts.after(5) == [OBSERVED]


@sqlite_only
def test_so_is_one_that_was_killed_if_the_first_try_sent_none(payouts, store):
    rows, later = [], []
    check = payouts.check(read=lambda: rows, expect=obs.adds("to"), reconcile=True)
    send = obs.Gate(store=store)(check(lambda to: rows and later.extend(payouts.after(3601))))
    send("ann")
    rows.append({"to": "ann"})
    assert payouts.after(2) == [OBSERVED]
    send("ann")  # It outlasts its deadline, and so is taken for dead.
    assert later == [UNKNOWN]


@sqlite_only
@pytest.mark.parametrize("end", ["raises", "outlasts its deadline"])
def test_a_tick_on_one_step_does_not_settle_a_call_that_stopped_part_way(payouts, store, end):
    debit = payouts.check()(accept)

    @payouts.gate()
    def transfer(invoice):
        debit(invoice)
        payouts.status[invoice] = "paid"
        if end == "outlasts its deadline":
            assert (payouts.after(3601), phases(store)) == ([OBSERVED], ["running"])
        raise TimeoutError

    verdicts_of(transfer, "A")
    assert payouts.after(2) == [OBSERVED] * (end == "raises")
    assert phases(store) == ["raised"]
