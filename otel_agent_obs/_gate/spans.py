"""How a gate's decisions show in the trace and in metrics. Nothing here affects them."""

from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from otel_agent_obs import _names
from otel_agent_obs._gate.hooks import Denied
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._scopes.engine import Call, child
from otel_agent_obs._scopes.kinds import enclosing_tool
from otel_agent_obs._scopes.meters import PerMeter
from otel_agent_obs._scopes.outcomes import Outcome
from otel_agent_obs._scopes.settings import settings
from otel_agent_obs._store.records import ApprovalRecord

_propagator = TraceContextTextMapPropagator()
_counters = PerMeter(
    lambda meter: meter.create_counter(
        _names.DECISIONS_METRIC, "{decision}", "Gated calls, by tool and decision."
    )
)


class Spans:
    """The spans of one gated call: the tool's own, whoever made it, and ours below it."""

    def __init__(self, tool: str, call_id: str, arguments: Arguments) -> None:
        self._tool = tool
        self._ids = {_names.GATE_CALL_ID: call_id}
        self._arguments = arguments
        self._span = trace.get_current_span()
        self.tool_call = enclosing_tool()
        headers: dict[str, str] = {}
        _propagator.inject(headers)
        self.traceparent = headers.get("traceparent")
        self._mark(self._ids)

    def decided(self, decision: str) -> None:
        self._decide({_names.GATE_DECISION: decision})

    def degraded(self) -> None:
        self._mark({_names.GATE_AUDIT_DEGRADED: True})

    def replaced(self, outcome: Outcome) -> None:
        """`otherwise` is about to return a value, which must not pass for a success."""
        # With another span in between, the refused call is only a part of the tool's work.
        if self.tool_call and self.tool_call.span is self._span:
            self.tool_call.outcome = outcome

    def denied(self, denial: Denied) -> None:
        decision = {_names.GATE_DECISION: "denied", _names.GATE_DECIDED_BY: denial.decided_by}
        self._decide(decision)
        call = child(f"{_names.DENIED} {self._tool}", self._ids | decision, self._arguments)
        call.capture(_names.GATE_REASON, denial.reason)
        call.end(denial)

    def approval(self, reason: str) -> Call:
        attributes = {**self._ids, _names.ACTIVITY_KIND: _names.APPROVAL_WAIT}
        attributes[_names.DIGEST_KEY_ID] = settings.digest_key.id
        call = child(f"{_names.APPROVAL_WAIT} {self._tool}", attributes, self._arguments)
        call.capture(_names.GATE_REASON, reason)
        return call

    def saved_approval(self, approval: ApprovalRecord) -> None:
        with self.approval(approval.reason) as call:
            call.set({_names.APPROVAL_ID: approval.id})
            if approval.decided_at is None:
                call.outcome = "paused"
                call.set({_names.APPROVAL_DECISION: approval.decision})
            else:
                waited = (approval.decided_at - approval.requested_at).total_seconds()
                answered(call, approval.decision, approval.actor, waited)
            self._link(approval.traceparent, call.span)

    def _link(self, traceparent: str | None, ours: trace.Span) -> None:
        """Point to the call that first asked, unless this one is in the same trace."""
        context = _propagator.extract({"traceparent": traceparent or ""}, Context())
        first = trace.get_current_span(context).get_span_context()
        try:
            if first.is_valid and first.trace_id != ours.get_span_context().trace_id:
                ours.add_link(first)
                if self._span.is_recording():
                    self._span.add_link(first)
        except Exception:
            faults.report("linking a call to its approval")

    def _decide(self, decision: dict[str, str]) -> None:
        self._mark(decision)
        try:
            for counter in _counters():
                counter.add(1, {_names.TOOL_NAME: self._tool, **decision})
        except Exception:
            faults.report("counting a gate's decision")

    def _mark(self, attributes: dict[str, Any]) -> None:
        try:
            if self._span.is_recording():
                self._span.set_attributes(attributes)
        except Exception:
            faults.report("recording a gate's decision")


def answered(call: Call, decision: str, actor: str | None, waited: float) -> None:
    call.set({_names.APPROVAL_DECISION: decision, _names.APPROVAL_WAIT_SECONDS: waited})
    if actor is not None:
        call.capture(_names.APPROVAL_ACTOR, actor)
