"""What counts as one tool call and as a check of it, both when spans are written and when read."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, get_args

from otel_agent_obs import _names

# What came of a write. Of the results of several checks, the last in this order is the write's.
WriteResult = Literal["unchecked", "observed", "declined", "changed", "awaited", "alarm"]

_RANKS = {result: rank for rank, result in enumerate(get_args(WriteResult))}
_GATE_OUTCOMES = {"denied": "denied", "pending": "paused"}
_CLAIM_REASONS = ("claim_without_call", "claim_not_observed")
# Where other libraries say what kind of span theirs is.
KIND_KEYS = (
    _names.OPENINFERENCE_KIND,
    "langfuse.observation.type",
    "traceloop.span.kind",
    "langsmith.span.kind",
)
_OTHER_NAME_KEYS = (_names.OPENINFERENCE_TOOL_NAME, "traceloop.entity.name")


class ToolSpan(NamedTuple):
    name: object
    read_only: bool
    stopped: bool  # paused or denied, so it has not acted

    @classmethod
    def of(cls, attributes: Mapping[str, object]) -> "ToolSpan":
        return cls(
            attributes.get(_names.TOOL_NAME) or _first(attributes, _OTHER_NAME_KEYS),
            attributes.get(_names.READ_ONLY) is True,
            recorded_outcome(attributes) in _names.STOPPED,
        )

    @property
    def needs_check(self) -> bool:
        return not (self.read_only or self.stopped)

    def merged(self, inner: "ToolSpan") -> "ToolSpan | None":
        """The one call that this span and its only inner tool span record, if they are one."""
        # A resumed call lies under the span that paused.
        if self.stopped and not inner.stopped:
            return None
        # A write that calls a read, or a tool that is denied, still needs its own check.
        if self.needs_check != inner.needs_check and self.name != inner.name:
            return None
        return ToolSpan(self.name, self.read_only or inner.read_only, inner.stopped)


def recorded_outcome(attributes: Mapping[str, object]) -> object:
    """How a call ended, if its span says. A framework's span has only the gate's decision."""
    return attributes.get(_names.OUTCOME) or _GATE_OUTCOMES.get(
        str(attributes.get(_names.GATE_DECISION))
    )


def result_of_check(conclusion: str, *, final: bool = True) -> WriteResult:
    """`conclusion` is a verdict's status or a finding's kind. An unknown one is an alarm."""
    match conclusion:
        case "observed" | "declined" | "changed":
            return conclusion
    return "alarm" if final else "awaited"


def result_of_write(checks: Iterable[WriteResult]) -> WriteResult:
    """A write is observed only if all its checks are."""
    return max(checks, key=_RANKS.__getitem__, default="unchecked")


def is_tool(attributes: Mapping[str, object]) -> bool:
    if attributes.get(_names.OPERATION) == _names.EXECUTE_TOOL:
        return True
    return _first(attributes, KIND_KEYS) in ("TOOL", "tool")


def _first(attributes: Mapping[str, object], keys: tuple[str, ...]) -> object:
    return next(filter(None, map(attributes.get, keys)), None)


def is_claim(reason: object) -> bool:
    """Whether a verdict is about a sentence of a reply. Such a verdict checks no call."""
    return reason in _CLAIM_REASONS
