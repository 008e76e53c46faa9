"""`observe` and `aobserve`: read a state with no action, and say what it shows."""

from collections.abc import Callable, Collection
from typing import Any

from otel_agent_obs._assessment.records import Verdict
from otel_agent_obs._checks.definition import DEFAULT_INTERVAL, DEFAULT_READ_TIMEOUT, Check
from otel_agent_obs._checks.observation import Observation
from otel_agent_obs._runtime.signatures import NO_PARAMETERS
from otel_agent_obs._runtime.steps import Steps, arun, run
from otel_agent_obs._scopes.context import framework_span
from otel_agent_obs._scopes.decorating import Callee
from otel_agent_obs._scopes.driver import Ending, Invocation


def observe(
    name: str,
    *,
    read: Callable[..., Any],
    expect: Any,
    known: Collection[Any] | None = None,
    target: str | None = None,
    source: str = "read_back",
    wait: float = 0,
    hold: float = 0,
    interval: float = DEFAULT_INTERVAL,
) -> Verdict:
    """Read the state now, with no action: a run's end state, for one.

    Example:
        >>> order = {"status": "refunded", "cents": 500}
        >>> obs.observe("order", read=lambda: order, expect=obs.has(status="refunded")).status
        'observed'

    Args:
        name: Names the check in spans, metrics and reports.
        read: Returns the state.
        expect: `has(...)` with keywords, or the state itself, or a predicate of it.
        known: The states that make sense. Only these are shown in a summary; others block.
        target: Names what is read. By default, `name`.
        source: Where `read` looks.
        wait: For how many seconds to keep reading, if the state is not yet as expected.
        hold: For how many seconds an observed state must stay so.
        interval: Seconds between reads, as for `check`.

    Raises:
        TypeError: A function takes a name that nothing fills, or `expect` needs a baseline.
        ValueError: A time is out of range, or `known` lacks the expected state.
    """
    check = Check(name, read, expect, known, target, source, wait, hold, interval)
    return run(_observed(check, can_await=False))


async def aobserve(
    name: str,
    *,
    read: Callable[..., Any],
    expect: Any,
    known: Collection[Any] | None = None,
    target: str | None = None,
    source: str = "read_back",
    wait: float = 0,
    hold: float = 0,
    interval: float = DEFAULT_INTERVAL,
    read_timeout: float = DEFAULT_READ_TIMEOUT,
) -> Verdict:
    """`observe` for async code, where `read` may be async too.

    Example:
        >>> import asyncio
        >>> async def open_orders():
        ...     return 0
        >>> asyncio.run(obs.aobserve("queue", read=open_orders, expect=0)).status
        'observed'

    Args:
        name: Names the check in spans, metrics and reports.
        read: Returns the state.
        expect: `has(...)` with keywords, or the state itself, or a predicate of it.
        known: The states that make sense. Only these are shown in a summary; others block.
        target: Names what is read. By default, `name`.
        source: Where `read` looks.
        wait: For how many seconds to keep reading, if the state is not yet as expected.
        hold: For how many seconds an observed state must stay so.
        interval: Seconds between reads, as for `check`.
        read_timeout: Seconds after which an async read has failed.

    Raises:
        TypeError: A function takes a name that nothing fills, or `expect` needs a baseline.
        ValueError: A time is out of range, or `known` lacks the expected state.
    """
    check = Check(name, read, expect, known, target, source, wait, hold, interval, read_timeout)
    return await arun(_observed(check, can_await=True))


def _observed(check: Check, *, can_await: bool) -> Steps[Verdict]:
    observation = Observation(check.fitted(Callee.block(can_await=can_await)))
    observation.begin(Invocation(NO_PARAMETERS, (), {}))
    with framework_span():
        yield from observation.after(Ending())
    assert observation.verdict  # Only an action can decline, or change the state.
    return observation.verdict
