"""`read_tool`: a check's `read` that calls another tool of the same set."""

import contextlib
import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from otel_agent_obs._assessment.sources import Misuse
from otel_agent_obs._runtime.functions import is_async
from otel_agent_obs._runtime.signatures import Arguments, ByName, Filled, Parameters
from otel_agent_obs._runtime.validation import require_callback, require_text
from otel_agent_obs._toolsets.results import state_of
from otel_agent_obs._toolsets.untraced import untraced

T = TypeVar("T")

Run = Callable[[str, Arguments], Any]


class NoAnswer(Exception):
    """The tool was not heard from. Whatever the text says, it says nothing of the state."""


@dataclass
class ToolAccess:
    """How the present call's tool set is reached, and how its tools have answered so far."""

    run: Run
    answered: set[str] = field(default_factory=set)  # the reads that have given a state
    write_error: str | None = None

    def note_write_error(self, tool: str, text: str) -> None:
        self.write_error = text.replace(tool, "")  # Servers put the tool's name before an error.

    def fails_as_the_write_did(self, tool: str, error: Exception) -> bool:
        """Whether a read that worked before now has the write's error, as in an outage."""
        return tool in self.answered and str(error).replace(tool, "") == self.write_error


tool_access: ContextVar[ToolAccess | None] = ContextVar("agent_obs.tool_access", default=None)
# The tool that is being called on behalf of a check, and not of the model.
being_read: ContextVar[str | None] = ContextVar("agent_obs.being_read", default=None)


def read_tool(
    tool: str,
    /,
    *names: str,
    absent: Callable[..., object] | None = None,
    **arguments: Any,
) -> "ToolRead":
    """Make a `read` for a check in `ToolChecks` that calls another tool of the same set.

    The state is that tool's structured result, else its text parsed as JSON, else its text. The
    read passes no gate, reaches no model, has no span and counts as no tool call.

    Example:
        >>> order = obs.read_tool("get_order", "order_id")
        >>> copy = obs.read_tool(
        ...     "read_file",
        ...     path=lambda destination: destination,
        ...     encoding="utf-8",
        ...     absent=lambda error: "not found" in str(error),
        ... )

    Args:
        tool: The name of the tool that reads.
        names: Arguments of the write to pass on under the same name. One that the write left out
            is left out.
        absent: A function of the error, when the tool raises or gives an MCP error result. If it
            is true, the state is None. Any other error is a failed read, and so is one that
            repeats the write's error result, if the read worked before the write. If the
            function has `**arguments`, it also gets the arguments of the read.
        arguments: Further arguments. Each is a value, or a function that takes some of the write's
            arguments by name.

    Raises:
        TypeError: A name is not a string or is given twice, or a function is async.
    """
    return ToolRead(tool, names, absent, arguments)


class ToolRead(ByName):
    def __init__(
        self,
        tool: str,
        names: tuple[str, ...],
        absent: Callable[..., object] | None,
        arguments: Arguments,
    ) -> None:
        self.tool = require_text("the name of read_tool's tool", tool)
        self._passed = [require_text("the name of an argument", name) for name in names]
        if twice := arguments.keys() & names:
            raise TypeError(f"read_tool was given {min(twice)!r} both as a name and as a keyword")
        if any(map(is_async, [absent, *arguments.values()])):
            raise TypeError("the functions that read_tool takes cannot be async")
        if absent is not None:
            require_callback("absent", absent, ("error",), can_await=False)
        self._absent = absent
        self._absent_takes_arguments = bool(absent and Parameters(absent).takes_keywords)
        self._fixed = {name: value for name, value in arguments.items() if not callable(value)}
        self._computed = {
            name: Filled(name, value, Parameters.of_dispatched(tool))
            for name, value in arguments.items()
            if callable(value)
        }
        used = (name for filled in self._computed.values() for name in filled.names)
        self.names = tuple(dict.fromkeys([*names, *used]))

    def subject(self, arguments: Arguments) -> tuple[str, Arguments]:
        """The tool that is read, and the arguments that it gets for this write."""
        passed = {name: arguments[name] for name in self._passed if name in arguments}
        computed = {name: filled(arguments) for name, filled in self._computed.items()}
        return self.tool, passed | self._fixed | computed

    def __call__(self, arguments: Arguments, /) -> Any:
        access = tool_access.get()
        if access is None:
            raise Misuse("read_tool works only in a check that is given to obs.ToolChecks")
        _, passed = self.subject(arguments)
        with self._unless_absent(access, passed), _off_the_record(self.tool):
            result = access.run(self.tool, passed)
            if inspect.isawaitable(result):
                return self._awaited(result, access, passed)
            return self._state(result, access)

    async def _awaited(self, result: Awaitable[Any], access: ToolAccess, passed: Arguments) -> Any:
        with self._unless_absent(access, passed), _off_the_record(self.tool):
            return self._state(await result, access)

    def _state(self, result: Any, access: ToolAccess) -> Any:
        state = state_of(result)
        access.answered.add(self.tool)
        return state

    @contextlib.contextmanager
    def _unless_absent(self, access: ToolAccess, passed: Arguments) -> Iterator[None]:
        """Swallows an error that means "not there", so that the read gives None."""
        try:
            yield
        except Exception as error:
            if isinstance(error, Misuse | NoAnswer):
                raise
            if access.fails_as_the_write_did(self.tool, error):
                raise
            given = passed if self._absent_takes_arguments else {}
            if not (self._absent and self._absent(error, **given)):
                raise


def find_tool(tools: Mapping[str, T], name: str) -> T:
    if name not in tools:
        raise Misuse(f"read_tool names {name!r}, which is not among the agent's tools")
    return tools[name]


@contextlib.contextmanager
def _off_the_record(tool: str) -> Iterator[None]:
    token = being_read.set(tool)
    try:
        with untraced():
            yield
    finally:
        being_read.reset(token)
