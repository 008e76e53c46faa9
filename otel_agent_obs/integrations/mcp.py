"""Checks the tool calls that an MCP client makes."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from otel_agent_obs._toolsets.mcp_calls import Json, checked_call
from otel_agent_obs._toolsets.mcp_listing import Catalog
from otel_agent_obs._toolsets.reads import NoAnswer, being_read
from otel_agent_obs._toolsets.tool_checks import ToolChecks, tool_set_of
from otel_agent_obs.integrations._versions import needs

with needs("mcp"):
    from mcp import ClientSession, MCPError
    from mcp_types import INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR, PaginatedRequestParams

__all__ = ["middleware"]

_Next = Callable[[Any], Awaitable[Json]]


def middleware(checks: ToolChecks) -> Callable[[Any, _Next], Awaitable[Json]]:
    """Make a middleware for `mcp.Client` that puts every `tools/call` through `checks`.

    An error result is a failed call. A denial comes back as an error result, and so does a call
    whose check names an argument that the tool does not take.

    Example:
        >>> from mcp import Client
        >>> from otel_agent_obs.integrations.mcp import middleware
        >>> checks = obs.ToolChecks({}, read_only=["get_*"])
        >>> client = Client("http://localhost:8000/mcp", middleware=[middleware(checks)])

    Args:
        checks: The checks and the gate for the server's tools.

    Raises:
        TypeError: `checks` is not an `obs.ToolChecks`.
    """
    tools = tool_set_of(checks)
    catalogs: WeakKeyDictionary[ClientSession, Catalog] = WeakKeyDictionary()

    async def check_tool_calls(message: Any, call_next: _Next) -> Json:
        session = message.context
        catalog = catalogs.setdefault(session, Catalog())
        if message.method == "tools/list":
            catalog.hear(page := await call_next(message))
            return page
        if message.method != "tools/call" or (tool := message.params["name"]) == being_read.get():
            return await call_next(message)
        if tools.checks.get(tool):
            await catalog.refresh(partial(_list, session))
        result: Json = await checked_call(
            tools,
            dict(message.params),
            send=lambda params: call_next(replace(message, params=params)),
            send_read=partial(_read, session),
            declared=catalog.arguments(tool),
        )
        return result

    return check_tool_calls


async def _list(session: ClientSession, params: Json) -> Json:
    page = await session.list_tools(params=PaginatedRequestParams(**params))
    return page.model_dump(mode="json", by_alias=True)


async def _read(session: ClientSession, params: Json) -> Json:
    """A request of its own: `call_next` would give it the write's progress callback and span."""
    try:
        result = await session.call_tool(
            params["name"], params["arguments"], meta=params.get("_meta")
        )
    except MCPError as error:
        # The client reports a gateway's 404 in this way, as "Not Found".
        if error.code in (PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND):
            raise NoAnswer(error.message) from error
        raise
    return result.model_dump(mode="json", by_alias=True)
