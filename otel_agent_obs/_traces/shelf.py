"""Holds the spans of any number of traces in little memory, and assembles one trace at a time.

The last line of the last file may belong to the first trace, so none is whole before the end.
"""

import marshal
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice
from typing import Any

from otel_agent_obs._traces import slim
from otel_agent_obs._traces.approvals import approvals_of, is_wait
from otel_agent_obs._traces.conventions import outcome_of
from otel_agent_obs._traces.spans import Event, Span
from otel_agent_obs._traces.traces import Trace, trace_of
from otel_agent_obs._traces.verdicts import History

# A run's spans mostly come in a row, and repeat each other's keys and messages, so they are
# compressed together.
_SPANS_PER_BOX = 64


class Shelf:
    def __init__(self, spans: Iterable[Span], keep: Callable[[Span], Span]) -> None:
        self._boxes: defaultdict[str, list[bytes]] = defaultdict(list)
        self._starts: dict[str, int] = {}
        self._with_approvals: set[str] = set()
        self._history = History()
        for key, row in groupby(spans, lambda span: span.trace_id):
            records = (self._record(keep(span), fullness=len(span.attributes)) for span in row)
            while box := list(islice(records, _SPANS_PER_BOX)):
                self._boxes[key].append(zlib.compress(marshal.dumps(box), 1))

    @property
    def latest_start(self) -> int:
        return max(self._starts.values(), default=0)

    def traces(self, since: int = 0) -> Iterator[Trace]:
        """The earliest first. They leave the shelf as they are read."""
        approvals = approvals_of({key: self._without_content(key) for key in self._with_approvals})
        for key in sorted(self._boxes, key=lambda key: (self._starts.get(key, 0), key)):
            if self._starts.get(key, 0) >= since:
                yield trace_of(key, self._unpack(key), self._history, approvals)
            del self._boxes[key]

    def _record(self, span: Span, fullness: int) -> tuple[Any, ...]:
        key = span.trace_id
        self._history.note(span)
        if is_wait(span) or outcome_of(span) == "paused":
            self._with_approvals.add(key)
        if span.start:
            self._starts[key] = min(span.start, self._starts.get(key, span.start))
        events = [(event.name, event.time, event.attributes) for event in span.events]
        head = (span.span_id, span.parent_id, span.name, span.service, span.start, span.end)
        return fullness, *head, span.failed, span.status_message, span.attributes, events, span.size

    def _unpack(self, trace_id: str) -> dict[str, Span]:
        boxes = (marshal.loads(zlib.decompress(box)) for box in self._boxes[trace_id])
        # One span may arrive in both views. The fuller copy is kept, whichever came first.
        records = sorted((record for box in boxes for record in box), key=lambda record: record[0])
        spans = {}
        for _, span_id, *fields, events, size in records:
            fields += (tuple(Event(*event) for event in events), None, size)
            spans[span_id] = Span(trace_id, span_id, *fields)
        return spans

    def _without_content(self, trace_id: str) -> dict[str, Span]:
        return {key: slim.for_tree(span) for key, span in self._unpack(trace_id).items()}
