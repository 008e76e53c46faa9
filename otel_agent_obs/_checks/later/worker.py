"""Looks again at the checks that are due, and makes known each verdict that becomes final."""

import asyncio
import contextvars
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from otel_agent_obs._assessment.records import Verdict
from otel_agent_obs._assessment.sources import Misuse
from otel_agent_obs._checks.gated import saved_key
from otel_agent_obs._checks.judge import Judge
from otel_agent_obs._checks.later.definitions import Definition
from otel_agent_obs._checks.later.neighbours import shares_proof
from otel_agent_obs._checks.later.registry import ADVICE, defined, is_ambiguous
from otel_agent_obs._checks.later.saved import BaselineUnread, Saved
from otel_agent_obs._checks.records import EFFECT_UNKNOWN, NO_ANSWER, OVERLAP, UNCONFIRMED, Reading
from otel_agent_obs._runtime.functions import is_async
from otel_agent_obs._runtime.steps import Steps, arun, run
from otel_agent_obs._scopes.outcomes import type_name
from otel_agent_obs._store import awaited
from otel_agent_obs._store.database import Database, Row
from otel_agent_obs._store.jobs import Job


class _NeverReturned(Exception):
    """Stands for what the action raised, or for the death of its process."""


class Worker:
    """`report` is told, in a sentence with no content, of each check that cannot be read."""

    def __init__(self, database: Database, report: Callable[[str], None]) -> None:
        self._database = database
        self._report = report
        self._has_deleted = False
        self.is_stopping = False  # Set it, and a round ends after the check that is in hand.
        # With a factory, it leaves the thread's own event loop alone. It starts only when used.
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)

    def round(self) -> Iterator[Verdict]:
        """Every round of one worker awaits on the same loop, to which a client may be tied."""
        for row, definition in run(self._due()):
            if self.is_stopping:
                break
            check = definition.check
            if check.can_await and not _is_in_a_loop():
                verdict = self._runner.run(arun(self._look(row, definition)))
            elif is_async(check.spec.read):
                self._report(f"{_named(row)} is async, and a loop is running: use arecheck.")
                continue
            else:
                verdict = run(self._look(row, definition))
            if verdict:
                yield verdict
        run(self._scrub())

    async def async_round(self) -> list[Verdict]:
        found = [await arun(self._look(*due)) for due in await arun(self._due())]
        await arun(self._scrub())
        return [verdict for verdict in found if verdict]

    def close(self) -> None:
        self._runner.close()

    def _due(self) -> Steps[list[tuple[Row, Definition]]]:
        known, problems = [], set()
        for row in (yield from self._start(awaited.due).outcome()):
            if row["stage"] == "proven":
                yield from self._finish(row, "proven", "observed").outcome()
            elif row["stage"] == "unread":
                yield from self._start(awaited.retire, row["id"]).outcome()
            elif definition := defined(row["definition"], self._database):
                known.append((row, definition))
            else:
                problems.add(_why_unknown(row))
        for problem in sorted(problems):
            self._report(problem)
        return known

    def _look(self, row: Row, definition: Definition) -> Steps[Verdict | None]:
        spec, started = definition.check.spec, time.time_ns()
        due = yield from self._start(awaited.take, row["id"], spec.hold).outcome()
        if due is None:
            return None
        try:
            saved = Saved.from_json(due.saved)
            judge = saved.judge(definition.check, row["id"])
        except Exception as error:
            self._report(f"{_named(row)} has a row that cannot be read: {type_name(error)}.")
            return None
        is_shared = partial(shares_proof, self._database, judge, peer=definition.peer)
        reading = yield from _read(judge, due, is_shared)
        if (fault := reading.error) and not isinstance(fault, BaselineUnread):
            why = fault if isinstance(fault, Misuse) else type_name(fault)
            self._report(f"{_named(row)} could not read or judge its state: {why}.")
        if not (due.is_last or reading.status == "observed"):
            return None
        outline = saved.outline().as_json() if _may_have_landed_unproven(reading) else None
        raised = None if due.stage == "returned" else _NeverReturned()
        if raised and reading.status != "observed":
            reading = reading._replace(reason=EFFECT_UNKNOWN)
        announce = partial(_announce, saved, judge, reading._replace(final=True), started, raised)
        finish = self._finish(row, due.stage, reading.status, outline)
        return (yield from _if_won(finish, announce))

    def _finish(self, row: Row, stage: str, status: str, outline: str | None = None) -> Job[bool]:
        self._has_deleted = True
        return self._start(awaited.finish, row["id"], row["call_id"], stage, status, outline)

    def _scrub(self) -> Steps[None]:
        if self._has_deleted:
            self._has_deleted = False
            yield from self._database.jobs.submit(self._database.dialect.scrub).outcome()

    def _start(self, change: Callable[..., Any], *args: Any) -> Job[Any]:
        return self._database.jobs.submit(partial(change, self._database, *args))


def _read(
    judge: Judge, due: awaited.Due, is_shared: Callable[[Reading], Steps[bool]]
) -> Steps[Reading]:
    spec = judge.check.spec
    # An action whose process died is as one that raised.
    if due.stage == "acting" and (spec.locate or not spec.reconcile):
        return Reading(EFFECT_UNKNOWN)
    outer = saved_key.get()
    saved_key.set(due.idempotency_key)
    try:
        reading = yield from judge.poll(0, spec.hold)
    finally:
        saved_key.set(outer)
    observed = reading.status == "observed"
    overlapped = due.overlapped or (observed and (yield from is_shared(reading)))
    if overlapped and (observed or reading.answer.moved):
        return reading._replace(reason=OVERLAP, answer=NO_ANSWER)
    return reading


def _may_have_landed_unproven(last: Reading) -> bool:
    return last.state is None or last.reason in (OVERLAP, UNCONFIRMED)


def _if_won(finish: Job[bool], announce: Callable[[], Verdict | None]) -> Steps[Verdict | None]:
    def announce_late(_: object) -> None:
        if not finish.cancelled() and not finish.exception() and finish.result():
            announce()

    try:
        won = yield from finish.outcome()
    except BaseException:  # The row may yet be removed, and then nobody else will give its verdict.
        finish.add_done_callback(announce_late)
        raise
    return announce() if won else None


def _announce(
    saved: Saved, judge: Judge, reading: Reading, started: int, raised: Exception | None
) -> Verdict | None:
    def conclude() -> Verdict | None:
        with saved.under_its_call():
            return judge.conclude(reading, started, raised)

    # In a context of its own: it is no verdict on the tool or the gate that called `recheck`.
    return contextvars.Context().run(conclude)


def _why_unknown(row: Row) -> str:
    if is_ambiguous(row["definition"]):
        return f"{_named(row)} is due, but has namesakes that it may be taken for: {ADVICE}."
    return (
        f"{_named(row)} is due, but this process has not defined it: "
        "import its module here, or leave it to a worker that does."
    )


def _named(row: Row) -> str:
    return f"The check {row['check_name']!r} of {row['tool']}"


def _is_in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
