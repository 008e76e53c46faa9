"""`Store`: where calls, approvals, audit rows and checkpoints outlive the process."""

import os
from collections.abc import Callable
from datetime import timedelta

from otel_agent_obs._runtime import uwsgi
from otel_agent_obs._runtime.faults import logger
from otel_agent_obs._runtime.functions import is_async, is_generator
from otel_agent_obs._runtime.steps import not_awaitable
from otel_agent_obs._runtime.validation import require_answer, require_text
from otel_agent_obs._store import gauges
from otel_agent_obs._store.audit import audit, settle
from otel_agent_obs._store.database import Database
from otel_agent_obs._store.dialects import StoreUnavailable
from otel_agent_obs._store.pruning import prune
from otel_agent_obs._store.records import ApprovalRecord, AuditRecord, CallRecord
from otel_agent_obs._store.transaction import Transaction

_BATCH = 500  # Rows to a transaction, so that housekeeping never keeps a gate waiting long.


class Store:
    """Where gates, checks and state machines keep what must outlive the process.

    It makes its own tables, and migrates those of an earlier release. Threads may share it, and it
    survives a fork and pickling. Its methods block: from async code, call them on a thread.

    Example:
        >>> store = obs.Store("agent.db")
        >>> store.unsettled()
        []

    Args:
        url: The path of a SQLite file, or a `postgresql://` URL.

    Raises:
        TypeError: `url` is neither a string nor a path.
        ValueError: The URL is malformed, or names no lasting database.
        FileNotFoundError: The file's folder is missing.
        RuntimeError: The file is not a database, a newer release has changed its tables, or this
            role may not make, migrate or use them.
        ImportError: PostgreSQL needs the `postgres` extra.
    """

    def __init__(self, url: str | os.PathLike[str]) -> None:
        self._database = Database(url)
        gauges.watch(self._database)
        try:
            with self._database.transaction(write=False):
                pass
        except StoreUnavailable as error:
            # An outage should deny gated calls while it lasts, not keep the program from starting.
            logger.warning("%s Each use will try again.", error)
        # uWSGI will fork without running Python's hooks, and workers must not share a connection.
        if uwsgi.is_loading():
            self._database.dialect.close()

    def __repr__(self) -> str:
        return f"Store({self._database.dialect.label!r})"

    def __reduce__(self) -> tuple[type["Store"], tuple[str]]:
        return type(self), (self._database.dialect.url,)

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
        """Answer a pending approval.

        Args:
            id: The approval's.
            approve: Whether the call may run, once.
            actor: Who decided, for the audit trail.

        Raises:
            LookupError: It is unknown, decided already or expired.
        """
        require_text("id", id)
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
        """Where a call stands.

        Args:
            call_id: The call's span has it, in `agent_obs.gate.call_id`.

        Raises:
            LookupError: It has no row, as when it died before an approver or its function ran.
        """
        require_text("call_id", call_id)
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
        """Record whether an unsettled call took effect.

        A call that did not may be made again at once. A call that did is remembered from now on,
        for as long as its gate remembers calls.

        Args:
            call_id: The call's.
            happened: Whether it took effect.
            actor: Who found that out, for the audit trail.

        Raises:
            LookupError: It is unknown, or is not unsettled.
        """
        require_text("call_id", call_id)
        require_answer("happened", happened, actor)
        phase = "happened" if happened else "not_happened"
        with self._database.transaction() as transaction:
            if not settle(transaction, phase, actor, "id = ?", call_id):
                call = _find_call(transaction, call_id)
                raise LookupError(f"{call_id} needs no settling: its phase is {call.phase}.")

    def audit(self, call_id: str | None = None) -> list[AuditRecord]:
        """The audit rows of one call, or of all, oldest first.

        Args:
            call_id: The call's. With None, every row.
        """
        if call_id is not None:
            require_text("call_id", call_id)
        where, values = ("", ()) if call_id is None else ("WHERE call_id = ?", (call_id,))
        with self._database.transaction(write=False) as transaction:
            rows = transaction.run(f"SELECT * FROM agent_obs_audit {where} ORDER BY id", *values)
        return [AuditRecord.from_row(row) for row in rows]

    def deliver(self, send: Callable[[AuditRecord], object]) -> int:
        """Pass each audit row in the outbox to `send`, and return how many went.

        A row leaves the outbox only after `send` has returned, so it may be sent twice, and is
        never lost. An exception from `send` stops the delivery and is raised here.

        Args:
            send: A plain function of an `AuditRecord`.

        Raises:
            TypeError: `send` is not a function, is async, or is a generator.
        """
        if not callable(send) or is_async(send) or is_generator(send):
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

        Unsettled calls and their audit rows, remembered calls, undelivered audit rows, live
        approvals and unfinished machines stay, whatever their age. An awaited verdict that no
        worker has finished stays for at least 30 days past its deadline.

        Args:
            older_than: How long ago a row must have last changed.

        Raises:
            ValueError: It is negative, or not a `timedelta`.
        """
        if not isinstance(older_than, timedelta) or older_than < timedelta(0):
            raise ValueError("older_than must be a timedelta of zero or more.")
        return prune(self._database, older_than.total_seconds(), _BATCH)

    def close(self) -> None:
        """Close idle connections. A later use opens one again."""
        self._database.in_use = False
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


def _find_call(transaction: Transaction, call_id: str) -> CallRecord:
    rows = transaction.run("SELECT * FROM agent_obs_calls WHERE id = ?", call_id)
    if not rows:
        raise LookupError(f"This store has no call {call_id!r}.")
    return CallRecord.from_row(rows[0])
