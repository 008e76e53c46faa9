"""`decide`: the one place where a check's reason is picked. It is pure, and stands on `assess`."""

from dataclasses import replace
from typing import NamedTuple

from otel_agent_obs._assessment.records import REASONS, Action, Contract, Snapshot
from otel_agent_obs._assessment.rule import assess, is_blank
from otel_agent_obs._checks.definition import Check
from otel_agent_obs._checks.evidence import Evidence, Reading
from otel_agent_obs._names import CHANGED, DECLINED

OBSERVED = "expected_state_observed"
NOT_OBSERVED = "expected_state_not_observed"
NOT_ADVANCED = "snapshot_not_advanced"
UNCONFIRMED = "snapshot_not_confirmed"
EFFECT_UNKNOWN = "effect_unknown_requires_stop_or_escalation"
OVERLAP = "overlapping_action"

# `assess` compares states with `==`. So it is given one of these words in place of the state.
EXPECTED, _ANOTHER, _UNKNOWN = "expected", "another", "unknown"
_FINGERPRINT = "after"
_CONTRACT = Contract(known_states=(EXPECTED, _ANOTHER))
# Where the only evidence is how the action itself ended, there need be no state.
_NO_STATE_NEEDED = Contract(
    required_fields=tuple(f for f in _CONTRACT.required_fields if f not in ("state", "fingerprint"))
)


class Records(NamedTuple):
    """The arguments of `assess`. A verdict's span carries them."""

    action: Action
    contract: Contract
    snapshot: Snapshot
    previous: Snapshot | None = None


class Ruling(NamedTuple):
    reason: str  # a verdict's reason, or the finding "declined" or "changed"
    records: Records
    missing_fields: tuple[str, ...] = ()
    already_met: bool = False
    shows_mismatches: bool = False  # The reading's mismatches are this action's doing.

    @property
    def status(self) -> str:
        """A verdict, or a finding."""
        known = REASONS.get(self.reason)
        return known.status if known else self.reason


def decide(check: Check, evidence: Evidence) -> Ruling:
    records = _records(check, evidence)
    assessed = assess(*records)
    if evidence.ended == "declined":
        reason = _after_declining(assessed.reason, evidence)
    else:
        reason = _after_acting(assessed.reason, evidence)
    shows_mismatches = reason not in (OVERLAP, "unrecognized_observed_state")

    if reason != OBSERVED and evidence.ended == "raised":
        records = _records_without_a_reading(evidence, effect_status="unknown")
        reason = assess(*records).reason
    elif reason not in (OBSERVED, EFFECT_UNKNOWN) and evidence.is_awaited:
        reason = "awaiting_evidence"
    already_met = assessed.already_met and reason == NOT_ADVANCED
    return Ruling(reason, records, assessed.missing_fields, already_met, shows_mismatches)


def _after_acting(assessed: str, evidence: Evidence) -> str:
    reading, overlap = evidence.reading, evidence.overlap
    if reading is None or REASONS[assessed].status == "blocked":
        return assessed
    answer = reading.answer
    if answer and answer.failure:
        return OVERLAP if overlap.rival else answer.failure
    if reading.changed and overlap.rival:
        return OVERLAP
    is_undecided = assessed == NOT_OBSERVED and answer and answer.uncompared is not None
    if assessed != OBSERVED and not is_undecided:
        return assessed
    if evidence.unchanged.differs:
        # What this call must leave alone may be just what another call is for.
        return OVERLAP if overlap.same_reads else "unexpected_change"
    if assessed == OBSERVED and overlap.same_proof:
        return OVERLAP
    may_be_anothers = answer and answer.is_circumstantial and overlap.same_state
    return CHANGED if is_undecided or may_be_anothers or reading.unsure is not None else OBSERVED


def _after_declining(assessed: str, evidence: Evidence) -> str:
    """The tool said that it did nothing. With no baseline, it is taken at its word."""
    if assessed not in (NOT_ADVANCED, NOT_OBSERVED):
        return assessed
    if evidence.reading and evidence.reading.changed:
        return OVERLAP if evidence.overlap.same_state else "declined_but_changed"
    if evidence.unchanged.differs:
        return OVERLAP if evidence.overlap.same_reads else "declined_but_changed"
    return DECLINED


def doubt_about(snapshot: Snapshot, evidence: Evidence) -> str | None:
    """Why a user's snapshot does not count as evidence, whatever state it shows."""
    shown = snapshot if is_blank(snapshot.state) else replace(snapshot, state=EXPECTED)
    reason = assess(_action(evidence), _CONTRACT, shown).reason
    return None if reason == OBSERVED else reason


# --- The evidence as records ---


def _records(check: Check, evidence: Evidence) -> Records:
    reading, action = evidence.reading, _action(evidence)
    if reading is None:
        return _records_without_a_reading(
            evidence, "unconfirmed" if evidence.unchanged.error else "observed"
        )
    answer = reading.answer
    stood_still = reading.changed is False or bool(
        reading.is_known and answer and answer.already_met
    )
    state = status = fingerprint = None
    if reading.state:
        state, fingerprint = _word_for(reading, evidence), _FINGERPRINT
        status = "observed" if _is_confirmed(reading, evidence, stood_still) else "unconfirmed"
    if own := reading.snapshot:
        # A user's snapshot is never completed, and what is wrong with it comes first.
        is_doubted = doubt_about(own, evidence)
        status = own.evidence_status if is_doubted else status
        snapshot = replace(own, state=state, evidence_status=status)
    else:
        snapshot = Snapshot(
            observed_at=reading.taken,
            source=check.source,
            correlation_id=action.correlation_id,
            target=action.target,
            state=state,
            evidence_status=status,
            freshness="fresh",
            fingerprint=fingerprint,
        )
    return Records(action, _CONTRACT, snapshot, snapshot if stood_still else None)


def _word_for(reading: Reading, evidence: Evidence) -> str:
    if not reading.is_known:
        return _UNKNOWN
    is_met = reading.answer and reading.answer.met and not evidence.baseline_error
    return EXPECTED if is_met else _ANOTHER


def _is_confirmed(reading: Reading, evidence: Evidence, stood_still: bool) -> bool:
    """Whether the reading can be trusted to say what this action did."""
    if evidence.unchanged.error:
        return False
    if evidence.ended == "declined":
        return reading.changed is not None
    if stood_still or not reading.is_known:
        return True
    if reading.error:
        return False
    # Without a baseline, a wrong state is still wrong, but a right one may have been there before.
    answer = reading.answer
    is_wrong = answer is not None and not answer.met and answer.uncompared is None
    return is_wrong or not evidence.baseline_error


def _records_without_a_reading(
    evidence: Evidence, status: str = "observed", effect_status: str | None = None
) -> Records:
    action = _action(evidence)
    snapshot = Snapshot(
        observed_at=evidence.since,
        source="action",
        correlation_id=action.correlation_id,
        target=action.target,
        evidence_status=status,
        freshness="fresh",
        effect_status=effect_status,
    )
    return Records(action, _NO_STATE_NEEDED, snapshot)


def _action(evidence: Evidence) -> Action:
    return Action(
        correlation_id=evidence.correlation_id, target=evidence.target, expected_state=EXPECTED
    )
