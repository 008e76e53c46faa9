"""A gate waits for each hook and for its store, for a limited time. Any fault becomes `Failed`."""

import inspect
from concurrent.futures import Future
from typing import Any, TypeVar

from otel_agent_obs._gate.hooks import Hook, Request
from otel_agent_obs._runtime.functions import name_of
from otel_agent_obs._runtime.steps import Steps
from otel_agent_obs._runtime.timeouts import call_within
from otel_agent_obs._scopes.outcomes import Refusal
from otel_agent_obs._store.dialects import StoreError
from otel_agent_obs._store.jobs import Job, store_limit

T = TypeVar("T")

STORE = "store"  # In `decided_by`, beside the names of hooks.


class Refused(Refusal):
    """Ends the steps of admission. The gate records it, and gives its caller a `Denied`."""

    def __init__(self, reason: str, decided_by: str) -> None:
        super().__init__(reason)
        self.reason = reason
        self.decided_by = decided_by


class Failed(Refused):
    """A step raised (see `__cause__`), ran out of time or gave a wrong kind of answer."""

    @property
    def detail(self) -> str:
        """What may be logged of the cause. A hook's error could quote the arguments."""
        return f" {self.__cause__}" if isinstance(self.__cause__, StoreError) else ""


def answer_of(role: str, hook: Hook, request: Request, seconds: float) -> Steps[Any]:
    outcome, name = (yield from call_within(seconds, hook, request)), name_of(hook)
    return _result_of(outcome, seconds, f"The {role} {name}", name)


def stored(job: Job[T]) -> Steps[T]:
    yield from job.wait(seconds := store_limit())
    return _result_of(job, seconds, "The audit store", STORE)


def wrong_answer(role: str, hook: Hook, answer: object, wanted: str) -> Failed:
    if inspect.iscoroutine(answer):
        answer.close()
    name, kind = name_of(hook), type(answer).__name__
    return Failed(f"The {role} {name} must return {wanted}, not this {kind}.", name)


def _result_of(work: Future[T], seconds: float, who: str, decided_by: str) -> T:
    if work.cancelled() or not work.done():
        raise Failed(f"{who} gave no answer within {seconds:g} s.", decided_by)
    if (error := work.exception()) is not None:
        raise Failed(f"{who} raised {type(error).__name__}.", decided_by) from error
    return work.result()
