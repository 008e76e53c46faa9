"""What a gate writes to the store. Each function is one transaction, audit row included."""

import hashlib
import json
import os
import socket
from dataclasses import dataclass, replace

from otel_agent_obs._store.database import Database, Row, Transaction
from otel_agent_obs._store.records import ApprovalRecord, CallRecord, new_id

# The phases in which a call may have had an effect that its caller does not know of.
UNSETTLED = frozenset({"running", "raised", "paused", "failed", "unverified"})

_IDS = ("tool", "scope", "digest", "run_id", "conversation_id", "request_id", "traceparent")


@dataclass(frozen=True, kw_only=True)
class Entry:
    """All that the store may learn of a call. The arguments are not here, so it cannot."""

    id: str
    tool: str
    scope: str | None = None
    digest: str | None = None
    run_id: str | None = None
    conversation_id: str | None = None
    request_id: str | None = None
    traceparent: str | None = None
    approval_id: str | None = None
    error_type: str | None = None
    verdict: str | None = None

    @property
    def identity(self) -> str | None:
        if self.digest is None:
            return None
        return hashlib.sha256(json.dumps([self.tool, self.scope, self.digest]).encode()).hexdigest()


@dataclass(frozen=True)
class Conflict:
    """Why a claim was refused: an identical unsettled call, or else a spent approval."""

    twin: CallRecord | None


def record(database: Database, entry: Entry, phase: str, actor: str | None) -> None:
    with database.transaction() as transaction:
        _set_phase(transaction, entry, phase, actor)
        if phase == "input_required":  # The call comes again with the answer, and is the same act.
            transaction.run(
                "UPDATE agent_obs_approvals SET used_by = NULL WHERE id = ? AND used_by = ?",
                entry.approval_id,
                entry.id,
            )


def note(database: Database, entry: Entry, event: str, actor: str | None) -> None:
    """Add an audit row and leave the call's phase as it is."""
    with database.transaction() as transaction:
        audit(transaction, vars(entry), event, actor)


def unsettled_twin(database: Database, entry: Entry) -> CallRecord | None:
    with database.transaction(write=False) as transaction:
        return _twin(transaction, entry)


def claim(database: Database, entry: Entry, actor: str | None, alone: bool) -> Conflict | None:
    """Take the right to run, using up the call's saved approval. None means that it is taken."""
    with database.transaction(lock=entry.identity) as transaction:
        if alone and (twin := _twin(transaction, entry)):
            return Conflict(twin)
        if entry.approval_id is not None and not _use_approval(transaction, entry):
            return Conflict(None)
        _set_phase(transaction, entry, "running", actor)
        return None


def seek_approval(database: Database, entry: Entry, reason: str, ttl: float) -> ApprovalRecord:
    """Find the live approval for this call, or save a new request for one."""
    with database.transaction(lock=entry.identity) as transaction:
        (row,) = transaction.run(
            "SELECT * FROM agent_obs_approvals "
            "WHERE identity = ? AND used_by IS NULL AND expires_at > ? LIMIT 1",
            entry.identity,
            transaction.now,
        ) or _request_approval(transaction, entry, reason, ttl)
        entry = replace(entry, approval_id=row["id"])
        if row["decision"] == "pending":
            _set_phase(transaction, entry, "pending", None)
        elif row["decision"] == "rejected":
            _use_approval(transaction, entry)
        return ApprovalRecord.from_row(row)


def audit(transaction: Transaction, call: Row, event: str, actor: str | None) -> None:
    """The only writer of audit rows, so that none lacks its outbox entry."""
    row = {name: call.get(name) for name in (*_IDS, "approval_id")}
    row |= {"call_id": call["id"], "event": event, "actor": actor, "recorded_at": transaction.now}
    (added,) = transaction.insert("agent_obs_audit", row, "RETURNING id")
    transaction.insert("agent_obs_outbox", {"audit_id": added["id"]})


def _set_phase(transaction: Transaction, entry: Entry, phase: str, actor: str | None) -> None:
    row = vars(entry) | {
        "identity": entry.identity,
        "process": f"{socket.gethostname()}:{os.getpid()}",
        "phase": phase,
        "unsettled": int(phase in UNSETTLED),
        "started_at": transaction.now,
        "updated_at": transaction.now,
    }
    changing = ("phase", "unsettled", "approval_id", "error_type", "verdict", "updated_at")
    changes = ", ".join(f"{name} = excluded.{name}" for name in changing)
    transaction.insert("agent_obs_calls", row, f"ON CONFLICT (id) DO UPDATE SET {changes}")
    audit(transaction, row, phase, actor)


def _twin(transaction: Transaction, entry: Entry) -> CallRecord | None:
    rows = transaction.run(
        "SELECT * FROM agent_obs_calls WHERE identity = ? AND unsettled = 1 "
        "ORDER BY started_at LIMIT 1",
        entry.identity,
    )
    return CallRecord.from_row(rows[0]) if rows else None


def _request_approval(transaction: Transaction, entry: Entry, reason: str, ttl: float) -> list[Row]:
    row = {
        "id": new_id("approval"),
        "identity": entry.identity,
        "call_id": entry.id,
        "tool": entry.tool,
        "scope": entry.scope,
        "digest": entry.digest,
        "reason": reason,
        "traceparent": entry.traceparent,
        "requested_at": transaction.now,
        "expires_at": transaction.now + ttl,
        "decision": "pending",
    }
    return transaction.insert("agent_obs_approvals", row, "RETURNING *")


def _use_approval(transaction: Transaction, entry: Entry) -> bool:
    used = transaction.run(
        "UPDATE agent_obs_approvals SET used_by = ? "
        "WHERE id = ? AND used_by IS NULL AND expires_at > ? RETURNING id",
        entry.id,
        entry.approval_id,
        transaction.now,
    )
    return bool(used)
