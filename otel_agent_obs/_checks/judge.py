"""Reads the state of one call, judges each reading against the baseline, and concludes."""

import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from datetime import datetime

from otel_agent_obs import _names
from otel_agent_obs._assessment.records import REASONS, Action, Contract, Finding, Snapshot, Verdict
from otel_agent_obs._assessment.rule import assess, is_blank
from otel_agent_obs._assessment.sources import require_answers
from otel_agent_obs._assessment.states import State, copy_of, incomparable
from otel_agent_obs._checks.concealing import concealed, concealed_target
from otel_agent_obs._checks.expectation import Answer, Asked, Baseline, Expectation
from otel_agent_obs._checks.publish import publish
from otel_agent_obs._checks.reads import read_state
from otel_agent_obs._checks.records import NO_ANSWER, OVERLAP, UNCONFIRMED, Conclusion, Reading
from otel_agent_obs._checks.spec import DEFAULT_INTERVAL, BoundCheck
from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._runtime.steps import Sleep, Steps
from otel_agent_obs._scopes.kinds import current_tool_name

# `assess` says only whether a snapshot counts as evidence, and is shown this in place of its state.
_ANY_STATE = "any"
_CONTRACT = Contract()
_UNREAD_FIELDS = ("state", "evidence_status", "fingerprint")
_NOT_YET = ("needs_evidence", "not_observed")
_SOUND = ("observed", _names.CHANGED)

Look = Callable[[], Steps[Reading]]


class UntrustedBaseline(Exception):
    """The snapshot from before the action would not have counted as evidence."""


class Judge:
    """It knows nothing of the action, so it can also finish what another process began."""

    def __init__(
        self,
        check: BoundCheck,
        arguments: Arguments,
        correlation_id: str,
        baseline: Baseline | None = None,
        left_out: Collection[str] = (),
    ) -> None:
        """`left_out` are the names of those arguments that are only defaults."""
        self.check = check
        self.arguments = arguments
        self.correlation_id = correlation_id
        self.baseline = baseline
        self.baseline_error: Exception | None = None
        self.began: float | None = None  # the action, in seconds since the epoch
        self.tool: str | None = None  # if not the one that is being called
        self.located: Arguments = {}
        self.target = check.target(arguments)
        self.filling = {"correlation_id": correlation_id, **arguments}
        try:
            self.asked = check.asked(self.filling, arguments, left_out)
        except Exception as error:  # An argument cannot be copied. The action must run even so.
            self.asked, self.baseline_error = Asked({}, self.filling), error

    def add_arguments(self, located: Arguments) -> None:
        self.located = located
        self.arguments = {**self.arguments, **located}
        self.filling = self.filling | located
        self.target = self.check.target(self.arguments)
        taken = {name: located[name] for name in self.check.expectation.names if name in located}
        self.asked = self.asked._replace(
            arguments=self.asked.arguments | taken, filling=self.asked.filling | located
        )

    # --- Reading ---

    def read_baseline(self) -> Steps[None]:
        check = self.check
        try:
            state, snapshot = yield from read_state(
                check.read, self.filling, first=True, for_predicate=check.has_predicate
            )
            if snapshot and (doubt := self._doubt(snapshot)):
                raise UntrustedBaseline(doubt.reason)
            before = copy_of(state.live) if check.needs_before else None
            fingerprint, mark = snapshot.fingerprint if snapshot else None, None
            try:
                mark = check.expectation.mark(state, self.asked, before)
            finally:  # Even without a mark, it shows whether a tool that declined did nothing.
                self.baseline = Baseline(mark, state, before, fingerprint)
        except Exception as error:
            self.baseline_error = self.baseline_error or error

    def poll(self, wait: float, hold: float, look: Look | None = None) -> Steps[Reading]:
        """Read until observed, blocked or out of time; then see that an observed state holds."""
        look = look or self.look
        reading = yield from look()
        if wait:
            reading = yield from self.look_while(_is_pending, wait, look, reading)
        if hold and reading.status in _SOUND:
            reading = yield from self.look_while(_is_sound, hold, look, reading, grow=False)
        return reading

    def look_while(
        self,
        goes_on: Callable[[Reading], bool],
        seconds: float,
        look: Look,
        reading: Reading,
        grow: bool = True,
    ) -> Steps[Reading]:
        deadline = time.monotonic() + seconds
        pauses = _pauses(self.check.spec.interval, seconds if grow else 0)
        while goes_on(reading) and (left := deadline - time.monotonic()) > 0:
            yield Sleep(min(next(pauses), left))
            reading = yield from look()
        return reading

    def look(self, judging: bool = True) -> Steps[Reading]:
        """Without `judging`, it finds only whether the state has changed."""
        check = self.check
        try:
            state, snapshot = yield from read_state(
                check.read, self.filling, for_predicate=judging and check.has_predicate
            )
            return self._judged(state, snapshot and self._dated(snapshot), judging)
        except Exception as error:
            return unreadable(error)

    # --- Judging ---

    def _judged(self, state: State, snapshot: Snapshot | None, judging: bool) -> Reading:
        taken, error = time.time(), self.baseline_error
        if snapshot and (doubt := self._doubt(snapshot)):
            shown = None if is_blank(snapshot.state) else state
            missing = doubt.missing_fields
            return Reading(doubt.reason, taken, shown, snapshot, NO_ANSWER, None, error, missing)
        changed, unsound = self._changed(state, snapshot)
        if not judging:
            was = self.baseline and self.baseline.state
            require_answers(state.live, was and was.live)
            error = incomparable(unsound) if unsound else error
            return Reading(UNCONFIRMED, taken, state, snapshot, NO_ANSWER, changed, error)

        expectation = self.check.expectation
        if error and expectation.needs_baseline:
            answer = Answer(met=True)  # For all we know. It goes unconfirmed below.
        else:
            answer = expectation.judge(state, self.asked, self.baseline)
        # Not one that compares with `before`, since `!=` finds any two NaNs or closures different.
        if answer.moved and not expectation.relative:
            changed, unsound = True, None
        reason, answer = self._reason(state, answer, changed, bool(unsound))
        if reason == UNCONFIRMED and unsound:
            error = incomparable(unsound)
        return Reading(reason, taken, state, snapshot, answer, changed, error)

    def _changed(self, state: State, snapshot: Snapshot | None) -> tuple[bool | None, type | None]:
        """Whether it differs from the baseline, or else the type that keeps us from knowing."""
        if not (self.baseline and (was := self.baseline.state)):
            return None, None
        if snapshot:
            return snapshot.fingerprint != self.baseline.fingerprint, None
        changed = state.differs_from(was)
        return changed, (state.unsound or was.unsound) if changed is None else None

    def _reason(
        self, state: State, answer: Answer, changed: bool | None, unsound: bool
    ) -> tuple[str, Answer]:
        known = self.check.spec.knows(state.live)
        # The expected state is this action's doing only if it is known not to have been there.
        if changed is False or (known and answer.already_met):
            already_met = known and answer.met and not self.baseline_error
            return "snapshot_not_advanced", answer._replace(already_met=already_met)
        if not known:
            return "unrecognized_observed_state", NO_ANSWER
        if unsound:
            return UNCONFIRMED, answer
        if not answer.met and answer.uncompared is None:
            return "expected_state_not_observed", answer
        if self.baseline_error:
            return UNCONFIRMED, answer
        return "expected_state_observed" if answer.met else _names.CHANGED, answer

    def _doubt(self, snapshot: Snapshot) -> Verdict | None:
        """The verdict on a snapshot that does not count as evidence, whatever its state."""
        action = Action(
            correlation_id=self.correlation_id, target=self.target, expected_state=_ANY_STATE
        )
        shown = snapshot if is_blank(snapshot.state) else replace(snapshot, state=_ANY_STATE)
        found = assess(action, _CONTRACT, shown)
        return None if found.status == "observed" else found

    def _dated(self, snapshot: Snapshot) -> Snapshot:
        """A user's snapshot, marked stale if it was taken before the action began."""
        taken = snapshot.observed_at
        early = isinstance(taken, datetime) and self.began and taken.timestamp() < self.began
        return replace(snapshot, freshness="stale") if early and snapshot.freshness else snapshot

    # --- Concluding ---

    def conclude(
        self, reading: Reading, started: int, raised: BaseException | None = None
    ) -> Verdict | None:
        """Make the outcome known. A finding gives no verdict."""
        outcome = self.outcome(reading)
        known = (self.check, reading, self.baseline, self.arguments, self.target)
        publish(Conclusion(outcome, *known, started, raised))
        return outcome if isinstance(outcome, Verdict) else None

    def outcome(self, reading: Reading) -> Verdict | Finding:
        reason, answer, state = reading.reason, reading.answer, reading.state
        name, tool = self.check.spec.name, self.tool or current_tool_name()
        if reason not in REASONS:
            return Finding(
                kind="declined" if reason == _names.DECLINED else "changed",
                correlation_id=self.correlation_id,
                check=name,
                tool=tool,
                uncompared=answer.uncompared or (),
            )
        mismatches = answer.mismatches
        if mismatches and state:
            states = [state, self.baseline and self.baseline.state]
            mismatches = concealed(answer, self.check, self.arguments, filter(None, states))
        target = self.target
        if isinstance(self.check.spec.expect, Expectation):
            target = concealed_target(self.check, self.arguments, target)
        return Verdict(
            status=REASONS[reason].status,
            reason=reason,
            correlation_id=self.correlation_id,
            target=target,
            missing_fields=reading.missing_fields,
            observed_state=state.live if state else reading.snapshot and reading.snapshot.state,
            already_met=answer.already_met and reason == "snapshot_not_advanced",
            check=name,
            tool=tool,
            mismatches=mismatches,
            final=reading.final is not False,
        )


def unreadable(error: Exception) -> Reading:
    reason = "snapshot_fields_missing"
    return Reading(reason, time.time(), error=error, missing_fields=_UNREAD_FIELDS)


def _is_pending(reading: Reading) -> bool:
    """No further reading can tell two overlapping actions apart."""
    return reading.status in _NOT_YET and reading.reason != OVERLAP


def _is_sound(reading: Reading) -> bool:
    return reading.status in _SOUND


def _pauses(interval: float, wait: float) -> Iterator[float]:
    """Quick at first, since most effects land soon, and then easy on the system that is read."""
    longest = max(interval, wait / 10) if interval == DEFAULT_INTERVAL else interval
    while True:
        yield interval
        interval = min(2 * interval, longest)
