"""Stores written by earlier releases still open whole, and still do their job.

The files in stored/ were made by `write` and `write_later`, and must never be made again: add one
for each change of the schema. For PostgreSQL they are the output of `pg_dump --inserts`, without
its schema's name.
"""

import contextlib
import shutil

import pytest

import otel_agent_obs as obs
from tests.support.stores import STORED, load_stored, sql

TRANSITIONS = {"gather": ["query"], "query": ["report"]}


def shop(store, *, asking=False):
    def pay(order, cents=4200):
        if order == "raised":
            raise TimeoutError
        return order

    pay.__module__, pay.__qualname__ = "shop", "pay"
    guards = [obs.no_blind_retry, lambda request: obs.Ask("退款?") if asking else None]
    gate = obs.Gate(
        guards=guards,
        store=store,
        failed=lambda result: result.startswith("failed"),
        otherwise=lambda refusal: refusal,
        approval_ttl=99 * 365 * 86400,
    )
    return obs.agent("billing", conversation_id="c1", request_id="r1")(gate(pay))


def write(store):
    pay, ask = shop(store), shop(store, asking=True)
    pay("returned")
    store.deliver(id)
    for order in ("raised", "raised", "failed", "failed, then settled"):
        with contextlib.suppress(TimeoutError):
            pay(order)
    store.settle(store.unsettled()[-1].id, happened=True, actor="operator")
    ask("pending")
    for order in ("approved", "rejected", "used"):
        store.decide(ask(order).id, approve=order != "rejected", actor="operator")
    ask("used")
    for key in ("between", "visiting", "finished"):
        machine = obs.StateMachine("incident", TRANSITIONS, "gather", store=store, key=key)
        with contextlib.suppress(KeyboardInterrupt), machine.enter("query"):
            machine.data["rows"] = [1, "é", None]
            if key == "visiting":
                raise KeyboardInterrupt
    with machine.enter("report"):
        pass


def payer(store, paid):
    def pay(invoice, note):
        key = obs.idempotency_key()
        if invoice == "raised":
            raise TimeoutError
        return key

    pay.__module__, pay.__qualname__ = "shop", "pay_out"
    years = 99 * 365 * 86400
    check = obs.check(
        "paid",
        read=lambda invoice: paid.get(invoice),
        expect=obs.adds("idempotency_key"),
        within=years,
        store=store,
        reconcile=True,
    )
    gate = obs.Gate(store=store, identity=["invoice"], remember_for=years)
    return obs.agent("billing", conversation_id="c1")(gate(check(pay)))


def write_later(store):
    pay = payer(store, {})
    pay("退款", "CANARY")
    with contextlib.suppress(TimeoutError):
        pay("raised", "CANARY")
    pay("remembered", "CANARY")
    store.settle(store.unsettled()[-1].id, happened=True, actor="operator")


@pytest.fixture(params=["version 1", "written now"])
def old(request, url):
    if request.param == "written now":
        write(obs.Store(url))
    else:
        load_stored("version_1", url)
    return obs.Store(url)


def test_a_stored_store_opens_whole_and_still_decides(old):
    rows = old.audit()
    assert [row.event for row in rows] == [
        *("running", "returned", "running", "raised", "denied", "running", "failed"),
        *("running", "failed", "happened", "pending", "pending", "approved", "pending"),
        *("rejected", "pending", "approved", "running", "returned"),
    ]
    assert {(row.tool, row.scope, row.request_id) for row in rows} == {("shop.pay", "c1", "r1")}
    assert [(c.phase, c.error_type) for c in old.unsettled()] == [
        ("raised", "TimeoutError"),
        ("failed", None),
    ]
    undelivered = []
    old.deliver(undelivered.append)
    assert undelivered == rows[2:]

    pay, ask = shop(old), shop(old, asking=True)
    (waiting,) = old.pending()
    assert (waiting.reason, ask("pending").id) == ("退款?", waiting.id)
    assert "raised TimeoutError" in str(pay("raised"))
    assert ask("approved") == "approved"
    assert isinstance(ask("rejected"), obs.Denied)
    assert isinstance(ask("used"), obs.ApprovalPending)

    following = {"between": ("report",), "visiting": ("query", "report"), "finished": ()}
    for key, expected in following.items():
        machine = obs.StateMachine("incident", TRANSITIONS, "gather", store=old, key=key)
        assert (machine.next, machine.visits["query"]) == (expected, 1)
        assert machine.data == {"rows": [1, "é", None]}


def test_a_stored_store_still_knows_its_keys_and_finishes_its_verdicts(url):
    load_stored("version_1_later", url)
    rows = sql(url, "SELECT idempotency_key FROM agent_obs_tries ORDER BY call_id")
    keys = dict(zip(["退款", "raised", "remembered"], [key for (key,) in rows], strict=True))
    store = obs.Store(url)
    pay = payer(store, {invoice: [{"idempotency_key": key}] for invoice, key in keys.items()})
    assert [call.phase for call in store.unsettled()] == ["unverified", "raised"]
    sql(url, "UPDATE agent_obs_awaited SET due_at = 0")  # Whatever the clock says.
    assert [verdict.status for verdict in obs.recheck(store)] == ["observed"] * 3
    assert pay("remembered", "reworded") == keys["remembered"]
    assert store.unsettled() == []


@pytest.mark.parametrize("name", ["version_1", "version_1_later"])
def test_the_tables_have_not_changed_without_a_new_version(tmp_path, name):
    shutil.copy(STORED / f"{name}.sqlite", tmp_path / "old.db")
    obs.Store(tmp_path / "new.db")
    old, new = (
        sql(str(tmp_path / file), "SELECT tbl_name, sql FROM sqlite_master ORDER BY name")
        for file in ("old.db", "new.db")
    )
    assert old == [row for row in new if row[0] in dict(old)]
