"""Which figures got worse between two samples of runs, by more than chance explains."""

import math
import statistics
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from otel_agent_obs import _names as names
from otel_agent_obs._traces.conventions import MODEL_KEYS, Usage, error_type, outcome_of, tool_name
from otel_agent_obs._traces.runs import RecordedRun
from otel_agent_obs._traces.traces import Step
from otel_agent_obs._traces.writes import WriteCounts

# --- What is measured in each run ---

Sample = Sequence[Sequence[float]]  # each run's values; for a share, 0 or 1 for each call
SubjectKind = Literal["check", "claim", "tool", "model", "run"]
Measure = Literal[
    "observed_share",
    "false_successes",
    "other_alarms",
    "unchecked_writes",
    "errors",
    "latency_ms",
    "tokens",
    "cost_usd",
]


class Subject(NamedTuple):
    scope: SubjectKind
    name: str
    measure: Measure


_Values = Iterator[tuple[Measure, float]]


class Side:
    """One side of a comparison."""

    def __init__(self) -> None:
        self.runs = 0
        self.writes = WriteCounts()
        self.first_start = math.inf
        self._values: defaultdict[Subject, list[tuple[float, ...]]] = defaultdict(list)

    @property
    def subjects(self) -> set[Subject]:
        return set(self._values)

    def add(self, run: RecordedRun) -> None:
        self.runs += 1
        self.writes += run.writes
        self.first_start = min(self.first_start, run.steps[0].span.start)
        found: defaultdict[Subject, list[float]] = defaultdict(list)
        for subject, value in _measured(run):
            found[subject].append(value)
        for subject, values in found.items():
            self._values[subject].append(tuple(values))

    def of(self, subject: Subject) -> Sample:
        values = self._values.get(subject, [])
        if subject.scope != "claim":
            return values
        # A claim that nothing contradicts has no verdict, so these are a share of runs.
        return [(1,)] * len(values) + [(0,)] * (self.runs - len(values))


def _measured(run: RecordedRun) -> Iterator[tuple[Subject, float]]:
    steps = run.all_steps
    priced = not any(step.unpriced for step in steps)
    for measure, value in _of_work(run.failed, run.duration, run.usage, priced):
        yield Subject("run", "", measure), value
    for _ in range(run.lost_unchecked):
        yield Subject("run", "", "observed_share"), False
    for step in steps:
        yield from _of_write(step)
        yield from _of_check(run, step)
        if step.is_tool_call or step.is_model_call:
            yield from _of_call(step, priced)


def _of_write(step: Step) -> Iterator[tuple[Subject, float]]:
    # The newer release has had less time for its verdicts to arrive, which is no fault of its own.
    if step.write_result in (None, "awaited"):
        return
    is_observed = step.write_result == "observed"
    yield Subject("run", "", "observed_share"), is_observed
    if step.is_tool_call:
        yield Subject("tool", tool_name(step.span), "observed_share"), is_observed


def _of_check(run: RecordedRun, step: Step) -> Iterator[tuple[Subject, float]]:
    verdict = step.verdict
    if verdict and verdict.is_claim:
        yield Subject("claim", verdict.check.removeprefix("claim "), "false_successes"), 1
    elif (conclusion := verdict or step.finding) and not (verdict and verdict.awaited):
        call = run.call_of(step)
        is_false = _shows_no_effect(step) and (call is None or _said_done(call))
        is_alarm = verdict is not None and verdict.status != "observed"
        yield Subject("check", conclusion.check, "false_successes"), is_false
        yield Subject("check", conclusion.check, "other_alarms"), is_alarm and not is_false
        yield Subject("run", "", "false_successes"), is_false
        if call:
            yield Subject("tool", tool_name(call.span), "false_successes"), is_false


def _said_done(call: Step) -> bool:
    """Under `otherwise="raise"` it is the check that fails the call, after the tool returned."""
    return outcome_of(call.span) == "ok" or (error_type(call.span) or "").endswith("Unverified")


def _shows_no_effect(step: Step) -> bool:
    """The state is wrong, or a write left it as it was. A read that failed shows neither."""
    verdict = step.verdict
    if verdict is None or step.span.attributes.get(names.ALREADY_MET) is True:
        return False
    return verdict.status == "not_observed" or verdict.reason == "snapshot_not_advanced"


def _of_call(step: Step, priced: bool) -> Iterator[tuple[Subject, float]]:
    if step.tool and step.tool.stopped:
        return
    scope: SubjectKind = "tool" if step.tool else "model"
    name = tool_name(step.span) if step.tool else step.span.text(*MODEL_KEYS) or step.span.name
    failed = outcome_of(step.span) == "error"
    for measure, value in _of_work(failed, step.duration, step.usage, priced or not step.tool):
        yield Subject(scope, name, measure), value
    if step.is_write:
        yield Subject(scope, name, "unchecked_writes"), step.unchecked
        yield Subject("run", "", "unchecked_writes"), step.unchecked


def _of_work(failed: bool, duration: int | None, usage: Usage, priced: bool) -> _Values:
    yield "errors", failed
    if duration is not None:
        yield "latency_ms", duration / 1e6
    if tokens := usage.input_tokens + usage.output_tokens:
        yield "tokens", tokens
    if priced and usage.cost is not None:
        yield "cost_usd", round(usage.cost, 10)


# --- Estimates and tests of significance ---
#
# The calls of one run are not independent: an outage fails them all. So a sample is a list of runs,
# and calls count for less the more they vary together (the design effect of Rao and Scott).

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


def p_of_higher_share(before: Sample, after: Sample, *, mid_p: bool = False) -> float:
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


def p_of_higher_values(before: Sample, after: Sample) -> float:
    """How likely chance is to give so large a rise in an amount, by Mood's median test.

    The median misses a few runs that loop and cost far more, so the top tenth is tried too.
    """
    ranked = sorted(value for run in (*before, *after) for value in run)
    cuts = {_cut(ranked, share) for share in (0.5, 0.1)}
    least = min(p_of_higher_share(_above(before, cut), _above(after, cut)) for cut in cuts)
    return min(least * len(cuts), 1)


def _cut(ranked: list[float], share: float) -> float:
    """The value that has closest to `share` of the values above it, given that many may tie."""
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


# --- The comparison ---

ERROR_BUDGET = 0.05  # how often two samples of one agent may be called a regression
FEWEST_RUNS = 5  # with fewer, nothing shows how much runs vary
ENOUGH_RUNS = 20  # with fewer, finding no regression says next to nothing

# How the budget is divided. Within a family, each comparison has an equal part.
_BUDGET_PARTS = {"false_successes": 0.5, "observed_share": 0.25, "others": 0.25}
_SLOWER_BY_FACTOR = 1.2
_SLOWER_BY_MS = 10
_AMOUNTS = {"latency_ms": median, "tokens": mean, "cost_usd": mean}

Result = Literal["regression", "no_regression", "too_few_runs", "only_before", "only_after"]


@dataclass(frozen=True)
class Comparison:
    """The fields are the keys of each comparison in `compare --json`."""

    scope: SubjectKind
    name: str
    measure: Measure
    before: Estimate | None
    after: Estimate | None
    p_value: float | None
    threshold: float | None  # its part of the error budget
    result: Result


def compare(before: Side, after: Side) -> list[Comparison]:
    """Each subject of either side, with the observed share first."""
    subjects = sorted(before.subjects | after.subjects, key=_order)
    pairs = {subject: (before.of(subject), after.of(subject)) for subject in subjects}
    tested = {subject for subject, pair in pairs.items() if min(map(len, pair)) >= FEWEST_RUNS}
    sharing = Counter(map(_family, tested))
    thresholds = {
        subject: ERROR_BUDGET * _BUDGET_PARTS[_family(subject)] / sharing[_family(subject)]
        for subject in tested
    }
    return [_compared(subject, *pair, thresholds.get(subject)) for subject, pair in pairs.items()]


def _order(subject: Subject) -> tuple[int, int, str, int]:
    scope, name, measure = subject
    if measure == "observed_share":
        return 0, scope != "run", name, 0
    return 1, get_args(SubjectKind).index(scope), name, get_args(Measure).index(measure)


def _family(subject: Subject) -> str:
    is_main = subject.scope == "check" and subject.measure == "false_successes"
    return subject.measure if is_main or subject.measure == "observed_share" else "others"


def _compared(
    subject: Subject, before: Sample, after: Sample, threshold: float | None
) -> Comparison:
    estimate = _AMOUNTS.get(subject.measure, share)
    old, new = (estimate(sample) if sample else None for sample in (before, after))
    if not (old and new):
        return Comparison(*subject, old, new, None, None, "only_before" if old else "only_after")
    if threshold is None:
        return Comparison(*subject, old, new, None, None, "too_few_runs")

    if subject.measure in _AMOUNTS:
        p_value = p_of_higher_values(before, after)
    elif subject.measure == "observed_share":
        p_value = p_of_higher_share(after, before)
    else:
        p_value = p_of_higher_share(before, after, mid_p=_family(subject) == "false_successes")
    result: Result = "no_regression" if min(old.runs, new.runs) >= ENOUGH_RUNS else "too_few_runs"
    if p_value <= threshold and _is_worse(subject.measure, old.value, new.value):
        result = "regression"
    return Comparison(*subject, old, new, p_value, threshold, result)


def _is_worse(measure: Measure, old: float, new: float) -> bool:
    """Two processes always differ a little in speed, and enough runs would show it."""
    if measure == "latency_ms":
        return new >= max(old * _SLOWER_BY_FACTOR, old + _SLOWER_BY_MS)
    return new < old if measure == "observed_share" else new > old
