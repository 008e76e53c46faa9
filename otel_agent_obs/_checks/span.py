"""The span of a verdict or a finding. It is made afterwards, since its name holds the outcome."""

import time
from datetime import UTC, datetime
from typing import Any

from opentelemetry.trace import Span, StatusCode

from otel_agent_obs import _names
from otel_agent_obs._assessment.attributes import PREDICATE, finding_attributes, verdict_attributes
from otel_agent_obs._assessment.mismatches import MISSING, Mismatch
from otel_agent_obs._assessment.records import SNAPSHOT_FIELDS, Contract, Snapshot, Verdict
from otel_agent_obs._assessment.states import State, same
from otel_agent_obs._checks.expectation import Equals
from otel_agent_obs._checks.records import EFFECT_UNKNOWN, UNCONFIRMED, Conclusion
from otel_agent_obs._payload.canonical import as_text, decode, encode
from otel_agent_obs._payload.delta import delta
from otel_agent_obs._payload.echoes import MASK
from otel_agent_obs._payload.masking import mask, preview
from otel_agent_obs._scopes.engine import Call, enclosing_policy, innermost
from otel_agent_obs._scopes.outcomes import type_name
from otel_agent_obs._scopes.settings import settings

_CONTRACT = {
    _names.CONTRACT + "required_fields": Contract().required_fields,
    _names.CONTRACT + "version": Contract().version,
}
_PLAIN_FIELDS = ("source", "correlation_id", "evidence_status", "freshness", "effect_status")
_EXPECTED = _names.ACTION + "expected_state"
_TARGET = _names.ACTION + "target"
_CORRELATION_ID = _names.ACTION + "correlation_id"
_KEYS = {name: _names.SNAPSHOT + name for name in SNAPSHOT_FIELDS}
_READ_TARGET, _FINGERPRINT, _STATUS = (
    _KEYS["target"],
    _KEYS["fingerprint"],
    _KEYS["evidence_status"],
)


def write_span(conclusion: Conclusion) -> Span:
    name, outcome = conclusion.check.spec.name, conclusion.outcome
    if isinstance(outcome, Verdict):
        title, facts = _names.observation_name(outcome.status, name), verdict_attributes(outcome)
    else:
        title, facts = f"{outcome.kind} {name}", finding_attributes(outcome)
    facts[_names.CHECK], facts[_names.BASELINE] = name, conclusion.baseline is not None
    if conclusion.reading.final:
        facts[_names.FINAL] = True
    call = _ObservationCall(title, facts, enclosing_policy(), start_time=conclusion.started)
    try:
        if call.recording:
            if isinstance(outcome, Verdict):
                call.mark_error(outcome)
            call.describe(conclusion)
    except Exception:
        call.withhold()
        raise
    finally:
        call.end()
    return call.span


def write_claim_span(verdict: Verdict) -> Span:
    facts = {_names.CHECK: verdict.check, _CORRELATION_ID: verdict.correlation_id}
    title = _names.observation_name(verdict.status, str(verdict.check))
    call = _ObservationCall(title, facts | verdict_attributes(verdict), enclosing_policy())
    call.inherit_masks()
    with call:
        call.mark_error(verdict)
        call.capture(_names.CLAIM, verdict.observed_state)
    return call.span


class _ObservationCall(Call):
    # Jaeger opens its GenAI tab, in place of these attributes, on any span with a gen_ai key.
    carries_conversation = False

    def ending(self, error: BaseException | None) -> None:
        """A reading has no outcome."""

    def mark_error(self, verdict: Verdict) -> None:
        if verdict.status in settings.error_on:
            self.span.set_status(StatusCode.ERROR)
            self.set({_names.ERROR_TYPE: verdict.reason})

    def describe(self, conclusion: Conclusion) -> None:
        check, reading = conclusion.check, conclusion.reading
        self.inherit_masks()
        self.capture(None, check.input(conclusion.arguments), is_input=True)
        self.set(_CONTRACT)
        self.set(_evidence(conclusion))
        self._states(conclusion)
        self._targets(conclusion)
        if self.content is not None:
            self._differences(conclusion)
        if reading.error:
            now = time.time_ns()
            kind = {_names.EXCEPTION_TYPE: type_name(reading.error)}
            self.span.add_event(_names.EXCEPTION_EVENT, kind, now)
            self.note_exception(reading.error, now)

        # The verdict's sentence, in an exception or a result, may repeat what `locate` found.
        if self.secrets and (outer := innermost()) and outer.recording:
            outer.secrets |= self.secrets

    def _states(self, conclusion: Conclusion) -> None:
        """Each by name if it is a known one, else by its digest."""
        check, reading, baseline = conclusion.check, conclusion.reading, conclusion.baseline
        known = {as_text(encode(State(state).value)): state for state in check.spec.known or ()}
        if check.spec.known is not None:
            self.attributes[_names.CONTRACT + "known_states"] = tuple(sorted(known))
        if reading.state:
            digest = self._state(_KEYS["state"], reading.state, known)
            if not reading.snapshot:
                self.attributes[_FINGERPRINT] = digest
        if isinstance(check.expectation, Equals):
            self._state(_EXPECTED, State(check.expectation.value), known)
        else:
            self.attributes[_EXPECTED] = PREDICATE
            if self.content is not None:
                self.capture(_EXPECTED, f"{PREDICATE[:-1]} {check.expectation.label}>")
        if self.content is not None and baseline and baseline.state:
            self.capture(_names.PREVIOUS + "state", baseline.state.value, is_input=True)

    def _state(self, key: str, state: State, known: dict[str, Any]) -> str:
        self.capture(key, state.value, key, is_input=True)
        digest: str = self.attributes.get(key, "")
        for label, other in known.items():
            if same(state.live, other):
                self.attributes[key] = label
        return digest

    def _targets(self, conclusion: Conclusion) -> None:
        target, snapshot = conclusion.target, conclusion.reading.snapshot
        if self.policy.conceals or self.policy.previews:
            shown = {name: self._shown(name, v) for name, v in conclusion.arguments.items()}
            target = conclusion.check.target(shown)
        self.capture(_TARGET, target, _TARGET)
        read = snapshot.target if snapshot and snapshot.target != conclusion.target else target
        if read is not None:
            self.capture(_READ_TARGET, read, _READ_TARGET)
        if snapshot and snapshot.fingerprint is not None:
            self.capture(_FINGERPRINT, snapshot.fingerprint, _FINGERPRINT)

    def _shown(self, name: str, value: object) -> object:
        """An argument as an exported target may have it."""
        if self.policy.step(self.policy.paths, name)[0] != "show":
            return MASK
        if isinstance(value, dict | list):
            plain = {name: decode(encode(value))}
            return preview(mask(plain, self.policy, self.secrets), self.policy)[name]
        return value

    def _differences(self, conclusion: Conclusion) -> None:
        outcome, collateral = conclusion.outcome, conclusion.reading.collateral
        if isinstance(outcome, Verdict) and outcome.mismatches:
            # By name too, so that a destination's own `display=` finds them, and masks the repeats.
            self.capture(None, list(map(_by_name, outcome.mismatches)), is_input=True)
            self.capture(_names.MISMATCHES, outcome.mismatches)
        if collateral:
            sides = [decode(encode(side.value)) for side in collateral]
            for side in sides:  # Whatever is masked in either stays masked in the delta.
                self.capture(None, side, is_input=True)
            self.capture(_names.STATE_DELTA, delta(*sides)[0], is_input=True)


def _by_name(mismatch: Mismatch) -> dict[str, Any]:
    return {mismatch.field: [v for v in (mismatch.expected, mismatch.read) if v is not MISSING]}


def _evidence(conclusion: Conclusion) -> dict[str, Any]:
    """The fields of the reading's snapshot that are fit for every view."""
    reading, correlation_id = conclusion.reading, conclusion.outcome.correlation_id
    fields: dict[str, Any] = {_KEYS["correlation_id"]: correlation_id}
    if reading.snapshot:
        fields = _plain_fields(reading.snapshot)
    elif reading.taken is not None:
        fields[_KEYS["source"]], fields[_KEYS["freshness"]] = conclusion.check.spec.source, "fresh"
        fields[_KEYS["observed_at"]] = datetime.fromtimestamp(reading.taken, UTC).isoformat()
        if reading.state:
            fields[_STATUS] = "observed"
    if reading.reason == UNCONFIRMED and fields.get(_STATUS) == "observed":
        fields[_STATUS] = "unconfirmed"
    if reading.reason == EFFECT_UNKNOWN:
        fields[_KEYS["effect_status"]] = "unknown"
    fields[_CORRELATION_ID] = correlation_id
    return fields


def _plain_fields(snapshot: Snapshot) -> dict[str, str]:
    taken = snapshot.observed_at
    fields = {name: getattr(snapshot, name) for name in _PLAIN_FIELDS}
    fields["observed_at"] = taken.isoformat() if isinstance(taken, datetime) else taken
    return {_KEYS[name]: str(value) for name, value in fields.items() if value is not None}
