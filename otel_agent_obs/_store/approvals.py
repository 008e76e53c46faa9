"""Saved approvals: asking for one, whose calls it passes, and using it up."""

from collections.abc import Collection
from typing import NamedTuple

from otel_agent_obs._store.records import ApprovalRecord, Entry, new_id
from otel_agent_obs._store.transaction import Row, Transaction


class Sought(NamedTuple):
    approval: ApprovalRecord
    # It is new, though a person has approved this very call for another conversation or run.
    missed_one: bool


def seek(
    transaction: Transaction, entry: Entry, resumed: Collection[str], reason: str, ttl: float
) -> Sought:
    """The unused approval that is this call's, or else a new one, which is pending.

    `resumed` has the ids of the approvals whose carriers the call runs under.
    """
    identical = transaction.run(
        "SELECT * FROM agent_obs_approvals WHERE digest = ? AND tool = ? "
        "AND used_by IS NULL AND expires_at > ? ORDER BY requested_at, id",
        *(entry.digest, entry.tool, transaction.now),
    )
    for row in identical:
        if _belongs_to(entry, resumed, row):
            return Sought(ApprovalRecord.from_row(row), missed_one=False)
    missed_one = not entry.is_scoped and any(
        row["decision"] == "approved" and not row["is_scoped"] for row in identical
    )
    return Sought(_ask(transaction, entry, reason, ttl), missed_one)


def _belongs_to(entry: Entry, resumed: Collection[str], approval: Row) -> bool:
    if approval["scope"] is not None or approval["conversation_id"] is not None:
        return entry.shares_scope_with(approval)
    # Nothing says who asked, so the call must show that it continues the one that did.
    is_same_run = entry.run_id is not None and entry.run_id == approval["run_id"]
    return not entry.is_scoped and (is_same_run or approval["id"] in resumed)


def _ask(transaction: Transaction, entry: Entry, reason: str, ttl: float) -> ApprovalRecord:
    row = {
        "id": new_id("approval"),
        "fingerprint": entry.fingerprint,
        "call_id": entry.id,
        "tool": entry.tool,
        "scope": entry.scope,
        "is_scoped": entry.is_scoped,
        "digest": entry.digest,
        "run_id": entry.run_id,
        "conversation_id": entry.conversation_id,
        "traceparent": entry.traceparent,
        "reason": reason,
        "requested_at": transaction.now,
        "expires_at": transaction.now + ttl,
        "decision": "pending",
    }
    (saved,) = transaction.insert("agent_obs_approvals", row, "RETURNING *")
    return ApprovalRecord.from_row(saved)


def use(transaction: Transaction, entry: Entry) -> bool:
    """Use up the call's approval. False if it has expired, or another call has used it."""
    used = transaction.run(
        "UPDATE agent_obs_approvals SET used_by = ? "
        "WHERE id = ? AND used_by IS NULL AND expires_at > ? RETURNING id",
        *(entry.id, entry.approval_id, transaction.now),
    )
    return bool(used)


def give_back(transaction: Transaction, entry: Entry) -> None:
    transaction.run(
        "UPDATE agent_obs_approvals SET used_by = NULL WHERE id = ? AND used_by = ?",
        *(entry.approval_id, entry.id),
    )
