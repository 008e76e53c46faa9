import asyncio
import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import otel_agent_obs as obs
from tests.support import internals
from tests.support.stores import locked


@pytest.fixture
def careful(store):
    return functools.partial(obs.Gate, guards=[obs.no_blind_retry], store=store, remember_for=0)


def phases(store):
    return [call.phase for call in store.unsettled()]


def test_a_write_whose_reply_was_lost_is_not_repeated(gated, careful, store):
    paid = []

    @gated(careful())
    def pay(order):
        paid.append(order)
        raise TimeoutError("CANARY")

    with pytest.raises(TimeoutError):
        pay("A1")
    with pytest.raises(obs.Denied, match="raised TimeoutError, and it may have") as caught:
        pay(order="A1")
    (first,) = store.unsettled()
    assert first.id in str(caught.value)
    assert "CANARY" not in str(caught.value)
    with pytest.raises(TimeoutError):
        pay("A2")
    assert paid == ["A1", "A2"]


@pytest.mark.parametrize("happened", [True, False])
def test_settling_lets_the_call_be_made_again(careful, store, happened):
    act = careful(failed=lambda result: True)(lambda: "ran")
    act()
    (call,) = store.unsettled()
    store.settle(call.id, happened=happened, actor="operator")
    last = store.audit(call.id)[-1]
    assert (last.event, last.actor) == ("happened" if happened else "not_happened", "operator")
    with pytest.raises(LookupError, match="needs no settling"):
        store.settle(call.id, happened=happened, actor="operator")
    assert act() == "ran"


def test_a_call_that_returns_or_had_no_effect_settles_itself(gated, careful, store):
    @gated(careful(no_effect=PermissionError))
    def act(allowed):
        if not allowed:
            raise PermissionError
        return "ran"

    for _ in range(2):
        assert act(True) == "ran"
        with pytest.raises(PermissionError):
            act(False)
    assert store.unsettled() == []


def test_failed_defaults_to_the_enclosing_tools_rule(careful, store):
    tool = obs.tool(failed=lambda result: "error" in result)
    tool(careful(failed=lambda result: False)(lambda: {"error": 1}))()
    assert phases(store) == []
    act = tool(careful(otherwise=str)(lambda: {"error": 1}))
    act()
    assert phases(store) == ["failed"]
    assert "reported a failure" in act()
    store.settle(store.unsettled()[0].id, happened=False, actor="operator")
    tool(obs.activity("between")(careful()(lambda: {"error": 1})))()
    assert phases(store) == ["failed"]


def test_a_call_that_marks_itself_failed_is_unsettled(careful, store):
    obs.tool(careful()(lambda: obs.current().fail("upstream")))()
    assert phases(store) == ["failed"]


def test_a_failed_rule_that_raises_leaves_the_result_and_the_doubt(careful, store, swallowed):
    assert careful(failed=lambda result: result["error"])(lambda: "ran")() == "ran"
    assert phases(store) == ["failed"]
    assert "failed=" in swallowed.pop()


@pytest.mark.parametrize("otherwise", ["record", "raise", lambda result, verdict: "hmm"])
def test_a_call_settles_only_if_its_check_observes_it(gated, careful, store, otherwise):
    status = {"good": "paid", "bad": "paid"}

    @gated(careful(otherwise=str))
    def refund(order):
        with_check(order)

    @obs.check("status", read=lambda order: status[order], expect="refunded", otherwise=otherwise)
    def with_check(order):
        status["good"] = "refunded"

    refund("good")
    assert phases(store) == []
    try:
        refund("bad")
    except obs.Unverified:
        assert otherwise == "raise"
    assert [(call.phase, call.verdict) for call in store.unsettled()] == [
        ("unverified", "needs_evidence")
    ]
    assert "without proof" in refund("bad")


def test_a_write_that_was_observed_after_an_error_stays_unsettled_and_the_denial_says_so(careful):
    paid = []

    @careful()
    @obs.check("paid", read=lambda: len(paid), expect=1, reconcile=True)
    def pay():
        paid.append(1)
        raise TimeoutError

    with pytest.raises(TimeoutError):
        pay()
    with pytest.raises(obs.Denied, match="raised TimeoutError, but a check observed its effect"):
        pay()


def test_a_pause_inside_the_function_is_unsettled(careful, store):
    @careful()
    def act():
        raise obs.ApprovalPending("inner", {}, None)

    with pytest.raises(obs.ApprovalPending):
        act()
    with pytest.raises(obs.Denied, match="paused"):
        act()


def test_work_that_is_handed_back_undone_does_not_settle(careful, store):
    careful()(lambda: (n for n in [1]))()
    assert phases(store) == ["unverified"]


def test_a_coroutine_under_a_plain_decorator_is_followed_to_its_end(careful, store):
    async def pay():
        raise TimeoutError

    with pytest.raises(TimeoutError):
        asyncio.run(careful()(lambda: pay())())
    assert phases(store) == ["raised"]


async def cancel_when(event, coroutine):
    task = asyncio.create_task(coroutine)
    await asyncio.to_thread(event.wait, 20)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


@pytest.mark.parametrize("where", ["in the function", "while the end is audited"])
def test_a_call_whose_caller_was_cancelled_is_unsettled(careful, store, where):
    there = threading.Event()

    async def stall(here):
        if where == here:
            there.set()
            await asyncio.Event().wait()

    async def auditor(request):
        if request.phase == "returned":
            await stall("while the end is audited")

    @careful(auditors=[auditor])
    async def pay():
        await stall("in the function")

    asyncio.run(cancel_when(there, pay()))
    with pytest.raises(obs.Denied, match="CancelledError"):
        asyncio.run(pay())


def test_a_claim_that_commits_after_its_caller_left_is_withdrawn(careful, store, url, monkeypatch):
    ran, claiming = [], threading.Event()
    internals.before_each(monkeypatch, "claim", lambda *_: claiming.set())

    @careful()
    async def pay():
        ran.append(1)

    async def main():
        with locked(url):
            await cancel_when(claiming, pay())
        async with asyncio.timeout(20):
            while [row.event for row in store.audit()] != ["running", "withdrawn"]:
                await asyncio.sleep(0.01)

    asyncio.run(main())
    assert (ran, store.unsettled()) == ([], [])


def test_retries_are_matched_within_a_conversation(careful):
    act = careful(failed=lambda result: True, otherwise=lambda e: "refused")(lambda: "ran")

    def run(conversation):
        with obs.agent("a", conversation_id=conversation):
            return act()

    assert [run("one"), run("two"), run("one")] == ["ran", "ran", "refused"]
    assert [run(None), run(None)] == ["ran", "refused"]


@pytest.mark.parametrize("guard", [obs.no_blind_retry, lambda r: obs.no_blind_retry(r)])
def test_of_threads_that_have_all_passed_the_guard_one_runs(store, guard):
    passed, over, ran = threading.Barrier(8), threading.Barrier(8), []

    def together(request):
        passed.wait()

    def refused(denial):
        over.wait(20)
        return str(denial)

    @obs.Gate(guards=[guard, together], store=store, hook_timeout=20, otherwise=refused)
    def pay():
        ran.append(1)
        over.wait(20)
        return "ran"

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: pay(), range(8)))
    assert ran == [1]
    assert sum("is still running" in answer for answer in answers) == 7


def test_a_guard_may_turn_the_refusal_into_a_question(store, one_run):
    def ask_first(request):
        return (refusal := obs.no_blind_retry(request)) and obs.Ask(refusal.reason)

    act = obs.Gate(guards=[ask_first], store=store, failed=bool, otherwise=lambda e: e)(lambda: 1)
    act()
    store.decide(act().id, approve=True, actor="operator")
    assert act() == 1


def test_without_the_guard_a_retry_runs_and_both_are_listed(store):
    act = obs.Gate(store=store, failed=lambda result: True)(lambda: "ran")
    assert [act(), act()] == ["ran", "ran"]
    assert phases(store) == ["failed", "failed"]


def test_a_call_settled_while_it_ran_is_in_doubt_again_if_it_then_raises(careful, store):
    @careful()
    def pay():
        store.settle(store.unsettled()[0].id, happened=False, actor="hasty")
        raise TimeoutError

    with pytest.raises(TimeoutError):
        pay()
    assert phases(store) == ["raised"]
