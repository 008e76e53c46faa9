"""Stores written by earlier releases still open whole, and still do their job.

The files in stored/ must never be made again: add one for each change of the schema. For PostgreSQL
they are the output of `pg_dump --inserts`, without its schema's name.

| File | Made by | With |
|---|---|---|
| version_1 | release 0.1.0 | `write` |
| version_1_later | release 0.2.0 | `write_later` |
| version_1_scopes | release 0.2.0 | `write_scopes` |
| version_2 | the first release with version 2 | `write` |
| version_2_scopes | the same | `write_scopes` and `write_later` |
"""

import contextlib
import uuid
from datetime import timedelta

import pytest

import otel_agent_obs as obs
from tests.support.stores import load_stored, sql

YEARS = 99 * 365 * 86400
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
        approval_ttl=YEARS,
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
    check = obs.check(
        "paid",
        read=lambda invoice: paid.get(invoice),
        expect=obs.adds("idempotency_key"),
        within=YEARS,
        store=store,
        reconcile=True,
    )
    gate = obs.Gate(store=store, identity=["invoice"], remember_for=YEARS)
    return obs.agent("billing", conversation_id="c1")(gate(check(pay)))


def write_later(store):
    pay = payer(store, {})
    pay("退款", "CANARY")
    with contextlib.suppress(TimeoutError):
        pay("raised", "CANARY")
    pay("remembered", "CANARY")
    store.settle(store.unsettled()[-1].id, happened=True, actor="operator")


def wire(store, conversation, user=None, ask=False, **options):
    """`wire(...)(invoice, note)` gives its idempotency key, or why it was not run."""

    def send(invoice, note=""):
        return "lost " * invoice.startswith("lost") + obs.idempotency_key()

    send.__module__, send.__qualname__, send.__name__ = "shop", "wire", "wire"
    gate = obs.Gate(
        guards=[lambda request: obs.Ask(request.arguments["invoice"])] if ask else [],
        store=store,
        scope=lambda request: user,
        failed=lambda result: result.startswith("lost"),
        otherwise=lambda refusal: refusal,
        approval_ttl=YEARS,
        **{"identity": ["invoice"], "remember_for": YEARS} | options,
    )
    return obs.agent("billing", conversation_id=conversation)(gate(send))


# A conversation and a user. The last two are alike, so version 1 cannot say which was the scope.
WHO = {
    "chat": ("c1", None),
    "user": ("c1", "ann"),
    "nobody": (None, None),
    "namesake": ("bob", "bob"),
}


def write_scopes(store):
    store.decide(wire(store, "c1", "ann", ask=True)("pruned").id, approve=True, actor="operator")
    store.prune(timedelta(0))
    for name, who in WHO.items():
        for invoice in (f"lost {name}", f"paid {name}"):
            wire(store, *who)(invoice, "first")
        store.decide(wire(store, *who, ask=True)(name).id, approve=True, actor="operator")


@pytest.fixture(params=["version_1", "version_2", "written now"])
def old(request, url):
    if request.param == "written now":
        write(obs.Store(url))
    else:
        load_stored(request.param, url)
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
    assert ask("used") != "used"

    following = {"between": ("report",), "visiting": ("query", "report"), "finished": ()}
    for key, expected in following.items():
        machine = obs.StateMachine("incident", TRANSITIONS, "gather", store=old, key=key)
        assert (machine.next, machine.visits["query"]) == (expected, 1)
        assert machine.data == {"rows": [1, "é", None]}


def test_repeats_of_a_call_that_had_no_key_agree_on_one_and_cannot_settle_it(url):
    load_stored("version_1", url)
    store = obs.Store(url)
    before = store.unsettled()

    def pay(order, cents=4200):
        return obs.idempotency_key()

    pay.__module__, pay.__qualname__ = "shop", "pay"
    gate = obs.Gate(store=store, identity=["order"], otherwise=str)
    here, elsewhere = (obs.agent("billing", conversation_id=id)(gate(pay)) for id in ("c1", "c2"))
    assert here("raised") == here("raised") == str(uuid.uuid5(uuid.NAMESPACE_OID, before[0].id))
    assert "in another conversation raised TimeoutError" in elsewhere("raised")
    assert store.unsettled() == before


@pytest.mark.parametrize("name", ["version_1_later", "version_2_scopes"])
def test_a_stored_store_still_knows_its_keys_and_finishes_its_verdicts(url, name):
    load_stored(name, url)
    rows = sql(url, "SELECT idempotency_key FROM agent_obs_awaited ORDER BY started_at")
    keys = dict(zip(["退款", "raised", "remembered"], [key for (key,) in rows], strict=True))
    store = obs.Store(url)
    pay = payer(store, {invoice: [{"idempotency_key": key}] for invoice, key in keys.items()})
    assert phases(store, "shop.pay_out[pay]") == ["unverified", "raised"]
    assert sql(url, "SELECT DISTINCT conversation_id FROM agent_obs_awaited") == [("c1",)]
    sql(url, "UPDATE agent_obs_awaited SET due_at = 0")  # Whatever the clock says.
    assert [verdict.status for verdict in obs.recheck(store)] == ["observed"] * 3
    assert pay("remembered", "reworded") == keys["remembered"]
    assert phases(store, "shop.pay_out[pay]") == []


def phases(store, tool):
    return [call.phase for call in store.unsettled() if call.tool == tool]


SCOPES = pytest.mark.parametrize("name", ["version_1_scopes", "version_2_scopes"])


@SCOPES
def test_stored_calls_keep_their_keys_in_their_scope_and_refuse_other_conversations(url, name):
    load_stored(name, url)
    if name == "version_1_scopes":
        keys = "SELECT idempotency_key FROM agent_obs_tries ORDER BY call_id"
    else:
        keys = "SELECT idempotency_key FROM agent_obs_calls WHERE phase <> 'pending' "
        keys += "AND tool = 'shop.wire' ORDER BY started_at, id"
    stored = iter(sql(url, keys))
    store = obs.Store(url)
    for who, (conversation, user) in WHO.items():
        for invoice in (f"lost {who}", f"paid {who}"):
            (key,) = next(stored)
            elsewhere = wire(store, "c9", user)(invoice, "reworded")
            if user:
                assert elsewhere.endswith(key)
                assert not wire(store, conversation, "eve")(invoice, "first").endswith(key)
            else:
                assert "in another conversation" in elsewhere.reason
            assert wire(store, conversation, user)(invoice, "reworded").endswith(key)
            assert wire(store, conversation, user, identity=None)(invoice, "first").endswith(key)


@SCOPES
def test_stored_approvals_pass_in_their_conversation_or_scope_and_nowhere_else(url, name):
    load_stored(name, url)
    store = obs.Store(url)

    def passes(invoice, conversation, user=None):
        return isinstance(wire(store, conversation, user, ask=True)(invoice), str)

    for invoice in (*WHO, "pruned"):
        assert not passes(invoice, None)
        assert not passes(invoice, "c9")
        assert not passes(invoice, "c1", "eve")
    assert not passes("user", "ann")
    assert passes("chat", "c1")
    assert passes("user", "c9", "ann")
    assert passes("pruned", "c9", "ann")
    assert passes("namesake", "c9", "bob")


@SCOPES
def test_a_stored_approval_with_neither_passes_in_the_run_that_asked(url, name):
    load_stored(name, url)
    store = obs.Store(url)
    approved = (row for row in store.audit() if row.event == "approved")
    (asked,) = (row for row in approved if row.conversation_id is None)
    with obs.resume({"baggage": f"agent_obs.run.id={asked.run_id}"}):
        assert isinstance(wire(store, None, ask=True).__wrapped__("nobody"), str)
