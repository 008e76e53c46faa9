"""The processor that `configure` installs. It leaves projection to each destination's thread."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from opentelemetry.trace import TraceFlags

from otel_agent_obs import _names
from otel_agent_obs._configure.other_outputs import other_outputs
from otel_agent_obs._delivery.delivery import EXIT_SECONDS, Delivery, prepare_for_exit
from otel_agent_obs._delivery.pending import PendingSpan
from otel_agent_obs._delivery.span_queue import Urgency
from otel_agent_obs._projection.processor import Projecting
from otel_agent_obs._projection.projector import Projector
from otel_agent_obs._projection.rollup import Node
from otel_agent_obs._projection.span_data import Ended
from otel_agent_obs._runtime.workers import start_thread

_SPAN, _RUN, _IDLE = Urgency.SPAN, Urgency.RUN, Urgency.IDLE
_MANY_NODES = 64


class Pipeline(Projecting):
    """A provider cannot give up a processor, so this one stays and its destinations change."""

    def __init__(self) -> None:
        super().__init__(Projector())
        self._deliveries: Sequence[Delivery] = ()
        self._waited_for_exit = 0.0

    def redirect(
        self, projector: Projector, deliveries: Sequence[Delivery], timeout: float
    ) -> bool:
        """Send spans to `deliveries` from now on, and shut the earlier ones down."""
        earlier, self._deliveries = self._deliveries, ()
        self.use(projector if deliveries else Projector())
        self._deliveries = deliveries
        return all_within(timeout, [delivery.shutdown for delivery in earlier])

    def add(self, delivery: Delivery) -> None:
        self._deliveries = (*self._deliveries, delivery)

    def hand_on(self, ended: Ended) -> None:
        if not ended.context.trace_flags & TraceFlags.SAMPLED:
            return
        urgency = _SPAN
        if ended.is_outermost or ended.attributes.get(_names.OPERATION) == _names.INVOKE_AGENT:
            nodes = self._rollup.nodes
            urgency = _IDLE if len(nodes) == 1 or _all_closed(nodes) else _RUN
        for delivery in self._deliveries:
            delivery.submit(PendingSpan(ended, self.projector), urgency)
        if urgency is not _SPAN and _server_is_stopping():
            self._send_before_exit(may_be_last=urgency is _IDLE)

    def _send_before_exit(self, may_be_last: bool) -> None:
        """Wait now, since no exit handler will run. Half the time is kept for the last run."""
        left = (EXIT_SECONDS if may_be_last else EXIT_SECONDS / 2) - self._waited_for_exit
        if left > 0:
            prepare_for_exit(self._deliveries)
            began = time.monotonic()
            for delivery in self._deliveries:
                delivery.drain(began + left)
            for flush in other_outputs.flushes():
                flush(began + left - time.monotonic())
            self._waited_for_exit += time.monotonic() - began

    def force_flush(self, timeout_millis: float = 30_000) -> bool:
        return all_within(timeout_millis / 1000, [delivery.flush for delivery in self._deliveries])

    def shutdown(self) -> None:
        self.replace(Projector(), ())

    def replace(self, projector: Projector, deliveries: Sequence[Delivery]) -> None:
        """As `redirect`, giving the earlier destinations as long as they would have at exit."""
        prepare_for_exit(self._deliveries)
        self.redirect(projector, deliveries, EXIT_SECONDS)


def _all_closed(nodes: Mapping[int, Node]) -> bool:
    """The node of an ended span stays while anything holds on to the span."""
    return len(nodes) < _MANY_NODES and all(node.closed for node in list(nodes.values()))


def all_within(timeout: float, jobs: Sequence[Callable[[float], object]]) -> bool:
    """Run jobs that take a time limit, side by side, and wait no longer than that for any."""
    deadline = time.monotonic() + timeout
    results: list[object] = []

    def run(job: Callable[[float], object]) -> None:
        results.append(job(timeout))

    threads = []
    for job in jobs:
        try:
            threads.append(start_thread("flush", partial(run, job)))
        except RuntimeError:  # The interpreter is shutting down.
            results.append(job(timeout / len(jobs)))
    for thread in threads:
        thread.join(min(deadline - time.monotonic() + 0.05, threading.TIMEOUT_MAX))
    return len(results) == len(jobs) and False not in results


def _server_is_stopping() -> bool:
    """Whether uvicorn has been told to stop. It will then kill itself, and skip `atexit`.

    Its signal handler is a method of the server, which is how we find the server.
    """
    if "uvicorn.server" not in sys.modules:
        return False
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    return getattr(server, "should_exit", False) is True
