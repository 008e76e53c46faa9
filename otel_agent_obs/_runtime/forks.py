"""What a fork asks of us. A child inherits locks that may be held, and none of the threads.

Keep a lock, a queue or a connection in a `PerProcess`. Subclass `ForkAware` only for work that has
to be done at the very moment of the fork.
"""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """A value that each process makes for itself, when it first asks.

    It goes by the process id, because uWSGI forks without running Python's hooks.
    """

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        # A child keeps its parent's value alive: closing a connection would close it for both.
        self._values: dict[int, T] = {}

    def get(self) -> T:
        value = self._values.get(os.getpid())
        return self._values.setdefault(os.getpid(), self._make()) if value is None else value


class ForkAware:
    """Is told of each fork that Python knows of, for as long as the object lives."""

    def __init__(self) -> None:
        with _one_fork:
            _aware.add(self)

    def before_fork(self) -> None:
        pass

    def after_fork(self, *, child: bool) -> None:
        raise NotImplementedError


_aware: weakref.WeakSet[ForkAware] = weakref.WeakSet()
_forking: list[ForkAware] = []
_one_fork = threading.RLock()


def _before_fork() -> None:
    _one_fork.acquire()
    _forking.extend(_aware)
    for aware in _forking:
        aware.before_fork()


def _after_fork(*, child: bool) -> None:
    global _one_fork
    while _forking:
        _forking.pop().after_fork(child=child)
    if child:
        _one_fork = threading.RLock()
    else:
        _one_fork.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(child=False),
        after_in_child=lambda: _after_fork(child=True),
    )
