"""`sql_check` as part of a program: its setup, what it leaves alone, and what it exports."""

import asyncio
import contextlib
import logging
import os
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import trio
from sqlalchemy import StaticPool, create_engine, event, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import create_async_engine

import otel_agent_obs as obs
from tests.support import command
from tests.support.recording import Recording
from tests.support.sql_tools import ALARMS, SqlTool, engine_for, sqlalchemy_url
from tests.support.stores import connect, is_postgres, postgres_only, sql, sqlite_only

EXAMPLE = Path(__file__).parents[2] / "examples/text_to_sql.py"
UPDATE = "UPDATE users SET plan = 'pro' WHERE id = 1"
ENDLESS = "(WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n)"
ADVISORY_LOCK = os.getpid()  # Other test processes may be using the same database.


@pytest.fixture
def users(url):
    sql(url, "CREATE TABLE users (id integer PRIMARY KEY, plan text, password text)")
    sql(url, "INSERT INTO users VALUES (1, 'free', 'hunter2'), (2, 'free', 'letmein')")
    return url


@pytest.fixture
def tool(users):
    with contextlib.closing(SqlTool(users)) as tool:
        yield tool


@pytest.fixture
def hasty(users):
    with contextlib.closing(SqlTool(users, timeout=0.3)) as tool:
        yield tool


def reasons():
    return [verdict.reason for verdict in obs.verdicts()]


# --- Setting it up ---


@pytest.mark.parametrize(
    ("database", "options", "error", "words"),
    [
        ("sqlite://", {}, ValueError, "in-memory"),
        ("sqlite:///file:a?mode=memory&uri=true", {}, ValueError, "in-memory"),
        (create_engine("sqlite:///:memory:"), {}, ValueError, "in-memory"),
        ("mysql+pymysql://ann:hunter2@db/shop", {}, ValueError, "PostgreSQL, not mysql$"),
        ("shop.db", {}, ValueError, "such as sqlite:///shop.db"),
        (sqlite3, {}, TypeError, "engine or URL"),
        ("sqlite:///shop.db", {"max_rows": True}, ValueError, "max_rows"),
        ("sqlite:///shop.db", {"timeout": 0}, ValueError, "timeout"),
        ("sqlite:///shop.db", {"baseline": False}, TypeError, "does not take baseline="),
        ("sqlite:///shop.db", {"otherwise": "shout"}, ValueError, "otherwise"),
    ],
)
def test_misuse_raises_at_once(database, options, error, words):
    with pytest.raises(error, match=words):
        obs.sql_check(database, **options)


def test_a_wrong_argument_raises_at_decoration():
    with pytest.raises(TypeError, match="Set argument= to one of: statement"):
        obs.sql_check("sqlite:///shop.db")(lambda statement: None)


def test_the_name_loads_no_library_and_a_call_without_them_names_the_extra():
    program = """
import sys, otel_agent_obs as obs
obs.sql_check
assert not {"sqlglot", "sqlalchemy"} & set(sys.modules)
sys.modules["sqlglot"] = None
obs.sql_check("sqlite:///shop.db")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stderr.strip().endswith("pip install 'otel-agent-obs[sql]'")


def test_a_database_that_does_not_exist_is_logged_and_is_not_created(tmp_path, caplog):
    run_sql = obs.sql_check(f"sqlite:///{tmp_path}/typo.db")(lambda query: "done")
    with obs.agent("analyst"):
        assert run_sql(UPDATE) == "done"
        assert reasons() == []
    assert "sql_check's database lacks a table" in caplog.text
    assert list(tmp_path.iterdir()) == []


def test_an_engine_is_connected_to_as_the_tool_does_but_not_through_its_pool(users):
    engine, connected = engine_for(users, pool_size=1, max_overflow=0), []
    event.listen(engine, "connect", lambda connection, _: connected.append(connection))

    with engine.connect() as only_connection, obs.agent("analyst"):

        @obs.sql_check(engine)
        def run_sql(query):
            only_connection.execute(text(query))
            only_connection.commit()

        run_sql(UPDATE)
        with pytest.raises(DBAPIError):
            run_sql("INSERT INTO users (id) VALUES (1)")
        assert reasons() == ["expected_state_observed"]
    assert len(connected) > 1
    engine.dispose()


@sqlite_only
def test_an_engine_with_a_single_connection_keeps_it(users):
    with contextlib.closing(sqlite3.connect(users, isolation_level=None)) as connection:
        engine = create_engine(
            f"sqlite:///{users}", creator=lambda: connection, poolclass=StaticPool
        )
        with obs.agent("analyst"):
            obs.sql_check(engine)(lambda query: connection.execute(query))(UPDATE)
            assert reasons() == ["expected_state_observed"]


@sqlite_only
def test_an_async_engine(users):
    engine = create_async_engine(f"sqlite+aiosqlite:///{users}")

    @obs.sql_check(engine, argument="statement")
    async def run_sql(statement):
        async with engine.begin() as connection:
            await connection.execute(text(statement))

    async def main():
        with obs.agent("analyst"):
            await run_sql(UPDATE)
            with pytest.raises(DBAPIError):
                await run_sql("INSERT INTO users (id) VALUES (1)")
            await engine.dispose()
            return reasons()

    assert asyncio.run(main()) == ["expected_state_observed"]


@pytest.mark.parametrize("library", [asyncio, trio])
@sqlite_only
def test_an_async_tool_is_read_off_the_loop(users, library):
    engine, threads = engine_for(users), set()
    event.listen(engine, "connect", lambda *_: threads.add(threading.current_thread()))

    @obs.sql_check(engine)
    async def run_sql(query):
        return sql(users, query)

    async def main():
        with obs.agent("analyst"):
            await run_sql("SELECT 1")
            await run_sql(UPDATE)
            return reasons()

    assert library.run(main() if library is asyncio else main) == ["expected_state_observed"]
    assert threads
    assert threading.current_thread() not in threads


def test_a_query_may_repeat_under_a_gate_and_a_write_may_not(users, tmp_path):
    with contextlib.closing(obs.Store(str(tmp_path / "gate.db"))) as store:

        @obs.tool
        @obs.Gate(guards=[obs.no_blind_retry], store=store, remember_for=60)
        @obs.sql_check(sqlalchemy_url(users))
        def run_sql(query):
            return sql(users, query)

        with obs.agent("analyst", conversation_id="c1"):
            for query in "SELECT 1", "SELECT 1", UPDATE:
                run_sql(query)
            with pytest.raises(obs.Denied):
                run_sql(UPDATE)


@sqlite_only
def test_another_choice_cannot_make_an_unchecked_write_read_only(users, summary):
    @obs.tool
    @obs.choose(lambda: obs.READ_ONLY)
    @obs.sql_check(sqlalchemy_url(users))
    def run_sql(query):
        pass

    for query in "VACUUM", "SELECT refund(1)", "SELECT 1":
        run_sql(query)
    marks = [bool(span.attributes.get("agent_obs.read_only")) for span in summary.all("run_sql")]
    assert marks == [False, False, True]


def test_a_tool_that_returns_its_errors_needs_declined(users):
    with contextlib.closing(SqlTool(users, declined=lambda result: result == "Error")) as tool:
        assert tool(UPDATE, runs=lambda: "Error").word == "declined"
        assert tool("INSERT INTO users (id) VALUES (1)").word == "declined"


def test_a_time_out_or_a_lost_connection_is_never_declined(tool, users):
    def time_out():
        with connect(users) as other:
            other.execute("BEGIN")
            other.execute("UPDATE users SET plan = plan")
            tool.run("SET lock_timeout = 1" if tool.is_postgres else "PRAGMA busy_timeout = 1")
            tool.run(UPDATE)

    assert tool(UPDATE, runs=time_out).status == "blocked"
    tool.close()
    assert tool(UPDATE).status == "blocked"


def test_another_conversations_transaction_raises_no_alarm(tool):
    with obs.agent("analyst", conversation_id="one"):
        tool("BEGIN")
    with obs.agent("analyst", conversation_id="other"):
        assert tool(UPDATE).word == "unchecked"


# --- Calls at the same time ---


def together(url, *calls):
    """Each call is a statement and what runs for it. All baselines come before any write."""
    barrier = asyncio.Barrier(len(calls))

    @obs.sql_check(sqlalchemy_url(url))
    async def run_sql(query, runs):
        await barrier.wait()
        sql(url, runs)
        await barrier.wait()

    async def one(query, runs=None):
        with obs.agent("analyst"):
            await run_sql(query, runs or query)
            return "".join(reasons())

    async def main():
        return await asyncio.gather(*(one(*call) for call in calls))

    return asyncio.run(main())


def test_parallel_writes_to_other_rows_are_each_observed(users):
    inserts = [[f"INSERT INTO users VALUES ({id}, 'free', '')"] for id in (3, 4)]
    found = together(users, [UPDATE], [UPDATE.replace("1", "2")], *inserts)
    assert found == ["expected_state_observed"] * 4


def test_one_write_does_not_pass_for_two(users):
    sql(users, "CREATE TABLE log (kind text, note text)")
    found = together(
        users,
        [UPDATE],
        ["UPDATE users SET plan = 'pro' WHERE id < 2", "SELECT 1"],
        ["INSERT INTO log VALUES ('a', 'b')"],
        ["INSERT INTO log (kind) VALUES ('a')", "SELECT 1"],
    )
    assert found == ["overlapping_action"] * 4


def test_a_row_that_a_parallel_call_adds_is_not_reported_as_unmatched(users):
    found = together(users, ["INSERT INTO users (id) VALUES (3)"], [UPDATE.replace("1", "3")])
    assert found == ["expected_state_observed", "overlapping_action"]


# --- It does no harm ---


def assert_nothing_is_locked(url):
    with connect(url) as connection:
        if is_postgres(url):
            connection.execute("BEGIN; LOCK users NOWAIT; ROLLBACK")
            is_free = f"SELECT pg_try_advisory_xact_lock({ADVISORY_LOCK})"
            assert connection.execute(is_free).fetchone() == (True,)
        else:
            connection.executescript("PRAGMA busy_timeout = 0; BEGIN EXCLUSIVE; ROLLBACK")


def test_an_endless_statement_is_given_up_and_leaves_no_lock(hasty, users):
    earlier = set(threading.enumerate())
    for statement in (
        f"UPDATE users SET plan = {ENDLESS} WHERE id = 1",
        f"DELETE FROM users WHERE id = {ENDLESS}",
        f"INSERT INTO users (id) SELECT {ENDLESS}",
    ):
        assert hasty(statement, runs=lambda: "ran") == ("unchecked", None, None)
    wait_for_reads(earlier)
    assert_nothing_is_locked(users)


def wait_for_reads(earlier_threads):
    """On a busy machine, the last read may be late."""
    for thread in set(threading.enumerate()) - earlier_threads:
        if thread.name.endswith("call"):
            thread.join(30)


def doubled(times):
    return f"""(WITH RECURSIVE d (n, s) AS (SELECT 0, 'a' UNION ALL
        SELECT n + 1, s || s FROM d WHERE n < {times}) SELECT s FROM d WHERE n = {times})"""


@sqlite_only
@pytest.mark.parametrize(
    "slow",
    [
        f"instr({doubled(23)}, {doubled(22)} || 'b')",
        f"length(ltrim({doubled(20)}, replace({doubled(20)}, 'a', 'b') || 'a'))",
        f"{doubled(23)} LIKE '%' || {doubled(15)} || 'b'",
        f"""(WITH RECURSIVE n (s) AS (SELECT {doubled(22)} UNION ALL SELECT s FROM n)
            SELECT sum(s LIKE '%{"a" * 90}b') FROM n)""",
    ],
    ids=["instr", "ltrim", "like", "slow rows"],
)
def test_a_slow_function_leaves_no_lock(users, slow):
    """Each would take minutes, and SQLite cannot be stopped inside a function."""
    earlier = set(threading.enumerate())
    with contextlib.closing(SqlTool(users, timeout=0.5)) as tool:
        assert tool(f"DELETE FROM users WHERE id = ({slow})", runs=lambda: None).word == "unchecked"
    wait_for_reads(earlier)
    assert_nothing_is_locked(users)


def test_a_locked_table_is_not_waited_for(hasty, users):
    with connect(users) as other:
        other.execute("BEGIN; LOCK users" if is_postgres(users) else "BEGIN EXCLUSIVE")
        assert hasty(UPDATE, runs=lambda: "ran") == ("unchecked", None, None)


def test_no_lock_is_held_while_the_tool_runs(tool, users):
    outcome = tool(UPDATE, runs=lambda: assert_nothing_is_locked(users) or tool.run(UPDATE))
    assert outcome[::2] == ("observed", None)


@postgres_only
def test_nothing_that_may_write_or_lock_is_evaluated(tool, users):
    tool.run(
        f"""
        CREATE SEQUENCE ids;
        CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM users RETURNING 1';
        CREATE FUNCTION liar() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT wipe()';
        CREATE FUNCTION locker() RETURNS bool IMMUTABLE LANGUAGE plpgsql
          AS 'BEGIN RETURN pg_try_advisory_lock({ADVISORY_LOCK}); END';
        CREATE VIEW wiping AS SELECT wipe() AS id;
        """
    )
    before = sql(users, "SELECT * FROM users, ids")
    for value in (
        *("nextval('ids')", "wipe()", "liar()", "(SELECT id FROM wiping)", "locker()::int"),
        f"pg_try_advisory_lock({ADVISORY_LOCK})::int",
        "(SELECT id FROM users LIMIT 1 FOR UPDATE)",
        "length(E'\\'); COMMIT; DELETE FROM users; --')",
        "1); COMMIT; DELETE FROM users; SELECT (1",
        "length(set_config('transaction_read_only', 'off', false)) + wipe()",
    ):
        for statement in (
            f"UPDATE users SET id = {value} + 5, plan = 'x' WHERE id = 1",
            f"DELETE FROM users WHERE id = {value}",
            f"INSERT INTO users (id, plan) SELECT {value}, 'x'",
        ):
            outcome = tool(statement, runs=lambda: assert_nothing_is_locked(users))
            assert outcome.error is None, statement
            assert outcome.status != "observed", statement
    assert sql(users, "SELECT * FROM users, ids") == before


@sqlite_only
def test_a_function_that_the_program_added_is_never_called(users):
    engine, calls = engine_for(users), []
    event.listen(engine, "connect", lambda c, _: c.create_function("refund", 1, calls.append))
    sql(users, "CREATE VIEW refunds AS SELECT refund(id) AS id FROM users")
    run_sql = obs.sql_check(engine)(lambda query: None)
    for value in "refund(1)", '"REFUND" (1)', "(SELECT id FROM refunds)":
        run_sql(f"UPDATE users SET plan = {value}, password = '' WHERE id = 1")
        run_sql(f"DELETE FROM users WHERE id = {value}")
    assert calls == []


# --- What leaves the process ---


def test_a_summary_and_the_log_have_no_value_from_a_statement(tool, summary, caplog):
    caplog.set_level(logging.DEBUG)
    update = "UPDATE users SET plan = 'SECRET-1' WHERE password = 'hunter2'"
    assert tool(update, runs=update.replace("-1", "-2")).status == "not_observed"
    assert tool(update).word == "observed"
    assert tool("INSERT INTO users VALUES (1, 'SECRET', '')").word == "declined"
    assert tool("DELETE FROM users WHERE id = 'SECRET' + nothing").word == "declined"
    tool("VACUUM 'SECRET")

    assert summary.one("✗").attributes["agent_obs.mismatched_fields"] == ("plan",)
    assert summary.one("✓ observed UPDATE users").attributes["agent_obs.rows"] == 1
    for value in "SECRET", "hunter2":
        assert value.encode() not in summary.wire
        assert value not in caplog.text


@pytest.mark.parametrize("value", ["password", "(SELECT password FROM users WHERE id = 2)"])
def test_a_value_that_is_copied_from_another_column_is_not_shown(tool, transparent, value):
    statement = f"UPDATE users SET plan = {value} WHERE id = 1"
    verdict = tool(statement, runs=statement.replace("password", "password || '!'")).verdict
    assert str(verdict).endswith("plan differs.")
    for secret in "hunter2", "letmein":
        assert secret not in repr(verdict)
        assert secret.encode() not in transparent.wire


def test_a_masked_statements_values_are_not_shown(tool):
    recording = Recording(detail="transparent", display={"query": "mask"})
    statement = "UPDATE users SET plan = 'SECRET' WHERE id = 1"
    assert tool(statement, runs=statement.replace("T'", "T!'")).status in ALARMS
    assert b"SECRET" not in recording.wire


@sqlite_only
def test_the_commands_say_how_many_rows_were_touched(tool, tmp_path):
    obs.configure("test", file=(traces := tmp_path / "traces.jsonl"))
    with obs.agent("analyst"):
        tool("DELETE FROM users")
    obs.flush()
    for name in "show", "check":
        assert "2 rows" in command.run(name, traces).out


def test_the_example_tells_the_model_that_nothing_matched(tmp_path):
    env = command.environment(TMPDIR=str(tmp_path))
    out = subprocess.check_output([sys.executable, EXAMPLE], env=env, encoding="utf-8")
    assert "matched no rows" in out
    assert out.index("✗ not_observed UPDATE orders") < out.index("✓ observed UPDATE orders")
    assert "Order 2 is now: [('cancelled',)]" in out
