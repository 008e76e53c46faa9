"""A read that hangs has failed, and a wait ends once no reading could be observed."""

import asyncio
import itertools

import pytest

import otel_agent_obs as obs


@pytest.mark.parametrize(
    ("hangs", "reason"), [(0, "snapshot_not_confirmed"), (1, "snapshot_fields_missing")]
)
def test_the_result_goes_on_when_an_async_read_hangs(hangs, reason, summary):
    door, reads = ["shut"], itertools.count()

    async def read():
        if next(reads) == hangs:
            await asyncio.sleep(3600)
        return door[0]

    @obs.check("door", read=read, expect="open", read_timeout=0.01)
    async def open_door():
        door[0] = "open"
        return "ok"

    assert asyncio.run(open_door()) == "ok"
    assert summary.one().attributes["agent_obs.reason"] == reason
    assert summary.one().events[0].attributes["exception.type"] == "TimeoutError"


def test_the_limit_covers_an_async_iterator_and_observe():
    async def rows():
        yield 1
        await asyncio.sleep(3600)

    verdict = asyncio.run(obs.aobserve("rows", read=lambda: rows(), expect=[1], read_timeout=0.01))
    assert verdict.reason == "snapshot_fields_missing"


@pytest.mark.parametrize("seconds", [0, -1, None, "30"])
def test_the_limit_is_a_number_of_seconds(seconds):
    with pytest.raises(ValueError, match="read_timeout"):
        obs.check("door", read=list, expect=1, read_timeout=seconds)


@pytest.mark.parametrize(
    ("readings", "reason"),
    [
        ([RuntimeError(), "open"], "snapshot_not_confirmed"),
        # A slow write must not be called wrong, so a wrong state is still watched.
        ([RuntimeError(), "shut", "shut", "open"], "snapshot_not_confirmed"),
        (["open", "open"], "snapshot_not_advanced"),
        (["shut", RuntimeError(), "shut", "open"], "expected_state_observed"),
    ],
)
def test_a_wait_reads_only_while_a_reading_could_matter(readings, reason):
    left = list(readings)

    def read():
        if isinstance(reading := left.pop(0) if left else pytest.fail("read in vain"), Exception):
            raise reading
        return reading

    with obs.check("door", read=read, expect="open", wait=3600, interval=0.001) as check:
        pass
    assert (check.verdict.reason, left) == (reason, [])
