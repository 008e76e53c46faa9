"""Puts a span or layers around each shape of function, keeping what frameworks see of it."""

import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from types import CoroutineType
from typing import Any, Literal, NamedTuple, TypeVar, cast

from otel_agent_obs._runtime.foreign import TOOL_OBJECTS, is_one_of
from otel_agent_obs._runtime.functions import (
    gives_async_block,
    gives_block,
    is_async,
    is_async_generator,
    is_generator,
    lasting_name,
    unwrapped,
)
from otel_agent_obs._runtime.signatures import NO_PARAMETERS, Parameters, any_arguments
from otel_agent_obs._runtime.steps import Steps, arun, run
from otel_agent_obs._scopes.context import framework_span
from otel_agent_obs._scopes.driver import Driver, Ending, Invocation, Layer, MakeLayers, enclosing
from otel_agent_obs._scopes.engine import Call
from otel_agent_obs._scopes.generators import GeneratorFunction

F = TypeVar("F", bound=Callable[..., Any])

Begin = Callable[[Invocation], Call]
Finish = Callable[[Call, Any], Any]  # takes the result, and gives what the caller gets
Role = Literal["tool", "gate", "check"]

_ORDER: tuple[Role, ...] = ("tool", "gate", "check")  # from the outside in
ROLE = "__agent_obs_role__"
# Holds (wrapper, stack). `functools.wraps` copies it to other wrappers, so compare the first.
_STACK = "__agent_obs_stack__"


def decorating(role: Role | None, fn: F, build: Callable[[Any], Callable[..., Any]]) -> F:
    """`build(fn)`, after refusing what cannot be decorated or is stacked in the wrong order."""
    if isinstance(fn, staticmethod | classmethod):
        return cast(F, type(fn)(decorating(role, fn.__func__, build)))
    if is_one_of(type(fn), TOOL_OBJECTS):
        raise TypeError(
            f"got a framework's {type(fn).__name__}, not a function; "
            "put this decorator below the framework's, directly on the function"
        )
    if not callable(fn) or isinstance(fn, type):
        found = "a class" if isinstance(fn, type) else f"an instance of {type(fn).__name__}"
        raise TypeError(
            f"got {found}; put this decorator directly on a function or a method, "
            "as in obs.model(client.chat.completions.create)"
        )
    inner = getattr(fn, ROLE, None)
    if role and inner in _ORDER and _ORDER.index(inner) < _ORDER.index(role):
        raise TypeError(
            f"a {role} cannot go outside a {inner}; from the top, stack them as "
            "@obs.tool, @obs.Gate(...), @obs.check(...)"
        )
    wrapper = build(fn)
    if role:
        setattr(wrapper, ROLE, role)
    return cast(F, wrapper)


# --- Layers ---


class Callee(NamedTuple):
    """What a gate or a check is put on: a function, a tool that is called by name, or a block."""

    fn: Callable[..., Any]
    parameters: Parameters
    can_await: bool
    # If `obs.choose` picked the check for a single call: the arguments that its function took.
    chosen_by: Collection[str] | None = None
    namespace: str = ""  # of a tool whose name another namespace may have too

    @classmethod
    def function(cls, fn: Callable[..., Any]) -> "Callee":
        return cls(fn, Parameters(fn), is_async(fn) or gives_async_block(fn))

    @classmethod
    def dispatched(cls, tool: str, *, can_await: bool) -> "Callee":
        return cls(any_arguments, Parameters.of_dispatched(tool), can_await)

    @classmethod
    def block(cls, *, can_await: bool) -> "Callee":
        return cls(any_arguments, NO_PARAMETERS, can_await)

    @property
    def is_dispatched(self) -> bool:
        return self.fn is any_arguments and self.parameters is not NO_PARAMETERS

    @property
    def lasting_name(self) -> str:
        """The name by which a store knows it."""
        name = self.parameters.function if self.is_dispatched else lasting_name(self.fn)
        return f"{self.namespace}.{name}" if self.namespace else name


@dataclass(frozen=True)
class _Stack:
    """The layers of adjacent decorators. Someone else's decorator begins another stack."""

    fn: Callable[..., Any]
    makers: tuple[MakeLayers, ...]
    has_gate: bool  # A gate decides when a context manager is made, not when it is entered.

    def call(self, invocation: Invocation) -> Any:
        driver = Driver(self.makers, invocation)
        return driver.acall(self.fn) if invocation.can_await else driver.call(self.fn)

    @property
    def gives_block(self) -> bool:
        return gives_block(self.fn) or gives_async_block(self.fn)


def _stack_of(fn: object) -> _Stack | None:
    wrapper, stack = getattr(fn, _STACK, (None, None))
    return stack if wrapper is fn else None


def makers_in(fn: object) -> list[MakeLayers]:
    """What makes each layer of a function, through other people's decorators too."""
    return [make for each in unwrapped(fn) if (stack := _stack_of(each)) for make in stack.makers]


def layered(
    fn: Callable[..., Any], parameters: Parameters, make: MakeLayers, *, is_gate: bool = False
) -> Callable[..., Any]:
    """A function like `fn`, whose every call goes through the layers that `make` gives."""
    stack = _stack_of(fn)
    # A context manager's checks read when it is entered, which is after its gate has decided.
    if stack is None or (is_gate and stack.gives_block):
        stack = _Stack(fn, (), is_gate)
    stack = _Stack(stack.fn, (make, *stack.makers), is_gate or stack.has_gate)

    def function(*args: Any, **kwargs: Any) -> Any:
        return stack.call(Invocation(parameters, args, kwargs))

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        invocation = Invocation(parameters, args, kwargs)
        invocation.can_await = True
        return await stack.call(invocation)

    wrapper: Callable[..., Any] = coroutine if is_async(fn) else function
    wrapper = functools.wraps(fn)(_blocks(stack, parameters) if stack.gives_block else wrapper)
    setattr(wrapper, _STACK, (wrapper, stack))
    return wrapper


def _blocks(stack: _Stack, parameters: Parameters) -> Callable[..., Any]:
    """A context manager has acted only once it is left, as a transaction has."""

    def new_driver(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Driver:
        return Driver(stack.makers, Invocation(parameters, args, kwargs))

    def opened(
        admitted: list[Driver], args: tuple[Any, ...], kwargs: dict[str, Any], can_await: bool
    ) -> Steps[tuple[Driver, Any]]:
        # A manager that is used as a decorator is entered many times. Each entry is a new call.
        is_admitted = bool(admitted)
        driver = admitted.pop() if is_admitted else new_driver(args, kwargs)
        invocation = driver.invocation
        invocation.can_await = can_await
        if is_admitted:
            driver.resume()
        elif refusal := (yield from driver.before()):
            return driver, refusal.result
        try:
            return driver, stack.fn(*invocation.args, **invocation.kwargs)
        except BaseException as error:
            yield from driver.after(Ending(error=error, began=False))
            raise

    def body(driver: Driver) -> contextlib.AbstractContextManager[None]:
        """The caller's block is a part of a check's action, but not of a gated call."""
        return driver.outside() if stack.has_gate else contextlib.nullcontext()

    def block(admitted: list[Driver], /, *args: Any, **kwargs: Any) -> Iterator[Any]:
        driver, manager = run(opened(admitted, args, kwargs, can_await=False))
        try:
            with manager as value, body(driver):
                yield value
        except BaseException as error:
            run(driver.after(Ending(error=error)))
            raise
        run(driver.after(Ending(value)))

    async def ablock(admitted: list[Driver], /, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        driver, manager = await arun(opened(admitted, args, kwargs, can_await=True))
        try:
            async with manager as value:
                with body(driver):
                    yield value
        except BaseException as error:
            await arun(driver.after(Ending(error=error)))
            raise
        await arun(driver.after(Ending(value)))

    def managers(admitted: list[Driver]) -> Callable[..., Any]:
        if gives_block(stack.fn):
            return contextlib.contextmanager(functools.partial(block, admitted))
        return contextlib.asynccontextmanager(functools.partial(ablock, admitted))

    def admitting(*args: Any, **kwargs: Any) -> Any:
        driver = new_driver(args, kwargs)
        with framework_span():
            if refusal := run(driver.before()):
                return refusal.result
        manager = managers([driver])(*args, **kwargs)
        return driver.suspend_until(manager)

    return admitting if stack.has_gate else managers([])


class _Ignoring(Layer):
    """Passes a decorator's `ignore=` down to the checks on the same function."""

    def __init__(self, names: frozenset[str], invocation: Invocation) -> None:
        self.names = names
        self.callee = _callee_of(invocation)
        self.outlives_as = names, invocation.parameters.function, id(invocation.parameters.origin)


def _ignoring_layer(names: frozenset[str], invocation: Invocation) -> Iterable[Layer]:
    return [_Ignoring(names, invocation)]


def ignoring_layers(names: frozenset[str]) -> MakeLayers:
    return functools.partial(_ignoring_layer, names)


def ignoring(
    fn: Callable[..., Any], parameters: Parameters, names: frozenset[str]
) -> Callable[..., Any]:
    if not (names and makers_in(fn)) or is_generator(fn):
        return fn
    return layered(fn, parameters, ignoring_layers(names))


def ignored_above(invocation: Invocation) -> Collection[str]:
    above = enclosing(_Ignoring)
    return [name for each in above if each.callee == _callee_of(invocation) for name in each.names]


def _callee_of(invocation: Invocation) -> object:
    parameters = invocation.parameters
    return parameters.function if parameters.origin is any_arguments else parameters.origin


# --- Spans ---


def traced(
    fn: Callable[..., Any], parameters: Parameters, begin: Begin, finish: Finish
) -> Callable[..., Any]:
    """A function like `fn` that runs inside the call which `begin` starts for its arguments."""
    if is_generator(fn):
        return GeneratorFunction(
            fn,
            lambda args, kwargs: begin(Invocation(parameters, args, kwargs)),
            is_async=is_async_generator(fn),
        )
    stack = _stack_of(fn)
    # Layers right below the span share its invocation, so that the arguments are bound once.
    below = stack.call if stack and not stack.gives_block else None

    @functools.wraps(fn)
    def function(*args: Any, **kwargs: Any) -> Any:
        invocation = Invocation(parameters, args, kwargs)
        call = begin(invocation)
        call.enter()
        try:
            result = below(invocation) if below else fn(*args, **kwargs)
        except BaseException as error:
            call.leave()
            call.end(error)
            raise
        call.leave()
        # A coroutine function under someone's plain decorator has its work still to do.
        if type(result) is CoroutineType:
            return _awaited(call, lambda: result, finish)
        return finish(call, result)

    @functools.wraps(fn)
    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        invocation = Invocation(parameters, args, kwargs)
        invocation.can_await = True
        call = begin(invocation)
        return await _awaited(
            call, lambda: below(invocation) if below else fn(*args, **kwargs), finish
        )

    return coroutine if is_async(fn) else function


async def _awaited(call: Call, start: Callable[[], Awaitable[Any]], finish: Finish) -> Any:
    call.enter()
    try:
        result = await start()
    except BaseException as error:
        call.leave()
        call.end(error)
        raise
    call.leave()
    if type(result) is CoroutineType:
        return _awaited(call, lambda: result, finish)
    return finish(call, result)
