"""Hands verdicts to the function of `configure(on_verdict=)`, on a thread of its own."""

import threading
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar

from otel_agent_obs._assessment.traced import TracedVerdict
from otel_agent_obs._export.bell import bell
from otel_agent_obs._export.per_process import PerProcess
from otel_agent_obs._export.processes import Worker
from otel_agent_obs._runtime.faults import logger
from otel_agent_obs._runtime.steps import not_awaitable
from otel_agent_obs._scopes.outcomes import type_name

MAX_WAITING = 10_000

_is_receiving = ContextVar("agent_obs.on_verdict", default=False)


class Scores:
    def __init__(self, receive: Callable[[TracedVerdict], object]) -> None:
        self._queues = PerProcess(_Queue(receive), lambda: _Queue(receive))

    def submit(self, verdict: TracedVerdict) -> None:
        if not _is_receiving.get():  # A function that observes would feed itself for ever.
            self._queues.get().add(verdict)

    def flush(self, timeout: float) -> bool:
        queue = self._queues.running()
        return queue is None or queue.flush(timeout)

    def shutdown(self, timeout: float) -> bool:
        queue = self._queues.running()
        return queue is None or queue.close(timeout)


class _Queue:
    def __init__(self, receive: Callable[[TracedVerdict], object]) -> None:
        self._receive = receive
        self._changed = threading.Condition()
        self._bell = bell()
        self._waiting: deque[TracedVerdict] = deque()
        self._added = self._handed = self._dropped = self._dropped_at_flush = 0
        self._is_closed = False
        self._failures: set[type[BaseException]] = set()

    def start(self) -> None:
        Worker("on_verdict", self._run).start()

    def add(self, verdict: TracedVerdict) -> None:
        with self._changed:
            if len(self._waiting) < MAX_WAITING:
                self._waiting.append(verdict)
                self._added += 1
                self._bell.ring()
                return
            self._dropped += 1
            is_first = self._dropped == 1
        if is_first:
            logger.warning(
                "on_verdict is %d verdicts behind, so it will miss some. This is logged once.",
                MAX_WAITING,
            )

    def flush(self, timeout: float) -> bool:
        """Whether the function has had every verdict since the last flush."""
        with self._changed:
            last, limit = self._added, min(timeout, threading.TIMEOUT_MAX)
            in_time = self._changed.wait_for(lambda: self._handed >= last, limit)
            before, self._dropped_at_flush = self._dropped_at_flush, self._dropped
            return in_time and before == self._dropped

    def close(self, timeout: float) -> bool:
        complete = self.flush(timeout)
        with self._changed:
            missed = self._dropped + self._added - self._handed
            self._is_closed = True
            self._bell.ring()
        if missed:
            logger.warning("on_verdict was too slow, and missed %d of the verdicts.", missed)
        return complete

    def _run(self) -> None:
        _is_receiving.set(True)
        while verdict := self._next():
            self._hand_on(verdict)
            with self._changed:
                self._handed += 1
                self._changed.notify_all()

    def _next(self) -> TracedVerdict | None:
        while not (self._waiting or self._is_closed):
            self._bell.wait(None)
        with self._changed:
            return None if self._is_closed else self._waiting.popleft()

    def _hand_on(self, verdict: TracedVerdict) -> None:
        try:
            not_awaitable(self._receive(verdict))
        except BaseException as error:  # Even sys.exit() must not cost the later verdicts.
            if type(error) not in self._failures:
                self._failures.add(type(error))
                # The type alone: the text may be content.
                logger.warning("on_verdict raised %s. This is logged once.", type_name(error))
