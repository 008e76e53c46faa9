"""`check_reply`: an alarm for each thing that a reply says is done, and the run's calls do not."""

import os
from collections.abc import Iterable

from otel_agent_obs import _names
from otel_agent_obs._assessment.records import REASONS, Verdict
from otel_agent_obs._checks.publish import publish_claim
from otel_agent_obs._claims.finders import Actions, Find, claims_in, tool_names
from otel_agent_obs._claims.support import Calls, Contradiction
from otel_agent_obs._runtime.validation import require_callback
from otel_agent_obs._scopes.context import current_run
from otel_agent_obs._scopes.engine import child


def check_reply(
    text: str, *, actions: Actions, earlier: Iterable[str] = (), find: Find | None = None
) -> list[Verdict]:
    """Hold the sentences that say an action is done against the run's tool calls.

    It returns a `not_observed` verdict for each claim that the calls contradict, with the sentence
    in its `observed_state`. An empty list proves nothing: a claim may have been missed.

    Example:
        >>> with obs.agent("support"):
        ...     [verdict] = obs.check_reply("I have refunded your order.", actions=["refund"])
        >>> verdict.tool, verdict.reason
        ('refund', 'claim_without_call')

    Args:
        text: What the agent is about to say.
        actions: The names of the tools that write; claims are then found in English. Or a
            mapping from each name to regular expressions, in any language, that find its claims.
        earlier: The names of the tools that were called in earlier turns of the conversation.
        find: `f(text, actions)`, in place of the built-in finder. It returns pairs of a sentence
            and the tools that it may mean.

    Raises:
        RuntimeError: No `obs.agent` encloses the call, so there are no calls to look at.
        TypeError: An argument, or the answer of `find`, has the wrong form.
        ValueError: A pattern does not compile, or `find` names a tool that is not an action.
    """
    if not isinstance(text, str):
        raise TypeError(f"check_reply takes the reply's text, not a {type(text).__name__}")
    if find is not None:
        require_callback("find", find, ("text", "actions"), can_await=False)
    if (run := current_run()) is None:
        raise RuntimeError("check_reply needs the run's tool calls; call it inside obs.agent(...)")

    names = tool_names("actions", actions)
    calls = Calls(run.tool_calls(), tool_names("earlier", earlier), names)
    # A reply often says one thing twice, and that is one alarm.
    found: dict[Contradiction, str] = {}
    awaited: dict[tuple[str, str], str] = {}
    for claim in claims_in(text, actions, names, find):
        awaited = dict.fromkeys(calls.awaited(claim), claim.sentence) | awaited
        for contradiction in calls.contradictions(claim):
            found.setdefault(contradiction, claim.sentence)
    verdicts = [_verdict(contradiction, sentence) for contradiction, sentence in found.items()]
    for verdict in verdicts:
        publish_claim(verdict)
    for (tool, correlation_id), sentence in awaited.items():
        _record_open_claim(tool, correlation_id, sentence)
    return verdicts


def _record_open_claim(tool: str, correlation_id: str, sentence: str) -> None:
    """A span with no verdict, by which the report finds the sentence if the action fails later."""
    with child(f"claim {tool}", {_names.ACTION + "correlation_id": correlation_id}) as call:
        call.capture(_names.CLAIM, sentence)


def _verdict(contradiction: Contradiction, sentence: str) -> Verdict:
    return Verdict(
        status=REASONS[contradiction.reason].status,
        reason=contradiction.reason,
        correlation_id=os.urandom(8).hex(),
        target=contradiction.tool,
        observed_state=sentence,
        check=f"claim {contradiction.tool}",
        tool=contradiction.tool,
    )
