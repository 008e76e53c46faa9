"""Checks the function tools of an agent of the OpenAI Agents SDK."""

import contextlib
import copy
import json
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

from otel_agent_obs._runtime.faults import logger
from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._toolsets.dispatch import OBJECTIONS, Dispatch
from otel_agent_obs._toolsets.reads import find_tool
from otel_agent_obs._toolsets.results import ToolResult, as_text, is_text_blocks, text_of
from otel_agent_obs._toolsets.tool_checks import ToolChecks, tool_set_of
from otel_agent_obs._toolsets.tool_set import ToolSet
from otel_agent_obs.integrations._needs import needs

with needs("openai-agents"):
    import agents
    from agents import FunctionTool, ToolGuardrailFunctionOutput

    # The SDK has no public way past its handler, which turns a tool's exception into text.
    # Imported by name, so that a release without these fails here and not in a tool call.
    from agents.tool import (
        maybe_invoke_function_tool_failure_error_function,
        set_function_tool_failure_error_function,
        with_function_tool_failure_error_handler,
    )
    from agents.tool_context import ToolContext

__all__ = ["wrap"]

T = TypeVar("T")


def wrap(tools: Iterable[T], checks: ToolChecks) -> list[T]:
    """Return copies of the function tools, whose calls go through `checks`.

    Other kinds of tool are returned as they are. A denial reaches the model as the tool's output.

    Example:
        >>> from agents import Agent, function_tool
        >>> from otel_agent_obs.integrations.openai_agents import wrap
        >>> @function_tool
        ... def get_plan(account: str) -> str:
        ...     return "basic"
        >>> checks = obs.ToolChecks({}, read_only=["get_*"])
        >>> agent = Agent("support", tools=wrap([get_plan], checks))

    Args:
        tools: The agent's tools, among them those that the checks read with.
        checks: The checks and the gate for these tools.

    Raises:
        TypeError: `checks` is not an `obs.ToolChecks`.
    """
    tools, tool_set = list(tools), tool_set_of(checks)
    raising = {tool.name: _raising(tool) for tool in tools if isinstance(tool, FunctionTool)}
    # No error: agents that hand off to each other may well share one set of checks.
    if missing := tool_set.missing(raising):
        logger.warning("The checks name tools that wrap was not given: %s", missing)
    checked: list[Any] = [
        _checked(tool, raising, tool_set) if isinstance(tool, FunctionTool) else tool
        for tool in tools
    ]
    return checked


def _raising(tool: FunctionTool) -> FunctionTool:
    """The SDK turns a tool's exception into text, which would pass for an answer or a state."""
    return set_function_tool_failure_error_function(copy.copy(tool), None)


def _checked(
    tool: FunctionTool, readers: Mapping[str, FunctionTool], checks: ToolSet
) -> FunctionTool:
    inner = _raising(tool)

    async def invoke(context: ToolContext[Any], input: str) -> Any:
        given = _parsed(tool, input)

        async def act(arguments: Arguments) -> Any:
            text = input if arguments == given else json.dumps(arguments)
            return _comparable(await inner.on_invoke_tool(context, text))

        dispatch = Dispatch(
            checks,
            tool.name,
            given,
            partial(_read, readers, context),
            call_id=context.tool_call_id,
            never_began=lambda error: str(error).startswith(_bad_input(tool)),
        )
        try:
            output = await dispatch.acall(act)
        except OBJECTIONS as objection:
            return _Remark(objection)
        except Exception as error:
            if not dispatch.note:
                raise
            output = await maybe_invoke_function_tool_failure_error_function(
                function_tool=tool, context=context, error=error
            )
            if output is None:
                raise
            _mark_failed(tool, error, input)
        return _Remark(as_text(output)) if dispatch.refused else _told(output, dispatch.note)

    # Through this, a `needs_approval` function is sure to judge the arguments that the tool gets.
    vars(invoke)["__agents_prepare_arguments__"] = getattr(
        inner.on_invoke_tool, "prepare_arguments", None
    )
    checked = copy.copy(tool)
    checked.on_invoke_tool = with_function_tool_failure_error_handler(invoke, _mark_failed)
    if tool.output_json_schema is not None:
        checked.tool_output_guardrails = [*(tool.tool_output_guardrails or ()), _past_the_schema]
    return copy.copy(checked)  # which ties the handler to the tool's own `failure_error_function`


def _bad_input(tool: FunctionTool) -> str:
    """How the SDK's error begins when a model's arguments do not fit, and the tool has not run."""
    return f"Invalid JSON input for tool {tool.name}"


def _parsed(tool: FunctionTool, input: str) -> Arguments:
    with contextlib.suppress(ValueError):
        if isinstance(arguments := json.loads(input or "{}"), dict):
            return arguments
    raise agents.ModelBehaviorError(_bad_input(tool))


async def _read(
    tools: Mapping[str, FunctionTool], write: ToolContext[Any], name: str, arguments: Arguments
) -> Any:
    input = as_text(arguments)
    context = ToolContext(write.context, write.usage, name, "read", input, agent=write.agent)
    return _comparable(await find_tool(tools, name).on_invoke_tool(context, input))


def _mark_failed(tool: FunctionTool, error: Exception, input: str) -> None:
    if span := agents.get_current_span():
        span.set_error({"message": "Error running tool", "data": {"tool_name": tool.name}})


def _blocks(output: Any) -> list[Any]:
    """The output as content blocks, if it is any: an MCP server's tools give them."""
    items = output if isinstance(output, list) else [output]
    kinds = (agents.ToolOutputText, agents.ToolOutputImage, agents.ToolOutputFileContent)
    blocks = [item.model_dump() if isinstance(item, kinds) else item for item in items]
    return blocks if is_text_blocks(blocks) or (items and isinstance(items[0], kinds)) else []


def _comparable(output: Any) -> Any:
    return ToolResult(text_of(blocks), output) if (blocks := _blocks(output)) else output


def _told(output: Any, note: str) -> Any:
    if not note:
        return output
    if blocks := _blocks(output):
        return [*blocks, {"type": "text", "text": note}]
    return _Remark(f"{as_text(output)}\n\n{note}")


class _Remark(str):
    """Text of ours, which a tool's output schema would refuse."""


@agents.tool_output_guardrail
def _past_the_schema(data: agents.ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
    if isinstance(data.output, _Remark):
        return ToolGuardrailFunctionOutput.reject_content(str(data.output))
    return ToolGuardrailFunctionOutput.allow()
