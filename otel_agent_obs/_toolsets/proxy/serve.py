"""Runs the proxy until the host hangs up, the server ends or a signal arrives."""

import asyncio
import contextlib
import signal
import threading
from collections.abc import Sequence
from typing import Any, BinaryIO

from mcp_types import JSONRPCMessage

from otel_agent_obs._configure.configure import flush
from otel_agent_obs._toolsets.mcp_calls import Json
from otel_agent_obs._toolsets.proxy.headers import Headers
from otel_agent_obs._toolsets.proxy.relay import Relay
from otel_agent_obs._toolsets.servers import Server, ServerError
from otel_agent_obs._toolsets.tool_checks import ToolChecks

_GRACE = 5  # seconds for open requests, once either side has hung up


async def serve(
    checks: ToolChecks, server: Server, tools: Sequence[Json], stdin: BinaryIO, stdout: BinaryIO
) -> None:
    """Raises `ServerError` if the server was the one to end it."""

    def to_host(message: JSONRPCMessage) -> None:
        with contextlib.suppress(BrokenPipeError):  # The host has gone: its input ends too.
            stdout.write(
                message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
            )
            stdout.flush()

    async with server.transport() as (from_server, to_server):
        relay = Relay(checks, to_server, to_host, Headers(tools))
        host = asyncio.create_task(_hear_host(stdin, relay))
        upstream = asyncio.create_task(_hear_server(from_server, relay))
        with contextlib.suppress(NotImplementedError):  # Windows has no such handlers.
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, host.cancel)
        try:
            ended, _ = await asyncio.wait([host, upstream], return_when=asyncio.FIRST_COMPLETED)
        finally:
            host.cancel()
            await relay.give_up()
            upstream.cancel()
            flush(1)  # Stopping the server may take longer than a host waits before it kills us.
    if not any(task.cancelled() or task.result() == "host" for task in ended):
        raise ServerError(f"{server} has closed the connection")


async def _hear_host(stdin: BinaryIO, relay: Relay) -> str:
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[bytes] = asyncio.Queue()

    def read() -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            for line in stdin:
                loop.call_soon_threadsafe(lines.put_nowait, line)
            loop.call_soon_threadsafe(lines.put_nowait, b"")

    # A thread reads a file or a Windows pipe too. As a daemon, it does not hold up the exit.
    threading.Thread(target=read, name="otel-agent-obs host", daemon=True).start()
    while line := await lines.get():
        if line.strip():
            await relay.from_host(line)
    await _finish(relay)
    return "host"


async def _hear_server(messages: Any, relay: Relay) -> str:
    async for received in messages:
        if not isinstance(received, Exception):  # as for a line that is not protocol
            relay.from_server(received.message)
    relay.server_closed()
    await _finish(relay)
    return "server"


async def _finish(relay: Relay) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_GRACE):
            while relay.is_busy:
                await asyncio.sleep(0.01)
