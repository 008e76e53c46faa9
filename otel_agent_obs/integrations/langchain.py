"""Checks the tool calls of a LangChain agent or a LangGraph `ToolNode`.

LangChain starts a tool's span only inside the handler that a middleware is given. So that a verdict
can land on that span, the handler gets a copy of the tool whose body makes the checks.
"""

import functools
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

from opentelemetry.trace import Span

from otel_agent_obs._runtime.functions import is_async
from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._toolsets.dispatch import OBJECTIONS, Act, Dispatch
from otel_agent_obs._toolsets.reads import being_read
from otel_agent_obs._toolsets.results import as_text, with_note
from otel_agent_obs._toolsets.tool_checks import ToolChecks, tool_set_of
from otel_agent_obs._toolsets.tool_set import ToolSet
from otel_agent_obs.integrations._needs import needs

with needs("langchain"):
    from langchain.agents.middleware import AgentMiddleware
    from langchain_core.messages import ToolCall, ToolMessage
    from langchain_core.tools import BaseTool, ToolException
    from langgraph.prebuilt.tool_node import ToolCallRequest
    from langgraph.types import Command

    from otel_agent_obs.integrations._langchain_results import (
        comparable,
        error_result,
        read_request,
        value_read,
    )

__all__ = ["middleware"]

_Handler = Callable[[ToolCallRequest], Any]


def middleware(checks: ToolChecks) -> "CheckToolCalls":
    """Make a middleware that puts an agent's tool calls through `checks`.

    Give it to `create_agent(middleware=[...])`, or as the hooks of a `ToolNode`. A denial
    reaches the model as a `ToolMessage` with the status "error".

    Example:
        >>> from langgraph.prebuilt import ToolNode
        >>> from otel_agent_obs.integrations.langchain import middleware
        >>> checked = middleware(obs.ToolChecks({}, read_only=["get_*"]))
        >>> node = ToolNode([], wrap_tool_call=checked, awrap_tool_call=checked)

    Args:
        checks: The checks and the gate for the agent's tools.

    Raises:
        TypeError: `checks` is not an `obs.ToolChecks`.
    """
    return CheckToolCalls(tool_set_of(checks))


class CheckToolCalls(AgentMiddleware[Any, Any]):
    def __init__(self, checks: ToolSet) -> None:
        self._checks = checks

    def wrap_tool_call(self, request: ToolCallRequest, handler: _Handler) -> Any:
        if request.tool_call["name"] == being_read.get():
            return handler(request)
        call = _Call(self._checks, request, handler)
        if _runs_its_body(request.tool):
            return call.told(handler(call.through_body()))
        return call.told(call.as_message(call.checked(call.given, call.through_handler)))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: _Handler) -> Any:
        if request.tool_call["name"] == being_read.get():
            return await handler(request)
        call = _Call(self._checks, request, handler)
        if _runs_its_body(request.tool):
            return call.told(await handler(call.through_body()))
        return call.told(call.as_message(await call.achecked(call.given, call.through_handler)))

    def __call__(self, request: ToolCallRequest, handler: _Handler) -> Any:
        """So that the middleware itself will do for either hook of a `ToolNode`."""
        wrap = self.awrap_tool_call if is_async(handler) else self.wrap_tool_call
        return wrap(request, handler)


class _Call:
    """One call that the model has asked for."""

    def __init__(self, checks: ToolSet, request: ToolCallRequest, handler: _Handler) -> None:
        self._checks = checks
        self._request = request
        self._handler = handler
        self._name, self._id = request.tool_call["name"], request.tool_call["id"]
        self.given = request.tool_call["args"]
        self._dispatch: Dispatch | None = None

    def checked(self, arguments: Arguments, act: Act, span: Span | None = None) -> Any:
        self._dispatch = Dispatch(
            self._checks, self._name, arguments, self._read, span=span, call_id=self._id
        )
        try:
            return self._dispatch.call(lambda allowed: comparable(act(allowed)))
        except OBJECTIONS as objection:
            return self._message(objection, "error")

    async def achecked(self, arguments: Arguments, act: Act, span: Span | None = None) -> Any:
        async def action(allowed: Arguments) -> Any:
            try:
                return comparable(await act(allowed))
            except ToolException as error:
                return error_result(error)

        self._dispatch = Dispatch(
            self._checks, self._name, arguments, self._aread, span=span, call_id=self._id
        )
        try:
            result = await self._dispatch.acall(action)
        except OBJECTIONS as objection:
            return self._message(objection, "error")
        if isinstance(result, ToolException):
            raise result
        return result

    def through_handler(self, arguments: Arguments) -> Any:
        call: ToolCall = {**self._request.tool_call, "args": arguments}
        return self._handler(replace(self._request, tool_call=call))

    def through_body(self) -> ToolCallRequest:
        """The request, for a copy of its tool whose body is checked."""
        tool = self._request.tool
        assert tool is not None

        # `wraps` shows LangChain which parameters the body wants injected.
        @functools.wraps(tool._run)
        def run(*args: Any, **kwargs: Any) -> Any:
            return self._as_output(self.checked(*self._split(tool._run, args, kwargs), _span()))

        @functools.wraps(tool._arun)
        async def arun(*args: Any, **kwargs: Any) -> Any:
            split = self._split(tool._arun, args, kwargs)
            return self._as_output(await self.achecked(*split, _span()))

        copy = tool.model_copy(update={"_run": run, "_arun": arun})
        # Or an async agent would hand a sync tool to a thread, checks and all.
        vars(copy)["ainvoke"] = functools.partial(BaseTool.ainvoke, copy)
        return replace(self._request, tool=copy)

    def _split(
        self, body: Callable[..., Any], args: tuple[Any, ...], kwargs: Arguments
    ) -> tuple[Arguments, Act]:
        """The model's arguments as the schema has converted them, and the way to run the body."""
        positional = dict(zip(self.given, args, strict=False))  # as a one-string tool gets its own
        parsed = positional | kwargs

        def act(allowed: Arguments) -> Any:
            values = [allowed[name] for name in positional]
            keywords = {name: allowed.get(name, value) for name, value in kwargs.items()}
            return body(*values, *args[len(values) :], **keywords)

        return {name: parsed.get(name, value) for name, value in self.given.items()}, act

    def _read(self, name: str, arguments: Arguments) -> Any:
        return value_read(self._handler(read_request(self._request, name, arguments)))

    async def _aread(self, name: str, arguments: Arguments) -> Any:
        return value_read(await self._handler(read_request(self._request, name, arguments)))

    def _message(self, content: object, status: Literal["success", "error"]) -> ToolMessage:
        text = as_text(content)
        return ToolMessage(text, tool_call_id=self._id, name=self._name, status=status)

    def _as_output(self, result: Any) -> Any:
        """What a body must return, even where an objection or an `otherwise` took its place."""
        if self._dispatch and self._dispatch.refused:
            result = self.as_message(result)
        wants_pair = getattr(self._request.tool, "response_format", "") == "content_and_artifact"
        return (result, None) if wants_pair and not isinstance(result, tuple) else result

    def as_message(self, result: Any) -> Any:
        if isinstance(result, ToolMessage | Command | list):
            return result
        refused = self._dispatch and self._dispatch.refused
        return self._message(result, "error" if refused else "success")

    def told(self, output: Any) -> Any:
        """The handler's output, with the verdict added to this call's message in it."""
        if not (self._dispatch and (note := self._dispatch.note)):
            return output
        if isinstance(output, list):
            return [self.told(item) for item in output]
        if isinstance(output, Command) and isinstance(output.update, dict):
            update = {key: self.told(value) for key, value in output.update.items()}
            return replace(output, update=update)
        if not isinstance(output, ToolMessage) or output.tool_call_id != self._id:
            return output
        if isinstance(output.content, str):
            return output.model_copy(update={"content": with_note(output.content, note)})
        block = {"type": "text", "text": note}
        return output.model_copy(update={"content": [*output.content, block]})


def _runs_its_body(tool: BaseTool | None) -> bool:
    """False for a class with its own way in, which might skip the body, and so the gate."""
    entries = (getattr(type(tool), name, None) for name in ("invoke", "ainvoke", "run", "arun"))
    return all(entry and entry.__module__.startswith("langchain_core.") for entry in entries)


def _span() -> Span | None:
    """The running tool's span, if OpenInference has made one: it never makes its spans current."""
    library = sys.modules.get("openinference.instrumentation.langchain")
    if library and library.LangChainInstrumentor().is_instrumented_by_opentelemetry:
        return library.get_current_span()  # type: ignore[no-any-return]
    return None
