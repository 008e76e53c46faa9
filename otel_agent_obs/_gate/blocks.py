"""A gated context manager: it is admitted when it is called, and has ended when it is left."""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from otel_agent_obs._checks.gated import trying
from otel_agent_obs._checks.publish import Witnessed, witness
from otel_agent_obs._gate import ending
from otel_agent_obs._gate.attempt import Attempt
from otel_agent_obs._gate.waiting import Awaiting, run_now


class OpenCall:
    """Only the manager's own code is a part of the call. The caller's block is not."""

    def __init__(self, attempt: Attempt, manager: Any, again: Callable[[], Any]) -> None:
        """A manager that is used as a decorator is entered many times. `again` gates the rest."""
        self._attempt, self._manager, self._again = attempt, manager, again
        self._verdicts = Witnessed()
        self._unused = iter([True])

    @contextlib.contextmanager
    def block(self) -> Iterator[Any]:
        if not next(self._unused, False):
            with self._again() as value:
                yield value
            return
        try:
            with self as value:
                yield value
        except BaseException as error:
            run_now(ending.raised(self._attempt, error, self._verdicts))
            raise
        run_now(ending.returned(self._attempt, value, self._verdicts))

    @contextlib.asynccontextmanager
    async def ablock(self) -> AsyncIterator[Any]:
        if not next(self._unused, False):
            async with self._again() as value:
                yield value
            return
        self._attempt.waiter = Awaiting()
        try:
            async with self as value:
                yield value
        except BaseException as error:
            await ending.raised(self._attempt, error, self._verdicts)
            raise
        await ending.returned(self._attempt, value, self._verdicts)

    def __enter__(self) -> Any:
        with self._acting():
            return self._manager.__enter__()

    def __exit__(self, *error: object) -> Any:
        with self._acting():
            return self._manager.__exit__(*error)

    async def __aenter__(self) -> Any:
        with self._acting():
            return await self._manager.__aenter__()

    async def __aexit__(self, *error: object) -> Any:
        with self._acting():
            return await self._manager.__aexit__(*error)

    @contextlib.contextmanager
    def _acting(self) -> Iterator[None]:
        with trying(self._attempt.this_try), witness(seen=self._verdicts):
            yield
