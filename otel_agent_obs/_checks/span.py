"""The span of a verdict or a finding. It is made afterwards, since its name holds the outcome."""

import time
from datetime import datetime
from typing import Any

from opentelemetry.trace import Span, StatusCode

from otel_agent_obs import _names
from otel_agent_obs._assessment.attributes import PREDICATE, finding_attributes, verdict_attributes
from otel_agent_obs._assessment.mismatches import MISSING, Mismatch
from otel_agent_obs._assessment.records import SNAPSHOT_FIELDS, Verdict
from otel_agent_obs._assessment.states import State, same
from otel_agent_obs._checks.conclusion import Conclusion
from otel_agent_obs._checks.decide import EXPECTED, Records
from otel_agent_obs._checks.expectation import Equals
from otel_agent_obs._payload.canonical import as_text, decode, encode
from otel_agent_obs._payload.delta import delta
from otel_agent_obs._payload.masking import mask, preview
from otel_agent_obs._payload.secrets import MASK
from otel_agent_obs._scopes.engine import Call, enclosing_policy, innermost
from otel_agent_obs._scopes.outcomes import type_name
from otel_agent_obs._scopes.settings import settings

_PLAIN_FIELDS = (
    "observed_at",
    "source",
    "correlation_id",
    "evidence_status",
    "freshness",
    "effect_status",
)
_EXPECTED = _names.ACTION + "expected_state"
_TARGET = _names.ACTION + "target"
_CORRELATION_ID = _names.ACTION + "correlation_id"
_KEYS = {name: _names.SNAPSHOT + name for name in SNAPSHOT_FIELDS}
_READ_TARGET, _FINGERPRINT = _KEYS["target"], _KEYS["fingerprint"]


def write_span(conclusion: Conclusion) -> Span:
    name, outcome = conclusion.check.name, conclusion.outcome
    if isinstance(outcome, Verdict):
        title, facts = _names.observation_name(outcome.status, name), verdict_attributes(outcome)
    else:
        title, facts = f"{outcome.kind} {name}", finding_attributes(outcome)
    facts[_names.CHECK], facts[_names.BASELINE] = name, conclusion.evidence.baseline is not None
    reading = conclusion.evidence.reading
    if reading and reading.answer and reading.answer.rows is not None:
        facts[_names.ROWS] = reading.answer.rows
    if conclusion.is_later:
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


def write_claim_span(verdict: Verdict, attributes: dict[str, str]) -> Span:
    facts = {_names.CHECK: verdict.check, _CORRELATION_ID: verdict.correlation_id, **attributes}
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
        check, error = conclusion.check, conclusion.error
        self.inherit_masks()
        self.capture(None, check.input(conclusion.arguments), is_input=True)
        self.set(_plain_fields(conclusion.ruling.records))
        self._states(conclusion)
        self._targets(conclusion)
        if self.content is not None:
            self._differences(conclusion)
        if error:
            now = time.time_ns()
            kind = {_names.EXCEPTION_TYPE: type_name(error)}
            self.span.add_event(_names.EXCEPTION_EVENT, kind, now)
            self.note_exception(error, now)

        # The verdict's sentence, in an exception or a result, may repeat what `locate` found.
        if self.secrets and (outer := innermost()) and outer.recording:
            outer.secrets |= self.secrets

    def _states(self, conclusion: Conclusion) -> None:
        """Each state by name if it is a known one, else by its digest."""
        check, evidence = conclusion.check, conclusion.evidence
        reading, baseline = evidence.reading, evidence.baseline
        known = {as_text(encode(State(state).value)): state for state in check.known or ()}
        if check.known is not None:
            self.attributes[_names.CONTRACT + "known_states"] = tuple(sorted(known))
        if reading and reading.state:
            digest = self._state(_KEYS["state"], reading.state, known)
            if not reading.snapshot:
                self.attributes[_FINGERPRINT] = digest
        if isinstance(check.expectation, Equals) and not check.may_hold_ignored(
            conclusion.arguments
        ):
            self._state(_EXPECTED, State(check.expectation.value), known)
        else:
            self.attributes[_EXPECTED] = PREDICATE
            if self.content is not None:
                self.capture(_EXPECTED, f"{PREDICATE[:-1]} {check.expectation.label}>")
        # So that `assess` on this span gives its verdict, the two are equal just when it is met.
        read = self.attributes.get(_KEYS["state"])
        if read and conclusion.ruling.records.snapshot.state == EXPECTED:
            self.attributes[_EXPECTED] = read
        elif read == self.attributes.get(_EXPECTED):  # They differ only in a part that is masked.
            self.attributes[_EXPECTED] = PREDICATE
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
        evidence, (_, _, snapshot, previous) = conclusion.evidence, conclusion.ruling.records
        target = evidence.target
        if self.policy.conceals or self.policy.previews:
            shown = {name: self._shown(name, v) for name, v in conclusion.arguments.items()}
            target = conclusion.check.target_of(shown)
        self.capture(_TARGET, target, _TARGET)
        read = target if snapshot.target == evidence.target else snapshot.target
        if read is not None:
            self.capture(_READ_TARGET, read, _READ_TARGET)
        own = evidence.reading.snapshot if evidence.reading else None
        if own and own.fingerprint is not None:
            self.capture(_FINGERPRINT, own.fingerprint, _FINGERPRINT)
        if previous:  # The state did not advance, so the baseline is the same reading.
            for name in "correlation_id", "target", "fingerprint":
                self.attributes[_names.PREVIOUS + name] = self.attributes.get(_KEYS[name], "")

    def _shown(self, name: str, value: object) -> object:
        """An argument as an exported target may have it."""
        if self.policy.step(self.policy.paths, name)[0] != "show":
            return MASK
        if isinstance(value, dict | list):
            plain = {name: decode(encode(value))}
            return preview(mask(plain, self.policy, self.secrets), self.policy)[name]
        return value

    def _differences(self, conclusion: Conclusion) -> None:
        outcome, (before, after, differs, _) = conclusion.outcome, conclusion.evidence.unchanged
        if isinstance(outcome, Verdict) and outcome.mismatches:
            # By name too, so that a destination's own `display=` finds them, and masks the repeats.
            self.capture(None, list(map(_by_name, outcome.mismatches)), is_input=True)
            self.capture(_names.MISMATCHES, outcome.mismatches)
        if before and after and differs:
            sides = [decode(encode(side.value)) for side in (before, after)]
            for side in sides:  # Whatever is masked in either stays masked in the delta.
                self.capture(None, side, is_input=True)
            self.capture(_names.STATE_DELTA, delta(*sides)[0], is_input=True)


def _by_name(mismatch: Mismatch) -> dict[str, Any]:
    return {mismatch.field: [v for v in (mismatch.expected, mismatch.read) if v is not MISSING]}


def _plain_fields(records: Records) -> dict[str, Any]:
    """The fields of the records that are fit for every view."""
    action, contract, snapshot, _ = records
    fields: dict[str, Any] = {
        _CORRELATION_ID: action.correlation_id,
        _names.CONTRACT + "required_fields": contract.required_fields,
        _names.CONTRACT + "version": contract.version,
    }
    for name in _PLAIN_FIELDS:
        if (value := getattr(snapshot, name)) is not None:
            fields[_KEYS[name]] = value.isoformat() if isinstance(value, datetime) else str(value)
    return fields
