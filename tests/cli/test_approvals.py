import getpass
import json

import pytest

import otel_agent_obs as obs
from tests.support.command import run, spawn
from tests.support.stores import KINDS, fresh_url, is_postgres, sql


@pytest.fixture(params=KINDS)
def store_url(request, tmp_path):
    with fresh_url(request.param, tmp_path) as found:
        yield found


def asking(url, reason="Delete 3 files?"):
    @obs.Gate(guards=[lambda r: obs.Ask(reason)], store=obs.Store(url), otherwise=lambda e: e)
    def delete(name=None):
        return "deleted"

    return obs.agent("janitor", conversation_id="chat-7")(delete)


def test_an_approval_is_listed_and_then_given_from_another_process(store_url):
    delete = asking(store_url)
    pending = delete()
    listing = run("approvals", store_url).out
    for part in ("Pending approvals: 1", pending.id, ".delete", "Delete 3 files?", "expires"):
        assert part in listing
    done = spawn("approvals", store_url, "approve", pending.id, "--actor", "on-call")
    assert (done.code, done.out) == (0, f"Approved {pending.id} as on-call.\n")
    assert delete() == "deleted"
    assert run("approvals", store_url, "list").out == "Pending approvals: 0\n\nUnsettled calls: 0\n"


def test_a_rejection_is_recorded_under_the_login_name_and_is_final(store_url):
    delete = asking(store_url)
    pending = delete()
    assert run("approvals", store_url, "reject", pending.id).code == 0
    again = run("approvals", store_url, "approve", pending.id)
    assert again.code == 2
    assert f"already rejected by {getpass.getuser()!r}" in again.err
    assert isinstance(delete(), obs.Denied)


@pytest.mark.parametrize(
    ("flag", "phase"), [("--happened", "happened"), ("--not-happened", "not_happened")]
)
def test_an_unsettled_call_is_listed_and_settled(store_url, flag, phase):
    store = obs.Store(store_url)
    with pytest.raises(ZeroDivisionError):
        obs.Gate(store=store)(lambda: 1 / 0)()
    (call,) = store.unsettled()
    for part in ("Unsettled calls: 1", call.id, "raised", "ZeroDivisionError"):
        assert part in run("approvals", store_url).out
    with pytest.raises(SystemExit):
        run("approvals", store_url, "settle", call.id)
    assert run("approvals", store_url, "settle", call.id, flag).code == 0
    assert (store.unsettled(), store.call(call.id).phase) == ([], phase)


def test_each_row_has_the_conversation_and_the_trace_in_which_show_finds_its_call(tmp_path):
    url, traces = tmp_path / "store.db", tmp_path / "traces.jsonl"
    obs.configure("shop", file=traces, detail="transparent")
    store = obs.Store(url)

    @obs.tool
    @obs.Gate(guards=[lambda r: obs.Ask("Sure?")], store=store, otherwise=str)
    def delete(name):
        pass

    @obs.tool
    @obs.Gate(store=store, failed=bool, scope=lambda request: "ann")
    def refund(name):
        return "error"

    @obs.tool
    @obs.check("paid", read=lambda: False, expect=True, within=60, store=store)
    def pay(name):
        pass

    tools = {"pending": delete, "unsettled": refund, "awaited": pay}
    for kind, tool in tools.items():
        with obs.agent("support", conversation_id=f"chat-{kind}"):
            tool(f"argument-{kind}")
    obs.shutdown()

    listing, facts = run("approvals", url).out, json.loads(run("approvals", url, "--json").out)
    assert "scope        ann" in listing
    assert "argument-" not in listing
    for kind, tool in tools.items():
        (row,) = facts[kind]
        assert f"conversation chat-{kind}\n  trace        {row['trace_id']}\n" in listing
        assert row["conversation_id"] == f"chat-{kind}"
        assert tool.__name__ in run("show", traces, "--trace-id", row["trace_id"]).out


def test_several_ids_are_decided_at_once_and_a_bad_one_holds_up_no_other(store_url):
    delete = asking(store_url)
    a, b, c, d = (delete(name).id for name in "abcd")
    done = run("approvals", store_url, "approve", a, "approval_typo", b, a, "--actor", "on-call")
    assert (done.code, done.out) == (2, f"Approved {a} as on-call.\nApproved {b} as on-call.\n")
    assert (done.err.count("\n"), "approval_typo" in done.err) == (1, True)
    rejected = run("approvals", store_url, "reject", c, d, "--json")
    assert [(row["id"], row["event"]) for row in json.loads(rejected.out)] == [
        (c, "rejected"),
        (d, "rejected"),
    ]
    assert [delete(name) == "deleted" for name in "abcd"] == [True, True, False, False]


def test_several_calls_are_settled_at_once(store_url):
    store = obs.Store(store_url)
    list(map(obs.Gate(store=store, failed=bool)(lambda n: n), [1, 2, 3]))
    *ids, last = (call.id for call in store.unsettled())
    assert run("approvals", store_url, "settle", *ids, "--not-happened").code == 0
    assert [call.id for call in store.unsettled()] == [last]


def test_a_reason_cannot_redraw_the_screen(tmp_path):
    asking(tmp_path / "store.db", "[red]删除\x1b[2K\r\napproval_forged\u202e")()
    listing = run("approvals", tmp_path / "store.db").out
    assert "[red]删除" in listing
    assert not {"\x1b", "\r", "\u202e"} & set(listing)
    assert "\napproval_forged" not in listing


@pytest.mark.parametrize("action", [[], ["approve", "approval_1"]])
def test_another_programs_database_is_an_error_and_gains_no_tables(store_url, action):
    sql(store_url, "CREATE TABLE orders (id INTEGER)")
    result = run("approvals", store_url, *action)
    assert (result.code, result.out) == (2, "")
    assert "not a store" in result.err
    if is_postgres(store_url):
        tables = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
    else:
        tables = "SELECT name FROM sqlite_master"
    assert sql(store_url, tables) == [("orders",)]


@pytest.mark.parametrize("kind", ["delete", "wal", "empty", "text"])
def test_a_file_that_is_not_a_store_is_left_byte_for_byte(tmp_path, kind):
    path = tmp_path / "shop #1%.db"
    path.write_text("Not a database. " * 20 if kind == "text" else "")
    if kind in ("delete", "wal"):
        sql(str(path), f"PRAGMA journal_mode = {kind}")
        sql(str(path), "CREATE TABLE orders (id INTEGER)")
    before = path.read_bytes()
    result = run("approvals", path)
    assert result.code == 2
    assert "not a store" in result.err
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == {path: before}


def test_a_mistyped_path_is_an_error_and_makes_no_store(tmp_path):
    result = run("approvals", tmp_path / "typo.db")
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert "no store at" in result.err
    assert list(tmp_path.iterdir()) == []
