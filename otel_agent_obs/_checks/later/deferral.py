"""An observation's row in the store: saved before the action, then handed over or removed."""

import time
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from otel_agent_obs._checks.gated import current_try
from otel_agent_obs._checks.judge import Judge
from otel_agent_obs._checks.keeping import Stage
from otel_agent_obs._checks.later.neighbours import shares_proof, subject_of
from otel_agent_obs._checks.later.saved import Saved, Unsavable
from otel_agent_obs._checks.records import EFFECT_UNKNOWN, NO_ANSWER, OVERLAP, Reading
from otel_agent_obs._runtime.steps import Steps
from otel_agent_obs._scopes.outcomes import type_name
from otel_agent_obs._store import awaited
from otel_agent_obs._store.dialects import StoreError, StoreUnavailable
from otel_agent_obs._store.jobs import Job, Lane

if TYPE_CHECKING:
    from otel_agent_obs._checks.later.definitions import Definition


class Deferral:
    """Whatever goes wrong here, the check goes on as it would without `within`."""

    def __init__(self, definition: "Definition", judge: Judge) -> None:
        self._definition = definition
        self._judge = judge
        self._database = database = definition.database
        self._try = this = current_try.get()
        if this and this.database.dialect.url != database.dialect.url:
            judge.check.warn("has another store than its gate", "recheck cannot settle its calls")
            this = None
        self._gated = this
        self._lane = this.lane if this else Lane(database.jobs)
        self._open: tuple[awaited.Awaited, Saved] | None = None
        self._last: Job[Any] | None = None
        self._overlapped = False

    @property
    def is_open(self) -> bool:
        return self._open is not None

    def save(self, left_out: Collection[str]) -> Steps[bool]:
        spec, job = self._judge.check.spec, None
        try:
            saved = Saved.of(self._judge, left_out)
            row = self._row(saved)
            seconds = max(self._definition.within, spec.wait + spec.hold)
            job = self._submit(awaited.save, row, seconds, saved.is_a_count, self._gated)
            self._overlapped = yield from job.outcome()
        except BaseException as error:
            self._last = None
            if job:
                self._lane.submit(partial(self._take_back, row, job), must=True)
            if not isinstance(error, Exception):
                raise
            self._warn(error)
            return False
        self._open = row, saved
        if self._gated:
            self._gated.has_saved_checks = True
        return True

    def look_around(self, reading: Reading) -> Steps[None]:
        """Before `close`: an effect that shows at once may be that of a call which is awaited."""
        if self._open and self._open[0].subject and reading.status == "observed":
            peer, keyless = self._definition.peer, not (self._try and self._try.asked_for_key)
            try:
                shared = shares_proof(self._database, self._judge, reading, peer, keyless)
                self._overlapped |= yield from shared
            except StoreError as error:
                self._judge.check.warn("could not look for other awaited calls", error)

    def close(self, reading: Reading, stage: Stage | None, ended: float, rivalled: bool) -> Reading:
        """Begin to record how the observation ended, and give the reading to make known.

        With no `stage`, there is nothing to wait for. The action `ended` at that monotonic time.
        """
        if self._open is None:
            return reading
        (row, saved), self._open = self._open, None
        if reading.status == "observed" and self._overlapped:
            reading = reading._replace(reason=OVERLAP, answer=NO_ANSWER)
        if reading.status == "observed" and self._gated:
            self._gated.may_be_proven |= stage == "raised"
            self._submit(awaited.prove, row, self._gated, must=True)
        elif reading.status != "observed" and stage:
            try:
                row = replace(row, saved=saved.after_action(self._judge).as_json())
                return self._hand_over(row, reading, stage, ended, rivalled)
            except Unsavable as error:
                self._warn(error)
                self._submit(awaited.drop, row, must=True)
        elif reading.reason == EFFECT_UNKNOWN and row.subject:
            outline, within = saved.outline().as_json(), self._definition.within
            self._submit(awaited.leave_unread, row, outline, within, must=True)
        else:
            self._submit(awaited.drop, row, must=True)
        return reading

    def abandon(self) -> None:
        if self._open:
            (row, _), self._open = self._open, None
            self._submit(awaited.drop, row, must=True)

    def recorded(self, closed: Reading, plain: Reading) -> Steps[Reading]:
        """Wait for `close`. An outage changes nothing: the row is there, and is tried again."""
        try:
            if self._last and (yield from self._last.outcome()) is False:
                return plain  # The action outlasted the deadline, and recheck has had its say.
        except StoreUnavailable as error:
            self._judge.check.warn("could not record its end yet, and will try again", error)
        except Exception as error:
            self._warn(error)
            return plain if closed.final is False else closed
        return closed

    def _hand_over(
        self, row: awaited.Awaited, reading: Reading, stage: Stage, ended: float, rivalled: bool
    ) -> Reading:
        left = max(0.0, self._definition.within - (time.monotonic() - ended))
        if self._gated:
            self._gated.may_be_proven = True
        self._submit(awaited.hand_over, row, stage, left, rivalled, self._gated, must=True)
        blocked = stage == "raised" or reading.reason == EFFECT_UNKNOWN
        reason = EFFECT_UNKNOWN if blocked else "awaiting_evidence"
        return reading._replace(reason=reason, final=False)

    def _row(self, saved: Saved) -> awaited.Awaited:
        definition, judge = self._definition, self._judge
        return awaited.Awaited(
            id=judge.correlation_id,
            check_name=judge.check.spec.name,
            tool=definition.tool,
            definition=definition.name,
            call_id=self._gated.call_id if self._gated else None,
            traceparent=saved.carrier.get("traceparent"),
            saved=saved.as_json(),
            subject=subject_of(judge, saved),
            idempotency_key=self._try.key if self._try else None,
        )

    def _submit(self, change: Callable[..., Any], *args: Any, must: bool = False) -> Job[Any]:
        self._last = self._lane.submit(partial(change, self._database, *args), must=must)
        return self._last

    def _take_back(self, row: awaited.Awaited, save: Job[Any]) -> None:
        """A row may be committed after its check has given up on it."""
        if save.may_have_committed():
            awaited.drop(self._database, row)

    def _warn(self, error: Exception) -> None:
        # Once for each cause, so that an outage does not hide an argument that can never be saved.
        why = error if isinstance(error, Unsavable | StoreError) else type_name(error)
        cause = "its store failed" if isinstance(error, StoreError) else str(why)
        self._judge.check.warn("was not saved, so its verdict is final at once", why, once=cause)
