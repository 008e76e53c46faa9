"""What the store's rows look like to those who read them."""

import secrets
import time
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from typing import Any, Self


def new_id(kind: str) -> str:
    """Ids rise with time, so that new rows land together at the end of an index."""
    return f"{kind}_{time.time_ns() // 1_000_000:011x}{secrets.token_hex(8)}"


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
    tool: str  # With its module and class.
    scope: str | None
    digest: str | None  # None if the call was denied before its arguments were frozen.
    traceparent: str | None


@dataclass(frozen=True, kw_only=True)
class CallRecord(_Record):
    """One attempt to call a gated function, and how far it got."""

    id: str
    phase: str
    error_type: str | None
    verdict: str | None
    approval_id: str | None
    run_id: str | None
    conversation_id: str | None
    request_id: str | None
    process: str  # host:pid
    started_at: datetime
    updated_at: datetime


@dataclass(frozen=True, kw_only=True)
class ApprovalRecord(_Record):
    """A question saved for a person."""

    id: str
    call_id: str  # The call that asked.
    reason: str
    decision: str  # pending, approved or rejected
    actor: str | None
    requested_at: datetime
    expires_at: datetime
    decided_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class AuditRecord(_Record):
    """One decision about a call, or one change of its phase."""

    id: int
    recorded_at: datetime
    event: str
    actor: str | None
    call_id: str
    approval_id: str | None
    run_id: str | None
    conversation_id: str | None
    request_id: str | None


@dataclass(frozen=True, kw_only=True)
class AwaitedRecord(_Row):
    """A check whose verdict is not final. Its arguments are not here."""

    id: str  # The verdict's correlation id.
    check: str
    tool: str
    call_id: str | None
    traceparent: str | None
    started_at: datetime
    due_at: datetime
    deadline_at: datetime
