"""A base for wrappers that cannot be plain functions, but must pass for them."""

import functools
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any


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
