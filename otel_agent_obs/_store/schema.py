"""The store's tables. To change them, raise `VERSION` and add a step to `migration`.

Times are seconds since 1970 by the database's clock. Only `agent_obs_awaited.saved` holds
arguments, and no column holds a result or an exception's text. There are no foreign keys, so that
each table can be pruned by itself. Words in braces are filled in by the dialect.

Calls and approvals share three columns:

- `digest` is a hash of all the call's arguments.
- `fingerprint` is a hash of `tool`, `scope` and `digest`.
- `is_scoped` is 1 if the gate's `scope=` gave the scope, and 0 if the scope is the conversation.
  It is NULL for a row of version 1 in which it may have been either.
"""

VERSION = 2

# A condition on a row of agent_obs_awaited: its verdict is still to come.
OPEN = "stage IN ('acting', 'returned', 'raised')"

# Until when a later call must take this one into account. NULL if it never must.
LIVE_UNTIL = """live_until DOUBLE PRECISION GENERATED ALWAYS AS (CASE
            WHEN idempotency_key IS NULL THEN NULL
            WHEN unsettled = 1 THEN 1e18
            WHEN phase IN ('returned', 'happened') AND remember_for > 0
                THEN updated_at + remember_for
            WHEN phase = 'input_required' THEN updated_at + 86400
        END) {generated}"""

# `idempotency_key` is NULL for a call that never ran, only reads, or has handed its key on.
# `asked_for_key` holds one of the values in `repeats`, and is NULL for a call older than keys.
# `identity_digest` is a hash of just the arguments that the gate's `identity=` names. Version 1
# kept only a fingerprint made from that hash, which its rows have in `identity_fingerprint`.
# `checks` counts the checks that stand in the way of settling the call, and `proven` how many of
# those have been observed.
CALLS = f"""CREATE TABLE agent_obs_calls (
        id TEXT NOT NULL PRIMARY KEY,
        fingerprint TEXT,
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
        updated_at DOUBLE PRECISION NOT NULL,
        is_scoped INTEGER,
        identity_digest TEXT,
        identity_fingerprint TEXT,
        idempotency_key TEXT,
        asked_for_key INTEGER,
        baselines TEXT,
        remember_for DOUBLE PRECISION,
        checks INTEGER,
        proven INTEGER NOT NULL DEFAULT 0,
        {LIVE_UNTIL}
    )"""

CALL_INDEXES = (
    """CREATE INDEX agent_obs_calls_unsettled ON agent_obs_calls (idempotency_key)
        WHERE unsettled = 1""",
    """CREATE INDEX agent_obs_calls_fingerprint ON agent_obs_calls (fingerprint, live_until)
        WHERE live_until IS NOT NULL""",
    """CREATE INDEX agent_obs_calls_digest ON agent_obs_calls (digest, live_until)
        WHERE live_until IS NOT NULL""",
    """CREATE INDEX agent_obs_calls_identity ON agent_obs_calls (identity_digest, live_until)
        WHERE identity_digest IS NOT NULL""",
    """CREATE INDEX agent_obs_calls_migrated ON agent_obs_calls (tool, live_until)
        WHERE identity_fingerprint IS NOT NULL""",
)

APPROVALS = """CREATE TABLE agent_obs_approvals (
        id TEXT NOT NULL PRIMARY KEY,
        fingerprint TEXT NOT NULL,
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
        used_by TEXT,
        is_scoped INTEGER,
        run_id TEXT,
        conversation_id TEXT
    )"""

APPROVAL_INDEXES = (
    """CREATE INDEX agent_obs_approvals_unused ON agent_obs_approvals (digest, expires_at)
        WHERE used_by IS NULL""",
)

# One row for each check with `within=` that is not over. `id` is its correlation id.
AWAITED = (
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
        deadline_at DOUBLE PRECISION NOT NULL,
        conversation_id TEXT
    )""",
    "CREATE INDEX agent_obs_awaited_due ON agent_obs_awaited (due_at)",
    "CREATE INDEX agent_obs_awaited_call ON agent_obs_awaited (call_id)",
    """CREATE INDEX agent_obs_awaited_subject ON agent_obs_awaited (subject)
        WHERE subject IS NOT NULL""",
)

AUDIT = (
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
)

CHECKPOINTS = """CREATE TABLE agent_obs_checkpoints (
        machine TEXT NOT NULL,
        machine_key TEXT NOT NULL,
        revision BIGINT NOT NULL,
        state TEXT NOT NULL,
        status TEXT NOT NULL,
        visits TEXT NOT NULL,
        data TEXT NOT NULL,
        updated_at DOUBLE PRECISION NOT NULL,
        PRIMARY KEY (machine, machine_key)
    )"""

NEW_STORE = (
    "CREATE TABLE agent_obs_schema (version INTEGER NOT NULL)",
    f"INSERT INTO agent_obs_schema (version) VALUES ({VERSION})",
    CALLS,
    *CALL_INDEXES,
    APPROVALS,
    *APPROVAL_INDEXES,
    *AWAITED,
    *AUDIT,
    CHECKPOINTS,
)
