"""The core of a check: it takes a call's arguments by name, and an action to run."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from otel_agent_obs._assessment.records import Verdict
from otel_agent_obs._checks.observation import Observation
from otel_agent_obs._checks.spec import BoundCheck, CheckSpec
from otel_agent_obs._scopes.context import framework_span
from otel_agent_obs._scopes.outcomes import Pause, asks_for_input
from otel_agent_obs._scopes.parameters import Arguments
from otel_agent_obs._steps import arun, run


class Unverified(Exception):
    """The action returned, but its effect was not observed. Raised under `otherwise="raise"`."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict)
        self.verdict = verdict


def call(
    check: BoundCheck,
    arguments: Arguments,
    action: Callable[[], Any],
    never_began: Callable[[BaseException], bool] = lambda error: False,
) -> Any:
    """Run `action` between the readings. An error for which `never_began` holds gets no verdict."""
    with framework_span():
        observation = Observation(check, arguments)
        run(observation.before())
        try:
            result = action()
        except BaseException as error:
            if not never_began(error):
                run(observation.raised(error))
            raise
        # A coroutine function under someone's plain decorator: it has not acted yet.
        if inspect.iscoroutine(result):
            return _awaited(check, observation, result)
        if asks_for_input(result):
            run(observation.raised(Pause()))
            return result
        return answer(check.spec, result, run(observation.returned(result)))


async def acall(
    check: BoundCheck, arguments: Arguments, action: Callable[[], Awaitable[Any]]
) -> Any:
    with framework_span():
        observation = Observation(check, arguments)
        await arun(observation.before())
        return await _awaited(check, observation, action())


async def _awaited(check: BoundCheck, observation: Observation, action: Awaitable[Any]) -> Any:
    try:
        result = await action
    except BaseException as error:
        await arun(observation.raised(error))
        raise
    if asks_for_input(result):
        await arun(observation.raised(Pause()))
        return result
    given = answer(check.spec, result, await arun(observation.returned(result)))
    return await given if given is not result and inspect.iscoroutine(given) else given


def answer(spec: CheckSpec, result: Any, verdict: Verdict) -> Any:
    """What the caller gets, as `otherwise=` decides."""
    otherwise = spec.otherwise
    if verdict.status == "observed" or otherwise == "record":
        return result
    if callable(otherwise):
        return otherwise(result, verdict)
    raise Unverified(verdict)
