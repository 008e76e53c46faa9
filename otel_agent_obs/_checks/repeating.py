"""A check's part in a gated call: it counts among its checks, and may be one of a repeat's."""

import hashlib
from typing import TYPE_CHECKING

from otel_agent_obs import _names
from otel_agent_obs._checks.expectation import Baseline, Mark
from otel_agent_obs._checks.gated import KEY
from otel_agent_obs._checks.judge import Judge
from otel_agent_obs._payload.canonical import encode
from otel_agent_obs._runtime.steps import Steps

if TYPE_CHECKING:
    from otel_agent_obs._store.repeats import Try

_MOST_BASELINES = 100  # in one gated call


class GatedCheck:
    def __init__(self, this: "Try", judge: Judge) -> None:
        self._try = this
        self._judge = judge
        self._first: Mark = None  # of the first try's baseline, if this is a repeat
        self._is_news = False

    def begin(self) -> None:
        """After the baseline has been read."""
        this, judge = self._try, self._judge
        this.checks.add(judge.correlation_id)
        if not judge.check.spec.baseline or judge.check.expectation.relative:
            return
        if len(this.slots) < _MOST_BASELINES:
            slot = self._slot()
            self._first = this.baselines.get(slot)
            if self._first is None and judge.baseline and not judge.baseline_error:
                # A predicate that raised, as on a row that is not there yet, was not met.
                mark = judge.baseline.mark
                this.baselines[slot], self._is_news = False if mark is None else mark, True

    def save(self) -> Steps[None]:
        """Before the action, since the process may not outlive it."""
        this = self._try
        if this.has_saved_checks or (self._is_news and this.may_be_repeated):
            try:
                yield from this.save().outcome()
            except RuntimeError as error:
                self._judge.check.warn("could not leave its baseline for a repeat", error)

    def judge_as_the_first_try(self, *, even_without_key: bool = False) -> None:
        """The first try may have had the effect, which this one's baseline then shows already."""
        judge, first = self._judge, self._first
        if first is None or first is True or not (even_without_key or self._try.asked_for_key):
            return
        judge.baseline = (judge.baseline or Baseline(None))._replace(mark=first)
        judge.baseline_error = None

    def end(self, status: str | None) -> None:
        """`status` is None if the action never began."""
        if status in (None, "observed", _names.CHANGED):
            self._try.checks.discard(self._judge.correlation_id)

    def _slot(self) -> str:
        """The same for the check that a repeat makes at the same point, with the same arguments."""
        check, slots = self._judge.check, self._try.slots
        given = check.input(self._judge.arguments)
        taken = {name: given[name] for name in sorted(check.takes & given.keys() - {KEY})}
        about = [check.spec.name, type(check.expectation).__name__, self._judge.target, taken]
        slots.append(digest := hashlib.sha256(encode(about)).hexdigest()[:32])
        return f"{digest}.{slots.count(digest)}"
