"""Checks the tool calls of a LangChain agent or a LangGraph `ToolNode`.

The gate and the checks run inside the tool, around its body. There they see the call as every other
middleware and the tool's schema have left it, and their verdicts can land on the tool's span.
"""

import contextlib
import sys
from collections.abc import Callable, Collection, Iterator
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from opentelemetry.trace import Span

from otel_agent_obs._checks.check import NoSuchArgument
from otel_agent_obs._runtime.functions import is_async
from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._scopes.outcomes import Mistake
from otel_agent_obs._toolsets.dispatch import OBJECTIONS, Act, Dispatch, Unjudged, argument_names
from otel_agent_obs._toolsets.reads import being_read
from otel_agent_obs._toolsets.results import as_text, with_note
from otel_agent_obs._toolsets.tool_checks import ToolChecks, tool_set_of
from otel_agent_obs._toolsets.tool_set import ToolSet
from otel_agent_obs.integrations._versions import needs

with needs("langchain"):
    from langchain.agents.middleware import AgentMiddleware
    from langchain_core.messages import ToolCall, ToolMessage
    from langchain_core.tools import BaseTool, ToolException
    from langchain_core.utils.pydantic import get_fields
    from langgraph.errors import GraphBubbleUp
    from langgraph.prebuilt.tool_node import ToolCallRequest
    from langgraph.types import Command

    from otel_agent_obs.integrations._langchain_results import (
        comparable,
        error_result,
        has_artifact,
        read_request,
        value_read,
    )
    from otel_agent_obs.integrations._langchain_tools import (
        around_body,
        intercepted,
        is_tool_call,
        runs_its_body,
        watching,
    )

__all__ = ["middleware"]

_Handler = Callable[[ToolCallRequest], Any]

_ORDER = "List otel_agent_obs's middleware last, after any that builds or changes a tool call."

# The calls whose tools the present code is inside.
_entered: ContextVar[tuple["_Call", ...]] = ContextVar("agent_obs.langchain_calls", default=())


def middleware(checks: ToolChecks) -> "CheckToolCalls":
    """Make a middleware that puts an agent's tool calls through `checks`.

    Give it to `create_agent(middleware=[...])`, anywhere in the list, or as the hooks of a
    `ToolNode`. A denial reaches the model as a `ToolMessage` with the status "error".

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
        try:
            with watching(request.runtime.config, call.require_entered):
                return call.told(call.hand_on(call.checked))
        except Unjudged as refusal:
            return call.message(refusal, "error")

    async def awrap_tool_call(self, request: ToolCallRequest, handler: _Handler) -> Any:
        if request.tool_call["name"] == being_read.get():
            return await handler(request)
        call = _Call(self._checks, request, handler)
        try:
            with watching(request.runtime.config, call.require_entered):
                return call.told(await call.hand_on(call.achecked))
        except Unjudged as refusal:
            return call.message(refusal, "error")

    def __call__(self, request: ToolCallRequest, handler: _Handler) -> Any:
        """So that the middleware itself will do for either hook of a `ToolNode`."""
        wrap = self.awrap_tool_call if is_async(handler) else self.wrap_tool_call
        return wrap(request, handler)


class WrongCheck(NoSuchArgument, Mistake, GraphBubbleUp):
    """A `GraphBubbleUp` is the one error that no node or middleware turns into a message."""


class _Call:
    """One call that the model has asked for."""

    def __init__(self, checks: ToolSet, request: ToolCallRequest, handler: _Handler) -> None:
        self._checks = checks
        self._request = request
        self._handler = handler
        self._name, self._id = request.tool_call["name"], request.tool_call["id"]
        self._declared: Collection[str] | None = None
        # For a tool that the node lacks, the arguments are judged at once, and kept here.
        self._judged: Arguments | None = None
        self._has_run = False  # whether a tool has run on that early judgement
        self._dispatch: Dispatch | None = None

    # --- From the middleware to the tool ---

    def hand_on(self, checked: Callable[..., Any]) -> Any:
        """Pass the request on to the later middleware, and so to the tool."""
        request = self._request
        if request.tool is not None:
            return self._handler(intercepted(request, self._enter))

        # The node lacks this tool. A later middleware may do its work, so judge the call now.
        def act(allowed: Arguments) -> Any:
            self._judged = allowed
            call: ToolCall = {**request.tool_call, "args": dict(allowed)}
            return self._handler(intercepted(replace(request, tool_call=call), self._enter))

        return checked(request.tool_call["args"], act, self._as_message)

    def require_entered(self, name: str, call_id: str | None) -> None:
        if call_id == self._id and self not in _entered.get():
            raise Unjudged(name, _ORDER)

    def _enter(self, tool: BaseTool, method: str, /, *args: Any, **kwargs: Any) -> Any:
        """Runs in place of the method by which the node, or a middleware, starts a tool."""
        if self in _entered.get():  # The tool that was judged is calling a tool that it wraps.
            return getattr(tool, method)(*args, **kwargs)
        can_await = method.startswith("a")
        start = partial(self._start, tool, method, can_await, *args, **kwargs)
        if can_await:
            return self._aentered(start)
        with self._inside():
            return start()

    async def _aentered(self, start: Callable[[], Any]) -> Any:
        with self._inside():
            return await start()

    @contextlib.contextmanager
    def _inside(self) -> Iterator[None]:
        token = _entered.set((*_entered.get(), self))
        try:
            yield
        finally:
            _entered.reset(token)

    def _start(
        self, tool: BaseTool, method: str, can_await: bool, input: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        is_call = is_tool_call(input)
        passed = input["args"] if is_call else input
        if not isinstance(passed, dict):
            raise Unjudged(tool.name, _ORDER)
        given = _not_injected(tool, passed)
        is_retry = self._has_run and self._checks.gate  # It must pass the gate again.
        if self._judged is not None and not is_retry:
            if (tool.name, given) != (self._name, _not_injected(tool, self._judged)):
                raise Unjudged(tool.name, _ORDER)
            return getattr(self._as_judged(tool, given), method)(input, *args, **kwargs)

        self._name = tool.name
        self._declared = _argument_names(tool) if self._checks.checks.get(tool.name) else None
        # A retry is judged unconverted, as its first try was, so that the two calls are identical.
        if runs_its_body(tool) and not is_retry:

            def body(checked: Callable[..., Any], *call: Any) -> Any:
                arguments, act = _split(tool, given, *call)
                return checked(arguments, act, partial(self._as_output, tool), _span())

            copy = around_body(tool, partial(body, self.checked), partial(body, self.achecked))
            return getattr(copy, method)(input, *args, **kwargs)

        def act(allowed: Arguments) -> Any:
            changed = {**input, "args": passed | allowed} if is_call else passed | allowed
            return getattr(tool, method)(changed, *args, **kwargs)

        return (self.achecked if can_await else self.checked)(given, act, self._as_message)

    def _as_judged(self, tool: BaseTool, given: Arguments) -> BaseTool:
        """The tool, made to stop if its schema changes what the guards saw, as "false" to False."""
        if not (self._checks.gate and runs_its_body(tool)):
            self._has_run = True
            return tool

        def run(body: Callable[..., Any], args: tuple[Any, ...], kwargs: Arguments) -> Any:
            parsed, _ = _split(tool, given, body, args, kwargs)
            if parsed.keys() != given.keys() or any(
                isinstance(value, int | float) and value != given[name]
                for name, value in parsed.items()
            ):
                raise Unjudged(tool.name, _ORDER)
            self._has_run = True
            return body(*args, **kwargs)

        return around_body(tool, run, run)

    # --- The gate and the checks ---

    def checked(
        self, arguments: Arguments, act: Act, shape: Callable[[Any], Any], span: Span | None = None
    ) -> Any:
        dispatch = self._new_dispatch(arguments, self._read, span)
        try:
            return shape(dispatch.call(lambda allowed: comparable(act(allowed))))
        except OBJECTIONS as objection:
            return shape(self.message(objection, "error"))
        except NoSuchArgument as mistake:
            raise WrongCheck(*mistake.args) from None

    async def achecked(
        self, arguments: Arguments, act: Act, shape: Callable[[Any], Any], span: Span | None = None
    ) -> Any:
        async def action(allowed: Arguments) -> Any:
            try:
                return comparable(await act(allowed))
            except ToolException as error:
                return error_result(error)

        try:
            result = await self._new_dispatch(arguments, self._aread, span).acall(action)
        except OBJECTIONS as objection:
            result = self.message(objection, "error")
        except NoSuchArgument as mistake:
            raise WrongCheck(*mistake.args) from None
        if isinstance(result, ToolException):
            raise result
        return shape(result)

    def _new_dispatch(
        self, arguments: Arguments, read: Callable[..., Any], span: Span | None
    ) -> Dispatch:
        self._dispatch = Dispatch(
            self._checks,
            self._name,
            arguments,
            read,
            span=span,
            call_id=self._id,
            declared=self._declared,
        )
        return self._dispatch

    def _read(self, name: str, arguments: Arguments) -> Any:
        return value_read(self._handler(read_request(self._request, name, arguments)))

    async def _aread(self, name: str, arguments: Arguments) -> Any:
        return value_read(await self._handler(read_request(self._request, name, arguments)))

    # --- What the model reads ---

    def message(self, content: object, status: Literal["success", "error"]) -> ToolMessage:
        return ToolMessage(as_text(content), tool_call_id=self._id, name=self._name, status=status)

    def _as_output(self, tool: BaseTool, result: Any) -> Any:
        """What a body must return, even where an objection or an `otherwise` took its place."""
        if self._dispatch and self._dispatch.refused:
            result = self._as_message(result)
        return (result, None) if has_artifact(tool) and not isinstance(result, tuple) else result

    def _as_message(self, result: Any) -> Any:
        if isinstance(result, ToolMessage | Command | list):
            return result
        refused = self._dispatch and self._dispatch.refused
        return self.message(result, "error" if refused else "success")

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


def _not_injected(tool: BaseTool, passed: Arguments) -> Arguments:
    """LangChain's filter also drops any `callbacks`, which a remote tool may well declare."""
    declared = tool.args_schema.get("properties", ()) if isinstance(tool.args_schema, dict) else ()
    kept = tool._filter_injected_args(passed)
    return {name: passed[name] for name in passed if name in kept or name in declared}


def _split(
    tool: BaseTool,
    given: Arguments,
    body: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: Arguments,
) -> tuple[Arguments, Act]:
    """The model's arguments as the tool's schema has left them, and the way to run the body."""
    fields = get_fields(tool.args_schema) if isinstance(tool.args_schema, type) else None
    known = [name for name in given if fields is None or name in fields or name in kwargs]
    # A `Tool` gets its one argument by position.
    positional = dict(zip(known or given, args, strict=False))
    parsed = positional | kwargs
    arguments = {name: parsed.get(name, given[name]) for name in (*known, *positional)}
    if fields and len(arguments) < len(given):
        # The schema has dropped a name, or has read it into a field, as it does with an alias.
        filled = {
            name: value
            for name, value in kwargs.items()
            if name in fields and value is not fields[name].default
        }
        arguments |= _not_injected(tool, filled)

    def act(allowed: Arguments) -> Any:
        values = [allowed[name] for name in positional]
        keywords = {name: allowed.get(name, value) for name, value in kwargs.items()}
        return body(*values, *args[len(values) :], **keywords)

    return arguments, act


def _argument_names(tool: BaseTool) -> Collection[str] | None:
    if isinstance(schema := tool.tool_call_schema, dict):
        return argument_names(schema)
    names = get_fields(schema).keys()
    takes_others = getattr(tool.args_schema, "model_config", {}).get("extra") == "allow"
    return None if takes_others or "kwargs" in names else names


def _span() -> Span | None:
    """The running tool's span, if OpenInference has made one: it never makes its spans current."""
    library = sys.modules.get("openinference.instrumentation.langchain")
    if library and library.LangChainInstrumentor().is_instrumented_by_opentelemetry:
        return library.get_current_span()  # type: ignore[no-any-return]
    return None
