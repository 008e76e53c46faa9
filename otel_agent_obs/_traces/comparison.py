"""Which figures got worse between two samples of runs, by more than chance explains."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal, get_args

from otel_agent_obs._traces import chance
from otel_agent_obs._traces.chance import Estimate, Sample
from otel_agent_obs._traces.samples import Measure, Samples, Scope, Subject

ERROR_BUDGET = 0.05  # how often two samples of one agent may be called a regression
FEWEST_RUNS = 5  # with fewer, nothing shows how much runs vary
ENOUGH_RUNS = 20  # with fewer, finding no regression says next to nothing

_SLOWER_BY_FACTOR = 1.2
_SLOWER_BY_MS = 10
_AMOUNTS = {"latency_ms": chance.median, "tokens": chance.mean, "cost_usd": chance.mean}

Result = Literal["regression", "no_regression", "too_few_runs", "only_before", "only_after"]


@dataclass(frozen=True)
class Comparison:
    """The fields are the keys of each comparison in `compare --json`."""

    scope: Scope
    name: str
    measure: Measure
    before: Estimate | None
    after: Estimate | None
    p_value: float | None
    threshold: float | None  # its part of the error budget
    result: Result


def compare(before: Samples, after: Samples) -> list[Comparison]:
    """False successes of checks share half of the error budget, and all else the other half."""
    subjects = sorted(before.subjects | after.subjects, key=_order)
    pairs = {subject: (before.of(subject), after.of(subject)) for subject in subjects}
    tested = {subject for subject, pair in pairs.items() if min(map(len, pair)) >= FEWEST_RUNS}
    sharing = Counter(map(_comes_first, tested))
    return [
        _compared(
            subject,
            *pair,
            ERROR_BUDGET / 2 / sharing[_comes_first(subject)] if subject in tested else None,
        )
        for subject, pair in pairs.items()
    ]


def _order(subject: Subject) -> tuple[int, str, int]:
    scope, name, measure = subject
    return get_args(Scope).index(scope), name, get_args(Measure).index(measure)


def _comes_first(subject: Subject) -> bool:
    return subject.scope == "check" and subject.measure == "false_successes"


def _compared(
    subject: Subject, before: Sample, after: Sample, threshold: float | None
) -> Comparison:
    estimate = _AMOUNTS.get(subject.measure, chance.share)
    old, new = (estimate(sample) if sample else None for sample in (before, after))
    if not (old and new):
        return Comparison(*subject, old, new, None, None, "only_before" if old else "only_after")
    if threshold is None:
        return Comparison(*subject, old, new, None, None, "too_few_runs")

    if subject.measure in _AMOUNTS:
        p_value = chance.of_higher_values(before, after)
    else:
        p_value = chance.of_higher_share(before, after, mid_p=_comes_first(subject))
    result: Result = "no_regression" if min(old.runs, new.runs) >= ENOUGH_RUNS else "too_few_runs"
    if p_value <= threshold and _is_worse(subject.measure, old.value, new.value):
        result = "regression"
    return Comparison(*subject, old, new, p_value, threshold, result)


def _is_worse(measure: Measure, old: float, new: float) -> bool:
    """Two processes always differ a little in speed, and enough runs would show it."""
    if measure == "latency_ms":
        return new >= max(old * _SLOWER_BY_FACTOR, old + _SLOWER_BY_MS)
    return new > old
