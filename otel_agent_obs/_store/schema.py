"""The store's tables, which outlive releases and are shared by several during an upgrade.

A worker denies every call on a store with a higher version than its own. So the schema grows by
new tables alone: the old ones, their phases and the version stay as they are. An older worker
settles and prunes calls without knowing of the new tables, so those defer to `agent_obs_calls`.

Times are seconds since 1970 by the database's clock. `identity` is a hash of tool, scope and
digest. Only `agent_obs_awaited.saved` holds arguments, and no column holds a result or an
exception's text. There are no foreign keys, so that each table can be pruned by itself.
"""

import re

VERSION = 1

# Of a row of agent_obs_awaited: its verdict is still to come.
OPEN = "stage IN ('acting', 'returned', 'raised')"

FIRST = (
    "CREATE TABLE agent_obs_schema (version INTEGER NOT NULL)",
    f"INSERT INTO agent_obs_schema (version) VALUES ({VERSION})",
    """CREATE TABLE agent_obs_calls (
        id TEXT NOT NULL PRIMARY KEY,
        identity TEXT,
        tool TEXT NOT NULL,
        scope TEXT,
        digest TEXT,
        run_id TEXT,
        conversation_id TEXT,
        request_id TEXT,
        traceparent TEXT,
        approval_id TEXT,
        process TEXT NOT NULL,
        phase TEXT NOT NULL,
        error_type TEXT,
        verdict TEXT,
        unsettled INTEGER NOT NULL,
        started_at DOUBLE PRECISION NOT NULL,
        updated_at DOUBLE PRECISION NOT NULL
    )""",
    "CREATE INDEX agent_obs_calls_unsettled ON agent_obs_calls (identity) WHERE unsettled = 1",
    """CREATE TABLE agent_obs_approvals (
        id TEXT NOT NULL PRIMARY KEY,
        identity TEXT NOT NULL,
        call_id TEXT NOT NULL,
        tool TEXT NOT NULL,
        scope TEXT,
        digest TEXT NOT NULL,
        reason TEXT NOT NULL,
        traceparent TEXT,
        requested_at DOUBLE PRECISION NOT NULL,
        expires_at DOUBLE PRECISION NOT NULL,
        decision TEXT NOT NULL,
        actor TEXT,
        decided_at DOUBLE PRECISION,
        used_by TEXT
    )""",
    """CREATE INDEX agent_obs_approvals_unused ON agent_obs_approvals (identity, expires_at)
        WHERE used_by IS NULL""",
    """CREATE TABLE agent_obs_audit (
        id {serial},
        recorded_at DOUBLE PRECISION NOT NULL,
        event TEXT NOT NULL,
        actor TEXT,
        call_id TEXT NOT NULL,
        approval_id TEXT,
        tool TEXT NOT NULL,
        scope TEXT,
        digest TEXT,
        run_id TEXT,
        conversation_id TEXT,
        request_id TEXT,
        traceparent TEXT
    )""",
    "CREATE INDEX agent_obs_audit_call ON agent_obs_audit (call_id)",
    "CREATE TABLE agent_obs_outbox (audit_id BIGINT NOT NULL PRIMARY KEY)",
    """CREATE TABLE agent_obs_checkpoints (
        machine TEXT NOT NULL,
        machine_key TEXT NOT NULL,
        revision BIGINT NOT NULL,
        state TEXT NOT NULL,
        status TEXT NOT NULL,
        visits TEXT NOT NULL,
        data TEXT NOT NULL,
        updated_at DOUBLE PRECISION NOT NULL,
        PRIMARY KEY (machine, machine_key)
    )""",
)

ADDED = (
    # One row for each call that ran, while a repeat or a later verdict may need it. `likeness` is
    # `identity`, or a hash of just the arguments that the gate's `identity=` names. `checks` counts
    # those of the call's checks that stand in the way of settling it, and `proven` how many of them
    # have been observed.
    """CREATE TABLE agent_obs_tries (
        call_id TEXT NOT NULL PRIMARY KEY,
        identity TEXT NOT NULL,
        likeness TEXT NOT NULL,
        idempotency_key TEXT NOT NULL,
        asked_for_key INTEGER NOT NULL,
        baselines TEXT NOT NULL,
        remember_for DOUBLE PRECISION NOT NULL,
        checks INTEGER NOT NULL,
        proven INTEGER NOT NULL DEFAULT 0
    )""",
    "CREATE INDEX agent_obs_tries_identity ON agent_obs_tries (identity)",
    "CREATE INDEX agent_obs_tries_likeness ON agent_obs_tries (likeness)",
    # One row for each check with `within=` that is not over. `id` is its correlation id.
    """CREATE TABLE agent_obs_awaited (
        id TEXT NOT NULL PRIMARY KEY,
        check_name TEXT NOT NULL,
        tool TEXT NOT NULL,
        definition TEXT NOT NULL,
        call_id TEXT,
        traceparent TEXT,
        stage TEXT NOT NULL,
        saved TEXT,
        subject TEXT,
        idempotency_key TEXT,
        overlapped INTEGER NOT NULL,
        looks INTEGER NOT NULL,
        started_at DOUBLE PRECISION NOT NULL,
        due_at DOUBLE PRECISION NOT NULL,
        deadline_at DOUBLE PRECISION NOT NULL
    )""",
    "CREATE INDEX agent_obs_awaited_due ON agent_obs_awaited (due_at)",
    "CREATE INDEX agent_obs_awaited_call ON agent_obs_awaited (call_id)",
    """CREATE INDEX agent_obs_awaited_subject ON agent_obs_awaited (subject)
        WHERE subject IS NOT NULL""",
)

# By name, the columns and types of the tables that a store of release 0.1.0 lacks.
ADDED_TABLES = {
    statement.split()[2]: re.findall(r"(\w+) (TEXT|INTEGER|DOUBLE PRECISION)", statement)
    for statement in ADDED
    if statement.startswith("CREATE TABLE")
}


def without_added_tables(sql: str) -> str | None:
    """The statement as if those tables were there, and stayed empty. None if it writes to one."""
    if re.match(f"(INSERT INTO|UPDATE|DELETE FROM) ({'|'.join(ADDED_TABLES)})", sql):
        return None
    empty = [
        f"{table} AS (SELECT {', '.join(f'CAST(NULL AS {kind}) AS {name}' for name, kind in row)} "
        "WHERE false)"
        for table, row in ADDED_TABLES.items()
        if table in sql
    ]
    return f"WITH {', '.join(empty)} {sql}" if empty else sql
