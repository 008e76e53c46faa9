"""`recheck` and `arecheck`: finish the verdicts that a store is waiting for."""

from contextlib import closing
from weakref import WeakKeyDictionary

from otel_agent_obs._assessment.records import Verdict
from otel_agent_obs._checks.later.worker import Worker
from otel_agent_obs._runtime.faults import logger
from otel_agent_obs._store.store import Store

_logged: WeakKeyDictionary[Store, set[str]] = WeakKeyDictionary()


def recheck(store: Store) -> list[Verdict]:
    """Read again each check with `within=` that is due, and return the verdicts that became final.

    A verdict is final when it is observed, or at its deadline. It becomes a span under the first
    call, and may settle that call's gate. Call this every few seconds, in any number of processes
    that have defined the checks. One that is not defined here, or whose `read` raises, is logged
    and holds up no other. An async `read` runs on an event loop of this call's own.

    Example:
        >>> import time
        >>> store, payouts = obs.Store("agent.db"), {}
        >>> @obs.check("paid", read=lambda id: payouts.get(id), expect=True, within=60, store=store)
        ... def pay(id):
        ...     return "accepted"
        >>> pay("P-1")
        'accepted'
        >>> payouts["P-1"] = True
        >>> time.sleep(1.1)
        >>> [verdict.status for verdict in obs.recheck(store)]
        ['observed']

    Args:
        store: The store that the checks were given.

    Raises:
        TypeError: It is not a `Store`.
        RuntimeError: The store failed. What was not finished stays due.
    """
    with closing(_worker(store)) as worker:
        return list(worker.round())


async def arecheck(store: Store) -> list[Verdict]:
    """`recheck` for async code. Each `read` runs on the present event loop.

    Example:
        >>> import asyncio
        >>> asyncio.run(obs.arecheck(obs.Store("agent.db")))
        []

    Args:
        store: The store that the checks were given.

    Raises:
        TypeError: It is not a `Store`.
        RuntimeError: The store failed. What was not finished stays due.
    """
    return await _worker(store).async_round()


def _worker(store: Store) -> Worker:
    if not isinstance(store, Store):
        raise TypeError("recheck takes an obs.Store: obs.recheck(obs.Store('agent.db'))")
    logged = _logged.setdefault(store, set())

    def log_once(problem: str) -> None:
        if problem not in logged:
            logged.add(problem)
            logger.warning("%s This is logged once.", problem)

    return Worker(store._database, log_once)
