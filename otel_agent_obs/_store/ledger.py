"""What a gate writes to the store. Each function is one transaction, audit row included."""

import hashlib
import json
import os
import socket
from dataclasses import dataclass, replace

from otel_agent_obs._store import awaited, repeats
from otel_agent_obs._store.audit import audit
from otel_agent_obs._store.database import Database, Row, Transaction
from otel_agent_obs._store.records import ApprovalRecord, new_id
from otel_agent_obs._store.repeats import Try, Twin

# The phases in which a call may have had an effect that its caller does not know of.
UNSETTLED = frozenset({"running", "raised", "paused", "failed", "unverified"})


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
        return None if self.digest is None else self.identity_by(self.digest)

    def identity_by(self, digest: str) -> str:
        return hashlib.sha256(json.dumps([self.tool, self.scope, digest]).encode()).hexdigest()


@dataclass(frozen=True)
class Conflict:
    """Why a claim was refused: it is a repeat, or else a spent approval."""

    twin: Twin | None


def record(database: Database, entry: Entry, phase: str, actor: str | None) -> None:
    with database.transaction() as transaction:
        _set_phase(transaction, entry, phase, actor)


def end(database: Database, entry: Entry, phase: str, actor: str | None, this: Try) -> None:
    """Record how a call that ran has ended, and what that shows of its earlier tries."""
    with database.transaction(lock=entry.id if this.has_saved_checks else None) as transaction:
        _set_phase(transaction, entry, phase, actor)
        repeats.update(transaction, this)
        if phase == "input_required":  # The call comes again with the answer, and is the same act.
            transaction.run(
                "UPDATE agent_obs_approvals SET used_by = NULL WHERE id = ? AND used_by = ?",
                *(entry.approval_id, entry.id),
            )
        if phase == "returned" and this.is_repeat:
            repeats.settle_earlier_tries(transaction, entry.id, only_running=False)
        if this.has_saved_checks:
            awaited.release(transaction, entry.id)
        if this.may_be_proven:
            repeats.settle_if_proven(transaction, entry.id)


def withdraw(database: Database, entry: Entry) -> None:
    """Take back a claim, if it was made, of a call that never ran."""
    with database.transaction(lock=entry.identity) as transaction:
        if transaction.run(
            "SELECT 1 FROM agent_obs_calls WHERE id = ? AND phase = 'running'", entry.id
        ):
            _set_phase(transaction, entry, "withdrawn", None)


def note(database: Database, entry: Entry, event: str, actor: str | None) -> None:
    """Add an audit row and leave the call's phase as it is."""
    with database.transaction() as transaction:
        audit(transaction, vars(entry), event, actor)


def twin(database: Database, this: Try) -> Twin | None:
    with database.transaction(write=False) as transaction:
        return repeats.twin_among(transaction, repeats.earlier_tries(transaction, this))


def claim(
    database: Database, entry: Entry, actor: str | None, this: Try, alone: bool
) -> Conflict | None:
    """Take the right to run, using up the call's saved approval. None means that it is taken."""
    with database.transaction(lock=this.likeness) as transaction:
        if this.identity != this.likeness:  # A gate without `identity=` locks only this.
            transaction.lock(this.identity)
        earlier = repeats.earlier_tries(transaction, this)
        if alone and (twin := repeats.twin_among(transaction, earlier)):
            return Conflict(twin)
        if entry.approval_id is not None and not _use_approval(transaction, entry):
            return Conflict(None)
        _set_phase(transaction, entry, "running", actor)
        repeats.begin(transaction, this, earlier)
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
