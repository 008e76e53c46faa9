"""Checks the tool calls of a Pydantic AI agent."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from otel_agent_obs._checks.observation import Unverified
from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._toolsets.dispatch import OBJECTIONS, Dispatch
from otel_agent_obs._toolsets.reads import find_tool
from otel_agent_obs._toolsets.results import ToolResult, as_text, with_note
from otel_agent_obs._toolsets.tool_checks import ToolChecks, tool_set_of
from otel_agent_obs._toolsets.tool_set import ToolSet
from otel_agent_obs.integrations._needs import needs

with needs("pydantic-ai-slim"):
    from pydantic_ai import RunContext, ToolDefinition, ToolDenied, ToolReturn
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.exceptions import ToolFailed, ToolFailedError, ToolRetryError
    from pydantic_ai.messages import ToolCallPart

__all__ = ["capability"]


def capability(checks: ToolChecks) -> AbstractCapability[Any]:
    """Make a capability that puts an agent's tool calls through `checks`, those of toolsets too.

    A denial reaches the model as a denied call, and uses none of the tool's retries.

    Example:
        >>> from pydantic_ai import Agent
        >>> from otel_agent_obs.integrations.pydantic_ai import capability
        >>> checks = obs.ToolChecks({}, read_only=["get_*"])
        >>> agent = Agent("test", capabilities=[capability(checks)])

    Args:
        checks: The checks and the gate for the agent's tools.

    Raises:
        TypeError: `checks` is not an `obs.ToolChecks`.
    """
    return CheckToolCalls(tool_set_of(checks))


@dataclass
class CheckToolCalls(AbstractCapability[Any]):
    checks: ToolSet

    @classmethod
    def get_serialization_name(cls) -> None:
        """Checks are Python, so an agent's spec cannot hold them."""

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: Arguments,
        handler: Callable[[Arguments], Awaitable[Any]],
    ) -> Any:
        failure: ToolRetryError | ToolFailedError | None = None
        # An MCP toolset gives each tool these, and they survive renaming and prefixes.
        is_mcp = {"meta", "annotations"} <= (tool_def.metadata or {}).keys()

        async def act(arguments: Arguments) -> Any:
            nonlocal failure
            try:
                result = await handler(arguments)
            except (ToolRetryError, ToolFailedError) as error:
                failure = error
            else:
                structured = result if isinstance(result, dict) else None
                return ToolResult(as_text(result), result, False, structured) if is_mcp else result
            # `declined=` and `no_effect=` name what the tool raised, not the framework's wrapper.
            raised = failure.__cause__ or failure
            if is_mcp and raised.__cause__ is None:  # With a cause, it is a protocol error.
                return ToolResult(str(raised), failure, is_error=True)
            raise raised

        dispatch = Dispatch(
            self.checks, call.tool_name, args, partial(_read, ctx), call_id=call.tool_call_id
        )
        try:
            result = await dispatch.acall(act)
        except Unverified as unverified:
            raise ToolFailed(str(unverified)) from unverified
        except OBJECTIONS as refusal:
            return ToolDenied(str(refusal))
        except Exception:
            if failure is None:
                raise
            result = failure
        if isinstance(result, ToolRetryError | ToolFailedError):
            part = result.tool_retry if isinstance(result, ToolRetryError) else result.tool_failed
            if isinstance(part.content, str):
                part.content = with_note(part.content, dispatch.note)
            raise result from result.__cause__
        if dispatch.note and isinstance(result, ToolReturn):
            return replace(result, return_value=with_note(result.return_value, dispatch.note))
        return with_note(result, dispatch.note)


async def _read(ctx: RunContext[Any], name: str, arguments: Arguments) -> Any:
    """Straight to the toolset, past the hooks, the tracing and the limit on tool calls."""
    manager = ctx.tool_manager
    assert manager is not None
    tool = find_tool(manager.tools or {}, name)
    validated = tool.args_validator.validate_python(arguments, context=ctx.validation_context)
    own = replace(ctx, tool_name=name, tool_call_approved=False)
    result = await manager.toolset.call_tool(name, validated, own, tool)
    return result.return_value if isinstance(result, ToolReturn) else result
