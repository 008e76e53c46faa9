"""`recheck` and `arecheck`: look again at the checks that are due, and finish their verdicts."""

import asyncio
import contextlib
import contextvars
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

from otel_agent_obs._assessment.records import Verdict
from otel_agent_obs._assessment.sources import Misuse
from otel_agent_obs._checks.decide import OBSERVED, OVERLAP, UNCONFIRMED
from otel_agent_obs._checks.evidence import Overlap
from otel_agent_obs._checks.journal import saved_key
from otel_agent_obs._checks.later.overlap import shares_proof
from otel_agent_obs._checks.later.registry import ADVICE, LaterCheck, defined, is_ambiguous
from otel_agent_obs._checks.later.saved import BaselineUnread, Saved
from otel_agent_obs._checks.observation import Observation
from otel_agent_obs._checks.reading import reads_on_threads
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.functions import is_async
from otel_agent_obs._runtime.steps import Steps, arun, run
from otel_agent_obs._scopes.outcomes import type_name
from otel_agent_obs._store import awaited
from otel_agent_obs._store.database import Database
from otel_agent_obs._store.jobs import Job
from otel_agent_obs._store.store import Store
from otel_agent_obs._store.transaction import Row


def recheck(store: Store) -> list[Verdict]:
    """Read again each check with `within=` that is due, and return the verdicts that became final.

    A verdict is final when it is observed, or at its deadline. It becomes a span under the first
    call, and may settle that call's gate. Call this every few seconds, in any number of processes
    that have defined the checks. One that is not defined here, or whose `read` raises, is logged
    and holds up no other. A plain `read` runs on another thread, so that it can be given up after
    the check's `read_timeout`. An async `read` runs on an event loop of this call's own.

    Example:
        >>> import time
        >>> store, payouts = obs.Store("agent.db"), {}
        >>> @obs.check("paid", read=lambda id: payouts.get(id), expect=True, within=60, store=store)
        ... def pay(id):
        ...     return "accepted"
        >>> pay("P-1")
        'accepted'
        >>> payouts["P-1"] = True
        >>> time.sleep(1.1)
        >>> [verdict.status for verdict in obs.recheck(store)]
        ['observed']

    Args:
        store: The store that the checks were given.

    Raises:
        TypeError: It is not a `Store`.
        RuntimeError: The store failed. What was not finished stays due.
    """
    with closing(_rechecker(store)) as rechecker:
        return list(rechecker.round())


async def arecheck(store: Store) -> list[Verdict]:
    """`recheck` for async code. An async `read` runs on the present event loop.

    Example:
        >>> import asyncio
        >>> asyncio.run(obs.arecheck(obs.Store("agent.db")))
        []

    Args:
        store: The store that the checks were given.

    Raises:
        TypeError: It is not a `Store`.
        RuntimeError: The store failed. What was not finished stays due.
    """
    return await _rechecker(store).async_round()


def _rechecker(store: Store) -> "Rechecker":
    if not isinstance(store, Store):
        raise TypeError("recheck takes an obs.Store: obs.recheck(obs.Store('agent.db'))")
    return Rechecker(store._database, partial(faults.warn_once, "%s"))


class _NeverReturned(Exception):
    """Stands for what the action raised, or for the death of its process."""


class _Stopped(BaseException):
    """Ends the wait for a read."""


class Rechecker:
    """`report` is told, in a sentence with no content, of each check that cannot be read."""

    def __init__(self, database: Database, report: Callable[[str], None]) -> None:
        self._database = database
        self._report = report
        self._has_deleted = False
        self.is_stopping = self._is_reading = False
        # With a factory, the runner leaves the thread's own event loop alone.
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)

    def round(self) -> Iterator[Verdict]:
        """Every round awaits on the same event loop, since a client may be tied to one."""
        for row, later in run(self._due()):
            if self.is_stopping:
                break
            with contextlib.suppress(_Stopped):
                if verdict := self._run_look(row, later):
                    yield verdict
        run(self._scrub())

    async def async_round(self) -> list[Verdict]:
        found = [await arun(self._look(*due)) for due in await arun(self._due())]
        await arun(self._scrub())
        return [verdict for verdict in found if verdict]

    def close(self) -> None:
        self._runner.close()

    def stop(self) -> None:
        """For a signal handler. A read is given up, and stays due. Other work is finished."""
        self.is_stopping = True
        if self._is_reading:
            self._is_reading = False
            raise _Stopped

    def _run_look(self, row: Row, later: LaterCheck) -> Verdict | None:
        if later.check.can_await and not _is_in_a_loop():
            return self._runner.run(arun(self._look(row, later)))
        if is_async(later.check.read):
            self._report(f"{_named(row)} is async, and a loop is running: use arecheck.")
            return None
        return run(self._look(row, later))

    def _due(self) -> Steps[list[tuple[Row, LaterCheck]]]:
        known, problems = [], set()
        for row in (yield from self._start(awaited.due).outcome()):
            if row["stage"] == "proven":
                yield from self._finish(row, "proven", "observed").outcome()
            elif row["stage"] == "unread":
                yield from self._start(awaited.retire, row["id"]).outcome()
            elif later := defined(row["definition"], self._database):
                known.append((row, later))
            else:
                problems.add(_why_unknown(row))
        for problem in sorted(problems):
            self._report(problem)
        return known

    def _look(self, row: Row, later: LaterCheck) -> Steps[Verdict | None]:
        check, started = later.check, time.time_ns()
        due = yield from self._start(awaited.take, row["id"], check.hold).outcome()
        if due is None:
            return None
        try:
            saved = Saved.from_json(due.saved)
            observation = Observation(check)
            observation.reader = saved.reader(check, row["id"])
            observation.evidence = saved.evidence(observation.reader)
        except Exception as error:
            self._report(f"{_named(row)} has a row that cannot be read: {type_name(error)}.")
            return None
        # An action whose process died is like one that raised.
        if due.stage != "acting" or (check.reconcile and not check.locate):
            yield from self._read(observation, due, later)
        if (fault := observation.evidence.error) and not isinstance(fault, BaselineUnread):
            why = fault if isinstance(fault, Misuse) else type_name(fault)
            self._report(f"{_named(row)} could not read or judge its state: {why}.")
        if not (due.is_last or observation.ruling.reason == OBSERVED):
            return None
        outline = saved.outline().as_json() if _may_have_landed_unproven(observation) else None
        raised = None if due.stage == "returned" else _NeverReturned()
        if raised:
            observation.learn(ended="raised")
        finish = self._finish(row, due.stage, observation.ruling.status, outline)
        return (yield from _if_won(finish, partial(_announce, saved, observation, started, raised)))

    def _read(self, observation: Observation, due: awaited.Due, later: LaterCheck) -> Steps[None]:
        observation.learn(ended="returned")
        outer = saved_key.get(), reads_on_threads.get()
        saved_key.set(due.idempotency_key)
        reads_on_threads.set(True)
        try:
            self._is_reading = True
            yield from observation.poll(0, later.check.hold)
        finally:
            self._is_reading = False
            saved_key.set(outer[0])
            reads_on_threads.set(outer[1])
        evidence, is_shared = observation.evidence, due.overlapped
        if observation.ruling.reason == OBSERVED and not is_shared:
            is_shared = yield from shares_proof(
                self._database, observation.reader, evidence, later.peer
            )
        if is_shared:
            observation.learn(overlap=Overlap(same_state=True, rival=True, same_proof=True))

    def _finish(self, row: Row, stage: str, status: str, outline: str | None = None) -> Job[bool]:
        self._has_deleted = True
        return self._start(awaited.finish, row["id"], row["call_id"], stage, status, outline)

    def _scrub(self) -> Steps[None]:
        if self._has_deleted:
            self._has_deleted = False
            yield from self._database.jobs.submit(self._database.dialect.scrub).outcome()

    def _start(self, change: Callable[..., Any], *args: Any) -> Job[Any]:
        return self._database.jobs.submit(partial(change, self._database, *args))


def _may_have_landed_unproven(last: Observation) -> bool:
    reading = last.evidence.reading
    return not (reading and reading.state) or last.ruling.reason in (OVERLAP, UNCONFIRMED)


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
    saved: Saved, observation: Observation, started: int, raised: Exception | None
) -> Verdict | None:
    def conclude() -> Verdict | None:
        with saved.under_its_call():
            return observation.conclude(started, raised, saved.tool, is_later=True)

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
