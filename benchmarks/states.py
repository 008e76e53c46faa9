"""What a check costs as its state grows. Prints two Markdown tables.

    python benchmarks/states.py

Each time is the CPU time of one checked call that adds a row to a table: the best of three, with
tracing off. It includes both reads. Memory is that call's peak, as a multiple of the table's size
as JSON. Ten times the rows should take about ten times as long, and the same multiple.

The second table has memory alone, for the shapes that cost the most, with a summary trace on.
"""

import json
import sqlite3
import tempfile
import time
import tracemalloc
from contextlib import closing

import otel_agent_obs as obs

SIZES = (10_000, 100_000)
ROUNDS = 3
NOT_OBSERVED = "not_observed"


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


def multiple(state, expect, action, argument, status):
    """The peak memory of one checked call, over the state's size as JSON."""
    checked = obs.check("state", read=lambda: state, expect=expect)(action)
    size = len(json.dumps(state, default=list))
    with obs.agent("run"):
        tracemalloc.start()
        checked(argument)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert [verdict.status for verdict in obs.verdicts()] == ([status] if status else [])
    return peak / size


def measure_shapes(size):
    def rows(count=size):
        return [{"id": n, "title": f"ticket {n}"} for n in range(count)]

    def wrong(held, expect, asked):
        record = {"items": held, "version": 1}
        return multiple(record, expect, lambda items: record.update(version=2), asked, NOT_OBSERVED)

    def grown(expect):
        table, last = rows(), rows(size + 1)[-1]
        return multiple(table, expect, lambda row: table.append(row), last, "observed")

    words = {f"tag{n}" for n in range(size)}
    by_id = {row["id"]: row for row in rows()}

    def add(title):
        by_id[size] = {"id": size, "title": title}

    return {
        "`reflects`, a set of short words that differs": wrong(words, obs.reflects(), ["new"]),
        "The same, with an argument as large": wrong(words, obs.reflects(), {*words, "new"}),
        "`reflects`, a list argument as large": wrong(rows(), obs.reflects(), rows(size + 1)),
        "`has`, a whole list that differs": wrong(rows(), obs.has("items"), rows(size + 1)),
        "`reflects`, a mapping by id": multiple(by_id, obs.reflects(), add, "new", None),
        "A plain value": grown(rows(size + 1)),
        "A predicate with `before`": grown(lambda now, before: len(now) > len(before)),
    }


def main():
    small, large = map(measure, SIZES)
    print(f"| Check | {SIZES[0]:,} rows | {SIZES[1]:,} rows | Ratio | Memory |")
    print("|---|---:|---:|---:|---:|")
    for case in small:
        (short, less), (long, more) = small[case], large[case]
        memory = f"{less:.0f} and {more:.0f} times"
        print(f"| {case} | {short:.0f} ms | {long:.0f} ms | {long / short:.1f} | {memory} |")

    with tempfile.TemporaryDirectory() as folder:
        obs.configure("states", file=f"{folder}/trace.jsonl")
        small, large = map(measure_shapes, SIZES)
        obs.flush()
    print(f"\n| Shape | {SIZES[0]:,} items | {SIZES[1]:,} items |\n|---|---:|---:|")
    for case in small:
        print(f"| {case} | {small[case]:.0f} times | {large[case]:.0f} times |")


if __name__ == "__main__":
    main()
