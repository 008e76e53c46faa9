"""What `within=` saves, what it refuses to, and when it leaves the store."""

import enum
from decimal import Decimal

import pytest

import otel_agent_obs as obs
from tests.support import internals
from tests.support.recording import Recording
from tests.support.stores import eventually, locked, refuse_inserts, sqlite_only, stored_bytes


class Currency(enum.StrEnum):
    EUR = "EUR"


def first_verdict(call, *args, **kwargs):
    with obs.agent("billing"):
        call(*args, **kwargs)
        return obs.verdicts()[0]


def nested(depth):
    return [nested(depth - 1)] if depth else []


def test_only_the_arguments_that_the_check_takes_are_saved_and_only_until_it_is_final(payouts, url):
    check = payouts.check(
        read=lambda invoice: f"STATE {payouts.read(invoice)}", expect="STATE paid"
    )
    payouts.gate()(check(lambda invoice, note: "RESULT"))("INVOICE-1", "NOTE")
    stored = stored_bytes(url)
    assert b"INVOICE-1" in stored
    assert not [word for word in (b"NOTE", b"STATE", b"RESULT") if word in stored]
    assert len(payouts.after(3601)) == 1
    assert b"INVOICE-1" not in stored_bytes(url)


def test_a_check_without_within_saves_no_argument_even_for_a_repeat(payouts, store, url):
    check = obs.check("paid", read=payouts.read, expect=obs.has(to=lambda invoice: invoice))
    pay = obs.Gate(store=store, identity=["invoice"], remember_for=60)(check(lambda invoice: 1))
    pay("CANARY"), pay("CANARY")
    assert b"CANARY" not in stored_bytes(url)


@sqlite_only
def test_a_saved_argument_comes_back_exactly(payouts):
    value = {"é\0'\"?%s": [1, 1.0, -0.0, 10**30, True, None, "😀", {"": []}]}
    payouts.check(read=lambda invoice: payouts.reads.append(invoice))(lambda invoice: None)(value)
    payouts.after(2)
    assert repr(payouts.reads) == repr([value] * 3)


@sqlite_only
@pytest.mark.parametrize(
    ("value", "why"),
    [
        *(
            (value, "would not come back exactly")
            for value in [Decimal(1), (1,), {1: 2}, float("nan"), Currency.EUR, b"", [object()]]
        ),
        ("CANARY" * 11_000, "too large to save: the limit is 65,536 bytes"),
        ("é" * 40_000, "too large"),
        (nested(150), "too large"),
        ({"card": "CANARY"}, "'invoice' is masked"),
        ({"login": {"password": "CANARY"}}, "'invoice' is masked"),
        ("paid with CANARY-PIN", "'invoice' is masked"),
    ],
    ids=lambda value: repr(value)[:12].partition(" at")[0],
)
def test_an_argument_that_cannot_be_saved_leaves_a_plain_check(payouts, url, caplog, value, why):
    @obs.tool(display={"card": "mask", "pin": "hide"})
    @payouts.check(read=lambda invoice: "pending")
    def pay(invoice, pin):
        pass

    verdict = first_verdict(pay, value, "CANARY-PIN")
    assert (verdict.reason, verdict.final, payouts.rows()) == ("snapshot_not_advanced", True, 0)
    assert why in caplog.text
    assert "CANARY" not in caplog.text


@sqlite_only
def test_nor_is_one_that_a_decorator_above_ignores_or_that_locate_finds_unfit(payouts, caplog):
    ignoring = obs.tool(ignore=["invoice"])(payouts.check()(lambda invoice: None))
    locating = payouts.check("made", locate=lambda made: {"invoice": Decimal(1)})(lambda: None)
    assert first_verdict(ignoring, "A").final
    assert first_verdict(locating).final
    assert payouts.rows() == 0
    assert "'invoice' is ignored" in caplog.text


def test_a_store_that_fails_leaves_a_plain_check_and_the_action_runs(payouts, url, caplog):
    refuse_inserts(url, "agent_obs_awaited")
    pay = payouts.check()(lambda invoice: payouts.status.update({invoice: "paid"}))
    assert first_verdict(pay, "A").status == "observed"
    assert "was not saved, so its verdict is final at once: The store" in caplog.text


@sqlite_only
def test_a_store_that_is_locked_as_the_action_ends_is_told_later(payouts, url, monkeypatch):
    lock = locked(url)

    def pay(invoice):
        internals.override(monkeypatch, store_timeout=0.05)
        lock.__enter__()

    assert not first_verdict(payouts.check()(pay), "A").final
    monkeypatch.undo()
    lock.__exit__(None, None, None)
    payouts.status["A"] = "paid"
    eventually(lambda: payouts.after(0.5) == ["expected_state_observed"])


@sqlite_only
@pytest.mark.parametrize("how", ["display", "summary-only run", "masked argument"])
def test_what_the_call_held_back_is_held_back_in_the_later_span(payouts, how):
    spans, state = Recording(detail="transparent"), {"iban": "CANARY-1", "bank": "VISIBLE"}
    display = {"display": {"iban": "mask"}, "masked argument": {"account": "mask"}}.get(how)

    @obs.agent(detail="summary" if how == "summary-only run" else None)
    @obs.tool(display=display)
    @payouts.check(read=lambda: state, expect=obs.has(iban="another"))
    def pay(account):
        pass

    pay("CANARY-1" if how == "masked argument" else "main")
    spans.clear()
    assert len(payouts.after(3601)) == 1
    assert b"CANARY" not in spans.wire
    assert (b"VISIBLE" in spans.wire) == (how == "display")


@sqlite_only
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"store": None}, "go together"),
        (lambda: {"within": None}, "go together"),
        (lambda: {"store": "agent.db"}, "go together"),
        (lambda: {"within": 0}, "above 0"),
        (lambda: {"within": "1h"}, "number of seconds"),
        (lambda: {"read": lambda self: 1}, "'self', which is not an input"),
        (lambda: {"read": lambda db: 1, "ignore": ["db"]}, "'db', which is not an input"),
        (lambda: {"read": lambda api_key: 1}, "'api_key', which is a credential"),
        (lambda: {"target": "{api_key}"}, "'api_key', which is a credential"),
        (lambda: {"expect": obs.has("api_key")}, "'api_key', which is a credential"),
        (lambda: {"expect": lambda state, before: 1}, "saves no state"),
        (lambda: {"expect": obs.has(total=lambda before: 1)}, "saves no state"),
        (lambda: {"expect": obs.reflects()}, "saves no state"),
        (lambda: {"unchanged": lambda: 1}, "saves no state"),
        (lambda: {"read": obs.read_tool("get", "invoice")}, "read_tool"),
    ],
)
def test_what_no_other_process_could_finish_raises_at_decoration(payouts, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        payouts.check(**options())(lambda self, invoice, db, api_key: None)


@sqlite_only
def test_so_do_a_block_and_two_checks_of_one_name(payouts):
    with pytest.raises(TypeError, match="decorated function"), payouts.check(read=lambda: 1):
        pass
    with pytest.raises(TypeError, match="rename one"):
        payouts.check()(payouts.check()(lambda invoice: None))
    with pytest.raises(TypeError, match=r"obs\.Store"):
        obs.recheck("agent.db")


@sqlite_only
def test_mistakes_that_show_only_later_are_logged(payouts, tmp_path, caplog):
    for state in ("paid", "sent"):
        pay = payouts.check(expect=state)(lambda invoice: None)
    obs.Gate(store=obs.Store(tmp_path / "other.db"))(pay)("A")
    assert "was defined again" in caplog.text
    assert "has another store than its gate" in caplog.text
