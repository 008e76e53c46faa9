"""Runs the proxy until the host hangs up, the server ends or a signal arrives."""

import asyncio
import atexit
import contextlib
import os
import signal
import sys
from collections.abc import Callable
from typing import BinaryIO, Protocol

from otel_agent_obs._configure.configure import flush
from otel_agent_obs._runtime.workers import start_thread
from otel_agent_obs._toolsets.proxy.relay import Relay
from otel_agent_obs._toolsets.server_process import running
from otel_agent_obs._toolsets.servers import Server, ServerError
from otel_agent_obs._toolsets.tool_set import ToolSet

_GRACE = 5  # seconds for open requests, once either side has hung up
_TO_READ = 0.5  # seconds between looks at a blocked write, once a signal has come
_SIGNALS = [s for s in signal.Signals if s.name in ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT")]


class _Connection(Protocol):
    gone: asyncio.Event

    def write(self, line: bytes) -> None: ...

    def terminate(self) -> None: ...


async def serve(tools: ToolSet, server: Server, stdin: BinaryIO, stdout: BinaryIO) -> None:
    """Raises `ServerError` if the server was the one to end it."""
    host = _Host(stdin, stdout)
    relay = Relay(tools, host.write, is_http=bool(server.url))
    async with _connected(server, relay) as connection:
        relay.to_server = connection.write
        talk = asyncio.create_task(_hear_host(host, relay))
        silence = asyncio.create_task(_outlive_server(connection, relay))

        def on_signal() -> None:
            talk.cancel()
            connection.terminate()

        host.on_signal(on_signal)
        try:
            await asyncio.wait([talk, silence], return_when=asyncio.FIRST_COMPLETED)
            has_failed = connection.gone.is_set() and not talk.cancelled()
        finally:
            talk.cancel()
            silence.cancel()
            await relay.give_up()
            flush(1)  # Stopping the server may take longer than a host waits before it kills us.
    relay.server_closed()
    if has_failed:
        raise ServerError(f"{server} has closed the connection")
    if talk.done() and not talk.cancelled():
        talk.result()


def _connected(server: Server, relay: Relay) -> contextlib.AbstractAsyncContextManager[_Connection]:
    if not server.url:
        return running(server.command, relay.from_server)
    from otel_agent_obs._toolsets.proxy.http import HttpConnection  # It is slow to import.

    return contextlib.aclosing(HttpConnection(server, relay.hear, relay.catalog))


class _Host:
    """The program that started us: its two pipes, and its signals."""

    def __init__(self, stdin: BinaryIO, stdout: BinaryIO) -> None:
        self.lines: asyncio.Queue[bytes] = asyncio.Queue()  # The last one is empty.
        self._loop = asyncio.get_running_loop()
        self._stdout = stdout
        self._is_writing = False
        start_thread("host", lambda: self._read(stdin))  # A thread can read a file too.

    def _read(self, stdin: BinaryIO) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            with contextlib.suppress(OSError):  # as from a terminal that has closed
                for line in stdin:
                    self._loop.call_soon_threadsafe(self.lines.put_nowait, line)
            self._loop.call_soon_threadsafe(self.lines.put_nowait, b"")

    def write(self, line: bytes) -> None:
        """It blocks while the host is not reading, which holds back the server in turn."""
        self._is_writing = True
        with contextlib.suppress(OSError):  # The host has gone, so its input ends too.
            self._stdout.write(line + b"\n")
            self._stdout.flush()
        self._is_writing = False

    def on_signal(self, stop: Callable[[], None]) -> None:
        """The handlers stay until we exit, so that a second signal cannot cut the flush short."""

        def handle(number: int, frame: object) -> None:
            if sys.platform != "win32" and not self._loop.is_closed():
                # Python drops its handlers as it exits, and the timer would then kill it.
                atexit.register(signal.setitimer, signal.ITIMER_REAL, 0)
                signal.signal(signal.SIGALRM, self._stop_writing)
                signal.setitimer(signal.ITIMER_REAL, _TO_READ, _TO_READ)
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(stop)

        for number in _SIGNALS:
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under `nohup`
                signal.signal(number, handle)

    def _stop_writing(self, number: int, frame: object) -> None:
        """After a signal, a host that reads no more must not hold us in `write` for ever."""
        if self._is_writing:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stdout.fileno())


async def _hear_host(host: _Host, relay: Relay) -> None:
    while line := await host.lines.get():
        if line.strip():
            await relay.from_host(line.removesuffix(b"\n"))
    await _finish(relay)


async def _outlive_server(connection: _Connection, relay: Relay) -> None:
    await connection.gone.wait()
    relay.server_closed()
    await _finish(relay)


async def _finish(relay: Relay) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_GRACE):
            while relay.is_busy:
                await asyncio.sleep(0.01)
