"""Runs a stdio server that cannot outlive this process, and exchanges lines with it."""

import asyncio
import contextlib
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import cast

_TO_EXIT = 2  # seconds that a server has to end by itself, once its input is closed
_TO_OBEY = 1  # seconds between SIGTERM and SIGKILL

# No code of ours runs after SIGKILL. So a second process waits for our end of a pipe to close.
_WATCHER = f"""
import contextlib, os, signal, sys, time
if group := sys.stdin.read():
    with contextlib.suppress(OSError):
        os.killpg(int(group), signal.SIGTERM)
        time.sleep({_TO_OBEY})
        os.killpg(int(group), signal.SIGKILL)
"""


@contextlib.asynccontextmanager
async def running(
    command: Sequence[str], hear: Callable[[bytes], object], stderr: int | None = None
) -> AsyncIterator["ServerProcess"]:
    """Start the server, and give `hear` each line that it prints. Its children end with it.

    It gets our whole environment and standard error, as it would with nothing in between.
    """
    program = shutil.which(command[0]) or command[0]  # On Windows, `npx` is `npx.cmd`.
    with _watcher() as watch:
        _, process = await asyncio.get_running_loop().subprocess_exec(
            lambda: ServerProcess(hear, watch),
            program,
            *command[1:],
            stderr=stderr,
            start_new_session=True,  # A launcher such as `npx` and its children are then one group.
        )
        try:
            yield process
        finally:
            await process.stop()


class ServerProcess(asyncio.SubprocessProtocol):
    def __init__(self, hear: Callable[[bytes], object], watch: Callable[[int], None]) -> None:
        self.gone = asyncio.Event()  # Nothing more will be heard.
        self._exited = asyncio.Event()
        self._hear = hear
        self._watch = watch
        self._unfinished = bytearray()  # the start of the next line

    def write(self, line: bytes) -> None:
        if not self._input.is_closing():
            self._input.write(line + b"\n")

    def terminate(self) -> None:
        self._signal("SIGTERM")

    async def stop(self) -> None:
        """In the order that MCP prescribes: the end of input, SIGTERM, SIGKILL."""
        try:
            self._input.close()
            await _wait(_TO_EXIT, self._exited)
            self.terminate()
            await _wait(_TO_OBEY, self._exited, self.gone)
        finally:
            self._signal("SIGKILL")
            with contextlib.closing(self._transport):
                await _wait(_TO_OBEY, self._exited)

    def _signal(self, name: str) -> None:
        pid = self._transport.get_pid()
        if sys.platform != "win32":
            with contextlib.suppress(ProcessLookupError, PermissionError):  # All have ended.
                os.killpg(pid, signal.Signals[name])
        elif not self._exited.is_set():
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(pid)], capture_output=True)

    # --- What asyncio calls ---

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self._input = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))
        self._watch(self._transport.get_pid())

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            line = bytes(self._unfinished) + end
            self._unfinished.clear()
            self._hear(line)
        self._unfinished += rest

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            if self._unfinished:
                self.pipe_data_received(fd, b"\n")
            self.gone.set()

    def process_exited(self) -> None:
        self._exited.set()
        # A child that is left behind may hold the server's output open, so that it never ends.
        self.terminate()
        asyncio.get_running_loop().call_later(_TO_OBEY, self.gone.set)


async def _wait(seconds: float, *events: asyncio.Event) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            for event in events:
                await event.wait()


@contextlib.contextmanager
def _watcher() -> Iterator[Callable[[int], None]]:
    """Gives a function that names the process group to stop if we die inside the block."""
    if sys.platform == "win32":
        yield lambda group: None
        return
    with subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _WATCHER],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,  # It has to survive a signal to our own group.
    ) as watcher:
        try:
            yield lambda group: print(group, file=watcher.stdin, flush=True)
        finally:
            watcher.kill()
