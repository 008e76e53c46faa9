"""One call in progress: its span, its digests and its content. Every scope runs on this."""

import numbers
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from itertools import islice
from types import TracebackType
from typing import Any, Protocol, Self

from opentelemetry import context as otel
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Link, Span, StatusCode, Tracer

from otel_agent_obs import _names
from otel_agent_obs._payload.canonical import well_formed
from otel_agent_obs._payload.items import Items
from otel_agent_obs._payload.masking import conceal
from otel_agent_obs._payload.policy import NO_POLICY, Policy
from otel_agent_obs._payload.secrets import Secrets
from otel_agent_obs._runtime import faults
from otel_agent_obs._scopes.context import RUN, surroundings
from otel_agent_obs._scopes.outcomes import Outcome, outcome_of, type_name
from otel_agent_obs._scopes.run import Run, ToolRecord
from otel_agent_obs._scopes.settings import settings
from otel_agent_obs._scopes.sidepath import Content, Note, Piece, Shape, sidepath


class Handle(Protocol):
    """What `with obs.tool(...) as handle` and `obs.current()` give.

    Example:
        >>> with obs.tool("search", input={"query": "teapot"}) as handle:
        ...     handle.set_output([])
        ...     handle.fail("nothing_found")
    """

    @property
    def span(self) -> Span:
        """The OpenTelemetry span."""

    def set_output(self, value: object) -> None:
        """Record the call's result. On a decorated function, this replaces the returned value."""

    def set_usage(
        self,
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cache_read_tokens: int | None = None,
        cache_creation_tokens: int | None = None,
        reasoning_tokens: int | None = None,
    ) -> None:
        """Record token counts. Input includes cached tokens, and output includes reasoning."""

    def fail(self, category: str) -> None:
        """Mark the call as failed. `category` is exported in every view: keep content out of it."""


_innermost: ContextVar["Call | None"] = ContextVar("agent_obs.call", default=None)
innermost = _innermost.get


class _Source:
    """The provider in use, and its tracer: None while no provider is installed."""

    def __init__(self, provider: object = None) -> None:
        self.provider = provider
        self.tracer: Tracer | None = None
        if isinstance(provider, trace.TracerProvider) and not isinstance(provider, _NO_PROVIDERS):
            self.tracer = provider.get_tracer(_names.LIBRARY)


_NO_PROVIDERS = (trace.ProxyTracerProvider, trace.NoOpTracerProvider)
_MAX_STEPS_IN_TOOL = 16
_INTERNAL = trace.SpanKind.INTERNAL
_source = _Source()


class Call:
    """Creating one starts its span. `with call:` makes it current, and ends it afterwards.

    Only a wrong argument to the handle raises. No payload is touched unless it is `recording`.
    """

    input_key = _names.INPUT
    output_key = _names.OUTPUT
    carries_conversation = True

    def __init__(
        self,
        name: str,
        attributes: Mapping[str, Any],
        policy: Policy = NO_POLICY,
        context: Context | None = None,
        links: Sequence[Link] = (),
        start_time: int | None = None,
    ) -> None:
        """With no name, there is no span."""
        global _source
        # These are not class defaults, since CPython is slow to read an attribute that shadows one.
        self.span: Span = trace.INVALID_SPAN
        self.recording = self.ended = self.has_output = False
        self.policy = policy
        self.outcome: Outcome = "ok"
        self.run: Run | None = None
        self.outer: Call | None = None  # the call that it was made in
        self.content: Content | None = None
        self.end_time: int | None = None  # if not the moment at which `end` is called
        self.record: ToolRecord | None = None  # of a tool call in a run
        self._context = context
        self._items: Items | None = None
        try:
            provider = settings.provider or trace.get_tracer_provider()
            if provider is not _source.provider:
                _source = _Source(provider)
            if (tracer := _source.tracer) is None or not name:
                return
            if context is None:
                context = surroundings()
            run: Any = context.get(RUN)
            if run is not None:
                self.run = run
                attributes = {**attributes, **run.ids}
                if not self.carries_conversation:
                    attributes.pop(_names.CONVERSATION_ID, None)
            self.span = span = tracer.start_span(
                name, context, _INTERNAL, attributes, links, start_time
            )
            self._context = trace.set_span_in_context(span, context)
            if span.is_recording():
                self.secrets = Secrets()
                self.attributes: dict[str, Any] = {}  # set on the span in one go, at the end
                self._id = span.get_span_context().span_id
                self.content = sidepath.open(self._id, policy, self.secrets)
                self.recording = True
        except Exception:
            faults.report("starting a span")

    # --- The handle ---

    def set_output(self, value: object) -> None:
        if self.recording:
            self.has_output = True
            self.capture(self.output_key, value, _names.OUTPUT_DIGEST, _names.OUTPUT_BYTES)

    def set_usage(
        self,
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cache_read_tokens: int | None = None,
        cache_creation_tokens: int | None = None,
        reasoning_tokens: int | None = None,
    ) -> None:
        usage = {
            _names.INPUT_TOKENS: input_tokens,
            _names.OUTPUT_TOKENS: output_tokens,
            _names.CACHE_READ_TOKENS: cache_read_tokens,
            _names.CACHE_CREATION_TOKENS: cache_creation_tokens,
            _names.REASONING_TOKENS: reasoning_tokens,
        }
        if not all(isinstance(count, numbers.Real | None) for count in usage.values()):
            raise TypeError("set_usage takes numbers of tokens, or None")
        self.set({key: int(count) for key, count in usage.items() if count is not None})

    def fail(self, category: str) -> None:
        if not isinstance(category, str):  # An exception's text would leave in every view.
            raise TypeError("fail takes a short category, such as fail('not_found')")
        self.outcome = "error"
        self.set({_names.ERROR_TYPE: category})

    # --- Recording ---

    def set(self, attributes: Mapping[str, Any]) -> None:
        """Add attributes that are fit for the summary."""
        if self.recording:
            self.attributes.update(attributes)

    def set_input(self, value: object) -> None:
        self.capture(self.input_key, value, _names.INPUT_DIGEST, _names.INPUT_BYTES, True)

    def capture(
        self,
        key: str | None,
        value: object,
        digest_key: str | None = None,
        size_key: str | None = None,
        is_input: bool = False,
        shape: Shape | None = None,
    ) -> bytes | None:
        """Send `value` down the side path as the attribute `key`; record its digest and size.

        It returns the value's JSON, if it encoded the value and concealed nothing in it.
        """
        if not self.recording:
            return None
        try:
            digested, shown = conceal(value, self.policy, self.secrets, is_input)
            if digest_key:
                self.attributes[digest_key] = settings.digest_key.digest(digested)
            if size_key:
                self.attributes[size_key] = len(digested)
            if self.content is not None:
                self.content.pieces.append(Piece(key, shown, shape, is_input))
        except Exception:
            faults.report("encoding a value")
            self.withhold()
            return None
        return None if self.secrets or self.policy.conceals else digested

    def inherit_masks(self) -> None:
        """Whatever the enclosing call masks stays masked here, for a span that speaks of it."""
        if not self.recording:
            return
        for outer in _out_to_the_tool():
            if outer.recording and outer is not self:
                self.secrets |= outer.secrets
                if self.content and outer.content:
                    inputs = [piece for piece in outer.content.pieces if piece.is_input]
                    self.content.pieces += [replace(piece, key=None) for piece in inputs]

    def withhold(self) -> None:
        """Give up this call's content: with its masks in doubt, none of it is safe to show."""
        if self.content:
            self.content.withheld = True

    def note_exception(self, error: BaseException, when: int | None = None) -> None:
        """Send an exception's text down the side path."""
        if self.content:
            lines = traceback.TracebackException.from_exception(error)
            attributes = {
                _names.EXCEPTION_TYPE: type_name(error),
                _names.EXCEPTION_MESSAGE: str(lines),
                _names.EXCEPTION_STACKTRACE: "".join(lines.format()),
            }
            self.content.notes.append(
                Note(_names.EXCEPTION_EVENT, when or time.time_ns(), attributes)
            )

    # --- From start to end ---

    def enter(self) -> None:
        """Make this the current call, and its span the current span."""
        if self.outer is None and (outer := innermost()) is not self:
            self.outer = outer
        self._reset = _innermost.set(self)
        if self._context is not None:
            self._token = otel.attach(self._context)

    def leave(self) -> None:
        try:
            _innermost.reset(self._reset)
        except ValueError:  # A block in a bare generator, closed from some other context.
            return
        del self._reset
        if self._context is not None:
            otel.detach(self._token)

    @property
    def place(self) -> "Place":
        return self, otel.get_current() if self._context is None else self._context

    def returned(self, result: Any) -> Any:
        """The function returned. Gives what its caller gets."""
        if not self.has_output:
            self.set_output(result)
        self.end()
        return result

    def yielded(self, item: object) -> None:
        """A generator gave an item. Its output is the list of them."""
        if self.recording:
            try:
                if self._items is None:
                    self._items = Items(settings.digest_key, keep=self.content is not None)
                self._items.add(item, self.policy, self.secrets)
            except Exception:
                faults.report("encoding a value")
                self.withhold()

    def end(self, error: BaseException | None = None) -> None:
        """End the span, once."""
        if self.ended:
            return
        self.ended = True
        while self.outer and self.outer.ended:  # Or tasks that start each other would form a chain.
            self.outer = self.outer.outer
        try:
            if error is not None:
                self.outcome = outcome_of(error)
            self.ending(error)
        except Exception:
            faults.report("recording the end of a call")
        if self.recording:
            self.recording = False
            try:
                self.span.set_attributes(self.attributes)
                self.span.end(self.end_time)
            except Exception:  # Older SDKs let a processor's exception through.
                faults.report("ending a span")
            finally:
                sidepath.close(self._id)
            self.content = None

    def ending(self, error: BaseException | None) -> None:
        """The last chance to record. Subclasses add to it."""
        if not self.recording:
            return
        self.attributes[_names.OUTCOME] = self.outcome
        if self._items and not self.has_output:
            self._record_items(self._items)
        if self.outcome == "error":
            self.span.set_status(StatusCode.ERROR)
            if error is not None:
                self.attributes.setdefault(_names.ERROR_TYPE, well_formed(type_name(error)))
                self.note_exception(error)

    def _record_items(self, items: Items) -> None:
        self.set({_names.OUTPUT_DIGEST: items.digest(), _names.OUTPUT_BYTES: items.size})
        if self.content:
            self.content.pieces.append(Piece(self.output_key, items.shown()))

    def __enter__(self) -> Self:
        self.enter()
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.leave()
        self.end(error)


Place = tuple[Call | None, Context]  # the innermost call, and OpenTelemetry's context


def move_to(place: Place) -> Place:
    """Make `place` current, and return the previous place. Any context may move back to that."""
    left = innermost(), otel.get_current()
    _innermost.set(place[0])
    otel.attach(place[1])
    return left


def enclosing_calls() -> Iterator[Call]:
    """Every call that the present code is inside, from the innermost out."""
    call = innermost()
    while call is not None:
        yield call
        call = call.outer


def _out_to_the_tool() -> list[Call]:
    """The calls from the innermost out to the nearest tool; with no tool, the innermost two."""
    calls: list[Call] = []
    for call in islice(enclosing_calls(), _MAX_STEPS_IN_TOOL):
        calls.append(call)
        if call.input_key == _names.TOOL_ARGUMENTS:
            return calls
    return calls[:2]


def enclosing_policy() -> Policy:
    """The `display=` that governs a span which speaks of the enclosing call."""
    policies = (call.policy for call in _out_to_the_tool())
    return next((p for p in policies if p.conceals or p.previews), NO_POLICY)


def child(name: str, attributes: dict[str, Any], arguments: object = None) -> Call:
    """A span whose content is masked as that of the enclosing call is: a reason may quote it."""
    outer = innermost()
    call = Call(name, attributes, outer.policy if outer else NO_POLICY)
    call.inherit_masks()
    if call.content and arguments:
        call.capture(None, arguments, is_input=True)
    return call


def current() -> Handle:
    """The innermost scope's handle. Outside any scope, a handle that records nothing.

    Example:
        >>> @obs.model("local-model")
        ... def complete(prompt):
        ...     obs.current().set_usage(input_tokens=12, output_tokens=3)
        ...     return "Hello"
    """
    return innermost() or Call("", {})
