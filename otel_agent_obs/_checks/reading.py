"""Calls a check's own functions for one call, and turns what they give into plain evidence."""

import collections
import contextlib
import functools
import io
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextvars import ContextVar
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, TypeVar

from otel_agent_obs._assessment.records import Snapshot
from otel_agent_obs._assessment.rule import is_blank
from otel_agent_obs._assessment.sources import (
    MAX_ITEMS,
    Misuse,
    listed,
    opener_of,
    position_kept,
    query_runner,
    require_answers,
    too_long,
)
from otel_agent_obs._assessment.states import ATOMS, ParsedText, State, copy_of, incomparable
from otel_agent_obs._checks.decide import doubt_about
from otel_agent_obs._checks.definition import Check
from otel_agent_obs._checks.evidence import Evidence, Reading, Unchanged
from otel_agent_obs._checks.expectation import KEY, Asked, Baseline, Expectation, Mark, NotCheckable
from otel_agent_obs._runtime.foreign import is_one_of
from otel_agent_obs._runtime.functions import is_async
from otel_agent_obs._runtime.signatures import Arguments, ByName, Filled
from otel_agent_obs._runtime.steps import Limited, NeedsLoop, Steps, run

T = TypeVar("T")
_Found = tuple[State, Snapshot | None]  # with the user's own snapshot, if `read` gave one

# True inside a check's `read`, whose look at a page must not disturb the agent's own.
in_read = ContextVar("agent_obs.in_read", default=False)
# Set where a plain `read` that hangs would hold up other calls: in the proxy and in `recheck`.
reads_on_threads = ContextVar("agent_obs.reads_on_threads", default=False)

_BOUND_TO_A_THREAD = {"ProgrammingError": ("sqlite3",)}


class UntrustedBaseline(Exception):
    """The snapshot from before the action would not have counted as evidence."""


class Reader:
    """Reads and judges one call's state. It needs no action, so `recheck` can use it too."""

    def __init__(
        self, check: Check, arguments: Arguments, left_out: Collection[str], correlation_id: str
    ) -> None:
        self.check = check
        self.arguments = arguments
        self.left_out = left_out  # the arguments that are only defaults
        self.correlation_id = correlation_id
        self.located: Arguments = {}
        self.began: float | None = None  # when the action did, in seconds since the epoch
        self.filling = {"correlation_id": correlation_id, **arguments}
        self.error: Exception | None = None  # why no reading of this call can earn a ✓
        self.asked = self._sure_asked = Asked({}, self.filling)  # for `expect` and for `sure`
        self._sure_mark: Mark = None
        try:
            self.asked = self._copies_for(check.expectation)
            if check.sure_expectation:
                self._sure_asked = self._copies_for(check.sure_expectation)
        except Exception as error:  # An argument cannot be copied. The action must run even so.
            self.error = error
        if check.needs_key and KEY not in arguments:
            self.error = Misuse("put a Gate with a store above it")
            check.warn("takes idempotency_key, and has none", self.error)

    def first_evidence(self) -> Evidence:
        """All that is known before anything is read."""
        target = self.check.target_of(self.arguments) or self.check.name
        return Evidence(self.correlation_id, target, datetime.now(UTC), baseline_error=self.error)

    def add_arguments(self, located: Arguments) -> None:
        """Take in what `locate` found."""
        self.located = located
        self.arguments = self.arguments | located
        self.filling = self.filling | located
        self.asked = _with_located(self.asked, self.check.expectation, located)
        if self.check.sure_expectation:
            self._sure_asked = _with_located(self._sure_asked, self.check.sure_expectation, located)

    def _copies_for(self, expectation: Expectation) -> Asked:
        """The call as an expectation sees it, with copies of what the action may well use up."""
        names, compared, arguments = expectation.names, expectation.compared, self.arguments
        if not (names or expectation.takes_all):
            return Asked({}, self.filling)
        given = self.check.input(arguments)
        if expectation.takes_all:
            names = compared = [n for n in given if n not in self.check.filled_read.names]
        containers = {
            n: copy_of(given[n]) for n in names if type(given.get(n)) in (dict, list, set)
        }
        taken = {
            name: copy_of(arguments[name]) if name in compared else arguments[name]
            for name in names
            if name in arguments and name not in containers
        } | containers
        passed = {n: taken[n] for n in names if n in taken and n not in self.left_out}
        return Asked(passed, self.filling | containers)

    # --- Before the action ---

    def baseline(self, evidence: Evidence) -> Steps[Evidence]:
        check, baseline, error = self.check, None, None
        try:
            state, snapshot = yield from self._limited(
                check.filled_read, self._state, first=True, for_predicate=check.has_predicate
            )
            if snapshot and (doubt := doubt_about(snapshot, evidence)):
                raise UntrustedBaseline(doubt)
            before = copy_of(state.live) if check.needs_before else None
            # Even without a mark, a baseline shows whether a tool that declined did nothing.
            baseline = Baseline(None, state, before, snapshot.fingerprint if snapshot else None)
            baseline = baseline._replace(mark=check.expectation.mark(state, self.asked, before))
            if check.sure_expectation:
                with contextlib.suppress(Exception):  # It will not hold, which is no alarm.
                    self._sure_mark = check.sure_expectation.mark(state, self._sure_asked, before)
        except NotCheckable:
            raise
        except Exception as caught:
            error = caught
        return evidence._replace(baseline=baseline, baseline_error=evidence.baseline_error or error)

    def unchanged_before(self) -> Steps[Unchanged]:
        assert self.check.filled_unchanged
        try:
            state, _ = yield from self._limited(
                self.check.filled_unchanged, self._state, first=True
            )
        except Exception as error:
            return Unchanged(error=error)
        return Unchanged(state)

    # --- After the action ---

    def unchanged_after(self, earlier: Unchanged) -> Steps[Unchanged]:
        if (was := earlier.before) is None or self.check.filled_unchanged is None:
            return earlier
        try:
            now, _ = yield from self._limited(self.check.filled_unchanged, self._state)
            require_answers(was.live, now.live)
            if (differs := now.differs_from(was)) is None:
                raise incomparable(now.unsound or was.unsound)
        except Exception as error:
            return Unchanged(was, error=error)
        return Unchanged(was, now, differs)

    def look(self, evidence: Evidence) -> Steps[Reading]:
        """After a tool has declined, this finds only whether the state has changed."""
        try:
            return (yield from self._limited(self.check.filled_read, self._look, evidence=evidence))
        except NotCheckable:
            raise
        except Exception as error:
            return Reading(datetime.now(UTC), error=error)

    def _look(self, read: Filled, evidence: Evidence) -> Steps[Reading]:
        for_predicate = self.check.has_predicate and evidence.ended != "declined"
        state, snapshot = yield from self._state(read, for_predicate=for_predicate)
        return self._judged(state, snapshot and self._dated(snapshot), evidence)

    def _judged(self, state: State, snapshot: Snapshot | None, evidence: Evidence) -> Reading:
        taken, baseline, expectation = datetime.now(UTC), evidence.baseline, self.check.expectation
        if snapshot and doubt_about(snapshot, evidence):
            return Reading(taken, None if is_blank(snapshot.state) else state, snapshot)
        changed, error = _changed(state, snapshot, baseline)
        if evidence.ended == "declined":
            require_answers(state.live, baseline and baseline.state and baseline.state.live)
            return Reading(taken, state, snapshot, changed, error=error)
        answer = unsure = None
        if not (evidence.baseline_error and expectation.needs_baseline):
            answer = expectation.judge(state, self.asked, baseline)
            # A new answer shows a change, unless it compares with `before`: NaN != NaN.
            # Parsed JSON has no NaN, and an edit to its layout alone shows in no other way.
            if answer.moved and (state.text is not None or not expectation.relative):
                changed, error = True, None
            if answer.met and self.check.sure is not True:
                unsure = self._unsure(state, baseline)
        is_known = self.check.knows(state.live)
        return Reading(taken, state, snapshot, changed, answer, is_known, unsure, error)

    def _unsure(self, state: State, baseline: Baseline | None) -> tuple[str, ...] | None:
        if (sure := self.check.sure_expectation) is None:
            return ()
        try:
            if isinstance(state.given, Iterator):  # `expect` has used it up, so `sure` gets a list.
                state = State(state.live)
            baseline = baseline and baseline._replace(mark=self._sure_mark)
            answer = sure.judge(state, self._sure_asked, baseline)
        except Exception as error:
            self.check.warn("is not sure, since sure= raised", type(error).__name__)
            return ()
        fields = (*(found.field for found in answer.mismatches), *(answer.uncompared or ()))
        return None if answer.met else fields

    def _dated(self, snapshot: Snapshot) -> Snapshot:
        """A user's snapshot, marked stale if it was taken before the action began."""
        taken = snapshot.observed_at
        early = isinstance(taken, datetime) and self.began and taken.timestamp() < self.began
        return replace(snapshot, freshness="stale") if early and snapshot.freshness else snapshot

    # --- Calling `read` ---

    def _limited(self, read: Filled, steps: Callable[..., Steps[T]], **how: Any) -> Steps[T]:
        """`steps(read, **how)`. A plain read is moved to a thread where it must not hang."""
        if not reads_on_threads.get() or is_async(read.fn) or isinstance(read.fn, ByName):
            return steps(read, **how)
        return _on_a_thread(functools.partial(steps, read, **how), self.check.read_timeout)

    def _state(
        self, read: Filled, first: bool = False, for_predicate: bool = False
    ) -> Steps[_Found]:
        call = functools.partial(read, self.filling)
        return _read_state(call, self.check.read_timeout, first, for_predicate)


def _on_a_thread(steps: Callable[[], Steps[T]], seconds: float) -> Steps[T]:
    """The thread judges the state too, since it may be the only one that can use a cursor."""
    from otel_agent_obs._runtime.timeouts import call_within  # Decorating needs no threads.

    outcome = yield from call_within(seconds, run, steps())
    if not outcome.done():
        raise TimeoutError
    # A read that needs the caller's loop or connection cannot be moved to another thread.
    error = outcome.exception()
    if isinstance(error, NeedsLoop) or is_one_of(type(error), _BOUND_TO_A_THREAD):
        return (yield from steps())
    return outcome.result()  # type: ignore[no-any-return]


def _with_located(asked: Asked, expectation: Expectation, located: Arguments) -> Asked:
    taken = {name: located[name] for name in expectation.names if name in located}
    return Asked(asked.arguments | taken, asked.filling | located)


def _changed(
    state: State, snapshot: Snapshot | None, baseline: Baseline | None
) -> tuple[bool | None, Exception | None]:
    """Whether the state differs from the baseline, or else why they cannot be compared."""
    if not (baseline and (was := baseline.state)):
        return None, None
    if snapshot:
        return snapshot.fingerprint != baseline.fingerprint, None
    changed = state.differs_from(was)
    return changed, incomparable(state.unsound or was.unsound) if changed is None else None


def _read_state(
    read: Callable[[], Any], seconds: float, first: bool, for_predicate: bool
) -> Steps[_Found]:
    """The state, and the user's own snapshot if that is what `read` gave.

    What can be read only once becomes a list. `read` is then called again: `for_predicate`, which
    gets an object that is unused, and for the `first` of two readings, to see that it can be.
    """
    outer = in_read.get()
    in_read.set(True)
    try:
        value = yield Limited(read(), seconds)
        cls: type = type(value)
        if cls in ATOMS or cls is dict or cls is list:
            return State(value), None
        if isinstance(value, ParsedText):
            state = State(value.value)
            state.text = value.text
            return state, None
        if isinstance(value, Snapshot):
            return State(value.state), value
        if run_query := query_runner(cls):
            state = State(run_query(value))
            state.given = value
            return state, None
        if opener_of(cls) or not isinstance(value, Iterator | AsyncIterator):
            return State(value), None
        state = State((yield from _drained(value, seconds)))
        if first or for_predicate:
            state.given = yield from _again(value, state.live, read, seconds, first)
        if state.given is not value and not for_predicate:
            _close(state.given)
        return state, None
    finally:
        in_read.set(outer)


def _again(
    used: Any, items: list[Any], read: Callable[[], Any], seconds: float, first: bool
) -> Steps[Any]:
    """An object that still holds the items."""
    again = yield Limited(read(), seconds)
    if again is not used:  # The first was made for us, so nobody else will close it.
        _close(used)
        return again
    if not items or (
        yield from _drained(again, seconds)
    ):  # One cursor, which `read` executes anew.
        return (yield Limited(read(), seconds))
    if first:
        raise Misuse(
            f"read gave the same {type(used).__name__} again, used up; "
            "have it make a new one each time, or return a list"
        )
    return iter(items)


def _drained(source: Any, seconds: float) -> Steps[list[Any]]:
    if not isinstance(source, Iterator):
        items: list[Any] = yield Limited(_alisted(source), seconds)
        return items
    with position_kept(source):
        return _with_column_names(listed(source), source)


async def _alisted(source: AsyncIterator[Any]) -> list[Any]:
    items = []
    async for item in source:
        items.append(item)
        if len(items) > MAX_ITEMS:
            raise too_long(source)
    return items


def _close(source: object) -> None:
    if isinstance(source, io.IOBase):
        source.close()


def _with_column_names(rows: list[Any], cursor: object) -> list[Any]:
    """A cursor's bare tuples as named ones, so that `adds` can find their fields."""
    if not (rows and type(rows[0]) is tuple and (columns := getattr(cursor, "description", None))):
        return rows
    return list(map(_row_type(tuple(column[0] for column in columns))._make, rows))


@functools.lru_cache(maxsize=256)
def _row_type(columns: tuple[str, ...]) -> Any:
    return collections.namedtuple("Row", columns, rename=True)
