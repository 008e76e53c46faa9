"""The rule that turns evidence into a verdict."""

from otel_agent_obs._assessment.records import REASONS, Action, Contract, Snapshot, Verdict


def assess(
    action: Action, contract: Contract, snapshot: Snapshot, previous: Snapshot | None = None
) -> Verdict:
    """Judge whether `snapshot` shows the state that `action` asked for.

    This is the pure rule beneath every check. Nothing is read, timed or traced here.

    Other code may put the same records on its own span, as `agent_obs.action.<field>`,
    `agent_obs.contract.<field>`, `agent_obs.snapshot.<field>` and `agent_obs.previous.<field>`. If
    that span has no verdict, the processor assesses it and puts the verdict in front of its name.

    Example:
        >>> action = obs.Action(correlation_id="c1", target="order/o1", expected_state="refunded")
        >>> snapshot = obs.Snapshot(
        ...     observed_at="2026-01-01T09:00:00Z",
        ...     source="billing_api",
        ...     correlation_id="c1",
        ...     target="order/o1",
        ...     state="refunded",
        ...     evidence_status="inferred",
        ...     freshness="fresh",
        ...     fingerprint="v7",
        ... )
        >>> obs.assess(action, obs.Contract(), snapshot).reason
        'snapshot_not_confirmed'

    Args:
        action: What was asked for.
        contract: What counts as evidence.
        snapshot: The reading from after the action.
        previous: The reading from before it.
    """
    missing = tuple(name for name in contract.required_fields if is_blank(getattr(snapshot, name)))
    reason = "snapshot_fields_missing" if missing else _reason(action, contract, snapshot, previous)
    return Verdict(
        status=REASONS[reason].status,
        reason=reason,
        correlation_id=action.correlation_id,
        target=action.target,
        missing_fields=missing,
        observed_state=snapshot.state,
        already_met=reason == "snapshot_not_advanced" and snapshot.state == action.expected_state,
    )


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value)


def _reason(
    action: Action, contract: Contract, snapshot: Snapshot, previous: Snapshot | None
) -> str:
    # Is the evidence about this action?
    if snapshot.correlation_id != action.correlation_id:
        return "correlation_mismatch"
    if snapshot.target != action.target:
        return "target_mismatch"
    # Can it be trusted?
    if snapshot.evidence_status != "observed":
        return "snapshot_not_confirmed"
    if snapshot.freshness != "fresh":
        return "snapshot_not_fresh"
    if snapshot.effect_status == "unknown":
        return "effect_unknown_requires_stop_or_escalation"
    if previous is not None and _identity(previous) == _identity(snapshot):
        return "snapshot_not_advanced"
    # What does it show?
    if contract.known_states is not None and snapshot.state not in list(contract.known_states):
        return "unrecognized_observed_state"
    if snapshot.state != action.expected_state:
        return "expected_state_not_observed"
    return "expected_state_observed"


def _identity(snapshot: Snapshot) -> tuple[str | None, ...]:
    return snapshot.correlation_id, snapshot.target, snapshot.fingerprint
