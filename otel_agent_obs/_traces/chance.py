"""Whether a rise is more than chance, and how sure a figure is.

The calls of one run are not independent: an outage fails them all. So a sample is a list of runs,
and calls count for less the more they vary together (the design effect of Rao and Scott).
"""

import math
import statistics
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

Sample = Sequence[Sequence[float]]  # each run's values; for a share, 0 or 1 for each call

_Z = statistics.NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval, and the numbers of values and runs behind it."""

    value: float
    low: float
    high: float
    count: int
    runs: int


def share(sample: Sample) -> Estimate:
    hits, count = _totals(sample)
    low, high = _wilson(hits / count, count / _design_effect(sample))
    return Estimate(hits / count, low, high, count, len(sample))


def median(sample: Sample) -> Estimate:
    ranked = sorted(value for run in sample for value in run)
    middle, count = statistics.median(ranked), len(ranked)
    low, high = _wilson(0.5, count / _design_effect(_above(sample, middle)))
    first, last = max(math.ceil(low * count) - 1, 0), min(int(high * count), count - 1)
    return Estimate(middle, ranked[first], ranked[last], count, len(sample))


def mean(sample: Sample) -> Estimate:
    total, count = _totals(sample)
    margin = _Z * math.sqrt(_scatter(sample)) / count
    value = total / count
    return Estimate(value, max(value - margin, 0), value + margin, count, len(sample))


def of_higher_share(before: Sample, after: Sample, *, mid_p: bool = False) -> float:
    """How likely chance alone is to give so large a rise, by Fisher's one-sided test.

    On rare events that test is far stricter than it is asked to be. `mid_p` makes up for it.
    """
    effect = _design_effect(before, after)
    (old_hits, old), (new_hits, new) = (
        (round(hits / effect), round(count / effect))
        for hits, count in map(_totals, (before, after))
    )
    hits = old_hits + new_hits

    def likelihood(in_new: int) -> float:
        ways = _log_choose(new, in_new) + _log_choose(old, hits - in_new)
        return math.exp(ways - _log_choose(old + new, hits))

    tail = sum(map(likelihood, range(new_hits + 1, min(hits, new) + 1)))
    return min(likelihood(new_hits) / (2 if mid_p else 1) + tail, 1)


def of_higher_values(before: Sample, after: Sample) -> float:
    """The same for amounts, by the share above a rank of both (Mood's test).

    The median misses a few runs that loop and cost far more, so the top tenth is tried too.
    """
    ranked = sorted(value for run in (*before, *after) for value in run)
    cuts = {_cut(ranked, share) for share in (0.5, 0.1)}
    least = min(of_higher_share(_above(before, cut), _above(after, cut)) for cut in cuts)
    return min(least * len(cuts), 1)


def _cut(ranked: list[float], share: float) -> float:
    """The value above which lies the nearest to this share of them. Many may equal it."""
    wanted = len(ranked) * (1 - share)
    at = ranked[int(wanted)]
    next_lower = ranked[max(bisect_left(ranked, at) - 1, 0)]
    cuts = [cut for cut in (at, next_lower) if cut < ranked[-1]]
    return min(cuts, key=lambda cut: abs(bisect_right(ranked, cut) - wanted), default=at)


def _totals(sample: Sample) -> tuple[float, int]:
    return sum(map(sum, sample)), sum(map(len, sample))


def _above(sample: Sample, cut: float) -> Sample:
    return [[value > cut for value in run] for run in sample]


def _scatter(sample: Sample) -> float:
    """The variance of the sample's total, as its runs show it."""
    total, count = _totals(sample)
    squares = sum((sum(run) - len(run) * total / count) ** 2 for run in sample)
    return squares * len(sample) / max(len(sample) - 1, 1)


def _design_effect(*samples: Sample) -> float:
    """How many calls it takes to tell as much as one independent call would."""
    independent = sum(
        hits * (count - hits) / max(count - 1, 1) for hits, count in map(_totals, samples)
    )
    if not independent:
        # Nothing shows that a run's calls ever differ, so a run tells no more than one call.
        return sum(_totals(sample)[1] for sample in samples) / sum(map(len, samples))
    return max(sum(map(_scatter, samples)) / independent, 1)


def _wilson(rate: float, count: float) -> tuple[float, float]:
    weight = _Z**2 / count
    margin = math.sqrt(weight * rate * (1 - rate) + weight**2 / 4)
    low, high = ((rate + weight / 2 + side * margin) / (1 + weight) for side in (-1, 1))
    return (low if rate else 0), (high if rate < 1 else 1)


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
