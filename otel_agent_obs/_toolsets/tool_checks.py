"""`ToolChecks`: checks and a gate for a set of tools, each known only by its name."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from otel_agent_obs._checks.choice import Checkers, checkers_in
from otel_agent_obs._gate.gate import Gate
from otel_agent_obs._runtime.functions import is_async
from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._runtime.validation import require_bool, require_text
from otel_agent_obs._toolsets.dispatch import Dispatch
from otel_agent_obs._toolsets.results import with_note
from otel_agent_obs._toolsets.tool_set import ToolSet


class ToolChecks:
    """Checks for tools that you cannot decorate, such as an MCP server's or a toolkit's.

    Make each call through `call` or `acall`, or give this object to one of
    `otel_agent_obs.integrations` or to `otel-agent-obs proxy`.

    Example:
        >>> def run(name, arguments):
        ...     return "basic" if name == "get_plan" else "Done."
        >>> plan = obs.check("plan", read=obs.read_tool("get_plan", "account"), expect="pro")
        >>> checks = obs.ToolChecks({"upgrade": plan}, read_only=["get_*"])
        >>> with obs.agent("support"):
        ...     checks.call("upgrade", {"account": "A-1"}, run), obs.verdicts()[0].status
        ('Done.', 'needs_evidence')

    Args:
        checks: For the name of each tool, a check, a list of them, or an `obs.choose`.
        gate: A gate that every call passes, whether or not its tool has a check.
        read_only: Names, or patterns such as `"get_*"`, of tools that change nothing. They do not
            count as unchecked, and `no_blind_retry` lets them repeat. A tool that has a check is
            never read-only.
        tell: Whether to add any verdict other than observed to the result, for the model to read.

    Raises:
        TypeError: A value is not a check, or a check or the gate is set up wrongly.
    """

    def __init__(
        self,
        checks: Mapping[str, Checkers],
        *,
        gate: Gate | None = None,
        read_only: Iterable[str] = (),
        tell: bool = False,
    ) -> None:
        if not isinstance(checks, Mapping):
            raise TypeError("checks must map names to checks: {'refund': obs.check(...)}")
        if not isinstance(gate, Gate | None):
            raise TypeError("gate must be an obs.Gate, such as obs.Gate(guards=[...])")
        if not isinstance(read_only, Iterable):
            raise TypeError(
                "read_only takes names or patterns, such as ['get_*']; "
                "to decide for each call, use obs.choose"
            )
        patterns = [read_only] if isinstance(read_only, str) else read_only
        self._tools = ToolSet(
            {
                require_text("a tool's name", tool): checkers_in(
                    given, f"{tool!r} must have an obs.check(...) or a list of them"
                )
                for tool, given in checks.items()
            },
            gate,
            [require_text("each of read_only", pattern) for pattern in patterns],
            require_bool("tell", tell),
        )

    def call(
        self, name: str, arguments: Mapping[str, Any] | None, run: Callable[[str, Arguments], Any]
    ) -> Any:
        """Call a tool under its span, the gate and its checks, and return its result.

        Args:
            name: The tool's name.
            arguments: Its arguments by name.
            run: `run(name, arguments)` calls any tool of the set. `read_tool` uses it too.

        Raises:
            Denied: The gate refused the call.
            ApprovalPending: The call awaits a person's approval.
            TypeError: `run`, a read or a hook of the gate is async. Use `acall`.
        """
        if is_async(run):
            raise TypeError("run is async; use `await checks.acall(name, arguments, run)`")
        dispatch = Dispatch(self._tools, name, _by_name(arguments), run)
        return with_note(dispatch.call(partial(run, name)), dispatch.note)

    async def acall(
        self, name: str, arguments: Mapping[str, Any] | None, run: Callable[[str, Arguments], Any]
    ) -> Any:
        """`call` for async code, where `run`, reads and the gate's hooks may be async too."""
        dispatch = Dispatch(self._tools, name, _by_name(arguments), run)
        return with_note(await dispatch.acall(partial(run, name)), dispatch.note)


def _by_name(arguments: Mapping[str, Any] | None) -> Arguments:
    if not isinstance(arguments, Mapping | None):
        kind = type(arguments).__name__
        raise TypeError(f"arguments must be a mapping, not a {kind}; parse a model's JSON first")
    return dict(arguments or {})


def tool_set_of(checks: object) -> ToolSet:
    """For an integration: what a `Dispatch` takes."""
    if not isinstance(checks, ToolChecks):
        raise TypeError(f"checks must be an obs.ToolChecks, not a {type(checks).__name__}")
    return checks._tools
