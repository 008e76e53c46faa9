"""Which rows are of no further use, and their removal in batches."""

from otel_agent_obs._store.database import Database

_ABANDONED_AFTER = 30 * 86400

_OLD_CALL = (
    "updated_at < ? AND unsettled = 0 AND COALESCE(live_until, 0) <= ? "
    "AND NOT EXISTS (SELECT 1 FROM agent_obs_approvals "
    "WHERE id = agent_obs_calls.approval_id AND decision = 'pending')"
)
_OLD_CHECKPOINT = "updated_at < ? AND status = 'finished'"
_OLD_AUDIT_ROW = (
    "recorded_at < ? "
    "AND NOT EXISTS (SELECT 1 FROM agent_obs_outbox WHERE audit_id = agent_obs_audit.id) "
    "AND call_id NOT IN (SELECT id FROM agent_obs_calls WHERE unsettled = 1)"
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

    old, abandoned = now - age, now - max(age, _ABANDONED_AFTER)
    return (
        delete("agent_obs_awaited", "id", "deadline_at < ?", abandoned)
        + delete("agent_obs_approvals", "id", "expires_at < ?", old)
        + delete("agent_obs_calls", "id", _OLD_CALL, old, now)
        + delete("agent_obs_checkpoints", "machine, machine_key", _OLD_CHECKPOINT, old)
        + delete("agent_obs_audit", "id", _OLD_AUDIT_ROW, old)
    )
