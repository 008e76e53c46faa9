"""Checks the function tools of an agent of the OpenAI Agents SDK."""

import contextlib
import copy
import json
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

from otel_agent_obs._checks.check import NoSuchArgument
from otel_agent_obs._runtime.faults import logger
from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._scopes.outcomes import Suspension
from otel_agent_obs._toolsets.dispatch import OBJECTIONS, Dispatch, argument_names
from otel_agent_obs._toolsets.reads import find_tool
from otel_agent_obs._toolsets.results import ToolResult, as_text, is_text_blocks, text_of
from otel_agent_obs._toolsets.tool_checks import ToolChecks, tool_set_of
from otel_agent_obs._toolsets.tool_set import ToolSet, qualified
from otel_agent_obs.integrations._versions import needs

with needs("openai-agents"):
    import agents
    import pydantic
    from agents import FunctionTool, ToolGuardrailFunctionOutput

    # The SDK has no public way to see a nested run's pause, or to get past its handler, which turns
    # a tool's exception into text. A release that lacks these fails here, and not in a tool call.
    from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
    from agents.tool import (
        ValidToolOutputPydanticModelsTypeAdapter,
        maybe_invoke_function_tool_failure_error_function,
        set_function_tool_failure_error_function,
        with_function_tool_failure_error_handler,
    )
    from agents.tool_context import ToolContext

__all__ = ["wrap"]

T = TypeVar("T")

_SCALARS: dict[str, pydantic.TypeAdapter[Any]] = {
    "boolean": pydantic.TypeAdapter(bool),
    "integer": pydantic.TypeAdapter(int),
    "number": pydantic.TypeAdapter(int | float),
}


def wrap(tools: Iterable[T], checks: ToolChecks) -> list[T]:
    """Return copies of the function tools, whose calls go through `checks`.

    Other kinds of tool are returned as they are. A denial reaches the model as the tool's output.
    In a `tool_namespace`, a check reads with the tools of that namespace first. A name such as
    `"crm.set_plan"` picks out the tool of one namespace.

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
    raising = {t.qualified_name: _raising(t) for t in tools if isinstance(t, FunctionTool)}
    # No error: agents that hand off to each other may well share one set of checks.
    if missing := tool_set.missing({*raising, *(tool.name for tool in raising.values())}):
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
    inner, namespace = _raising(tool), _namespace_of(tool)
    declared = argument_names(schema := tool.params_json_schema)

    async def invoke(context: ToolContext[Any], input: str) -> Any:
        arguments = _parsed(tool, input)
        dispatch = Dispatch(
            checks,
            tool.name,
            _converted(arguments, schema, schema),
            partial(_read, readers, namespace, context),
            namespace=namespace,
            call_id=context.tool_call_id,
            declared=declared,
            never_began=lambda error: str(error).startswith(_bad_input(tool)),
        )
        try:
            output = await dispatch.acall(partial(_run, inner, context, input))
        except _AgentPaused as pause:
            return pause.output
        except OBJECTIONS as objection:
            return _Remark(objection)
        except NoSuchArgument as mistake:
            raise WrongCheck(str(mistake)) from None
        except Exception as error:
            if not dispatch.note or (output := await on_failure(context, error)) is None:
                raise
            _mark_failed(tool, error, input)
        return _Remark(as_text(output)) if dispatch.refused else _told(output, dispatch.note)

    async def on_failure(context: agents.RunContextWrapper[Any], error: Exception) -> Any:
        """The tool's own text for the model, or None if the error is to end the run."""
        if isinstance(error, WrongCheck):
            return None
        return await maybe_invoke_function_tool_failure_error_function(
            function_tool=tool, context=context, error=error
        )

    # Through this, a `needs_approval` function is sure to judge the arguments that the tool gets.
    vars(invoke)["__agents_prepare_arguments__"] = getattr(
        inner.on_invoke_tool, "prepare_arguments", None
    )
    checked = copy.copy(tool)
    if any(map(checks.checks.get, (tool.name, tool.qualified_name))):
        set_function_tool_failure_error_function(checked, on_failure)
    checked.on_invoke_tool = with_function_tool_failure_error_handler(invoke, _mark_failed)
    if tool.output_json_schema is not None:
        checked.tool_output_guardrails = [*(tool.tool_output_guardrails or ()), _past_the_schema]
    return copy.copy(checked)  # which ties the handler to the copy's `failure_error_function`


class WrongCheck(NoSuchArgument, agents.UserError):
    """The SDK passes on an error of its own kind as it is, and would redact any other."""


class _AgentPaused(Suspension):
    """The agent that serves as this tool awaits an approval. The SDK returns as if it had ended."""

    def __init__(self, output: Any) -> None:
        self.output = output


async def _run(
    tool: FunctionTool, context: ToolContext[Any], input: str, arguments: Arguments
) -> Any:
    if (allowed := json.dumps(arguments)) != json.dumps(_parsed(tool, input)):
        input = allowed
        vars(context)["_function_tool_arguments"] = None  # the SDK's parse of the model's input
    output = await tool.on_invoke_tool(context, input)
    scope = get_agent_tool_state_scope(context)
    nested = context.tool_call and peek_agent_tool_run_result(context.tool_call, scope_id=scope)
    if nested and nested.interruptions:
        raise _AgentPaused(output)
    return _comparable(output)


def _namespace_of(tool: FunctionTool) -> str:
    return tool.qualified_name.removesuffix(tool.name).removesuffix(".")


def _bad_input(tool: FunctionTool) -> str:
    """How the SDK's error begins when a model's arguments do not fit, and the tool has not run."""
    return f"Invalid JSON input for tool {tool.name}"


def _parsed(tool: FunctionTool, input: str) -> Arguments:
    with contextlib.suppress(ValueError):
        if isinstance(arguments := json.loads(input or "{}"), dict):
            return arguments
    raise agents.ModelBehaviorError(_bad_input(tool))


def _converted(value: Any, schema: Any, root: Mapping[str, Any]) -> Any:
    """The value with its schema's types, so that a guard sees `"false"` as the tool will."""
    match value, schema:
        case _, {"$ref": str(reference)}:
            target = root.get("$defs", {}).get(reference.rpartition("/")[2])
            return _converted(value, target, root)
        case _, {"anyOf": [only, {"type": "null"}]}:
            return _converted(value, only, root)
        case dict(), dict():
            named, others = schema.get("properties", {}), schema.get("additionalProperties")
            return {key: _converted(value[key], named.get(key, others), root) for key in value}
        case list(), {"items": items}:
            return [_converted(item, items, root) for item in value]
        case _, {"type": str(kind)} if kind in _SCALARS:
            with contextlib.suppress(pydantic.ValidationError):  # The tool will refuse it.
                return _SCALARS[kind].validate_python(value)
    return value


async def _read(
    tools: Mapping[str, FunctionTool],
    namespace: str,
    write: ToolContext[Any],
    name: str,
    arguments: Arguments,
) -> Any:
    tool = tools.get(qualified(name, namespace)) or find_tool(tools, name)
    input = as_text(arguments)
    context = ToolContext(
        write.context,
        write.usage,
        tool.name,
        "read",
        input,
        tool_namespace=_namespace_of(tool) or None,
        agent=write.agent,
    )
    return _comparable(await tool.on_invoke_tool(context, input))


def _mark_failed(tool: FunctionTool, error: Exception, input: str) -> None:
    if span := agents.get_current_span():
        span.set_error({"message": "Error running tool", "data": {"tool_name": tool.name}})


def _blocks(output: Any) -> list[Any]:
    """The output as content blocks, if the SDK would send it as text, images and files."""
    items = output if isinstance(output, list | tuple) else [output]
    if any(isinstance(item, dict) and "type" not in item for item in items):
        return []
    try:
        blocks = map(ValidToolOutputPydanticModelsTypeAdapter.validate_python, items)
        return [block.model_dump() for block in blocks]
    except pydantic.ValidationError:
        return []


def _comparable(output: Any) -> Any:
    # A record such as {"type": "text", "text": ..., "author": ...} has more fields than a block.
    items = output if isinstance(output, list | tuple) else [output]
    texts = [item for item in items if isinstance(item, dict) and item.get("type") == "text"]
    if (texts and not is_text_blocks(texts)) or not (blocks := _blocks(output)):
        return output
    return ToolResult(text_of(blocks), output)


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
