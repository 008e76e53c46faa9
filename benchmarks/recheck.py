"""What `recheck` costs beside rows that are not due, and what a burst of async calls does.

    python benchmarks/recheck.py

Set OTEL_AGENT_OBS_TEST_POSTGRES to a server's URL to include PostgreSQL.
"""

import asyncio
import threading
import time
from contextlib import ExitStack

from gate import COUNT, KINDS, measure, row

import otel_agent_obs as obs

SIZES = (10_000, 100_000)
BURST = 1000
FILL = COUNT + (
    "INSERT INTO agent_obs_awaited (id, check_name, tool, definition, call_id, stage, saved, "
    "overlapped, looks, started_at, due_at, deadline_at) "
    "SELECT 'id' || i, 'paid', 'shop.pay', '', 'call_' || i, 'returned', '{saved}', "
    "0, 0, i, 1e10 + i, 2e10 FROM n"
)


def cases(url, connection, size):
    store, paid = obs.Store(url), set()
    connection.execute(FILL.format(size=size, saved="x" * 400))

    @obs.Gate(store=store)
    @obs.check("paid", read=lambda n: n in paid, expect=True, within=1e-6, store=store)
    def pay(n):
        pass

    def pay_and_finish(n):
        pay(n)
        paid.add(n)
        (verdict,) = obs.recheck(store)
        assert verdict.status == "observed"

    return {
        "`recheck` with nothing due": lambda _: obs.recheck(store),
        "a gated call, and the `recheck` that settles it": pay_and_finish,
    }


async def burst(store):
    threads = []

    @obs.Gate(guards=[obs.no_blind_retry, lambda _: None], store=store, otherwise=lambda _: 1)
    async def pay(n):
        threads.append(threading.active_count())
        return 0

    began = time.perf_counter()
    denied = sum(await asyncio.gather(*map(pay, range(BURST))))
    seconds = time.perf_counter() - began
    return str(denied), str(len(store.unsettled())), str(max(threads)), f"{seconds:.1f} s"


def main():
    row("Store", "Median of", *(f"{size:,} rows not due" for size in SIZES))
    row("---", "---", *["---:"] * len(SIZES))
    for name, database in KINDS.items():
        with ExitStack() as stack:
            by_size = [cases(*stack.enter_context(database()), size) for size in SIZES]
            for case in by_size[0]:
                row(name, case, *measure([functions[case] for functions in by_size]))
    print()
    row(f"{BURST:,} async calls at once", "Denied", "Left unsettled", "Most threads", "Time")
    row("---", *["---:"] * 4)
    for name, database in KINDS.items():
        with database() as (url, _):
            row(name, *asyncio.run(burst(obs.Store(url))))


if __name__ == "__main__":
    main()
