"""One observation: what is read before an action, and after each of the ways in which it ends."""

import os
import time
from collections.abc import Collection

from otel_agent_obs import _names
from otel_agent_obs._assessment.records import Verdict
from otel_agent_obs._assessment.sources import require_answers
from otel_agent_obs._assessment.states import State, incomparable
from otel_agent_obs._checks.judge import Judge, unreadable
from otel_agent_obs._checks.keeping import Keeper, with_key
from otel_agent_obs._checks.overlap import Presence
from otel_agent_obs._checks.publish import note_pause
from otel_agent_obs._checks.reads import read_state
from otel_agent_obs._checks.records import EFFECT_UNKNOWN, NO_ANSWER, OVERLAP, UNCONFIRMED, Reading
from otel_agent_obs._checks.spec import BoundCheck
from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._runtime.steps import Steps
from otel_agent_obs._scopes.outcomes import outcome_of

_DECLINED_BUT_CHANGED = "declined_but_changed"
_NO_RESULT = object()


class Observation:
    """Step through `before`, and run the action `with observation.presence`.

    Then step through `returned` or `raised`, or else call `abandon`.
    """

    def __init__(
        self, check: BoundCheck, arguments: Arguments, left_out: Collection[str] = ()
    ) -> None:
        self._check = check
        self._spec = check.spec
        self.judge = Judge(check, with_key(check, arguments), os.urandom(8).hex(), None, left_out)
        self.presence = Presence(check, self.judge.asked, self.judge.correlation_id)
        self._keeper = Keeper(self.judge, self.presence, left_out)
        self._bystander: State | Exception | None = None  # what `unchanged=` gave before

    def before(self) -> Steps[None]:
        judge = self.judge
        self.presence.join(judge.filling, judge.target)
        try:
            yield from self._read_before()
            yield from self._keeper.before_action()
        except BaseException:
            self.abandon()
            raise
        judge.began = time.time()

    def abandon(self) -> None:
        """The action never began."""
        self.presence.leave()
        self._keeper.abandon()

    def returned(self, result: object = _NO_RESULT) -> Steps[Verdict | None]:
        """None stands for a finding."""
        started, reading = time.time_ns(), Reading(EFFECT_UNKNOWN)
        try:
            if result is not _NO_RESULT and self._check.declines(result):
                reading = yield from self._after_declining()
            else:
                reading = yield from self._after_returning(result)
            yield from self._keeper.record(reading)
        finally:  # If cancelled while reading back, the caller never gets the result.
            verdict = self._conclude(reading, started)
        return verdict

    def raised(self, error: BaseException) -> Steps[Verdict | None]:
        """The action did not return: its effect is unknown, unless the user has said otherwise."""
        outcome = outcome_of(error)
        if outcome == "paused":
            self.abandon()
            note_pause()
            return None
        if outcome == "ok":  # A hand-off, which is how the action returns.
            return (yield from self.returned())
        started, reading = time.time_ns(), Reading(EFFECT_UNKNOWN)
        if self._spec.reconcile and not (self._spec.locate or self._says_nothing_was_done(error)):
            self._keeper.may_show_later("raised")
        try:
            # There is no time to read when the process ends.
            if not isinstance(error, KeyboardInterrupt | SystemExit | GeneratorExit):
                reading = yield from self._after_raising(error)
                yield from self._keeper.record(reading)
        finally:
            verdict = self._conclude(reading, started, error)
        return verdict

    def _conclude(
        self, reading: Reading, started: int, error: BaseException | None = None
    ) -> Verdict | None:
        self.presence.leave()
        reading = self._keeper.close(reading)
        return self.judge.conclude(reading, started, error)

    # --- The ways in which an action ends ---

    def _after_returning(self, result: object) -> Steps[Reading]:
        if locate := self._spec.locate:
            try:
                self.judge.add_arguments({**locate(None if result is _NO_RESULT else result)})
            except Exception as error:
                return unreadable(error)
        self._keeper.may_show_later("returned")
        return (yield from self._read_back(self._spec.wait, self._spec.hold))

    def _after_raising(self, error: BaseException) -> Steps[Reading]:
        spec = self._spec
        if isinstance(error, spec.declined_errors):
            return (yield from self._after_declining())
        if spec.locate:  # There is no result to say what to read.
            return Reading(EFFECT_UNKNOWN)
        if isinstance(error, spec.no_effect):
            return (yield from self._read_back(0, 0))
        if not spec.reconcile:
            return Reading(EFFECT_UNKNOWN)
        # Whoever cancels a task is waiting for it, so that gets no patience.
        seen = yield from self._read_back(spec.wait * isinstance(error, Exception), spec.hold)
        return seen if seen.status == "observed" else seen._replace(reason=EFFECT_UNKNOWN)

    def _says_nothing_was_done(self, error: BaseException) -> bool:
        return isinstance(error, (*self._spec.declined_errors, *self._spec.no_effect))

    def _after_declining(self) -> Steps[Reading]:
        """The tool says that it did nothing. A write may yet land, so the whole wait is spent."""
        reading = Reading(_names.DECLINED)  # With no baseline, it is taken at its word.
        if self._spec.baseline:
            reading = yield from self._look_for_change()
            reading = yield from self.judge.look_while(
                lambda seen: not seen.changed, self._spec.wait, self._look_for_change, reading
            )
        if reading.reason != _names.DECLINED:
            return reading
        return (yield from self._with_bystander(reading, _DECLINED_BUT_CHANGED))

    # --- Readings ---

    def _read_before(self) -> Steps[None]:
        judge, unchanged = self.judge, self._check.unchanged
        try:
            if self._spec.baseline:
                yield from judge.read_baseline()
            if unchanged:
                self._bystander, _ = yield from read_state(unchanged, judge.filling, first=True)
        except Exception as error:
            self._bystander = error

    def _read_back(self, wait: float, hold: float) -> Steps[Reading]:
        reading = yield from self.judge.poll(wait, hold, self._look)
        if self._bystander is None or reading.status not in ("observed", _names.CHANGED):
            return reading
        return (yield from self._with_bystander(reading, "unexpected_change"))

    def _look(self) -> Steps[Reading]:
        reading = yield from self.judge.look()
        if self.presence.others and reading.changed and self._is_contested(reading):
            return reading._replace(reason=OVERLAP, answer=NO_ANSWER)
        return reading

    def _is_contested(self, reading: Reading) -> bool:
        if reading.status == "blocked":
            return False
        state, baseline = reading.state, self.judge.baseline
        if self.presence.has_rival():
            return True
        if not (reading.status == "observed" and state and baseline):
            return False
        return self.presence.shares_proof(state, baseline.state)

    def _look_for_change(self) -> Steps[Reading]:
        reading = yield from self.judge.look(judging=False)
        if reading.changed is None:
            return reading
        if not reading.changed:
            return reading._replace(reason=_names.DECLINED, error=None)
        return reading._replace(reason=OVERLAP if self.presence.others else _DECLINED_BUT_CHANGED)

    def _with_bystander(self, reading: Reading, reason: str) -> Steps[Reading]:
        """The reading as it stands, unless what the action had to leave alone has changed."""
        was, unchanged = self._bystander, self._check.unchanged
        if was is None or unchanged is None:
            return reading
        try:
            if isinstance(was, Exception):
                raise was
            now, _ = yield from read_state(unchanged, self.judge.filling)
            require_answers(was.live, now.live)
            if (differs := now.differs_from(was)) is None:
                raise incomparable(now.unsound or was.unsound)
        except Exception as error:
            return reading._replace(reason=UNCONFIRMED, error=error)
        if not differs:
            return reading
        # What this call must leave alone may be just what another one, at the same time, is for.
        reason = OVERLAP if self.presence.had_company else reason
        return reading._replace(reason=reason, changed=True, collateral=(was, now))
