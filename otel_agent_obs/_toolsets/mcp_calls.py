"""A checked `tools/call` in MCP's JSON form, for both the client's middleware and the proxy."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any

from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from otel_agent_obs._checks.check import NoSuchArgument
from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._scopes.outcomes import asks_for_input
from otel_agent_obs._toolsets.dispatch import OBJECTIONS, Dispatch
from otel_agent_obs._toolsets.results import ToolResult, as_text, from_mcp
from otel_agent_obs._toolsets.tool_set import ToolSet

Json = dict[str, Any]
Send = Callable[[Json], Awaitable[Any]]  # from the parameters of a request to its result

UNREADABLE: Any = object()  # stands for a part of a message that could not be parsed
CONNECTION_CLOSED = -32000  # JSON-RPC's error code, as MCP's own clients use it

# Since 2026-07-28, every request names its version and the client's capabilities.
PROTOCOL_VERSION = "io.modelcontextprotocol/protocolVersion"
_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
_TASKS = "io.modelcontextprotocol/tasks"
# The caller asked to hear about its own call, and not about our requests.
_CALLERS_OWN = ("progressToken", "io.modelcontextprotocol/logLevel")

_propagator = TraceContextTextMapPropagator()


class UnreadableResult(Exception):
    """A tool's result does not say how the call ended."""


async def checked_call(
    tools: ToolSet, params: Json, send: Send, send_read: Send, declared: Collection[str] | None
) -> Any:
    """The result of the call: the very object that `send` gave, unless something is added to it.

    A refusal is an error result, which needs no structured content.
    """
    name, meta, given = params["name"], meta_of(params), object_in(params, "arguments")
    answered: Any = UNREADABLE

    async def act(arguments: Arguments) -> Any:
        nonlocal answered
        changed = {"arguments": arguments} if arguments or given else {}
        answered = await send({**params, **changed, **_joined(meta)})
        if tools.checks.get(name) or _is_readable(answered):
            return _uniform(answered)
        is_error = isinstance(answered, dict) and answered.get("isError") is True
        return ToolResult("", answered, is_error)

    async def read(tool: str, arguments: Arguments) -> Any:
        own = _without_tasks(own_params(params))
        return _uniform(await send_read({"name": tool, "arguments": arguments, **own}))

    dispatch = Dispatch(tools, name, dict(given), read, declared=declared)
    try:
        result = await dispatch.acall(act)
    except UnreadableResult:
        result = answered
    except OBJECTIONS as objection:
        return _error_result(str(objection), meta)
    except NoSuchArgument as mistake:
        return _error_result(f"{name} was not run, because {mistake}.", meta)
    if result is not answered:  # An `otherwise` function has replaced it.
        return _error_result(as_text(result), meta)
    match answered:
        case {"content": list() as content} if dispatch.note:
            return {**answered, "content": [*content, {"type": "text", "text": dispatch.note}]}
    return answered


def object_in(fields: object, key: str) -> Json:
    """The object under that key. Anything else in either place counts as an empty one."""
    found = fields.get(key) if isinstance(fields, Mapping) else None
    return found if isinstance(found, dict) else {}


def meta_of(params: object) -> Json:
    return object_in(params, "_meta")


def own_params(params: Json) -> Json:
    """What a request of our own takes over from the caller's request."""
    return _joined({key: item for key, item in meta_of(params).items() if key not in _CALLERS_OWN})


def task_in(result: object) -> str | None:
    """The id of the task, if the result is only its handle, in the form of 2025 or of 2026."""
    match result:
        case {"task": {"taskId": str() as id}} | {"resultType": "task", "taskId": str() as id}:
            return id
    return None


def _is_readable(result: object) -> bool:
    return (
        isinstance(result, dict)
        and isinstance(result.get("content"), list | None)
        and not any(part is UNREADABLE for part in result.values())
        and task_in(result) is None
    )


def _uniform(result: Any) -> Any:
    if not _is_readable(result):
        raise UnreadableResult
    return result if asks_for_input(result) else from_mcp(result, result)


def _joined(meta: Json) -> Json:
    """`_meta`, such that the server's span falls under the current one."""
    joined = dict(meta)
    _propagator.inject(joined)
    return {"_meta": joined} if joined else {}


def _without_tasks(params: Json) -> Json:
    """A server may answer with a task only if the request offers to take one."""
    meta = meta_of(params)
    capabilities = object_in(meta, _CAPABILITIES)
    extensions = object_in(capabilities, "extensions")
    if _TASKS not in extensions:
        return params
    others = {name: options for name, options in extensions.items() if name != _TASKS}
    return {"_meta": {**meta, _CAPABILITIES: {**capabilities, "extensions": others}}}


def _error_result(text: str, meta: Json) -> Json:
    result = {"content": [{"type": "text", "text": text}], "isError": True}
    return {**result, "resultType": "complete"} if PROTOCOL_VERSION in meta else result
