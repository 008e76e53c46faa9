"""A verdict or a finding as span attributes that are fit for every view."""

from typing import Any

from otel_agent_obs import _names
from otel_agent_obs._assessment.mismatches import name_in_code
from otel_agent_obs._assessment.records import Finding, Verdict

PREDICATE = "<predicate>"  # stands for the expected state where a function decides


def verdict_attributes(verdict: Verdict) -> dict[str, Any]:
    attributes: dict[str, Any] = {_names.VERDICT: verdict.status, _names.REASON: verdict.reason}
    if verdict.missing_fields:
        attributes[_names.MISSING_FIELDS] = verdict.missing_fields
    if verdict.already_met:
        attributes[_names.ALREADY_MET] = True
    if verdict.mismatches:
        names = (name_in_code(found.field) for found in verdict.mismatches)
        attributes[_names.MISMATCHED_FIELDS] = tuple(dict.fromkeys(names))
    if not verdict.final:
        attributes[_names.FINAL] = False
    return attributes


def finding_attributes(finding: Finding) -> dict[str, Any]:
    attributes: dict[str, Any] = {_names.FINDING: finding.kind}
    if finding.uncompared:
        attributes[_names.UNCOMPARED_FIELDS] = finding.uncompared
    return attributes
