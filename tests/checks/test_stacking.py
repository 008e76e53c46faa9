"""What a check learns from the decorators above it."""

import asyncio

import pytest

import otel_agent_obs as obs


def checked(is_async):
    rows = {}

    def write(table, key):
        rows[table, key] = True

    async def awrite(table, key):
        write(table, key)

    check = obs.check("row", read=lambda table, key: rows.pop((table, key), False), expect=True)
    return check(awrite if is_async else write)


@pytest.mark.parametrize("above", [obs.tool("t", ignore=["table"]), obs.Gate(ignore=["table"])])
@pytest.mark.parametrize("is_async", [False, True])
def test_ignore_reaches_the_check_only_for_calls_made_through_it(above, is_async):
    below = checked(is_async)
    decorated = above(below)

    with obs.agent("a"):
        for function in below, decorated, below:
            result = function("users", "7")
            if is_async:
                asyncio.run(result)
        targets = [verdict.target for verdict in obs.verdicts()]

    assert targets == ["row/users/7", "row/7", "row/users/7"]


def test_a_verdict_names_its_check_and_its_tool_if_there_is_one():
    write = checked(is_async=False)

    with obs.agent("a"):
        obs.tool("save")(obs.activity("step")(write))("users", "7")
        write("users", "7")
        names = [(verdict.check, verdict.tool) for verdict in obs.verdicts()]

    assert names == [("row", "save"), ("row", None)]
