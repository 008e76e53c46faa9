"""`Attempt`: the layer that admits one call or denies it, and records how it ended."""

import contextlib
import inspect
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar
from uuid import UUID

from otel_agent_obs import _names
from otel_agent_obs._assessment.severity import worst
from otel_agent_obs._checks.evidence import Evidence
from otel_agent_obs._checks.journal import GatedCall, Journal
from otel_agent_obs._checks.observation import Unverified
from otel_agent_obs._checks.reading import Reader
from otel_agent_obs._gate import retry, spans
from otel_agent_obs._gate.freeze import Unfreezable, digest_of
from otel_agent_obs._gate.hooks import (
    ApprovalPending,
    Ask,
    Decision,
    Denied,
    Deny,
    Hook,
    ReadOnlyArguments,
    Request,
)
from otel_agent_obs._gate.journal import GateJournal
from otel_agent_obs._gate.rules import Rules
from otel_agent_obs._gate.signature import GatedSignature
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.faults import logger
from otel_agent_obs._runtime.functions import is_async, name_of
from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._runtime.steps import Steps
from otel_agent_obs._runtime.timeouts import call_within, in_turn
from otel_agent_obs._scopes.context import current_run, inject
from otel_agent_obs._scopes.driver import Ending, Invocation
from otel_agent_obs._scopes.kinds import tool_made_of
from otel_agent_obs._scopes.outcomes import asks_for_input, outcome_of, type_name
from otel_agent_obs._store import dialects, ledger
from otel_agent_obs._store.database import Database
from otel_agent_obs._store.jobs import Job, Lane, store_limit
from otel_agent_obs._store.records import new_id
from otel_agent_obs._store.repeats import STEPS_TO_COME, Try

T = TypeVar("T")

STORE = "store"  # In `decided_by`, beside the names of hooks.


class Failed(Exception):
    """A hook or the store raised (see `__cause__`) or ran out of time. The text has no content."""


class Attempt(GatedCall):
    def __init__(self, rules: Rules, signature: GatedSignature, invocation: Invocation) -> None:
        super().__init__()
        self.rules = rules
        self.signature = signature
        self.invocation = invocation
        self._given, self.passed = signature.split(invocation)
        self._tool = tool_made_of(signature.name)
        self.known_as = self._tool.tool if self._tool else signature.name  # to the model
        self.database = rules.store._database if rules.store else None
        self.frozen: Arguments = {}  # Only copies of these ever leave this object.
        self.reason: str | None = None
        self.actor: str | None = None
        self.rejected_by: str | None = None
        self.lane = Lane(self.database.jobs) if self.database else None
        self.has_run = False
        self._denial: Denied | None = None

        call_id, run = new_id("call"), current_run()
        ids = run.ids if run else {}
        self.spans = spans.Spans(signature.name, call_id, self._given)
        self.entry = ledger.Entry(
            id=call_id,
            tool=signature.lasting_name,
            run_id=ids.get(_names.RUN_ID),
            conversation_id=ids.get(_names.CONVERSATION_ID),
            request_id=ids.get(_names.REQUEST_ID),
            traceparent=self.spans.traceparent,
        )

    @property
    def read_only(self) -> bool:
        return self.invocation.is_read_only or (self._tool is not None and self._tool.read_only)

    # --- The layer ---

    def prepare(self, invocation: Invocation) -> Steps[None]:
        """Transform the arguments. A denial waits for `before`, which records it."""
        with self._denying():
            yield from self._transform(self._given)
            invocation.arguments = self.arguments()

    def before(self, invocation: Invocation) -> Steps[Ending | None]:
        refusal: Denied | ApprovalPending | None = None
        if not self._denial:
            with self._denying():
                refusal = yield from self._admit()
        if denial := self._denial:
            refusal = denial
            self.reason, self.actor = denial.reason, self.rejected_by or denial.decided_by
            self.spans.denied(denial)
            yield from self.report("denied", to_store=denial.decided_by != STORE)
        if refusal is None:
            return None
        if not callable(self.rules.otherwise):
            raise refusal
        self.spans.replaced(outcome_of(refusal))
        return Ending((yield from invocation.answer(self.rules.otherwise(refusal))), began=False)

    def after(self, ending: Ending) -> Steps[Any]:
        if ending.error is None:
            yield from self._returned(ending.result)
        else:
            yield from self._raised(ending.error, ending.began)
        return ending.result

    def journal(self, reader: Reader, evidence: Evidence) -> Journal:
        assert self.this_try
        return GateJournal(self.this_try, reader, evidence)

    @contextlib.contextmanager
    def _denying(self) -> Iterator[None]:
        try:
            yield
        except Unfreezable as error:
            self._denial = self.breakdown(error.explanation(), "freeze", error.__cause__)
        except Denied as denial:
            self._denial = denial

    # --- The steps before the call, in order. Any of them may deny it, and a fault in one does. ---

    def _admit(self) -> Steps[ApprovalPending | None]:
        yield from self._freeze()
        self.this_try = self._as_a_try()
        claim = retry.Claim(self.this_try, self.read_only)
        if question := (yield from self._guard(claim)):
            self.reason = question
            if pending := (yield from self._approve(question)):
                return pending
            # A default that is compared by identity has no private copy.
            if digest_of(self.frozen) != self.entry.digest:
                raise self.denial("A default argument changed while it awaited approval.", "freeze")
        yield from self._audit()
        self.signature.pass_on(self.invocation)
        if self.database:
            yield from self._claim(alone=claim.alone)
        self.spans.decided("allowed")
        self.has_run = True
        return None

    def _transform(self, arguments: Arguments) -> Steps[None]:
        # Before the first wait, during which the caller could change what it passed.
        self.frozen = self.signature.copies(arguments)
        for transformer in self.rules.transformers:
            answer = yield from self.ask("transformer", transformer)
            if answer is None:
                continue
            # A missing name is refused, not filled in: its default may be the dangerous value.
            if not (
                isinstance(answer, Mapping)
                and answer.keys() - self.passed.keys() == self.frozen.keys()
                and all(answer.get(name, value) is value for name, value in self.passed.items())
            ):
                wanted = "None or a dict of the same arguments, with injected ones unchanged"
                raise self.nonsense("transformer", transformer, answer, wanted)
            self.frozen = self.signature.copies({name: answer[name] for name in self.frozen})

    def _freeze(self) -> Steps[None]:
        self.learn(digest=digest_of(self.frozen))
        scope = self.entry.conversation_id
        if (hook := self.rules.scope) is not None:
            answer = yield from self.ask("scope function", hook)
            if not isinstance(answer, str | int | UUID | None):
                raise self.nonsense("scope function", hook, answer, "a string, an id or None")
            scope = None if answer is None else str(answer)
        self.learn(scope=scope)

    def _as_a_try(self) -> Try | None:
        rules, entry = self.rules, self.entry
        if not (self.database and self.lane and entry.identity):
            return None
        likeness = entry.identity
        if rules.identity and rules.identity <= self.frozen.keys():
            likeness = entry.identity_by(digest_of({n: self.frozen[n] for n in rules.identity}))
        return Try(
            database=self.database,
            lane=self.lane,
            call_id=entry.id,
            identity=entry.identity,
            likeness=likeness,
            remember_for=0 if self.read_only else rules.remember_for or 0,
            may_be_repeated=retry.no_blind_retry not in rules.guards,
            checks=set()
            if self.signature.is_checked or self.invocation.checks
            else {STEPS_TO_COME},
        )

    def _guard(self, claim: retry.Claim) -> Steps[str]:
        """What the guards want a person to be asked, if anything. The first denial ends it."""
        questions = []
        outer = retry.current_claim.get()
        retry.current_claim.set(claim)
        try:
            for guard in self.rules.guards:
                match (yield from self._answer_of(guard, claim)):
                    case None:
                        pass
                    case Ask(reason):
                        questions.append(reason)
                    case Deny(reason):
                        raise self.denial(reason, name_of(guard))
                    case answer:
                        raise self.nonsense("guard", guard, answer, "None, Deny or Ask")
        finally:
            retry.current_claim.set(outer)
        return " ".join(questions)

    def _answer_of(self, guard: Hook, claim: retry.Claim) -> Steps[object]:
        if guard is retry.no_blind_retry and self.lane:  # All of its work is the store's.
            return (yield from self.stored(self.lane.submit(claim.objection)))
        return (yield from self.ask("guard", guard))

    def _approve(self, question: str) -> Steps[ApprovalPending | None]:
        if self.rules.approver is not None:
            decision = yield from self._wait_for(self.rules.approver, question)
        elif self.database:
            ttl = self.rules.approval_ttl
            work = self.write(ledger.seek_approval, question, ttl)
            approval = yield from self.stored(work)
            self.learn(approval_id=approval.id)
            self.spans.saved_approval(approval)
            if approval.actor is None:
                self.spans.decided("pending")
                yield from self.report("pending", to_store=False)
                return ApprovalPending(approval.id, inject(), self.request(), self.known_as)
            decision = Decision(approval.decision == "approved", approval.actor)
        else:
            raise self.denial(
                f"It needs approval, and there is nobody to ask: {question}", "approval"
            )
        if not decision.approve:
            self.rejected_by = decision.actor
            raise self.denial("Approval was asked for, and refused.", "approval")
        self.actor = decision.actor
        return None

    def _wait_for(self, approver: Hook, question: str) -> Steps[Decision]:
        yield from self.record("waiting")
        request, began = self.request(), time.monotonic()
        with self.spans.approval(question) as span:
            try:
                answer = yield from _answer(self.rules.approval_ttl, approver, request)
            except Failed as failure:
                name, cause = name_of(approver), failure.__cause__
                if cause and outcome_of(cause) == "paused":
                    self.spans.decided("pending")
                    yield from self.report("pending")
                    raise cause from None
                spans.answered(span, "unanswered", None, time.monotonic() - began)
                raise self.breakdown(f"The approver {name} {failure}", name, cause) from cause
            except BaseException:  # The caller was cancelled, and must not be kept waiting.
                if self.database:
                    self.write(ledger.record, "withdrawn", None)
                raise
            if not isinstance(answer, Decision):
                raise self.nonsense("approver", approver, answer, "a Decision")
            word = "approved" if answer.approve else "rejected"
            spans.answered(span, word, answer.actor, time.monotonic() - began)
        self.actor = answer.actor
        yield from self.record(word)
        return answer

    def _audit(self) -> Steps[None]:
        for auditor in self.rules.auditors:
            if (answer := (yield from self.ask("auditor", auditor, "allowed"))) is not None:
                raise self.nonsense("auditor", auditor, answer, "None")

    def _claim(self, *, alone: bool) -> Steps[None]:
        """The last step, so that whatever is recorded as running was about to run."""
        work = self.write(ledger.claim, self.actor, self.this_try, alone)
        try:
            conflict = yield from self.stored(work)
        except BaseException:
            self.write(_withdraw, work, must=True)
            raise
        if conflict and conflict.twin:
            raise self.denial(retry.explain(conflict.twin), name_of(retry.no_blind_retry))
        if conflict:
            raise self.denial(
                "Its approval has just expired, or been used by another call.", "approval"
            )

    # --- After the call: whether it has settled itself ---

    def _returned(self, result: object) -> Steps[None]:
        verdicts = self.witnessed
        verdict = self._sum_up()
        if self.this_try:
            self.this_try.checks.discard(STEPS_TO_COME)
        # An awaitable or a generator has its work still to do, where the gate cannot see it.
        lazy = (
            inspect.isawaitable(result) or inspect.isgenerator(result) or inspect.isasyncgen(result)
        )
        if asks_for_input(result):
            phase = self._asked()
        elif verdicts.did_nothing():
            phase = "no_effect"
        elif self._failed(result):
            phase = "no_effect" if self.read_only else "failed"
        elif lazy or verdict not in (None, "observed"):
            phase = "unverified"
            self._explain_harmless_repeat()
        else:
            phase = "returned"
        try:
            yield from self.report(phase)
        except BaseException as error:  # Cancelled at the last moment: the caller sees a failure.
            yield from self._raised(error)
            raise

    def _raised(self, error: BaseException, began: bool = True) -> Steps[None]:
        verdicts = self.witnessed
        if isinstance(error, GeneratorExit):  # A coroutine that is being closed may not wait.
            return
        if outcome_of(error) == "ok":  # A hand-off: the work is done.
            yield from self._returned(None)
            return
        self._sum_up()
        self.learn(error_type=type_name(error))
        declined = verdicts.did_nothing(None if isinstance(error, Unverified) else error)
        is_harmless = self.read_only or not began
        if declined or is_harmless or isinstance(error, self.rules.no_effect):
            yield from self.report("no_effect")
        elif asks_for_input(error):
            yield from self.report(self._asked())
        elif isinstance(error, Unverified):
            self._explain_harmless_repeat()
            yield from self.report("unverified")
        else:
            yield from self.report("paused" if outcome_of(error) == "paused" else "raised")

    def _sum_up(self) -> str | None:
        verdicts = self.witnessed
        verdict = worst(v.status for v in verdicts)
        self.learn(verdict=verdict)
        if this := self.this_try:
            this.is_over = True
            # These include an `observe`, and the checks of a gated call inside this one.
            this.checks |= {str(v.correlation_id) for v in verdicts if v.status != "observed"}
        return verdict

    def _explain_harmless_repeat(self) -> None:
        """Setting a value to what it is already holds up every later call that does so."""
        if retry.no_blind_retry in self.rules.guards:
            for check in self.witnessed.already_met:
                check.warn(
                    "found its state as expected before the action, so no_blind_retry will refuse "
                    "the same call until a person settles this one",
                    "if repeating the action is harmless, give the check baseline=False",
                )

    def _asked(self) -> str:
        """An MCP tool asks before it acts, and is called again. A verdict shows that it acted."""
        return "paused" if self.witnessed else "input_required"

    def _failed(self, result: object) -> bool:
        tool = self.spans.tool_call
        if tool and tool.outcome == "error":  # By `obs.current().fail(...)`.
            return True
        rule = self.rules.failed or (tool and tool.failed)
        try:
            return bool(rule and rule(result))
        except Exception:
            faults.report("calling failed=")
            return True

    # --- What hooks and the store are told ---

    def learn(self, **facts: Any) -> None:
        self.entry = replace(self.entry, **facts)

    def arguments(self) -> dict[str, Any]:
        return self.signature.copies(self.frozen) | self.passed

    def request(self, phase: str = "proposed") -> Request:
        entry = self.entry
        return Request(
            tool=self.signature.name,
            arguments=ReadOnlyArguments(self.arguments()),
            digest=entry.digest,
            scope=entry.scope,
            call_id=entry.id,
            run_id=entry.run_id,
            conversation_id=entry.conversation_id,
            request_id=entry.request_id,
            phase=phase,
            reason=self.reason,
            actor=self.actor,
        )

    # --- Denials ---

    def denial(self, reason: str, decided_by: str) -> Denied:
        return Denied(f"{self.known_as} was not run. {reason}", reason, self.entry.id, decided_by)

    def breakdown(self, what: str, decided_by: str, cause: BaseException | None = None) -> Denied:
        """A denial for a fault. It is logged: `otherwise` might show it to the model alone."""
        denial = self.denial(f"{what}.", decided_by)
        denial.__cause__ = cause
        logger.warning("%s%s", denial, _detail(cause))
        return denial

    def nonsense(self, role: str, hook: Hook, answer: object, wanted: str) -> Denied:
        if inspect.iscoroutine(answer):
            answer.close()
        name, kind = name_of(hook), type(answer).__name__
        return self.breakdown(f"The {role} {name} must return {wanted}, not this {kind}", name)

    # --- Steps that deny when they fail ---

    def ask(self, role: str, hook: Hook, phase: str = "proposed") -> Steps[Any]:
        try:
            return (yield from self._call_hook(hook, phase))
        except Failed as failure:
            name, cause = name_of(hook), failure.__cause__
            raise self.breakdown(f"The {role} {name} {failure}", name, cause) from cause

    def _call_hook(self, hook: Hook, phase: str) -> Steps[Any]:
        steps = _answer(self.rules.hook_timeout, hook, self.request(phase))
        # A hook is soon over, so it may queue for a thread. Its time starts when it gets one.
        return in_turn(steps) if self.invocation.can_await and not is_async(hook) else steps

    def stored(self, work: Job[T]) -> Steps[T]:
        try:
            return (yield from _stored(work))
        except Failed as failure:
            cause = failure.__cause__
            raise self.breakdown(f"The audit store {failure}", STORE, cause) from cause

    def record(self, phase: str) -> Steps[None]:
        if self.database:
            yield from self.stored(self.write(ledger.record, phase, self.actor))

    def write(self, change: Callable[..., T], *args: Any, must: bool = False) -> Job[T]:
        """Start `change(database, entry, *args)` after any earlier write, awaited or given up."""
        assert self.lane
        return self.lane.submit(partial(change, self.database, self.entry, *args), must=must)

    # --- A step that is too late to deny anything ---

    def report(self, phase: str, *, to_store: bool = True) -> Steps[None]:
        """Tell the store and every auditor how the attempt ended. What happened stands."""
        store_works = self.database is not None and to_store
        if store_works:
            store_works = yield from self._told(self._write_ending(phase))
        for auditor in self.rules.auditors:
            try:
                if (yield from self._call_hook(auditor, phase)) is not None:
                    raise Failed("did not return None")
            except (Failed, Unfreezable) as failure:
                self._degraded(f"auditor {name_of(auditor)}", failure)
                if store_works:
                    yield from self._told(
                        self.write(ledger.note, "audit_degraded", name_of(auditor))
                    )

    def _write_ending(self, phase: str) -> Job[None]:
        if self.has_run:  # Left as `running`, it would hold up every repeat until a person came.
            return self.write(ledger.end, phase, self.actor, self.this_try, must=True)
        return self.write(ledger.record, phase, self.actor)

    def _told(self, write: Job[None]) -> Steps[bool]:
        try:
            yield from _stored(write)
        except Failed as failure:
            cause = failure.__cause__
            retried = write.must and isinstance(cause, dialects.StoreUnavailable | None)
            self._degraded(STORE, failure, " It will be tried again." if retried else "")
            return False
        return True

    def _degraded(self, who: str, failure: Exception, outlook: str = "") -> None:
        self.spans.degraded()
        logger.warning(
            "The end of %s (%s) is missing from an audit trail: the %s %s.%s%s",
            *(
                self.signature.name,
                self.entry.id,
                who,
                failure,
                outlook,
                _detail(failure.__cause__),
            ),
        )


def _detail(cause: BaseException | None) -> str:
    """The store's errors are safe to log. A hook's may quote the arguments."""
    return f" {cause}" if isinstance(cause, dialects.StoreError) else ""


def _answer(seconds: float, hook: Hook, request: Request) -> Steps[Any]:
    return _result_of((yield from call_within(seconds, hook, request)), seconds)


def _stored(job: Job[T]) -> Steps[T]:
    yield from job.wait(seconds := store_limit())
    return _result_of(job, seconds)


def _result_of(work: Future[T], seconds: float) -> T:
    if work.cancelled() or not work.done():
        raise Failed(f"gave no answer within {seconds:g} s")
    if (error := work.exception()) is not None:
        raise Failed(f"raised {type(error).__name__}") from error
    return work.result()


def _withdraw(database: Database, entry: ledger.Entry, claim: Job[object]) -> None:
    """A claim may commit although its caller has given up. That call never ran."""
    if claim.may_have_committed():
        ledger.withdraw(database, entry)
