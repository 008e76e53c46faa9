"""Holds the spans of any number of traces in little memory, and assembles one trace at a time.

The last line of the last file may belong to the first trace, so none is whole before the end.
"""

import marshal
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from otel_agent_obs._traces.approvals import approvals_of, is_wait
from otel_agent_obs._traces.conventions import outcome_of
from otel_agent_obs._traces.spans import Event, Span
from otel_agent_obs._traces.traces import Trace, trace_of
from otel_agent_obs._traces.verdicts import History


class Shelf:
    def __init__(self, spans: Iterable[Span], keep: Callable[[Span], Span]) -> None:
        self._packed: defaultdict[str, list[bytes]] = defaultdict(list)
        self._starts: dict[str, int] = {}
        self._with_approvals: set[str] = set()
        self._history = History()
        for span in spans:
            self._add(keep(span), fullness=len(span.attributes))

    @property
    def latest_start(self) -> int:
        return max(self._starts.values(), default=0)

    def traces(self, since: int = 0) -> Iterator[Trace]:
        """The earliest first. They leave the shelf as they are read."""
        approvals = approvals_of({key: self._unpack(key) for key in self._with_approvals})
        for key in sorted(self._packed, key=lambda key: (self._starts.get(key, 0), key)):
            if self._starts.get(key, 0) >= since:
                yield trace_of(key, self._unpack(key), self._history, approvals)
            del self._packed[key]

    def _add(self, span: Span, fullness: int) -> None:
        key = sys.intern(span.trace_id)
        self._history.note(span)
        if is_wait(span) or outcome_of(span) == "paused":
            self._with_approvals.add(key)
        if span.start:
            self._starts[key] = min(span.start, self._starts.get(key, span.start))
        events = [(event.name, event.time, event.attributes) for event in span.events]
        head = (span.span_id, span.parent_id, span.name, span.service, span.start, span.end)
        record: tuple[Any, ...] = (
            *head,
            span.failed,
            span.status_message,
            span.attributes,
            events,
            span.size,
        )
        self._packed[key].append(marshal.dumps((fullness, *record)))

    def _unpack(self, trace_id: str) -> dict[str, Span]:
        # One span may arrive in both views. The fuller copy is kept, whichever came first.
        records = sorted(map(marshal.loads, self._packed[trace_id]), key=lambda record: record[0])
        spans = {}
        for _, span_id, *fields, events, size in records:
            fields += (tuple(Event(*event) for event in events), None, size)
            spans[span_id] = Span(trace_id, span_id, *fields)
        return spans
