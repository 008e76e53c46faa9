"""What forks and exits ask of export: threads that stay in their process, and fresh ids."""

import multiprocessing
import multiprocessing.util
import os
import random
import signal
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

from opentelemetry.sdk.trace.id_generator import RandomIdGenerator


class Worker:
    """A background thread. Under gevent it is a greenlet, which a fork would copy."""

    def __init__(self, role: str, work: Callable[[], None]) -> None:
        self._work = work
        self._greenlet: Any = None
        self._thread = threading.Thread(
            target=self._run, name=f"otel_agent_obs.{role}", daemon=True
        )

    def start(self) -> None:
        self._thread.start()

    def join(self, seconds: float) -> None:
        if self._thread.is_alive():
            self._thread.join(min(seconds, threading.TIMEOUT_MAX))

    def _run(self) -> None:
        monkey = sys.modules.get("gevent.monkey")
        if monkey and monkey.is_module_patched("threading"):
            self._greenlet = sys.modules["gevent"].getcurrent()
            _greenlets.add(self)
        try:
            self._work()
        except _Forked:
            # Were it to end, `threading` would look for a thread that the fork has struck off.
            threading.Event().wait()
        finally:
            _greenlets.discard(self)


class _Forked(BaseException):
    """Stops a greenlet's copy, which would send the parent's spans and read its answers."""


_greenlets: weakref.WeakSet[Worker] = weakref.WeakSet()


def _stop_copied_greenlets() -> None:
    while _greenlets:
        sys.modules["gevent"].kill(_greenlets.pop()._greenlet, _Forked)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_stop_copied_greenlets)


class Ids(RandomIdGenerator):
    """The SDK's come from `random` itself, so they repeat after `random.seed`, and in uWSGI's
    workers, which are forked without Python's knowledge."""

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._random = random.Random()

    def generate_span_id(self) -> int:
        return self._bits(64)

    def generate_trace_id(self) -> int:
        return self._bits(128)

    def _bits(self, count: int) -> int:
        if (pid := os.getpid()) != self._pid:
            self._random, self._pid = random.Random(), pid
        return self._random.getrandbits(count) or 1


def server_is_stopping() -> bool:
    """Whether uvicorn has been told to stop. It will then kill itself, and skip `atexit`.

    Its handler is only looked at: it is a method of the server.
    """
    if "uvicorn.server" not in sys.modules:
        return False
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    return getattr(server, "should_exit", False) is True


def at_worker_exit(finish: Callable[[], None]) -> None:
    """A multiprocessing worker ends through `os._exit`: it runs its finalizers, not `atexit`."""

    def register(_: object = None) -> None:
        multiprocessing.util.Finalize(None, finish, exitpriority=-100)

    # A worker clears its finalizers as it starts, and then runs these hooks.
    multiprocessing.util.register_after_fork(finish, register)
    if multiprocessing.parent_process():
        register()
