import asyncio
import json
import threading
import time

import pytest

import otel_agent_obs as obs
from tests.support.stores import sql

pytestmark = pytest.mark.usefixtures("one_run")


def asks(request):
    return obs.Ask("Sure?")


def pending(act, *args):
    with pytest.raises(obs.ApprovalPending) as caught:
        act(*args)
    return caught.value


def approve(store, act, *args):
    store.decide(pending(act, *args).id, approve=True, actor="operator")


def test_with_nobody_to_ask_an_ask_denies(gated):
    with pytest.raises(obs.Denied, match="nobody to ask: Sure"):
        gated(obs.Gate(guards=[asks]))(lambda: "ran")()


@pytest.mark.parametrize(
    ("answer", "events"),
    [(True, ["approved", "running", "returned"]), (False, ["rejected", "denied"])],
)
def test_an_approver_decides_and_is_on_record(gated, store, answer, events):
    def approver(request):
        assert request.reason == "Sure? Quite sure?"
        assert store.call(request.call_id).phase == "waiting"
        return obs.Decision(answer, "operator")

    guards = [asks, lambda request: obs.Ask("Quite sure?")]
    gate = obs.Gate(guards=guards, approver=approver, store=store, otherwise=lambda e: "refused")
    assert gated(gate)(lambda: "ran")() == ("ran" if answer else "refused")
    assert [(row.event, row.actor) for row in store.audit()] == [
        ("waiting", None),
        *((event, "operator") for event in events),
    ]


def test_an_approver_may_take_longer_than_a_hook(gated):
    def approver(request):
        time.sleep(0.6)
        return obs.Decision(True, "operator")

    assert gated(obs.Gate(guards=[asks], approver=approver, hook_timeout=0.5))(lambda: "ran")()


def test_arguments_changed_during_the_wait_are_not_the_ones_that_run(gated):
    command = {"argv": ["rm", "old.log"]}

    def approver(request):
        command["argv"][1] = "everything"
        request.arguments["command"]["argv"].append("more")
        return obs.Decision(True, "operator")

    run = gated(obs.Gate(guards=[asks], approver=approver))(lambda command: command["argv"])
    assert run(command) == ["rm", "old.log"]


def test_a_saved_approval_does_not_pass_arguments_changed_since(gated, store):
    run = gated(obs.Gate(guards=[asks], store=store))(lambda argv: argv)
    argv = ["rm", "old.log"]
    asked = pending(run, argv)
    argv[1] = "everything"
    store.decide(asked.id, approve=True, actor="operator")
    assert pending(run, argv).id != asked.id
    assert run(**asked.request.arguments) == ["rm", "old.log"]


def test_a_saved_approval_is_asked_once_and_used_once(gated, store):
    ran = []
    act = gated(obs.Gate(guards=[asks], store=store))(lambda n: ran.append(n))
    first = pending(act, 1)
    assert pending(act, 1).id == first.id
    assert json.loads(json.dumps(first.carrier)) == first.carrier
    assert [(a.id, a.reason, a.digest) for a in store.pending()] == [
        (first.id, "Sure?", first.request.digest)
    ]
    store.decide(first.id, approve=True, actor="operator")
    assert (ran, store.pending()) == ([], [])
    act(1)
    assert pending(act, 1).id != first.id
    assert ran == [1]
    assert [(row.event, row.actor) for row in store.audit() if row.approval_id == first.id] == [
        ("pending", None),
        ("pending", None),
        ("approved", "operator"),
        ("running", "operator"),
        ("returned", "operator"),
    ]


def test_a_rejection_denies_the_next_call_and_a_later_one_asks_anew(store):
    act = obs.Gate(guards=[asks], store=store)(lambda: "ran")
    first = pending(act)
    store.decide(first.id, approve=False, actor="operator")
    with pytest.raises(obs.Denied, match="refused"):
        act()
    assert pending(act).id != first.id


def test_an_approval_for_one_card_does_not_pass_another_though_the_field_is_masked(store):
    @obs.tool(display={"card": "mask", "token": "hide"})
    @obs.Gate(guards=[asks], store=store)
    def charge(card, token):
        return card

    approve(store, charge, "4111111111111111", "t")
    pending(charge, "4000000000000002", "t")
    pending(charge, "4111111111111111", "u")
    assert charge("4111111111111111", "t") == "4111111111111111"


def test_an_approval_is_bound_to_the_tools_qualified_name(store):
    gate = obs.Gate(guards=[asks], store=store, scope=lambda request: "ann")

    class Staging:
        @gate
        def drop(self, table):
            return "dropped"

    class Production:
        @gate
        def drop(self, table):
            return "dropped"

    approve(store, Staging().drop, "users")
    pending(Production().drop, "users")
    assert Staging().drop("users") == "dropped"


def test_an_approval_is_bound_to_its_conversation(store):
    act = obs.Gate(guards=[asks], store=store)(lambda: "ran")
    with obs.agent("a", conversation_id="one"):
        asked = pending(act)
    store.decide(asked.id, approve=True, actor="operator")
    with obs.agent("a", conversation_id="two"):
        pending(act)
    pending(act)
    with obs.resume(asked.carrier):
        assert act() == "ran"


def test_a_scope_function_replaces_the_conversation(store):
    gate = obs.Gate(
        guards=[asks], store=store, ignore=["user"], scope=lambda r: r.arguments["user"]
    )
    act = gate(lambda user: "ran")
    approve(store, act, 1)
    pending(act, 2)
    with obs.agent("a", conversation_id="another"):
        assert act(1) == "ran"


def expire(url):
    sql(url, "UPDATE agent_obs_approvals SET expires_at = requested_at - 1")


def test_an_approval_expires_undecided(store):
    act = obs.Gate(guards=[asks], store=store, approval_ttl=0.05)(lambda: "ran")
    asked = pending(act)
    time.sleep(0.1)
    assert store.pending() == []
    with pytest.raises(LookupError, match="expired"):
        store.decide(asked.id, approve=True, actor="operator")


def test_an_approval_expires_unused(store, url):
    act = obs.Gate(guards=[asks], store=store)(lambda: "ran")
    approve(store, act)
    expire(url)
    pending(act)


def test_an_approval_that_expires_just_before_the_claim_does_not_pass(store, url):
    auditor = lambda request: expire(url) if request.phase == "allowed" else None  # noqa: E731
    act = obs.Gate(guards=[asks], auditors=[auditor], store=store)(lambda: "ran")
    approve(store, act)
    with pytest.raises(obs.Denied, match="expired"):
        act()


def test_an_approval_does_not_override_a_guard_and_is_not_spent_by_a_denial(store):
    answers = [None, obs.Deny("Frozen."), None]
    act = obs.Gate(guards=[asks, lambda request: answers.pop(0)], store=store)(lambda: "ran")
    approve(store, act)
    with pytest.raises(obs.Denied, match="Frozen"):
        act()
    assert act() == "ran"


def test_a_decision_is_final_and_must_be_well_formed(store):
    asked = pending(obs.Gate(guards=[asks], store=store)(lambda: None))
    with pytest.raises(TypeError, match="True or False"):
        store.decide(asked.id, approve="no", actor="operator")
    with pytest.raises(LookupError, match="no approval"):
        store.decide("' OR 1=1 --", approve=True, actor="operator")
    store.decide(asked.id, approve=False, actor="operator")
    with pytest.raises(LookupError, match="already rejected by 'operator'"):
        store.decide(asked.id, approve=True, actor="other")


def test_any_text_can_be_a_reason_or_a_scope(store):
    text = "删除? 100% {x} ' \ud800 \0"
    act = obs.Gate(guards=[lambda r: obs.Ask(text)], scope=lambda r: text * 900, store=store)(
        lambda: "ran"
    )
    asked = pending(act)
    assert store.pending()[0].reason == r"删除? 100% {x} ' \ud800 \x00"
    store.decide(asked.id, approve=True, actor=text)
    assert act() == "ran"


def test_a_pause_from_the_approver_passes_through_with_nothing_claimed(gated, store):
    pause = obs.ApprovalPending("elsewhere", {}, None)

    def approver(request):
        raise pause

    gate = obs.Gate(guards=[obs.no_blind_retry, asks], approver=approver, store=store, otherwise=id)
    with pytest.raises(obs.ApprovalPending) as caught:
        gated(gate)(lambda: "ran")()
    assert caught.value is pause
    assert store.unsettled() == store.pending() == []
    assert [row.event for row in store.audit()] == ["waiting", "pending"]


def test_a_call_cancelled_during_the_wait_never_runs(store):
    ran, waiting, release = [], threading.Event(), threading.Event()

    def approver(request):
        waiting.set()
        release.wait()
        return obs.Decision(True, "late")

    @obs.Gate(guards=[asks], approver=approver, store=store)
    async def act():
        ran.append(1)

    async def main():
        task = asyncio.create_task(act())
        await asyncio.to_thread(waiting.wait)
        task.cancel()
        await asyncio.wait([task])
        release.set()
        async with asyncio.timeout(20):
            while store.audit()[-1].event != "withdrawn":
                await asyncio.sleep(0.01)
        return task

    assert asyncio.run(main()).cancelled()
    assert not ran
