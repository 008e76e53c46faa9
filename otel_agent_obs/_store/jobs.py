"""A store's work for gates and checks: done in order of arrival, by as few threads as it needs."""

import atexit
import heapq
import itertools
import math
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from otel_agent_obs._runtime.steps import Steps, Wait
from otel_agent_obs._store import dialects
from otel_agent_obs._store.forking import ForkAware

T = TypeVar("T")

_IDLE = 2.0  # Seconds after which a thread with no work ends.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0  # Between the tries of a job that must be done.


def store_limit() -> float:
    """Past the store's own limits, which a server that has frozen never gets to apply."""
    return 2 * dialects.TIMEOUT


class Job(Future[T]):
    """Its result is that of its first try. One that `must` be done is tried until it is."""

    def __init__(self, queue: "Queue", work: Callable[[], T], must: bool) -> None:
        super().__init__()
        self.work = work
        self.must = must
        self.over: Future[None] = Future()  # No further try will be made.
        self.pause = _FIRST_PAUSE
        self.started_at: float | None = None
        self._asked_at = time.monotonic()
        self._queue = queue

    def wait(self, limit: float) -> Steps[bool]:
        """Whether it ended in time. If not, and it has not begun, it never will, unless it must."""
        try:
            while not self.done() and (left := limit - self._waited()) > 0:
                yield Wait(self, left)
            return self.done()
        finally:
            if not self.must:
                self.cancel()

    def outcome(self) -> Steps[T]:
        if not (yield from self.wait(limit := store_limit())):
            raise dialects.StoreUnavailable(f"The store gave no answer within {limit:g} s.")
        return self.result()

    def may_have_committed(self) -> bool:
        """Ask this once it is over."""
        return not self.cancelled() and isinstance(
            self.exception(), dialects.CommitUnanswered | None
        )

    def _waited(self) -> float:
        """A wait behind others does not count while the store is getting through them."""
        return time.monotonic() - (self.started_at or max(self._asked_at, self._queue.healthy_at))


class Queue(ForkAware):
    """The threads are daemons, so that a store which hangs cannot keep the process alive."""

    def __init__(self, threads: int) -> None:
        self._most = threads
        self.healthy_at = 0.0
        self._failed_at = -math.inf
        self._reset()
        super().__init__()
        _queues.add(self)

    def submit(
        self, work: Callable[[], T], *, must: bool = False, after: Job[Any] | None = None
    ) -> Job[T]:
        job = Job(self, work, must)
        if must:
            self.owed.add(job.over)
            job.over.add_done_callback(self.owed.discard)
        if after is None:
            self._put(job)
        else:
            after.over.add_done_callback(lambda _: self._put(job))
        return job

    def after_fork(self, *, child: bool) -> None:
        if child:  # The jobs are the parent's to do.
            self._reset()

    def _reset(self) -> None:
        self.owed: set[Future[None]] = set()
        self._changed = threading.Condition()
        self._waiting: list[tuple[float, int, Job[Any]]] = []
        self._order = itertools.count()
        self._threads = self._idle = 0

    def _put(self, job: Job[Any], pause: float = 0) -> None:
        try:
            with self._changed:
                if self._idle <= len(self._waiting) and self._threads < self._most:
                    self._add_thread()
                heapq.heappush(self._waiting, (time.monotonic() + pause, next(self._order), job))
                self._changed.notify()
        except RuntimeError as error:
            if job.set_running_or_notify_cancel():
                job.set_exception(error)
            job.over.set_result(None)

    def _add_thread(self) -> None:
        try:
            threading.Thread(target=self._serve, name="obs-store", daemon=True).start()
        except RuntimeError:  # Out of threads, or the interpreter is exiting.
            if not self._threads:
                raise
        else:
            self._threads += 1

    def _serve(self) -> None:
        while job := self._next():
            if self._try(job):
                job.over.set_result(None)
            else:
                self._put(job, job.pause)
                job.pause = min(2 * job.pause, _LONGEST_PAUSE)

    def _next(self) -> Job[Any] | None:
        with self._changed:
            while (left := self._waiting[0][0] - time.monotonic() if self._waiting else _IDLE) > 0:
                self._idle += 1
                woken = self._changed.wait(left)
                self._idle -= 1
                if not (woken or self._waiting):
                    self._threads -= 1
                    return None
            return heapq.heappop(self._waiting)[-1]

    def _try(self, job: Job[Any]) -> bool:
        """Whether the job is over."""
        first = job.started_at is None
        if first and not job.set_running_or_notify_cancel():
            return True
        job.started_at = time.monotonic()
        try:
            result = job.work()
        except BaseException as error:
            if unavailable := isinstance(error, dialects.StoreUnavailable):
                self._failed_at = time.monotonic()
            if first:
                job.set_exception(error)
            return not (job.must and unavailable)
        # A locked store still answers reads, between writes that each time out.
        if (now := time.monotonic()) - self._failed_at > 1.2 * dialects.TIMEOUT:
            self.healthy_at = now
        if first:
            job.set_result(result)
        return True


class Lane:
    """Jobs that run one after another, whether or not anyone waited for the earlier ones."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._last: Job[Any] | None = None

    def submit(self, work: Callable[[], T], *, must: bool = False) -> Job[T]:
        self._last = job = self._queue.submit(work, must=must, after=self._last)
        return job


_queues: weakref.WeakSet[Queue] = weakref.WeakSet()


@atexit.register
def _finish_what_is_owed() -> None:
    wait([over for queue in list(_queues) for over in queue.owed.copy()], dialects.TIMEOUT)
