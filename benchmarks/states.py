"""What a check costs as its state grows. Prints a Markdown table.

    python benchmarks/states.py

Each time is the CPU time of one checked call that adds a row to a table: the best of three, with
tracing off. It includes both reads. Memory is that call's peak, as a multiple of the table's size
as JSON. Ten times the rows should take about ten times as long, and the same multiple.
"""

import json
import sqlite3
import time
import tracemalloc
from contextlib import closing

import otel_agent_obs as obs

SIZES = (10_000, 100_000)
ROUNDS = 3


def measure(size):
    """Milliseconds and the multiple of memory, by case."""
    rows = [{"id": n, "name": f"user {n}", "score": n / 2} for n in range(size)]
    others = [dict(row) for row in rows]
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE TABLE users (id, name, score)")
        db.executemany("INSERT INTO users VALUES (:id, :name, :score)", rows)

        def create(name):
            rows.append({"id": len(rows), "name": name, "score": 0.0})
            db.execute("INSERT INTO users VALUES (:id, :name, :score)", rows[-1])

        def cost(status, read, expect, **options):
            checked = obs.check("users", read=read, expect=expect, **options)(create)
            times = []
            with obs.agent("run"):
                for _ in range(ROUNDS):
                    started = time.process_time()
                    checked("new")
                    times.append(time.process_time() - started)
                tracemalloc.start()
                checked("new")
                _, peak = tracemalloc.get_traced_memory()
                tracemalloc.stop()
                assert {verdict.status for verdict in obs.verdicts()} == {status}
            return 1000 * min(times), peak / len(json.dumps(rows))

        def one_more(now, before):
            return len(now) == len(before) + 1

        adds = obs.adds("name")
        return {
            "`adds`, on dicts": cost("observed", lambda: rows, adds),
            "`adds`, on a cursor": cost(
                "observed", lambda: db.execute("SELECT * FROM users"), adds
            ),
            "`adds`, with a wrong field": cost(
                "not_observed", lambda: rows, obs.adds(name="other")
            ),
            "`reflects`": cost("observed", lambda: rows, obs.reflects()),
            "A predicate with `before`": cost("observed", lambda: rows, one_more),
            "`unchanged=`": cost(
                "observed", rows.__len__, lambda n, before: n > before, unchanged=others.copy
            ),
        }


def main():
    small, large = map(measure, SIZES)
    print(f"| Check | {SIZES[0]:,} rows | {SIZES[1]:,} rows | Ratio | Memory |")
    print("|---|---:|---:|---:|---:|")
    for case in small:
        (short, less), (long, more) = small[case], large[case]
        memory = f"{less:.0f} and {more:.0f} times"
        print(f"| {case} | {short:.0f} ms | {long:.0f} ms | {long / short:.1f} | {memory} |")


if __name__ == "__main__":
    main()
