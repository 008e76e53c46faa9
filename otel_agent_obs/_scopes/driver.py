"""Runs the layers around one call: each `before`, the action, and each `after` in reverse.

A gate is a layer, and so is each check. The action runs outside the driver's generators, so its
traceback and a `StopIteration` reach the caller untouched.
"""

import contextlib
import inspect
import weakref
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from otel_agent_obs._runtime.signatures import Arguments, Parameters
from otel_agent_obs._runtime.steps import Steps, arun, run
from otel_agent_obs._scopes.context import framework_span

NO_RESULT: Any = object()  # The action has none: it raised, or it is a `with` block.


class Invocation:
    """One call of a function. Its arguments are bound once, when they are first needed."""

    can_await = False
    checks: tuple[str, ...] = ()  # the names of the checks that cover the whole call
    is_read_only: bool | None = None  # None if nothing has said
    declared: Collection[str] | None = None  # the names in the tool's schema, if that is known
    # Whether an error means that a framework rejected the arguments, so that nothing has acted.
    was_rejected: Callable[[BaseException], bool] | None = None

    def __init__(self, parameters: Parameters, args: tuple[Any, ...], kwargs: Arguments) -> None:
        self.parameters = parameters
        self.args = args
        self.kwargs = kwargs
        self._arguments: Arguments | None = None

    @property
    def arguments(self) -> Arguments:
        """Every argument by name, with defaults."""
        if self._arguments is None:
            self._arguments = self.parameters.bind(self.args, self.kwargs)
        return self._arguments

    @arguments.setter
    def arguments(self, arguments: Arguments) -> None:
        self._arguments = arguments

    @property
    def left_out(self) -> Collection[str]:
        """The arguments that are only defaults."""
        return self.parameters.left_out(self.args, self.kwargs)

    def note_read_only(self, read_only: bool) -> None:
        """A call is read-only only if everything that speaks of it says so."""
        self.is_read_only = read_only and self.is_read_only is not False

    def answer(self, given: Any) -> Steps[Any]:
        """What an `otherwise=` function gave, awaited if that is needed and possible."""
        return (yield given) if self.can_await and inspect.isawaitable(given) else given


class Ending(NamedTuple):
    """How an action ended."""

    result: Any = NO_RESULT
    error: BaseException | None = None
    began: bool = True  # False if the call ended before its action could do anything


class Layer:
    """What is done before and after one call's action. Each call gets new layers."""

    # A task that the action starts may outlive the call. If that task still needs this layer, this
    # is a key for it. Of the layers that have ended, only the innermost with each key is kept.
    outlives_as: Hashable = None

    def prepare(self, invocation: Invocation) -> Iterable[Any]:
        """Steps that may change the arguments. All layers are prepared before any `before`."""
        return ()

    def before(self, invocation: Invocation) -> Steps[Ending | None]:
        """To stop the call, raise or return an ending. `after` is then not called."""
        yield from ()
        return None

    def after(self, ending: Ending) -> Steps[Any]:
        """Returns the result to hand on. The action's exception goes on whatever this returns."""
        yield from ()
        return ending.result

    def abandon(self) -> None:
        """Called in place of `after` if the action is never awaited, or never entered."""


L = TypeVar("L", bound=Layer)
T = TypeVar("T")

MakeLayers = Callable[[Invocation], Iterable[Layer]]


class _Slot:
    """Holds a layer in the context, which tasks copy. So a layer that has ended can be let go."""

    __slots__ = ("has_ended", "layer")

    def __init__(self, layer: Layer) -> None:
        self.layer: Layer | None = layer
        self.has_ended = False

    def end(self) -> None:
        self.has_ended = True
        if self.layer and self.layer.outlives_as is None:
            self.layer = None


_slots: ContextVar[tuple[_Slot, ...]] = ContextVar("agent_obs.layers", default=())


def enclosing(kind: type[L]) -> list[L]:
    """The layers of one kind that the present code runs inside, outermost first."""
    return [layer for slot in _slots.get() if isinstance(layer := slot.layer, kind)]


def _step_inside(slots: Iterable[_Slot]) -> None:
    outer = _slots.get()
    if outer:  # Keeping every layer that has ended would chain up tasks that start each other.
        kept = {layer.outlives_as: slot for slot in outer if (layer := slot.layer)}.values()
        outer = tuple(slot for slot in outer if not slot.has_ended or slot in kept)
    _slots.set((*outer, *slots))


def _step_outside(slots: Collection[_Slot]) -> None:
    # No token is used: the garbage collector may end a call from any context.
    _slots.set(tuple([slot for slot in _slots.get() if slot not in slots]))


class Driver:
    """Takes one invocation through its layers.

    `call` and `acall` do all of it. Where the action is a block, call `before` and `after`.
    """

    def __init__(self, makers: Iterable[MakeLayers], invocation: Invocation) -> None:
        self.invocation = invocation
        self._makers = makers
        self._entered: list[_Slot] = []
        self._if_never_resumed: weakref.finalize[Any, Any] | None = None

    def call(self, fn: Callable[..., Any]) -> Any:
        invocation = self.invocation
        with framework_span():
            if refusal := run(self.before()):
                return refusal.result
            try:
                result = fn(*invocation.args, **invocation.kwargs)
            except BaseException as error:
                began = not (_never_entered(fn, error) or self._was_rejected(error))
                run(self.after(Ending(error=error, began=began)))
                raise
            # A coroutine function under someone's plain decorator has not acted yet.
            if inspect.iscoroutine(result):
                return self.suspend_until(self._resumed(result))
            return run(self.after(Ending(result)))

    async def acall(self, fn: Callable[..., Awaitable[Any]]) -> Any:
        invocation = self.invocation
        invocation.can_await = True
        with framework_span():
            if refusal := await arun(self.before()):
                return refusal.result
            try:
                action = fn(*invocation.args, **invocation.kwargs)
            except BaseException as error:
                await arun(self.after(Ending(error=error, began=False)))
                raise
            return await self._awaited(action)

    def before(self) -> Steps[Ending | None]:
        """None if the action may run. Otherwise the call is over, and this has its result."""
        invocation, layers = self.invocation, []
        try:
            for make in self._makers:
                for layer in make(invocation):
                    yield from layer.prepare(invocation)
                    layers.append(layer)
            refusal = None
            for layer in layers:
                if refusal := (yield from layer.before(invocation)):
                    break
                self._entered.append(slot := _Slot(layer))
                _step_inside([slot])
        except BaseException as error:
            yield from self.after(Ending(error=error, began=False))
            raise
        return Ending((yield from self.after(refusal)), began=False) if refusal else None

    def after(self, ending: Ending) -> Steps[Any]:
        """What the caller gets. If the action raised, the caller must raise that again."""
        while self._entered:
            slot = self._entered.pop()
            _step_outside([slot])
            try:
                assert slot.layer
                result = yield from slot.layer.after(ending)
            except BaseException as error:
                yield from self.after(Ending(error=error, began=ending.began))
                raise
            finally:
                slot.end()
            if result is not ending.result:
                ending = ending._replace(result=result)
        return ending.result

    def suspend_until(self, rest: T) -> T:
        """Leave the layers until `resume`. If `rest` is dropped first, the action never runs."""
        _step_outside(self._entered)
        self._if_never_resumed = weakref.finalize(rest, self._abandon)
        return rest

    def resume(self) -> None:
        if self._if_never_resumed:
            self._if_never_resumed.detach()
        _step_inside(self._entered)

    @contextlib.contextmanager
    def outside(self) -> Iterator[None]:
        """Run code that is no part of the action, such as the body of a gated block."""
        _step_outside(self._entered)
        try:
            yield
        finally:
            _step_inside(self._entered)

    async def _resumed(self, action: Awaitable[Any]) -> Any:
        self.invocation.can_await = True
        self.resume()
        return await self._awaited(action)

    async def _awaited(self, action: Awaitable[Any]) -> Any:
        try:
            result = await action
        except BaseException as error:
            began = not self._was_rejected(error)
            await arun(self.after(Ending(error=error, began=began)))
            raise
        return await arun(self.after(Ending(result)))

    def _was_rejected(self, error: BaseException) -> bool:
        rule = self.invocation.was_rejected
        return rule is not None and rule(error)

    def _abandon(self) -> None:
        while self._entered:
            slot = self._entered.pop()
            assert slot.layer
            slot.layer.abandon()
            slot.end()


def _never_entered(fn: Callable[..., Any], error: BaseException) -> bool:
    """Whether Python itself refused the arguments, as when a model misnames one."""
    is_python = inspect.isfunction(fn) or inspect.ismethod(fn)
    trace = error.__traceback__
    return is_python and isinstance(error, TypeError) and trace is not None and not trace.tb_next
