"""What is still open in a store: unsettled calls, and verdicts that are awaited."""

from dataclasses import dataclass
from typing import NamedTuple

from otel_agent_obs._store.database import Database
from otel_agent_obs._store.records import AwaitedRecord
from otel_agent_obs._store.schema import OPEN
from otel_agent_obs._store.transaction import Transaction

_AWAITED = f"agent_obs_awaited WHERE {OPEN}"


class Amount(NamedTuple):
    size: int
    oldest_age: float  # In seconds, and 0 if there is none.


@dataclass(frozen=True)
class Outstanding:
    unsettled: Amount
    awaited: Amount


def outstanding(database: Database) -> Outstanding:
    """Cheap enough to ask at every collection of metrics: it reads no call that is settled."""
    with database.transaction(write=False) as transaction:
        unsettled = _tally(transaction, "agent_obs_calls WHERE unsettled = 1")
        return Outstanding(unsettled, _tally(transaction, _AWAITED))


def awaited_verdicts(database: Database) -> list[AwaitedRecord]:
    with database.transaction(write=False) as transaction:
        rows = transaction.run(
            'SELECT id, check_name AS "check", tool, call_id, traceparent, conversation_id, '
            f"started_at, due_at, deadline_at FROM {_AWAITED} ORDER BY started_at, id"
        )
    return [AwaitedRecord.from_row(row) for row in rows]


def _tally(transaction: Transaction, rows: str) -> Amount:
    (row,) = transaction.run(f"SELECT COUNT(*) AS size, MIN(started_at) AS oldest FROM {rows}")
    return Amount(row["size"], max(0.0, transaction.now - row["oldest"]) if row["size"] else 0.0)
