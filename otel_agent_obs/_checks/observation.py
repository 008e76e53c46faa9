"""One observation: the baseline, the readings after the action, and the verdict on them."""

import os
import time
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from otel_agent_obs._assessment.records import REASONS, Action, Contract, Snapshot, Verdict
from otel_agent_obs._assessment.rule import assess, is_blank
from otel_agent_obs._assessment.states import copy_of, same
from otel_agent_obs._checks.publish import note_pause, publish
from otel_agent_obs._checks.records import Conclusion, Reading
from otel_agent_obs._checks.spec import BoundCheck
from otel_agent_obs._scopes.kinds import current_tool_name
from otel_agent_obs._scopes.outcomes import outcome_of
from otel_agent_obs._scopes.parameters import Arguments
from otel_agent_obs._steps import Sleep, Steps

# States may be any values, and `expect` a predicate, so they are compared here. `assess` says only
# whether a snapshot counts as evidence, and is shown this in place of its state.
_ANY_STATE = "any"
_CONTRACT = Contract()

_EFFECT_UNKNOWN = "effect_unknown_requires_stop_or_escalation"

# True inside a check's `read`, whose look at a page must not disturb the agent's own.
in_read = ContextVar("agent_obs.in_read", default=False)


@dataclass(frozen=True, slots=True)
class _Baseline:
    state: Any
    fingerprint: str | None  # where `read` gave a Snapshot
    met: bool | None  # None if the predicate raised, as on a row that is not there yet


class UntrustedBaseline(Exception):
    """The snapshot from before the action would not have counted as evidence."""


class Observation:
    """Step through `before`; run the action; then step through `returned` or `raised`."""

    def __init__(self, check: BoundCheck, arguments: Arguments) -> None:
        self._check = check
        self._spec = check.spec
        self._arguments = arguments
        self._correlation_id = os.urandom(8).hex()
        self._target = check.target(arguments)
        self._requested: Arguments = {}
        self._baseline: _Baseline | None = None
        self._baseline_error: Exception | None = None
        self._began: float | None = None

    def before(self) -> Steps[None]:
        try:
            self._requested = self._check.as_requested(self._arguments)
            if self._spec.baseline:
                self._baseline = self._baseline_of((yield from self._read()))
        except Exception as error:
            self._baseline_error = error
        self._began = time.time()

    def returned(self, result: object = None) -> Steps[Verdict]:
        started = time.time_ns()
        try:
            if self._spec.locate:
                self._arguments = {**self._arguments, **self._spec.locate(result)}
                self._target = self._check.target(self._arguments)
        except Exception as error:
            return self._publish(self._unreadable(error), started)
        try:
            reading = yield from self._poll(self._spec.wait, self._spec.hold)
        except BaseException:  # Cancelled while reading back: the caller never gets the result.
            self._publish(self._effect_unknown(), started)
            raise
        return self._publish(reading, started)

    def raised(self, error: BaseException) -> Steps[Verdict | None]:
        """The action did not return: its effect is unknown, unless the user has said otherwise."""
        if outcome_of(error) == "paused":
            note_pause()
            return None
        if outcome_of(error) == "ok":  # A hand-off, which is how the action returns.
            return (yield from self.returned())
        spec, started = self._spec, time.time_ns()
        reading = self._effect_unknown()
        # There is nothing to read without a result to locate, and no time to when the process ends.
        can_read = not (
            spec.locate or isinstance(error, KeyboardInterrupt | SystemExit | GeneratorExit)
        )
        try:
            if can_read and isinstance(error, spec.no_effect):
                reading = yield from self._look()
            elif can_read and spec.reconcile:
                # Whoever cancels a task is waiting for it, so that gets no patience.
                wait = spec.wait if isinstance(error, Exception) else 0
                seen = yield from self._poll(wait, spec.hold)
                reading = seen if seen.verdict.status == "observed" else self._effect_unknown(seen)
        finally:
            verdict = self._publish(reading, started)
        return verdict

    def _poll(self, wait: float, hold: float) -> Steps[Reading]:
        """Read until observed, blocked or out of time; then see that an observed state holds."""
        reading = yield from self._look_while(("needs_evidence", "not_observed"), wait)
        if hold and reading.verdict.status == "observed":
            reading = yield from self._look_while(("observed",), hold, reading)
        return reading

    def _look_while(
        self, statuses: tuple[str, ...], seconds: float, reading: Reading | None = None
    ) -> Steps[Reading]:
        deadline = time.monotonic() + seconds
        reading = reading or (yield from self._look())
        while reading.verdict.status in statuses and (left := deadline - time.monotonic()) > 0:
            yield Sleep(min(self._spec.interval, left))
            reading = yield from self._look()
        return reading

    def _look(self) -> Steps[Reading]:
        try:
            return self._judge((yield from self._read()))
        except Exception as error:
            return self._unreadable(error)

    def _read(self) -> Steps[Any]:
        outer = in_read.get()
        in_read.set(True)
        try:
            return (yield self._check.read(self._filling()))
        finally:
            in_read.set(outer)

    def _filling(self) -> Arguments:
        return {"correlation_id": self._correlation_id, **self._arguments}

    def _meets(self, state: object, before: object) -> bool:
        return self._check.meets(state, self._filling() | self._requested, before)

    def _baseline_of(self, value: Any) -> _Baseline:
        state, fingerprint = value, None
        if isinstance(value, Snapshot):
            state, fingerprint = value.state, value.fingerprint
            if doubt := self._doubt(value):
                raise UntrustedBaseline(doubt.reason)
        # A copy, because `read` may return the very object that the action changes.
        kept = copy_of(state)
        try:
            return _Baseline(kept, fingerprint, self._meets(state, kept))
        except Exception:
            return _Baseline(kept, fingerprint, None)

    def _judge(self, value: Any) -> Reading:
        given = isinstance(value, Snapshot)
        snapshot = self._dated(value) if given else self._snapshot_of(value)
        state, baseline = snapshot.state, self._baseline
        doubt = self._doubt(snapshot if given else replace(snapshot, state=_ANY_STATE))
        if doubt and given and is_blank(state):
            return Reading(replace(doubt, observed_state=state), snapshot, has_state=False)

        if self._baseline_error and self._check.needs_before:
            met = True  # For all we know. It goes unconfirmed below.
        else:
            met = self._meets(state, baseline and baseline.state)
        known = self._spec.knows(state)
        unchanged = (
            baseline is not None
            and baseline.met in (met, None)
            and (
                baseline.fingerprint == value.fingerprint if given else same(baseline.state, state)
            )
        )
        if doubt:
            verdict = replace(doubt, observed_state=state)
        # The expected state is this action's doing only if it is known not to have been there.
        elif unchanged or (known and met and baseline and baseline.met):
            verdict = self._verdict("snapshot_not_advanced", state, already_met=known and met)
        elif not known:
            verdict = self._verdict("unrecognized_observed_state", state)
        elif not met:
            verdict = self._verdict("expected_state_not_observed", state)
        elif self._baseline_error:
            snapshot = replace(snapshot, evidence_status="unconfirmed")
            verdict = self._verdict("snapshot_not_confirmed", state)
        else:
            verdict = self._verdict("expected_state_observed", state)
        return Reading(verdict, snapshot, error=self._baseline_error)

    def _doubt(self, snapshot: Snapshot) -> Verdict | None:
        """The verdict on a snapshot that does not count as evidence, whatever its state."""
        action = Action(
            correlation_id=self._correlation_id, target=self._target, expected_state=_ANY_STATE
        )
        shown = snapshot if is_blank(snapshot.state) else replace(snapshot, state=_ANY_STATE)
        found = assess(action, _CONTRACT, shown)
        if found.status == "observed":
            return None
        return self._verdict(found.reason, missing_fields=found.missing_fields)

    def _verdict(self, reason: str, state: object = None, **more: Any) -> Verdict:
        return Verdict(
            status=REASONS[reason].status,
            reason=reason,
            correlation_id=self._correlation_id,
            target=self._target,
            observed_state=state,
            check=self._spec.name,
            tool=current_tool_name(),
            **more,
        )

    def _snapshot_of(self, state: object) -> Snapshot:
        return Snapshot(
            observed_at=datetime.now(UTC),
            source=self._spec.source,
            correlation_id=self._correlation_id,
            target=self._target,
            state=state,
            evidence_status="observed",
            freshness="fresh",
            fingerprint=Reading.OF_STATE,
        )

    def _dated(self, snapshot: Snapshot) -> Snapshot:
        """A user's snapshot, marked stale if it was taken before the action began."""
        taken = snapshot.observed_at
        early = isinstance(taken, datetime) and self._began and taken.timestamp() < self._began
        return replace(snapshot, freshness="stale") if early and snapshot.freshness else snapshot

    def _unreadable(self, error: Exception) -> Reading:
        snapshot = replace(self._snapshot_of(None), evidence_status=None, fingerprint=None)
        verdict = self._doubt(snapshot)
        assert verdict
        return Reading(verdict, snapshot, has_state=False, error=error)

    def _effect_unknown(self, seen: Reading | None = None) -> Reading:
        verdict = self._verdict(_EFFECT_UNKNOWN, seen and seen.verdict.observed_state)
        unread = Snapshot(correlation_id=self._correlation_id, target=self._target)
        seen = seen or Reading(verdict, unread, has_state=False)
        return replace(
            seen, verdict=verdict, snapshot=replace(seen.snapshot, effect_status="unknown")
        )

    def _publish(self, reading: Reading, started: int) -> Verdict:
        had_baseline = self._baseline is not None
        publish(Conclusion(self._check, reading, self._arguments, had_baseline, started))
        return reading.verdict
