"""`observe` and `aobserve`: read a state with no action, and say what it shows."""

from collections.abc import Callable, Collection
from typing import Any

from otel_agent_obs._assessment.records import Verdict
from otel_agent_obs._checks.observation import Observation
from otel_agent_obs._checks.spec import DEFAULT_INTERVAL, BoundCheck, CheckSpec
from otel_agent_obs._runtime.signatures import NO_PARAMETERS
from otel_agent_obs._runtime.steps import Steps, arun, run
from otel_agent_obs._scopes.context import framework_span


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
    spec = CheckSpec(name, read, expect, known, target, source, wait, hold, interval)
    return run(_observed(spec, can_await=False))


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

    Raises:
        TypeError: A function takes a name that nothing fills, or `expect` needs a baseline.
        ValueError: A time is out of range, or `known` lacks the expected state.
    """
    spec = CheckSpec(name, read, expect, known, target, source, wait, hold, interval)
    return await arun(_observed(spec, can_await=True))


def _observed(spec: CheckSpec, *, can_await: bool) -> Steps[Verdict]:
    check = BoundCheck(spec, NO_PARAMETERS, can_await=can_await)
    with framework_span():
        verdict = yield from Observation(check, {}).returned()
    assert verdict  # Only an action can decline, or change the state.
    return verdict
