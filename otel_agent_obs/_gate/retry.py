"""`no_blind_retry`: the guard that refuses a repeat, and says what is known of the first call."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from otel_agent_obs._gate.hooks import Deny, Request
from otel_agent_obs._gate.waiting import Refused
from otel_agent_obs._store import ledger
from otel_agent_obs._store.records import CallRecord, Entry
from otel_agent_obs._store.repeats import Try, Twin

DEFAULT_MEMORY = 600.0  # Seconds for which a call is remembered, if its gate does not say.


class RepeatRule:
    """`no_blind_retry` for one call. The guard finds it even when another guard calls the guard."""

    this_try: Try | None = None
    was_asked = False
    # True once the guard has passed the call. Two racing calls can both pass, so the transaction
    # that claims the call must then look for a repeat again.
    found_none = False

    @contextlib.contextmanager
    def in_force(self) -> Iterator[None]:
        outer = _current_rule.get()
        _current_rule.set(self)
        try:
            yield
        finally:  # No token is used: the garbage collector may end a call from any context.
            _current_rule.set(outer)

    def objection(self) -> Deny | None:
        assert self.this_try
        self.was_asked = True
        if self.this_try.is_read_only:
            return None
        if twin := ledger.find_twin(self.this_try, alone=True):
            return Deny(_explain(self.this_try.entry, twin))
        self.found_none = True
        return None

    def refusal(self, twin: Twin) -> Refused:
        """For a repeat that the store finds after the guards have passed it."""
        assert self.this_try
        decided_by = no_blind_retry.__name__ if self.found_none else "identity"
        return Refused(_explain(self.this_try.entry, twin), decided_by)


_current_rule: ContextVar[RepeatRule | None] = ContextVar("agent_obs.repeat_rule", default=None)


def no_blind_retry(request: Request) -> Deny | None:
    """A guard that refuses a repeat: a call identical to one that is unsettled or remembered.

    A call that took effect is remembered for 10 minutes, unless the gate has `remember_for=`.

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
    rule = _current_rule.get()
    if rule is None or rule.this_try is None:
        raise RuntimeError("no_blind_retry works only among the guards of a Gate with a store.")
    return rule.objection()


# --- The words of a refusal: first for the model, and then for the developer ---

_DOUBTS = {
    "running": "is still running, or crashed before it could report",
    "paused": "was paused part-way",
    "failed": "reported a failure",
    "unverified": "returned without proof that it worked",
}


def _explain(entry: Entry, twin: Twin) -> str:
    call = twin.call
    where = " in another conversation" if twin.is_elsewhere else ""
    which = f"An identical call ({call.id}, at {call.started_at:%Y-%m-%d %H:%M:%S} UTC){where}"
    fixes = " ".join(_fixes(entry, twin))
    return f"{which} {_what_is_known(twin)}" + (f" (For the developer: {fixes})" if fixes else "")


def _what_is_known(twin: Twin) -> str:
    call, is_observed = twin.call, twin.call.verdict == "observed"
    if _took_effect(call):
        proof = ", and a check observed it" if is_observed else ""
        return f"already took effect{proof}; do not repeat it."
    doubt = f"raised {call.error_type}" if call.phase == "raised" else _DOUBTS[call.phase]
    if twin.is_awaited:
        return f"{doubt}, and its effect is still awaited; do not repeat it."
    effect = "but a check observed its effect" if is_observed else "and it may have taken effect"
    return (
        f"{doubt}, {effect}; "
        "do not repeat it, but check the current state or ask a person to settle it."
    )


def _fixes(entry: Entry, twin: Twin) -> Iterator[str]:
    call = twin.call
    if entry.scope is None:
        yield (
            "This call has no conversation id, so the earlier one may be another user's: "
            "give obs.agent a conversation_id=."
        )
    if twin.is_elsewhere or (entry.scope is None and entry.identity_digest):
        yield (
            "identity= matches calls in every conversation. If two users' calls can look alike, "
            "give the gate a scope= that includes the user."
        )
    if call.phase == "paused" and call.error_type:
        pause = call.error_type.rpartition(".")[2]
        yield (
            "The function starts again from its top after a pause. "
            f"If it does nothing before it pauses, give the gate no_effect={pause}."
        )
    is_proven_later = (call.phase, call.verdict) == ("happened", "observed")
    if _took_effect(call) and not is_proven_later:
        yield "If equal calls can both be meant, give the gate remember_for=0."


def _took_effect(call: CallRecord) -> bool:
    return call.phase not in ledger.UNSETTLED
