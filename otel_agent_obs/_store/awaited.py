"""The checks whose verdict may come later. Each public function is one transaction.

| A row's stage | Meaning |
|---|---|
| `acting` | The action runs. At the row's deadline, its process is taken for dead. |
| `returned`, `raised` | The action ended in doubt. The row is due a second after its call ends. |
| `proven` | The check was observed. The row stays to settle a call that dies before its end. |
| `unread` | The verdict is final, but the write may yet land, and must not pass for another's. |

A `proven` or `unread` row no longer holds the check's arguments.
"""

from dataclasses import dataclass
from typing import Literal

from otel_agent_obs._assessment.severity import worst
from otel_agent_obs._store import repeats
from otel_agent_obs._store.audit import audit
from otel_agent_obs._store.database import Database
from otel_agent_obs._store.repeats import Try
from otel_agent_obs._store.schema import OPEN
from otel_agent_obs._store.transaction import Row, Transaction

_FIRST_PAUSE = 1.0
_FEW = 100
_GROWTH = 1.5
_LAST_LOOK = 5.0  # Seconds that a worker has for the look at the deadline, before another may try.


@dataclass(frozen=True, kw_only=True)
class Awaited:
    id: str
    check_name: str
    tool: str
    definition: str  # Tells checks apart across processes.
    call_id: str | None
    traceparent: str | None
    conversation_id: str | None
    saved: str
    subject: str | None  # Equal for two calls whose effects could be taken for each other's.
    idempotency_key: str | None


@dataclass(frozen=True)
class Due:
    """A row that one worker has taken, to look at it."""

    saved: str
    stage: str
    overlapped: bool
    is_last: bool
    idempotency_key: str | None


def save(
    database: Database, check: Awaited, seconds: float, counts: bool, gated: Try | None
) -> bool:
    """Save a check before its action. True if another awaited call's item could pass for its own.

    Only a check that `counts` items can know that so early.
    """
    with database.transaction(lock=check.subject) as transaction:
        rivals = (
            counts
            and check.subject
            and transaction.run(
                "UPDATE agent_obs_awaited SET overlapped = 1 "
                "WHERE subject = ? AND (COALESCE(idempotency_key, id) <> ? OR call_id = ?) "
                f"AND {OPEN} RETURNING 1",
                *(check.subject, check.idempotency_key or check.id, check.call_id),
            )
        )
        deadline = transaction.now + seconds
        times = {"started_at": transaction.now, "due_at": deadline, "deadline_at": deadline}
        state = {"stage": "acting", "looks": 0, "overlapped": int(bool(rivals))}
        transaction.insert("agent_obs_awaited", vars(check) | state | times)
        if gated:
            repeats.update(transaction, gated)
        return bool(rivals)


def on_one_subject(database: Database, id: str) -> list[Row]:
    """This row, and all others with its subject. `keyless` if its call ended without the key."""
    with database.transaction(write=False) as transaction:
        return transaction.run(
            "SELECT *, EXISTS ("
            "  SELECT 1 FROM agent_obs_calls WHERE id = agent_obs_awaited.call_id "
            f"  AND asked_for_key = {repeats.SENT_NO_KEY}"
            ") AS keyless, "
            "(SELECT phase FROM agent_obs_calls WHERE id = agent_obs_awaited.call_id) AS phase "
            "FROM agent_obs_awaited "
            "WHERE subject = (SELECT subject FROM agent_obs_awaited WHERE id = ?)",
            id,
        )


def mark_overlapped(database: Database, subject: str, ids: list[str]) -> None:
    with database.transaction(lock=subject) as transaction:
        for id in ids:
            transaction.run("UPDATE agent_obs_awaited SET overlapped = 1 WHERE id = ?", id)


def hand_over(
    database: Database,
    check: Awaited,
    stage: Literal["returned", "raised"],
    seconds_left: float,
    overlapped: bool,
    gated: Try | None,
) -> bool:
    """Leave a check to `recheck`. False if `recheck` has given up on it already."""
    with database.transaction(lock=check.call_id) as transaction:
        deadline = transaction.now + seconds_left
        # A gated call that is still running may have more checks to come: see `release`.
        is_running = gated is not None and not gated.is_over
        due = deadline if is_running else min(deadline, transaction.now + _FIRST_PAUSE)
        rows = transaction.run(
            "UPDATE agent_obs_awaited SET stage = ?, saved = ?, due_at = ?, deadline_at = ?, "
            f"overlapped = overlapped | ? WHERE id = ? AND {OPEN} RETURNING 1",
            *(stage, check.saved, due, deadline, int(overlapped), check.id),
        )
        if gated:
            repeats.update(transaction, gated)
        return bool(rows)


def prove(database: Database, check: Awaited, gated: Try) -> None:
    """The process that saved a gated call's check has observed it."""
    with database.transaction(lock=check.call_id) as transaction:
        if transaction.run(
            "UPDATE agent_obs_awaited SET stage = 'proven', saved = NULL, subject = NULL "
            f"WHERE id = ? AND {OPEN} RETURNING 1",
            check.id,
        ):
            repeats.update(transaction, gated)
            repeats.count_proof(transaction, gated.entry.id)


def drop(database: Database, check: Awaited) -> None:
    with database.transaction(lock=check.call_id) as transaction:
        transaction.run("DELETE FROM agent_obs_awaited WHERE id = ?", check.id)


def leave_unread(database: Database, check: Awaited, outline: str, seconds_left: float) -> None:
    """The action raised, and will not be looked at again. Its write may yet land."""
    with database.transaction(lock=check.call_id) as transaction:
        deadline = transaction.now + seconds_left
        transaction.run(
            "UPDATE agent_obs_awaited SET stage = 'unread', saved = ?, due_at = ?, deadline_at = ? "
            "WHERE id = ?",
            *(outline, deadline, deadline, check.id),
        )


def retire(database: Database, id: str) -> None:
    with database.transaction() as transaction:
        _retire(transaction, id)


def _retire(transaction: Transaction, id: str) -> None:
    """An unread row goes once no check that began before its deadline is open on its subject."""
    (needed,) = transaction.run(
        f"SELECT MAX(deadline_at) AS until FROM agent_obs_awaited WHERE {OPEN} "
        "AND subject = (SELECT subject FROM agent_obs_awaited WHERE id = ?) "
        "AND started_at < (SELECT deadline_at FROM agent_obs_awaited WHERE id = ?)",
        *(id, id),
    )
    if needed["until"] is None:
        transaction.run("DELETE FROM agent_obs_awaited WHERE id = ?", id)
    else:
        due = max(needed["until"], transaction.now + _LAST_LOOK)
        transaction.run("UPDATE agent_obs_awaited SET due_at = ? WHERE id = ?", due, id)


def release(transaction: Transaction, call_id: str) -> None:
    """A gated call has ended, so its checks are all known."""
    soon = transaction.now + _FIRST_PAUSE
    transaction.run("DELETE FROM agent_obs_awaited WHERE call_id = ? AND stage = 'proven'", call_id)
    transaction.run(
        "UPDATE agent_obs_awaited SET due_at = ? "
        "WHERE call_id = ? AND stage IN ('returned', 'raised') AND due_at > ?",
        *(soon, call_id, soon),
    )


def due(database: Database) -> list[Row]:
    """The rows that are due, the most overdue first. No other row is read."""
    query = (
        "SELECT id, call_id, definition, check_name, tool, stage FROM agent_obs_awaited "
        "WHERE due_at <= ? ORDER BY due_at"
    )
    with database.transaction(write=False) as transaction:
        # With no limit, PostgreSQL guesses that many are due, and scans the table.
        rows = transaction.run(f"{query} LIMIT {_FEW}", transaction.now)
        return rows if len(rows) < _FEW else transaction.run(query, transaction.now)


def take(database: Database, id: str, hold: float) -> Due | None:
    """Take a row by putting off its next look, so that it comes due again if this worker dies.

    None if another worker has taken it first.
    """
    with database.transaction(lock=id) as transaction:
        now = transaction.now
        rows = transaction.run(
            f"SELECT * FROM agent_obs_awaited WHERE id = ? AND due_at <= ? AND {OPEN}",
            *(id, now),
        )
        if not rows:
            return None
        (row,) = rows
        is_last = now >= row["deadline_at"]
        next_look = now + hold + _LAST_LOOK if is_last else _next_look(row, now + hold)
        transaction.run(
            "UPDATE agent_obs_awaited SET due_at = ?, looks = looks + 1 WHERE id = ? AND stage = ?",
            *(next_look, id, row["stage"]),
        )
    overlapped, key = bool(row["overlapped"]), row["idempotency_key"]
    return Due(row["saved"], row["stage"], overlapped, is_last, key)


def _next_look(row: Row, now: float) -> float:
    longest = max(60, (row["deadline_at"] - row["started_at"]) / 20)
    pause = _FIRST_PAUSE * _GROWTH ** min(row["looks"] + 1, 50)
    return float(min(now + min(pause, longest), row["deadline_at"]))


def finish(
    database: Database, id: str, call_id: str | None, stage: str, status: str, outline: str | None
) -> bool:
    """Close a row whose verdict is final. Of all the workers that try, one gets True.

    With an `outline`, no reading has ruled out its write, so it stays for as long as it is needed.
    """
    with database.transaction(lock=call_id) as transaction:
        # The stage has changed if a process that was taken for dead has come back.
        if not transaction.run(
            "UPDATE agent_obs_awaited SET stage = 'unread', saved = ? "
            "WHERE id = ? AND stage = ? RETURNING 1",
            *(outline, id, stage),
        ):
            return False
        if outline:
            _retire(transaction, id)
        else:
            transaction.run("DELETE FROM agent_obs_awaited WHERE id = ?", id)
        if call_id and status == "observed":
            if stage != "proven":
                repeats.count_proof(transaction, call_id)
            repeats.settle_if_proven(transaction, call_id)
        elif call_id:
            _note_failure(transaction, call_id, status)
        return True


def _note_failure(transaction: Transaction, call_id: str, status: str) -> None:
    for call in transaction.run("SELECT * FROM agent_obs_calls WHERE id = ?", call_id):
        verdict = worst([call["verdict"], status])
        transaction.run("UPDATE agent_obs_calls SET verdict = ? WHERE id = ?", verdict, call_id)
        audit(transaction, call, status, repeats.RECHECK)
