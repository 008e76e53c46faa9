"""A saved approval passes the call of whoever asked for it, and nobody else's."""

import functools
import json
import subprocess
import sys

import pytest

import otel_agent_obs as obs
from tests.support.stores import sqlite_only


def asking(store, **options):
    """`delete(user)`, whose user is no input, so that all its calls are identical."""
    guards = [lambda request: obs.Ask("Delete it?")]
    gate = obs.Gate(guards=guards, store=store, ignore=["user"], otherwise=lambda e: e, **options)
    return gate(lambda user=None: "deleted")


def approved(store, pending):
    store.decide(pending.id, approve=True, actor="on-call")
    return pending


def waits(answer):
    return isinstance(answer, obs.ApprovalPending)


def by_user(request):
    return request.arguments["user"]


def test_with_no_conversation_it_passes_only_in_the_run_that_asked(store):
    delete = asking(store)
    other_run = obs.agent("support")(delete)
    with obs.agent("support"):
        approved(store, delete())
        assert waits(other_run())
        assert delete() == "deleted"


def test_with_no_run_and_no_tracing_only_its_carrier_reaches_it(gated, store):
    gate = obs.Gate(guards=[lambda r: obs.Ask("Sure?")], store=store, otherwise=lambda e: e)
    delete = gated(gate)(lambda: "deleted")
    mine, theirs = delete(), delete()
    approved(store, mine)
    assert waits(delete())
    with obs.resume(theirs.carrier):
        assert delete().id == theirs.id
    with obs.resume(json.loads(json.dumps(mine.carrier))):
        assert delete() == "deleted"
        assert waits(delete())


@sqlite_only
def test_a_carrier_reaches_it_from_a_new_run_and_ends_with_its_block(store):
    delete = obs.agent("support")(asking(store))
    pending = approved(store, delete())
    with obs.resume(pending.carrier):
        pass
    assert waits(delete())
    with obs.resume(pending.carrier):
        assert delete() == "deleted"


@sqlite_only
def test_a_carrier_does_not_stretch_it_to_other_arguments_or_tools(store):
    gate = obs.Gate(guards=[lambda r: obs.Ask("Sure?")], store=store, otherwise=lambda e: e)

    @gate
    def delete(name):
        return "deleted"

    with obs.resume(approved(store, delete("a")).carrier):
        assert waits(delete("b"))
        assert waits(gate(lambda name: "dropped")("a"))
        assert delete("a") == "deleted"


@sqlite_only
def test_carriers_nest_and_pass_on_to_a_subprocess(store):
    delete = asking(store)
    first, second = (approved(store, delete()) for _ in range(2))
    program = (
        "import json, os, otel_agent_obs as obs\n"
        "with obs.resume(os.environ): print(json.dumps(obs.inject()))"
    )
    with obs.resume(first.carrier), obs.resume(second.carrier):
        carrier = subprocess.check_output([sys.executable, "-c", program], env=obs.child_env())
    with obs.resume(json.loads(carrier)):
        assert [delete(), delete(), waits(delete())] == ["deleted", "deleted", True]


@sqlite_only
def test_one_users_rejection_does_not_deny_another(store):
    delete = asking(store)
    mine = delete()
    store.decide(mine.id, approve=False, actor="on-call")
    assert waits(delete())
    with obs.resume(mine.carrier):
        assert isinstance(delete(), obs.Denied)


@sqlite_only
@pytest.mark.parametrize("conversation", [None, "c1"])
def test_asking_again_beside_an_approval_that_is_out_of_reach_logs_the_fix(
    store, caplog, conversation
):
    delete = asking(store)
    pending = obs.agent("support", conversation_id=conversation)(delete)()
    delete()
    assert not caplog.records
    approved(store, pending)
    delete(), delete()
    (logged,) = caplog.messages
    for fix in ("obs.resume(pending.carrier)", "conversation_id=", "scope= that includes the user"):
        assert fix in logged


@sqlite_only
def test_a_scope_alone_decides_even_under_the_carrier_or_in_the_same_run(store, caplog):
    delete = asking(store, scope=by_user)
    with obs.agent("support"):
        with obs.resume(approved(store, delete("ann")).carrier):
            assert waits(delete("bob"))
            assert waits(delete(None))
        with obs.resume(approved(store, delete(None)).carrier):
            assert waits(delete("eve"))
    assert delete("ann") == "deleted"
    assert not caplog.records


def test_users_for_whom_the_scope_has_no_value_do_not_share_approvals(store):
    delete = asking(store, scope=by_user)
    first, second = (obs.agent("support", conversation_id=id)(delete) for id in ("c1", "c2"))
    approved(store, first()), approved(store, delete())
    assert waits(second())
    assert waits(delete())
    assert first() == "deleted"


def test_a_conversation_that_is_named_like_a_user_is_not_that_user(store):
    delete = asking(store, scope=by_user)
    guest = obs.agent("support", conversation_id="42")(delete)
    approved(store, delete(42))
    approved(store, guest())
    assert [delete(42), waits(delete(42))] == ["deleted", True]
    approved(store, delete(42))
    assert [guest(), waits(guest())] == ["deleted", True]


@sqlite_only
def test_a_scope_that_says_only_yes_or_no_denies(store):
    assert "not this bool" in str(asking(store, scope=lambda r: by_user(r) is not None)("ann"))


class Account:
    def __init__(self, user):
        self.user = user

    def pay(self, invoice):
        return obs.idempotency_key()


@sqlite_only
@pytest.mark.parametrize("method", [Account.pay, functools.wraps(Account.pay)(lambda *a: None)])
def test_a_method_needs_a_scope_if_its_gate_has_a_store(store, method):
    with pytest.raises(TypeError, match=r"scope= that includes the user.*settle those first"):
        obs.Gate(store=store)(method)
    obs.Gate()(method)


@sqlite_only
def test_the_fix_for_an_object_that_serves_every_user_keeps_conversations_apart(store):
    with pytest.raises(TypeError, match="scope=lambda request: None"):
        obs.Gate(store=store)(Account.pay)
    pay = obs.Gate(store=store, scope=lambda request: None, remember_for=60)(Account.pay)
    first, second = (obs.agent("billing", conversation_id=id)(pay) for id in ("c1", "c2"))
    bank = Account(None)
    assert first(bank, "A") == first(bank, "A") != second(bank, "A")


@sqlite_only
def test_with_a_scope_two_objects_have_keys_of_their_own(store):
    def scope(request):
        return request.arguments["self"].user

    pay = obs.Gate(store=store, scope=scope, identity=["invoice"], remember_for=60)(Account.pay)
    assert pay(Account("ann"), "A") == pay(Account("ann"), "A") != pay(Account("bob"), "A")


def test_two_objects_bound_methods_need_a_scope(tmp_path):
    class Account:
        def pay(self, invoice):
            return "paid"

    store, ann, bob = obs.Store(tmp_path / "agent.db"), Account(), Account()
    for _ in range(2):
        assert obs.Gate(store=store)(ann.pay)("INV-7") == "paid"
    with pytest.raises(TypeError, match="scope= that includes the user"):
        obs.Gate(store=store)(obs.activity(bob.pay))
    assert obs.Gate(store=store, scope=lambda request: "bob")(bob.pay)("INV-7") == "paid"
