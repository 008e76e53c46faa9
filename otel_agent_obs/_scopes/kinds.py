"""The scopes `agent`, `tool` and `activity`."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar, overload

from opentelemetry import trace

from otel_agent_obs import _names
from otel_agent_obs._assessment.counting import WriteResult, result_of_write
from otel_agent_obs._payload.canonical import encode
from otel_agent_obs._payload.policy import Display, Policy
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.functions import is_async
from otel_agent_obs._runtime.signatures import Parameters
from otel_agent_obs._runtime.validation import Detail, require_bool, require_detail, require_text
from otel_agent_obs._scopes.context import as_summary_only, current_run, surroundings, with_run
from otel_agent_obs._scopes.decorating import Begin
from otel_agent_obs._scopes.driver import Invocation
from otel_agent_obs._scopes.engine import Call, innermost
from otel_agent_obs._scopes.outcomes import asks_for_input
from otel_agent_obs._scopes.run import ToolRecord
from otel_agent_obs._scopes.scope import NO_INPUT, Id, Scope, applied, id_of_call, subject
from otel_agent_obs._scopes.write_counter import count_write

F = TypeVar("F", bound=Callable[..., Any])


@overload
def agent(name: F, /) -> F: ...
@overload
def agent(
    name: str | None = None,
    *,
    conversation_id: Id = None,
    request_id: Id = None,
    detail: Detail | None = None,
    display: Display | None = None,
    ignore: Iterable[str] = (),
    input: object = ...,
) -> Scope: ...
def agent(
    name: Any = None,
    *,
    conversation_id: Id = None,
    request_id: Id = None,
    detail: Detail | None = None,
    display: Display | None = None,
    ignore: Iterable[str] = (),
    input: object = NO_INPUT,
) -> Any:
    """Trace one run of an agent. Every span below it carries the run's ids.

    Use it as a decorator, with or without arguments, or as a `with` block.

    Example:
        >>> @obs.agent("support", conversation_id=lambda chat_id: chat_id)
        ... def answer(chat_id, question):
        ...     return "Your order is on its way."
        >>> answer("chat-7", "Where is my order?")
        'Your order is on its way.'

    Args:
        name: The agent's name. By default, the function's.
        conversation_id: An id, or a function that takes some of the arguments by name and
            returns one. A sub-agent inherits it.
        request_id: The id of the request being served, given in the same way.
        detail: With `"summary"`, nothing in this run exports content, whatever `configure` says.
        display: How to show fields, such as `{"card": "mask"}`. The rules are `"show"`,
            `"preview"`, `"mask"` and `"hide"`.
        ignore: Parameters that are not input, such as a database session.
        input: What to record as the input of a block.

    Raises:
        TypeError: An argument does not fit the function, or the decorators are in the wrong order.
        ValueError: `display` has an unknown rule.
    """
    policy = Policy(display)
    summary_only = detail is not None and require_detail(detail) == "summary"

    def prepare(parameters: Parameters) -> Begin:
        called = subject("agent", name, parameters)
        attributes = {_names.OPERATION: _names.INVOKE_AGENT, _names.AGENT_NAME: called}
        finders = {
            _names.CONVERSATION_ID: id_of_call("conversation_id", conversation_id, parameters),
            _names.REQUEST_ID: id_of_call("request_id", request_id, parameters),
        }

        def start(invocation: Invocation) -> Call:
            ids = {key: found for key, find in finders.items() if (found := find(invocation))}
            context = with_run(
                as_summary_only(surroundings()) if summary_only else surroundings(), ids
            )
            return Call(f"{_names.INVOKE_AGENT} {called}", attributes, policy, context=context)

        return start

    return applied(Scope(prepare, input, ignore), name)


class ToolCall(Call):
    input_key = _names.TOOL_ARGUMENTS
    output_key = _names.TOOL_RESULT
    result: WriteResult = "unchecked"  # of all the checks that have ended inside it
    origin: object = None  # the function that is the tool, without its decorators
    _chosen_read_only: bool | None = None
    dispatched = False  # by name, so that the function behind it may have an `obs.tool` as well

    def __init__(
        self,
        tool: str,
        policy: Policy,
        failed: Callable[[Any], object] | None,
        function: str = "",
        read_only: bool = False,
        has_span: bool = True,
    ) -> None:
        attributes: dict[str, Any] = {_names.OPERATION: _names.EXECUTE_TOOL, _names.TOOL_NAME: tool}
        if read_only:
            attributes[_names.READ_ONLY] = True
        super().__init__(f"{_names.EXECUTE_TOOL} {tool}" if has_span else "", attributes, policy)
        self.tool = tool
        self.function = function  # the name of the function that is the tool; none for a block
        self.read_only = read_only
        self.failed = failed  # the rule for an error that is returned, not raised
        self.at_end: list[Callable[[BaseException | None], None]] = []  # once its outcome is known
        self._twin: ToolCall | None = None  # the enclosing call, if it is this very call
        outer = innermost()
        if (
            isinstance(outer, ToolCall)
            and outer.tool == tool
            and (outer.dispatched or self.dispatched)
        ):
            self._join(outer)
        elif run := (self.run if self.recording else current_run()):
            self.record = ToolRecord(tool, read_only=read_only)
            run.add_call(self.record)

    def _join(self, twin: "ToolCall") -> None:
        self._twin, self.record = twin, twin.record
        decorated, bare = (twin, self) if self.dispatched else (self, twin)
        if decorated.policy.conceals or decorated.policy.previews:
            bare.withhold()  # It was begun without these rules.
            bare.policy = decorated.policy

    def is_made_of(self, parameters: Parameters) -> bool:
        """Whether a function is this whole tool. A block and a dispatched call go by its name."""
        if self.origin is None:
            return parameters.function == self.tool
        return parameters.origin is self.origin

    def note_read_only(self, read_only: bool) -> None:
        """What `obs.choose` found. One write among several reads makes the call a write."""
        self._chosen_read_only = read_only and self._chosen_read_only is not False

    def add_check(self, result: WriteResult) -> None:
        """A check ended inside this call, and so inside the tool calls around it too."""
        call: Call | None = self
        while call is not None:
            if isinstance(call, ToolCall):
                call.result = result_of_write([call.result, result])
            call = call.outer

    def set_input(self, value: object) -> None:
        data = self.capture(self.input_key, value, _names.INPUT_DIGEST, _names.INPUT_BYTES, True)
        if self.record:
            self.record.keep_arguments(value, data)
        if self.recording and self.run:
            # The digest leaves masked arguments out, yet calls that differ in one are not repeats.
            partial = self.secrets or self.policy.conceals
            same = hash(encode(value)) if partial else self.attributes.get(_names.INPUT_DIGEST)
            self.attributes[_names.ATTEMPT] = self.run.attempt((self.tool, same))

    def set_output(self, value: object) -> None:
        self.has_output = True
        data = self.capture(self.output_key, value, _names.OUTPUT_DIGEST, _names.OUTPUT_BYTES)
        if self.record:
            self.record.keep_result(value, data)
        if asks_for_input(value):
            self.outcome = "paused"
        # What a gate's `otherwise` returns is not the tool's own result.
        if self.failed and (self.recording or self.record) and self.outcome == "ok":
            try:
                if self.failed(value):
                    self.fail("tool_error")
            except Exception:
                faults.report("calling failed=")

    def ending(self, error: BaseException | None) -> None:
        if self._chosen_read_only and self.result == "unchecked":
            self.read_only = True
            self.set({_names.READ_ONLY: True})
        if self.record:
            self.record.outcome = self.outcome
            self.record.read_only |= self.read_only
        if self._twin:
            self._twin.outcome = self.outcome
            self._twin.read_only |= self.read_only
        super().ending(error)
        if not (self._twin or self.read_only or self.outcome in _names.STOPPED):
            count_write(self.tool, self.result)
        while self.at_end:
            self.at_end.pop(0)(error)


def enclosing_tool() -> ToolCall | None:
    call = innermost()
    while call is not None and not isinstance(call, ToolCall):
        call = call.outer
    return call


def tool_made_of(function: str) -> ToolCall | None:
    """The present tool call, if `function` is the whole of it and not merely one of its steps."""
    call = innermost()
    return call if isinstance(call, ToolCall) and call.function in ("", function) else None


def current_tool_name() -> str | None:
    """The tool that is being called, whether we or a framework made its span."""
    attributes = getattr(trace.get_current_span(), "attributes", None) or {}
    if name := attributes.get(_names.TOOL_NAME) or attributes.get(_names.OPENINFERENCE_TOOL_NAME):
        return str(name)
    call = enclosing_tool()
    return call.tool if call else None


@overload
def tool(name: F, /) -> F: ...
@overload
def tool(
    name: str | None = None,
    *,
    call_id: Id = None,
    failed: Callable[[Any], object] | None = None,
    read_only: bool = False,
    display: Display | None = None,
    ignore: Iterable[str] = (),
    input: object = ...,
) -> Scope: ...
def tool(
    name: Any = None,
    *,
    call_id: Id = None,
    failed: Callable[[Any], object] | None = None,
    read_only: bool = False,
    display: Display | None = None,
    ignore: Iterable[str] = (),
    input: object = NO_INPUT,
) -> Any:
    """Trace a tool call. Its span has digests of the arguments and the result.

    Use it as a decorator, with or without arguments, or as a `with` block.

    Example:
        >>> @obs.tool(failed=lambda result: "error" in result, display={"card": "mask"})
        ... def charge(card, cents):
        ...     return {"error": "card expired"}
        >>> charge("4111 1111 1111 1111", 500)
        {'error': 'card expired'}

    Args:
        name: The tool's name, as the model knows it. By default, the function's.
        call_id: The model's id for this call, or a function that takes some of the arguments by
            name and returns it.
        failed: A function of the result. True marks the call as failed, though it did not raise.
        read_only: The tool changes nothing. Its calls do not count as unchecked, and
            `no_blind_retry` lets them repeat. If that depends on the arguments, use `obs.choose`.
        display: How to show fields, such as `{"card": "mask"}`. The rules are `"show"`,
            `"preview"`, `"mask"` and `"hide"`.
        ignore: Parameters that are not input, such as a database session.
        input: What to record as the input of a block.

    Raises:
        TypeError: An argument does not fit the function, or the decorators are in the wrong order.
        ValueError: `display` has an unknown rule.
    """
    policy = Policy(display)
    require_bool("read_only", read_only, "; to decide for each call, use @obs.choose")
    if failed is not None and (not callable(failed) or is_async(failed)):
        raise TypeError("failed must be a plain function of the result: lambda r: 'error' in r")

    def prepare(parameters: Parameters) -> Begin:
        called = subject("tool", name, parameters)
        find_id = None if call_id is None else id_of_call("call_id", call_id, parameters)

        def start(invocation: Invocation) -> Call:
            call = ToolCall(called, policy, failed, parameters.function, read_only)
            call.origin = parameters.origin
            if find_id and call.recording and (found := find_id(invocation)):
                call.attributes[_names.TOOL_CALL_ID] = found
            return call

        return start

    return applied(Scope(prepare, input, ignore, "tool"), name)


@overload
def activity(kind: F, /) -> F: ...
@overload
def activity(
    kind: str,
    name: str | None = None,
    *,
    display: Display | None = None,
    ignore: Iterable[str] = (),
    input: object = ...,
) -> Scope: ...
def activity(
    kind: Any,
    name: str | None = None,
    *,
    display: Display | None = None,
    ignore: Iterable[str] = (),
    input: object = NO_INPUT,
) -> Any:
    """Trace a phase of a run, such as routing or retrieval.

    Use it as a decorator, with or without arguments, or as a `with` block.

    Example:
        >>> with obs.activity("retrieval", "help pages", input="refund policy") as search:
        ...     search.set_output(["returns.md"])

    Args:
        kind: `"intent"`, `"route"`, `"reason"`, `"retrieval"`, `"memory"`, `"reply"`, or a word
            of your own. It is the first word of the span's name.
        name: The rest of the span's name. By default, the function's.
        display: How to show fields, such as `{"card": "mask"}`. The rules are `"show"`,
            `"preview"`, `"mask"` and `"hide"`.
        ignore: Parameters that are not input, such as a database session.
        input: What to record as the input of a block.

    Raises:
        TypeError: An argument does not fit the function, or the decorators are in the wrong order.
        ValueError: `display` has an unknown rule.
    """
    policy = Policy(display)
    label = "activity" if callable(kind) else require_text("an activity's kind", kind)
    if name is not None:
        require_text("an activity's name", name)

    def prepare(parameters: Parameters) -> Begin:
        span_name = f"{label} {name or parameters.function}".rstrip()
        return lambda invocation: Call(span_name, {_names.ACTIVITY_KIND: label}, policy)

    return applied(Scope(prepare, input, ignore), kind)
