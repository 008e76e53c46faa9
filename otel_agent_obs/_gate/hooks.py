"""What a gate's hooks are given, what they may answer, and what a refused caller gets."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from otel_agent_obs._scopes.outcomes import Pause, Refusal
from otel_agent_obs._scopes.validation import require_answer


class Arguments(Mapping[str, Any]):
    """Read-only, like MappingProxyType, which cannot be pickled or copied."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = dict(values)

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)


@dataclass(frozen=True, kw_only=True)
class Request:
    """A call as a hook sees it. Each hook gets its own copy of the arguments."""

    tool: str
    arguments: Mapping[str, Any] = field(repr=False)  # Logging a request must not log these.
    digest: str | None  # None before the freeze.
    scope: str | None
    call_id: str
    run_id: str | None
    conversation_id: str | None
    request_id: str | None
    phase: str  # "proposed", except for an auditor.
    reason: str | None = field(repr=False)  # Why a guard asked, or why the call was denied.
    actor: str | None  # Who approved or denied it.


Hook = Callable[[Request], Any]


@dataclass(frozen=True)
class _Objection:
    reason: str

    def __post_init__(self) -> None:
        if not isinstance(self.reason, str) or not self.reason.strip():
            raise TypeError(f"{type(self).__name__} needs a reason: a sentence, as a string.")


class Deny(_Objection):
    """A guard's answer: refuse the call. The model may be shown the reason."""


class Ask(_Objection):
    """A guard's answer: a person must approve. A store saves the reason, for them to decide by."""


@dataclass(frozen=True)
class Decision:
    """An approver's answer, and who gave it."""

    approve: bool
    actor: str

    def __post_init__(self) -> None:
        require_answer("approve", self.approve, self.actor)


class Denied(Refusal):
    """The gate did not run the call. `str()` of it is fit to show the model."""

    def __init__(self, message: str, reason: str, call_id: str, decided_by: str) -> None:
        super().__init__(message, reason, call_id, decided_by)
        self.reason = reason
        self.call_id = call_id
        self.decided_by = decided_by

    def __str__(self) -> str:
        return str(self.args[0])


class ApprovalPending(Pause):
    """The call awaits `store.decide(id, ...)`. After that, make the same call again."""

    def __init__(
        self, id: str, carrier: dict[str, str], request: Request, known_as: str = ""
    ) -> None:
        super().__init__(id, carrier, request)
        self._known_as = known_as
        self.id = id
        self.carrier = carrier
        self.request = request

    def __str__(self) -> str:
        tool = self._known_as or self.request.tool
        return (
            f"{tool} has not run: it is waiting for a person's approval ({self.id}). "
            "Once that is given, make the same call again."
        )
