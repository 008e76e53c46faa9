"""What was asked for, what counts as evidence, what was seen, and the verdict on it."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal, NamedTuple

from otel_agent_obs._assessment.mismatches import Mismatch, in_words, shortened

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
    # `assess` gives those above. Only checks give the rest.
    "unexpected_change": _Reason(
        "not_observed", "The action on {target} also changed something that it had to leave alone."
    ),
    "no_rows_matched": _Reason(
        "not_observed", "The statement on {target} matched no rows, so it changed nothing."
    ),
    "too_many_rows": _Reason(
        "not_observed",
        "The statement on {target} has run, and touched more rows than it should; ask a person.",
    ),
    "claim_without_call": _Reason(
        "not_observed", "The reply says that {target} was done, but no such call succeeded."
    ),
    "claim_not_observed": _Reason(
        "not_observed", "The reply says that {target} was done, but its effect was not observed."
    ),
    "overlapping_action": _Reason(
        "needs_evidence",
        "Another action ran on {target} at the same time, so this one's result is unconfirmed.",
    ),
    "awaiting_evidence": _Reason(
        "needs_evidence",
        "The effect on {target} has not shown yet, and will be looked for again; do not repeat it.",
    ),
    "declined_but_changed": _Reason(
        "blocked",
        "The tool said that it did nothing, but {target} changed; do not repeat it, ask a person.",
    ),
}
_MAX_TARGET = 80  # characters, in a sentence that has mismatches to tell of too
_FALSE_FACT = 'The reply says "{target}", but that was not observed.'
_ALREADY_MET = (
    "The state of {target}{state} was already as expected before the action, "
    "so it does not show that this action worked."
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Action:
    """What was asked for: the state that `target` should be in afterwards.

    Example:
        >>> action = obs.Action(correlation_id="c1", target="order/o1", expected_state="refunded")

    Args:
        correlation_id: Ties the evidence to this one action.
        target: What the action changes.
        expected_state: The state that it should bring about.
    """

    correlation_id: str
    target: str
    expected_state: Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    """One reading of the state. It counts if it is `"observed"` and `"fresh"`.

    A check's `read` may return one, which is judged as it is and never completed. If the baseline
    was a snapshot that does not count, no later one confirms the action.

    Example:
        >>> hearsay = obs.Snapshot(state="refunded", source="model", evidence_status="inferred")
        >>> obs.observe("order", read=lambda: hearsay, expect="refunded").status
        'needs_evidence'

    Args:
        observed_at: When it was taken. To a check, a datetime from before the action is stale.
        source: Where it was read.
        correlation_id: The action's id. A check's `read` may take `correlation_id` to learn it.
        target: What was read.
        state: What was found.
        evidence_status: `"observed"` for a direct reading. A model's account of what happened is
            `"inferred"`, and confirms nothing.
        freshness: `"fresh"`, or anything else if it may be out of date.
        fingerprint: A version or a digest. If it is the baseline's, the state has not changed.
        effect_status: `"unknown"` if the action may or may not have taken effect.
    """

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
    """What counts as evidence.

    Example:
        >>> contract = obs.Contract(known_states={"paid", "refunded"})

    Args:
        known_states: The states that make sense. By default, any state does.
        required_fields: The fields that a snapshot must have. By default, all but `effect_status`.
        version: A label of your own for these rules.

    Raises:
        TypeError: `known_states` is one string.
        ValueError: `required_fields` names a field that a snapshot does not have.
    """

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
    """What the evidence shows. `str(verdict)` says it in words fit to show the model.

    Example:
        >>> account = {"plan": "basic"}
        >>> print(obs.observe("account", read=lambda: account, expect=obs.has(plan="pro")))
        The state of account is not the expected one. plan: expected "pro", read "basic".

    Args:
        status: `"observed"`, `"needs_evidence"`, `"not_observed"` or `"blocked"`.
        reason: Why, such as `"snapshot_not_advanced"`.
        correlation_id: The id of the action that it is about.
        target: What the action was to change.
        missing_fields: The fields that the snapshot needed and lacked.
        observed_state: What was read.
        already_met: Whether the state was as expected before the action.
        check: The name of the check.
        tool: The name of the tool that was being called, or None outside one.
        mismatches: The fields that differ from what `has`, `adds` or `reflects` expected.
        final: False if a later verdict may take this one's place.
    """

    status: Status
    reason: str
    correlation_id: str | None = None
    target: str | None = None
    missing_fields: tuple[str, ...] = ()
    observed_state: Any = None
    already_met: bool = False
    check: str | None = None
    tool: str | None = None
    mismatches: tuple[Mismatch, ...] = ()
    final: bool = True

    def __str__(self) -> str:
        sentence = _ALREADY_MET if self.already_met else REASONS[self.reason].sentence
        if self.reason == "claim_not_observed" and self.tool is None:
            sentence = _FALSE_FACT
        target, state = _one_line(self.target or "the target"), self.observed_state
        if self.mismatches:
            opening = sentence.format(target=shortened(target, _MAX_TARGET), state="")
            return f"{opening} {in_words(self.mismatches)}."
        # A larger state is a record, which the model was not necessarily meant to read.
        label = f" ({_one_line(state)})" if is_label(state) else ""
        return sentence.format(target=target, state=label)


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """What a check gives in place of a verdict, when it has neither proof nor alarm."""

    kind: Literal["declined", "changed"]
    correlation_id: str
    check: str
    tool: str | None
    uncompared: tuple[str, ...] = ()  # the arguments that a changed state could not confirm


def is_label(state: object) -> bool:
    """Whether a state is a word or a number, and not a record."""
    if isinstance(state, str):
        return 0 < len(state) <= 60
    return isinstance(state, int) and abs(state) < 10**18


def _one_line(value: object) -> str:
    return " ".join(str(value).split())
