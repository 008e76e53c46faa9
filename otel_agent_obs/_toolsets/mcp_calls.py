"""A checked `tools/call` in MCP's JSON form, for both the client's middleware and the proxy."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._scopes.outcomes import asks_for_input
from otel_agent_obs._toolsets.dispatch import OBJECTIONS, Dispatch
from otel_agent_obs._toolsets.results import as_text, from_mcp
from otel_agent_obs._toolsets.tool_set import ToolSet

Json = dict[str, Any]
Send = Callable[[Json], Awaitable[Json]]  # from the parameters of a `tools/call` to its result

# Since 2026-07-28, every request names its version. Before, a session had one.
PROTOCOL_VERSION = "io.modelcontextprotocol/protocolVersion"
# The caller asked to hear about its own call, and not about our reads.
_NOT_FOR_READS = ("progressToken", "io.modelcontextprotocol/logLevel")

CONNECTION_CLOSED = -32000  # JSON-RPC's error code, as MCP's own clients use it

_propagator = TraceContextTextMapPropagator()


async def checked_call(
    tools: ToolSet, params: Mapping[str, Any], send: Send, send_read: Send
) -> Json:
    """The result of the call. A denial is an error result, which needs no structured content."""
    meta, given = meta_of(params), params.get("arguments") or {}
    answered: Json | None = None

    async def act(arguments: Arguments) -> Any:
        nonlocal answered
        changed = {"arguments": arguments} if arguments else {}
        answered = await send({**params, **changed, **_joined(meta)})
        return _uniform(answered)

    async def read(tool: str, arguments: Arguments) -> Any:
        kept = {key: value for key, value in meta.items() if key not in _NOT_FOR_READS}
        return _uniform(await send_read({"name": tool, "arguments": arguments, **_joined(kept)}))

    dispatch = Dispatch(tools, params["name"], dict(given), read)
    try:
        result = await dispatch.acall(act)
    except OBJECTIONS as objection:
        return _error_result(str(objection), meta)
    if answered is None or result is not answered:  # An `otherwise` function has replaced it.
        return _error_result(as_text(result), meta)
    if dispatch.note and "content" in answered:
        note = {"type": "text", "text": dispatch.note}
        return {**answered, "content": [*answered["content"], note]}
    return answered


async def all_tools(ask: Send) -> list[Json]:
    """The tools on every page of a listing. `ask` sends one `tools/list`."""
    tools: dict[str, Json] = {}
    followed, params = set(), {}
    while True:
        page = await ask(params)
        tools |= {tool["name"]: tool for tool in page["tools"]}
        # An empty cursor is a cursor. A server that means "no more" by it will give it again.
        if (cursor := page.get("nextCursor")) is None or cursor in followed:
            return list(tools.values())
        followed.add(cursor)
        params = {"cursor": cursor}


def meta_of(params: Mapping[str, Any] | None) -> Mapping[str, Any]:
    meta = params.get("_meta") if params else None
    return meta if isinstance(meta, Mapping) else {}


def _uniform(result: Json) -> Any:
    return result if asks_for_input(result) else from_mcp(result, result)


def _joined(meta: Mapping[str, Any]) -> Json:
    """`_meta`, such that the server's span falls under the current one."""
    joined = dict(meta)
    _propagator.inject(joined)
    return {"_meta": joined} if joined else {}


def _error_result(text: str, meta: Mapping[str, Any]) -> Json:
    result = {"content": [{"type": "text", "text": text}], "isError": True}
    return {**result, "resultType": "complete"} if PROTOCOL_VERSION in meta else result
