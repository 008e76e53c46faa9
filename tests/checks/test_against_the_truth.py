"""Random shops, faults and interleavings, held against what each call really did."""

import asyncio
import collections
import itertools
import random
import sqlite3
from dataclasses import dataclass
from types import MappingProxyType, SimpleNamespace

import pydantic
import pytest

import otel_agent_obs as obs
from tests.support import internals

RIGHT = ["none", "none", "late"]
WRONG = ["dropped", "doubled", "wrong field", "collateral", "declined", "declined but done"]
FIELDS = ("status", "note", "cents", "read_at")


@dataclass
class Data:
    status: str
    note: str
    cents: int
    read_at: int


Model = pydantic.create_model("Model", **dict.fromkeys(FIELDS, (object, ...)))
Named = collections.namedtuple("Named", FIELDS)


def sqlite_row(fields):
    db = sqlite3.connect(":memory:")
    db.row_factory = sqlite3.Row
    row = db.execute("select " + ", ".join(f":{n} as {n}" for n in FIELDS), fields).fetchone()
    db.close()
    return row


RECORDS = [
    lambda fields: fields,  # the very object that the action changes
    dict,
    MappingProxyType,
    sqlite_row,
    *(lambda fields, cls=cls: cls(**fields) for cls in (Data, Model, Named, SimpleNamespace)),
]
COLLECTIONS = [list, tuple, iter, collections.deque, lambda items: dict(enumerate(items))]


def field(record, name):
    return getattr(record, name) if hasattr(record, name) else record[name]


def size(items):
    return len(list(items))


# For each: what `read` gives, what the action does, and the expectation.
KINDS = {
    "value": ("status", "set", "new"),
    "predicate": ("order", "set", lambda order: field(order, "status") == "new"),
    "has": ("order", "set", obs.has("status")),
    "reflects": ("order", "set", obs.reflects()),
    "has, before": ("order", "pay", obs.has(cents=lambda before: field(before, "cents") + 1)),
    "before": ("order", "pay", lambda now, before: field(now, "cents") > field(before, "cents")),
    "adds": ("history", "append", obs.adds("status")),
    "count": ("history", "append", lambda now, before: size(now) == size(before) + 1),
}


@dataclass
class Call:
    order: int
    status: str
    fault: str
    delays: list
    verdict: obs.Verdict = None


class Shop:
    def __init__(self, rng, kind):
        self.view, self.effect, self.expect = KINDS[kind]
        self.record, self.collection = rng.choice(RECORDS), rng.choice(COLLECTIONS)
        self.clock = itertools.count() if rng.random() < 0.3 else itertools.repeat(0)
        self.orders = [{"status": "old", "note": "", "cents": 0, "read_at": 0} for _ in range(4)]
        self.histories = [[dict(order)] for order in self.orders]
        self.ledger = 0  # No call should touch it.
        self.late = []

    def read(self, order):
        while self.late and self.late[0][0] <= 0:
            self.late.pop(0)[1]()
        for write in self.late:
            write[0] -= 1
        self.orders[order]["read_at"] = next(self.clock)
        if self.view == "history":
            return self.collection([self.record(item) for item in self.histories[order]])
        fields = self.orders[order]
        return fields["status"] if self.view == "status" else self.record(fields)

    def rest(self):
        return self.ledger

    def write(self, call, name="status"):
        order = self.orders[call.order]
        if self.effect == "append":
            self.histories[call.order].append({**order, name: call.status})
        elif self.effect == "pay" and name == "status":
            order["cents"] += 1
        else:
            order[name] = call.status

    def act(self, call):
        if call.fault == "late":
            self.late.append([1, lambda: self.write(call)])
        elif call.fault == "wrong field":
            self.write(call, "note")
        elif call.fault not in ("dropped", "declined"):
            for _ in range(2 if call.fault == "doubled" else 1):
                self.write(call)
        self.ledger += call.fault == "collateral"
        return "no" if "declined" in call.fault else "ok"

    async def run(self, call):
        options = {"declined": lambda result: result == "no", "unchanged": self.rest, "wait": 5}

        @obs.check("order", read=self.read, expect=self.expect, **options)
        async def tool(order, status):
            await turns(call.delays[1])
            result = self.act(call)
            await turns(call.delays[2])
            return result

        await turns(call.delays[0])
        with obs.agent("run"):
            await tool(call.order, call.status)
            call.verdict = next(iter(obs.verdicts()), None)


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


def faults_of(kind):
    """A fault that leaves all that the expectation speaks of right is none."""
    _, effect, _ = KINDS[kind]
    unseen = {"doubled"} if effect == "set" or kind == "before" else set()
    unseen |= {"wrong field"} if kind == "count" else set()
    return RIGHT + [fault for fault in WRONG if fault not in unseen]


def played(kind, seed, apart=False, at_once=True):
    rng = random.Random(f"{kind} {seed}")
    shop = Shop(rng, kind)
    # A value or a predicate that another call has overwritten is rightly not observed.
    statuses = ["new"] if kind in ("value", "predicate") else ["new", "newer"]
    faults = [fault for fault in faults_of(kind) if not (apart and fault == "collateral")]
    calls = [
        Call(
            n if apart else rng.randrange(2),
            rng.choice(statuses),
            rng.choice(faults),
            [rng.randrange(top) for top in (12, 4, 4)],
        )
        for n in range(rng.randint(1, 4))
    ]

    async def play():
        for group in [calls] if at_once else [[call] for call in calls]:
            await asyncio.gather(*map(shop.run, group))

    asyncio.run(play())
    return calls


@pytest.fixture(autouse=True)
def no_real_waiting(monkeypatch):
    internals.skip_pauses_between_reads(monkeypatch)


@pytest.mark.parametrize("kind", KINDS)
def test_no_wrong_write_is_observed_and_no_right_one_is_not_observed(kind):
    met = collections.Counter()
    for seed in range(150):
        for call in played(kind, seed):
            status = call.verdict and call.verdict.status
            assert status != ("not_observed" if call.fault in RIGHT else "observed"), (seed, call)
            met[call.verdict.reason if call.verdict else call.fault] += 1
    for case in "expected_state_observed", "overlapping_action", "unexpected_change", "declined":
        assert met[case], f"no call came to {case}"


@pytest.mark.parametrize("kind", KINDS)
def test_calls_on_different_orders_get_the_verdicts_that_each_would_get_alone(kind):
    for seed in range(40):
        at_once, in_turn = (played(kind, seed, True, at_once) for at_once in (True, False))
        for one, other in zip(at_once, in_turn, strict=True):
            assert (one.verdict and one.verdict.reason) == (other.verdict and other.verdict.reason)
            assert one.fault not in RIGHT or one.verdict.status == "observed", (seed, one)
