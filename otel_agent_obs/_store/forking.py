"""Tells whatever holds connections, locks or threads that the process is forking."""

import os
import threading
import weakref


class ForkAware:
    def __init__(self) -> None:
        with _one_fork:
            _aware.add(self)

    def before_fork(self) -> None:
        pass

    def after_fork(self, *, child: bool) -> None:
        raise NotImplementedError


_aware: weakref.WeakSet[ForkAware] = weakref.WeakSet()
_forking: list[ForkAware] = []
_one_fork = threading.Lock()


def _before_fork() -> None:
    _one_fork.acquire()
    _forking.extend(_aware)
    for aware in _forking:
        aware.before_fork()


def _after_fork(*, child: bool) -> None:
    while _forking:
        _forking.pop().after_fork(child=child)
    _one_fork.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(child=False),
        after_in_child=lambda: _after_fork(child=True),
    )
