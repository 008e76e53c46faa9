"""The span of a verdict. It is made afterwards, since its name holds the verdict."""

import time
from datetime import datetime
from typing import Any

from opentelemetry.trace import StatusCode

from otel_agent_obs import _names
from otel_agent_obs._assessment.attributes import PREDICATE, verdict_attributes
from otel_agent_obs._assessment.records import Contract
from otel_agent_obs._assessment.states import same
from otel_agent_obs._checks.records import Conclusion, Reading
from otel_agent_obs._checks.spec import BoundCheck
from otel_agent_obs._payload.canonical import as_text, decode, encode, encode_state
from otel_agent_obs._payload.echoes import MASK
from otel_agent_obs._payload.masking import mask, preview
from otel_agent_obs._scopes.engine import Call, enclosing_policy, innermost
from otel_agent_obs._scopes.outcomes import type_name
from otel_agent_obs._scopes.parameters import Arguments
from otel_agent_obs._scopes.settings import settings

_CONTRACT = Contract()
_PLAIN_FIELDS = ("source", "correlation_id", "evidence_status", "freshness", "effect_status")


def write_span(conclusion: Conclusion) -> None:
    name, verdict = conclusion.check.spec.name, conclusion.verdict
    call = _ObservationCall(
        _names.observation_name(verdict.status, name),
        {
            _names.CHECK: name,
            **verdict_attributes(verdict),
            _names.BASELINE: conclusion.had_baseline,
        },
        enclosing_policy(),
        start_time=conclusion.started,
    )
    try:
        if call.recording:
            if verdict.status in settings.error_on:
                call.span.set_status(StatusCode.ERROR)
                call.set({_names.ERROR_TYPE: verdict.reason})
            call.describe(conclusion.check, conclusion.reading, conclusion.arguments)
    except Exception:
        call.withhold()
        raise
    finally:
        call.end()


class _ObservationCall(Call):
    # Jaeger opens its GenAI tab, in place of these attributes, on any span with a gen_ai key.
    carries_conversation = False

    def ending(self, error: BaseException | None) -> None:
        """A reading has no outcome."""

    def describe(self, check: BoundCheck, reading: Reading, arguments: Arguments) -> None:
        spec, verdict, snapshot = check.spec, reading.verdict, reading.snapshot
        self.inherit_masks()
        self.capture(None, check.input(arguments), is_input=True)
        target = verdict.target
        if self.policy.conceals or self.policy.previews:
            target = check.target({name: self._shown(name, v) for name, v in arguments.items()})
        known = {as_text(encode_state(state)): state for state in spec.known or ()}
        taken = snapshot.observed_at
        plain = {name: getattr(snapshot, name) for name in _PLAIN_FIELDS}
        plain["observed_at"] = taken.isoformat() if isinstance(taken, datetime) else taken
        self.set({_names.SNAPSHOT + name: str(v) for name, v in plain.items() if v is not None})
        self.set(
            {
                _names.ACTION + "correlation_id": verdict.correlation_id,
                _names.CONTRACT + "required_fields": _CONTRACT.required_fields,
                _names.CONTRACT + "version": _CONTRACT.version,
            }
        )
        if spec.known is not None:
            self.set({_names.CONTRACT + "known_states": sorted(known)})

        if reading.has_state:
            digest = self._state(_names.SNAPSHOT + "state", snapshot.state, known)
            if snapshot.fingerprint == Reading.OF_STATE:
                self.set({_names.SNAPSHOT + "fingerprint": digest})
        if spec.has_predicate:
            self.set({_names.ACTION + "expected_state": PREDICATE})
        else:
            self._state(_names.ACTION + "expected_state", spec.expect, known)
        private = {
            _names.ACTION + "target": target,
            _names.SNAPSHOT + "target": target
            if snapshot.target == verdict.target
            else snapshot.target,
            _names.SNAPSHOT + "fingerprint": snapshot.fingerprint,
        }
        for key, value in private.items():
            if value is not None and value != Reading.OF_STATE:
                self.capture(key, value, key)

        if reading.error:
            now = time.time_ns()
            kind = {_names.EXCEPTION_TYPE: type_name(reading.error)}
            self.span.add_event(_names.EXCEPTION_EVENT, kind, now)
            self.note_exception(reading.error, now)

        # The verdict's sentence, in an exception or a result, may repeat what `locate` found.
        if (outer := innermost()) and outer.recording:
            outer.secrets |= self.secrets

    def _shown(self, name: str, value: object) -> object:
        """An argument as an exported target may have it."""
        if self.policy.step(self.policy.paths, name)[0] != "show":
            return MASK
        if isinstance(value, dict | list):
            plain = {name: decode(encode(value))}
            return preview(mask(plain, self.policy, self.secrets), self.policy)[name]
        return value

    def _state(self, key: str, state: object, known: dict[str, Any]) -> str:
        """Record a state by name if it is a known one, else by its digest. Returns the digest."""
        self.capture(key, decode(encode_state(state)), key, is_input=True)
        digest: str = self.attributes.get(key, "")
        for label, other in known.items():
            if same(state, other):
                self.attributes[key] = label
        return digest
