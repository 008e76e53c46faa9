"""One attempt to call a gated function: what is known of it, and how hooks and store are told."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from otel_agent_obs import _names
from otel_agent_obs._gate.freeze import Unfreezable, private_copies
from otel_agent_obs._gate.hooks import Arguments, Denied, Hook, Request
from otel_agent_obs._gate.rules import Rules
from otel_agent_obs._gate.spans import Spans
from otel_agent_obs._gate.waiting import Failed, Waiter
from otel_agent_obs._runtime.faults import logger
from otel_agent_obs._runtime.functions import name_of
from otel_agent_obs._scopes.context import current_run
from otel_agent_obs._scopes.kinds import tool_made_of
from otel_agent_obs._store import dialects, ledger
from otel_agent_obs._store.jobs import Job, Lane, store_limit
from otel_agent_obs._store.records import new_id
from otel_agent_obs._store.repeats import Try

T = TypeVar("T")

STORE = "store"  # In `decided_by`, beside the names of hooks.


@dataclass(frozen=True)
class Proposal:
    """A call that is put to a gate."""

    tool: str
    qualified_name: str  # what the store knows the tool by
    arguments: dict[str, Any]
    passed: dict[str, Any]  # not input: passed on as they are
    sentinels: Sequence[object] = ()  # values that mean something only as the very same object
    never_began: Callable[[BaseException], bool] = lambda error: False
    is_checked_whole: bool = True  # If not, a check inside it may be on just one of its steps.

    def copies(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return private_copies(arguments, self.sentinels)


class Attempt:
    def __init__(self, rules: Rules, proposal: Proposal, waiter: Waiter) -> None:
        self.rules = rules
        self.proposal = proposal
        self.waiter = waiter
        tool = tool_made_of(proposal.tool)
        self.known_as = tool.tool if tool else proposal.tool  # to the model
        self.read_only = tool is not None and tool.read_only
        self.database = rules.store._database if rules.store else None
        self.frozen: dict[str, Any] = {}  # Only copies of these ever leave this object.
        self.reason: str | None = None
        self.actor: str | None = None
        self.rejected_by: str | None = None
        self.lane = Lane(self.database.jobs) if self.database else None
        self.this_try: Try | None = None  # With a store, from the freeze on.
        self.has_run = False

        call_id, run = new_id("call"), current_run()
        ids = run.ids if run else {}
        self.spans = Spans(proposal.tool, call_id, proposal.arguments)
        self.entry = ledger.Entry(
            id=call_id,
            tool=proposal.qualified_name,
            run_id=ids.get(_names.RUN_ID),
            conversation_id=ids.get(_names.CONVERSATION_ID),
            request_id=ids.get(_names.REQUEST_ID),
            traceparent=self.spans.traceparent,
        )

    def learn(self, **facts: Any) -> None:
        self.entry = replace(self.entry, **facts)

    def arguments(self) -> dict[str, Any]:
        return self.proposal.copies(self.frozen) | self.proposal.passed

    def request(self, phase: str = "proposed") -> Request:
        entry = self.entry
        return Request(
            tool=self.proposal.tool,
            arguments=Arguments(self.arguments()),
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

    async def ask(self, role: str, hook: Hook, phase: str = "proposed") -> Any:
        try:
            return await self.waiter.quick_call(self.rules.hook_timeout, hook, self.request(phase))
        except Failed as failure:
            name, cause = name_of(hook), failure.__cause__
            raise self.breakdown(f"The {role} {name} {failure}", name, cause) from cause

    async def stored(self, work: Job[T]) -> T:
        try:
            return await self.waiter.result(store_limit(), work)
        except Failed as failure:
            cause = failure.__cause__
            raise self.breakdown(f"The audit store {failure}", STORE, cause) from cause

    async def record(self, phase: str) -> None:
        if self.database:
            await self.stored(self.write(ledger.record, phase, self.actor))

    def write(self, change: Callable[..., T], *args: Any, must: bool = False) -> Job[T]:
        """Start `change(database, entry, *args)` after any earlier write, awaited or given up."""
        assert self.lane
        return self.lane.submit(partial(change, self.database, self.entry, *args), must=must)

    # --- A step that is too late to deny anything ---

    async def report(self, phase: str, *, to_store: bool = True) -> None:
        """Tell the store and every auditor how the attempt ended. What happened stands."""
        store_works = self.database is not None and to_store
        if store_works:
            store_works = await self._told(self._write_ending(phase))
        for auditor in self.rules.auditors:
            try:
                request, limit = self.request(phase), self.rules.hook_timeout
                if await self.waiter.quick_call(limit, auditor, request) is not None:
                    raise Failed("did not return None")
            except (Failed, Unfreezable) as failure:
                self._degraded(f"auditor {name_of(auditor)}", failure)
                if store_works:
                    await self._told(self.write(ledger.note, "audit_degraded", name_of(auditor)))

    def _write_ending(self, phase: str) -> Job[None]:
        if self.has_run:  # Left as `running`, it would hold up every repeat until a person came.
            return self.write(ledger.end, phase, self.actor, self.this_try, must=True)
        return self.write(ledger.record, phase, self.actor)

    async def _told(self, write: Job[None]) -> bool:
        try:
            await self.waiter.result(store_limit(), write)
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
            *(self.proposal.tool, self.entry.id, who, failure, outlook, _detail(failure.__cause__)),
        )


def _detail(cause: BaseException | None) -> str:
    """The store's errors are safe to log. A hook's may quote the arguments."""
    return f" {cause}" if isinstance(cause, dialects.StoreError) else ""
