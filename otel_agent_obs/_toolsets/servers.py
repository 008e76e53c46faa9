"""Reaches an MCP server by command or by URL. The `mcp` package is loaded only when needed."""

import asyncio
import contextlib
import importlib.util
import json
import math
import shlex
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from otel_agent_obs._payload.canonical import parsed
from otel_agent_obs._toolsets.mcp_calls import CONNECTION_CLOSED, Json
from otel_agent_obs._toolsets.mcp_listing import all_tools
from otel_agent_obs._toolsets.server_process import ServerProcess, running
from otel_agent_obs._toolsets.untraced import untraced

if TYPE_CHECKING:
    from mcp import Client

LISTING_LIMIT = 120  # seconds; `npx` and `uvx` may have to download the server first


class ServerError(Exception):
    """The server could not be started or reached, or would not list its tools."""


@dataclass(frozen=True)
class Server:
    """A command that serves MCP over stdio, or the URL of a Streamable HTTP endpoint."""

    command: Sequence[str] = ()
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    stderr: int | None = None  # a file descriptor for what the command prints, in place of ours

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
    async def client(self) -> AsyncIterator["Client"]:
        """A connected `mcp.Client`. A stdio server runs for as long as the block does."""
        from mcp import Client, MCPError

        async with contextlib.AsyncExitStack() as stack:
            try:
                # Some older servers exit on any request that comes before `initialize`.
                client = await stack.enter_async_context(Client(self.transport(), mode="legacy"))
            except Exception as error:
                cause = _first(error)
                if isinstance(cause, MCPError) and cause.error.code == CONNECTION_CLOSED:
                    raise
                # A server that knows only the 2026 revision has no `initialize`.
                client = await stack.enter_async_context(Client(self.transport()))
            yield client

    def transport(self) -> contextlib.AbstractAsyncContextManager[Any]:
        """The streams from and to the server, as `mcp.Client` takes them."""
        if self.url:
            return _http_streams(self.url, self.headers)
        return _stdio_streams(self.command, self.stderr)


@contextlib.asynccontextmanager
async def _http_streams(url: str, headers: Mapping[str, str]) -> AsyncIterator[Any]:
    import httpx2
    from mcp.client.streamable_http import streamable_http_client

    timeout = httpx2.Timeout(30, read=None)  # How long a tool may take is the caller's affair.
    async with (
        httpx2.AsyncClient(headers=headers, timeout=timeout) as http,
        streamable_http_client(
            url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


@contextlib.asynccontextmanager
async def _stdio_streams(command: Sequence[str], stderr: int | None) -> AsyncIterator[Any]:
    """In place of the `mcp` package's own, whose server lives on if we are killed."""
    import anyio
    from mcp.shared.message import SessionMessage
    from mcp_types import jsonrpc_message_adapter

    heard, from_server = anyio.create_memory_object_stream[SessionMessage](math.inf)
    to_server, said = anyio.create_memory_object_stream[SessionMessage](math.inf)

    def hear(line: bytes) -> None:
        # A line that is no message is passed over, and so is any that comes after the client left.
        with contextlib.suppress(ValueError, anyio.BrokenResourceError, anyio.ClosedResourceError):
            fields = parsed(line.decode(errors="replace"))
            message = jsonrpc_message_adapter.validate_python(fields, by_name=False)
            heard.send_nowait(SessionMessage(message))

    async def speak(process: ServerProcess) -> None:
        async for sent in said:
            fields = sent.message.model_dump(mode="json", by_alias=True, exclude_unset=True)
            process.write(json.dumps(fields).encode())

    async def hang_up(process: ServerProcess) -> None:
        await process.gone.wait()
        heard.close()

    with heard, from_server, to_server, said:
        async with running(command, hear, stderr) as process, anyio.create_task_group() as tasks:
            tasks.start_soon(speak, process)
            tasks.start_soon(hang_up, process)
            yield from_server, to_server
            tasks.cancel_scope.cancel()


def list_tools(server: Server) -> list[Json]:
    """Every tool of the server, in MCP's JSON form. It calls none."""
    try:
        with untraced():
            return asyncio.run(asyncio.wait_for(_listed(server), LISTING_LIMIT))
    except Exception as error:
        raise ServerError(f"Could not list the tools of {server}: {cause_of(error)}") from error


async def _listed(server: Server) -> list[Json]:
    async with server.client() as client:
        return await tools_of(client)


async def tools_of(client: "Client") -> list[Json]:
    """As `list_tools`, on a connection that is open already."""

    async def page(params: Json) -> Json:
        listed = await client.list_tools(**params)
        return listed.model_dump(mode="json", by_alias=True, exclude_unset=True)

    return await all_tools(page)


def cause_of(error: BaseException) -> str:
    return str(cause := _first(error)) or type(cause).__name__


def _first(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):  # as the transports' task groups raise
        error = error.exceptions[0]
    return error
