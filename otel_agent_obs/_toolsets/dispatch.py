"""One call by name: the tool's span, then the gate, then each check, then the tool."""

import contextlib
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from opentelemetry import trace
from opentelemetry.trace import Span, StatusCode

from otel_agent_obs import _names
from otel_agent_obs._assessment.counting import ToolSpan, is_tool
from otel_agent_obs._assessment.records import Verdict
from otel_agent_obs._checks.check import NoSuchArgument
from otel_agent_obs._checks.observation import Unverified
from otel_agent_obs._checks.witness import witness
from otel_agent_obs._gate.hooks import ApprovalPending, Denied
from otel_agent_obs._payload.policy import NO_POLICY
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.signatures import Arguments, Parameters
from otel_agent_obs._runtime.steps import not_awaitable
from otel_agent_obs._runtime.validation import require_text
from otel_agent_obs._scopes.context import attached, surroundings
from otel_agent_obs._scopes.driver import Driver, Invocation
from otel_agent_obs._scopes.kinds import ToolCall, enclosing_tool
from otel_agent_obs._scopes.outcomes import Refusal
from otel_agent_obs._toolsets.reads import Run, ToolAccess, tool_access
from otel_agent_obs._toolsets.results import (
    ToolResult,
    is_error,
    original,
    uniform,
    unwired,
    value_of,
)
from otel_agent_obs._toolsets.tool_set import ToolSet, qualified

Act = Callable[[Arguments], Any]

# With any of these, a schema may take arguments that its `properties` do not name.
_OPENERS = ("patternProperties", "allOf", "anyOf", "oneOf", "if", "dependentSchemas", "$ref")


class Unjudged(Refusal):
    """A framework was about to run something other than what the gate and the checks saw."""

    def __init__(self, tool: str, fix: str) -> None:
        super().__init__(f"{tool} was not run, because other code changed the call unseen. {fix}")
        faults.warn_once("%s", str(self))


class MadeUpArgument(Refusal):
    """The tool would drop an argument, such as a made-up `dry_run`, after a guard believed it."""


# What is raised in the tool's place, or in its result's. Each one's text is meant for the model.
OBJECTIONS = (Denied, ApprovalPending, Unverified, Unjudged, MadeUpArgument)


def argument_names(schema: Mapping[str, Any]) -> Collection[str] | None:
    """The arguments that a tool can take, from its JSON schema. None if it allows others too."""
    is_open = schema.get("additionalProperties", False) is not False
    properties = schema.get("properties")
    if is_open or not isinstance(properties, Mapping) or any(word in schema for word in _OPENERS):
        return None
    return properties.keys()


class Dispatch:
    """Make the call with `call` or `acall`. Afterwards, `note` has what to tell the model."""

    def __init__(
        self,
        tools: ToolSet,
        tool: str,
        arguments: Arguments,
        read: Run,
        *,
        namespace: str = "",
        span: Span | None = None,
        call_id: str | None = None,
        declared: Collection[str] | None = None,
        never_began: Callable[[BaseException], bool] = lambda error: False,
    ) -> None:
        """`read` calls any tool of the set. Give the framework's `span` if it is not current.

        `declared` are the names of all the arguments that the tool can take, if they are known.
        `never_began` says whether an error means that the framework stopped short of the tool.
        """
        self._tools = tools
        self._tool = require_text("a tool's name", tool)
        self._invocation = Invocation(Parameters.of_dispatched(tool), (), arguments)
        self._invocation.declared = declared
        self._invocation.was_rejected = lambda e: isinstance(e, Unjudged) or never_began(e)
        self._namespace = namespace
        self._names = {tool, qualified(tool, namespace)}  # A framework's span may have either.
        self._access = ToolAccess(read)
        self._span = span or _framework_span_of(self._names)
        self._call_id = call_id
        self.refused = False  # True if the result is what the gate's `otherwise` gave
        self._verdicts: list[Verdict] = []

    def call(self, act: Act) -> Any:
        def action(**arguments: Any) -> Any:
            return self._noted(call, not_awaitable(act(arguments)))

        driver = self._driver(can_await=False)
        with self._traced() as call:
            return self._ended(call, driver.call(action))

    async def acall(self, act: Act) -> Any:
        async def action(**arguments: Any) -> Any:
            result = act(arguments)
            return self._noted(call, await result if inspect.isawaitable(result) else result)

        driver = self._driver(can_await=True)
        with self._traced() as call:
            return self._ended(call, await driver.acall(action))

    def _driver(self, *, can_await: bool) -> Driver:
        layers = self._tools.layers(self._tool, self._namespace, can_await=can_await)
        return Driver(layers, self._invocation)

    def _require_declared_arguments(self) -> None:
        tools, declared = self._tools, self._invocation.declared
        if tools.gate is None or declared is None:
            return
        if unknown := self._invocation.arguments.keys() - declared - tools.ignore:
            raise MadeUpArgument(
                f"{self._tool} was not run. It takes no argument {min(unknown)!r}."
            )

    def _noted(self, call: ToolCall, result: Any) -> Any:
        """Fail the call on an error result at once, so that the gate knows whatever follows."""
        if is_error(result := uniform(result)):
            call.fail("tool_error")
        self._access.write = self._tool, unwired(result)
        return result

    def _ended(self, call: ToolCall, result: Any) -> Any:
        self.refused = call.outcome in _names.STOPPED
        # As fields where it has any, since those are what `display=` and the masks go by.
        call.set_output(
            value_of(result) if call.recording and isinstance(result, ToolResult) else result
        )
        return original(result)

    @property
    def note(self) -> str:
        if not self._tools.tell:
            return ""
        # A tool may be an agent, whose own verdicts are witnessed here too.
        names = self._invocation.checks
        ours = (v for v in self._verdicts if v.check in names and v.tool in self._names)
        return "\n".join(str(verdict) for verdict in ours if verdict.status != "observed")

    @contextlib.contextmanager
    def _traced(self) -> Iterator[ToolCall]:
        with contextlib.ExitStack() as stack:
            if self._span is not None:
                stack.enter_context(attached(trace.set_span_in_context(self._span)))
            read_only = self._tools.is_read_only(self._tool, self._namespace)
            call = _DispatchedCall(self._tool, read_only, self._span)
            arguments, ignored = self._invocation.arguments, self._tools.ignore
            call.set_input({name: arguments[name] for name in arguments if name not in ignored})
            if self._call_id:
                call.set({_names.TOOL_CALL_ID: self._call_id})
            stack.enter_context(call)
            stack.callback(tool_access.reset, tool_access.set(self._access))
            self._verdicts = stack.enter_context(witness())
            try:
                self._require_declared_arguments()
                yield call
            except NoSuchArgument as mistake:  # Logged too, in case the caller catches everything.
                faults.warn_once("Calls of %s are refused: %s.", self._tool, str(mistake))
                raise
            except Exception as error:
                if self.note and not isinstance(error, OBJECTIONS):
                    error.add_note(self.note)
                raise


def _framework_span_of(tool_names: set[str]) -> Span | None:
    """The current span, if a framework has started it for this very call."""
    span = trace.get_current_span(surroundings())
    attributes = getattr(span, "attributes", None) or {}
    names = ToolSpan.of(attributes).name, getattr(span, "name", "")
    if not is_tool(attributes) or tool_names.isdisjoint(names):
        return None
    ours = enclosing_tool()
    return None if ours and ours.span is span else span


class _DispatchedCall(ToolCall):
    """A tool call that has a span of its own, unless a framework starts and ends one for it."""

    dispatched = True

    def __init__(self, tool: str, read_only: bool, borrowed: Span | None) -> None:
        super().__init__(tool, NO_POLICY, None, tool, read_only, borrowed is None)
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
