"""What `sql_check` costs on a small and a large table, and how often it is right.

    python benchmarks/sql.py [POSTGRES_URL]

With a URL it measures PostgreSQL too, in a schema that it makes and removes.
"""

import contextlib
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from tests.support import stores
from tests.support.sql_tools import SqlTool
from tests.support.sql_workload import FAULTS, Workload

FILL = """
INSERT INTO {table}
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
SELECT i, 'customer ' || i, 0 FROM n
"""
CASES = [
    ("UPDATE by key", "UPDATE keyed SET qty = qty + 1 WHERE id = 500", 200),
    ("SELECT by key", "SELECT count(*) FROM keyed WHERE id = 500", 200),
    ("INSERT, no key", "INSERT INTO keyless VALUES (2000000, 'new', 1)", 5),
    ("UPDATE of 100 rows, no key", "UPDATE keyless SET qty = qty + 1 WHERE id <= 100", 5),
]


def added_milliseconds(tool, statement, repeats, clock):
    """The median time of a checked call, less that of the tool's own work."""
    added = []

    def act():
        started = clock()
        tool.run(statement)
        added.append(started - clock())

    for _ in range(repeats):
        started = clock()
        outcome = tool(statement, runs=act)
        added[-1] += clock() - started
        assert outcome.status in ("observed", "read-only"), outcome
    return statistics.median(added) * 1000


def cost(tool):
    for rows in 1000, 1_000_000:
        for table, key in ("keyed", "PRIMARY KEY"), ("keyless", ""):
            tool.run(f"DROP TABLE IF EXISTS {table}")
            tool.run(f"CREATE TABLE {table} (id integer {key}, customer text, qty integer)")
            tool.run(FILL.format(table=table, rows=rows))
            tool.run(f"ANALYZE {table}")
        for name, statement, repeats in CASES:
            wall, cpu = (
                added_milliseconds(tool, statement, repeats, clock)
                for clock in (time.perf_counter, time.process_time)
            )
            print(f"  {name}, {rows:,} rows: {wall:.1f} ms ({cpu:.1f} ms of this process's CPU)")


def accuracy(tool):
    workload = Workload(tool, seed=2)
    workload.run(tables=100, statements=10)
    for trial in "right", *FAULTS:
        found = "observed" if trial == "right" else "caught"
        print(f"  {trial}: {workload.share(trial):.1%} of {workload.counts[trial]} {found}")
    print(f"  false ✓ and false alarms: {len(workload.problems)}", *workload.problems, sep="\n")


if __name__ == "__main__":
    if sys.argv[1:]:
        os.environ[stores.VARIABLE] = sys.argv[1]
    for kind in stores.KINDS if sys.argv[1:] else ["sqlite"]:
        print(kind)
        with (
            tempfile.TemporaryDirectory() as folder,
            stores.fresh_url(kind, Path(folder)) as url,
            contextlib.closing(SqlTool(url)) as tool,
        ):
            cost(tool)
            accuracy(tool)
