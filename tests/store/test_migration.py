"""Migrating a store: who may, and what it leaves if it is raced, killed or refused."""

import signal
import uuid
from pathlib import Path

import pytest

import otel_agent_obs as obs
from tests.support import forks
from tests.support.command import run
from tests.support.stores import is_postgres, load_stored, postgres_only, sql

WORKER = Path(__file__).parents[1] / "gate" / "worker.py"
RELEASED = pytest.mark.parametrize("name", ["version_1", "version_1_scopes"])


def layout(url):
    """Each column and index, in no regard to the order of the columns."""
    if is_postgres(url):
        columns = (
            "SELECT table_name, column_name, data_type, is_nullable, column_default, "
            "generation_expression FROM information_schema.columns "
            "WHERE table_schema = current_schema()"
        )
        indexes = "SELECT indexdef FROM pg_indexes WHERE schemaname = current_schema()"
    else:
        columns = (
            'SELECT t.name, c.name, c.type, c."notnull", c.dflt_value, c.hidden '
            "FROM sqlite_master t, pragma_table_xinfo(t.name) c WHERE t.type = 'table'"
        )
        indexes = "SELECT name, sql FROM sqlite_master WHERE type = 'index'"
    return {*sql(url, columns), *sql(url, indexes)}


def tables(url):
    return {row[0] for row in layout(url) if len(row) > 2 and row[0].startswith("agent_obs")}


def contents(url):
    return {table: set(sql(url, f"SELECT * FROM {table}")) for table in tables(url)}


def empty(url):
    for table in tables(url):
        sql(url, f"DROP TABLE {table}")


@pytest.mark.parametrize("name", ["version_1", "version_1_later", "version_2"])
def test_a_stored_store_ends_with_the_tables_of_a_new_one(url, name):
    """If this fails for the newest store, the tables have changed without a new version."""
    load_stored(name, url)
    obs.Store(url).close()
    opened = layout(url)
    empty(url)
    obs.Store(url).close()
    assert opened == layout(url)


@RELEASED
def test_a_kill_half_way_changes_nothing_and_eight_processes_then_migrate_once(url, tmp_path, name):
    load_stored(name, url)
    before = layout(url), contents(url)
    last_index = "CREATE INDEX agent_obs_approvals_unused"
    assert (
        forks.run(WORKER, "open_and_die", url, tmp_path, last_index).returncode == -signal.SIGKILL
    )
    assert (layout(url), contents(url)) == before

    together = forks.run(WORKER, "open_together", url, tmp_path)
    assert (together.returncode, together.stderr) == (0, "")
    after = contents(url)
    assert after.pop("agent_obs_schema") == {(2,)}
    for table in after.keys() & before[1].keys():
        # Only a fingerprint, the second column, is ever made anew. New columns come last.
        old = {(row[0], *row[2:]) for row in before[1][table]}
        width = len(next(iter(before[1][table]), ()))
        assert {(row[0], *row[2:width]) for row in after[table]} == old


@pytest.fixture
def role(url):
    """A role that may use the tables that are there when it is granted, and may change none."""
    name = f"role_{uuid.uuid4().hex}"
    ((schema,),) = sql(url, "SELECT current_schema()")
    sql(url, f"CREATE ROLE {name}; GRANT USAGE ON SCHEMA {schema} TO {name}")

    def grant():
        rights = "SELECT, INSERT, UPDATE, DELETE"
        sql(url, f"GRANT {rights} ON ALL TABLES IN SCHEMA {schema} TO {name}")
        return url.replace("options=", f"options=-crole%3D{name}%20")

    yield grant
    sql(url, f"DROP OWNED BY {name}; DROP ROLE {name}")


@postgres_only
@RELEASED
def test_a_role_that_may_not_migrate_is_told_how_and_works_once_that_is_done(url, role, name):
    load_stored(name, url)
    limited, before = role(), contents(url)
    with pytest.raises(RuntimeError, match=r"stop the workers.*otel-agent-obs approvals.*owner"):
        obs.Store(limited)
    refused = run("approvals", limited)
    assert (refused.code, refused.err.count("\n")) == (2, 1)
    assert contents(url) == before

    assert run("approvals", url).code == 0
    if name == "version_1":
        with pytest.raises(RuntimeError, match=r"agent_obs_awaited.*GRANT SELECT, INSERT"):
            obs.Store(limited)
        role()
    assert obs.Gate(store=obs.Store(limited))(lambda: "ran")() == "ran"


@postgres_only
def test_a_role_that_may_not_make_a_store_is_told_so(role):
    with pytest.raises(RuntimeError, match="a role that may create tables"):
        obs.Store(role())


@postgres_only
def test_a_read_only_server_cannot_migrate_but_lists_a_migrated_store(url):
    load_stored("version_1", url)
    replica = url.replace("options=", "options=-cdefault_transaction_read_only%3Don%20")
    with pytest.raises(RuntimeError, match=r"read-only.*to migrate it"):
        obs.Store(replica)
    assert obs.Store(url).unsettled() == obs.Store(replica).unsettled() != []
