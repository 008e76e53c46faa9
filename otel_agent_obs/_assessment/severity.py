"""Which of several verdicts is the worst."""

from collections.abc import Iterable
from typing import Final

from otel_agent_obs._assessment.records import Status

BEST_TO_WORST: Final[tuple[Status, ...]] = ("observed", "needs_evidence", "not_observed", "blocked")

_RANKS: Final[dict[str, int]] = {status: rank for rank, status in enumerate(BEST_TO_WORST)}


def severity(status: str) -> int:
    """A key to sort by. A verdict that this release does not know counts as the worst."""
    return _RANKS.get(status, len(_RANKS))


def worst(statuses: Iterable[str | None]) -> str | None:
    """None stands for no verdict, among `statuses` and as the answer."""
    return max(filter(None, statuses), key=severity, default=None)
