"""A sandbox is a copy of the tools that may be written to and reset: in Python, or a server."""

import asyncio
import contextlib
import copy
import inspect
import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from otel_agent_obs._drafting.json_values import leaves, with_part
from otel_agent_obs._drafting.tool_lists import BadToolList, Tool, tools_of
from otel_agent_obs._payload.canonical import decode, encode
from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._runtime.timeouts import in_a_thread
from otel_agent_obs._toolsets import servers
from otel_agent_obs._toolsets.mcp_calls import CONNECTION_CLOSED
from otel_agent_obs._toolsets.reads import Run
from otel_agent_obs._toolsets.results import state_of, uniform

FIXTURE = "{fixture}"
DEFAULT_TIMEOUT = 60

_LAST_WORDS = 400  # characters of what a failed server or reset command printed

Opener = Callable[[str], AbstractContextManager[Any]]  # from an example's name to (tools, run)


class SandboxError(BaseException):
    """The sandbox failed or hung. It is no Exception, or a check would take it for a tool's."""


@dataclass(frozen=True)
class Response:
    """What a tool returned or raised."""

    result: Any = None
    raised: Exception | None = None

    def again(self) -> Any:
        """Return or raise it once more."""
        if self.raised:
            raise self.raised.with_traceback(None)
        return self.result

    @property
    def error(self) -> Exception | None:
        """What `read_tool` would raise for it."""
        return self._read[1]

    @property
    def state(self) -> Any:
        """What `read_tool` would give for it, as plain JSON. None for an error."""
        return self._read[0]

    @cached_property
    def _read(self) -> tuple[Any, Exception | None]:
        try:
            return plain(state_of(self.again())), None
        except Exception as error:
            return None, error


Ask = Callable[[str, Arguments], Response]


def plain(value: object) -> Any:
    return decode(encode(value))


class Sandbox:
    def __init__(
        self,
        opener: Opener,
        timeout: float = DEFAULT_TIMEOUT,
        relocated: Callable[[Arguments], Arguments] = lambda arguments: arguments,
    ) -> None:
        """`timeout` holds for each opening, call and closing. `relocated` aims a call at a copy."""
        self.relocated = relocated
        self._opener = opener
        self._timeout = timeout

    def tools(self, example: str) -> list[Tool]:
        with self._opened(example) as (listed, _):
            try:
                return tools_of(plain(listed))
            except BadToolList as error:
                raise SandboxError(f"the sandbox's list of tools is not usable: {error}") from None

    @contextlib.contextmanager
    def fresh(self, example: str) -> Iterator[Ask]:
        """A new copy of the tools, for one trial."""

        def ask(tool: str, arguments: Arguments) -> Response:
            with self._in_time(f"answer a call of {tool}"):
                try:
                    result = run(tool, copy.deepcopy(self.relocated(arguments)))
                    if inspect.isawaitable(result):
                        result = in_a_thread(asyncio.run, _awaited(result)).result()
                except SystemExit:
                    raise SandboxError(f"the sandbox exited in a call of {tool}") from None
                except Exception as error:
                    return Response(raised=error)
            return Response(_detached(uniform(result)))

        with self._opened(example) as (_, run):
            yield ask

    @contextlib.contextmanager
    def _opened(self, example: str) -> Iterator[tuple[Any, Run]]:
        stack = contextlib.ExitStack()
        try:
            with self._step(f"open for {example!r}"):
                given = stack.enter_context(self._opener(example))
            if not (isinstance(given, tuple | list) and len(given) == 2 and callable(given[1])):
                raise SandboxError("the sandbox must yield its tools and a function: TOOLS, run")
            yield given[0], given[1]
        finally:
            # It is not told of an error, so that code after its `yield` runs even with no `try`.
            with self._step("close"):
                stack.close()

    @contextlib.contextmanager
    def _step(self, what: str) -> Iterator[None]:
        try:
            with self._in_time(what):
                yield
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {error}"
            raise SandboxError(f"the sandbox did not {what}: {cause}") from error

    @contextlib.contextmanager
    def _in_time(self, what: str) -> Iterator[None]:
        """A signal stops even a blocked call, and lets the sandbox tidy up on its own thread."""

        def give_up(*_: object) -> None:
            raise SandboxError(
                f"the sandbox did not {what} within {self._timeout:g} s. "
                "If it is only slow, raise --timeout"
            )

        is_main = threading.current_thread() is threading.main_thread()
        if not (is_main and hasattr(signal, "setitimer")):
            yield
            return
        handler = signal.signal(signal.SIGALRM, give_up)
        timer = signal.setitimer(signal.ITIMER_REAL, self._timeout, self._timeout)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, *timer)
            signal.signal(signal.SIGALRM, handler)


async def _awaited(result: Awaitable[Any]) -> Any:
    return await result


def _detached(result: Any) -> Any:
    """A tool may return its own record, which the next write would change under us."""
    try:
        return result if isinstance(result, str) else copy.deepcopy(result)
    except Exception:
        return result


# --- An MCP server as a sandbox ---


@contextlib.contextmanager
def server_sandbox(
    command: Sequence[str], fixture: Path | None, reset: str | None, timeout: float
) -> Iterator[Sandbox]:
    """Each trial starts the server anew, on a fresh copy of `fixture` and after `reset`."""
    with tempfile.TemporaryDirectory(prefix="otel-agent-obs-") as folder:
        server = _ResetServer(command, fixture, reset, Path(folder).resolve())
        yield Sandbox(server.started, timeout, server.relocated)


class _ResetServer:
    def __init__(
        self, command: Sequence[str], fixture: Path | None, reset: str | None, folder: Path
    ) -> None:
        self._fixture = fixture and fixture.resolve()
        # The copy has a folder around it, which also takes what an altered path writes beside it.
        self._around, self._log = folder / "trial", folder / "log"
        self._copy = self._around / (self._fixture.name if self._fixture else "")
        if self._fixture and folder.is_relative_to(self._fixture):
            raise SandboxError("--fixture holds the folder for temporary files; set TMPDIR")
        self._original = _spellings_of(fixture) if fixture else None
        self._command = [self._moved(word.replace(FIXTURE, str(self._copy))) for word in command]
        self._reset = reset and reset.replace(FIXTURE, str(self._copy))
        self._tools: list[Any] = []

    def relocated(self, arguments: Arguments) -> Arguments:
        for keys, value in list(leaves(arguments)):
            if isinstance(value, str) and (moved := self._moved(value)) != value:
                arguments = with_part(arguments, keys, moved)
        return arguments

    def _moved(self, text: str) -> str:
        return self._original.sub(lambda _: str(self._copy), text) if self._original else text

    @contextlib.contextmanager
    def started(self, example: str) -> Iterator[tuple[Any, Run]]:
        with contextlib.ExitStack() as stack:
            log = stack.enter_context(self._log.open("wb"))
            server = servers.Server(self._command, stderr=log.fileno())
            self._prepare(log.fileno())
            from anyio.from_thread import start_blocking_portal  # It comes with the `mcp` extra.

            portal = stack.enter_context(start_blocking_portal())
            try:
                client = stack.enter_context(portal.wrap_async_context_manager(server.client()))
                self._tools = self._tools or portal.call(servers.tools_of, client)
            except Exception as error:
                raise self._failure(f"{server} did not start: {servers.cause_of(error)}") from None

            def run(tool: str, arguments: Arguments) -> Any:
                try:
                    return portal.call(client.call_tool, tool, arguments)
                except Exception as error:
                    if getattr(getattr(error, "error", None), "code", None) == CONNECTION_CLOSED:
                        raise self._failure(f"{server} exited in a call of {tool}") from None
                    raise

            yield self._tools, run

    def _prepare(self, log: int) -> None:
        if self._fixture:
            if self._around.exists():
                shutil.rmtree(self._around)
            # A link is copied as what it points to, or a write would go through it to the original.
            shutil.copytree(self._fixture, self._copy, ignore_dangling_symlinks=True)
        if self._reset and (code := _shell(self._reset, log)):
            raise self._failure(f"--reset ended with the code {code}")

    def _failure(self, what: str) -> SandboxError:
        said = " ".join(self._log.read_text("utf-8", "replace")[-_LAST_WORDS:].split())
        return SandboxError(f"{what}. It printed: {said}" if said else what)


def _spellings_of(folder: Path) -> re.Pattern[str]:
    """The folder's absolute path anywhere in a text, or at its start a relative path into it."""
    absolute = sorted({os.path.abspath(folder), str(folder.resolve())}, key=len, reverse=True)
    ways = [rf"(?<![\w.-]){re.escape(path)}(?![\w-]|\.\w)" for path in absolute]
    if not folder.is_absolute() and folder.name:
        ways.append(rf"\A(\./)?{re.escape(str(folder))}(?=/)")
    return re.compile("|".join(ways))


def _shell(command: str, log: int) -> int:
    """Run a command. If the wait for it is cut short, whatever it has started ends too."""
    with subprocess.Popen(
        command,
        shell=True,
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        start_new_session=True,
    ) as process:
        try:
            return process.wait()
        except BaseException:
            if hasattr(os, "killpg"):
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            raise
