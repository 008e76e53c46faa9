"""A short soak. The long one is `benchmarks/soak.py`."""

from tests.support.soak import soak


def test_nothing_is_dropped_while_the_queue_has_room(collector):
    tally = soak(collector, rounds=1, runs_a_second=20)
    assert (tally.arrived, tally.counted_as_dropped) == (tally.made, 0)
    assert tally.made > 100
