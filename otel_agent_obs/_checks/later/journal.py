"""The journal of a check with `within=`: a row that is saved, and then handed over or removed."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from otel_agent_obs import _names
from otel_agent_obs._checks.decide import EFFECT_UNKNOWN, OBSERVED, OVERLAP, Ruling
from otel_agent_obs._checks.definition import Check
from otel_agent_obs._checks.evidence import Evidence
from otel_agent_obs._checks.expectation import Mark
from otel_agent_obs._checks.journal import Journal, Stage
from otel_agent_obs._checks.later.overlap import shares_proof, subject_of
from otel_agent_obs._checks.later.registry import LaterCheck
from otel_agent_obs._checks.later.saved import Saved, Unsavable
from otel_agent_obs._checks.observation import SaveForLater
from otel_agent_obs._checks.reading import Reader
from otel_agent_obs._runtime.steps import Steps
from otel_agent_obs._scopes.context import current_run
from otel_agent_obs._scopes.decorating import Callee
from otel_agent_obs._scopes.outcomes import type_name
from otel_agent_obs._store import awaited
from otel_agent_obs._store.dialects import StoreError, StoreUnavailable
from otel_agent_obs._store.jobs import Job, Lane
from otel_agent_obs._store.store import Store


def saving_for_later(
    check: Check, callee: Callee, within: float | None, store: Store | None, beside: Iterable[Check]
) -> SaveForLater:
    return partial(LaterJournal, LaterCheck(check, callee.lasting_name, within, store, beside))


class LaterJournal(Journal):
    """If the check cannot be saved, it goes on with the gate's journal alone."""

    def __init__(
        self, later: LaterCheck, reader: Reader, gates: Journal, part_of: list[str]
    ) -> None:
        self._later = later
        self._reader = reader
        self._gates = gates
        self._part_of = part_of
        self._database = database = later.database
        self.this_try = gated = gates.this_try
        if gated and gated.database.dialect.url != database.dialect.url:
            reader.check.warn("has another store than its gate", "recheck cannot settle its calls")
            gated = None
        self._gated = gated  # the try, if its row can share a transaction with ours
        self._lane = gated.lane if gated else Lane(database.jobs)
        self._open: tuple[awaited.Awaited, Saved] | None = None
        self._closing: Job[Any] | None = None

    def save(self, evidence: Evidence) -> Steps[None]:
        check, job = self._reader.check, None
        try:
            # If the process dies, nobody will know whether the call sent the first try's key.
            as_a_repeat = evidence.with_mark(self.first_mark(assuming_key=True))
            saved = Saved.of(self._reader, as_a_repeat, self._part_of)
            row = self._row(saved, evidence)
            seconds = max(self._later.within, check.wait + check.hold)
            job = self._submit(awaited.save, row, seconds, saved.is_a_count, self._gated)
            self.shares_proof = yield from job.outcome()
        except BaseException as error:
            if job:
                self._lane.submit(partial(self._take_back, row, job), must=True)
            if not isinstance(error, Exception):
                raise
            self._warn(error)
            yield from self._gates.save(evidence)
            return
        self._open = row, saved
        if self._gated:
            self._gated.has_saved_checks = True

    def first_mark(self, *, assuming_key: bool = False) -> Mark:
        return self._gates.first_mark(assuming_key=assuming_key)

    def look_around(self, evidence: Evidence) -> Steps[None]:
        """An effect that shows at once may be that of an earlier call which is still awaited."""
        if self._open and self._open[0].subject:
            keyless = not (self.this_try and self.this_try.asked_for_key)
            try:
                self.shares_proof |= yield from shares_proof(
                    self._database, self._reader, evidence, self._later.peer, keyless
                )
            except StoreError as error:
                self._reader.check.warn("could not look for other awaited calls", error)

    def close(self, evidence: Evidence, ruling: Ruling, stage: Stage | None) -> None:
        if self._open is None:
            self._gates.close(evidence, ruling, stage)
            return
        (row, saved), self._open = self._open, None
        if ruling.reason == OBSERVED and self._gated:
            self._gated.may_be_proven |= stage == "raised"
            self._close_with(awaited.prove, row, self._gated)
        elif ruling.reason != OBSERVED and stage:
            self._hand_over(row, saved, evidence, ruling, stage)
        elif ruling.reason == EFFECT_UNKNOWN and row.subject:
            outline = saved.outline().as_json()
            self._close_with(awaited.leave_unread, row, outline, self._later.within)
        else:
            self._close_with(awaited.drop, row)

    def confirm(self) -> Steps[None]:
        """An outage changes nothing: the row is there, and the write is tried again."""
        try:
            if self._closing and (yield from self._closing.outcome()) is False:
                self.is_awaited = False  # The action outlasted the deadline, and recheck gave up.
        except StoreUnavailable as error:
            self._reader.check.warn("could not record its end yet, and will try again", error)
        except Exception as error:
            self._warn(error)
            self.is_awaited = False

    def abandon(self) -> None:
        if self._open:
            (row, _), self._open = self._open, None
            self._close_with(awaited.drop, row)
        self._gates.abandon()

    def _hand_over(
        self, row: awaited.Awaited, saved: Saved, evidence: Evidence, ruling: Ruling, stage: Stage
    ) -> None:
        try:
            row = replace(row, saved=saved.after_action(self._reader, evidence).as_json())
        except Unsavable as error:
            self._warn(error)
            self._close_with(awaited.drop, row)
            return
        left = max(0.0, self._later.within - (time.time() - evidence.since.timestamp()))
        rivalled = ruling.reason == OVERLAP or evidence.overlap.rival
        if self._gated:
            self._gated.may_be_proven = True
        self._close_with(awaited.hand_over, row, stage, left, rivalled, self._gated)
        self.is_awaited = True

    def _row(self, saved: Saved, evidence: Evidence) -> awaited.Awaited:
        check, run = self._reader.check, current_run()
        return awaited.Awaited(
            id=evidence.correlation_id,
            check_name=check.name,
            tool=self._later.tool,
            definition=self._later.name,
            call_id=self._gated.entry.id if self._gated else None,
            traceparent=saved.carrier.get("traceparent"),
            conversation_id=run.ids.get(_names.CONVERSATION_ID) if run else None,
            saved=saved.as_json(),
            subject=subject_of(check, evidence.target, saved),
            idempotency_key=self.this_try.key if self.this_try else None,
        )

    def _submit(self, change: Callable[..., Any], *args: Any, must: bool = False) -> Job[Any]:
        return self._lane.submit(partial(change, self._database, *args), must=must)

    def _close_with(self, change: Callable[..., Any], *args: Any) -> None:
        self._closing = self._submit(change, *args, must=True)

    def _take_back(self, row: awaited.Awaited, save: Job[Any]) -> None:
        """A row may be committed after its check has given up on it."""
        if save.may_have_committed():
            awaited.drop(self._database, row)

    def _warn(self, error: Exception) -> None:
        # Once for each cause, so that an outage does not hide an argument that can never be saved.
        why = error if isinstance(error, Unsavable | StoreError) else type_name(error)
        cause = "its store failed" if isinstance(error, StoreError) else str(why)
        self._reader.check.warn("was not saved, so its verdict is final at once", why, cause)
