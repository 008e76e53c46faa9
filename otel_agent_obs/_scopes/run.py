"""What one run of an agent remembers: its ids, its tool calls and its verdicts."""

import itertools
from collections import OrderedDict, deque
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from weakref import ref

from otel_agent_obs._assessment.records import Verdict, is_label
from otel_agent_obs._scopes.outcomes import Outcome

_MAX_REMEMBERED = 10_000  # verdicts, tool calls and distinct calls, each in one run
_MAX_STATES = 32  # A state may be a whole page or table, so only the newest verdicts keep theirs.


@dataclass(slots=True)
class ToolRecord:
    """One tool call. It is kept whether or not its span is sampled."""

    tool: str
    outcome: Outcome | None = None  # None while it runs
    verdicts: tuple[Verdict, ...] = ()
    declined: bool = False  # It said that it did nothing, and a check found no sign that it had.

    def add(self, verdict: Verdict) -> None:
        self.verdicts = (*self.verdicts[-_MAX_REMEMBERED:], _without_large_state(verdict))


class Run:
    """One invocation of an agent. It lives in OpenTelemetry's context, and travels with it.

    What a sub-agent's run records, the runs above it record too.
    """

    def __init__(self, ids: Mapping[str, str], parent: "Run | None" = None) -> None:
        self.ids = ids  # by attribute key
        # Weak, or an agent that starts its successor in a new task would hold every run so far.
        self._above: list[ref[Run]] = (
            [r for r in (*parent._above, ref(parent)) if r()] if parent else []
        )
        self.calls: deque[ToolRecord] = deque(maxlen=_MAX_REMEMBERED)
        self.verdicts: deque[Verdict] = deque(maxlen=_MAX_REMEMBERED)
        self._attempts: OrderedDict[Hashable, Iterator[int]] = OrderedDict()

    def attempt(self, call: Hashable) -> int:
        """How many times this call has been made, this time included."""
        count = next(self._attempts.setdefault(call, itertools.count(1)))  # atomic, with no lock
        if len(self._attempts) > _MAX_REMEMBERED:
            self._attempts.popitem(last=False)
        return count

    def add_call(self, call: ToolRecord) -> None:
        for run in self._lineage():
            run.calls.append(call)

    def add_verdict(self, verdict: Verdict) -> None:
        for run in self._lineage():
            run.verdicts.append(verdict)
            if len(run.verdicts) > _MAX_STATES:
                old = -_MAX_STATES - 1
                run.verdicts[old] = _without_large_state(run.verdicts[old])

    def _lineage(self) -> list["Run"]:
        return (
            [self, *(run for above in self._above if (run := above()))] if self._above else [self]
        )


def _without_large_state(verdict: Verdict) -> Verdict:
    state = verdict.observed_state
    return verdict if state is None or is_label(state) else replace(verdict, observed_state=None)
