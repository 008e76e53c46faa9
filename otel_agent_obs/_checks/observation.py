"""`Observation`: the layer that reads before and after an action, decides, and publishes."""

import os
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

from otel_agent_obs import _names
from otel_agent_obs._assessment.records import Verdict
from otel_agent_obs._checks.conclusion import Conclusion, outcome_from
from otel_agent_obs._checks.decide import OBSERVED, OVERLAP, Ruling, decide
from otel_agent_obs._checks.definition import DEFAULT_INTERVAL, Check
from otel_agent_obs._checks.evidence import Evidence, Reading, Unchanged
from otel_agent_obs._checks.expectation import KEY, NotCheckable
from otel_agent_obs._checks.journal import NO_JOURNAL, Journal, Stage, gated_call
from otel_agent_obs._checks.overlap import InFlight
from otel_agent_obs._checks.publish import note_pause, publish
from otel_agent_obs._checks.reading import Reader
from otel_agent_obs._runtime.steps import Sleep, Steps, not_awaitable
from otel_agent_obs._scopes.decorating import ignored_above
from otel_agent_obs._scopes.driver import NO_RESULT, Ending, Invocation, Layer, enclosing
from otel_agent_obs._scopes.kinds import current_tool_name
from otel_agent_obs._scopes.outcomes import Unconfirmed, asks_for_input, outcome_of, type_name

# What `within=` adds. It takes the gate's journal, and the ids of the checks on the same action.
SaveForLater = Callable[[Reader, Journal, list[str]], Journal]

_NO_TIME = (KeyboardInterrupt, SystemExit, GeneratorExit)  # After these, nothing may wait.
_NO_ALARM = ("observed", _names.CHANGED)


class Unverified(Unconfirmed):
    """The action returned, but its effect was not observed. Raised under `otherwise="raise"`.

    Example:
        >>> try:
        ...     with obs.check("door", read=lambda: "shut", expect="open", otherwise="raise"):
        ...         pass
        ... except obs.Unverified as error:
        ...     print(error.verdict.status)
        needs_evidence

    Args:
        verdict: What the check found. It is the exception's `verdict`, and its text.
    """

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict)
        self.verdict = verdict

    def __repr__(self) -> str:
        """Frameworks show this to the model, and a verdict's own has the whole state."""
        return f"{type(self).__name__}({str(self)!r})"


class Observation(Layer):
    reader: Reader
    evidence: Evidence
    verdict: Verdict | None = None  # None also after a finding

    def __init__(self, check: Check, later: SaveForLater | None = None) -> None:
        self.check = check
        self._later = later
        self._journal = NO_JOURNAL
        self._in_flight: InFlight | None = None
        self._unchanged = Unchanged()
        self._stage: Stage | None = None
        self._ruling: Ruling | None = None
        self._has_ended = False

    # --- Before the action ---

    def before(self, invocation: Invocation) -> Steps[None]:
        gate = gated_call()
        self.begin(invocation)
        check, reader = self.check, self.reader
        around = enclosing(Observation)
        part_of = [other._in_flight for other in around if other._in_flight]
        self._in_flight = InFlight(
            reader, self.evidence.target, gate.this_try if gate else None, part_of
        )
        try:
            if check.baseline:
                self.evidence = yield from reader.baseline(self.evidence)
            if check.unchanged:
                self._unchanged = yield from reader.unchanged_before()
            if gate:
                self._journal = gate.journal(reader, self.evidence)
            if self._later:
                ids = [other.reader.correlation_id for other in around]
                self._journal = self._later(reader, self._journal, ids)
            yield from self._journal.save(self.evidence)
        except NotCheckable:
            self.abandon()
        except BaseException:
            self.abandon()
            raise
        reader.began = time.time()

    def begin(self, invocation: Invocation) -> None:
        """All that `after` needs. `obs.observe` has no action, and does no more than this."""
        self._invocation, arguments = invocation, invocation.arguments
        if ignored := ignored_above(invocation):
            self.check = self.check.ignoring(frozenset(ignored))
        wants_key = KEY in self.check.takes and KEY not in arguments
        if wants_key and (gate := gated_call()) and gate.this_try:
            arguments = {**arguments, KEY: gate.this_try.key}
        self.reader = Reader(self.check, arguments, invocation.left_out, os.urandom(8).hex())
        self.evidence = self.reader.first_evidence()

    def abandon(self) -> None:
        if not self._has_ended:
            self._leave()
            self._journal.abandon()

    # --- After the action ---

    def after(self, ending: Ending) -> Steps[Any]:
        result, error = ending.result, ending.error
        outcome = None if error is None else outcome_of(error)
        if outcome == "ok":  # A hand-off is a way to return.
            yield from self._read_back(NO_RESULT, None)
        elif not ending.began:
            self.abandon()
        elif outcome == "paused" or asks_for_input(result):
            self.abandon()
            note_pause()
        else:
            yield from self._read_back(result, error)
            if error is None and self.verdict and self.verdict.status != "observed":
                return (yield from self._otherwise(result, self.verdict))
        return result

    def _otherwise(self, result: Any, verdict: Verdict) -> Steps[Any]:
        otherwise = self.check.otherwise
        if callable(otherwise):
            given = otherwise(result, verdict)
            return result if given is result else (yield from self._invocation.answer(given))
        if otherwise == "raise":
            raise Unverified(verdict)
        return result

    def _read_back(self, result: Any, error: BaseException | None) -> Steps[None]:
        if self._has_ended:
            return
        started, is_checkable = time.time_ns(), True
        self.learn(since=datetime.now(UTC), ended="returned" if error is None else "raised")
        try:
            yield from (
                self._after_returning(result) if error is None else self._after_raising(error)
            )
            if self.ruling.reason == OBSERVED:
                yield from self._journal.look_around(self.evidence)
            self._close_journal()
            if not isinstance(error, _NO_TIME):
                yield from self._journal.confirm()
        except NotCheckable:
            is_checkable = False
            self.abandon()
        except BaseException:
            if not self._has_ended:  # Cancelled while reading, so the caller never gets the result.
                self.learn(ended="raised", reading=None)
            raise
        finally:
            if is_checkable:
                self._close_journal()
                if self._journal.is_awaited:
                    self.learn(is_awaited=True)
                self.conclude(started, error, current_tool_name())

    def _after_returning(self, result: Any) -> Steps[None]:
        check = self.check
        if result is not NO_RESULT and self._says_no(check.declined_result, result):
            return (yield from self._after_declining())
        if check.locate:
            try:
                self.reader.add_arguments({**check.locate(None if result is NO_RESULT else result)})
            except NotCheckable:
                raise
            except Exception as error:
                return self.learn(reading=Reading(datetime.now(UTC), error=error))
            self.learn(target=self.reader.first_evidence().target)
        self._allow_proof("returned")
        return (yield from self.poll(check.wait, check.hold))

    def _after_raising(self, error: BaseException) -> Steps[None]:
        check = self.check
        declined = isinstance(error, check.declined_errors) or self._says_no(
            check.is_refusal, error
        )
        no_effect = isinstance(error, check.no_effect)
        if check.reconcile and not (check.locate or declined or no_effect):
            self._allow_proof("raised")
        if isinstance(error, _NO_TIME):
            return
        if declined:
            yield from self._after_declining()
        elif check.locate and not check.baseline:
            return  # There is no result to say what to read.
        elif no_effect:
            self.learn(ended="returned")
            yield from self.poll(0, 0)
        elif check.reconcile:
            # Poll as if it had returned, since after "raised" any reading but a ✓ ends the wait.
            self.learn(ended="returned")
            # Whoever cancels a task is waiting for it, so a cancellation gets a single reading.
            yield from self.poll(check.wait if isinstance(error, Exception) else 0, check.hold)
            self.learn(ended="raised")

    def _after_declining(self) -> Steps[None]:
        """The tool says that it did nothing. A write may yet land, so the whole wait is spent."""
        self.learn(ended="declined")
        if self.check.baseline:
            yield from self._look()
            yield from self._look_while(self._has_not_changed, self.check.wait, grow=True)
        if self.ruling.reason == _names.DECLINED:
            yield from self._look_at_unchanged()

    def _allow_proof(self, stage: Stage) -> None:
        """A reading can still prove the action. A repeat is judged by its first try's baseline."""
        self._stage = stage
        self.evidence = self.evidence.with_mark(self._journal.first_mark())

    def _says_no(self, rule: Callable[[Any], object] | None, ending: object) -> bool:
        try:
            return rule is not None and bool(not_awaitable(rule(ending)))
        except Exception as error:
            self.check.warn("judged a result as usual, since declined= raised", type_name(error))
            return False

    # --- Reading ---

    def poll(self, wait: float, hold: float) -> Steps[None]:
        """Read until observed, blocked or out of time. Then see that an observed state holds."""
        yield from self._look()
        if wait:
            yield from self._look_while(self._may_yet_be_observed, wait, grow=True)
        if hold:
            yield from self._look_while(lambda: self.ruling.status in _NO_ALARM, hold, grow=False)
        if self.ruling.status in _NO_ALARM:
            yield from self._look_at_unchanged()

    def _look_while(
        self, goes_on: Callable[[], bool], seconds: float, *, grow: bool
    ) -> Steps[None]:
        deadline = time.monotonic() + seconds
        pauses = _pauses(self.check.interval, seconds if grow else 0)
        while goes_on() and (left := deadline - time.monotonic()) > 0:
            yield Sleep(min(next(pauses), left))
            yield from self._look()

    def _look(self) -> Steps[None]:
        evidence = self.evidence
        reading = yield from self.reader.look(evidence)
        overlap = (
            self._in_flight.overlap(evidence, reading) if self._in_flight else evidence.overlap
        )
        self.learn(reading=reading, overlap=overlap)

    def _look_at_unchanged(self) -> Steps[None]:
        if self.check.unchanged and self._in_flight:
            unchanged = yield from self.reader.unchanged_after(self._unchanged)
            same_reads = self._in_flight.overlap(self.evidence, None).same_reads
            overlap = self.evidence.overlap._replace(same_reads=same_reads)
            self.learn(unchanged=unchanged, overlap=overlap)

    def _has_not_changed(self) -> bool:
        return not (self.evidence.reading and self.evidence.reading.changed)

    def _may_yet_be_observed(self) -> bool:
        evidence, ruling = self.evidence, self.ruling
        assert evidence.reading
        answer = evidence.reading.answer
        if ruling.reason == OVERLAP or (answer and (answer.already_met or answer.failure)):
            return False
        if ruling.status == "needs_evidence":
            return not evidence.baseline_error
        # A wrong state is watched even without a baseline, or a slow write would be called wrong.
        is_unsure = evidence.reading.unsure is not None and self.check.sure is not False
        return ruling.status == "not_observed" or (ruling.status == _names.CHANGED and is_unsure)

    # --- Deciding ---

    def learn(self, **facts: Any) -> None:
        self.evidence, self._ruling = self.evidence._replace(**facts), None

    @property
    def ruling(self) -> Ruling:
        if self._ruling is None:
            self._ruling = decide(self.check, self.evidence)
        return self._ruling

    def _close_journal(self) -> None:
        if self._has_ended:
            return
        if self._journal.shares_proof:
            self.learn(overlap=self.evidence.overlap._replace(same_proof=True))
        if self._in_flight and self._later and self.ruling.reason != OBSERVED:
            # A rival that began since the last reading can spoil a later one.
            latest = self._in_flight.overlap(self.evidence, None)
            self.learn(overlap=latest._replace(same_proof=self.evidence.overlap.same_proof))
        self._leave()
        self._journal.close(self.evidence, self.ruling, self._stage)

    def _leave(self) -> None:
        self._has_ended = True
        if self._in_flight:
            self._in_flight.leave()

    def conclude(
        self, started: int, raised: BaseException | None, tool: str | None, is_later: bool = False
    ) -> Verdict | None:
        """Make the outcome known."""
        facts = self.check, self.reader.arguments, self.evidence, self.ruling
        outcome = outcome_from(*facts, tool)
        publish(Conclusion(outcome, *facts, started, raised, is_later))
        self.verdict = outcome if isinstance(outcome, Verdict) else None
        return self.verdict


def _pauses(interval: float, wait: float) -> Iterator[float]:
    """Quick at first, since most effects land soon, and then easy on the system that is read."""
    longest = max(interval, wait / 10) if interval == DEFAULT_INTERVAL else interval
    while True:
        yield interval
        interval = min(2 * interval, longest)
