"""`read_tool`: a check's `read` that calls another tool of the same set."""

import contextlib
import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, TypeVar

from otel_agent_obs._assessment.sources import Misuse
from otel_agent_obs._runtime.functions import is_async
from otel_agent_obs._runtime.signatures import Arguments, ByName, Filled, Parameters
from otel_agent_obs._runtime.validation import require_callback, require_text
from otel_agent_obs._toolsets.results import state_of
from otel_agent_obs._toolsets.untraced import untraced

T = TypeVar("T")

Run = Callable[[str, Arguments], Any]

# How the present call's tool set is reached.
reader: ContextVar[Run | None] = ContextVar("agent_obs.reader", default=None)
# The tool that is being called on behalf of a check, and not of the model.
being_read: ContextVar[str | None] = ContextVar("agent_obs.being_read", default=None)


def read_tool(
    tool: str,
    /,
    *names: str,
    absent: Callable[[Exception], object] | None = None,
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
            is true, the state is None. Any other error is a failed read.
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
        absent: Callable[[Exception], object] | None,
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
        run = reader.get()
        if run is None:
            raise Misuse("read_tool works only in a check that is given to obs.ToolChecks")
        request = self.subject(arguments)
        with self._unless_absent(), _off_the_record(self.tool):
            result = run(*request)
            return self._awaited(result) if inspect.isawaitable(result) else state_of(result)

    async def _awaited(self, result: Awaitable[Any]) -> Any:
        with self._unless_absent(), _off_the_record(self.tool):
            return state_of(await result)

    @contextlib.contextmanager
    def _unless_absent(self) -> Iterator[None]:
        """Swallows an error that means "not there", so that the read gives None."""
        try:
            yield
        except Exception as error:
            if isinstance(error, Misuse) or not (self._absent and self._absent(error)):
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
