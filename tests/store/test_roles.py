"""A store of release 0.1.0, used by a role that may neither create tables nor use new ones."""

import uuid
from datetime import timedelta

import pytest

import otel_agent_obs as obs
from tests.support.command import run
from tests.support.stores import load_stored, postgres_only, sql

pytestmark = postgres_only
ADVICE = "GRANT SELECT, INSERT, UPDATE, DELETE ON agent_obs_tries, agent_obs_awaited"


class Role:
    def __init__(self, owner):
        self.owner, self.name = owner, f"role_{uuid.uuid4().hex}"
        self.url = owner.replace("options=", f"options=-crole%3D{self.name}%20")
        ((schema,),) = sql(owner, "SELECT current_schema()")
        sql(
            owner,
            f"CREATE ROLE {self.name}; GRANT USAGE ON SCHEMA {schema} TO {self.name};"
            f"GRANT ALL ON ALL TABLES IN SCHEMA {schema} TO {self.name}",
        )


@pytest.fixture
def role(url):
    load_stored("version_1", url)
    role = Role(url)
    yield role
    sql(url, f"DROP OWNED BY {role.name}; DROP ROLE {role.name}")


@pytest.mark.parametrize("tables", ["missing", "not granted"])
def test_it_serves_all_that_the_release_did(role, tables, caplog):
    if tables == "not granted":
        obs.Store(role.owner).close()
    store, paid = obs.Store(role.url), set()
    guards = [obs.no_blind_retry, lambda request: obs.Ask("Pay?")]

    @obs.Gate(guards=guards, store=store, otherwise=lambda refusal: refusal)
    @obs.check("paid", read=lambda invoice: invoice in paid, expect=True)
    def pay(invoice):
        return "sent"

    store.decide(pay("A").id, approve=True, actor="on-call")
    assert pay("A") == "sent"
    assert "returned without proof" in str(pay("A"))
    assert "Unsettled calls: 3" in run("approvals", role.url).out
    call = store.unsettled()[-1]
    store.settle(call.id, happened=False, actor="on-call")
    assert store.deliver(id) > 0
    store.prune(timedelta(0))
    with pytest.raises(LookupError):
        store.call(call.id)
    failing = obs.Gate(store=store, failed=bool)(lambda: "failed")
    assert [failing(), failing()] == ["failed"] * 2
    assert caplog.records
    assert all(ADVICE in record.message for record in caplog.records)
    assert len(caplog.records) <= 2  # Once for this store, and once for the command's.


def test_what_needs_the_tables_fails_clearly_until_they_are_granted(role, caplog):
    store = obs.Store(role.url)
    key = obs.Gate(store=store)(lambda: obs.idempotency_key())
    for options in ({"identity": ["invoice"]}, {"remember_for": 60}):
        with pytest.raises(obs.Denied) as denied:
            obs.Gate(store=store, **options)(lambda invoice, note: None)("A", "rent")
        assert ADVICE in str(denied.value.__cause__)
    for needs_them in (key, lambda: obs.recheck(store)):
        with pytest.raises(RuntimeError, match=ADVICE):
            needs_them()
    pay = obs.check("paid", read=lambda: False, expect=True, within=60, store=store)(lambda: None)
    with obs.agent("billing"):
        pay()
        assert "was not saved" in caplog.text
        obs.Store(role.owner).close()
        sql(role.owner, f"{ADVICE} TO {role.name}")
        pay()
        assert [verdict.final for verdict in obs.verdicts()] == [True, False]
    assert key() == key()
