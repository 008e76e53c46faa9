"""The core of a gate: it takes a call's arguments by name, and an action to run if allowed."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from otel_agent_obs._checks.gated import trying
from otel_agent_obs._checks.publish import witness
from otel_agent_obs._gate import ending
from otel_agent_obs._gate.admission import admit
from otel_agent_obs._gate.attempt import Attempt, Proposal
from otel_agent_obs._gate.blocks import OpenCall
from otel_agent_obs._gate.hooks import ApprovalPending, Denied
from otel_agent_obs._gate.rules import Rules
from otel_agent_obs._gate.waiting import Awaiting, Blocking, run_now
from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._scopes.context import framework_span
from otel_agent_obs._scopes.outcomes import outcome_of


def call(rules: Rules, proposal: Proposal, action: Callable[[Arguments], Any]) -> Any:
    """`action` gets the arguments that were allowed, which a transformer may have changed."""
    with framework_span():
        attempt = Attempt(rules, proposal, Blocking())
        allowed = run_now(admit(attempt))
        if isinstance(allowed, Exception):
            return _refuse(attempt, allowed)
        try:
            with trying(attempt.this_try), witness() as verdicts:
                result = action(allowed)
        except BaseException as error:
            run_now(ending.raised(attempt, error, verdicts))
            raise
        # A coroutine function under someone's plain decorator: it has not acted yet.
        if inspect.iscoroutine(result):
            attempt.waiter = Awaiting()
            return _awaited(attempt, lambda: result)
        run_now(ending.returned(attempt, result, verdicts))
        return result


def enter(
    rules: Rules, proposal: Proposal, action: Callable[[Arguments], Any], again: Callable[[], Any]
) -> Any:
    """As `call`, where `action` only makes a context manager. `again` makes the call anew."""
    with framework_span():
        attempt = Attempt(rules, proposal, Blocking())
        allowed = run_now(admit(attempt))
        if isinstance(allowed, Exception):
            return _refuse(attempt, allowed)
    manager = action(allowed)
    opened = OpenCall(attempt, manager, again)
    return opened.ablock() if hasattr(manager, "__aenter__") else opened.block()


async def acall(
    rules: Rules, proposal: Proposal, action: Callable[[Arguments], Awaitable[Any]]
) -> Any:
    with framework_span():
        attempt = Attempt(rules, proposal, Awaiting())
        allowed = await admit(attempt)
        if isinstance(allowed, Exception):
            instead = _refuse(attempt, allowed)
            return await instead if inspect.isawaitable(instead) else instead
        return await _awaited(attempt, lambda: action(allowed))


def _refuse(attempt: Attempt, refusal: Denied | ApprovalPending) -> Any:
    if not callable(attempt.rules.otherwise):
        raise refusal
    attempt.spans.replaced(outcome_of(refusal))
    return attempt.rules.otherwise(refusal)


async def _awaited(attempt: Attempt, act: Callable[[], Awaitable[Any]]) -> Any:
    try:
        with trying(attempt.this_try), witness() as verdicts:
            result = await act()
    except BaseException as error:
        await ending.raised(attempt, error, verdicts)
        raise
    await ending.returned(attempt, result, verdicts)
    return result
