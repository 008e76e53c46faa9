"""How a check is saved beyond its call. A gate does that for its retries, and `within=` too."""

from collections.abc import Hashable, Iterable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Literal

from otel_agent_obs._checks.decide import Ruling
from otel_agent_obs._checks.evidence import Evidence
from otel_agent_obs._checks.expectation import Mark
from otel_agent_obs._checks.reading import Reader
from otel_agent_obs._checks.witness import Witness
from otel_agent_obs._scopes.driver import enclosing

if TYPE_CHECKING:  # A program that only checks does not load the store.
    from otel_agent_obs._store.repeats import Try

# While `recheck` reads, the idempotency key of the call that it is reading for.
saved_key: ContextVar[str | None] = ContextVar("agent_obs.saved_key", default=None)

# How an action ended, if a later reading could still show that it worked.
Stage = Literal["returned", "raised"]


class Journal:
    """Saves one call's check, and gives back facts for `decide`. This base class saves nothing."""

    this_try: "Try | None" = None  # the gated call that the check is a part of
    shares_proof = False  # The write that meets this check may be another awaited call's.
    is_awaited = False  # `recheck` will look again.

    def save(self, evidence: Evidence) -> Iterable[Any]:
        """Steps to take before the action, since the process may not outlive it."""
        return ()

    def first_mark(self, *, assuming_key: bool = False) -> Mark:
        """For a repeat that sent the first try's key: what that try's baseline showed."""
        return None

    def look_around(self, evidence: Evidence) -> Iterable[Any]:
        """Steps that find out `shares_proof`, once a reading has met the check."""
        return ()

    def close(self, evidence: Evidence, ruling: Ruling, stage: Stage | None) -> None:
        """Begin to record how the check ended. This never waits, so it works when cancelled."""

    def confirm(self) -> Iterable[Any]:
        """Steps that wait for `close`. If it failed, they take back `is_awaited`."""
        return ()

    def abandon(self) -> None:
        """The check will give no verdict."""


NO_JOURNAL = Journal()


class GatedCall(Witness):
    """A gate, as the checks inside it see it."""

    this_try: "Try | None" = None  # None if the gate has no store

    @property
    def outlives_as(self) -> Hashable:  # type: ignore[override]
        """A task that the call has started can still ask for its idempotency key."""
        return GatedCall if self.this_try else None

    def journal(self, reader: Reader, evidence: Evidence) -> Journal:
        """For a check that has just read its baseline."""
        raise NotImplementedError


def gated_call() -> GatedCall | None:
    """The innermost gate that has a store."""
    return next((gate for gate in reversed(enclosing(GatedCall)) if gate.this_try), None)
