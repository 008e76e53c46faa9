"""LangChain's side of a check's reads, and its messages as results that a check can judge."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._toolsets.reads import find_tool
from otel_agent_obs._toolsets.results import ToolResult, is_text_blocks, text_of
from otel_agent_obs.integrations._langchain_tools import (
    around_body,
    intercepted,
    is_tool_call,
    runs_its_body,
)

_READ_ID = "read"


def read_request(write: ToolCallRequest, name: str, arguments: Arguments) -> ToolCallRequest:
    """A request for the write's handler, which injects state and stores as for any call."""
    tool = find_tool({tool.name: tool for tool in write.runtime.tools}, name)
    call = ToolCall(name=name, args=arguments, id=_READ_ID)
    return intercepted(replace(write, tool=tool, tool_call=call), _enter_reader)


def _enter_reader(tool: BaseTool, method: str, input: Any, /, *args: Any, **kwargs: Any) -> Any:
    """No callback hears of a read, and the tool's value comes back as it is, not as text."""
    if not is_tool_call(input):  # A middleware's reader is built on this one.
        return getattr(tool, method)(input, *args, **kwargs)

    def run(body: Callable[..., Any], args: tuple[Any, ...], kwargs: Arguments) -> Any:
        return kept(body(*args, **kwargs))

    async def arun(body: Callable[..., Any], args: tuple[Any, ...], kwargs: Arguments) -> Any:
        return kept(await body(*args, **kwargs))

    def kept(value: Any) -> Any:
        return ToolMessage("", tool_call_id=_READ_ID, artifact=_Kept(value))

    reader = tool.model_copy(update={"handle_tool_error": False, "handle_validation_error": False})
    if runs_its_body(reader) and not has_artifact(reader):
        reader = around_body(reader, run, arun)
    config = (args[0] if args else kwargs.get("config")) or {}
    return getattr(reader, method)(input, {**config, "callbacks": []})


@dataclass
class _Kept:
    """A reader's own value, told apart from an artifact that a tool or a middleware made."""

    value: Any


def value_read(message: ToolMessage) -> Any:
    value = message.artifact.value if isinstance(message.artifact, _Kept) else message
    if isinstance(value, Command) and isinstance(value.update, dict):  # It answers in a message.
        value = value.update["messages"][-1]
    return comparable(value)


def comparable(output: Any) -> Any:
    """A message or content blocks as a `ToolResult`. A tool's plain value is left as it is."""
    if isinstance(output, ToolMessage):
        return _result(output.content, output.artifact, output, output.status == "error")
    if isinstance(output, tuple) and len(output) == 2 and is_text_blocks(output[0]):
        return _result(output[0], output[1], output, False)
    return _result(output, None, output, False) if is_text_blocks(output) else output


def error_result(error: Exception) -> ToolResult:
    """The MCP error result for which LangChain's adapter raised. Any other error is raised on."""
    is_adapters = type(error).__module__.startswith(("langchain.mcp.", "langchain_mcp_adapters."))
    if not is_adapters or error.__cause__:  # With a cause, the reply was lost.
        raise error
    return ToolResult(str(error), error, is_error=True)


def _result(content: Any, artifact: Any, original: Any, is_error: bool) -> ToolResult:
    # Where LangChain's adapter for MCP puts a structured result.
    structured = artifact.get("structured_content") if isinstance(artifact, dict) else None
    text = content if isinstance(content, str) else text_of(content)
    return ToolResult(text, original, is_error, structured)


def has_artifact(tool: BaseTool) -> bool:
    return tool.response_format == "content_and_artifact"
