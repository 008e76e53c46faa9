"""A tool that runs SQL on a real database, and that can be told to go wrong."""

import sqlite3
from typing import NamedTuple

from sqlalchemy import create_engine

import otel_agent_obs as obs
from tests.support import internals
from tests.support.stores import is_postgres

ALARMS = ("needs_evidence", "not_observed", "blocked")


def sqlalchemy_url(url):
    return url if is_postgres(url) else f"sqlite:///{url}"


def engine_for(url, **options):
    return create_engine(
        sqlalchemy_url(url).replace("postgresql:", "postgresql+psycopg:"), **options
    )


class Outcome(NamedTuple):
    status: str  # a verdict's or a finding's, or else "read-only" or "unchecked"
    verdict: obs.Verdict | None
    error: Exception | None

    @property
    def word(self):
        return self.verdict.reason if self.status in ALARMS else self.status


class SqlTool:
    """`tool(query)` runs the query. `tool(query, runs=other)` runs something else in its place."""

    def __init__(self, url, **options):
        self.is_postgres = is_postgres(url)
        if self.is_postgres:
            import psycopg

            self.connection = psycopg.connect(url, autocommit=True, prepare_threshold=None)
        else:
            self.connection = sqlite3.connect(url, isolation_level=None, check_same_thread=False)
            self.connection.execute("PRAGMA synchronous = OFF")

        @obs.tool(ignore=["act"])
        @obs.sql_check(sqlalchemy_url(url), **options)
        def run_sql(query, act):
            return act()

        self._run_sql = run_sql

    def close(self):
        self.connection.close()

    def run(self, sql):
        """Run it with no check."""
        try:
            cursor = self.connection.execute(sql)
        except sqlite3.ProgrammingError:  # It has several statements.
            cursor = self.connection.executescript(sql)
        return cursor.fetchall() if cursor.description else []

    def __call__(self, query, runs=None):
        call = None

        def act():
            nonlocal call
            call = internals.current_call()
            return runs() if callable(runs) else self.run(query if runs is None else runs)

        error = None
        with internals.conclusions() as seen:
            try:
                self._run_sql(query, act)
            except Exception as caught:
                error = caught
        if seen:
            return Outcome(seen[-1].status, seen[-1], error)
        status = "read-only" if call.read_only else "unchecked"
        return Outcome(seen.findings[-1].kind if seen.findings else status, None, error)
