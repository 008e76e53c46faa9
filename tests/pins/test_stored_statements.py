"""Trace files with row counts and open claims open whole. They are never rewritten."""

import json
from pathlib import Path

import pytest

import otel_agent_obs as obs
from tests.support.command import run
from tests.support.sql_agent import make_sql_agent

NOTES = ["read-only", "(2 rows)", "no_rows_matched", "too_many_rows", "claim pay", "pending"]


def assert_read_whole(path):
    figures = json.loads(run("stats", "--json", path).out)
    assert [figures[key] for key in ("spans", "writes", "observed_share")] == [13, 4, 0.25]
    assert list(figures["write_results"].values()) == [1, 2, 1, 0, 0, 0]
    tree = run("show", path).out
    assert [note for note in NOTES if note not in tree] == []


@pytest.mark.parametrize("detail", ["summary", "transparent"])
def test_every_kind_of_span_is_read(detail, tmp_path):
    stored = Path(__file__).with_name(f"trace_3_{detail}.jsonl")
    assert_read_whole(stored)
    assert run("report", stored, "-o", tmp_path / "report.html").code == 0
    page = (tmp_path / "report.html").read_text("utf-8")
    assert ("DELETE FROM orders" in page) == (detail == "transparent")


def test_the_library_still_writes_what_is_read_so(tmp_path):
    obs.configure("shop", file=tmp_path / "run.jsonl")
    make_sql_agent(tmp_path)
    assert obs.shutdown(30)
    assert_read_whole(tmp_path / "run.jsonl")
