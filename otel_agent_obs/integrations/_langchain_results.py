"""LangChain's side of a check's reads, and its messages as results that a check can judge."""

from dataclasses import replace
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.prebuilt.tool_node import ToolCallRequest

from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._toolsets.reads import find_tool
from otel_agent_obs._toolsets.results import ToolResult, is_text_blocks, text_of


def read_request(write: ToolCallRequest, name: str, arguments: Arguments) -> ToolCallRequest:
    """A request for the write's handler, which injects state and stores as for any call.

    No callback hears of it, and the tool's value comes back as it is, in the message's artifact.
    """
    found = find_tool({tool.name: tool for tool in write.runtime.tools}, name)
    tool = found.model_copy(update={"handle_tool_error": False, "handle_validation_error": False})

    def quietly(call: ToolCall, config: RunnableConfig) -> tuple[Any, RunnableConfig]:
        has_artifact = tool.response_format == "content_and_artifact"
        return call if has_artifact else call["args"], {**config, "callbacks": []}

    def invoke(call: ToolCall, config: RunnableConfig) -> ToolMessage:
        return ToolMessage("", tool_call_id="read", artifact=tool.invoke(*quietly(call, config)))

    async def ainvoke(call: ToolCall, config: RunnableConfig) -> ToolMessage:
        value = await tool.ainvoke(*quietly(call, config))
        return ToolMessage("", tool_call_id="read", artifact=value)

    reader = found.model_copy(update={"invoke": invoke, "ainvoke": ainvoke})
    return replace(write, tool=reader, tool_call=ToolCall(name=name, args=arguments, id="read"))


def value_read(message: ToolMessage) -> Any:
    """A message with content is not ours: the node made it of an error, or a middleware did."""
    return comparable(message if message.content else message.artifact)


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
