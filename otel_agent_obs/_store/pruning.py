"""Which rows are of no further use, and their removal in batches."""

from otel_agent_obs._store.database import Database
from otel_agent_obs._store.repeats import REMEMBERED

_ABANDONED_AFTER = 30 * 86400

# Table, its key, and which of its rows are of no further use once they are older than `?`.
_OLD = (
    ("agent_obs_approvals", "id", "expires_at < ?"),
    (
        "agent_obs_calls",
        "id",
        "unsettled = 0 AND updated_at < ? "
        "AND NOT EXISTS (SELECT 1 FROM agent_obs_tries WHERE call_id = agent_obs_calls.id) "
        "AND NOT EXISTS (SELECT 1 FROM agent_obs_approvals "
        "WHERE id = agent_obs_calls.approval_id AND decision = 'pending')",
    ),
    ("agent_obs_checkpoints", "machine, machine_key", "status = 'finished' AND updated_at < ?"),
    (
        "agent_obs_audit",
        "id",
        "recorded_at < ? "
        "AND NOT EXISTS (SELECT 1 FROM agent_obs_outbox WHERE audit_id = agent_obs_audit.id) "
        "AND call_id NOT IN (SELECT id FROM agent_obs_calls WHERE unsettled = 1)",
    ),
)
_FORGOTTEN = (
    "NOT EXISTS (SELECT 1 FROM agent_obs_calls AS calls WHERE calls.id = tries.call_id "
    f"AND (calls.unsettled = 1 OR calls.updated_at >= ? OR {REMEMBERED}))"
)


def prune(database: Database, age: float, batch: int) -> int:
    with database.transaction(write=False) as transaction:
        now = transaction.now

    def delete(table: str, key: str, condition: str, *values: float) -> int:
        total = 0
        while True:
            with database.transaction() as transaction:
                # The condition is repeated for a row that changes between selection and deletion.
                rows = transaction.run(
                    f"DELETE FROM {table} WHERE {condition} AND ({key}) IN "
                    f"(SELECT {key} FROM {table} WHERE {condition} LIMIT {batch}) RETURNING 1",
                    *(*values, *values),
                )
            if not rows:
                return total
            total += len(rows)

    # First, since a call stays while its try does. A try is part of its call, and is not counted.
    delete("agent_obs_tries AS tries", "call_id", _FORGOTTEN, now - age, now)
    abandoned = now - max(age, _ABANDONED_AFTER)
    total = delete("agent_obs_awaited", "id", "deadline_at < ?", abandoned)
    return total + sum(delete(*rule, now - age) for rule in _OLD)
