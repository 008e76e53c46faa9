"""Folders, .gz files and `--since`; and that reading in little memory changes no result."""

import gzip
import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

from otel_agent_obs._traces import packing, sources, tree_text
from otel_agent_obs._traces.figures import Tally
from otel_agent_obs._traces.packing import PackedTraces
from otel_agent_obs._traces.runs import runs_in
from tests.support import internals
from tests.support.command import environment, run, run_on
from tests.support.trace_files import AGENT, TOOL, lines, otlp, refund_run, span

RUN = refund_run()
TESTS = Path(__file__).parents[1]
RECORDED = sorted([*TESTS.glob("pins/*.jsonl"), *TESTS.glob("projection/foreign/*.jsonl")])


def test_a_folder_is_read_at_any_depth_with_its_rotated_and_packed_files(tmp_path):
    whole = run_on(tmp_path, RUN, "show").out
    folder = tmp_path / "traces"
    (folder / "old").mkdir(parents=True)
    (folder / "old" / "run.jsonl.2.gz").write_bytes(gzip.compress(lines(RUN[:2]).encode()))
    (folder / "run.jsonl.1").write_text(lines(RUN[2:4]), encoding="utf-8")
    (folder / "worker.JSON").write_text(lines(RUN[4:]), encoding="utf-8")
    for name, text in {"run.jsonl": "", "notes.txt": "no trace", "._run.jsonl": "\0"}.items():
        (folder / name).write_text(text)
    result = run("show", folder)
    assert (result.code, result.out) == (0, whole)
    assert "run.jsonl: it is empty" in result.err


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("notes.txt", b"", "has no .json, .jsonl, .ndjson or .gz file with spans"),
        ("bad.json", b"a,b", "bad.json: line 1 is not JSON"),
        ("plain.gz", lines(RUN).encode(), "plain.gz: it is not a whole gzip file"),
        ("cut.gz", gzip.compress(lines(RUN).encode(), mtime=1)[:-20], "not a whole gzip file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_folder_with_damage_or_without_traces_is_an_error(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    result = run("check", tmp_path)
    assert result.code == 2
    assert cause in result.err


def test_the_size_limit_holds_for_what_a_gz_file_unpacks_to(tmp_path, monkeypatch):
    internals.override(monkeypatch, trace_file_bytes=2**20)
    (tmp_path / "large.gz").write_bytes(gzip.compress(b" " * 2**21))
    assert "limit of 1 MiB" in run("show", tmp_path / "large.gz").err


CUT = lines(RUN[:3]) + lines(RUN)[:80] + "\n" + lines(RUN[3:])
LAYOUTS = {
    "lines": lines(RUN),
    "UTF-16": lines(RUN).encode("utf-16"),
    "pretty-printed": "\n\n".join(json.dumps(otlp([each]), indent=2) for each in RUN),
    "a list, a value to a line": "[\n" + ",\n".join(lines(RUN).splitlines()) + "\n]",
    "a cut line": CUT,
    "a damaged line": lines(RUN) + '{"resourceSpans": [],}\n' + lines(RUN),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("command", ["show", "check"])
def test_where_a_read_ends_changes_nothing(tmp_path, monkeypatch, layout, command):
    whole = run_on(tmp_path, LAYOUTS[layout], command)
    for size in 4, 1500:
        internals.override(monkeypatch, trace_chunk_bytes=size)
        assert run_on(tmp_path, LAYOUTS[layout], command) == whole


@pytest.mark.parametrize("path", RECORDED, ids=lambda path: path.name)
def test_what_is_left_behind_changes_no_tree_and_no_figure(path):
    def traces(keep):
        return PackedTraces(sources.read([str(path)], warn=print), keep).traces()

    def figures(keep):
        tally = Tally()
        for trace in traces(keep):
            for found in runs_in(trace):
                tally.add(found)
        return vars(tally.figures()) | {"bytes_per_run": None}

    assert [*map(tree_text, traces(packing.for_tree))] == [*map(tree_text, traces(lambda s: s))]
    assert figures(packing.for_figures) == figures(lambda span: span)


@pytest.mark.parametrize("command", ["show", "check", "stats", "report"])
def test_content_is_not_held_in_memory(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    content = TOOL | {"gen_ai.tool.call.result": json.dumps({"rows": "x" * 100_000})}
    path = tmp_path / "large.jsonl"
    traces = range(1, 300) if command == "report" else [1] * 299  # It holds one trace whole.
    path.write_text(
        lines([span(n, None, None, content, trace=trace) for n, trace in enumerate(traces, 1)])
    )
    tracemalloc.start()
    try:
        assert run(command, path).code == 0
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 3
    finally:
        tracemalloc.stop()


OUT_OF_MEMORY = """
import resource, sys
from importlib.metadata import distribution

main = distribution("otel-agent-obs").entry_points["otel-agent-obs"].load()
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**25, used + 2**25))
sys.exit(main(["check", sys.argv[1]]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_running_out_of_memory_exits_2(tmp_path):
    (tmp_path / "large.json").write_text("[" + "{}," * 2_000_000 + "{}]")
    command = [sys.executable, "-c", OUT_OF_MEMORY, tmp_path / "large.json"]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True)
    assert done.returncode == 2
    [message] = done.stderr.splitlines()
    assert "out of memory" in message


TWO_DAYS = [span(1, None, "old", AGENT), span(1, None, "new", AGENT, trace=2, start=86_400_000)]


@pytest.mark.parametrize(
    ("since", "traces"),
    [("2025-06-16", 1), ("2025-06-15T15:06:40", 2), ("2025-06-15T15:00-01:00", 1), ("9999w", 2)],
)
def test_since_leaves_out_the_traces_that_started_earlier(tmp_path, since, traces):
    out = run_on(tmp_path, TWO_DAYS, "stats", "--json", "--since", since).out
    assert json.loads(out)["traces"] == traces


def test_since_that_leaves_nothing_is_not_a_pass(tmp_path):
    result = run_on(tmp_path, TWO_DAYS, "check", "--since", "1h")
    assert result.code == 2
    assert "Give an earlier --since" in result.err
