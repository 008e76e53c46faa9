import asyncio
import os
import socket
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest

import otel_agent_obs as obs
from tests.support import internals
from tests.support.recording import Recording
from tests.support.stores import (
    locked,
    postgres_only,
    refuse_inserts,
    sql,
    sqlite_only,
    stored_bytes,
)


def assert_denies(gated, store):
    ran = []
    with pytest.raises(obs.Denied) as caught:
        gated(obs.Gate(store=store))(lambda: ran.append(1))()
    assert (ran, caught.value.decided_by) == ([], "store")
    return str(caught.value.__cause__)


def test_the_audit_row_is_committed_before_the_function_runs(gated, store, url):
    act = gated(obs.Gate(store=store))(lambda: sql(url, "SELECT event FROM agent_obs_audit"))
    with obs.agent("a", conversation_id="c1", request_id="r1"):
        assert act() == [("running",)]
    row = store.audit()[0]
    assert (row.scope, row.conversation_id, row.request_id) == ("c1", "c1", "r1")
    assert row.run_id
    assert row.digest.startswith("sha256:")
    assert abs(row.recorded_at - datetime.now(UTC)) < timedelta(minutes=5)


def test_a_locked_store_denies_and_then_recovers(gated, store, url, monkeypatch):
    store.close()  # SQLite takes its time limit when it connects.
    with locked(url), monkeypatch.context() as patch:
        internals.override(patch, store_timeout=0.2, store_wait=lambda: 30)
        assert "unavailable" in assert_denies(gated, store)
    store.close()
    assert store.unsettled() == []
    assert gated(obs.Gate(store=store))(lambda: "ran")() == "ran"


def test_an_audit_row_and_its_outbox_entry_commit_together(gated, store, url):
    refuse_inserts(url, "agent_obs_outbox")
    assert_denies(gated, store)
    assert store.audit() == store.unsettled() == []


@postgres_only
def test_a_server_that_reports_a_full_disk_denies(gated, store, url):
    sql(
        url,
        "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';"
        "CREATE TRIGGER fail BEFORE INSERT ON agent_obs_audit EXECUTE FUNCTION fail()",
    )
    assert "disk_full" in assert_denies(gated, store)


def test_a_server_that_is_down_denies_and_its_password_is_never_shown(gated, caplog):
    pytest.importorskip("psycopg", reason="pip install 'otel-agent-obs[postgres]'")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        store = obs.Store(f"postgresql://agent:CANARY@127.0.0.1:{closed.getsockname()[1]}/db")
        assert "refused" in assert_denies(gated, store)
    assert "postgresql://127.0.0.1/db is unavailable" in caplog.text
    assert "CANARY" not in caplog.text + repr(store)
    with pytest.raises(ValueError, match="malformed") as caught:
        obs.Store("postgresql://agent:CANARY%zz@127.0.0.1/db")
    assert "CANARY" not in str(caught.value)


@sqlite_only
def test_a_deleted_file_denies(gated, store, url):
    os.remove(url)
    assert "deleted" in assert_denies(gated, store)


def test_a_store_that_never_answers_denies(gated, store, monkeypatch):
    internals.override(monkeypatch, store_timeout=0.05)
    release = threading.Event()
    internals.hang_claims(monkeypatch, until=release)
    assert_denies(gated, store)
    release.set()


@postgres_only
def test_a_dropped_connection_is_replaced(store, url):
    dropped = sql(
        url,
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE "
        "application_name = current_setting('application_name') AND pid <> pg_backend_pid()",
    )
    assert (True,) in dropped
    assert obs.Gate(store=store)(lambda: "ran")() == "ran"


def test_a_store_that_fails_after_the_call_leaves_the_result_and_the_doubt(gated, store, url):
    act = gated(obs.Gate(store=store))(lambda: refuse_inserts(url, "agent_obs_audit") or "ran")
    assert act() == "ran"
    assert [call.phase for call in store.unsettled()] == ["running"]


def test_the_event_loop_runs_while_the_store_waits(store, url):
    @obs.Gate(guards=[obs.no_blind_retry], store=store)
    async def act():
        return "ran"

    async def main():
        with locked(url):
            task = asyncio.create_task(act())
            await asyncio.sleep(0.2)
            assert not task.done()
        return await task

    assert asyncio.run(main()) == "ran"


def test_many_threads_share_a_store(store):
    act = obs.Gate(guards=[obs.no_blind_retry], store=store)(lambda n: n)
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(act, range(48))) == list(range(48))
    assert len(store.audit()) == 96


@pytest.mark.parametrize("detail", ["summary", "transparent"])
def test_no_argument_reaches_the_store(store, url, detail):
    Recording(detail=detail)

    def guard(request):
        card = request.arguments["card"]
        if card.endswith("crash"):
            raise ValueError(card)
        return {"deny": obs.Deny(card), "ask": obs.Ask("VISIBLE")}.get(card.removeprefix("CANARY "))

    @obs.agent(conversation_id="c1")
    @obs.tool
    @obs.Gate(guards=[obs.no_blind_retry, guard], store=store, otherwise=lambda refusal: refusal)
    @obs.check("state", read=lambda card: card, expect="x", target="{card}")
    def charge(card, **more):
        if card.endswith("raise"):
            raise OSError(card)
        return card

    for ending in ("ok", "deny", "crash", "ask"):
        answer = charge(f"CANARY {ending}", CANARY_KEY={"CANARY": b"CANARY"})
    store.decide(answer.id, approve=True, actor="operator")
    assert charge(**answer.request.arguments) == "CANARY ask"
    with pytest.raises(OSError, match="CANARY"):
        charge("CANARY raise")
    stored = stored_bytes(url)
    assert b"VISIBLE" in stored
    assert b"CANARY" not in stored
    assert b"CANARY".hex().encode() not in stored


def test_delivery_resumes_at_the_row_that_failed(store):
    obs.Gate(store=store)(lambda: None)()
    sent = []

    def flaky(record):
        if record.event == "returned":
            raise ConnectionError
        sent.append(record)

    with pytest.raises(ConnectionError):
        store.deliver(flaky)
    assert store.deliver(sent.append) == 1
    assert store.deliver(sent.append) == 0
    assert sent == store.audit()


def test_delivery_refuses_a_function_that_would_not_have_sent(store):
    async def send(record):
        pass

    obs.Gate(store=store)(lambda: None)()
    for unfit in (send, lambda record: send(record)):
        with pytest.raises(TypeError):
            store.deliver(unfit)
    assert store.deliver(id) == 2


def test_pruning_keeps_all_that_is_still_needed(store, url, monkeypatch):
    internals.override(monkeypatch, prune_batch=2)
    act = obs.Gate(store=store, failed=lambda n: n == 0)(lambda n: n)
    for n in range(4):
        act(n)
    ask = obs.Gate(guards=[lambda r: obs.Ask("Sure?")], store=store, otherwise=lambda e: e.id)
    expired, live = map(ask(lambda n: n), [1, 2])
    sql(url, f"UPDATE agent_obs_approvals SET expires_at = 1 WHERE id = '{expired}'")
    for last in "ab":
        with obs.StateMachine("m", {"a": ["b"]}, "a", store=store, key=last).enter(last):
            pass
    assert store.deliver(id) == 10
    act(9)
    newest = store.audit()[-1].id
    sql(url, "UPDATE agent_obs_checkpoints SET updated_at = updated_at - 1")
    sql(url, "UPDATE agent_obs_calls SET updated_at = updated_at - 1")

    assert store.prune(timedelta(days=1)) == 1
    assert store.prune(timedelta(0)) == 5 + 1 + 8  # calls, a checkpoint, audit rows
    assert [row.event for row in store.audit()] == ["running", "failed", "running", "returned"]
    assert len(store.unsettled()) == 1
    assert sql(url, "SELECT machine_key FROM agent_obs_checkpoints") == [("a",)]
    store.decide(live, approve=True, actor="operator")
    assert store.audit()[-1].id > newest
    with pytest.raises(ValueError, match="timedelta"):
        store.prune(30)


def test_a_newer_schema_is_refused_even_by_a_store_already_open(gated, store, url):
    sql(url, "UPDATE agent_obs_schema SET version = 3")
    with pytest.raises(RuntimeError, match=r"schema version 3.*upgrade otel-agent-obs"):
        obs.Store(url)
    assert "version 3" in assert_denies(gated, store)


def test_a_path_or_a_sqlite_url_names_the_same_file_wherever_the_process_moves(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    store = obs.Store("agent.db")
    store.close()
    monkeypatch.chdir(tmp_path.parent)
    obs.Gate(store=store)(lambda: None)()
    assert len(obs.Store(f"sqlite:///{tmp_path}/agent.db").audit()) == 2
    assert len(obs.Store(tmp_path / "agent.db").audit()) == 2


def test_a_bad_location_is_refused_and_left_as_it_was(tmp_path):
    for url in ("", ":memory:", "mysql://host/db"):
        with pytest.raises(ValueError, match="postgresql://"):
            obs.Store(url)
    with pytest.raises(FileNotFoundError, match="create it"):
        obs.Store(tmp_path / "missing" / "agent.db")
    with pytest.raises(IsADirectoryError, match="name a file"):
        obs.Store(tmp_path)
    notes = tmp_path / "notes.txt"
    notes.write_text("not a database " * 50)
    with pytest.raises(RuntimeError, match="not a database"):
        obs.Store(notes)
    assert notes.read_text() == "not a database " * 50


@sqlite_only
def test_an_argument_of_the_wrong_kind_is_refused(store):
    for misuse in (
        lambda: obs.Store(None),
        lambda: obs.Store(b"agent.db"),
        lambda: store.decide(["approval_1"], approve=True, actor="on-call"),
        lambda: store.settle(None, happened=True, actor="on-call"),
        lambda: store.call(7),
        lambda: store.audit(7),
        lambda: store.deliver("audit.log"),
    ):
        with pytest.raises(TypeError):
            misuse()


@postgres_only
def test_a_database_in_sql_ascii_keeps_any_text_and_finds_repeats(url):
    name = f"ascii_{uuid.uuid4().hex}"
    sql(url, f"CREATE DATABASE {name} ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
    try:
        store = obs.Store(urlsplit(url)._replace(path=f"/{name}", query="").geturl())
        guards = [obs.no_blind_retry, lambda request: obs.Ask("退款?")]
        pay = obs.Gate(guards=guards, store=store, otherwise=str)(lambda: "paid")
        with obs.agent("billing", conversation_id="é"):
            pay()
            (approval,) = store.pending()
            assert (approval.reason, approval.conversation_id) == ("退款?", "é")
            store.decide(approval.id, approve=True, actor="on-call")
            assert pay() == "paid"
            assert "already took effect" in pay()
    finally:
        sql(url, f"DROP DATABASE {name} WITH (FORCE)")


def test_without_psycopg_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(ImportError, match=r"otel-agent-obs\[postgres\]"):
        obs.Store("postgresql://127.0.0.1/db")
