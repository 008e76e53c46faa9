"""Checks the tool calls of a Pydantic AI agent.

Any capability may change a call's arguments after `wrap_tool_execute` has seen them. So the gate
and the checks run later, in the innermost wrapper of the agent's toolset. `wrap_tool_execute` then
turns a denial or a verdict into what the model reads.
"""

import traceback
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, is_dataclass, replace
from functools import partial
from typing import Any, Self

from otel_agent_obs._checks.check import NoSuchArgument
from otel_agent_obs._checks.observation import Unverified
from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._toolsets.dispatch import OBJECTIONS, Dispatch, Unjudged, argument_names
from otel_agent_obs._toolsets.reads import Run, being_read, find_tool
from otel_agent_obs._toolsets.results import ToolResult, as_text, with_note
from otel_agent_obs._toolsets.tool_checks import ToolChecks, tool_set_of
from otel_agent_obs._toolsets.tool_set import ToolSet
from otel_agent_obs.integrations._versions import needs

with needs("pydantic-ai-slim"):
    from pydantic import BaseModel
    from pydantic_ai import (
        ApprovalRequired,
        ModelRetry,
        RunContext,
        ToolDefinition,
        ToolDenied,
        ToolReturn,
    )
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.exceptions import ToolFailed, ToolFailedError, ToolRetryError
    from pydantic_ai.messages import ToolCallPart, ToolReturnPart
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

__all__ = ["capability"]

_Handler = Callable[[Arguments], Awaitable[Any]]
_Tools = dict[str, ToolsetTool[Any]]

_READ_ID = "read"
_ORDER = "Change its arguments in wrap_tool_execute, and not in before_tool_execute."

_call: ContextVar["_Call | None"] = ContextVar("agent_obs.pydantic_ai_call", default=None)


def capability(checks: ToolChecks) -> AbstractCapability[Any]:
    """Make a capability that puts an agent's tool calls through `checks`, those of toolsets too.

    It may stand anywhere among the agent's capabilities. A denial reaches the model as a denied
    call, and uses none of the tool's retries.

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
    # The tools behind our wrapper, as it last listed them in this run.
    wrapped_tools: _Tools = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def get_serialization_name(cls) -> None:
        """Checks are Python, so an agent's spec cannot hold them."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        return replace(self, wrapped_tools={})

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _CheckedToolset(toolset, self.checks, self.wrapped_tools)

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: Arguments,
        handler: _Handler,
    ) -> Any:
        this = _Call(self.checks, call.tool_call_id, _call.get())
        if call.tool_name not in self.wrapped_tools:  # Another capability's wrapper adds this tool.
            manager = ctx.tool_manager
            assert manager is not None
            read = partial(_read, manager.toolset, manager.tools or {}, ctx)
            handler = partial(this.checked, call.tool_name, tool_def, read, handler)
        token = _call.set(this)
        try:
            return await this.answer(handler(args))
        finally:
            _call.reset(token)

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Arguments
    ) -> Arguments:
        judged = _call_for(self.checks, ctx).running_with
        if judged is not None and judged != args:
            raise Unjudged(call.tool_name, _ORDER)
        return args


@dataclass
class _CheckedToolset(WrapperToolset[Any]):
    checks: ToolSet
    listed: _Tools

    async def get_tools(self, ctx: RunContext[Any]) -> _Tools:
        tools = await super().get_tools(ctx)
        self.listed.clear()
        self.listed.update(tools)
        return tools

    async def call_tool(
        self, name: str, tool_args: Arguments, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        call = _call_for(self.checks, ctx)
        run = partial(self.wrapped.call_tool, name, ctx=ctx, tool=tool)
        is_read = ctx.tool_call_id == _READ_ID and being_read.get() is not None
        # If another wrapper renames this tool, the call has been judged already, under that name.
        is_judged = call.running_with == tool_args
        if is_read or is_judged:
            return await run(tool_args)
        read = partial(_read, self.wrapped, self.listed, ctx)
        return await call.checked(name, tool.tool_def, read, run, tool_args)


class _Call:
    """One call that the model has asked for."""

    def __init__(self, checks: ToolSet, id: str | None, outer: "_Call | None") -> None:
        self.checks, self.id, self.outer = checks, id, outer
        self.running_with: Arguments | None = None  # the arguments that the gate has allowed
        self._note = ""
        self._stopped_by: Exception | None = None

    async def checked(
        self, name: str, tool: ToolDefinition, read: Run, run: _Handler, arguments: Arguments
    ) -> Any:
        """Take the call through the gate and the checks. The tool's own errors go on unchanged."""
        failure: Exception | None = None
        # An MCP toolset gives each tool these, and they survive renaming and prefixes.
        is_mcp = {"meta", "annotations"} <= (tool.metadata or {}).keys()

        async def act(allowed: Arguments) -> Any:
            nonlocal failure
            self.running_with = dict(allowed)
            try:
                result = await run(allowed)
            except (ModelRetry, ToolFailed, ToolRetryError, ToolFailedError) as error:
                failure = error
            else:
                structured = result if isinstance(result, dict) else None
                return ToolResult(as_text(result), result, False, structured) if is_mcp else result
            finally:
                self.running_with = None
            # `declined=` and `no_effect=` name what the tool raised, not the framework's wrapper.
            is_wrapper = isinstance(failure, ToolRetryError | ToolFailedError)
            raised = (failure.__cause__ if is_wrapper else None) or failure
            if is_mcp and raised.__cause__ is None:  # With a cause, it is a protocol error.
                return ToolResult(str(raised), failure, is_error=True)
            raise raised

        dispatch = Dispatch(
            self.checks,
            name,
            arguments,
            read,
            call_id=self.id,
            declared=_declared(tool, arguments),
            never_began=_is_a_toolsets_question,
        )
        self._stopped_by = None
        try:
            result = await dispatch.acall(act)
        except (*OBJECTIONS, NoSuchArgument) as error:
            self._stopped_by = error
            raise
        except Exception:
            if failure is None:
                raise
            result = failure
        finally:
            self._note = dispatch.note
        if failure is not None and result is failure:
            raise failure from failure.__cause__
        return result

    async def answer(self, handled: Awaitable[Any]) -> Any:
        """What the model reads. No other capability's error hook can hide why a call stopped."""
        try:
            result = await handled
        except Exception as error:
            if self._stopped_by is None:
                self._add_note_to(error)
                raise
        if isinstance(self._stopped_by, NoSuchArgument):
            raise self._stopped_by
        if isinstance(self._stopped_by, Unverified):
            raise ToolFailed(str(self._stopped_by)) from self._stopped_by
        if self._stopped_by is not None:
            return ToolDenied(str(self._stopped_by))
        return _told(result, self._note) if self._note else result

    def _add_note_to(self, error: Exception) -> None:
        if isinstance(error, ToolRetryError | ToolFailedError):
            part = error.tool_retry if isinstance(error, ToolRetryError) else error.tool_failed
            if isinstance(part.content, str):
                part.content = with_note(part.content, self._note)


def _call_for(checks: ToolSet, ctx: RunContext[Any]) -> _Call:
    """The call that `wrap_tool_execute` began, or a new one for a call that passed no hook."""
    call = _call.get()
    while call is not None and call.checks is not checks:  # An agent may have several ToolChecks.
        call = call.outer
    return call if call and call.id == ctx.tool_call_id else _Call(checks, ctx.tool_call_id, None)


def _declared(tool: ToolDefinition, arguments: Arguments) -> Collection[str] | None:
    """If a function's only parameter is a model, the schema has that model's fields instead."""
    names = argument_names(tool.parameters_json_schema)
    match list(arguments.items()):
        case [(name, value)] if isinstance(value, BaseModel) or is_dataclass(value):
            return names if name in (names or ()) else [name]
    return names


def _is_a_toolsets_question(error: BaseException) -> bool:
    """Whether `toolset.approval_required()` asked, which it does before the tool has begun."""
    if not isinstance(error, ApprovalRequired):
        return False
    *_, (raiser, _) = traceback.walk_tb(error.__traceback__)
    return bool(raiser.f_globals["__name__"] == "pydantic_ai.toolsets.approval_required")


def _told(result: Any, note: str) -> Any:
    if isinstance(result, ToolReturn):
        return replace(result, return_value=_told(result.return_value, note))
    if ToolReturnPart("", result).files:  # A file is sent as one only from a flat list.
        return [*result, note] if isinstance(result, list | tuple) else [result, note]
    return with_note(result, note)


async def _read(
    toolset: AbstractToolset[Any],
    tools: Mapping[str, ToolsetTool[Any]],
    ctx: RunContext[Any],
    name: str,
    arguments: Arguments,
) -> Any:
    """Straight to the toolset, past the hooks, the tracing and the limit on tool calls."""
    tool = find_tool(tools, name)
    validated = tool.args_validator.validate_python(arguments, context=ctx.validation_context)
    own = replace(ctx, tool_name=name, tool_call_id=_READ_ID, tool_call_approved=False)
    result = await toolset.call_tool(name, validated, own, tool)
    return result.return_value if isinstance(result, ToolReturn) else result
