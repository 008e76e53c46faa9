"""The audit trail, and the settling of calls, which always leaves a row in it."""

from otel_agent_obs._store.transaction import Row, Transaction

_COPIED = (
    *("tool", "scope", "digest", "approval_id", "traceparent"),
    *("run_id", "conversation_id", "request_id"),
)


def audit(transaction: Transaction, call: Row, event: str, actor: str | None) -> None:
    """The only writer of audit rows, so that none lacks its outbox entry."""
    row = {name: call.get(name) for name in _COPIED}
    row |= {"call_id": call["id"], "event": event, "actor": actor, "recorded_at": transaction.now}
    (added,) = transaction.insert("agent_obs_audit", row, "RETURNING id")
    transaction.insert("agent_obs_outbox", {"audit_id": added["id"]})


def settle(
    transaction: Transaction, phase: str, actor: str, where: str, *values: object
) -> list[str]:
    """Settle the unsettled calls that meet the condition `where`, and return their ids."""
    calls = transaction.run(
        "UPDATE agent_obs_calls SET unsettled = 0, phase = ?, updated_at = ? "
        f"WHERE unsettled = 1 AND {where} RETURNING *",
        *(phase, transaction.now, *values),
    )
    for call in calls:
        audit(transaction, call, phase, actor)
    return [call["id"] for call in calls]
