"""`read_tool`: a check's `read` that calls another tool of the same set."""

import contextlib
import copy
import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from otel_agent_obs._assessment.sources import Misuse
from otel_agent_obs._assessment.states import ParsedText
from otel_agent_obs._runtime.functions import is_async, is_generator
from otel_agent_obs._runtime.signatures import Arguments, ByName, Filled, Parameters
from otel_agent_obs._runtime.validation import require_callback, require_text
from otel_agent_obs._toolsets.results import ToolFailed, as_text, state_of, unwired
from otel_agent_obs._toolsets.untraced import untraced

T = TypeVar("T")

Run = Callable[[str, Arguments], Any]

_ABSENT = object()


class NoAnswer(Exception):
    """The tool was not heard from. Whatever the text says, it says nothing of the state."""


@dataclass
class ToolAccess:
    """How the present call's tool set is reached, and how its tools have answered so far."""

    run: Run
    answers: dict[str, Any] = field(default_factory=dict)  # each read's first that gave a state
    write: tuple[str, Any] | None = None  # the tool that wrote, and its answer

    def repeats_the_write(self, tool: str, answer: object) -> bool:
        """Whether a read that worked before now says what the write said, as in an outage."""
        if not (self.write and tool in self.answers):
            return False
        # Servers put the tool's name before an error.
        said = as_text(self.write[1]).replace(self.write[0], "")
        return bool(said) and as_text(answer).replace(tool, "") == said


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

    `.then(function)` on the result picks a part of the state. The function takes the state, and
    any of the write's arguments by name. A state that is absent stays None.

    Example:
        >>> order = obs.read_tool("get_order", "order_id")
        >>> line = order.then(lambda order, sku: order["lines"].get(sku))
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
            repeats the write's answer, even as ordinary text, if the read worked before. If the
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
        self._picks: tuple[Filled, ...] = ()

    def then(self, function: Callable[..., Any], /) -> "ToolRead":
        """A read that gives `function(state)`. The function may also take arguments by name."""
        if not callable(function) or is_async(function) or is_generator(function):
            raise TypeError("then takes a plain function of the state: lambda user: user['cards']")
        source = Parameters.of_dispatched(self.tool)
        pick = Filled("then's function", function, source, takes_state=True)
        read = copy.copy(self)
        read._picks = (*self._picks, pick)
        read.names = tuple(dict.fromkeys([*self.names, *pick.names]))
        return read

    def subject(self, arguments: Arguments) -> tuple[str, Arguments]:
        """Calls that pick different parts of one answer do not share a state."""
        picking = (name for pick in self._picks for name in pick.names if name in arguments)
        return self.tool, self._request(arguments) | {f"then {n}": arguments[n] for n in picking}

    def _request(self, arguments: Arguments) -> Arguments:
        """The arguments that the read's tool gets for this write."""
        passed = {name: arguments[name] for name in self._passed if name in arguments}
        computed = {name: filled(arguments) for name, filled in self._computed.items()}
        return passed | self._fixed | computed

    def __call__(self, arguments: Arguments, /) -> Any:
        access = tool_access.get()
        if access is None:
            raise Misuse("read_tool works only in a check that is given to obs.ToolChecks")
        passed, state = self._request(arguments), _ABSENT
        with self._unless_absent(access, passed), _off_the_record(self.tool):
            result = access.run(self.tool, passed)
            if inspect.isawaitable(result):
                return self._awaited(result, access, passed, arguments)
            state = self._state(result, access, passed)
        return self._part(state, arguments)

    async def _awaited(
        self, result: Awaitable[Any], access: ToolAccess, passed: Arguments, arguments: Arguments
    ) -> Any:
        state = _ABSENT
        with self._unless_absent(access, passed), _off_the_record(self.tool):
            state = self._state(await result, access, passed)
        return self._part(state, arguments)

    def _part(self, state: Any, arguments: Arguments) -> Any:
        """It runs outside `absent=`, which must not take a pick's own error for an absence."""
        if state is _ABSENT:
            return None
        if self._picks and isinstance(state, ParsedText):
            state = state.value
        for pick in self._picks:
            state = pick(arguments, state)
        return state

    def _state(self, result: Any, access: ToolAccess, passed: Arguments) -> Any:
        state = state_of(result := unwired(result))
        # Many tools give an error as ordinary text, and many a write answers with the new state.
        # Only `absent=` can tell the two apart.
        if self._absent and access.repeats_the_write(self.tool, result):
            first = access.answers[self.tool]
            if self._says_absent(result, passed) and not self._says_absent(first, passed):
                raise ToolFailed(as_text(result))
        access.answers.setdefault(self.tool, result)
        is_text = isinstance(result, str) and getattr(result, "structured_content", None) is None
        return ParsedText(state, str(result)) if is_text and state != result else state

    def _says_absent(self, result: Any, passed: Arguments) -> bool:
        try:
            return self._means_absent(ToolFailed(as_text(result)), passed)
        except Exception:  # It was written for the tool's own exceptions.
            return False

    def _means_absent(self, error: Exception, passed: Arguments) -> bool:
        given = passed if self._absent_takes_arguments else {}
        return bool(self._absent and self._absent(error, **given))

    @contextlib.contextmanager
    def _unless_absent(self, access: ToolAccess, passed: Arguments) -> Iterator[None]:
        """Swallows an error that means "not there", so that the read gives None."""
        try:
            yield
        except Exception as error:
            if isinstance(error, Misuse | NoAnswer):
                raise
            if access.repeats_the_write(self.tool, error):
                raise
            if not self._means_absent(error, passed):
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
