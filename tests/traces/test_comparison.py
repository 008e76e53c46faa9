"""The statistics of `compare`, on simulated agents."""

import random

import pytest

from otel_agent_obs._traces import comparison
from otel_agent_obs._traces.comparison import Side, Subject, compare


def test_fishers_test_gives_the_figure_of_the_tea_tasting():
    assert comparison.p_of_higher_share(
        [[1], [0], [0], [0]], [[1], [1], [1], [0]]
    ) == pytest.approx(17 / 70)


def simulated(dice, rates, runs, outages=0.0, refusals=0.1):
    """In each run, every check's tool is called 300 / runs times. An outage spoils a whole run."""
    samples = Side()
    for _ in range(runs):
        is_down = dice.random() < outages
        writes = []
        for name, rate in zip("abcde", rates, strict=True):
            calls = tuple(is_down or dice.random() < rate for _ in range(300 // runs))
            samples._values[Subject("check", name, "false_successes")].append(calls)
            observed = tuple(not false and dice.random() >= refusals for false in calls)
            samples._values[Subject("tool", name, "observed_share")].append(observed)
            writes += observed
        samples._values[Subject("run", "", "observed_share")].append(tuple(writes))
    return samples


def how_often(before, after, trials=100, measure=None):
    found = (compare(before(), after()) for _ in range(trials))
    worse = ({each.measure for each in one if each.result == "regression"} for one in found)
    return sum(measure in measures if measure else bool(measures) for measures in worse) / trials


@pytest.mark.parametrize("outages", [0, 0.1])
def test_two_samples_of_one_agent_are_a_regression_at_most_1_time_in_20(outages):
    dice = random.Random(1)

    def sample():
        return simulated(dice, [0.05] * 5, 30, outages)

    assert how_often(sample, sample) <= 0.05


def test_a_rise_from_2_to_10_percent_in_300_calls_is_found_9_times_in_10():
    dice = random.Random(1)
    assert (
        how_often(
            lambda: simulated(dice, [0.02] * 5, 60),
            lambda: simulated(dice, [0.1] + [0.02] * 4, 60),
            measure="false_successes",
        )
        >= 0.9
    )


def test_refusals_that_rise_from_10_to_16_percent_of_1500_writes_are_found_9_times_in_10():
    dice = random.Random(1)

    def sample(refusals):
        return lambda: simulated(dice, [0.02] * 5, 30, refusals=refusals)

    assert how_often(sample(0.1), sample(0.16), trials=40) >= 0.9


@pytest.mark.parametrize("kinds", [2, 5, 1000])
def test_amounts_of_one_agent_seldom_differ_however_many_are_equal(kinds):
    dice = random.Random(1)

    def sample(runs):
        return [[dice.randrange(kinds) ** 3] for _ in range(runs)]

    assert (
        sum(comparison.p_of_higher_values(sample(60), sample(20)) <= 0.05 for _ in range(300)) <= 15
    )
