"""What an observation hands on: the reading that decided it, and all that is known about it."""

from typing import NamedTuple

from otel_agent_obs._assessment.records import REASONS, Finding, Snapshot, Verdict
from otel_agent_obs._assessment.states import State
from otel_agent_obs._checks.expectation import Answer, Baseline
from otel_agent_obs._checks.spec import BoundCheck
from otel_agent_obs._runtime.signatures import Arguments

EFFECT_UNKNOWN = "effect_unknown_requires_stop_or_escalation"
OVERLAP = "overlapping_action"
UNCONFIRMED = "snapshot_not_confirmed"

NO_ANSWER = Answer(met=False)


class Reading(NamedTuple):
    """One look at the state, and what it comes to."""

    reason: str  # a verdict's reason, or a finding
    taken: float | None = None  # seconds since the epoch; None if nothing was read
    state: State | None = None
    snapshot: Snapshot | None = None  # if `read` gave one
    answer: Answer = NO_ANSWER
    changed: bool | None = None  # since the baseline; None if that is not known
    error: Exception | None = None  # from one of the user's functions
    missing_fields: tuple[str, ...] = ()
    collateral: tuple[State, State] | None = None  # `unchanged=`, before and after, if it differs
    final: bool | None = None  # False if a later verdict will supersede it, and True for that one

    @property
    def status(self) -> str:
        """A verdict, or a finding."""
        known = REASONS.get(self.reason)
        return known.status if known else self.reason


class Conclusion(NamedTuple):
    """An observation that is over."""

    outcome: Verdict | Finding
    check: BoundCheck
    reading: Reading
    baseline: Baseline | None
    arguments: Arguments
    target: str
    started: int  # when the reading back began, in nanoseconds since the epoch
    raised: BaseException | None = None  # by the action
