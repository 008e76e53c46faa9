"""The processor that `configure` installs. It leaves projection to each destination's thread."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from opentelemetry.trace import StatusCode, TraceFlags

from otel_agent_obs import _names
from otel_agent_obs._export import allowlist
from otel_agent_obs._export.delivery import EXIT_SECONDS, Delivery, prepare_for_exit
from otel_agent_obs._export.extras import extras
from otel_agent_obs._export.processes import Worker, server_is_stopping
from otel_agent_obs._export.processor import Projecting
from otel_agent_obs._export.projector import Projector
from otel_agent_obs._export.rollup import Node
from otel_agent_obs._export.schedule import Urgency
from otel_agent_obs._export.sizes import size_at_most
from otel_agent_obs._export.span_data import Ended, SpanData

_SPAN_BYTES = 2048  # about what a span without content takes in memory
_SPAN, _RUN, _IDLE = Urgency.SPAN, Urgency.RUN, Urgency.IDLE
_ERROR = StatusCode.ERROR
_SMALL_KEYS = allowlist.ALLOWED | allowlist.EVIDENCE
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
            delivery.submit(_Parcel(ended, self.projector), urgency)
        if urgency is not _SPAN and server_is_stopping():
            self._send_before_exit(may_be_last=urgency is _IDLE)

    def _send_before_exit(self, may_be_last: bool) -> None:
        """The time that `atexit` would have had is spent here. Half is kept for the last run."""
        left = (EXIT_SECONDS if may_be_last else EXIT_SECONDS / 2) - self._waited_for_exit
        if left > 0:
            prepare_for_exit(self._deliveries)
            began = time.monotonic()
            for delivery in self._deliveries:
                delivery.drain(began + left)
            for flush in extras.flushes():
                flush(began + left - time.monotonic())
            self._waited_for_exit += time.monotonic() - began

    def force_flush(self, timeout_millis: float = 30_000) -> bool:
        return all_within(timeout_millis / 1000, [delivery.flush for delivery in self._deliveries])

    def shutdown(self) -> None:
        self.replace(Projector(), ())

    def replace(self, projector: Projector, deliveries: Sequence[Delivery]) -> None:
        """As `redirect`, and the earlier destinations get the time that they would at exit."""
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

    workers = []
    for job in jobs:
        worker = Worker("flush", partial(run, job))
        try:
            worker.start()
            workers.append(worker)
        except RuntimeError:  # The interpreter is shutting down.
            results.append(job(timeout / len(jobs)))
    for worker in workers:
        worker.join(deadline - time.monotonic() + 0.05)
    return len(results) == len(jobs) and False not in results


class _Parcel:
    __slots__ = ("_projector", "_span", "size")

    def __init__(self, ended: Ended, projector: Projector) -> None:
        self._span: SpanData = ended
        self._projector = projector
        size = _SPAN_BYTES
        if not _SMALL_KEYS.issuperset(ended.attributes):
            size += _size(ended.attributes)
        for event in ended.events:
            size += _size(event.attributes or {})
        if ended.content:
            for piece in ended.content.pieces:
                size += len(piece.data)
            for note in ended.content.notes:
                size += _size(note.attributes)
        self.size = size

    @property
    def vital(self) -> bool:
        """Whether it is an alarm: a verdict other than observed, an error or a denial."""
        attributes = self._span.attributes
        return (
            attributes.get(_names.VERDICT, "observed") != "observed"
            or self._span.status.status_code is _ERROR
            or attributes.get(_names.OUTCOME) == "denied"
            or attributes.get(_names.GATE_DECISION) == "denied"
        )

    def project(self) -> SpanData:
        return self._projector.project(self._span) if isinstance(self._span, Ended) else self._span

    def shed(self) -> None:
        if self.size > _SPAN_BYTES and isinstance(self._span, Ended):
            self._span, self.size = self._projector.without_content(self._span), _SPAN_BYTES

    def shrink(self) -> None:
        self._span = self.project()
        self.size = size_at_most(self._span)


def _size(value: Any) -> int:
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, tuple):
        return sum(map(_size, value))
    return sum(map(_size, value.values())) if isinstance(value, Mapping) else 8
