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
from functools import partial
from typing import Any, TypeVar

from otel_agent_obs._runtime.forks import PerProcess
from otel_agent_obs._runtime.steps import Steps, Wait
from otel_agent_obs._runtime.workers import start_thread
from otel_agent_obs._store import dialects

T = TypeVar("T")

_IDLE = 2.0  # Seconds after which a thread with no work ends.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0  # Between the tries of a job that must be done.


def store_limit() -> float:
    """How long to wait for a job. A server that has frozen never applies its own, shorter limit."""
    return 2 * dialects.TIMEOUT


class Job(Future[T]):
    """A future with the first try's result. With `must`, the work is retried through an outage."""

    def __init__(self, pool: "_ThreadPool", work: Callable[[], T], must: bool) -> None:
        super().__init__()
        self.work = work
        self.must = must
        self.over: Future[None] = Future()  # No further try will be made.
        self.pause = _FIRST_PAUSE
        self.started_at: float | None = None
        self._asked_at = time.monotonic()
        self._pool = pool

    def wait(self, limit: float) -> Steps[bool]:
        """Whether the job ended in time. One that has not begun is cancelled, unless `must`."""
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
        """Whether the job's transaction may have been committed. The job must be over."""
        return not self.cancelled() and isinstance(
            self.exception(), dialects.CommitUnanswered | None
        )

    def _waited(self) -> float:
        """A wait behind others does not count while the store is getting through them."""
        return time.monotonic() - (self.started_at or max(self._asked_at, self._pool.healthy_at))


class JobQueue:
    """A store's jobs. A forked child leaves its parent's jobs to the parent."""

    def __init__(self, threads: int) -> None:
        self._pools = PerProcess(partial(_ThreadPool, threads))
        _queues.add(self)

    def submit(
        self, work: Callable[[], T], *, must: bool = False, after: Job[Any] | None = None
    ) -> Job[T]:
        pool = self._pools.get()
        job = Job(pool, work, must)
        if must:
            pool.owed.add(job.over)
            job.over.add_done_callback(pool.owed.discard)
        if after is None:
            pool.put(job)
        else:
            after.over.add_done_callback(lambda _: pool.put(job))
        return job

    def owed(self) -> set[Future[None]]:
        """A future for each unfinished job that must be done."""
        return self._pools.get().owed.copy()


class _ThreadPool:
    """One process's threads for a store. They start when there is work, and end when idle."""

    def __init__(self, most: int) -> None:
        self.owed: set[Future[None]] = set()
        self.healthy_at = 0.0  # when the store last finished a job, with no failure shortly before
        self._failed_at = -math.inf
        self._most = most
        self._changed = threading.Condition()
        self._waiting: list[tuple[float, int, Job[Any]]] = []
        self._order = itertools.count()
        self._threads = self._idle = 0

    def put(self, job: Job[Any], pause: float = 0) -> None:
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
            start_thread("store", self._serve)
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
                self.put(job, job.pause)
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

    def __init__(self, queue: JobQueue) -> None:
        self._queue = queue
        self._last: Job[Any] | None = None

    def submit(self, work: Callable[[], T], *, must: bool = False) -> Job[T]:
        self._last = job = self._queue.submit(work, must=must, after=self._last)
        return job


_queues: weakref.WeakSet[JobQueue] = weakref.WeakSet()


@atexit.register
def _finish_what_is_owed() -> None:
    wait([over for queue in list(_queues) for over in queue.owed()], dialects.TIMEOUT)
