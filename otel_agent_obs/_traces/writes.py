"""What came of some writes, and the share of them that were observed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

from otel_agent_obs._assessment.counting import WriteResult


@dataclass(frozen=True)
class WriteCounts:
    """Every write that ran is in exactly one field. The fields are keys of `stats --json`."""

    observed: int = 0
    alarms: int = 0
    awaited: int = 0
    declined: int = 0
    changed: int = 0
    unchecked: int = 0

    @classmethod
    def of(cls, results: Iterable[WriteResult]) -> "WriteCounts":
        counts: Counter[str] = Counter(results)
        return cls(alarms=counts.pop("alarm", 0), **counts)

    def __add__(self, other: "WriteCounts") -> "WriteCounts":
        return WriteCounts(**{kind: n + getattr(other, kind) for kind, n in vars(self).items()})

    @property
    def total(self) -> int:
        return sum(vars(self).values())

    @property
    def observed_share(self) -> float | None:
        return self.observed / self.total if self.total else None

    def reaches(self, percent: float) -> bool:
        """Whether at least so many were observed. With no writes, no limit is reached."""
        # Exactly, since in floats 11 of 1,000 would fall short of 1.1%.
        return self.total > 0 and 100 * self.observed >= Fraction(str(percent)) * self.total
