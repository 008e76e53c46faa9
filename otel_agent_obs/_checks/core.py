"""The core of a check: it takes a call's arguments by name, and an action to run."""

import contextlib
import inspect
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator
from typing import Any

from otel_agent_obs._assessment.records import Verdict
from otel_agent_obs._checks.observation import Observation
from otel_agent_obs._checks.spec import BoundCheck, CheckSpec
from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._runtime.steps import Steps, arun, run
from otel_agent_obs._scopes.context import framework_span
from otel_agent_obs._scopes.outcomes import Pause, Unconfirmed, asks_for_input

NeverBegan = Callable[[BaseException], bool]


class Unverified(Unconfirmed):
    """The action returned, but its effect was not observed. Raised under `otherwise="raise"`.

    Example:
        >>> try:
        ...     with obs.check("door", read=lambda: "shut", expect="open", otherwise="raise"):
        ...         pass
        ... except obs.Unverified as error:
        ...     print(error.verdict.status)
        needs_evidence

    Args:
        verdict: What the check found. It is the exception's `verdict`, and its text.
    """

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict)
        self.verdict = verdict

    def __repr__(self) -> str:
        """Frameworks show this to the model, and a verdict's own has the whole state."""
        return f"{type(self).__name__}({str(self)!r})"


def call(
    check: BoundCheck,
    arguments: Arguments,
    action: Callable[[], Any],
    never_began: NeverBegan = lambda error: False,
    left_out: Collection[str] = (),
) -> Any:
    """Run `action` between the readings. An error for which `never_began` holds gets no verdict.

    `left_out` are the names of those arguments that are only defaults.
    """
    with framework_span():
        observation = Observation(check, arguments, left_out)
        run(observation.before())
        try:
            with observation.presence:
                result = action()
        except BaseException as error:
            run(_raised(observation, error, never_began))
            raise
        # A coroutine function under someone's plain decorator: it has not acted yet.
        if inspect.iscoroutine(result):
            rest = _awaited(check, observation, result, never_began)
            weakref.finalize(rest, observation.abandon)  # It may never be awaited.
            return rest
        if asks_for_input(result):
            run(observation.raised(Pause()))
            return result
        return answer(check.spec, result, run(observation.returned(result)))


async def acall(
    check: BoundCheck,
    arguments: Arguments,
    action: Callable[[], Awaitable[Any]],
    never_began: NeverBegan = lambda error: False,
    left_out: Collection[str] = (),
) -> Any:
    with framework_span():
        observation = Observation(check, arguments, left_out)
        await arun(observation.before())
        try:
            with observation.presence:
                begun = action()
        except BaseException:  # The arguments did not fit.
            observation.abandon()
            raise
        return await _awaited(check, observation, begun, never_began)


async def _awaited(
    check: BoundCheck, observation: Observation, action: Awaitable[Any], never_began: NeverBegan
) -> Any:
    try:
        with observation.presence:
            result = await action
    except BaseException as error:
        await arun(_raised(observation, error, never_began))
        raise
    if asks_for_input(result):
        await arun(observation.raised(Pause()))
        return result
    return await _aanswer(check.spec, result, await arun(observation.returned(result)))


@contextlib.contextmanager
def around(
    check: BoundCheck, arguments: Arguments, manager: Any, left_out: Collection[str]
) -> Iterator[Any]:
    """A context manager has acted only once it is left, as a transaction has."""
    observation = Observation(check, arguments, left_out)
    run(observation.before())
    try:
        with observation.presence, manager as result:
            yield result
    except BaseException as error:
        run(observation.raised(error))
        raise
    answer(check.spec, result, run(observation.returned(result)))


@contextlib.asynccontextmanager
async def aaround(
    check: BoundCheck, arguments: Arguments, manager: Any, left_out: Collection[str]
) -> AsyncIterator[Any]:
    observation = Observation(check, arguments, left_out)
    await arun(observation.before())
    try:
        with observation.presence:
            async with manager as result:
                yield result
    except BaseException as error:
        await arun(observation.raised(error))
        raise
    await _aanswer(check.spec, result, await arun(observation.returned(result)))


async def _aanswer(spec: CheckSpec, result: Any, verdict: Verdict | None) -> Any:
    given = answer(spec, result, verdict)
    return await given if given is not result and inspect.iscoroutine(given) else given


def _raised(observation: Observation, error: BaseException, never_began: NeverBegan) -> Steps[None]:
    if never_began(error):
        observation.abandon()
    else:
        yield from observation.raised(error)


def answer(spec: CheckSpec, result: Any, verdict: Verdict | None) -> Any:
    """What the caller gets, as `otherwise=` decides. After a finding, that is the result."""
    otherwise = spec.otherwise
    if verdict is None or verdict.status == "observed" or otherwise == "record":
        return result
    if callable(otherwise):
        return otherwise(result, verdict)
    raise Unverified(verdict)
