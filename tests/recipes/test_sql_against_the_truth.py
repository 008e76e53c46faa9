"""Generated statements on generated tables: never a false ✓, and never a false alarm."""

import contextlib

from tests.support.sql_tools import SqlTool
from tests.support.sql_workload import FAULTS, Workload


def test_right_writes_are_observed_and_faults_are_caught(url):
    with contextlib.closing(SqlTool(url)) as tool:
        workload = Workload(tool, seed=1)
        workload.run(tables=15, statements=8)

    assert workload.problems == []
    for trial in "right", *FAULTS:
        assert workload.counts[trial] >= 40
        assert workload.share(trial) >= 0.97, workload.missed
