"""Claims, commands and the report, for one tool that runs any SQL under a real `sql_check`."""

import sqlite3
from contextlib import closing

import pytest

import otel_agent_obs as obs
from tests.support.command import run

CANCEL = "UPDATE orders SET status = 'cancelled' WHERE id = {}"
LOOK = "SELECT * FROM orders"


@pytest.fixture
def run_sql(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        db.executescript(
            "CREATE TABLE orders (id INTEGER PRIMARY KEY, status TEXT);"
            "INSERT INTO orders VALUES (1, 'paid'), (2, 'paid')"
        )

        @obs.tool
        @obs.sql_check(f"sqlite:///{tmp_path / 'shop.db'}")
        def run_sql(query):
            with db:
                return db.execute(query).fetchall()

        yield run_sql


@pytest.mark.parametrize(
    ("queries", "reply", "reasons"),
    [
        ([CANCEL.format(9)], "I have cancelled the order.", ["claim_not_observed"]),
        ([CANCEL.format(9)], "Your order has been cancelled.", ["claim_not_observed"]),
        ([CANCEL.format(9)], "I could not cancel it. The order was placed last year.", []),
        ([CANCEL.format(9), CANCEL.format(1)], "I have cancelled the order.", []),
        ([CANCEL.format(1), CANCEL.format(9)], "I cancelled one, but not the other.", []),
        ([LOOK], "I ran a query, and I have put the results below.", []),
        ([], "I ran a query.", ["claim_without_call"]),
    ],
)
def test_any_deed_is_false_if_none_of_the_tools_writes_worked(run_sql, queries, reply, reasons):
    with obs.agent("analyst"):
        for query in queries:
            run_sql(query)
        assert [each.reason for each in obs.check_reply(reply, actions=["run_sql"])] == reasons


def test_the_commands_speak_of_rows_and_reads_and_not_of_digests(run_sql, tmp_path):
    obs.configure("analyst", file=(path := tmp_path / "trace.jsonl"), detail="transparent")
    with obs.agent("analyst"):
        for query in LOOK, CANCEL.format(9), "UPDATE orders SET status = 'lost'":
            run_sql(query)
    assert obs.flush(30)
    alarms = run("check", path).out
    assert "no_rows_matched  (0 rows)  (in " in alarms
    assert "too_many_rows  (2 rows)  (changed: rows [" in alarms
    assert "2 (1 read-only)" in run("stats", path).out


def test_a_dry_run_does_not_support_the_deed_that_its_tool_is_named_for():
    with obs.agent("operator"):
        obs.tool("run_migration", read_only=True)(lambda: None)()
        assert obs.check_reply("I ran the migration.", actions=["run_migration"])
