"""What an observation keeps in a store: its part in a gated call, and its row under `within=`."""

import time
from collections.abc import Collection
from typing import TYPE_CHECKING, Literal

from otel_agent_obs._assessment.sources import Misuse
from otel_agent_obs._checks.gated import KEY, current_try
from otel_agent_obs._checks.judge import Judge
from otel_agent_obs._checks.overlap import Presence
from otel_agent_obs._checks.records import OVERLAP, Reading
from otel_agent_obs._checks.repeating import GatedCheck
from otel_agent_obs._checks.spec import BoundCheck
from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._runtime.steps import Steps

if TYPE_CHECKING:
    from otel_agent_obs._checks.later.deferral import Deferral

Stage = Literal["returned", "raised"]


def with_key(check: BoundCheck, arguments: Arguments) -> Arguments:
    """A call's arguments, and its gate's key if the check takes one that the call lacks."""
    if KEY in check.takes and KEY not in arguments and (this := current_try.get()):
        return {**arguments, KEY: this.key}
    return arguments


class Keeper:
    """Outside a gate with a store, and without `within=`, it does nothing."""

    def __init__(self, judge: Judge, presence: Presence, left_out: Collection[str]) -> None:
        self._judge = judge
        self._presence = presence
        self._left_out = left_out
        self._gated: GatedCheck | None = None
        self._deferral: Deferral | None = None
        self._stage: Stage | None = None
        self._ended = 0.0
        self._closed: Reading | None = None
        if judge.check.needs_key and KEY not in judge.arguments:
            judge.baseline_error = error = Misuse("put a Gate with a store above it")
            judge.check.warn("takes idempotency_key, and has none", error)

    def before_action(self) -> Steps[None]:
        judge, check = self._judge, self._judge.check
        if this := current_try.get():
            self._gated = GatedCheck(this, judge)
            self._gated.begin()
        if check.later:
            self._deferral = check.later.deferral(judge)
            own = judge.baseline, judge.baseline_error
            if self._gated:  # If the process dies, nobody will know whether it asked for the key.
                self._gated.judge_as_the_first_try(even_without_key=True)
            is_saved = yield from self._deferral.save(self._left_out)
            judge.baseline, judge.baseline_error = own
            if is_saved:
                return
        if self._gated:
            yield from self._gated.save()

    def may_show_later(self, stage: Stage) -> None:
        """The action has ended in such a way that a reading can still show that it worked."""
        self._stage, self._ended = stage, time.monotonic()
        if self._gated:
            self._gated.judge_as_the_first_try()

    def record(self, reading: Reading) -> Steps[Reading]:
        """The reading to make known, once the store has it."""
        if self._deferral:
            yield from self._deferral.look_around(reading)
        closed = self.close(reading)
        if self._deferral:
            self._closed = closed = yield from self._deferral.recorded(closed, reading)
        return closed

    def close(self, reading: Reading) -> Reading:
        """`record` for when there is no time to wait. After either, it gives the same answer."""
        if self._closed is not None:
            return self._closed
        if self._deferral and self._deferral.is_open:
            rivalled = reading.reason == OVERLAP or self._presence.has_rival()
            reading = self._deferral.close(reading, self._stage, self._ended, rivalled)
        elif self._gated:
            self._gated.end(reading.status)
        self._closed = reading
        return reading

    def abandon(self) -> None:
        if self._closed is None:
            if self._deferral:
                self._deferral.abandon()
            if self._gated:
                self._gated.end(None)
