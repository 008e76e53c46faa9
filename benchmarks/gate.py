"""What a gated call costs on each store, as the store grows. Prints a Markdown table.

    python benchmarks/gate.py

Set OTEL_AGENT_OBS_TEST_POSTGRES to a server's URL to include PostgreSQL; the benchmark works in
schemas of its own, and drops them. Tracing is off, and commits are as durable as in production.
"""

import itertools
import os
import sqlite3
import statistics
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import otel_agent_obs as obs

SIZES = (0, 10_000, 100_000)
ROUNDS = 200
NUMBERS = itertools.count()
POSTGRES = os.environ.get("OTEL_AGENT_OBS_TEST_POSTGRES")

# For each earlier call: its row, two audit rows, both undelivered, and an approval. Every call is
# remembered or unsettled, and one approval in ten is unused, so the indexes grow too.
COUNT = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {size}) "
FILL = (
    COUNT + "INSERT INTO agent_obs_calls "
    "(id, fingerprint, tool, digest, identity_digest, idempotency_key, process, phase, unsettled, "
    "remember_for, started_at, updated_at) "
    "SELECT 'call_0' || i, i || '{hash}', 'gate.cases.<locals>.pay', "
    "i || '{hash}', i || '{hash}', 'key' || i, 'host:1', 'returned', "
    "CASE WHEN i / 10 * 10 = i THEN 1 ELSE 0 END, 1e10, i, i FROM n",
    "INSERT INTO agent_obs_audit (recorded_at, event, call_id, tool, digest) "
    "SELECT started_at, event, id, tool, digest "
    "FROM agent_obs_calls, (SELECT 'running' AS event UNION SELECT 'raised') AS events",
    "INSERT INTO agent_obs_outbox SELECT id FROM agent_obs_audit",
    "INSERT INTO agent_obs_approvals "
    "(id, fingerprint, call_id, tool, digest, reason, requested_at, expires_at, decision, used_by) "
    "SELECT id, fingerprint, id, tool, digest, 'Sure?', 1, 2, 'approved', "
    "CASE WHEN unsettled = 0 THEN id END FROM agent_obs_calls",
)


@contextmanager
def sqlite():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "store.db")
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            yield path, connection


@contextmanager
def postgres():
    import psycopg

    schema = f"benchmark_{uuid.uuid4().hex}"
    with psycopg.connect(POSTGRES, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        try:
            connection.execute(f"SET search_path = {schema}")
            joiner = "&" if "?" in POSTGRES else "?"
            yield f"{POSTGRES}{joiner}options=-csearch_path%3D{schema}", connection
        finally:
            connection.execute(f"DROP SCHEMA {schema} CASCADE")


KINDS = {"SQLite": sqlite} | ({"PostgreSQL": postgres} if POSTGRES else {})


def filled(url, connection, size):
    store = obs.Store(url)
    for statement in FILL if size else ():
        connection.execute(statement.format(size=size, hash="f" * 60))
    return store


def cases(store):
    """Functions of a number that no earlier call has used."""

    def pay(invoice, cents=4200):
        return "ok"

    def approve(pending):
        store.decide(pending.id, approve=True, actor="benchmark")

    guards = [obs.no_blind_retry, lambda request: obs.Ask("Sure?")]
    asking = obs.Gate(guards=guards, store=store, otherwise=approve)(pay)
    by_invoice = obs.Gate(guards=guards[:1], store=store, identity=["invoice"])(pay)
    return {
        "a call under `no_blind_retry`": obs.Gate(guards=guards[:1], store=store)(pay),
        "the same, with `identity=`": by_invoice,
        "ask, decide, call again": lambda n: (asking(n), asking(n)),
    }


def measure(functions):
    """Median milliseconds of each. They take turns, so that noise falls on all alike."""
    times = [[] for _ in functions]
    for _ in range(ROUNDS):
        for function, taken in zip(functions, times, strict=True):
            began = time.perf_counter()
            function(next(NUMBERS))
            taken.append(1000 * (time.perf_counter() - began))
    return [f"{statistics.median(taken):.2f} ms" for taken in times]


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


@obs.agent("benchmark", conversation_id="c1")
def main():
    row("Store", "Median of", *(f"{size:,} earlier calls" for size in SIZES))
    row("---", "---", *["---:"] * len(SIZES))
    bare = obs.Gate(guards=[lambda request: None])(lambda invoice: "ok")
    row("none", "a call with one guard", *measure([bare]), *[""] * (len(SIZES) - 1))
    for name, database in KINDS.items():
        with ExitStack() as stack:
            stores = [filled(*stack.enter_context(database()), size) for size in SIZES]
            by_size = [cases(store) for store in stores]
            for case in by_size[0]:
                row(name, case, *measure([functions[case] for functions in by_size]))
            for store in stores:
                assert not store.pending()
                store.close()
    if not POSTGRES:
        print("PostgreSQL is left out: set OTEL_AGENT_OBS_TEST_POSTGRES.", file=sys.stderr)


if __name__ == "__main__":
    main()
