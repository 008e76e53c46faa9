"""Counts verdicts on the spans above them, and passes a run's ids and privacy rules to those below.

It keeps one small node for each live span, whoever made the span.
"""

import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from opentelemetry import context as otel
from opentelemetry.context import Context
from opentelemetry.sdk.trace import Span
from opentelemetry.trace import get_current_span

from otel_agent_obs import _names
from otel_agent_obs._assessment.counting import ToolSpan, is_claim, is_tool
from otel_agent_obs._assessment.severity import severity
from otel_agent_obs._payload.secrets import Secrets
from otel_agent_obs._runtime.forks import PerProcess
from otel_agent_obs._scopes.context import RUN, is_summary_only
from otel_agent_obs._scopes.run import Run
from otel_agent_obs._scopes.sidepath import sidepath

_NO_IDS: Mapping[str, str] = {}

# An unchecked tool call, as counted by its parent. If that turns out to be a tool call too, they
# are one call; nobody can tell before it ends, since some libraries set a span's kind last.
_DIRECT = "directly unchecked"
# Verdicts and findings that check a call, as a claim's verdict does not. It is never exported.
_CHECKS = "checks"

# Re-entrant, because the garbage collector may close a node in the middle of anything.
_lock = PerProcess(threading.RLock)


class Node(weakref.ref[Span]):
    """A weak reference to a live span: a span that never ends still lets go of its node."""

    __slots__ = (
        "closed",
        "counts",
        "has_check",
        "holders",
        "inner_tools",
        "key",
        "parent",
        "run",
        "secrets_above",
        "secrets_below",
        "summary_only",
        "tool",
        "worst",
    )

    key: int
    parent: "Node | None"
    run: Run | None
    summary_only: bool
    closed: bool
    tool: ToolSpan | None  # known once it has ended
    inner_tools: tuple[ToolSpan, ...]  # the first two of its children that were tool spans
    has_check: bool  # one of its children is a check's span
    worst: dict[str, str] | None  # the verdict and reason of its worst observation
    # Counts move up when a span ends, so that no span pays for its depth. Until then `holders`
    # leads to the open descendants that have some.
    counts: dict[str, int] | None
    holders: "dict[int, Node] | None"
    # What was masked in the input of this span and those above, and of those below that failed.
    secrets_above: Secrets | None
    secrets_below: deque[Secrets] | None

    @property
    def ids(self) -> Mapping[str, str]:
        return _NO_IDS if self.run is None else self.run.ids

    def open_ancestor(self) -> "Node | None":
        node = self.parent
        while node is not None and node.closed:
            node = node.parent
        return node


class RollUp:
    def __init__(self) -> None:
        self.nodes: dict[int, Node] = {}  # by span id
        # The garbage collector clears a node first, and only then runs the finalizer that may end
        # its span. After that, a span without a node may be a summary-only one.
        self.lost_summary_only = False
        self._on_collected = self._forget
        self._is_finalizing = sys.is_finalizing  # By then this module's own names may be gone.
        # Spans that began before now were not followed, so they may be in a summary-only run.
        self._since = time.time_ns()
        self._doubt_from = sidepath.first_summary_only or self._since

    def began_in_doubt(self, span: object) -> bool:
        """Whether a span began before this roll-up did, and perhaps in a summary-only run."""
        return self._doubt_from <= (getattr(span, "start_time", None) or 0) < self._since

    def start(self, span: Span, context: Context | None) -> Node:
        node = Node(span, self._on_collected)
        node.closed = node.has_check = False
        node.tool, node.inner_tools = None, ()
        node.worst = node.counts = node.holders = node.secrets_above = node.secrets_below = None
        above = span.parent
        node.parent = parent = None if above is None else self.nodes.get(above.span_id)

        current = otel.get_current()
        if context is None:
            context = current
        run: Any = context.get(RUN)
        node.run = parent.run if run is None and parent is not None else run
        # A context that has a run says itself whether that is summary-only.
        unfollowed = parent is None and above is not None and run is None
        # An explicit context does not let a span out of the summary-only run that it starts in.
        node.summary_only = (
            (parent is not None and parent.summary_only)
            or (unfollowed and self.began_in_doubt(get_current_span(context)))
            or is_summary_only(current)
            or (context is not current and is_summary_only(context))
        )
        node.key = span.context.span_id
        self.nodes[node.key] = node
        if node.summary_only:
            sidepath.mark_summary_only(node.key)
        return node

    def end(self, node: Node, attributes: dict[str, Any], observation: bool) -> None:
        """Close a node, and add to `attributes` what its descendants have reported."""
        if node.worst is not None and not observation:
            if _is_agent(attributes):
                attributes.pop(_names.VERDICT, None)
                attributes.pop(_names.REASON, None)
            else:
                attributes.update(node.worst)
        with _lock.get():
            parent, checked = node.parent, False
            # What kind of call it was matters only to what is around it, or inside it.
            if (parent or node.run or node.counts) and is_tool(attributes):
                tool = ToolSpan.of(attributes)
                node.tool = _one_call(node, tool) if node.inner_tools or node.counts else tool
            if node.holders is not None:
                total = _settled(_holders(node))
                checked = bool(total.pop(_CHECKS, 0))
                attributes.update({_names.VERDICT_COUNTS[key]: n for key, n in total.items()})
            above = _close(node)
            if above is None or parent is None:
                return
            if observation:
                _count_observation(attributes, parent, above)
            elif node.tool is not None:
                _count_tool(node.tool, checked, parent, above)

    def _forget(self, node: Any) -> None:
        if self._is_finalizing():
            return
        self.nodes.pop(node.key, None)
        sidepath.forget(node.key, ended=node.closed)
        if not node.closed:
            self.lost_summary_only |= node.summary_only
            with _lock.get():
                _close(node)


def _is_agent(attributes: Mapping[str, object]) -> bool:
    return (
        attributes.get(_names.OPERATION) == _names.INVOKE_AGENT
        or attributes.get(_names.OPENINFERENCE_KIND) == "AGENT"
    )


def _one_call(node: Node, tool: ToolSpan) -> ToolSpan:
    """The call that a tool span records, with the tool spans inside it that are a part of it."""
    merged = tool.merged(node.inner_tools[0]) if len(node.inner_tools) == 1 else None
    if node.counts and (merged or node.has_check):
        node.counts.pop(_DIRECT, 0)
    return merged or tool


def _count_tool(tool: ToolSpan, checked: bool, parent: Node, above: Node) -> None:
    unchecked = tool.needs_check and not checked
    if parent is above:
        parent.inner_tools = (*parent.inner_tools[:1], tool)
        if unchecked:
            _count(above, _DIRECT, 1)
    elif unchecked and not (parent.tool and (parent.has_check or parent.tool.merged(tool))):
        _count(above, _names.UNCHECKED, 1)


def _count_observation(attributes: Mapping[str, Any], parent: Node, above: Node) -> None:
    # A later verdict replaces one that was counted. Readers put it in that one's place.
    if attributes.get(_names.FINAL) is True:
        return
    verdict = attributes.get(_names.VERDICT)
    _count(above, verdict or attributes[_names.FINDING], 1)
    if is_claim(attributes.get(_names.REASON)):
        return
    _count(above, _CHECKS, 1)
    parent.has_check = True
    if verdict and parent is above:
        _report(above, attributes)


def _report(call: Node, observation: Mapping[str, Any]) -> None:
    """Give a call its observation's verdict, unless it has a worse one."""
    verdict = observation[_names.VERDICT]
    if call.worst and severity(call.worst[_names.VERDICT]) >= severity(verdict):
        return
    call.worst = {_names.VERDICT: verdict, _names.REASON: observation.get(_names.REASON, "")}
    # On the live span as well, for the host's own exporters. One ✓ must not vouch for a whole run.
    span = call()
    if span and span.is_recording() and not _is_agent(span.attributes or {}):
        span.set_attributes(call.worst)


def _close(node: Node) -> Node | None:
    """Move what a node holds to its nearest open ancestor, which is returned."""
    node.closed = True
    above = node.parent
    if above is not None and above.closed:
        above = node.parent = above.open_ancestor()
    if node.holders is not None:
        if above is not None and above.holders is not None:
            above.holders.pop(node.key, None)
            above.holders.update(node.holders)
            for key, count in _settled([node]).items():
                _count(above, key, count)
        node.counts = node.holders = None
    return above


def _count(node: Node, key: str, count: int) -> None:
    if node.counts is None:
        node.counts = {}
    node.counts[key] = node.counts.get(key, 0) + count
    if node.holders is not None:  # The node is in its ancestors' `holders` already.
        return
    node.holders = {}
    while (above := node.open_ancestor()) is not None:
        if above.holders is not None:
            above.holders[node.key] = node
            return
        above.holders, node = {node.key: node}, above


def _holders(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        yield (holder := pending.pop())
        pending += list((holder.holders or {}).values())


def _settled(nodes: Iterable[Node]) -> dict[str, int]:
    total: dict[str, int] = {}
    for node in nodes:
        for key, count in list((node.counts or {}).items()):
            key = _names.UNCHECKED if key == _DIRECT else key
            total[key] = total.get(key, 0) + count
    return total
