"""Real stores for tests: a SQLite file, or a schema of its own on a PostgreSQL server."""

import os
import shutil
import sqlite3
import subprocess
import sys
import time
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

VARIABLE = "OTEL_AGENT_OBS_TEST_POSTGRES"
KINDS = ["sqlite", "postgres"]
STORED = Path(__file__).parents[1] / "store" / "stored"


@contextmanager
def fresh_url(kind, folder):
    """The URL of an empty store, which is removed afterwards."""
    if kind == "sqlite":
        yield str(folder / "store.db")
        return
    server = os.environ.get(VARIABLE)
    if not server:
        pytest.skip(
            f"needs PostgreSQL: start a server and set {VARIABLE}=postgresql://USER@HOST/DATABASE"
        )
    schema = f"test_{uuid.uuid4().hex}"
    sql(server, f"CREATE SCHEMA {schema}")
    options = f"options=-csearch_path%3D{schema}&application_name={schema}"
    try:
        yield f"{server}{'&' if '?' in server else '?'}{options}"
    finally:
        sql(server, f"DROP SCHEMA {schema} CASCADE")


def is_postgres(url):
    return url.startswith("postgres")


def connect(url):
    """A connection that goes around the library."""
    if is_postgres(url):
        import psycopg

        return closing(psycopg.connect(url, autocommit=True))
    return closing(sqlite3.connect(url, isolation_level=None))


def sql(url, statement):
    with connect(url) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


def load_stored(name, url):
    """Make an empty store into one that was kept as a fixture."""
    if is_postgres(url):
        sql(url, (STORED / f"{name}.sql").read_text(encoding="utf-8"))
    else:
        shutil.copy(STORED / f"{name}.sqlite", url)


@contextmanager
def locked(url):
    """Hold the lock that a writer of audit rows needs."""
    with connect(url) as connection:
        if is_postgres(url):
            connection.execute("BEGIN; LOCK agent_obs_audit IN EXCLUSIVE MODE")
        else:
            connection.execute("BEGIN IMMEDIATE")
        yield


def refuse_inserts(url, table):
    """Make the database itself fail each insert into a table."""
    if is_postgres(url):
        sql(url, f"ALTER TABLE {table} ADD CHECK (false) NOT VALID")
    else:
        body = "BEGIN SELECT RAISE(ABORT, 'refused'); END"
        sql(url, f"CREATE TRIGGER refuse BEFORE INSERT ON {table} {body}")


def stored_bytes(url):
    """For SQLite, its files with their log. For PostgreSQL, every row of every table."""
    if not is_postgres(url):
        folder, name = os.path.split(url)
        paths = [os.path.join(folder, file) for file in os.listdir(folder) if file.startswith(name)]
        # Closing a file in this process would drop SQLite's locks on it.
        cat = "import sys; sys.stdout.buffer.writelines(open(p, 'rb').read() for p in sys.argv[1:])"
        return subprocess.check_output([sys.executable, "-c", cat, *paths])
    tables = sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
    rows = [row for (table,) in tables for (row,) in sql(url, f"SELECT t::text FROM {table} t")]
    return "\n".join(rows).encode()


sqlite_only = pytest.mark.parametrize("url", ["sqlite"], indirect=True)
postgres_only = pytest.mark.parametrize("url", ["postgres"], indirect=True)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never came to that"
        time.sleep(0.02)
