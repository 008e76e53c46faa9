"""One call by name: the tool's span, then the gate, then each check, then the tool."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from opentelemetry import trace
from opentelemetry.trace import Span, StatusCode

from otel_agent_obs import _names
from otel_agent_obs._assessment.counting import ToolSpan, is_tool
from otel_agent_obs._assessment.records import Verdict
from otel_agent_obs._checks import core as checking
from otel_agent_obs._checks.publish import witness
from otel_agent_obs._checks.spec import BoundCheck
from otel_agent_obs._gate import core as gating
from otel_agent_obs._gate.attempt import Proposal
from otel_agent_obs._gate.hooks import ApprovalPending, Denied
from otel_agent_obs._gate.rules import Rules
from otel_agent_obs._payload.policy import NO_POLICY
from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._runtime.steps import not_awaitable
from otel_agent_obs._scopes.context import attached, surroundings
from otel_agent_obs._scopes.kinds import ToolCall, enclosing_tool
from otel_agent_obs._toolsets.reads import Run, reader
from otel_agent_obs._toolsets.results import ToolResult, is_error, original, uniform, value_of

Act = Callable[[Arguments], Any]

# What a gate or a check raises in the tool's place. Each one's text is meant for the model.
OBJECTIONS = (Denied, ApprovalPending, checking.Unverified)


@dataclass(frozen=True, slots=True)
class Plan:
    """What a `ToolChecks` asks for one tool."""

    tool: str
    checks: Sequence[BoundCheck]
    rules: Rules | None
    read_only: bool
    tell: bool


class Dispatch:
    """Make the call with `call` or `acall`. Afterwards, `note` has what to tell the model."""

    def __init__(
        self,
        plan: Plan,
        arguments: Arguments,
        read: Run,
        *,
        span: Span | None = None,
        call_id: str | None = None,
        never_began: Callable[[BaseException], bool] = lambda error: False,
    ) -> None:
        """`read` calls any tool of the set. Give the framework's `span` if it is not current."""
        self._plan = plan
        self._arguments = arguments
        self._read = read
        self._span = span or _framework_span_of(plan.tool)
        self._call_id = call_id
        self._is_rejection = never_began
        self._has_begun = False
        self.refused = False  # True if the result is what the gate's `otherwise` gave
        self._verdicts: list[Verdict] = []

    def call(self, act: Act) -> Any:
        def action(arguments: Arguments) -> Any:
            self._has_begun = True
            return _noted(call, not_awaitable(act(dict(arguments))))

        with self._traced() as call:
            return self._ended(call, self._layered(action, checking.call, gating.call))

    async def acall(self, act: Act) -> Any:
        async def action(arguments: Arguments) -> Any:
            self._has_begun = True
            result = act(dict(arguments))
            return _noted(call, await result if inspect.isawaitable(result) else result)

        with self._traced() as call:
            return self._ended(call, await self._layered(action, checking.acall, gating.acall))

    def _ended(self, call: ToolCall, result: Any) -> Any:
        self.refused = call.outcome in _names.STOPPED
        # As fields where it has any, since those are what `display=` and the masks go by.
        call.set_output(
            value_of(result) if call.recording and isinstance(result, ToolResult) else result
        )
        return original(result)

    @property
    def note(self) -> str:
        if not self._plan.tell:
            return ""
        # A tool may be an agent, whose own verdicts are witnessed here too.
        names = {check.spec.name for check in self._plan.checks}
        ours = (v for v in self._verdicts if v.check in names and v.tool == self._plan.tool)
        return "\n".join(str(verdict) for verdict in ours if verdict.status != "observed")

    def _layered(self, action: Act, check: Callable[..., Any], gate: Callable[..., Any]) -> Any:
        def checked(bound: BoundCheck, inner: Act, arguments: Arguments) -> Any:
            return check(bound, arguments, partial(inner, arguments), self._never_began)

        for bound in reversed(self._plan.checks):
            action = partial(checked, bound, action)
        if self._plan.rules is None:
            return action(self._arguments)
        tool, given = self._plan.tool, self._input()
        passed = {name: value for name, value in self._arguments.items() if name not in given}
        proposal = Proposal(tool, tool, given, passed, never_began=self._never_began)
        return gate(self._plan.rules, proposal, action)

    def _never_began(self, error: BaseException) -> bool:
        """Whether the call ended during a first read, or the framework rejected its arguments."""
        return not self._has_begun or self._is_rejection(error)

    def _input(self) -> Arguments:
        ignored = self._plan.rules.ignore if self._plan.rules else ()
        return {name: value for name, value in self._arguments.items() if name not in ignored}

    @contextlib.contextmanager
    def _traced(self) -> Iterator[ToolCall]:
        with contextlib.ExitStack() as stack:
            if self._span is not None:
                stack.enter_context(attached(trace.set_span_in_context(self._span)))
            call = _DispatchedCall(self._plan, self._span)
            call.set_input(self._input())
            if self._call_id:
                call.set({_names.TOOL_CALL_ID: self._call_id})
            stack.enter_context(call)
            stack.callback(reader.reset, reader.set(self._read))
            self._verdicts = stack.enter_context(witness())
            try:
                yield call
            except Exception as error:
                if self.note and not isinstance(error, OBJECTIONS):
                    error.add_note(self.note)
                raise


def _noted(call: ToolCall, result: Any) -> Any:
    """Fail the call on an error result at once, so that the gate knows whatever happens next."""
    if is_error(result := uniform(result)):
        call.fail("tool_error")
    return result


def _framework_span_of(tool: str) -> Span | None:
    """The current span, if a framework has started it for this very call."""
    span = trace.get_current_span(surroundings())
    attributes = getattr(span, "attributes", None) or {}
    names = ToolSpan.of(attributes).name, getattr(span, "name", "")
    if not (is_tool(attributes) and tool in names):
        return None
    ours = enclosing_tool()
    return None if ours and ours.span is span else span


class _DispatchedCall(ToolCall):
    """It has a span of its own, unless a framework starts and ends one for it."""

    dispatched = True

    def __init__(self, plan: Plan, borrowed: Span | None) -> None:
        super().__init__(plan.tool, NO_POLICY, None, plan.tool, plan.read_only, borrowed is None)
        self._borrowed = borrowed
        self.span = borrowed or self.span

    def ending(self, error: BaseException | None) -> None:
        super().ending(error)
        if self._borrowed is None or not self._borrowed.is_recording():
            return
        self._borrowed.set_attribute(_names.OUTCOME, self.outcome)
        if self.read_only:
            self._borrowed.set_attribute(_names.READ_ONLY, True)
        if self.outcome == "error":
            self._borrowed.set_status(StatusCode.ERROR)
