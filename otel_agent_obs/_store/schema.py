"""The store's tables. Stores outlive releases: a change needs a new version and a migration.

Times are seconds since 1970 by the database's clock. `identity` is a hash of tool, scope and
digest: two calls are identical when it is equal. No column holds a call's arguments, its result
or an exception's text. There are no foreign keys, so that each table can be pruned by itself.
"""

VERSION = 1

STATEMENTS = (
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
