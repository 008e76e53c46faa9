"""What was asked for, what counts as evidence, what was seen, and the verdict on it."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal, NamedTuple

Status = Literal["observed", "needs_evidence", "not_observed", "blocked"]


class _Reason(NamedTuple):
    status: Status
    sentence: str


# The sentences are for the model, so they say what is known and what not to assume.
REASONS = {
    "snapshot_fields_missing": _Reason(
        "needs_evidence",
        "The state of {target} could not be read or judged, so the result is unconfirmed.",
    ),
    "correlation_mismatch": _Reason(
        "blocked", "The evidence for {target} belongs to another action; stop and ask a person."
    ),
    "target_mismatch": _Reason(
        "blocked", "The evidence is about something other than {target}; stop and ask a person."
    ),
    "snapshot_not_confirmed": _Reason(
        "needs_evidence", "No direct reading confirms that this action changed {target}."
    ),
    "snapshot_not_fresh": _Reason(
        "needs_evidence", "The evidence for {target} is stale, so the result is unconfirmed."
    ),
    "effect_unknown_requires_stop_or_escalation": _Reason(
        "blocked",
        "The action on {target} may or may not have taken effect; do not repeat it, ask a person.",
    ),
    "snapshot_not_advanced": _Reason(
        "needs_evidence", "The state of {target}{state} did not change after the action."
    ),
    "unrecognized_observed_state": _Reason(
        "blocked", "The state of {target}{state} is not a known one; stop and ask a person."
    ),
    "expected_state_not_observed": _Reason(
        "not_observed", "The state of {target}{state} is not the expected one."
    ),
    "expected_state_observed": _Reason(
        "observed", "The state of {target}{state} was read back and is the expected one."
    ),
}
_ALREADY_MET = (
    "The state of {target}{state} was already as expected before the action, "
    "so it does not show that this action worked."
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Action:
    """What was asked for: the state that `target` should be in afterwards."""

    correlation_id: str
    target: str
    expected_state: Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    """One reading of the state. It counts if it is `"observed"` and `"fresh"`."""

    observed_at: datetime | str | None = None
    source: str | None = None
    correlation_id: str | None = None
    target: str | None = None
    state: Any = None
    evidence_status: str | None = None
    freshness: str | None = None
    fingerprint: str | None = None
    effect_status: str | None = None


SNAPSHOT_FIELDS = tuple(field.name for field in fields(Snapshot))


@dataclass(frozen=True, slots=True, kw_only=True)
class Contract:
    """What counts as evidence. With no `known_states`, any state is known."""

    known_states: Collection[Any] | None = None
    required_fields: Collection[str] = SNAPSHOT_FIELDS[:8]
    version: str = "1"

    def __post_init__(self) -> None:
        if isinstance(self.known_states, str):
            raise TypeError("known_states must be a collection of states, not one string")
        if unknown := [name for name in self.required_fields if name not in SNAPSHOT_FIELDS]:
            raise ValueError(
                f"required_fields has {unknown}; a Snapshot has {', '.join(SNAPSHOT_FIELDS)}"
            )


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    """What the evidence shows. `str(verdict)` is one sentence fit to show the model."""

    status: Status
    reason: str
    correlation_id: str | None = None
    target: str | None = None
    missing_fields: tuple[str, ...] = ()
    observed_state: Any = None
    already_met: bool = False
    check: str | None = None
    tool: str | None = None

    def __str__(self) -> str:
        # A larger state is a record, which the model was not necessarily meant to read.
        state = self.observed_state
        sentence = _ALREADY_MET if self.already_met else REASONS[self.reason].sentence
        return sentence.format(
            target=_one_line(self.target or "the target"),
            state=f" ({_one_line(state)})" if is_label(state) else "",
        )


def is_label(state: object) -> bool:
    """Whether a state is a word or a number, and not a record."""
    if isinstance(state, str):
        return 0 < len(state) <= 60
    return isinstance(state, int) and abs(state) < 10**18


def _one_line(value: object) -> str:
    return " ".join(str(value).split())
