"""Whether a call that ran has settled itself, and the record of its end."""

import inspect
from collections.abc import Sequence

from otel_agent_obs._assessment.records import Verdict
from otel_agent_obs._assessment.severity import worst
from otel_agent_obs._checks.core import Unverified
from otel_agent_obs._checks.publish import Witnessed
from otel_agent_obs._gate.attempt import Attempt
from otel_agent_obs._gate.retry import no_blind_retry
from otel_agent_obs._runtime import faults
from otel_agent_obs._scopes.outcomes import asks_for_input, outcome_of, type_name
from otel_agent_obs._store.repeats import STEPS_TO_COME


async def returned(attempt: Attempt, result: object, verdicts: Witnessed) -> None:
    verdict = _sum_up(attempt, verdicts)
    if attempt.this_try:
        attempt.this_try.checks.discard(STEPS_TO_COME)
    # An awaitable or a generator has its work still to do, where the gate cannot see it.
    lazy = inspect.isawaitable(result) or inspect.isgenerator(result) or inspect.isasyncgen(result)
    if asks_for_input(result):
        phase = _asked(verdicts)
    elif verdicts.did_nothing():
        phase = "no_effect"
    elif _failed(attempt, result):
        phase = "no_effect" if attempt.read_only else "failed"
    elif lazy or verdict not in (None, "observed"):
        phase = "unverified"
        _explain_harmless_repeat(attempt, verdicts)
    else:
        phase = "returned"
    try:
        await attempt.report(phase)
    except BaseException as error:  # Cancelled at the last moment: the caller sees a failure.
        await raised(attempt, error, verdicts)
        raise


async def raised(attempt: Attempt, error: BaseException, verdicts: Witnessed) -> None:
    if isinstance(error, GeneratorExit):  # A coroutine that is being closed may not wait.
        return
    if outcome_of(error) == "ok":  # A hand-off: the work is done.
        await returned(attempt, None, verdicts)
        return
    _sum_up(attempt, verdicts)
    attempt.learn(error_type=type_name(error))
    declined = verdicts.did_nothing(None if isinstance(error, Unverified) else error)
    is_harmless = attempt.read_only or attempt.proposal.never_began(error)
    if declined or is_harmless or isinstance(error, attempt.rules.no_effect):
        await attempt.report("no_effect")
    elif asks_for_input(error):
        await attempt.report(_asked(verdicts))
    elif isinstance(error, Unverified):
        _explain_harmless_repeat(attempt, verdicts)
        await attempt.report("unverified")
    else:
        await attempt.report("paused" if outcome_of(error) == "paused" else "raised")


def _sum_up(attempt: Attempt, verdicts: Witnessed) -> str | None:
    verdict = worst(v.status for v in verdicts)
    attempt.learn(verdict=verdict)
    if this := attempt.this_try:
        this.is_over = True
        # Some are no checks of its own: an `observe`, or those of a gated call inside this one.
        this.checks |= {str(v.correlation_id) for v in verdicts if v.status != "observed"}
    return verdict


def _explain_harmless_repeat(attempt: Attempt, verdicts: Witnessed) -> None:
    """Setting a value to what it is already will hold up every later call that does the same."""
    if no_blind_retry in attempt.rules.guards:
        for check in verdicts.already_met:
            check.warn(
                "found its state as expected before the action, so no_blind_retry will refuse "
                "the same call until a person settles this one",
                "if repeating the action is harmless, give the check baseline=False",
            )


def _asked(verdicts: Sequence[Verdict]) -> str:
    """An MCP tool asks before it acts, and is then called again. A verdict shows that it acted."""
    return "paused" if verdicts else "input_required"


def _failed(attempt: Attempt, result: object) -> bool:
    tool = attempt.spans.tool_call
    if tool and tool.outcome == "error":  # By `obs.current().fail(...)`.
        return True
    rule = attempt.rules.failed or (tool and tool.failed)
    try:
        return bool(rule and rule(result))
    except Exception:
        faults.report("calling failed=")
        return True
