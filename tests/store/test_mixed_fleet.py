"""A worker of release 0.1.0 goes on beside a new one, on one store."""

import hashlib
import json
import time
import uuid

import pytest

import otel_agent_obs as obs
from tests.support.stores import load_stored, sql

# The phases that release can put into words. It raises KeyError on any other that is unsettled.
UNSETTLED = {"running", "raised", "paused", "failed", "unverified"}


class Released:
    """That release's statements on its own tables, as its gate makes them for `shop.pay`."""

    def __init__(self, url):
        self.url = url

    def call(self, invoice, note, ending):
        assert sql(self.url, "SELECT version FROM agent_obs_schema") == [(1,)]
        encoded = {"invoice": ["str", invoice.encode().hex()], "note": ["str", note.encode().hex()]}
        digest = "sha256:" + hashed(encoded)
        identity = hashed(["shop.pay", None, digest])
        twins = f"SELECT phase FROM agent_obs_calls WHERE identity = '{identity}' AND unsettled = 1"
        if found := sql(self.url, twins):
            assert found[0][0] in UNSETTLED
            return "refused"
        sql(
            self.url,
            "INSERT INTO agent_obs_calls "
            "(id, identity, tool, digest, process, phase, unsettled, started_at, updated_at) "
            f"VALUES ('call_{uuid.uuid4().hex}', '{identity}', 'shop.pay', '{digest}', 'old:1', "
            f"'{ending}', {int(ending in UNSETTLED)}, {time.time()}, {time.time()})",
        )
        return "ran"

    def settle_all(self, phase):
        sql(self.url, f"UPDATE agent_obs_calls SET unsettled = 0, phase = '{phase}'")

    def prune(self):
        sql(self.url, "DELETE FROM agent_obs_calls WHERE unsettled = 0")


def hashed(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@pytest.fixture
def old(url):
    load_stored("version_1", url)
    sql(url, "DELETE FROM agent_obs_calls")
    return Released(url)


def new(url, **options):
    def pay(invoice, note):
        return obs.idempotency_key()

    pay.__module__, pay.__qualname__ = "shop", "pay"
    usual = {"identity": ["invoice"], "otherwise": lambda refusal: "refused"}
    return obs.Gate(store=obs.Store(url), **usual | options)(pay)


def test_each_refuses_to_repeat_what_the_other_left_in_doubt(old, url):
    pay = new(url, guards=[obs.no_blind_retry], failed=bool)
    assert [old.call("A", "x", "raised"), pay("A", "x")] == ["ran", "refused"]
    assert pay("B", "x") != "refused"
    assert [old.call("B", "x", "returned"), old.call("C", "x", "returned")] == ["refused", "ran"]


def test_what_the_old_one_settles_and_prunes_is_settled_for_the_new_one(old, url):
    pay = new(url, guards=[obs.no_blind_retry], failed=bool, remember_for=600)
    first = pay("A", "x")
    old.settle_all("not_happened")
    assert pay("A", "y") not in (first, "refused")
    old.settle_all("happened")
    assert pay("A", "z") == "refused"
    old.prune()
    assert pay("A", "z") != "refused"


def test_repeats_of_an_old_call_agree_on_a_key_but_cannot_settle_it(old, url):
    old.call("A", "x", "raised")
    pay = new(url)
    assert pay("A", "x") == pay("A", "x")
    assert [call.process for call in obs.Store(url).unsettled()] == ["old:1"]
