"""`Attempt`: the layer that admits one call or denies it, and records how it ended.

`_admit` lists the steps before the call. `_phase_of_result` and `_phase_of_error` list the endings.
"""

import contextlib
import inspect
import time
from collections.abc import Callable, Iterator, Mapping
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
from otel_agent_obs._gate.waiting import STORE, Failed, Refused, answer_of, stored, wrong_answer
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.functions import is_async, name_of
from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._runtime.steps import Steps, shielded
from otel_agent_obs._runtime.timeouts import in_turn
from otel_agent_obs._scopes.context import carrier_naming, current_run, resumed_approvals
from otel_agent_obs._scopes.driver import Ending, Invocation
from otel_agent_obs._scopes.kinds import tool_made_of
from otel_agent_obs._scopes.outcomes import Suspension, asks_for_input, outcome_of, type_name
from otel_agent_obs._store import ledger
from otel_agent_obs._store.database import Database
from otel_agent_obs._store.dialects import StoreUnavailable
from otel_agent_obs._store.jobs import Job, Lane
from otel_agent_obs._store.records import Entry, new_id
from otel_agent_obs._store.repeats import STEPS_TO_COME, Try

T = TypeVar("T")


class Attempt(GatedCall):
    def __init__(self, rules: Rules, signature: GatedSignature, invocation: Invocation) -> None:
        super().__init__()
        self._rules = rules
        self._signature = signature
        self._invocation = invocation
        self._tool = tool_made_of(signature.name)
        self._known_as = self._tool.tool if self._tool else signature.name  # to the model
        self._given, self._passed_on = signature.split(invocation)
        self._frozen: Arguments = {}  # Only copies of these ever leave this object.
        self._database = rules.store._database if rules.store else None
        self._lane = Lane(self._database.jobs) if self._database else None
        self._reason: str | None = None  # the guards' question, or why the call was denied
        self._actor: str | None = None  # who approved or denied it
        self._rejected_by: str | None = None
        self._denial: Denied | None = None
        self._repeats = retry.RepeatRule()
        self._is_admitted = False

        call_id, run = new_id("call"), current_run()
        ids = run.ids if run else {}
        self._spans = spans.Spans(signature.name, call_id, self._given)
        self._entry = Entry(
            id=call_id,
            tool=signature.lasting_name,
            run_id=ids.get(_names.RUN_ID),
            conversation_id=ids.get(_names.CONVERSATION_ID),
            request_id=ids.get(_names.REQUEST_ID),
            traceparent=self._spans.traceparent,
        )

    # --- The layer ---

    def prepare(self, invocation: Invocation) -> Steps[None]:
        """Transform the arguments. A denial waits for `before`, which records it."""
        with self._denying():
            yield from self._transform()
            invocation.arguments = self._arguments()

    def before(self, invocation: Invocation) -> Steps[Ending | None]:
        refusal: Denied | ApprovalPending | None = None
        if not self._denial:
            with self._denying():
                refusal = yield from self._admit()
        if denial := self._denial:
            refusal = denial
            self._reason, self._actor = denial.reason, self._rejected_by or denial.decided_by
            self._spans.denied(denial)
            yield from self._report("denied", to_store=denial.decided_by != STORE)
        if refusal is None:
            return None
        if not callable(self._rules.otherwise):
            raise refusal
        self._spans.replaced(outcome_of(refusal))
        return Ending((yield from invocation.answer(self._rules.otherwise(refusal))), began=False)

    def after(self, ending: Ending) -> Steps[Any]:
        error = ending.error
        if isinstance(error, GeneratorExit):  # A coroutine that is being closed may not wait.
            self._learn(error_type=type_name(error))
            self._end_without_waiting("raised")
        elif error is None or outcome_of(error) == "ok":  # A hand-off is raised, its work done.
            yield from self._returned(None if error else ending.result)
        else:
            yield from self._raised(error, ending.began)
        return ending.result

    def abandon(self) -> None:
        self._end_without_waiting("no_effect")

    def journal(self, reader: Reader, evidence: Evidence) -> Journal:
        assert self.this_try
        return GateJournal(self.this_try, reader, evidence)

    @contextlib.contextmanager
    def _denying(self) -> Iterator[None]:
        """Keep whatever refuses the call as its denial."""
        try:
            with _freezing():
                yield
        except Refused as refused:
            reason = refused.reason
            message = f"{self._known_as} was not run. {reason}"
            self._denial = Denied(message, reason, self._entry.id, refused.decided_by)
            if isinstance(refused, Failed):  # Logged, or `otherwise` might tell only the model.
                self._denial.__cause__ = refused.__cause__
                faults.logger.warning("%s%s", message, refused.detail)

    # --- Admission. Any step may raise `Refused`, and a fault in any step does. ---

    def _admit(self) -> Steps[ApprovalPending | None]:
        """The steps after the transformers, in order. None means that the function may run."""
        self._freeze()
        yield from self._find_scope()
        self._begin_try()
        if question := (yield from self._guard()):
            yield from self._refuse_doomed_call()
            if pending := (yield from self._approve(question)):
                return pending
            self._require_unchanged()
        yield from self._audit()
        self._invocation.arguments = self._arguments()  # `choose` has had the earlier copies.
        self._signature.pass_on(self._invocation)
        yield from self._claim()
        self._spans.decided("allowed")
        self._is_admitted = True
        return None

    def _transform(self) -> Steps[None]:
        # Copied before the first wait, during which the caller could change what it passed.
        self._frozen = self._signature.copies(self._given)
        passed_on = self._passed_on
        for transformer in self._rules.transformers:
            answer = yield from self._ask("transformer", transformer)
            if answer is None:
                continue
            # A missing name is refused, not filled in: its default may be the dangerous value.
            if not (
                isinstance(answer, Mapping)
                and answer.keys() - passed_on.keys() == self._frozen.keys()
                and all(answer.get(name, value) is value for name, value in passed_on.items())
            ):
                wanted = "None or a dict of the same arguments, with injected ones unchanged"
                raise wrong_answer("transformer", transformer, answer, wanted)
            self._frozen = self._signature.copies({name: answer[name] for name in self._frozen})

    def _freeze(self) -> None:
        self._learn(digest=digest_of(self._frozen))
        if (names := self._rules.identity) and names <= self._frozen.keys():
            self._learn(identity_digest=digest_of({name: self._frozen[name] for name in names}))

    def _find_scope(self) -> Steps[None]:
        hook = self._rules.scope
        scope = None if hook is None else (yield from self._ask("scope function", hook))
        if hook is None or scope is None:
            self._learn(scope=self._entry.conversation_id)
        elif isinstance(scope, str | int | UUID) and not isinstance(scope, bool):
            self._learn(scope=str(scope), is_scoped=1)
        else:
            raise wrong_answer("scope function", hook, scope, "a string, an id or None")

    def _begin_try(self) -> None:
        if self._database and self._lane:
            is_checked = self._signature.is_checked or self._invocation.checks
            self.this_try = self._repeats.this_try = Try(
                database=self._database,
                lane=self._lane,
                entry=self._entry,
                is_read_only=self._is_read_only,
                heeds_remembered=self._rules.remember_for != 0,
                may_be_repeated=retry.no_blind_retry not in self._rules.guards,
                checks=set() if is_checked else {STEPS_TO_COME},
            )

    def _guard(self) -> Steps[str]:
        """What the guards want a person to be asked, if anything. The first denial is final."""
        questions = []
        with self._repeats.in_force():
            for guard in self._rules.guards:
                if guard is retry.no_blind_retry and self._lane:  # Its work is all the store's.
                    answer = yield from stored(self._lane.submit(self._repeats.objection))
                else:
                    answer = yield from self._ask("guard", guard)
                match answer:
                    case None:
                        pass
                    case Ask(reason):
                        questions.append(reason)
                    case Deny(reason):
                        raise Refused(reason, name_of(guard))
                    case _:
                        raise wrong_answer("guard", guard, answer, "None, Deny or Ask")
        return " ".join(questions)

    def _refuse_doomed_call(self) -> Steps[None]:
        """Spare a person from approving a repeat that `_claim` would then refuse."""
        this = self.this_try
        if this and this.entry.identity_digest and not self._repeats.found_none:
            look = partial(ledger.find_twin, this, alone=False)
            if twin := (yield from stored(this.lane.submit(look))):
                raise self._repeats.refusal(twin)

    def _approve(self, question: str) -> Steps[ApprovalPending | None]:
        self._reason = question
        if self._rules.approver is not None:
            answer = yield from self._ask_approver(self._rules.approver, question)
        elif self._database:
            answer = yield from self._seek_saved_approval(question)
        else:
            raise Refused(f"It needs approval, and there is nobody to ask: {question}", "approval")
        if isinstance(answer, ApprovalPending):
            return answer
        if not answer.approve:
            self._rejected_by = answer.actor
            raise Refused("Approval was asked for, and refused.", "approval")
        self._actor = answer.actor
        return None

    def _ask_approver(self, approver: Hook, question: str) -> Steps[Decision | ApprovalPending]:
        yield from self._record("waiting")
        request, began = self._request(), time.monotonic()
        with self._spans.approval(question) as span:
            try:
                answer = yield from answer_of(
                    "approver", approver, request, self._rules.approval_ttl
                )
            except Failed as failure:
                if (pause := failure.__cause__) and outcome_of(pause) == "paused":
                    self._spans.decided("pending")
                    yield from self._report("pending")
                    raise pause from None
                spans.answered(span, "unanswered", None, time.monotonic() - began)
                raise
            except BaseException:  # The caller was cancelled, and must not be kept waiting.
                if self._database:
                    self._write(ledger.record, "withdrawn", None)
                raise
            if not isinstance(answer, Decision):
                raise wrong_answer("approver", approver, answer, "a Decision")
            phase = "approved" if answer.approve else "rejected"
            spans.answered(span, phase, answer.actor, time.monotonic() - began)
        self._actor = answer.actor
        yield from self._record(phase)
        return answer

    def _seek_saved_approval(self, question: str) -> Steps[Decision | ApprovalPending]:
        ttl = self._rules.approval_ttl
        seek = self._write(ledger.seek_approval, resumed_approvals(), question, ttl)
        approval, missed_one = yield from stored(seek)
        self._learn(approval_id=approval.id)
        self._spans.saved_approval(approval)
        if approval.actor is not None:
            return Decision(approval.decision == "approved", approval.actor)
        if missed_one:
            faults.warn_once(
                "%s asks for approval again, though an identical call has been approved for "
                "another conversation or run. If this is that call, make it under "
                "obs.resume(pending.carrier), or give both the same obs.agent(conversation_id=). "
                "Or give the gate a scope= that includes the user.",
                self._entry.tool,
            )
        self._spans.decided("pending")
        yield from self._report("pending", to_store=False)
        carrier = carrier_naming(approval.id)
        return ApprovalPending(approval.id, carrier, self._request(), self._known_as)

    def _require_unchanged(self) -> None:
        """A default that is compared by identity has no private copy, so it may have changed."""
        if digest_of(self._frozen) != self._entry.digest:
            raise Refused("A default argument changed while it awaited approval.", "freeze")

    def _audit(self) -> Steps[None]:
        for auditor in self._rules.auditors:
            yield from self._tell(auditor, "allowed")

    def _claim(self) -> Steps[None]:
        """The last step, so that whatever is recorded as running was about to run."""
        if (this := self.this_try) is None:
            return
        this.remember_for = self._memory()
        claim = self._write(ledger.claim, self._actor, this, self._repeats.found_none)
        try:
            conflict = yield from stored(claim)
        except BaseException:
            self._write(_withdraw, claim, must=True)
            raise
        if conflict and conflict.twin:
            raise self._repeats.refusal(conflict.twin)
        if conflict:
            raise Refused(
                "Its approval has just expired, or been used by another call.", "approval"
            )

    def _memory(self) -> float:
        """For how many seconds the call is remembered, if it takes effect."""
        if self._rules.remember_for is not None:
            return self._rules.remember_for
        # A tool set's one gate also covers clicks and test runs, which are meant to be repeated.
        is_known_write = (
            not self._signature.is_dispatched
            or self._invocation.checks
            or self._entry.identity_digest
            or any(v.tool == self._known_as for v in (*self.witnessed, *self.witnessed.findings))
        )
        return retry.DEFAULT_MEMORY if self._repeats.was_asked and is_known_write else 0

    # --- Endings. `ledger.UNSETTLED` says which of these phases leave the effect in doubt. ---

    def _phase_of_result(self, result: object) -> str:
        if asks_for_input(result):
            return self._phase_of_question()
        if self.witnessed.did_nothing():
            return "no_effect"
        if self._reports_failure(result):
            return "no_effect" if self._is_read_only else "failed"
        if _has_work_left(result) or self._entry.verdict not in (None, "observed"):
            return "unverified"
        return "returned"

    def _phase_of_error(self, error: BaseException, began: bool) -> str:
        is_from_a_check = isinstance(error, Unverified)  # The function itself returned.
        if not began or self._is_read_only or isinstance(error, self._rules.no_effect):
            return "no_effect"
        if self.witnessed.did_nothing(None if is_from_a_check else error):
            return "no_effect"
        if isinstance(error, Suspension):
            return "input_required"
        if asks_for_input(error):
            return self._phase_of_question()
        if is_from_a_check:
            return "unverified"
        return "paused" if outcome_of(error) == "paused" else "raised"

    def _phase_of_question(self) -> str:
        """An MCP tool asks before it acts, and is called again. A verdict shows that it acted."""
        return "paused" if self.witnessed else "input_required"

    def _reports_failure(self, result: object) -> bool:
        tool = self._spans.tool_call
        if tool and tool.outcome == "error":  # By `obs.current().fail(...)`.
            return True
        rule = self._rules.failed or (tool and tool.failed)
        try:
            return bool(rule and rule(result))
        except Exception:
            faults.report("calling failed=")
            return True

    def _returned(self, result: object) -> Steps[None]:
        self._sum_up_checks()
        if self.this_try:
            self.this_try.checks.discard(STEPS_TO_COME)
        try:
            yield from self._report(self._phase_of_result(result))
        except GeneratorExit:
            raise
        except BaseException as error:  # Cancelled at the last moment: the caller sees a failure.
            yield from self._raised(error, began=True)
            raise

    def _raised(self, error: BaseException, began: bool) -> Steps[None]:
        self._sum_up_checks()
        self._learn(error_type=type_name(error))
        report = self._report(self._phase_of_error(error, began))
        yield from shielded(report) if self._invocation.can_await else report

    def _sum_up_checks(self) -> None:
        verdicts = self.witnessed
        self._learn(verdict=worst(verdict.status for verdict in verdicts))
        if this := self.this_try:
            this.is_over = True
            this.remember_for = self._memory()  # A check may have turned up inside the function.
            # These include an `observe`, and the checks of a gated call inside this one.
            this.checks |= {str(v.correlation_id) for v in verdicts if v.status != "observed"}

    # --- Reporting an ending, which is too late to deny anything ---

    def _report(self, phase: str, *, to_store: bool = True) -> Steps[None]:
        """Tell the store and every auditor how the attempt ended. What happened stands."""
        if phase == "unverified":
            self._explain_harmless_repeat()
        store_works = self._database is not None and to_store
        if store_works and self._is_admitted:
            # Left as `running`, the call would hold up every repeat until a person came.
            end = self._write(ledger.end, phase, self._actor, self.this_try, must=True)
            store_works = yield from self._went_through(end)
        elif store_works:
            store_works = yield from self._went_through(
                self._write(ledger.record, phase, self._actor)
            )
        for auditor in self._rules.auditors:
            try:
                with _freezing():
                    yield from self._tell(auditor, phase)
            except Failed as failure:
                self._degraded(failure)
                if store_works:
                    note = self._write(ledger.note, "audit_degraded", name_of(auditor))
                    yield from self._went_through(note)

    def _end_without_waiting(self, phase: str) -> None:
        """Only the store is told, since an auditor would have to be waited for."""
        if self._database:
            self._sum_up_checks()
            self._write(ledger.end, phase, self._actor, self.this_try, must=True)

    def _went_through(self, write: Job[None]) -> Steps[bool]:
        try:
            yield from stored(write)
        except Failed as failure:
            is_retried = write.must and isinstance(failure.__cause__, StoreUnavailable | None)
            self._degraded(failure, " It will be tried again." if is_retried else "")
            return False
        return True

    def _degraded(self, failure: Failed, outlook: str = "") -> None:
        self._spans.degraded()
        faults.logger.warning(
            "The end of %s (%s) is missing from an audit trail. %s",
            *(self._signature.name, self._entry.id, failure.reason + outlook + failure.detail),
        )

    def _explain_harmless_repeat(self) -> None:
        """A call that sets a value to what it already is stays unsettled, which may surprise."""
        if retry.no_blind_retry in self._rules.guards:
            for check in self.witnessed.already_met:
                check.warn(
                    "found its state as expected before the action, so no_blind_retry will refuse "
                    "the same call until a person settles this one",
                    "if repeating the action is harmless, give the check baseline=False",
                )

    # --- What hooks and the store are told ---

    @property
    def _is_read_only(self) -> bool:
        return bool(self._invocation.is_read_only or (self._tool and self._tool.read_only))

    def _learn(self, **facts: Any) -> None:
        self._entry = replace(self._entry, **facts)

    def _arguments(self) -> dict[str, Any]:
        return self._signature.copies(self._frozen) | self._passed_on

    def _request(self, phase: str = "proposed") -> Request:
        entry = self._entry
        return Request(
            tool=self._signature.name,
            arguments=ReadOnlyArguments(self._arguments()),
            digest=entry.digest,
            scope=entry.scope,
            call_id=entry.id,
            run_id=entry.run_id,
            conversation_id=entry.conversation_id,
            request_id=entry.request_id,
            phase=phase,
            reason=self._reason,
            actor=self._actor,
        )

    def _ask(self, role: str, hook: Hook, phase: str = "proposed") -> Steps[Any]:
        steps = answer_of(role, hook, self._request(phase), self._rules.hook_timeout)
        # A hook is soon over, so it may queue for a thread. Its time starts when it gets one.
        return in_turn(steps) if self._invocation.can_await and not is_async(hook) else steps

    def _tell(self, auditor: Hook, phase: str) -> Steps[None]:
        if (answer := (yield from self._ask("auditor", auditor, phase))) is not None:
            raise wrong_answer("auditor", auditor, answer, "None")

    def _record(self, phase: str) -> Steps[None]:
        if self._database:
            yield from stored(self._write(ledger.record, phase, self._actor))

    def _write(self, change: Callable[..., T], *args: Any, must: bool = False) -> Job[T]:
        """Start `change(database, entry, *args)`, after this call's earlier writes."""
        assert self._lane
        return self._lane.submit(partial(change, self._database, self._entry, *args), must=must)


@contextlib.contextmanager
def _freezing() -> Iterator[None]:
    try:
        yield
    except Unfreezable as error:
        raise Failed(f"{error.explanation()}.", "freeze") from error.__cause__


def _has_work_left(result: object) -> bool:
    """An awaitable or a generator does its work later, where the gate cannot see it."""
    return inspect.isawaitable(result) or inspect.isgenerator(result) or inspect.isasyncgen(result)


def _withdraw(database: Database, entry: Entry, claim: Job[object]) -> None:
    """A claim may commit although its caller has given up. That call never ran."""
    if claim.may_have_committed():
        ledger.withdraw(database, entry)
