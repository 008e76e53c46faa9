"""What the store is told of a call, and what its rows look like to those who read them."""

import hashlib
import json
import secrets
import time
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from typing import Any, Self


def new_id(kind: str) -> str:
    """Ids rise with time, so that new rows land together at the end of an index."""
    return f"{kind}_{time.time_ns() // 1_000_000:011x}{secrets.token_hex(8)}"


def fingerprint_of(tool: str, scope: str | None, digest: str) -> str:
    """Rows in existing stores are found by this hash, so it cannot change."""
    return hashlib.sha256(json.dumps([tool, scope, digest]).encode()).hexdigest()


@dataclass(frozen=True, kw_only=True)
class Entry:
    """All that the store may learn of a call. The arguments are not among it."""

    id: str
    tool: str
    scope: str | None = None
    is_scoped: int = 0  # 1 if the gate's `scope=` gave the scope, 0 if it is the conversation
    digest: str | None = None
    identity_digest: str | None = None  # None unless the call has all of `identity=`'s names
    run_id: str | None = None
    conversation_id: str | None = None
    request_id: str | None = None
    traceparent: str | None = None
    approval_id: str | None = None
    error_type: str | None = None
    verdict: str | None = None

    @property
    def fingerprint(self) -> str | None:
        return self.digest and fingerprint_of(self.tool, self.scope, self.digest)

    def shares_scope_with(self, row: dict[str, Any]) -> bool:
        """Whether a row of calls or approvals is of this tool, in this scope.

        A user's id from `scope=` is not the same scope as a conversation that is named alike.
        """
        is_same_kind = row["is_scoped"] in (None, self.is_scoped)
        return is_same_kind and row["fingerprint"] == fingerprint_of(
            self.tool, self.scope, row["digest"]
        )


@dataclass(frozen=True, kw_only=True)
class _Row:
    @classmethod
    def from_row(cls, row: dict[str, Any]) -> Self:
        values = {field.name: row[field.name] for field in fields(cls)}
        for name, value in values.items():
            if name.endswith("_at") and value is not None:
                values[name] = datetime.fromtimestamp(value, UTC)
        return cls(**values)


@dataclass(frozen=True, kw_only=True)
class _Record(_Row):
    tool: str
    scope: str | None
    digest: str | None
    traceparent: str | None
    run_id: str | None
    conversation_id: str | None


@dataclass(frozen=True, kw_only=True)
class CallRecord(_Record):
    """One attempt to call a gated function, and how far it got.

    Example:
        >>> store = obs.Store("agent.db")
        >>> obs.Gate(store=store, failed=lambda status: status == 504)(lambda: 504)()
        504
        >>> store.unsettled()[0].phase
        'failed'

    Attributes:
        id: What `Store.call` and `Store.settle` take.
        tool: The function's name, with its module and class.
        scope: What the gate's `scope=` gave, or else the conversation's id.
        digest: A hash of the arguments. None if the call was denied before they were frozen.
        traceparent: Of the call's span, if it was traced.
        phase: How far it got, such as `"running"`, `"returned"` or `"happened"`.
        error_type: Of the exception that it raised, if any.
        verdict: The worst of its checks' verdicts, if it had any.
        approval_id: Of the saved approval that it asked for or used.
        run_id, conversation_id, request_id: Of the enclosing agent's run.
        process: Its host and process id.
        started_at, updated_at: By the database's clock, in UTC.
    """

    id: str
    phase: str
    error_type: str | None
    verdict: str | None
    approval_id: str | None
    request_id: str | None
    process: str
    started_at: datetime
    updated_at: datetime


@dataclass(frozen=True, kw_only=True)
class ApprovalRecord(_Record):
    """A question saved for a person.

    Example:
        >>> store = obs.Store("agent.db")
        >>> gate = obs.Gate(guards=[lambda request: obs.Ask("Pay it?")], store=store, otherwise=str)
        >>> _ = gate(lambda: "paid")()
        >>> [(approval.reason, approval.decision) for approval in store.pending()]
        [('Pay it?', 'pending')]

    Attributes:
        id: What `Store.decide` takes.
        call_id: Of the call that asked.
        tool, scope, digest, traceparent, run_id, conversation_id: As in that call's `CallRecord`.
        reason: What the guards asked.
        decision: `"pending"`, `"approved"` or `"rejected"`.
        actor: Who decided.
        requested_at, expires_at, decided_at: By the database's clock, in UTC.
    """

    id: str
    call_id: str
    reason: str
    decision: str
    actor: str | None
    requested_at: datetime
    expires_at: datetime
    decided_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class AuditRecord(_Record):
    """One decision about a call, or one change of its phase.

    Example:
        >>> store = obs.Store("agent.db")
        >>> obs.Gate(store=store)(lambda: "paid")()
        'paid'
        >>> [row.event for row in store.audit()]
        ['running', 'returned']

    Attributes:
        id: It rises, and is never used again.
        recorded_at: By the database's clock, in UTC.
        event: A phase, a decision, `"audit_degraded"`, or a later verdict other than observed.
        actor: A person, a hook, `"recheck"`, or the id of the repeat that settled this call.
        call_id: Of the call.
        tool, scope, digest, traceparent, approval_id: As in its `CallRecord`.
        run_id, conversation_id, request_id: Likewise.
    """

    id: int
    recorded_at: datetime
    event: str
    actor: str | None
    call_id: str
    approval_id: str | None
    request_id: str | None


@dataclass(frozen=True, kw_only=True)
class AwaitedRecord(_Row):
    """A check whose verdict is not final. Its arguments are not here."""

    id: str  # The verdict's correlation id.
    check: str
    tool: str
    call_id: str | None
    traceparent: str | None
    conversation_id: str | None
    started_at: datetime
    due_at: datetime
    deadline_at: datetime
