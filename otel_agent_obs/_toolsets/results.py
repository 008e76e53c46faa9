"""Gives a tool's result one form, whichever protocol or framework delivered it."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn, Self

from otel_agent_obs._assessment.sources import Advised, Misuse
from otel_agent_obs._payload.canonical import encode
from otel_agent_obs._runtime.foreign import MCP_RESULTS, is_one_of
from otel_agent_obs._scopes.outcomes import asks_for_input


class ToolResult(str):
    """The text of an MCP result or a framework's message, as a check's functions get it.

    It lets one `declined=`, `locate=` or `otherwise=` serve behind the proxy and under any
    framework. Besides being a string, it has `is_error` and `structured_content`.

    Example:
        >>> from otel_agent_obs.typing import ToolResult
        >>> def said_no(result: ToolResult) -> bool:
        ...     return result.is_error and "not allowed" in result
        >>> said_no(ToolResult("Refunds are not allowed.", is_error=True))
        True
    """

    is_error: bool
    structured_content: Any
    original: Any

    def __new__(
        cls, text: str, original: Any = None, is_error: bool = False, structured_content: Any = None
    ) -> Self:
        self = super().__new__(cls, text)
        self.original = original
        self.is_error = is_error
        self.structured_content = structured_content
        return self

    def __getattr__(self, name: str) -> Any:
        """For a function that was written for the object that a dispatcher returns."""
        if name.startswith("_") or name == "original":  # `copy` and `pickle` look for these.
            raise AttributeError(name)
        return getattr(self.original, name)


class ToolFailed(Advised):
    """A tool answered a read with an error result. Its text is the result's."""

    advice = 'read_tool got an error result; if that means "not there", make absent= true of it'


def from_mcp(wire: Mapping[str, Any], original: object) -> ToolResult:
    is_error = wire.get("isError") is True
    return ToolResult(
        text_of(wire.get("content") or ()), original, is_error, wire.get("structuredContent")
    )


def text_of(blocks: Iterable[Any]) -> str:
    """A block that is not text, such as an image, is given as JSON, so that it still compares."""
    return "\n".join(_text(block) for block in blocks)


def is_text_blocks(value: object) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(b, dict) and b.get("type") == "text" and "text" in b for b in value)
        and all(b.keys() <= {"type", "text", "id", "annotations"} for b in value)
    )


def _text(block: Any) -> str:
    text = block.get("text") if isinstance(block, Mapping) else block
    return text if isinstance(text, str) else json.dumps(block, default=str)


def uniform(result: Any) -> Any:
    """A `ToolResult` for an MCP package's result object. Any other value is left as it is."""
    if is_one_of(type(result), MCP_RESULTS):
        return from_mcp(result.model_dump(mode="json", by_alias=True, exclude_none=False), result)
    return result


def original(result: Any) -> Any:
    return result.original if isinstance(result, ToolResult) else result


def as_text(result: object) -> str:
    return str(result) if isinstance(result, str | Exception) else encode(result).decode()


def is_wire_result(result: object) -> bool:
    """Whether this is an MCP result as plain JSON, and not a record that has a `content` field."""
    return (
        isinstance(result, Mapping)
        and result.keys() <= {"content", "structuredContent", "isError", "resultType", "_meta"}
        and isinstance(blocks := result.get("content"), list)
        and (bool(blocks) or len(result) > 1)
        and all(isinstance(block, Mapping) and "type" in block for block in blocks)
    )


def is_error(result: Any) -> bool:
    if is_wire_result(result):
        return result.get("isError") is True
    return isinstance(result, ToolResult) and result.is_error


def unwired(result: Any) -> Any:
    """As `uniform`, and a `ToolResult` for an MCP result that is plain JSON too."""
    return from_mcp(result, result) if is_wire_result(result) else uniform(result)


def state_of(result: Any) -> Any:
    """What a read has found. Raises if it found nothing out."""
    result = unwired(result)
    if asks_for_input(result):
        raise Misuse("read_tool's tool asked for input, which a check cannot give")
    if is_error(result):
        raise ToolFailed(str(result))
    return value_of(result)


def value_of(result: Any) -> Any:
    """The structured result, else the text parsed as JSON, else the text."""
    if isinstance(result, ToolResult) and result.structured_content is not None:
        return result.structured_content
    if not isinstance(result, str):
        return result
    try:
        return json.loads(result, parse_constant=_not_json)
    except (ValueError, RecursionError):
        return str(result)


def _not_json(word: str) -> NoReturn:
    raise ValueError(word)  # A file that holds "NaN" holds text.


def with_note(result: Any, note: str) -> Any:
    """The result with `note` beside it. An MCP result's structured part stays as it is."""
    if not note:
        return result
    block = {"type": "text", "text": note}
    if is_wire_result(result):
        return {**result, "content": [*result["content"], block]}
    if is_one_of(type(result), MCP_RESULTS):
        added = type(result).model_validate({"content": [block]}).content
        return result.model_copy(update={"content": [*result.content, *added]})
    if isinstance(result, str):
        return f"{result}\n\n{note}"
    return {"result": result, "verdict": note}
