"""The tools that an MCP server lists, and the arguments that their schemas name."""

from collections.abc import Callable, Collection
from typing import Any

from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.steps import arun
from otel_agent_obs._runtime.timeouts import call_within
from otel_agent_obs._toolsets.dispatch import argument_names
from otel_agent_obs._toolsets.mcp_calls import Json, Send, object_in
from otel_agent_obs._toolsets.untraced import untraced

_PATIENCE = 10  # seconds that a call waits for a listing, before it goes on without one


class Catalog:
    """What one session has learned of its server's tools, from any listing that it has seen."""

    def __init__(self, on_listed: Callable[[Collection[str]], object] = len) -> None:
        self.is_current = False
        self._schemas: dict[str, Json] = {}
        self._on_listed = on_listed  # It gets the tools' names after the last page of a listing.

    def hear(self, page: Any) -> None:
        """Take in the result of a `tools/list`."""
        match page:
            case {"tools": list()}:
                listed = _tools_on(page).items()
                self._schemas |= {name: object_in(tool, "inputSchema") for name, tool in listed}
                if page.get("nextCursor") is None:
                    self.is_current = True
                    self._on_listed(self._schemas.keys())

    async def refresh(self, ask: Send) -> None:
        """List the tools, unless that has been done. A server that will not is asked only once."""
        if self.is_current:
            return
        with untraced():
            listing = await arun(call_within(_PATIENCE, all_tools, ask))
        self.is_current = True
        if listing.done() and not listing.exception():
            self.hear({"tools": listing.result()})
        else:
            faults.warn_once("The server did not list its tools, so names in checks go untested.")

    def schema(self, tool: str) -> Json:
        return self._schemas.get(tool, {})

    def arguments(self, tool: str) -> Collection[str] | None:
        return argument_names(self.schema(tool))


async def all_tools(ask: Send) -> list[Json]:
    """The tools on every page of a listing. `ask` sends one `tools/list`."""
    tools: dict[str, Json] = {}
    followed: set[str] = set()
    params: Json = {}
    while True:
        page = await ask(params)
        tools |= _tools_on(page)
        # An empty cursor is a cursor. A server that means "no more" by it will give it again.
        if (cursor := page.get("nextCursor")) is None or cursor in followed:
            return list(tools.values())
        followed.add(cursor)
        params = {"cursor": cursor}


def _tools_on(page: Any) -> dict[str, Json]:
    tools = (tool for tool in page["tools"] if isinstance(tool, dict))
    return {tool["name"]: tool for tool in tools if isinstance(tool.get("name"), str)}
