"""Which calls repeat an earlier one, and what a repeat inherits: its key, and its baselines."""

import json
import uuid
from dataclasses import dataclass, field
from typing import Any

from otel_agent_obs._store.audit import settle
from otel_agent_obs._store.database import Database, Row, Transaction
from otel_agent_obs._store.jobs import Job, Lane
from otel_agent_obs._store.records import CallRecord
from otel_agent_obs._store.schema import OPEN

RECHECK = "recheck"  # The actor of what a later verdict settles.
# Among a try's `checks` until it returns, if none is on the whole function: more steps may follow.
STEPS_TO_COME = "steps to come"
SENT_NO_KEY = -1  # In `asked_for_key`, where 0 is also what a killed try leaves.
_A_DAY = 86400.0
_MOST_TWINS = 100
_MOST_ALIKE = 10_000  # The newest. Those that are not live are removed as each try begins.

# Of a row of agent_obs_calls, `calls`, and its row of agent_obs_tries, `tries`, at the time `?`.
REMEMBERED = (
    "calls.phase IN ('returned', 'happened') AND tries.remember_for > 0 "
    "AND calls.updated_at + tries.remember_for > ?"
)


@dataclass(kw_only=True)
class Try:
    """A gated call as one of several tries at the same thing. Its gate and its checks share it."""

    database: Database
    lane: Lane
    call_id: str
    identity: str
    likeness: str
    remember_for: float = 0
    may_be_repeated: bool = True
    key: str = field(default_factory=lambda: str(uuid.uuid4()))
    why_no_key: str | None = None  # The store cannot keep one.
    asked_for_key: bool = False
    is_repeat: bool = False
    is_over: bool = False
    # For each check, what the earliest try read before it acted: whether it was met, or a count.
    baselines: dict[str, Any] = field(default_factory=dict)
    slots: list[str] = field(default_factory=list)  # The checks that have looked for theirs.
    # By correlation id: the checks that are not observed, and all that have been saved.
    checks: set[str] = field(default_factory=set)
    has_saved_checks: bool = False
    may_be_proven: bool = False  # Some check goes on after its action's end left it in doubt.

    def is_one_act_with(self, other: "Try") -> bool:
        """Whether they are two tries that the provider will take for one."""
        both_asked = self.asked_for_key and other.asked_for_key
        return other is not self and other.key == self.key and both_asked

    def save(self) -> Job[None]:
        def work() -> None:
            with self.database.transaction(lock=self.call_id) as transaction:
                update(transaction, self)

        return self.lane.submit(work)


@dataclass(frozen=True)
class Twin:
    """An earlier call that makes this one a repeat."""

    call: CallRecord
    is_awaited: bool


def earlier_tries(transaction: Transaction, this: Try) -> list[Row]:
    """Identical calls, oldest first. Those that are unsettled or remembered are `live`."""
    if this.remember_for or this.likeness != this.identity:
        transaction.require_added_tables()
    # In two steps: given one join, PostgreSQL without fresh statistics reads every call.
    alike = transaction.run(
        "SELECT id FROM agent_obs_calls WHERE identity = ? AND unsettled = 1 "
        "UNION SELECT call_id FROM agent_obs_tries WHERE identity = ? "
        "UNION SELECT call_id FROM agent_obs_tries WHERE likeness = ? "
        f"ORDER BY 1 DESC LIMIT {_MOST_ALIKE}",
        *(this.identity, this.identity, this.likeness),
    )
    if not alike:
        return []
    return transaction.run(
        "SELECT calls.*, tries.idempotency_key, tries.baselines, "
        f"CASE WHEN calls.unsettled = 1 OR {REMEMBERED} THEN 1 ELSE 0 END AS live "
        "FROM agent_obs_calls AS calls "
        "LEFT JOIN agent_obs_tries AS tries ON tries.call_id = calls.id "
        f"WHERE calls.id IN ({', '.join('?' * len(alike))}) "
        f"ORDER BY live DESC, calls.started_at, calls.id LIMIT {_MOST_TWINS}",
        *(transaction.now, *(row["id"] for row in alike)),
    )


def twin_among(transaction: Transaction, earlier: list[Row]) -> Twin | None:
    if not (earlier and earlier[0]["live"]):
        return None
    awaited = transaction.run(
        f"SELECT 1 FROM agent_obs_awaited WHERE call_id = ? AND {OPEN}", earlier[0]["id"]
    )
    return Twin(CallRecord.from_row(earlier[0]), bool(awaited))


def begin(transaction: Transaction, this: Try, earlier: list[Row]) -> None:
    """Put a try on record, with the key and the baselines of those that it repeats."""
    live = [row for row in earlier if row["live"]]
    this.is_repeat, this.why_no_key = bool(live), transaction.shortfall
    # A tool that stopped to ask a question is called again with the answer, as the same act.
    keyed = [row for row in live if row["idempotency_key"]] or [
        row for row in earlier if row["phase"] == "input_required"
    ]
    if keyed:
        this.key = keyed[0]["idempotency_key"]
    elif live:  # It was made by a release that had no keys. Its repeats must still agree on one.
        this.key = str(uuid.uuid5(uuid.NAMESPACE_OID, live[0]["id"]))
    for row in live:
        if row["idempotency_key"] == this.key:
            this.baselines = json.loads(row["baselines"]) | this.baselines
    for row in earlier[len(live) :]:  # Or a call that is made often would get slower and slower.
        transaction.run("DELETE FROM agent_obs_tries WHERE call_id = ?", row["id"])
    update(transaction, this)


def update(transaction: Transaction, this: Try) -> None:
    sent_no_key = this.is_over and not this.asked_for_key  # So a repeat of it is another act.
    changing = {
        "asked_for_key": SENT_NO_KEY if sent_no_key else int(this.asked_for_key),
        "baselines": json.dumps({} if sent_no_key else this.baselines.copy()),
        "checks": len(this.checks),
    }
    fixed = {
        "call_id": this.call_id,
        "identity": this.identity,
        "likeness": this.likeness,
        "idempotency_key": this.key,
        "remember_for": this.remember_for,
    }
    changes = ", ".join(f"{name} = excluded.{name}" for name in changing)
    transaction.insert(
        "agent_obs_tries", fixed | changing, f"ON CONFLICT (call_id) DO UPDATE SET {changes}"
    )


def settle_earlier_tries(transaction: Transaction, call_id: str, *, only_running: bool) -> None:
    """The provider has dropped any duplicate, so those that sent this call's key came to one."""
    settle(
        transaction,
        *("happened", call_id),
        ("phase = 'running' AND " if only_running else "")
        + "started_at <= (SELECT started_at FROM agent_obs_calls WHERE id = ?) AND id IN ("
        "  SELECT other.call_id FROM agent_obs_tries AS this JOIN agent_obs_tries AS other"
        "  ON (other.likeness = this.likeness OR other.identity = this.identity)"
        "  AND other.idempotency_key = this.idempotency_key"
        "  WHERE this.call_id = ? AND this.asked_for_key = 1)",
        *(call_id, call_id),
    )


def count_proof(transaction: Transaction, call_id: str) -> None:
    transaction.run("UPDATE agent_obs_tries SET proven = proven + 1 WHERE call_id = ?", call_id)


def settle_if_proven(transaction: Transaction, call_id: str) -> None:
    """Once its last check is observed, a call has happened. Its caller may not know that."""
    proven = "id IN (SELECT call_id FROM agent_obs_tries WHERE call_id = ? AND proven >= checks)"
    if not settle(transaction, "happened", RECHECK, proven, call_id):
        return
    transaction.run("UPDATE agent_obs_calls SET verdict = 'observed' WHERE id = ?", call_id)
    transaction.run(
        "UPDATE agent_obs_tries SET remember_for = ? WHERE call_id = ? AND remember_for < ?",
        *(_A_DAY, call_id, _A_DAY),
    )
    # A try that was killed before it had saved its check has nothing else to speak for it.
    settle_earlier_tries(transaction, call_id, only_running=True)
