"""Puts the spans of one trace in reading order, whatever is missing and whoever is whose parent."""

from collections import defaultdict
from collections.abc import Mapping

from otel_agent_obs._traces.spans import Span


def reading_order(by_id: Mapping[str, Span]) -> tuple[list[Span], list[int | None]]:
    """Every span once, depth first, with the position of its parent."""
    by_time = sorted(by_id.values(), key=lambda span: (span.start, span.span_id))
    children: defaultdict[str | None, list[Span]] = defaultdict(list)
    for span in by_time:
        children[span.parent_id if span.parent_id in by_id else None].append(span)

    spans: list[Span] = []
    parents: list[int | None] = []
    placed: set[str] = set()

    def place(root: Span) -> None:
        waiting: list[tuple[Span, int | None]] = [(root, None)]
        while waiting:
            span, parent = waiting.pop()
            if span.span_id not in placed:
                placed.add(span.span_id)
                below = reversed(children.get(span.span_id, ()))
                waiting.extend((child, len(spans)) for child in below)
                spans.append(span)
                parents.append(parent)

    for root in children[None]:
        place(root)
    for span in by_time:
        if span.span_id not in placed:
            place(_cycle_above(span, by_id))
    return spans, parents


def _cycle_above(span: Span, by_id: Mapping[str, Span]) -> Span:
    """A span that no root leads to hangs from a cycle of parents. Return a member of the cycle."""
    passed = set()
    while span.span_id not in passed and span.parent_id:
        passed.add(span.span_id)
        span = by_id[span.parent_id]
    return span
