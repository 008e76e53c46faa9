"""Stores written by earlier releases still open whole, and still do their job.

The files in stored/ were made by `write`, and must never be made again: add one for each new
schema version. The PostgreSQL one is the output of `pg_dump --inserts`, without its schema's name.
"""

import contextlib
import shutil
from pathlib import Path

import pytest

import otel_agent_obs as obs
from tests.support.stores import is_postgres, sql

STORED = Path(__file__).with_name("stored")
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


@pytest.fixture(params=["version 1", "written now"])
def old(request, url):
    if request.param == "written now":
        write(obs.Store(url))
    elif is_postgres(url):
        sql(url, (STORED / "version_1.sql").read_text(encoding="utf-8"))
    else:
        shutil.copy(STORED / "version_1.sqlite", url)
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


def test_the_tables_have_not_changed_without_a_new_version(tmp_path):
    shutil.copy(STORED / "version_1.sqlite", tmp_path / "old.db")
    obs.Store(tmp_path / "new.db")
    old, new = (
        sql(str(tmp_path / name), "SELECT tbl_name, sql FROM sqlite_master ORDER BY name")
        for name in ("old.db", "new.db")
    )
    assert old == [row for row in new if row[0] in dict(old)]
