"""What a gate writes to the store. Each function is one transaction, audit row included."""

import os
import socket
from collections.abc import Collection
from dataclasses import dataclass, replace

from otel_agent_obs._store import approvals, awaited, repeats
from otel_agent_obs._store.audit import audit
from otel_agent_obs._store.database import Database
from otel_agent_obs._store.records import Entry
from otel_agent_obs._store.repeats import Try, Twin
from otel_agent_obs._store.transaction import Row, Transaction

# The phases in which a call may have had an effect that its caller does not know of.
UNSETTLED = frozenset({"running", "raised", "paused", "failed", "unverified"})


@dataclass(frozen=True)
class Conflict:
    """Why a claim was refused."""

    twin: Twin | None  # the call that this one repeats, or None if its approval is spent


def record(database: Database, entry: Entry, phase: str, actor: str | None) -> None:
    """Record a phase of a call that has not run."""
    with database.transaction() as transaction:
        _set_phase(transaction, entry, phase, actor)


def note(database: Database, entry: Entry, event: str, actor: str | None) -> None:
    """Add an audit row and leave the call's phase as it is."""
    with database.transaction() as transaction:
        audit(transaction, vars(entry), event, actor)


def seek_approval(
    database: Database, entry: Entry, resumed: Collection[str], reason: str, ttl: float
) -> approvals.Sought:
    """Find this call's approval, or ask for one. A rejection is used up by being found."""
    with database.transaction(lock=entry.fingerprint) as transaction:
        sought = approvals.seek(transaction, entry, resumed, reason, ttl)
        entry = replace(entry, approval_id=sought.approval.id)
        if sought.approval.decision == "pending":
            _set_phase(transaction, entry, "pending", None)
        elif sought.approval.decision == "rejected":
            approvals.use(transaction, entry)
        return sought


def find_twin(this: Try, *, alone: bool) -> Twin | None:
    """The call that would make `claim` refuse this one, as things stand now."""
    with this.database.transaction(write=False) as transaction:
        earlier = repeats.earlier_tries(transaction, this)
        return repeats.twin_among(transaction, this, earlier, alone=alone)


def claim(
    database: Database, entry: Entry, actor: str | None, this: Try, alone: bool
) -> Conflict | None:
    """Take the right to run, and use up the call's saved approval. None means that it may run.

    With `alone`, any repeat is refused. Without it, only a repeat from another conversation is.
    """
    # The first lock has no scope in it, so that calls in two conversations cannot pass each other.
    with database.transaction(lock=entry.identity_digest) as transaction:
        transaction.lock(entry.fingerprint)
        earlier = repeats.earlier_tries(transaction, this)
        if twin := repeats.twin_among(transaction, this, earlier, alone=alone):
            return Conflict(twin)
        if entry.approval_id is not None and not approvals.use(transaction, entry):
            return Conflict(None)
        repeats.inherit(transaction, this, earlier)
        _set_phase(transaction, entry, "running", actor, this.columns())
        return None


def withdraw(database: Database, entry: Entry) -> None:
    """Take back a claim, if it was made, of a call that never ran."""
    with database.transaction(lock=entry.fingerprint) as transaction:
        if transaction.run(
            "SELECT 1 FROM agent_obs_calls WHERE id = ? AND phase = 'running'", entry.id
        ):
            _set_phase(transaction, entry, "withdrawn", None)


def end(database: Database, entry: Entry, phase: str, actor: str | None, this: Try) -> None:
    """Record how a call that ran has ended, and what that shows of its earlier tries."""
    with database.transaction(lock=entry.id if this.has_saved_checks else None) as transaction:
        _set_phase(transaction, entry, phase, actor, this.columns())
        if phase == "input_required":  # The call comes again with the answer, and is the same act.
            approvals.give_back(transaction, entry)
        if phase == "returned" and this.is_repeat:
            repeats.settle_earlier_tries(transaction, entry.id, only_running=False)
        if this.has_saved_checks:
            awaited.release(transaction, entry.id)
        if this.may_be_proven:
            repeats.settle_if_proven(transaction, entry.id)


def _set_phase(
    transaction: Transaction, entry: Entry, phase: str, actor: str | None, more: Row | None = None
) -> None:
    fixed = vars(entry) | {
        "fingerprint": entry.fingerprint,
        "process": f"{socket.gethostname()}:{os.getpid()}",
        "started_at": transaction.now,
    }
    changing = (more or {}) | {
        "phase": phase,
        "unsettled": int(phase in UNSETTLED),
        "approval_id": entry.approval_id,
        "error_type": entry.error_type,
        "verdict": entry.verdict,
        "updated_at": transaction.now,
    }
    row, changes = fixed | changing, ", ".join(f"{name} = excluded.{name}" for name in changing)
    transaction.insert("agent_obs_calls", row, f"ON CONFLICT (id) DO UPDATE SET {changes}")
    audit(transaction, row, phase, actor)
