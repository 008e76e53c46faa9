"""Checks that share a name: a verdict is finished by the right one, or by none."""

from functools import partial

import pytest

import otel_agent_obs as obs
from tests.support import internals
from tests.support.stores import sqlite_only

pytestmark = sqlite_only
OBSERVED = "expected_state_observed"


@pytest.fixture
def new_process(monkeypatch):
    return lambda: internals.forget_defined_checks(monkeypatch)


def look_up(bank, invoice):
    return {"paid": invoice in bank}


def make(payouts, bank, how="closure"):
    read = partial(look_up, bank) if how == "partial" else lambda invoice: look_up(bank, invoice)
    expect = obs.has(paid=lambda invoice: True)
    return payouts.check(read=read, expect=expect)(lambda invoice: None)


@pytest.mark.parametrize("how", ["closure", "partial"])
def test_two_products_of_one_factory_each_read_their_own_state(payouts, how):
    first, second = set(), set()
    make(payouts, first, how)("A")
    make(payouts, second, how)("B")
    first.add("B"), second.add("A")
    assert payouts.after(60) == []
    first.add("A"), second.add("B")
    assert payouts.after(600) == [OBSERVED] * 2


@pytest.mark.parametrize(("ours", "theirs"), [("AB", "BA"), ("AB", "B"), ("A", "BA")])
def test_another_process_does_not_guess_which_product_it_was(
    payouts, new_process, caplog, ours, theirs
):
    banks = {"A": set(), "B": set()}
    pay, *_ = [make(payouts, banks[name]) for name in ours]
    pay("INV-7")
    banks["B"].add("INV-7")
    new_process()
    for name in theirs:
        make(payouts, banks[name])
    assert (payouts.after(3601), payouts.rows()) == ([], 1)
    assert "is due, but has namesakes that it may be taken for: give each" in caplog.text


@pytest.mark.parametrize("how", ["closure", "partial"])
def test_the_same_check_made_again_is_still_one_check(payouts, new_process, caplog, how):
    bank = set()
    for invoice in "AB":
        make(payouts, bank, how)(invoice)
    bank.update("AB")
    new_process()
    make(payouts, bank, how)
    assert (payouts.after(2), caplog.text) == ([OBSERVED] * 2, "")


def test_nor_does_it_guess_among_the_checks_of_other_stores(payouts, new_process, tmp_path):
    make(payouts, set())("A")
    new_process()
    for tenant in ("one", "two"):
        make(type(payouts)(obs.Store(tmp_path / tenant), None), {"A"})
    assert payouts.after(2) == []
