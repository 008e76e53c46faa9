"""What stops a second payment by default, and what it leaves alone."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import otel_agent_obs as obs
from tests.support import internals
from tests.support.stores import sql, sqlite_only

GUARDED = pytest.mark.parametrize("guards", [[obs.no_blind_retry], []], ids=["guarded", "keyed"])


def careful(store, **options):
    return obs.Gate(**{"guards": [obs.no_blind_retry], "store": store, "otherwise": str} | options)


def pay(invoice, note="", user=None):
    return "ran"


def chat(conversation, act, *args, **kwargs):
    with obs.agent("billing", conversation_id=conversation):
        return act(*args, **kwargs)


def wait(url, seconds):
    sql(url, f"UPDATE agent_obs_calls SET updated_at = updated_at - {seconds}")


@pytest.mark.parametrize("guard", [obs.no_blind_retry, lambda r: obs.no_blind_retry(r)])
def test_a_call_that_took_effect_is_remembered_for_ten_minutes(store, url, guard):
    act = careful(store, guards=[guard])(pay)
    assert chat("c1", act, "A") == "ran"
    wait(url, 540)
    refusal = chat("c1", act, "A")
    assert "already took effect" in refusal
    assert "remember_for=0" in refusal
    assert "conversation_id=" not in refusal
    wait(url, 61)
    assert chat("c1", act, "A") == "ran"


def test_the_fix_that_the_refusal_names_works_at_once_and_keeps_calls_in_doubt_refused(store):
    careful(store)(pay)("A")
    act = careful(store, remember_for=0)(pay)
    assert [act("A"), act("A")] == ["ran", "ran"]
    careful(store, remember_for=0, failed=bool)(pay)("A")
    assert "reported a failure" in act("A")
    assert "remember_for" not in act("A")


@sqlite_only
def test_a_call_that_a_later_verdict_settled_is_remembered_whatever_the_gate_says(store, url):
    paid = set()
    check = obs.check("paid", read=lambda: bool(paid), expect=True, within=60, store=store)
    act = careful(store, remember_for=0)(check(pay))
    act("A")
    paid.add("A")
    sql(url, "UPDATE agent_obs_awaited SET due_at = 0")
    assert [verdict.status for verdict in obs.recheck(store)] == ["observed"]
    wait(url, 3600)
    assert "already took effect, and a check observed it" in act("A")
    assert "remember_for" not in act("A")


@sqlite_only
def test_without_the_guard_nothing_is_remembered(store):
    act = obs.Gate(store=store)(lambda: obs.idempotency_key())
    assert act() != act()


@pytest.mark.parametrize("failed", [None, bool])
def test_many_users_make_the_same_call_each_in_a_conversation(store, failed):
    checkout = careful(store, failed=failed, identity=["invoice"])(lambda: "ran")
    assert [chat(f"user-{n}", checkout) for n in range(5)] == ["ran"] * 5


@sqlite_only
@pytest.mark.parametrize("identity", [None, ["invoice"]])
def test_with_no_conversation_the_refusal_names_that_first(store, identity):
    act = careful(store, identity=identity)(pay)
    chat(None, act, "A")
    refusal = chat(None, act, "A")
    assert "may be another user's" in refusal
    assert refusal.partition("=")[0].endswith("conversation_id")
    assert ("scope=" in refusal) == bool(identity)


@GUARDED
@pytest.mark.parametrize("failed", [None, bool], ids=["remembered", "unsettled"])
def test_under_identity_a_repeat_from_another_conversation_is_refused(store, guards, failed):
    options = {"identity": ["invoice"], "remember_for": 60, "otherwise": lambda e: e}
    act = careful(store, guards=guards, failed=failed, **options)(pay)
    chat("c1", act, "A", "rent")
    for conversation in ("c2", None):
        refusal = chat(conversation, act, "A", "the rent")
        assert "in another conversation" in refusal.reason
        assert "scope= that includes the user" in refusal.reason
        assert refusal.decided_by == ("no_blind_retry" if guards else "identity")
    assert chat("c2", act, "B") == "ran"


@sqlite_only
def test_the_first_conversation_may_still_retry_with_its_key_and_so_frees_the_others(store):
    keys = []

    @obs.Gate(store=store, identity=["invoice"], failed=lambda tries: tries == 1, otherwise=str)
    def act(invoice):
        keys.append(obs.idempotency_key())
        return len(keys)

    assert chat("c1", act, "A") == 1
    assert "was not run" in chat("c2", act, "A")
    assert [chat("c1", act, "A"), chat("c2", act, "A")] == [2, 3]
    assert keys[0] == keys[1] != keys[2]


@GUARDED
def test_of_conversations_that_race_for_one_invoice_one_pays(store, guards):
    passed = threading.Barrier(8)

    def together(request):
        passed.wait(60)

    options = {"identity": ["invoice"], "remember_for": 60, "hook_timeout": 60}
    act = careful(store, guards=[*guards, together], **options)(pay)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: chat(f"c{n}", act, "A", str(n)), range(8)))
    assert answers.count("ran") == 1


@sqlite_only
def test_nobody_is_asked_to_approve_a_repeat_from_another_conversation(store):
    chat("c1", obs.Gate(store=store, identity=["invoice"], failed=bool)(pay), "A")
    act = careful(store, guards=[lambda r: obs.Ask("Pay?")], identity=["invoice"])(pay)
    assert "in another conversation" in chat("c2", act, "A")
    assert store.pending() == []


@GUARDED
def test_a_scope_alone_decides(store, guards):
    options = {"identity": ["invoice"], "remember_for": 60, "ignore": ["user"]}
    gate = careful(store, guards=guards, scope=lambda r: r.arguments["user"], **options)
    act = gate(lambda invoice, user: obs.idempotency_key())
    anns, bobs, guests = (chat("ann", act, "A", user) for user in ("ann", "bob", None))
    assert len({anns, bobs, guests}) == 3
    assert "was not run" not in anns + bobs + guests
    again = chat("c2", act, "A", "ann")
    assert "already took effect" in again if guards else again == anns
    assert "another conversation" not in again


@sqlite_only
def test_a_read_only_call_neither_repeats_a_write_nor_settles_it(store):
    @obs.Gate(store=store, identity=["url"], failed=lambda answer: answer == "POST")
    @obs.choose(lambda method: obs.READ_ONLY if method == "GET" else None)
    def request(method, url):
        obs.idempotency_key()
        return method

    chat("c1", request, "POST", "/pay")
    assert [chat(id, request, "GET", "/pay") for id in ("c1", "c2")] == ["GET", "GET"]
    assert [call.phase for call in store.unsettled()] == ["failed"]


@sqlite_only
@pytest.mark.parametrize(
    ("options", "remembered"),
    [
        ({}, {"checked", "checked_inside"}),
        ({"identity": ["invoice"]}, {"checked", "checked_inside", "pay"}),
        ({"remember_for": 60}, {"checked", "checked_inside", "pay", "click"}),
    ],
)
def test_a_tool_set_remembers_only_calls_that_are_known_to_be_writes(store, options, remembered):
    check = obs.check("done", read=lambda: True, expect=True, baseline=False)
    tools = obs.ToolChecks({"checked": check}, gate=careful(store, **options))
    calls = {"click": {"x": 1}, "pay": {"invoice": "A"}, "checked": {}, "checked_inside": {}}

    def run(name, arguments):
        return check(lambda: "ran")() if name == "checked_inside" else "ran"

    def refused():
        return {name for name in calls if tools.call(name, calls[name], run) != "ran"}

    assert [refused(), refused()] == [set(), remembered]


@sqlite_only
def test_a_call_that_stopped_to_ask_for_input_comes_again_with_its_key_and_approval(store):
    keys, question = [], {"resultType": "input_required"}
    guards = [obs.no_blind_retry, lambda request: obs.Ask("Pay?")]

    @careful(store, guards=guards, identity=["invoice"], otherwise=lambda e: e)
    def act(invoice):
        keys.append(obs.idempotency_key())
        return question if len(keys) < 3 else "ran"

    with obs.agent("billing"):
        store.decide(act("A").id, approve=True, actor="on-call")
        assert [act("A"), act("A"), act("A")] == [question, question, "ran"]
        assert "already took effect" in str(act("A"))
    assert len(set(keys)) == 1


@sqlite_only
def test_calls_that_await_input_in_other_conversations_do_not_hide_a_payment(store, monkeypatch):
    internals.override(monkeypatch, earlier_calls_read=2)
    question = {"resultType": "input_required"}
    act = careful(store, identity=["invoice"])(lambda invoice, sure: "ran" if sure else question)
    assert [chat(id, act, "A", False) for id in ("c1", "c2")] == [question] * 2
    assert chat("c3", act, "A", True) == "ran"
    assert "already took effect" in chat("c1", act, "A", True)


@sqlite_only
def test_identity_cannot_name_a_parameter_that_is_no_input(store):
    gate = obs.Gate(store=store, identity=["cls", "invoice"])
    with pytest.raises(TypeError, match="'cls', which is not input"):
        gate(lambda cls, invoice: None)
