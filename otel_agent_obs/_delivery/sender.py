"""The thread that sends batches, and acts on the answers.

An outage, a throttle and a refusal are waited out, and the batch is made anew from the queue.
Where the answer blames the batch, it is halved until the span at fault is alone, and that is given
up. An exporter's bare failure may mean either, so its batch is halved too, but a span is given up
only once the destination has accepted others since it first failed.
"""

import random
import time
from collections import deque
from dataclasses import dataclass

from opentelemetry import context

from otel_agent_obs._delivery.outages import OutageLog
from otel_agent_obs._delivery.span_queue import Entry, Schedule, SpanQueue
from otel_agent_obs._delivery.transport import Answer, Result, Transport, cause_of
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.workers import wakeup

# The first pause, in seconds, and the longest that doubling makes it.
_PAUSES = {
    Result.UNAVAILABLE: (0.25, 8.0),
    Result.THROTTLED: (0.5, 30.0),
    Result.REFUSED: (1.0, 30.0),
    Result.BLAMED: (0.01, 5.0),
    Result.FAILED: (0.01, 5.0),
}
_LONGEST_RETRY_AFTER = 3600.0
# Enough to find a few bad spans in a full batch. Past this, it is the destination that is wrong.
_HALVINGS_WITHOUT_PAUSE = 16

_jitter = random.SystemRandom()  # Forked workers must not draw the same numbers.


@dataclass(slots=True)
class _Batch:
    entries: list[Entry]
    # How many requests the destination had accepted when these spans first failed.
    failed_at: int | None = None


class Sender:
    def __init__(
        self, queue: SpanQueue, transport: Transport, schedule: Schedule, outages: OutageLog
    ) -> None:
        self._queue = queue
        self._transport = transport
        self._schedule = schedule
        self._outages = outages
        self._hurry = wakeup()
        self._suspects: deque[_Batch] = deque()
        self._suspect_first = False
        self._accepted = 0
        self._pauses = self._halvings = 0  # since the last accepted request

    def hurry(self) -> None:
        """End a pause of our own choosing. One that the destination asked for goes on."""
        self._hurry.wake()

    def run(self) -> None:
        # Instrumentation libraries honour this plain key as well as the API's private one. Without
        # it, every export request would make a span to export.
        context.attach(context.set_value("suppress_instrumentation", True, context.Context()))
        while not self._queue.stopped:
            self._send(self._next())
        try:
            self._transport.close()
        except Exception:
            faults.report("shutting an exporter down")

    def _next(self) -> _Batch:
        """New spans go before suspects, so that a run of bad ones does not hold up the rest."""
        if not self._suspects:
            self._queue.wait_for_work()
        first, self._suspect_first = self._suspect_first, False
        fresh = [] if first else self._queue.take(self._schedule.batch_size)
        return _Batch(fresh) if fresh or not self._suspects else self._suspects.popleft()

    def _send(self, batch: _Batch) -> None:
        batch.entries = self._queue.mark_sending(batch.entries, True)
        spans = [entry.span for entry in batch.entries]
        if not spans or self._queue.stopped:
            return
        self._hurry.wait(0)  # This attempt answers any flush so far.
        self._outages.trying()
        try:
            answer = self._transport.send(spans)
        except Exception as error:
            answer = Answer(Result.REFUSED, cause_of(error))
        if answer.result is Result.ACCEPTED:
            self._accepted += 1
            self._pauses = self._halvings = 0
            self._outages.accepted(min(answer.rejected, len(spans)), answer.cause)
            self._queue.finish(batch.entries)
            return
        self._outages.failed(answer)
        if answer.result in (Result.BLAMED, Result.FAILED) and not answer.retry_after:
            self._narrow_down(batch, answer)
        else:
            self._wait_out(batch, answer)

    def _wait_out(self, batch: _Batch, answer: Answer) -> None:
        self._queue.mark_sending(batch.entries, False)
        if batch.failed_at is None:
            self._queue.put_back(batch.entries)
        else:
            self._suspects.appendleft(batch)
        if answer.result is Result.THROTTLED or answer.retry_after:
            self._schedule.throttled()
        self._pause(answer)

    def _narrow_down(self, batch: _Batch, answer: Answer) -> None:
        entries, blamed = batch.entries, answer.result is Result.BLAMED
        failed_at = self._accepted if batch.failed_at is None else batch.failed_at
        middle = len(entries) // 2
        if not middle and (blamed or self._accepted > failed_at):
            self._outages.refused()
            self._queue.finish(entries)
        else:
            self._queue.mark_sending(entries, False)
            self._suspects.append(_Batch(entries[middle:], failed_at))
        if middle:
            self._suspects.appendleft(_Batch(entries[:middle], failed_at))
            self._suspect_first = True
            self._halvings += 1
        if not middle or self._halvings > _HALVINGS_WITHOUT_PAUSE:
            self._pause(answer)

    def _pause(self, answer: Answer) -> None:
        first, longest = _PAUSES[answer.result]
        seconds = min(first * 2 ** min(self._pauses, 16), longest) * _jitter.uniform(0.8, 1.2)
        self._pauses += 1
        # Every worker of a service is told the same time, and they should not all return at it.
        asked = min(answer.retry_after, _LONGEST_RETRY_AFTER)
        asked += _jitter.uniform(0, min(asked / 10, 1))
        began = time.monotonic()
        while not self._queue.stopped:
            hurried = self._hurry.wait(began + max(seconds, asked) - time.monotonic())
            if not hurried:
                return
            seconds = min(seconds, first)
