"""What counts as one tool call and as a check of it, both when spans are written and when read."""

from collections.abc import Mapping
from typing import NamedTuple

from otel_agent_obs import _names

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
            attributes.get(_names.OUTCOME) in _names.STOPPED,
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


def is_tool(attributes: Mapping[str, object]) -> bool:
    if attributes.get(_names.OPERATION) == _names.EXECUTE_TOOL:
        return True
    return _first(attributes, KIND_KEYS) in ("TOOL", "tool")


def _first(attributes: Mapping[str, object], keys: tuple[str, ...]) -> object:
    return next(filter(None, map(attributes.get, keys)), None)


def is_claim(reason: object) -> bool:
    """Whether a verdict is about a sentence of a reply. Such a verdict checks no call."""
    return reason in _CLAIM_REASONS
