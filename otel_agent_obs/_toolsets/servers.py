"""Reaches an MCP server by command or by URL. The `mcp` package is loaded only when needed."""

import asyncio
import contextlib
import importlib.util
import os
import shlex
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from otel_agent_obs._toolsets.untraced import untraced

LISTING_LIMIT = 120  # seconds; `npx` and `uvx` may have to download the server first


class ServerError(Exception):
    """The server could not be started or reached, or would not list its tools."""


@dataclass(frozen=True)
class Server:
    """A command that serves MCP over stdio, or the URL of a Streamable HTTP endpoint."""

    command: Sequence[str] = ()
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if importlib.util.find_spec("mcp") is None:
            raise ServerError("This needs the mcp extra: pip install 'otel-agent-obs[mcp]'")
        if self.url and urlsplit(self.url).scheme not in ("http", "https"):
            raise ServerError("The server's URL must start with http:// or https://")

    def __str__(self) -> str:
        """Without the query, user or arguments, any of which may hold a key."""
        if not self.url:
            return shlex.quote(self.command[0])
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    @contextlib.asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        """The streams from and to the server, as the `mcp` package gives them."""
        import httpx2
        from mcp.client.stdio import StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        if not self.url:
            # The whole environment, as the server would have had with nothing in between.
            program, *arguments = self.command
            parameters = StdioServerParameters(command=program, args=arguments, env={**os.environ})
            async with stdio_client(parameters) as streams:
                yield streams
            return
        timeout = httpx2.Timeout(30, read=None)  # How long a tool may take is the caller's affair.
        async with (
            httpx2.AsyncClient(headers=self.headers, timeout=timeout) as http,
            streamable_http_client(
                self.url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams


def list_tools(server: Server) -> list[dict[str, Any]]:
    """Every tool of the server, in MCP's JSON form. It calls none."""
    try:
        with untraced():
            return asyncio.run(asyncio.wait_for(_listed(server), LISTING_LIMIT))
    except Exception as error:
        raise ServerError(f"Could not list the tools of {server}: {cause_of(error)}") from error


async def _listed(server: Server) -> list[dict[str, Any]]:
    from mcp import Client

    tools: list[dict[str, Any]] = []
    cursor = None
    async with Client(server.transport()) as client:
        while True:
            page = await client.list_tools(cursor=cursor)
            tools += page.model_dump(mode="json", by_alias=True, exclude_unset=True)["tools"]
            if not (cursor := page.next_cursor):
                return tools


def cause_of(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):  # as the transports' task groups raise
        error = error.exceptions[0]
    return str(error) or type(error).__name__
