"""The steps before a gated call, in order. Any of them may deny it, and a fault in one does."""

import time
from collections.abc import Mapping
from uuid import UUID

from otel_agent_obs._gate import retry, spans
from otel_agent_obs._gate.attempt import STORE, Attempt
from otel_agent_obs._gate.freeze import Unfreezable, digest_of
from otel_agent_obs._gate.hooks import ApprovalPending, Ask, Decision, Denied, Deny, Hook
from otel_agent_obs._gate.waiting import Failed
from otel_agent_obs._runtime.functions import name_of
from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._scopes.context import inject
from otel_agent_obs._scopes.outcomes import outcome_of
from otel_agent_obs._store import ledger
from otel_agent_obs._store.database import Database
from otel_agent_obs._store.jobs import Job
from otel_agent_obs._store.repeats import STEPS_TO_COME, Try


async def admit(attempt: Attempt) -> Arguments | Denied | ApprovalPending:
    """The arguments to run the function with, or the reason not to."""
    try:
        return await _steps(attempt)
    except Unfreezable as error:
        denial = attempt.breakdown(error.explanation(), "freeze", error.__cause__)
    except Denied as error:
        denial = error
    attempt.reason, attempt.actor = denial.reason, attempt.rejected_by or denial.decided_by
    attempt.spans.denied(denial)
    await attempt.report("denied", to_store=denial.decided_by != STORE)
    return denial


async def _steps(attempt: Attempt) -> Arguments | ApprovalPending:
    await _transform(attempt)
    await _freeze(attempt)
    attempt.this_try = _as_a_try(attempt)
    claim = retry.Claim(attempt.this_try, attempt.read_only)
    if question := await _guard(attempt, claim):
        attempt.reason = question
        if pending := await _approve(attempt, question):
            return pending
        # A default that is compared by identity has no private copy.
        if digest_of(attempt.frozen) != attempt.entry.digest:
            raise attempt.denial("A default argument changed while it awaited approval.", "freeze")
    await _audit(attempt)
    arguments = attempt.arguments()
    if attempt.database:
        await _claim(attempt, alone=claim.alone)
    attempt.spans.decided("allowed")
    attempt.has_run = True
    return arguments


async def _transform(attempt: Attempt) -> None:
    # Before the first wait, during which the caller could change what it passed.
    attempt.frozen = attempt.proposal.copies(attempt.proposal.arguments)
    for transformer in attempt.rules.transformers:
        answer = await attempt.ask("transformer", transformer)
        if answer is None:
            continue
        # A missing name is refused, not filled in: its default may be the dangerous value.
        if not (
            isinstance(answer, Mapping)
            and answer.keys() - attempt.proposal.passed.keys() == attempt.frozen.keys()
            and all(
                answer.get(name, value) is value for name, value in attempt.proposal.passed.items()
            )
        ):
            wanted = "None or a dict of the same arguments, with injected ones unchanged"
            raise attempt.nonsense("transformer", transformer, answer, wanted)
        attempt.frozen = attempt.proposal.copies({name: answer[name] for name in attempt.frozen})


async def _freeze(attempt: Attempt) -> None:
    attempt.learn(digest=digest_of(attempt.frozen))
    scope = attempt.entry.conversation_id
    if (hook := attempt.rules.scope) is not None:
        answer = await attempt.ask("scope function", hook)
        if not isinstance(answer, str | int | UUID | None):
            raise attempt.nonsense("scope function", hook, answer, "a string, an id or None")
        scope = None if answer is None else str(answer)
    attempt.learn(scope=scope)


def _as_a_try(attempt: Attempt) -> Try | None:
    rules, entry = attempt.rules, attempt.entry
    if not (attempt.database and attempt.lane and entry.identity):
        return None
    likeness = entry.identity
    if rules.identity and rules.identity <= attempt.frozen.keys():
        likeness = entry.identity_by(digest_of({n: attempt.frozen[n] for n in rules.identity}))
    return Try(
        database=attempt.database,
        lane=attempt.lane,
        call_id=entry.id,
        identity=entry.identity,
        likeness=likeness,
        remember_for=0 if attempt.read_only else rules.remember_for or 0,
        may_be_repeated=retry.no_blind_retry not in rules.guards,
        checks=set() if attempt.proposal.is_checked_whole else {STEPS_TO_COME},
    )


async def _guard(attempt: Attempt, claim: retry.Claim) -> str:
    """What the guards want a person to be asked, if anything. The first denial ends it."""
    questions = []
    token = retry.current_claim.set(claim)
    try:
        for guard in attempt.rules.guards:
            match await _answer_of(guard, attempt, claim):
                case None:
                    pass
                case Ask(reason):
                    questions.append(reason)
                case Deny(reason):
                    raise attempt.denial(reason, name_of(guard))
                case answer:
                    raise attempt.nonsense("guard", guard, answer, "None, Deny or Ask")
    finally:
        retry.current_claim.reset(token)
    return " ".join(questions)


async def _answer_of(guard: Hook, attempt: Attempt, claim: retry.Claim) -> object:
    if guard is retry.no_blind_retry and attempt.lane:  # All of its work is the store's.
        return await attempt.stored(attempt.lane.submit(claim.objection))
    return await attempt.ask("guard", guard)


async def _approve(attempt: Attempt, question: str) -> ApprovalPending | None:
    if attempt.rules.approver is not None:
        decision = await _wait_for(attempt.rules.approver, attempt, question)
    elif attempt.database:
        ttl = attempt.rules.approval_ttl
        work = attempt.write(ledger.seek_approval, question, ttl)
        approval = await attempt.stored(work)
        attempt.learn(approval_id=approval.id)
        attempt.spans.saved_approval(approval)
        if approval.actor is None:
            attempt.spans.decided("pending")
            await attempt.report("pending", to_store=False)
            return ApprovalPending(approval.id, inject(), attempt.request(), attempt.known_as)
        decision = Decision(approval.decision == "approved", approval.actor)
    else:
        raise attempt.denial(
            f"It needs approval, and there is nobody to ask: {question}", "approval"
        )
    if not decision.approve:
        attempt.rejected_by = decision.actor
        raise attempt.denial("Approval was asked for, and refused.", "approval")
    attempt.actor = decision.actor
    return None


async def _wait_for(approver: Hook, attempt: Attempt, question: str) -> Decision:
    await attempt.record("waiting")
    request, began = attempt.request(), time.monotonic()
    with attempt.spans.approval(question) as span:
        try:
            answer = await attempt.waiter.call(attempt.rules.approval_ttl, approver, request)
        except Failed as failure:
            name, cause = name_of(approver), failure.__cause__
            if cause and outcome_of(cause) == "paused":
                attempt.spans.decided("pending")
                await attempt.report("pending")
                raise cause from None
            spans.answered(span, "unanswered", None, time.monotonic() - began)
            raise attempt.breakdown(f"The approver {name} {failure}", name, cause) from cause
        except BaseException:  # The caller was cancelled, and must not be kept waiting.
            if attempt.database:
                attempt.write(ledger.record, "withdrawn", None)
            raise
        if not isinstance(answer, Decision):
            raise attempt.nonsense("approver", approver, answer, "a Decision")
        word = "approved" if answer.approve else "rejected"
        spans.answered(span, word, answer.actor, time.monotonic() - began)
    attempt.actor = answer.actor
    await attempt.record(word)
    return answer


async def _audit(attempt: Attempt) -> None:
    for auditor in attempt.rules.auditors:
        if (answer := await attempt.ask("auditor", auditor, "allowed")) is not None:
            raise attempt.nonsense("auditor", auditor, answer, "None")


async def _claim(attempt: Attempt, *, alone: bool) -> None:
    """The last step, so that whatever is recorded as running was about to run."""
    work = attempt.write(ledger.claim, attempt.actor, attempt.this_try, alone)
    try:
        conflict = await attempt.stored(work)
    except BaseException:
        attempt.write(_withdraw, work, must=True)
        raise
    if conflict and conflict.twin:
        raise attempt.denial(retry.explain(conflict.twin), name_of(retry.no_blind_retry))
    if conflict:
        raise attempt.denial(
            "Its approval has just expired, or been used by another call.", "approval"
        )


def _withdraw(database: Database, entry: ledger.Entry, claim: Job[object]) -> None:
    """A claim may commit after its caller has given up, or unbeknown to it. That call never ran."""
    if claim.may_have_committed():
        ledger.withdraw(database, entry)
