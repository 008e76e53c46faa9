"""`ToolChecks`: checks and a gate for a set of tools, each known only by its name."""

import difflib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from otel_agent_obs._checks.check import Check
from otel_agent_obs._checks.spec import BoundCheck, CheckSpec
from otel_agent_obs._gate.gate import Gate
from otel_agent_obs._runtime.functions import is_async
from otel_agent_obs._runtime.signatures import Arguments, Parameters
from otel_agent_obs._runtime.validation import require_text
from otel_agent_obs._toolsets.dispatch import Dispatch, Plan
from otel_agent_obs._toolsets.reads import ToolRead
from otel_agent_obs._toolsets.results import with_note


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
        checks: For the name of each tool, a check or a list of them.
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
        checks: Mapping[str, Check | Sequence[Check]],
        *,
        gate: Gate | None = None,
        read_only: Iterable[str] = (),
        tell: bool = False,
    ) -> None:
        if not isinstance(checks, Mapping):
            raise TypeError("checks must map names to checks: {'refund': obs.check(...)}")
        if not isinstance(gate, Gate | None):
            raise TypeError("gate must be an obs.Gate, such as obs.Gate(guards=[...])")
        patterns = [read_only] if isinstance(read_only, str) else read_only
        self._read_only = [require_text("each of read_only", pattern) for pattern in patterns]
        self._rules = gate._rules if gate else None
        self._tell = tell
        self._checks = {
            tool: [self._bind(tool, spec, can_await=True) for spec in _specs(tool, given)]
            for tool, given in checks.items()
        }
        self._fit_for_sync: set[str | None] = set()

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
        dispatch = Dispatch(self._plan(name, can_await=False), _by_name(arguments), run)
        return with_note(dispatch.call(partial(run, name)), dispatch.note)

    async def acall(
        self, name: str, arguments: Mapping[str, Any] | None, run: Callable[[str, Arguments], Any]
    ) -> Any:
        """`call` for async code, where `run`, reads and the gate's hooks may be async too."""
        dispatch = Dispatch(self._plan(name), _by_name(arguments), run)
        return with_note(await dispatch.acall(partial(run, name)), dispatch.note)

    def _plan(self, tool: str, *, can_await: bool = True) -> Plan:
        checks = self._checks.get(require_text("a tool's name", tool), ())
        if not can_await:
            self._require_sync(tool if checks else None)
        read_only = not checks and any(fnmatchcase(tool, pattern) for pattern in self._read_only)
        return Plan(tool, checks, self._rules, read_only, self._tell)

    def _bind(self, tool: str, spec: CheckSpec, *, can_await: bool) -> BoundCheck:
        ignored = spec.ignore | self._rules.ignore if self._rules else spec.ignore
        return BoundCheck(spec, Parameters.of_dispatched(tool, ignored), can_await=can_await)

    def _require_sync(self, tool: str | None) -> None:
        """Refuse, before the tool acts, whatever would have to be awaited."""
        if tool in self._fit_for_sync:
            return
        if self._rules:
            self._rules.require_fit(can_await=False)
        for check in self._checks[tool] if tool else ():
            self._bind(check.parameters.function, check.spec, can_await=False)
        self._fit_for_sync.add(tool)

    def _missing(self, offered: Collection[str]) -> str:
        """The tools that the checks name and `offered` lacks, in words. Empty if there are none."""
        settings = [vars(check.spec) for checks in self._checks.values() for check in checks]
        reads = [v.tool for spec in settings for v in spec.values() if isinstance(v, ToolRead)]
        named = dict.fromkeys([*self._checks, *reads])
        return ", ".join(_with_hint(name, offered) for name in named if name not in offered)


def _with_hint(name: str, offered: Collection[str]) -> str:
    close = difflib.get_close_matches(name, offered, n=1)
    return f"{name!r} (did you mean {close[0]!r}?)" if close else repr(name)


def _specs(tool: str, given: Check | Sequence[Check]) -> list[CheckSpec]:
    require_text("a tool's name", tool)
    checks: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(check, Check) for check in checks):
        raise TypeError(f"{tool!r} must have an obs.check(...) or a list of them")
    return [check._spec for check in checks]


def _by_name(arguments: Mapping[str, Any] | None) -> Arguments:
    if not isinstance(arguments, Mapping | None):
        kind = type(arguments).__name__
        raise TypeError(f"arguments must be a mapping, not a {kind}; parse a model's JSON first")
    return dict(arguments or {})


def require_tool_checks(checks: object) -> ToolChecks:
    if not isinstance(checks, ToolChecks):
        raise TypeError(f"checks must be an obs.ToolChecks, not a {type(checks).__name__}")
    return checks
