"""What an observation hands on: the reading that decided it, and all that is known about it."""

from dataclasses import dataclass
from typing import ClassVar

from otel_agent_obs._assessment.records import Snapshot, Verdict
from otel_agent_obs._checks.spec import BoundCheck
from otel_agent_obs._scopes.parameters import Arguments


@dataclass(frozen=True, slots=True)
class Reading:
    """A verdict, and the reading that it rests on."""

    # The fingerprint of a snapshot that we made: its state's digest, worked out only if exported.
    OF_STATE: ClassVar[str] = "<state>"

    verdict: Verdict
    snapshot: Snapshot
    has_state: bool = True
    error: Exception | None = None  # from `read`, `expect` or `locate`


@dataclass(frozen=True, slots=True)
class Conclusion:
    """An observation that is over."""

    check: BoundCheck
    reading: Reading
    arguments: Arguments
    had_baseline: bool
    started: int  # when the reading back began, in nanoseconds since the epoch

    @property
    def verdict(self) -> Verdict:
        return self.reading.verdict
