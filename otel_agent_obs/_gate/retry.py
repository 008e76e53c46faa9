"""`no_blind_retry`: the guard that refuses a repeat, and says what is known of the first call."""

from contextvars import ContextVar
from dataclasses import dataclass

from otel_agent_obs._gate.hooks import Deny, Request
from otel_agent_obs._store import ledger
from otel_agent_obs._store.repeats import Try, Twin


@dataclass
class Claim:
    """How the guard reaches its gate, even when another guard calls it."""

    this_try: Try | None
    read_only: bool
    alone: bool = False

    def objection(self) -> Deny | None:
        if self.this_try is None or self.read_only:
            return None
        # Looking now spares a person from approving a doomed call. What stops a race is the second
        # look, which `alone` asks for, inside the transaction that claims the call.
        if twin := ledger.twin(self.this_try.database, self.this_try):
            return Deny(explain(twin))
        self.alone = True
        return None


current_claim: ContextVar[Claim | None] = ContextVar("otel_agent_obs.claim", default=None)


def no_blind_retry(request: Request) -> Deny | None:
    """A guard that refuses a repeat: a call identical to one that is unsettled or remembered.

    Example:
        >>> @obs.Gate(guards=[obs.no_blind_retry], store=obs.Store("agent.db"), otherwise=str)
        ... def pay(invoice):
        ...     raise TimeoutError
        >>> try:
        ...     pay("INV-7")
        ... except TimeoutError:
        ...     print(pay("INV-7")[:34])
        pay was not run. An identical call

    Args:
        request: The call, as its gate puts it to each guard.

    Raises:
        RuntimeError: It was called from outside the guards of a gate with a store.
    """
    claim = current_claim.get()
    if claim is None or claim.this_try is None:
        raise RuntimeError("no_blind_retry works only among the guards of a Gate with a store.")
    return claim.objection()


def explain(twin: Twin) -> str:
    call = twin.call
    which = f"An identical call ({call.id}, at {call.started_at:%Y-%m-%d %H:%M:%S} UTC)"
    what = {
        "running": "is still running, or crashed before it could report",
        "raised": f"raised {call.error_type}",
        "paused": "was paused part-way",
        "failed": "reported a failure",
        "unverified": "returned without proof that it worked",
    }.get(call.phase)
    if what is None:
        how = ", and a check observed it" if call.verdict == "observed" else ""
        return f"{which} already took effect{how}; do not repeat it."
    if twin.is_awaited:
        return f"{which} {what}, and its effect is still awaited; do not repeat it."
    if call.verdict == "observed":
        effect = "but a check observed its effect"
    else:
        effect = "and it may have taken effect"
    return (
        f"{which} {what}, {effect}; "
        "do not repeat it, but check the current state or ask a person to settle it."
    )
