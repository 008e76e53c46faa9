"""The thread that sends batches, and tells a bad span from an outage.

Most failures do not say whose fault they are: a 500, a 403 or a reset may be an outage, or may come
from one span. So a batch that keeps failing is halved, while newer spans go on being sent. A span
that fails alone is tried again and again. It is given up only if other spans keep getting through
between its tries, which never happens in an outage.

A rate limiter may answer 503 too, and then lets through whichever request comes first after a
pause. So that request holds the spans in doubt together, and one success can end the search.
"""

import math
import random
import time
from collections import deque
from dataclasses import dataclass
from enum import Enum, auto
from itertools import accumulate

from opentelemetry import context

from otel_agent_obs._delivery.outages import OutageLog
from otel_agent_obs._delivery.sizes import MAX_REQUEST_BYTES
from otel_agent_obs._delivery.span_queue import QueuedSpan, Schedule, SpanQueue
from otel_agent_obs._delivery.transport import AnswerKind, ExportAnswer, Transport, cause_of
from otel_agent_obs._runtime import faults

# The first pause, in seconds, and the longest that doubling makes it.
_PAUSES = {
    AnswerKind.UNREACHABLE: (0.25, 8.0),
    AnswerKind.THROTTLED: (0.5, 30.0),
    AnswerKind.UNAVAILABLE: (0.25, 5.0),
    AnswerKind.REFUSED: (1.0, 5.0),
    AnswerKind.BLAMED: (0.01, 5.0),
    AnswerKind.FAILED: (0.01, 5.0),
}
_PAUSES_ALONE = (0.05, 30.0)
_LONGEST_RETRY_AFTER = 3600.0

# A failure that passes within this time leaves its batch whole, and in order.
_SECONDS_BEFORE_HALVING = 1.5
# Enough to find a few bad spans in a full batch. Past this, the destination is probably down.
_HALVINGS_WITHOUT_PAUSE = 16
# A span is given up once it has failed this often alone, and this often right after others arrived.
_FAILURES_ALONE = 7
_FAILURES_AFTER_OTHERS = 3
# A destination is erratic if it later takes every span of a request that it had failed.
# For this long afterwards, no span is given up.
_ERRATIC_SECONDS = 60.0

_jitter = random.SystemRandom()  # Forked workers must not draw the same numbers.


class _Source(Enum):
    NEW = auto()  # straight from the queue
    HALF = auto()  # of a batch that failed
    ALONE = auto()  # one span that has failed by itself
    TOGETHER = auto()  # spans from the halves and from those alone, which stay there meanwhile


_IN_TURN = (_Source.NEW, _Source.HALF, _Source.ALONE)


@dataclass(slots=True)
class _Batch:
    entries: list[QueuedSpan]
    source: _Source = _Source.NEW
    accepted_before: float = math.inf  # the count of accepted requests at its last failure
    failures_after_others: int = 0
    failures_alone: int = 0
    due: float = 0

    def keep_waiting(self) -> list[QueuedSpan]:
        """Forget the spans that have left the queue, and give the rest."""
        self.entries = [entry for entry in self.entries if entry.span is not None]
        return self.entries


class Sender:
    def __init__(
        self, queue: SpanQueue, transport: Transport, schedule: Schedule, outages: OutageLog
    ) -> None:
        self._queue = queue
        self._transport = transport
        self._schedule = schedule
        self._outages = outages
        self._halves: deque[_Batch] = deque()
        self._alone: list[_Batch] = []
        self._turns = deque(_IN_TURN)
        self._accepted = 0
        self._unexplained: deque[list[QueuedSpan]] = deque(maxlen=64)  # requests that failed
        self._erratic_until = 0.0
        self._is_hurried = self._has_slept = False
        self._clear_pauses()

    def _clear_pauses(self) -> None:
        self._failing_since = math.inf
        self._pauses = self._halvings = 0
        self._new_due = self._retries_due = 0.0  # when new spans may go, and those that failed
        self._asked_due = self._hurried_due = 0.0  # what a shutdown and a flush shorten those to

    def hurry(self) -> None:
        """Shorten a pause of our own choosing. A pause that the destination asked for goes on."""
        self._is_hurried = True
        self._queue.work.wake()

    def run(self) -> None:
        # Instrumentation libraries honour this plain key as well as the API's private one. Without
        # it, every export request would make a span to export.
        context.attach(context.set_value("suppress_instrumentation", True, context.Context()))
        while not self._queue.stopped:
            if self._is_hurried:
                self._shorten_pauses()
            if batch := self._next():
                self._send(batch)
        try:
            self._transport.close()
        except Exception:
            faults.report("shutting an exporter down")

    # --- What to send next ---

    def _next(self) -> _Batch | None:
        """The sources take turns, so that none holds up another. With nothing due, this sleeps."""
        now = time.monotonic()
        for source in self._turns:
            if self._due(source) <= now:
                if together := self._together():
                    return together
                self._turns.remove(source)
                self._turns.append(source)
                return self._take(source)
        soonest = min(map(self._due, _IN_TURN))
        self._queue.work.wait(None if soonest == math.inf else soonest - now)
        self._has_slept = True
        return None

    def _together(self) -> _Batch | None:
        """Spans in doubt in one batch, for the first request after a failure and a pause."""
        has_slept, self._has_slept = self._has_slept, False
        if not has_slept or self._failing_since == math.inf:
            return None
        in_doubt = [entry for batch in (*self._halves, *self._alone) for entry in batch.entries]
        in_doubt.sort(key=lambda entry: entry.number)
        # Not always all of them, or one bad span would use up every request that a limiter allows.
        middle = len(in_doubt) // 2
        chosen = _jitter.choice([in_doubt, in_doubt, in_doubt[:middle], in_doubt[middle:]])
        sizes = accumulate(entry.size for entry in chosen[: self._schedule.batch_size])
        entries = chosen[: sum(size <= MAX_REQUEST_BYTES for size in sizes)]
        return _Batch(entries, _Source.TOGETHER) if entries else None

    def _due(self, source: _Source) -> float:
        if source is _Source.NEW:
            return self._new_due if self._queue.has_packed else math.inf
        if source is _Source.HALF:
            return self._retries_due if self._halves else math.inf
        return max(self._retries_due, min(map(self._due_alone, self._alone), default=math.inf))

    def _due_alone(self, batch: _Batch) -> float:
        """A try that comes right after others have arrived is the one that tells most."""
        in_doubt = batch.failures_after_others < _FAILURES_AFTER_OTHERS
        return 0 if in_doubt and self._accepted > batch.accepted_before else batch.due

    def _take(self, source: _Source) -> _Batch:
        if source is _Source.NEW:
            return _Batch(self._queue.take(self._schedule.batch_size))
        if source is _Source.HALF:
            return self._halves.popleft()
        self._alone.sort(key=self._due_alone, reverse=True)
        return self._alone.pop()

    # --- What an answer means ---

    def _send(self, batch: _Batch) -> None:
        batch.entries = self._queue.mark_sending(batch.entries, True)
        spans = [entry.span for entry in batch.entries]
        if not spans or self._queue.stopped:
            return
        self._outages.trying()
        began = time.monotonic()
        try:
            answer = self._transport.send(spans)
        except Exception as error:
            answer = ExportAnswer(AnswerKind.REFUSED, cause_of(error))
        if answer.kind is AnswerKind.ACCEPTED:
            self._arrived(batch, answer)
            return
        self._outages.failed(answer)
        self._failing_since = min(self._failing_since, began)
        self._queue.mark_sending(batch.entries, False)
        if answer.kind is AnswerKind.THROTTLED or answer.retry_after:
            self._schedule.throttled()
            self._wait_out(batch, answer)
            return
        if answer.kind not in (AnswerKind.UNREACHABLE, AnswerKind.BLAMED):
            self._unexplained.append(batch.entries)
        if answer.kind is AnswerKind.UNREACHABLE or self._may_pass_soon(batch, answer):
            self._wait_out(batch, answer)
        elif batch.source is not _Source.TOGETHER:
            self._narrow_down(batch, answer)

    def _arrived(self, batch: _Batch, answer: ExportAnswer) -> None:
        self._accepted += 1
        self._clear_pauses()
        self._outages.accepted(min(answer.rejected, len(batch.entries)), answer.cause)
        self._queue.finish(batch.entries)
        if batch.source is _Source.TOGETHER:
            self._halves = deque(filter(_Batch.keep_waiting, self._halves))
            self._alone = list(filter(_Batch.keep_waiting, self._alone))
        if any(all(entry.span is None for entry in failed) for failed in self._unexplained):
            self._unexplained.clear()
            self._erratic_until = time.monotonic() + _ERRATIC_SECONDS

    def _may_pass_soon(self, batch: _Batch, answer: ExportAnswer) -> bool:
        """Whether to send the batch again as it is. At exit there is no time for that."""
        return (
            answer.kind in (AnswerKind.UNAVAILABLE, AnswerKind.REFUSED)
            and batch.source is _Source.NEW
            and not (self._halves or self._alone or self._queue.closed)
            and time.monotonic() - self._failing_since < _SECONDS_BEFORE_HALVING
        )

    def _wait_out(self, batch: _Batch, answer: ExportAnswer) -> None:
        if batch.source is _Source.NEW:
            self._queue.put_back(batch.entries)  # It will leave in a full batch, and in order.
        elif batch.source is _Source.HALF:
            self._halves.appendleft(batch)
        elif batch.source is _Source.ALONE:
            self._alone.append(batch)
        self._new_due = self._retries_due = self._pause(answer)

    def _narrow_down(self, batch: _Batch, answer: ExportAnswer) -> None:
        if batch.source is _Source.NEW:
            self._new_due = self._pause(answer)
        if batch.source is not _Source.ALONE:
            self._halvings += 1
        if self._halvings > _HALVINGS_WITHOUT_PAUSE:
            self._retries_due = self._pause(answer)

        entries, middle = batch.entries, len(batch.entries) // 2
        after_others = batch.failures_after_others + (self._accepted > batch.accepted_before)
        if middle:
            # The second half waits behind the others, so a run of bad spans is soon left behind.
            self._halves.appendleft(
                _Batch(entries[:middle], _Source.HALF, self._accepted, after_others)
            )
            self._halves.append(
                _Batch(entries[middle:], _Source.HALF, self._accepted, after_others)
            )
            return
        alone = _Batch(
            entries, _Source.ALONE, self._accepted, after_others, batch.failures_alone + 1
        )
        if answer.kind is AnswerKind.BLAMED or self._is_at_fault(alone):
            self._unexplained.clear()  # This span may be why they failed.
            self._outages.refused()
            self._queue.finish(entries)
        else:
            alone.due = time.monotonic() + _doubled(_PAUSES_ALONE, batch.failures_alone)
            self._alone.append(alone)

    def _is_at_fault(self, alone: _Batch) -> bool:
        return (
            alone.failures_alone >= _FAILURES_ALONE
            and alone.failures_after_others >= _FAILURES_AFTER_OTHERS
            and time.monotonic() > self._erratic_until
        )

    # --- Pauses ---

    def _pause(self, answer: ExportAnswer) -> float:
        """When a pause that begins now should end."""
        now, pauses = time.monotonic(), _PAUSES[answer.kind]
        seconds = _doubled(pauses, self._pauses)
        self._pauses += 1
        # Every worker of a service is told the same time, and they should not all return at it.
        asked = min(answer.retry_after, _LONGEST_RETRY_AFTER)
        asked += _jitter.uniform(0, min(asked / 10, 1))
        self._asked_due, self._hurried_due = now + asked, now + max(asked, pauses[0])
        return now + max(asked, seconds)

    def _shorten_pauses(self) -> None:
        self._is_hurried = False
        latest = self._asked_due if self._queue.closed else self._hurried_due
        self._new_due = min(self._new_due, latest)
        self._retries_due = min(self._retries_due, latest)
        for batch in self._alone:
            batch.due = min(batch.due, time.monotonic() + _PAUSES[AnswerKind.REFUSED][0])


def _doubled(pauses: tuple[float, float], times: int) -> float:
    first, longest = pauses
    return min(first * 2.0 ** min(times, 16), longest) * _jitter.uniform(0.8, 1.2)
