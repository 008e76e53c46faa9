"""What a gate's hooks are given, what they may answer, and what a refused caller gets."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from otel_agent_obs._runtime.validation import require_answer
from otel_agent_obs._scopes.outcomes import Pause, Refusal


class ReadOnlyArguments(Mapping[str, Any]):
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
    """A call as a hook sees it.

    Example:
        >>> def show(request):
        ...     print(request.tool, request.arguments["cents"], request.phase)
        >>> @obs.Gate(guards=[show])
        ... def pay(invoice, cents=4200):
        ...     pass
        >>> pay("INV-7")
        pay 4200 proposed

    Args:
        tool: The function's name.
        arguments: By name, with defaults. It is read-only, and its values are this hook's copies.
        digest: A hash of the arguments. None before they are frozen.
        scope: What the gate's `scope` gave, or else the conversation's id. None before the guards.
        call_id: This call's id in the store, and in `agent_obs.gate.call_id`.
        run_id: Of the enclosing agent's run, if there is one.
        conversation_id: Likewise.
        request_id: Likewise.
        phase: For an auditor, `"allowed"` just before the call, and then how it ended, `"denied"`
            and `"pending"` included. For any other hook, `"proposed"`.
        reason: Why a guard asked for approval, or why the call was denied.
        actor: Who approved or denied it.
    """

    tool: str
    arguments: Mapping[str, Any] = field(repr=False)  # Logging a request must not log these.
    digest: str | None
    scope: str | None
    call_id: str
    run_id: str | None
    conversation_id: str | None
    request_id: str | None
    phase: str
    reason: str | None = field(repr=False)
    actor: str | None


Hook = Callable[[Request], Any]


@dataclass(frozen=True)
class _Objection:
    reason: str

    def __post_init__(self) -> None:
        if not isinstance(self.reason, str) or not self.reason.strip():
            raise TypeError(f"{type(self).__name__} needs a reason: a sentence, as a string.")


class Deny(_Objection):
    """A guard's answer: refuse the call.

    Example:
        >>> @obs.Gate(guards=[lambda request: obs.Deny("Payouts are paused.")], otherwise=str)
        ... def pay(invoice):
        ...     pass
        >>> pay("INV-7")
        'pay was not run. Payouts are paused.'

    Args:
        reason: A sentence, which the model may be shown. The store does not keep it.

    Raises:
        TypeError: The reason is empty, or not a string.
    """


class Ask(_Objection):
    """A guard's answer: a person must approve the call.

    Example:
        >>> store = obs.Store("agent.db")
        >>> @obs.Gate(guards=[lambda request: obs.Ask("Pay it?")], store=store, otherwise=str)
        ... def pay(invoice):
        ...     pass
        >>> pay("INV-7")[:15], store.pending()[0].reason
        ('pay has not run', 'Pay it?')

    Args:
        reason: All that they need to decide. A store keeps it, and not the call's arguments.

    Raises:
        TypeError: The reason is empty, or not a string.
    """


@dataclass(frozen=True)
class Decision:
    """An approver's answer, and who gave it.

    Example:
        >>> gate = obs.Gate(
        ...     guards=[lambda request: obs.Ask("Pay it?")],
        ...     approver=lambda request: obs.Decision(True, actor="on-call"),
        ... )
        >>> gate(lambda: "paid")()
        'paid'

    Args:
        approve: Whether the call may run.
        actor: Who decided, for the audit trail.

    Raises:
        TypeError: `approve` is not True or False.
        ValueError: `actor` is empty.
    """

    approve: bool
    actor: str

    def __post_init__(self) -> None:
        require_answer("approve", self.approve, self.actor)


class Denied(Refusal):
    """The gate did not run the call. `str()` of it is fit to show the model.

    A denial that comes of a fault has the fault as its `__cause__`.

    Example:
        >>> def paused(request):
        ...     return obs.Deny("Payouts are paused.")
        >>> try:
        ...     obs.Gate(guards=[paused])(lambda: "paid")()
        ... except obs.Denied as denial:
        ...     print(denial.decided_by, denial.reason)
        paused Payouts are paused.

    Args:
        message: The exception's text.
        reason: The guard's sentence, or what went wrong.
        call_id: The call's id in the store.
        decided_by: The name of a hook, or `"freeze"`, `"approval"`, `"identity"` or `"store"`.
    """

    def __init__(self, message: str, reason: str, call_id: str, decided_by: str) -> None:
        super().__init__(message, reason, call_id, decided_by)
        self.reason = reason
        self.call_id = call_id
        self.decided_by = decided_by

    def __str__(self) -> str:
        return str(self.args[0])


class ApprovalPending(Pause):
    """The call awaits `store.decide(id, ...)`. After that, make the same call again.

    Example:
        >>> store = obs.Store("agent.db")
        >>> @obs.Gate(guards=[lambda request: obs.Ask("Pay it?")], store=store)
        ... def pay(invoice):
        ...     return "paid"
        >>> try:
        ...     pay("INV-7")
        ... except obs.ApprovalPending as pending:
        ...     store.decide(pending.id, approve=True, actor="on-call")
        ...     with obs.resume(pending.carrier):
        ...         print(pay("INV-7"))
        paid

    Args:
        id: The approval's id in the store.
        carrier: For `obs.resume`, which puts the second call in the first one's trace, run and
            conversation, and lets it use this approval.
        request: The call. Save its `arguments` if the process may end, since the store does not.
        known_as: The tool's name in the exception's text, if that is not the function's.
    """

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
