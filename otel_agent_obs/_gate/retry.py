"""`no_blind_retry`: the guard that refuses to repeat a call whose effect is in doubt."""

from contextvars import ContextVar
from dataclasses import dataclass

from otel_agent_obs._gate.hooks import Deny, Request
from otel_agent_obs._store import ledger
from otel_agent_obs._store.database import Database
from otel_agent_obs._store.records import CallRecord


@dataclass
class Claim:
    """How the guard reaches its gate, even when another guard calls it."""

    database: Database | None
    entry: ledger.Entry
    read_only: bool
    alone: bool = False


current_claim: ContextVar[Claim] = ContextVar("otel_agent_obs.claim")


def no_blind_retry(request: Request) -> Deny | None:
    """Refuse a call identical to an unsettled one in the same scope. The gate needs a store."""
    claim = current_claim.get(None)
    if claim is None or claim.database is None:
        raise RuntimeError("no_blind_retry works only among the guards of a Gate with a store.")
    if claim.read_only:
        return None
    # Looking now spares a person from approving a doomed call. What stops a race is the second
    # look, which `alone` asks for, inside the transaction that claims the call.
    if twin := ledger.unsettled_twin(claim.database, claim.entry):
        return Deny(explain(twin))
    claim.alone = True
    return None


def explain(twin: CallRecord) -> str:
    what = {
        "running": "is still running, or crashed before it could report",
        "raised": f"raised {twin.error_type}",
        "paused": "was paused part-way",
        "failed": "reported a failure",
        "unverified": "returned without proof that it worked",
    }[twin.phase]
    if twin.verdict == "observed":
        effect = "but a check observed its effect"
    else:
        effect = "and it may have taken effect"
    return (
        f"An identical call ({twin.id}, at {twin.started_at:%Y-%m-%d %H:%M:%S} UTC) {what}, "
        f"{effect}; do not repeat it, but check the current state or ask a person to settle it."
    )
