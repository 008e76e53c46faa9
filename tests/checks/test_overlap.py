"""Calls that look at one state at the same time."""

import asyncio
import gc
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

import otel_agent_obs as obs
from tests.support import internals

OK, OVERLAP = "expected_state_observed", "overlapping_action"


def together(*calls):
    """Each call's reason, or None. All baselines are read before any action goes on."""

    async def one(call):
        with obs.agent("run"):
            await call
            return next((verdict.reason for verdict in obs.verdicts()), None)

    async def everything():
        return await asyncio.gather(*map(one, calls))

    return asyncio.run(everything())


class Shop:
    def __init__(self):
        self.state = {}

    def read(self):
        return self.state

    def tool(self, expect, name="shop", **options):
        @obs.check(name, expect=expect, **{"read": self.read, **options})
        async def write(lost=False, **fields):
            await asyncio.sleep(0)
            if not lost:
                self.state.update(fields)
            await asyncio.sleep(0)
            return "no" if lost else "ok"

        return write


@pytest.fixture(autouse=True)
def nothing_is_left_behind():
    yield
    assert not internals.checks_in_flight()


def test_a_count_cannot_tell_whose_write_it_saw():
    write = Shop().tool(lambda now, before: len(now) == len(before) + 1)
    assert together(write(a=1), write(b=1), write(c=1)) == [OVERLAP] * 3
    assert together(write(d=1), write(e=1, lost=True)) == [OVERLAP] * 2
    assert together(write(f=1)) == [OK]


def test_a_state_that_did_not_change_keeps_its_verdict():
    write = Shop().tool(lambda now, before: now != before)
    assert together(write(lost=True), write(lost=True)) == ["snapshot_not_advanced"] * 2


def test_has_overlaps_on_a_shared_field_only():
    write = Shop().tool(obs.has("a", "b"))
    assert together(write(a=1), write(b=1)) == [OK, OK]
    assert together(write(a=2), write(a=3, b=3)) == [OVERLAP, OVERLAP]


def test_adds_overlaps_where_one_item_could_match_both():
    outbox = []

    @obs.check("sent", read=lambda: outbox, expect=obs.adds("to", "text"))
    async def send(to, text, lost=False):
        await asyncio.sleep(0)
        outbox.extend([] if lost else [{"to": to, "text": text}])

    found = together(send("ann", "a"), send("ann", "b"), send("ann", "c", lost=True))
    assert found == [OK, OK, "expected_state_not_observed"]
    assert together(send("bob", "a"), send("bob", "a", lost=True)) == [OVERLAP] * 2


@pytest.mark.parametrize(
    ("other", "reasons"),
    [
        ({"a": 1}, [OVERLAP, OVERLAP]),
        (lambda state: "a" in state, [OVERLAP, OVERLAP]),
        ({"a": 2}, [OK, "expected_state_not_observed"]),
        (lambda state: "b" in state, [OK, "expected_state_not_observed"]),
    ],
)
def test_a_value_overlaps_with_whatever_it_would_satisfy(other, reasons):
    shop = Shop()
    assert together(shop.tool({"a": 1})(a=1), shop.tool(other)(lost=True)) == reasons


def test_one_predicate_on_different_orders_keeps_its_verdicts():
    write = Shop().tool(lambda state, order: order in state)
    assert together(write(order="a", a=1), write(order="b", b=1)) == [OK, OK]
    assert together(write(order="c", c=1), write(order="c", lost=True)) == [OVERLAP] * 2


def test_a_no_beside_a_write_is_not_blocked():
    write = Shop().tool(obs.has("a", "b"), declined=lambda result: result == "no")
    assert together(write(a=1), write(b=1, lost=True)) == [OK, OVERLAP]


def test_a_call_with_no_baseline_keeps_its_verdict_but_disturbs_others():
    shop = Shop()
    blind, careful = shop.tool(obs.has("a"), baseline=False), shop.tool(obs.has("a"))
    assert together(careful(a=1, lost=True), blind(a=1)) == [OVERLAP, OK]


def test_observe_disturbs_nobody():
    shop = Shop()
    write = shop.tool(lambda now, before: now != before)
    assert together(write(a=1), obs.aobserve("shop", read=shop.read, expect={})) == [OK, OK]


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"target": "shop"}, OVERLAP), ({"target": "shop", "name": "other"}, OK), ({}, OK)],
)
def test_different_reads_share_a_state_by_name_and_target(options, reason):
    shop = Shop()
    first = shop.tool(obs.has("a"), read=lambda: shop.state, target="shop")
    second = shop.tool(obs.has("a"), read=lambda: shop.state, **options)
    assert together(first(a=1), second(a=1)) == [reason] * 2


def test_self_is_a_part_of_the_state():
    class Counter:
        n = 0
        __eq__, __hash__ = (lambda self, other: True), (lambda self: 0)

        @obs.check("n", read=lambda self: self.n, expect=lambda n, before: n == before + 1)
        async def count(self):
            await asyncio.sleep(0)
            self.n += 1

    one, other = Counter(), Counter()
    assert together(one.count(), other.count()) == [OK, OK]
    assert together(one.count(), one.count()) == [OVERLAP] * 2


def test_an_argument_that_is_the_state_is_shared_though_it_changes():
    @obs.check("cart", read=lambda cart: len(cart), expect=lambda n, before: n == before + 1)
    async def add(cart):
        cart.append("item")
        await asyncio.sleep(0)

    cart = []
    assert together(add(cart), add(cart)) == [OVERLAP] * 2


def test_stacked_checks_watch_one_action():
    shop = Shop()
    grew = lambda now, before: len(now) > len(before)  # noqa: E731
    write = obs.check("outer", read=shop.read, expect=grew, otherwise="raise")(shop.tool(grew))
    assert together(write(a=1)) == [OK]


def test_a_write_to_another_order_at_the_same_time_is_not_collateral():
    orders = {"o1": "paid", "o2": "paid"}

    @obs.check(
        "order",
        read=lambda order: orders[order],
        expect="refunded",
        unchanged=lambda order: [status for name, status in orders.items() if name != order],
    )
    async def refund(order):
        await asyncio.sleep(0)
        orders[order] = "refunded"

    assert together(refund("o1"), refund("o2")) == [OK, OVERLAP]


def test_threads_overlap_too():
    outbox, both = [], threading.Barrier(2, timeout=60)

    def send(lost):
        with obs.check("sent", read=outbox.__len__, expect=lambda n, before: n > before) as check:
            both.wait()
            outbox.extend([] if lost else ["mail"])
            both.wait()
        return check.verdict.reason

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(send, [False, True])) == [OVERLAP] * 2


def test_a_call_that_never_began_is_forgotten():
    check = obs.check("n", read=lambda: 0, expect=1)

    async def act():
        pass

    with pytest.raises(TypeError):
        check(lambda: None)("unexpected")
    with pytest.raises(TypeError):
        asyncio.run(check(act)("unexpected"))
    with warnings.catch_warnings(action="ignore"):
        check(lambda: act())()
        gc.collect()
    assert not internals.checks_in_flight()


SHAPES = {
    "count": (lambda rows: len(rows), lambda n, goal: n >= goal),
    "record": (lambda rows: {"goal": len(rows)}, lambda s, goal: s["goal"] >= goal),
    "rows": (lambda rows: [{"id": n} for n in rows], lambda s, goal: len(s) >= goal),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_one_write_that_reaches_two_minimums_proves_neither(shape):
    rows, (view, expect) = [], SHAPES[shape]

    @obs.check("rows", read=lambda: view(rows), expect=expect)
    async def fill(goal, lost=False):
        await asyncio.sleep(0)
        rows.extend([] if lost else range(1, goal + 1))
        await asyncio.sleep(0)

    assert together(fill(5), fill(3, lost=True)) == [OVERLAP] * 2
    rows.clear()
    assert together(fill(3), fill(5, lost=True)) == [OK, "expected_state_not_observed"]


@pytest.mark.parametrize(
    ("view", "expect", "orders"),
    [
        (dict.fromkeys, lambda state, order: order in state, (1, 2)),
        (list, lambda state, order: order in state, (1, 2)),
        (iter, lambda state, order: order in state, ("A-1", "A-17")),
        (" ".join, lambda text, order: order in text, ("one", "two")),
        (lambda done: {1, 2} - set(done), lambda state, order: order not in state, (1, 2)),
        (lambda done: [{"order": n} for n in done], lambda s, order: {"order": order} in s, (1, 2)),
    ],
)
def test_arguments_that_name_two_parts_of_a_state_keep_their_verdicts(view, expect, orders):
    done = []

    @obs.check("orders", read=lambda: view(done), expect=expect)
    async def ship(order):
        await asyncio.sleep(0)
        done.append(order)
        await asyncio.sleep(0)

    assert together(*map(ship, orders)) == [OK, OK]
