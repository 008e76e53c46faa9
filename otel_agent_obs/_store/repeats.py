"""Which calls repeat an earlier one, and what a repeat inherits: its key, and its baselines."""

import json
import uuid
from dataclasses import dataclass, field
from typing import Any

from otel_agent_obs._store.audit import settle
from otel_agent_obs._store.database import Database
from otel_agent_obs._store.jobs import Job, Lane
from otel_agent_obs._store.records import CallRecord, Entry, fingerprint_of
from otel_agent_obs._store.schema import OPEN
from otel_agent_obs._store.transaction import Row, Transaction

RECHECK = "recheck"  # The actor of what a later verdict settles.
# Stands among a try's `checks` until the function returns, if no check is on the whole function.
# Checks on its first steps cannot prove a call that had further steps to take.
STEPS_TO_COME = "steps to come"
# The values of `asked_for_key`. A try that was killed may have sent the key, and is left at 0.
SENT_NO_KEY, MAY_SEND_KEY, SENT_KEY = -1, 0, 1

_A_DAY = 86400.0
_MOST_EARLIER = 100  # The oldest are enough: they have the first key and the first baselines.

# A call that a later verdict settled. Its caller was never told that it took effect.
_PROVEN_LATER = "phase = 'happened' AND verdict = 'observed'"


@dataclass(kw_only=True)
class Try:
    """A gated call as one of several tries at the same thing. Its gate and its checks share it."""

    database: Database
    lane: Lane
    entry: Entry  # as it stood when the arguments were frozen
    is_read_only: bool = False  # Such a call is no repeat, and has none.
    remember_for: float = 0
    heeds_remembered: bool = True  # False under `remember_for=0`
    may_be_repeated: bool = True
    key: str = field(default_factory=lambda: str(uuid.uuid4()))
    asked_for_key: bool = False
    is_repeat: bool = False
    is_over: bool = False
    # For each check, what the earliest try read before it acted: whether it was met, or a count.
    baselines: dict[str, Any] = field(default_factory=dict)
    slots: list[str] = field(default_factory=list)  # The checks that have looked for a baseline.
    # By correlation id: the checks that are not observed, and all that have been saved.
    checks: set[str] = field(default_factory=set)
    has_saved_checks: bool = False
    may_be_proven: bool = False  # A saved check may settle the call, though it ended in doubt.

    def is_one_act_with(self, other: "Try") -> bool:
        """Whether they are two tries that the provider will take for one."""
        both_asked = self.asked_for_key and other.asked_for_key
        return other is not self and other.key == self.key and both_asked

    def columns(self) -> Row:
        """All that the call's row says of it as a try."""
        key = None if self.is_read_only else self.key
        return self.progress() | {"idempotency_key": key, "remember_for": self.remember_for}

    def progress(self) -> Row:
        """The columns that change while the call runs."""
        if self.is_over and not self.asked_for_key:
            # The provider will take a repeat for another act, which needs baselines of its own.
            asked, baselines = SENT_NO_KEY, {}
        else:
            asked = SENT_KEY if self.asked_for_key else MAY_SEND_KEY
            baselines = self.baselines.copy()
        return {
            "asked_for_key": asked,
            "baselines": json.dumps(baselines),
            "checks": len(self.checks),
        }

    def save(self) -> Job[None]:
        def work() -> None:
            with self.database.transaction(lock=self.entry.id) as transaction:
                update(transaction, self)

        return self.lane.submit(work)


@dataclass(frozen=True)
class Twin:
    """An earlier call that makes this one a repeat."""

    call: CallRecord
    is_awaited: bool
    is_elsewhere: bool  # in another conversation


# --- Finding the earlier tries ---


def earlier_tries(transaction: Transaction, this: Try) -> list[Row]:
    """The identical calls that are unsettled or remembered, oldest first; then any awaiting input.

    They are sought in the call's scope. Under `identity=`, a call whose scope is only its
    conversation is also compared with those of every other conversation.
    """
    if this.is_read_only:
        return []
    entry = this.entry
    live = "tool = ? AND live_until > ? AND COALESCE(is_scoped, ?) = ?"
    values: list[object] = [entry.tool, transaction.now, entry.is_scoped, entry.is_scoped]
    if entry.is_scoped:
        live, values = f"{live} AND scope = ?", [*values, entry.scope]
    if not this.heeds_remembered:
        live += f" AND (phase NOT IN ('returned', 'happened') OR {_PROVEN_LATER})"

    if entry.identity_digest is None:
        matches = [("fingerprint", entry.fingerprint)]
    else:
        # By `digest` too, which finds the calls that were made before the gate had `identity=`.
        matches = [("identity_digest", entry.identity_digest), ("digest", entry.digest)]
        matches += [("id", id) for id in _migrated_twins(transaction, entry, live, values)]
    # With OR in place of UNION, PostgreSQL without fresh statistics would read every call.
    query = " UNION ".join(
        f"SELECT * FROM agent_obs_calls WHERE {column} = ? AND {live}" for column, _ in matches
    )
    return transaction.run(
        f"SELECT * FROM ({query}) AS earlier "
        f"ORDER BY phase = 'input_required', started_at, id LIMIT {_MOST_EARLIER}",
        *(each for _, value in matches for each in (value, *values)),
    )


def _migrated_twins(
    transaction: Transaction, entry: Entry, live: str, values: list[object]
) -> list[str]:
    """Version 1 hashed a call's identity together with its scope, so each row is tried in turn."""
    assert entry.identity_digest
    rows = transaction.run(
        "SELECT id, scope, identity_fingerprint FROM agent_obs_calls "
        f"WHERE identity_fingerprint IS NOT NULL AND {live} ORDER BY started_at, id",
        *values,
    )
    return [
        row["id"]
        for row in rows
        if row["identity_fingerprint"]
        == fingerprint_of(entry.tool, row["scope"], entry.identity_digest)
    ][:_MOST_EARLIER]


def twin_among(
    transaction: Transaction, this: Try, earlier: list[Row], *, alone: bool
) -> Twin | None:
    """The earlier call that makes the gate refuse this one, if there is such a call.

    With `alone`, any earlier call does. Without it, only a call in another conversation does.
    A call from elsewhere may not run under the first call's key, since it may be another user's
    own payment, which the provider would drop. Nor may it run under a new key, and pay twice.
    """
    acted = [row for row in earlier if row["phase"] != "input_required"]
    here = [row for row in acted if this.entry.shares_scope_with(row)]
    elsewhere = [row for row in acted if row not in here]
    if not (twins := (alone and here) or elsewhere):
        return None
    awaited = transaction.run(
        f"SELECT 1 FROM agent_obs_awaited WHERE call_id = ? AND {OPEN}", twins[0]["id"]
    )
    return Twin(CallRecord.from_row(twins[0]), bool(awaited), is_elsewhere=twins is elsewhere)


def inherit(transaction: Transaction, this: Try, earlier: list[Row]) -> None:
    """Give a try the key and the baselines of the calls in its own scope that it repeats."""
    here = [row for row in earlier if this.entry.shares_scope_with(row)]
    # A tool that stopped to ask a question is called again with the answer, as the same act.
    asking = [row for row in here if row["phase"] == "input_required"]
    acted = [row for row in here if row not in asking]
    this.is_repeat = bool(acted)
    if here:
        this.key = here[0]["idempotency_key"]
    for row in acted:
        if row["idempotency_key"] == this.key:
            this.baselines = json.loads(row["baselines"]) | this.baselines
    for row in asking:
        transaction.update("agent_obs_calls", row["id"], {"idempotency_key": None})


# --- What a try's progress settles ---


def update(transaction: Transaction, this: Try) -> None:
    transaction.update("agent_obs_calls", this.entry.id, this.progress())


def settle_earlier_tries(transaction: Transaction, call_id: str, *, only_running: bool) -> None:
    """This call has taken effect under its key, so earlier tries with that key need no person."""
    for this in transaction.run(
        f"SELECT * FROM agent_obs_calls WHERE id = ? AND asked_for_key = {SENT_KEY}", call_id
    ):
        earlier = "idempotency_key = ? AND started_at <= ? AND asked_for_key IS NOT NULL"
        if only_running:
            earlier += " AND phase = 'running'"
        settle(
            transaction, "happened", call_id, earlier, this["idempotency_key"], this["started_at"]
        )


def count_proof(transaction: Transaction, call_id: str) -> None:
    transaction.run("UPDATE agent_obs_calls SET proven = proven + 1 WHERE id = ?", call_id)


def settle_if_proven(transaction: Transaction, call_id: str) -> None:
    """Once its last check is observed, a call has happened.

    Its caller may not know that, so it is remembered for a day, whatever its gate says.
    """
    if not settle(transaction, "happened", RECHECK, "id = ? AND proven >= checks", call_id):
        return
    transaction.run(
        "UPDATE agent_obs_calls SET verdict = 'observed', "
        "remember_for = CASE WHEN remember_for > ? THEN remember_for ELSE ? END WHERE id = ?",
        *(_A_DAY, _A_DAY, call_id),
    )
    # A try that was killed before it had saved its check has nothing else to speak for it.
    settle_earlier_tries(transaction, call_id, only_running=True)
