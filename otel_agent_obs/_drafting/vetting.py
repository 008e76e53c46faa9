"""Drops each tool that is named as a read, but is seen to move another read, or itself."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from otel_agent_obs._drafting.lookups import Lookup
from otel_agent_obs._drafting.trials import Case, Stage, Views, changes, look, wait_from

_Pairs = list[tuple[Views, Views]]  # two looks, between which no write was made


def drop_moving_reads(stage: Stage) -> list[str]:
    """Take them out of `stage.reads`, and give their names."""
    dropped: list[str] = []
    cases = [next((c for c in each if not c.call.flaw), None) for each in stage.cases().values()]
    for number, case in enumerate(filter(None, cases), 1):
        stage.say(f"Trying the reads around {case.call.tool} ({number} of {len(cases)})")
        while movers := _movers(stage, case):
            dropped += [read.name for read in stage.reads if read.name in movers]
            stage.reads = [read for read in stage.reads if read.name not in movers]
    return dropped


def _movers(stage: Stage, case: Case) -> set[str]:
    # A read that acts only once, as by marking mail as read, shows only in the reads before it.
    for step in 1, -1:
        for is_after, moved in _unexplained(partial(_all_twice, stage, case, step)):
            tools = [moved.tool, *(read.name for read in stage.reads if read.name != moved.tool)]
            blamed = _unexplained(partial(_one_by_one, stage, case, moved, bool(is_after), tools))
            return {next((tools[index] for index, _ in blamed), moved.tool)}
    return set()


def _unexplained(visit: Callable[[], _Pairs]) -> Iterator[tuple[int, Lookup]]:
    """The pairs that differ, and in which lookup, leaving aside what differs between replays."""
    first, began = visit(), time.monotonic()
    if not any(changes(*pair) for pair in first):
        return
    wait_from(began)
    for index, (pair, again) in enumerate(zip(first, visit(), strict=True)):
        noise = changes(pair[0], again[0]) | changes(pair[1], again[1])
        moved = {keys[0] for keys in (changes(*pair) & changes(*again)) - noise}
        yield from ((index, lookup) for lookup in pair[0] if lookup in moved)


def _all_twice(stage: Stage, case: Case, step: int) -> _Pairs:
    """Every lookup twice before the write, and twice after it."""
    with stage.ready_for(case) as (ask, with_ids):
        arguments = with_ids(case.call.arguments)

        def twice(result: object) -> tuple[Views, Views]:
            lookups = stage.lookups(case, arguments, result)[::step]
            return look(ask, lookups, arguments, result), look(ask, lookups, arguments, result)

        return [twice(None), twice(ask(case.call.tool, arguments).state)]


def _one_by_one(
    stage: Stage, case: Case, moved: Lookup, is_after: bool, tools: Sequence[str]
) -> _Pairs:
    """The lookup that moved, before and after the lookups of each tool."""
    with stage.ready_for(case) as (ask, with_ids):
        arguments = with_ids(case.call.arguments)
        result = ask(case.call.tool, arguments).state if is_after else None
        lookups, looks = (
            stage.lookups(case, arguments, result),
            [look(ask, [moved], arguments, result)],
        )
        for tool in tools:
            look(ask, [each for each in lookups if each.tool == tool], arguments, result)
            looks.append(look(ask, [moved], arguments, result))
        return list(itertools.pairwise(looks))
