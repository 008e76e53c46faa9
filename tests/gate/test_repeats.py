"""Which calls are repeats, and the key that they share."""

import asyncio
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest

import otel_agent_obs as obs
from tests.support.stores import eventually, sql, sqlite_only


def careful(store, **options):
    refused = {"guards": [obs.no_blind_retry], "otherwise": lambda refusal: "refused"}
    return obs.Gate(store=store, **refused | options)


def pay(invoice, note=""):
    return "failed" if invoice.startswith("lost") else "paid"


def failed(result):
    return result == "failed"


def phases(store):
    return [call.phase for call in store.unsettled()]


def test_a_reworded_note_is_the_same_call(gated, store):
    act = gated(careful(store, identity=["invoice"], failed=failed))(pay)
    assert [act("lost", "rent"), act("lost", "the rent")] == ["failed", "refused"]
    assert act("lost too", "rent") == "failed"


@sqlite_only
def test_a_tool_that_lacks_a_name_uses_all_its_own_and_tools_stay_apart(store):
    gate = careful(store, identity=["invoice", "account"], failed=bool)
    act = gate(pay)
    assert [act("A", "x"), act("A", "y"), act("A", "x")] == ["paid", "paid", "refused"]
    assert gate(lambda invoice, note: "ran")("A", "x") == "ran"


def test_calls_match_as_they_did_before_identity_was_set_and_after_it_is_taken_away(store):
    plain = careful(store, failed=failed, remember_for=60)(pay)
    by_invoice = careful(store, failed=failed, identity="invoice")(pay)
    plain("lost", "x"), plain("A", "x"), by_invoice("lost too", "x")
    assert {by_invoice("lost", "x"), by_invoice("A", "x"), plain("lost too", "x")} == {"refused"}
    assert by_invoice("lost", "y") == "failed"


@sqlite_only
def test_an_approval_still_binds_every_argument(store, one_run):
    guards = [lambda request: obs.Ask("Sure?")]
    act = obs.Gate(guards=guards, store=store, identity=["invoice"], otherwise=lambda e: e)(pay)
    store.decide(act("A", "x").id, approve=True, actor="operator")
    assert isinstance(act("A", "y"), obs.ApprovalPending)
    assert act("A", "x") == "paid"


def test_of_reworded_calls_that_race_one_runs(store):
    passed = threading.Barrier(8)

    def together(request):
        passed.wait(60)

    guards = [obs.no_blind_retry, together]
    act = careful(store, guards=guards, identity=["invoice"], remember_for=60, hook_timeout=60)(pay)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: act("A", str(n)), range(8)))
    assert sorted(answers) == ["paid", *["refused"] * 7]


def test_a_caller_that_gave_up_on_a_thread_does_not_pay_twice(store):
    paid, began, go = [], threading.Event(), threading.Event()

    @careful(store, remember_for=60, otherwise=str)
    def slow(invoice):
        began.set()
        go.wait(60)
        paid.append(invoice)

    async def main():
        call = asyncio.create_task(asyncio.to_thread(slow, "A"))
        await asyncio.to_thread(began.wait, 60)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(call, 0.01)
        go.set()

    asyncio.run(main())
    eventually(lambda: paid and not store.unsettled())
    assert "already took effect; do not repeat it" in slow("A")
    assert paid == ["A"]


def test_a_call_is_remembered_for_so_long_and_only_if_it_took_effect(store, url):
    act = careful(store, remember_for=600, failed=failed)(pay)
    for invoice in ("A", "lost, and paid", "lost"):
        act(invoice)
    for call, happened in zip(store.unsettled(), [True, False], strict=True):
        store.settle(call.id, happened=happened, actor="operator")
    sql(url, "UPDATE agent_obs_calls SET updated_at = updated_at - 300")
    store.prune(timedelta(0))
    assert [act("A"), act("lost, and paid"), act("lost")] == ["refused", "refused", "failed"]
    sql(url, "UPDATE agent_obs_calls SET updated_at = updated_at - 300")
    assert act("A") == "paid"


@sqlite_only
def test_a_read_only_tool_is_never_remembered(store):
    look = obs.tool(read_only=True)(careful(store, remember_for=60)(lambda: obs.idempotency_key()))
    assert len({look(), look(), "refused"}) == 3


class Provider:
    """It drops a duplicate key, and loses as many replies as it is told to."""

    def __init__(self, losses=0):
        self.losses, self.keys, self.made = losses, [], {}

    def pay(self, invoice, note=""):
        self.keys.append(key := obs.idempotency_key())
        self.made.setdefault(key, {"invoice": invoice})
        self.losses -= 1
        if self.losses >= 0:
            raise TimeoutError


def insist(act, *args):
    with obs.agent("billing"):
        while True:
            with suppress(TimeoutError):
                act(*args)
                return [verdict.status for verdict in obs.verdicts()]


def test_repeats_share_a_key_and_the_one_that_returns_settles_them(gated, store):
    provider = Provider(losses=2)
    act = gated(obs.Gate(store=store))(provider.pay)
    insist(act, "A"), insist(act, "A"), insist(act, "B")
    assert [provider.keys.count(key) for key in provider.made] == [3, 1, 1]
    assert uuid.UUID(provider.keys[0]).version == 4
    assert store.unsettled() == []
    settled = [row for row in store.audit() if row.event == "happened"]
    assert [store.call(row.actor).phase for row in settled] == ["returned"] * 2


@sqlite_only
def test_a_remembered_call_keeps_its_key_and_another_conversation_gets_its_own(store):
    act = obs.Gate(store=store, remember_for=60)(lambda invoice: obs.idempotency_key())
    with obs.agent("a", conversation_id="other"):
        elsewhere = act("A")
    assert act("A") == act("A") != elsewhere


@sqlite_only
@pytest.mark.parametrize("ending", ["did not ask", "asked in a read", "failed", "no effect"])
def test_no_other_repeat_settles_an_earlier_try(store, ending):
    tries = iter(["first", ending])

    @obs.Gate(store=store, failed=failed, no_effect=PermissionError)
    @obs.check("key", read=lambda: bool(obs.idempotency_key()), expect=True, baseline=False)
    def act():
        if (this := next(tries)) in ("first", "failed", "no effect"):
            obs.idempotency_key()
        if this == "no effect":
            raise PermissionError
        return "failed" if this in ("first", "failed") else "ok"

    act()
    (first,) = store.unsettled()
    with suppress(PermissionError):
        act()
    assert store.unsettled()[0] == first


@pytest.mark.parametrize("expect", [obs.adds("invoice"), lambda made: made[0] and True])
def test_a_repeats_check_judges_by_the_first_trys_baseline(store, expect):
    provider = Provider(losses=2)
    check = obs.check("made", read=lambda: list(provider.made.values()), expect=expect)
    assert insist(obs.Gate(store=store)(check(provider.pay)), "A")[-1] == "observed"
    assert store.unsettled() == []


@sqlite_only
def test_so_a_provider_that_pays_again_is_caught(store):
    provider = Provider(losses=1)
    check = obs.check("made", read=lambda: provider.keys, expect=obs.adds())
    assert insist(obs.Gate(store=store)(check(provider.pay)), "A") == ["blocked", "not_observed"]


@sqlite_only
def test_and_a_state_that_was_so_before_the_first_try_earns_no_tick(store):
    check = obs.check("made", read=lambda: "paid", expect="paid")
    assert insist(obs.Gate(store=store)(check(Provider(1).pay)), "A")[-1] == "needs_evidence"
    assert phases(store) == ["raised", "unverified"]


@sqlite_only
def test_two_tries_at_once_with_one_key_are_not_rivals(store):
    provider, both = Provider(), threading.Barrier(2)

    @obs.Gate(store=store)
    @obs.check("made", read=lambda: provider.made, expect=obs.adds("invoice"))
    def act(invoice):
        both.wait(60)
        provider.pay(invoice)
        both.wait(60)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(insist, [act] * 2, "AA")) == [["observed"]] * 2
    assert len(provider.made) == 1


@sqlite_only
def test_a_check_takes_the_key_unless_the_function_has_its_own(store):
    seen = []
    check = obs.check("key", read=lambda idempotency_key: seen.append(idempotency_key), expect=1)
    key = obs.Gate(store=store)(check(lambda: obs.idempotency_key()))()
    obs.Gate(store=store)(check(lambda idempotency_key: None))("mine")
    assert seen == [key, key, "mine", "mine"]


def test_with_no_gate_there_is_no_key_and_no_tick(caplog):
    with pytest.raises(RuntimeError, match="Gate with a store"):
        obs.Gate()(lambda: obs.idempotency_key())()
    record = {}
    check = obs.check("ours", read=lambda: record, expect=obs.has("idempotency_key", paid=True))
    assert insist(check(lambda: record.update(paid=True))) == ["needs_evidence"]
    assert "takes idempotency_key, and has none" in caplog.text


@sqlite_only
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"identity": []}, "one or more"),
        ({"identity": [1]}, "names"),
        ({"identity": True}, "names"),
        ({"identity": ["a"], "ignore": ["a"]}, "both"),
        ({"identity": ["a"], "store": None}, "need a store"),
        ({"remember_for": 60, "store": None}, "need a store"),
        ({"remember_for": -1}, "above 0"),
        ({"remember_for": True}, "number of seconds"),
        ({"remember_for": False}, "number of seconds"),
        ({"approval_ttl": True}, "number of seconds"),
        ({"scope": "tenant"}, "must be a function"),
        ({"ignore": 5}, "names of parameters"),
        ({"remember_for": timedelta(days=1)}, "number of seconds"),
    ],
)
def test_misuse_is_refused_when_the_gate_is_made(store, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        obs.Gate(**{"store": store} | options)
