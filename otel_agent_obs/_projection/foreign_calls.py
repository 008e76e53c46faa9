"""Tells a run of the tool calls that a framework traced, so that its reply can be held to them."""

from collections.abc import Mapping
from typing import Any

from opentelemetry.trace import StatusCode

from otel_agent_obs import _names
from otel_agent_obs._payload.canonical import parsed
from otel_agent_obs._projection.rollup import Node
from otel_agent_obs._projection.span_data import Ended
from otel_agent_obs._scopes.outcomes import Outcome
from otel_agent_obs._scopes.run import Run

_ARGUMENT_KEYS = (_names.TOOL_ARGUMENTS, "tool_arguments", "input.value", "traceloop.entity.input")
_RESULT_KEYS = (_names.TOOL_RESULT, "tool_response", "output.value", "traceloop.entity.output")
_LONGEST_ARGUMENTS = 4096  # They are parsed on the agent's thread.


def note_call(run: Run, node: Node, ended: Ended) -> None:
    assert node.tool
    # Two libraries traced this call. The inner span has its verdicts.
    if any(inner.name == node.tool.name for inner in node.inner_tools):
        return
    record = run.call_traced_as(node.key)
    if not record.tool:  # Or another of our processors has been here.
        record.tool, record.outcome = str(node.tool.name or ended.name), _outcome(ended)
        record.read_only |= node.tool.read_only
        record.keep_arguments(_arguments(ended.attributes))
        record.keep_result(next(filter(None, map(ended.attributes.get, _RESULT_KEYS)), ""))
        run.add_call(record)


def _outcome(ended: Ended) -> Outcome:
    decision, outcome = map(ended.attributes.get, (_names.GATE_DECISION, _names.OUTCOME))
    if decision == "pending" or outcome == "paused":
        return "paused"
    if decision == "denied":
        return "denied"
    failed = ended.status.status_code is StatusCode.ERROR or _names.ERROR_TYPE in ended.attributes
    return "error" if failed else "ok"


def _arguments(attributes: Mapping[str, Any]) -> object:
    text = next(filter(None, map(attributes.get, _ARGUMENT_KEYS)), None)
    if not isinstance(text, str) or len(text) > _LONGEST_ARGUMENTS:
        return None
    # A tool with one parameter may be traced with its bare value, which need not be JSON.
    values = parsed(f"[{text}]")
    return values[0] if values and len(values) == 1 else text
