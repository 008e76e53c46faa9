"""Assesses the evidence that other code put on a span."""

from collections.abc import Mapping
from typing import Any

from otel_agent_obs import _names
from otel_agent_obs._assessment.records import SNAPSHOT_FIELDS, Action, Contract, Snapshot, Verdict
from otel_agent_obs._assessment.rule import assess, is_blank

_ACTION_FIELDS = ("correlation_id", "target", "expected_state")


def assess_attributes(attributes: Mapping[str, Any]) -> Verdict:
    action: dict[str, Any] = {name: attributes.get(_names.ACTION + name) for name in _ACTION_FIELDS}
    # With no word of what was asked for, even a perfect snapshot shows nothing.
    if unasked := tuple(f"action.{name}" for name, value in action.items() if is_blank(value)):
        return Verdict(
            status="needs_evidence", reason="snapshot_fields_missing", missing_fields=unasked
        )
    required = _listed(attributes.get(_names.CONTRACT + "required_fields"))
    if required and (unknown := tuple(name for name in required if name not in SNAPSHOT_FIELDS)):
        return Verdict(
            status="needs_evidence", reason="snapshot_fields_missing", missing_fields=unknown
        )
    contract = Contract(
        known_states=known_states(attributes),
        required_fields=Contract().required_fields if required is None else required,
    )
    previous = _snapshot(attributes, _names.PREVIOUS)
    return assess(
        Action(**action),
        contract,
        _snapshot(attributes, _names.SNAPSHOT),
        None if previous == Snapshot() else previous,
    )


def known_states(attributes: Mapping[str, Any]) -> list[Any] | None:
    return _listed(attributes.get(_names.CONTRACT + "known_states"))


def _snapshot(attributes: Mapping[str, Any], prefix: str) -> Snapshot:
    return Snapshot(**{name: attributes.get(prefix + name) for name in SNAPSHOT_FIELDS})


def _listed(value: object) -> list[Any] | None:
    if value is None:
        return None
    return list(value) if isinstance(value, tuple | list) else [value]
