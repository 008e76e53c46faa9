"""`check_reply`: an alarm for each claim of a reply that the run's calls or the world refute."""

import os
import re
from collections.abc import Iterable

from otel_agent_obs import _names
from otel_agent_obs._assessment.records import REASONS, Verdict
from otel_agent_obs._checks.publish import publish_claim
from otel_agent_obs._claims.facts import Assertion, Facts, facts_in
from otel_agent_obs._claims.finders import Actions, Claim, Find, claims_in, tool_names
from otel_agent_obs._claims.support import Calls, Contradiction
from otel_agent_obs._payload.canonical import encode
from otel_agent_obs._runtime.validation import require_callback
from otel_agent_obs._scopes.context import current_run
from otel_agent_obs._scopes.engine import child
from otel_agent_obs._scopes.settings import settings


def check_reply(
    text: str,
    *,
    actions: Actions = (),
    facts: Facts | None = None,
    earlier: Iterable[str] = (),
    find: Find | None = None,
) -> list[Verdict]:
    """Hold what a reply claims against the run's tool calls, and against the world.

    It returns a `not_observed` verdict for each claim that the evidence contradicts, with the
    sentence in its `observed_state`. An empty list proves nothing: a claim may have been missed.

    Example:
        >>> with obs.agent("support"):
        ...     [verdict] = obs.check_reply("I have refunded your order.", actions=["refund"])
        >>> verdict.tool, verdict.reason
        ('refund', 'claim_without_call')
        >>> print(*obs.check_reply("All 12 tests pass.", facts={r"tests? pass": lambda: False}))
        The reply says "tests pass", but that was not observed.

    Args:
        text: What the agent is about to say.
        actions: The names of the tools that write; claims are then found in English. Or a
            mapping from each name to regular expressions, in any language, that find its claims.
        facts: A mapping from a regular expression, matched in any letter case, to a function that
            reads the world now. The function takes no arguments, or the match, and runs only if
            the reply asserts the pattern. If it gives something false or raises, the claim is
            `claim_not_observed`.
        earlier: The names of the tools that were called in earlier turns of the conversation.
        find: `f(text, actions)`, in place of the built-in finder. It returns pairs of a sentence
            and the tools that it may mean.

    Raises:
        RuntimeError: There are `actions`, and no `obs.agent` encloses the call.
        TypeError: An argument, or the answer of `find`, has the wrong form, or a function of
            `facts` is async.
        ValueError: A pattern does not compile, or `find` names a tool that is not an action.
    """
    if not isinstance(text, str):
        raise TypeError(f"check_reply takes the reply's text, not a {type(text).__name__}")
    if find is not None:
        require_callback("find", find, ("text", "actions"), can_await=False)
    names, checked_facts = tool_names("actions", actions), facts_in(facts)
    run = current_run()
    if run is None and names:
        raise RuntimeError("check_reply needs the run's tool calls; call it inside obs.agent(...)")

    calls = Calls(run.tool_calls() if run else [], tool_names("earlier", earlier), names)
    claims = list(claims_in(text, actions, names, find, calls.used))
    verdicts = _against_calls(claims, calls)
    assertions = [each for fact in checked_facts for each in fact.assertions_in(text)]
    for verdict in verdicts:
        publish_claim(verdict, {})
    verdicts += filter(None, map(_record_fact, assertions))
    _record_open_claims(claims, calls)
    return verdicts


def _against_calls(claims: list[Claim], calls: Calls) -> list[Verdict]:
    # A reply often says one thing twice, and that is one alarm.
    sentences: dict[Contradiction, str] = {}
    for claim in claims:
        for contradiction in calls.contradictions(claim):
            sentences.setdefault(contradiction, claim.sentence)
    return [
        _verdict(found.reason, found.tool, _target(found, sentence), sentence, found.tool)
        for found, sentence in sentences.items()
    ]


def _target(found: Contradiction, sentence: str) -> str:
    """Such as "refund for A-2", with the id as the sentence spells it."""
    if not found.stranger:
        return found.tool
    spelled = re.search(re.escape(found.stranger), sentence, re.IGNORECASE)
    return f"{found.tool} for {spelled[0] if spelled else found.stranger}"


def _verdict(
    reason: str, subject: str, target: str, sentence: str, tool: str | None = None
) -> Verdict:
    return Verdict(
        status=REASONS[reason].status,
        reason=reason,
        correlation_id=os.urandom(8).hex(),
        target=target,
        observed_state=sentence,
        check=f"claim {subject}",
        tool=tool,
    )


def _record_fact(said: Assertion) -> Verdict | None:
    """A fact that holds gets a span with no verdict, which shows that a false one was mended."""
    fact = {_names.FACT: settings.digest_key.digest(encode([said.pattern, said.question]))}
    if said.holds:
        with child(f"claim {said.pattern}", fact) as call:
            call.capture(_names.CLAIM, said.sentence)
        return None
    verdict = _verdict("claim_not_observed", said.pattern, said.words, said.sentence)
    publish_claim(verdict, fact)
    return verdict


def _record_open_claims(claims: list[Claim], calls: Calls) -> None:
    """Spans with no verdict, by which the report finds the sentence if an action fails later."""
    sentences: dict[tuple[str, str], str] = {}
    for claim in claims:
        for awaited in calls.awaited(claim):
            sentences.setdefault(awaited, claim.sentence)
    for (tool, correlation_id), sentence in sentences.items():
        with child(f"claim {tool}", {_names.AWAITS: correlation_id}) as call:
            call.capture(_names.CLAIM, sentence)
