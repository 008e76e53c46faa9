"""What kind of function something is, what it is called, and how a wrapper can pass for one."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any

# Every function that contextlib has decorated shares one of these two code objects.
_BLOCK_CODE = contextlib.contextmanager(iter).__code__
_ASYNC_BLOCK_CODE = contextlib.asynccontextmanager(aiter).__code__


def is_async(fn: object) -> bool:
    return _is(inspect.iscoroutinefunction, fn)


def is_generator(fn: object) -> bool:
    return _is(inspect.isgeneratorfunction, fn) or is_async_generator(fn)


def is_async_generator(fn: object) -> bool:
    return _is(inspect.isasyncgenfunction, fn)


def gives_block(fn: object) -> bool:
    """Whether it is under `@contextmanager`, and so acts only when its result is entered."""
    return getattr(fn, "__code__", None) is _BLOCK_CODE


def gives_async_block(fn: object) -> bool:
    return getattr(fn, "__code__", None) is _ASYNC_BLOCK_CODE


def _is(test: Callable[[object], bool], fn: object) -> bool:
    return test(fn) or (callable(fn) and test(type(fn).__call__))


def without_partials(fn: Any) -> Any:
    while isinstance(fn, partial):
        fn = fn.func
    return fn


def name_of(fn: Callable[..., Any]) -> str:
    fn = without_partials(fn)
    return getattr(fn, "__name__", type(fn).__name__)


def lasting_name(fn: object) -> str:
    """The name by which a store knows a function, in every process that has it."""
    # A wrapper usually has its function's name. `wraps` finds none on a partial or an object.
    return " of ".join(dict.fromkeys(map(qualified_name, unwrapped(fn))))


def unwrapped(fn: object) -> Iterator[object]:
    """A function, and what it calls in turn through decorators and partials."""
    yield fn
    inner = fn.func if isinstance(fn, partial) else getattr(fn, "__wrapped__", None)
    if inner is not None:
        yield from unwrapped(inner)


def qualified_name(thing: Any) -> str:
    """A function's or class's name, the same whether its file is run as a script or imported."""
    name = getattr(thing, "__name__", None)
    thing = without_partials(thing)
    if not hasattr(thing, "__qualname__"):  # An object with __call__.
        thing = type(thing)
    module = thing.__module__
    if module in ("__main__", "__mp_main__"):
        main = sys.modules[module]
        spec, file = getattr(main, "__spec__", None), getattr(main, "__file__", None)
        module = spec.name if spec else Path(file).stem if file else "__main__"
    qualified = f"{module}.{thing.__qualname__}"
    # A factory often tells its products apart by `__name__` alone.
    return qualified if name is None or qualified.endswith(f".{name}") else f"{qualified}[{name}]"


class FunctionLike:
    """Has the name, signature and hints of `fn`. To `inspect`, it is of the same kind as `kind`."""

    __wrapped__: Callable[..., Any]

    def __init__(self, fn: Callable[..., Any], kind: Callable[..., Any]) -> None:
        assert isinstance(kind, FunctionType)
        self.__name__ = self.__qualname__ = type(fn).__name__
        functools.update_wrapper(self, fn)  # type: ignore[arg-type]
        self.__code__ = kind.__code__
        self.__defaults__ = getattr(fn, "__defaults__", None)
        self.__kwdefaults__ = getattr(fn, "__kwdefaults__", None)

    def __getattr__(self, name: str) -> Any:
        # From Python 3.14 annotations are evaluated on demand, and `update_wrapper` leaves them.
        if name == "__annotations__":
            return getattr(self.__wrapped__, name, {})
        raise AttributeError(f"'function' object has no attribute {name!r}")

    def __get__(self: Any, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)
