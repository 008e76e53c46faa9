"""What a span's attributes mean, in our conventions and in those of other libraries."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from otel_agent_obs import _names as names
from otel_agent_obs._assessment.counting import KIND_KEYS, recorded_outcome
from otel_agent_obs._traces.spans import Span, quantity


class Kind(StrEnum):
    AGENT = "agent"
    MODEL = "model"
    TOOL = "tool"
    PHASE = "phase"
    STATE = "state"
    CHECK = "check"
    STEP = "step"  # declared by its library as something else, such as a chain
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Usage:
    """A cost of None is unknown, which is not the same as free."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None

    def __bool__(self) -> bool:
        return bool(self.input_tokens or self.output_tokens) or self.cost is not None

    def __add__(self, other: "Usage") -> "Usage":
        if not (self and other):
            return self or other
        costs = [cost for cost in (self.cost, other.cost) if cost is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            sum(costs) if costs else None,
        )

    def overlap(self, other: "Usage") -> "Usage":
        """Two reports of the same work, of which either may be incomplete."""
        if not (self and other):
            return self or other
        return Usage(
            max(self.input_tokens, other.input_tokens),
            max(self.output_tokens, other.output_tokens),
            max((cost for cost in (self.cost, other.cost) if cost is not None), default=None),
        )


NO_USAGE = Usage()

# Spellings of one thing, the current one first: OpenTelemetry old and new, OpenInference, others.
MODEL_KEYS = (
    names.REQUEST_MODEL,
    names.RESPONSE_MODEL,
    "llm.model_name",
    "langfuse.observation.model.name",
)
TOOL_KEYS = (names.TOOL_NAME, "tool.name", "traceloop.entity.name")
INPUT_KEYS = (
    names.TOOL_ARGUMENTS,
    names.INPUT_MESSAGES,
    names.INPUT,
    "input.value",
    "langfuse.observation.input",
    "traceloop.entity.input",
)
OUTPUT_KEYS = (
    names.TOOL_RESULT,
    names.OUTPUT_MESSAGES,
    names.OUTPUT,
    "output.value",
    "langfuse.observation.output",
    "traceloop.entity.output",
)
_INPUT_TOKENS = (names.INPUT_TOKENS, "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT_TOKENS = (
    names.OUTPUT_TOKENS,
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
)
_COST = (names.COST, "operation.cost", "gen_ai.usage.cost", "llm.cost.total")
_LANGFUSE_USAGE = "langfuse.observation.usage_details"
_LANGFUSE_COST = "langfuse.observation.cost_details"
_CONVERSATION_KEYS = (
    names.CONVERSATION_ID,
    "session.id",
    "langfuse.session.id",
    "traceloop.association.properties.session_id",
)

_OPERATIONS = {
    names.INVOKE_AGENT: Kind.AGENT,
    names.CHAT: Kind.MODEL,
    "text_completion": Kind.MODEL,
    "generate_content": Kind.MODEL,
    "embeddings": Kind.MODEL,
}
_KINDS = {"agent": Kind.AGENT} | dict.fromkeys(["llm", "generation", "embedding"], Kind.MODEL)

_LOGFIRE_TYPE = "logfire.span_type"
_PLACEHOLDER = re.compile(r"\{([^{}!:=]*)[^{}]*\}")
_UNKNOWN_ERROR = "_OTHER"  # the conventions' word for an error whose type is not known

# All that decides a span's kind, tool, model, conversation, outcome and usage.
KEYS = frozenset(
    [
        *(KIND_KEYS + MODEL_KEYS + TOOL_KEYS + _CONVERSATION_KEYS),
        *(*_INPUT_TOKENS, *_OUTPUT_TOKENS, *_COST, _LANGFUSE_USAGE, _LANGFUSE_COST, _LOGFIRE_TYPE),
        *(names.OPERATION, names.OUTCOME, names.ERROR_TYPE, names.CHECK, names.VERDICT),
        names.GATE_DECISION,
        *(names.ACTIVITY_KIND, names.MACHINE_TO, names.STATE_BEFORE_DIGEST, names.STATE_CHANGED),
    ]
)


def kind_of(span: Span) -> Kind:
    attributes = span.attributes
    operation = span.text(names.OPERATION) or ""
    kind = (span.text(*KIND_KEYS) or "").lower()
    if span.text(_LOGFIRE_TYPE) == "pending_span":  # a notice that another span has begun
        return Kind.STEP
    if operation == names.EXECUTE_TOOL or kind == "tool":
        return Kind.TOOL
    if is_observation(span):
        return Kind.CHECK
    if is_phase(span.name, attributes):
        return Kind.PHASE
    if declared := _OPERATIONS.get(operation) or _KINDS.get(kind):
        return declared
    if names.STATE_BEFORE_DIGEST in attributes or names.STATE_CHANGED in attributes:
        return Kind.STATE
    if span.text(*MODEL_KEYS):
        return Kind.MODEL
    if operation or kind or names.OUTCOME in attributes:
        return Kind.STEP
    return Kind.UNKNOWN


def is_log_line(span: Span) -> bool:
    """Logfire gives the usage of a streamed call in a log line, beside the call's own span."""
    return span.text(_LOGFIRE_TYPE) == "log"


def is_phase(name: str, attributes: Mapping[str, object]) -> bool:
    """An activity, an approval wait, or a visit to a state that the machine did not refuse."""
    return names.ACTIVITY_KIND in attributes or (
        names.MACHINE_TO in attributes and name.startswith(names.ENTER)
    )


def is_observation(span: Span) -> bool:
    """A call has a verdict too, but only as a copy, without the check's name or its evidence."""
    return names.CHECK in span.attributes or (
        names.VERDICT in span.attributes
        and any(
            key.startswith((names.SNAPSHOT, names.ACTION, names.CONTRACT))
            for key in span.attributes
        )
    )


def is_true_fact(span: Span) -> bool:
    """A reply said something of the world, and `check_reply` found it to be so."""
    return names.FACT in span.attributes and names.VERDICT not in span.attributes


def name_of(span: Span) -> str:
    """Logfire names a span by a template, and keeps the filled one among its attributes."""
    if "{" not in span.name or not span.text(_LOGFIRE_TYPE, "logfire.msg_template"):
        return span.name

    def filled(placeholder: re.Match[str]) -> str:
        field = placeholder[1]
        return span.text(*(MODEL_KEYS if field.endswith("[model]") else [field])) or "…"

    # The filled name is content, so a summary does not have it.
    return span.text("logfire.msg") or _PLACEHOLDER.sub(filled, span.name)


def conversation_of(span: Span) -> str | None:
    return span.text(*_CONVERSATION_KEYS)


def tool_name(span: Span) -> str:
    return span.text(*TOOL_KEYS) or span.name.removeprefix(f"{names.EXECUTE_TOOL} ")


def outcome_of(span: Span) -> str:
    return str(recorded_outcome(span.attributes) or ("error" if span.failed else "ok"))


def error_type(span: Span) -> str | None:
    raised = (event.attributes.get(names.EXCEPTION_TYPE) for event in span.events)
    types = (span.text(names.ERROR_TYPE), *raised)
    return next((str(name) for name in types if name and name != _UNKNOWN_ERROR), None)


def usage_of(span: Span) -> Usage:
    """What this span itself reports, which may repeat what the spans below it report."""
    input_tokens = quantity(span.attributes, *_INPUT_TOKENS)
    output_tokens = quantity(span.attributes, *_OUTPUT_TOKENS)
    if input_tokens is None and (details := _json_object(span, _LANGFUSE_USAGE)):
        input_tokens = quantity(details, "prompt_tokens", "input_tokens", "input")
        output_tokens = quantity(details, "completion_tokens", "output_tokens", "output")
    cost = quantity(span.attributes, *_COST)
    if cost is None and (details := _json_object(span, _LANGFUSE_COST)):
        sides = (quantity(details, side) or 0 for side in ("input", "output"))
        # Langfuse writes zeros for a call that failed, whose cost nobody knows.
        cost = quantity(details, "total") or sum(sides) or None
    return Usage(int(input_tokens or 0), int(output_tokens or 0), cost) or NO_USAGE


def _json_object(span: Span, key: str) -> Mapping[str, Any]:
    if key in span.attributes:
        with suppress(ValueError, TypeError, RecursionError):
            if isinstance(value := json.loads(span.attributes[key]), dict):
                return value
    return {}
