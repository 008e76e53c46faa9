"""Hands verdicts to the function of `configure(on_verdict=)`, on a thread of its own."""

from collections.abc import Callable
from contextvars import ContextVar

from otel_agent_obs._assessment.traced import TracedVerdict
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.steps import not_awaitable
from otel_agent_obs._runtime.workers import Worker
from otel_agent_obs._scopes.outcomes import type_name

MAX_WAITING = 10_000

_is_receiving = ContextVar("agent_obs.on_verdict", default=False)


class VerdictFeed:
    def __init__(self, receive: Callable[[TracedVerdict], object]) -> None:
        self._receive = receive
        self._worker = Worker("on_verdict", self._hand_on, max_items=MAX_WAITING, idle_seconds=None)
        self._dropped = self._dropped_at_flush = 0

    def submit(self, verdict: TracedVerdict) -> None:
        if _is_receiving.get():  # A function that observes would feed itself for ever.
            return
        if self._worker.waiting() >= MAX_WAITING or self._worker.put(verdict):
            self._dropped += 1
            faults.warn_once("on_verdict is %d verdicts behind, so it will miss some.", MAX_WAITING)

    def flush(self, timeout: float) -> bool:
        """Whether the function has had every verdict since the last flush."""
        in_time = self._worker.wait(timeout)
        before, self._dropped_at_flush = self._dropped_at_flush, self._dropped
        return in_time and before == self._dropped

    def shutdown(self, timeout: float) -> bool:
        complete = self.flush(timeout)
        if missed := self._dropped + self._worker.stop():
            faults.logger.warning("on_verdict was too slow, and missed %d of the verdicts.", missed)
        return complete

    def _hand_on(self, verdict: TracedVerdict) -> None:
        _is_receiving.set(True)
        try:
            not_awaitable(self._receive(verdict))
        except BaseException as error:  # Even sys.exit() must not cost the later verdicts.
            # The type alone: the text may be content.
            faults.warn_once("on_verdict raised %s.", type_name(error))
