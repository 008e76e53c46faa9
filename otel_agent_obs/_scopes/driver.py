"""Runs the layers around one call: each `before`, the action, and each `after` in reverse.

A gate is a layer, and so is each check. The action runs outside the driver's generators, so its
traceback and a `StopIteration` reach the caller untouched.
"""

import contextlib
import inspect
import weakref
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from otel_agent_obs._runtime.signatures import Arguments, Parameters
from otel_agent_obs._runtime.steps import Steps, arun, run
from otel_agent_obs._scopes.context import framework_span

NO_RESULT: Any = object()  # of an action that raised, and of a `with` block


class Invocation:
    """One call of a function. Its arguments are bound once, when they are first needed."""

    can_await = False
    checks: tuple[str, ...] = ()  # the names of those that are on the whole call
    says_read_only = False  # `obs.choose` gave READ_ONLY.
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

    @property
    def is_read_only(self) -> bool:
        return self.says_read_only and not self.checks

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

    is_over = False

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
        """Called in place of `after` if the action is a coroutine that nobody ever awaits."""


L = TypeVar("L", bound=Layer)

MakeLayers = Callable[[Invocation], Iterable[Layer]]

_enclosing: ContextVar[tuple[Layer, ...]] = ContextVar("agent_obs.layers", default=())


def enclosing(kind: type[L]) -> list[L]:
    """The layers of one kind that the present code runs inside, outermost first."""
    return [layer for layer in _enclosing.get() if isinstance(layer, kind)]


def _step_inside(layers: Iterable[Layer]) -> None:
    # Layers that are over are dropped, or tasks that start each other would form a chain.
    _enclosing.set((*[layer for layer in _enclosing.get() if not layer.is_over], *layers))


def _step_outside(layers: Collection[Layer]) -> None:
    # No token is used: the garbage collector may end a call from any context.
    _enclosing.set(tuple([layer for layer in _enclosing.get() if layer not in layers]))


class Driver:
    """Takes one invocation through its layers. Use `call`, `acall`, or `before` and `after`."""

    def __init__(self, makers: Iterable[MakeLayers], invocation: Invocation) -> None:
        self.invocation = invocation
        self._makers = iter(makers)
        self._entered: list[Layer] = []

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
                _step_outside(self._entered)
                rest = self._resumed(result)
                weakref.finalize(rest, self._abandon)
                return rest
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
                self._entered.append(layer)
                _step_inside([layer])
        except BaseException as error:
            yield from self.after(Ending(error=error, began=False))
            raise
        return Ending((yield from self.after(refusal)), began=False) if refusal else None

    def after(self, ending: Ending) -> Steps[Any]:
        """What the caller gets. If the action raised, the caller must raise that again."""
        while self._entered:
            layer = self._entered.pop()
            _step_outside([layer])
            try:
                result = yield from layer.after(ending)
            except BaseException as error:
                yield from self.after(Ending(error=error, began=ending.began))
                raise
            finally:
                layer.is_over = True
            if result is not ending.result:
                ending = ending._replace(result=result)
        return ending.result

    def manager(self, fn: Callable[..., Any]) -> Steps[Any]:
        """For a function that gives a context manager: that, or what a refusal gives instead."""
        _step_inside(self._entered)  # Those that `admit` has left.
        if refusal := (yield from self.before()):
            return refusal.result
        try:
            return fn(*self.invocation.args, **self.invocation.kwargs)
        except BaseException as error:
            yield from self.after(Ending(error=error, began=False))
            raise

    def admit(self) -> Ending | None:
        """`before`, for a context manager that is entered later."""
        with framework_span():
            refusal = run(self.before())
        _step_outside(self._entered)
        return refusal

    @contextlib.contextmanager
    def outside(self, *, unless: bool) -> Iterator[None]:
        """Run code that is no part of the action, such as the body of a gated block."""
        layers = [] if unless else self._entered
        _step_outside(layers)
        try:
            yield
        finally:
            _step_inside(layers)

    async def _resumed(self, action: Awaitable[Any]) -> Any:
        self.invocation.can_await = True
        _step_inside(self._entered)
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
            self._entered.pop().abandon()


def _never_entered(fn: Callable[..., Any], error: BaseException) -> bool:
    """Whether Python itself refused the arguments, as when a model misnames one."""
    is_python = inspect.isfunction(fn) or inspect.ismethod(fn)
    trace = error.__traceback__
    return is_python and isinstance(error, TypeError) and trace is not None and not trace.tb_next
