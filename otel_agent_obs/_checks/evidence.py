"""`Evidence`: all that is known about one action, as plain data for `decide`."""

from datetime import datetime
from typing import Literal, NamedTuple

from otel_agent_obs._assessment.records import Snapshot
from otel_agent_obs._assessment.states import State
from otel_agent_obs._checks.expectation import Answer, Baseline, Mark


class Reading(NamedTuple):
    """One look at the state after the action."""

    taken: datetime
    state: State | None = None  # None if it could not be read or judged
    snapshot: Snapshot | None = None  # if `read` gave one
    changed: bool | None = None  # since the baseline; None if that is not known
    answer: Answer | None = None  # None if `expect` was not asked
    is_known: bool = True  # The state is among `known=`, or there is no such list.
    # None if `sure=` holds. Otherwise the fields that failed it, which may be none.
    unsure: tuple[str, ...] | None = None
    error: Exception | None = None  # why the state could not be read, judged or compared


class Unchanged(NamedTuple):
    """What `unchanged=` gave. The action had to leave it alone."""

    before: State | None = None
    after: State | None = None
    differs: bool = False
    error: Exception | None = None


class Overlap(NamedTuple):
    """What other calls were doing meanwhile."""

    same_state: bool = False  # Another call had the same state.
    rival: bool = False  # Another call's write could pass for this one's, or hide it.
    same_proof: bool = False  # The very change that meets this check may be another call's.
    same_reads: bool = False  # Another call had the same state, or the same `unchanged=`.


class Evidence(NamedTuple):
    correlation_id: str
    target: str
    since: datetime  # when the action ended, or began if it has not ended
    # "returned" includes an exception in `no_effect=`, and "raised" a cancellation while reading.
    ended: Literal["returned", "declined", "raised"] = "raised"
    baseline: Baseline | None = None
    baseline_error: Exception | None = None
    reading: Reading | None = None
    unchanged: Unchanged = Unchanged()
    overlap: Overlap = Overlap()
    is_awaited: bool = False  # The check is saved, and `recheck` will look again.

    @property
    def error(self) -> Exception | None:
        """What went wrong in one of the user's functions, if anything did."""
        if self.unchanged.error or self.reading is None:
            return self.unchanged.error
        return self.reading.error or self.baseline_error

    def with_mark(self, mark: Mark) -> "Evidence":
        """The same, judged by an earlier try's baseline if there is a `mark` of one."""
        if mark is None:
            return self
        baseline = (self.baseline or Baseline(None))._replace(mark=mark)
        return self._replace(baseline=baseline, baseline_error=None)
