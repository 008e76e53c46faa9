"""`Store`: where calls, approvals, audit rows and checkpoints outlive the process."""

import os
from collections.abc import Callable
from datetime import timedelta

from otel_agent_obs._faults import logger
from otel_agent_obs._scopes.validation import require_answer
from otel_agent_obs._scopes.wrapping import is_async, is_generator
from otel_agent_obs._steps import not_awaitable
from otel_agent_obs._store.database import Database, Transaction
from otel_agent_obs._store.dialects import StoreUnavailable
from otel_agent_obs._store.ledger import audit
from otel_agent_obs._store.records import ApprovalRecord, AuditRecord, CallRecord

_BATCH = 500  # Rows to a transaction, so that housekeeping never keeps a gate waiting long.

# Table, its key, and which of its rows are of no further use once they are older than `?`.
_PRUNABLE = (
    ("agent_obs_approvals", "id", "expires_at < ?"),
    (
        "agent_obs_calls",
        "id",
        "unsettled = 0 AND updated_at < ? "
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


class Store:
    """A SQLite file (give its path) or a PostgreSQL database (give a `postgresql://` URL).

    It makes its own tables, and may be shared by threads and kept across a fork. Gates and state
    machines keep its work off the event loop; call the methods here through `asyncio.to_thread`.
    """

    def __init__(self, url: str | os.PathLike[str]) -> None:
        self._database = Database(url)
        try:
            with self._database.transaction(write=False):
                pass
        except StoreUnavailable as error:
            # An outage should deny gated calls while it lasts, not keep the program from starting.
            logger.warning("%s Each use will try again.", error)

    def __repr__(self) -> str:
        return f"Store({self._database.dialect.label!r})"

    def pending(self) -> list[ApprovalRecord]:
        """The approvals that await a decision, oldest first."""
        with self._database.transaction(write=False) as transaction:
            rows = transaction.run(
                "SELECT * FROM agent_obs_approvals WHERE used_by IS NULL AND decision = 'pending' "
                "AND expires_at > ? ORDER BY requested_at, id",
                transaction.now,
            )
        return [ApprovalRecord.from_row(row) for row in rows]

    def decide(self, id: str, *, approve: bool, actor: str) -> None:
        """Answer a pending approval. LookupError says so if it is unknown, decided or expired."""
        require_answer("approve", approve, actor)
        decision = "approved" if approve else "rejected"
        with self._database.transaction(lock=id) as transaction:
            rows = transaction.run("SELECT * FROM agent_obs_approvals WHERE id = ?", id)
            if not rows:
                raise LookupError(f"This store has no approval {id!r}.")
            (row,) = rows
            if row["decision"] != "pending":
                raise LookupError(f"{id} was already {row['decision']} by {row['actor']!r}.")
            if row["expires_at"] <= transaction.now:
                raise LookupError(f"{id} has expired. Making the call again asks anew.")
            transaction.run(
                "UPDATE agent_obs_approvals SET decision = ?, actor = ?, decided_at = ? "
                "WHERE id = ?",
                *(decision, actor, transaction.now, id),
            )
            asked = transaction.run("SELECT * FROM agent_obs_calls WHERE id = ?", row["call_id"])
            audit(transaction, asked[0], decision, actor)

    def call(self, call_id: str) -> CallRecord:
        """Where a call stands. Its span has the id, in `agent_obs.gate.call_id`."""
        with self._database.transaction(write=False) as transaction:
            return _find_call(transaction, call_id)

    def unsettled(self) -> list[CallRecord]:
        """The calls whose effect is in doubt, oldest first."""
        with self._database.transaction(write=False) as transaction:
            rows = transaction.run(
                "SELECT * FROM agent_obs_calls WHERE unsettled = 1 ORDER BY started_at, id"
            )
        return [CallRecord.from_row(row) for row in rows]

    def settle(self, call_id: str, *, happened: bool, actor: str) -> None:
        """Record whether an unsettled call took effect. Either way, it may then be made again."""
        require_answer("happened", happened, actor)
        phase = "happened" if happened else "not_happened"
        with self._database.transaction() as transaction:
            rows = transaction.run(
                "UPDATE agent_obs_calls SET unsettled = 0, phase = ?, updated_at = ? "
                "WHERE id = ? AND unsettled = 1 RETURNING *",
                *(phase, transaction.now, call_id),
            )
            if not rows:
                call = _find_call(transaction, call_id)
                raise LookupError(f"{call_id} needs no settling: its phase is {call.phase}.")
            audit(transaction, rows[0], phase, actor)

    def audit(self, call_id: str | None = None) -> list[AuditRecord]:
        """The audit rows of one call, or of all, oldest first."""
        where, values = ("", ()) if call_id is None else ("WHERE call_id = ?", (call_id,))
        with self._database.transaction(write=False) as transaction:
            rows = transaction.run(f"SELECT * FROM agent_obs_audit {where} ORDER BY id", *values)
        return [AuditRecord.from_row(row) for row in rows]

    def deliver(self, send: Callable[[AuditRecord], object]) -> int:
        """Pass each audit row in the outbox to `send`, and return how many went.

        A row leaves the outbox only after `send` has returned, so it may be sent twice, and is
        never lost. An exception from `send` stops the delivery and is raised here.
        """
        if is_async(send) or is_generator(send):
            raise TypeError("deliver takes a plain function, which returns once the row is safe.")
        total = 0
        while batch := self._undelivered():
            sent: list[int] = []
            try:
                for record in batch:
                    not_awaitable(send(record))
                    sent.append(record.id)
            finally:
                self._mark_delivered(sent)
            total += len(sent)
        return total

    def prune(self, older_than: timedelta) -> int:
        """Delete old rows that nothing depends on, and return how many.

        Unsettled calls and their audit rows, undelivered audit rows, live approvals and
        unfinished machines stay, whatever their age.
        """
        if not isinstance(older_than, timedelta) or older_than < timedelta(0):
            raise ValueError("older_than must be a timedelta of zero or more.")
        with self._database.transaction(write=False) as transaction:
            cutoff = transaction.now - older_than.total_seconds()
        return sum(self._delete(*rule, cutoff) for rule in _PRUNABLE)

    def close(self) -> None:
        """Close idle connections. A later use opens one again."""
        self._database.dialect.close()

    def _undelivered(self) -> list[AuditRecord]:
        with self._database.transaction(write=False) as transaction:
            rows = transaction.run(
                "SELECT * FROM agent_obs_audit WHERE id IN "
                f"(SELECT audit_id FROM agent_obs_outbox ORDER BY audit_id LIMIT {_BATCH}) "
                "ORDER BY id"
            )
        return [AuditRecord.from_row(row) for row in rows]

    def _mark_delivered(self, ids: list[int]) -> None:
        if ids:
            with self._database.transaction() as transaction:
                marks = ", ".join("?" * len(ids))
                transaction.run(f"DELETE FROM agent_obs_outbox WHERE audit_id IN ({marks})", *ids)

    def _delete(self, table: str, key: str, condition: str, cutoff: float) -> int:
        total = 0
        while True:
            with self._database.transaction() as transaction:
                # The condition is repeated for a row that changes between selection and deletion.
                rows = transaction.run(
                    f"DELETE FROM {table} WHERE {condition} AND ({key}) IN "
                    f"(SELECT {key} FROM {table} WHERE {condition} LIMIT {_BATCH}) RETURNING 1",
                    *(cutoff, cutoff),
                )
            if not rows:
                return total
            total += len(rows)


def _find_call(transaction: Transaction, call_id: str) -> CallRecord:
    rows = transaction.run("SELECT * FROM agent_obs_calls WHERE id = ?", call_id)
    if not rows:
        raise LookupError(f"This store has no call {call_id!r}.")
    return CallRecord.from_row(rows[0])
