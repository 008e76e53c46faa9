"""Trace files with findings, later verdicts and claims open whole. They are never rewritten."""

import json
from pathlib import Path

import pytest

import otel_agent_obs as obs
from tests.support.command import run
from tests.support.whole_agent import make_whole_agent

DETAILS = ["summary", "transparent"]
IN_BOTH = [
    "read-only",
    "(not compared: note)",
    "(said no, and changed nothing)",
    "awaiting_evidence  (superseded)",
    "(read again later)",
    "(not final)",
]
CONTENT = [
    '(plan: expected "pro", read "basic")',
    "(also changed: seats 1 → 5)",
    'claim_without_call  ("I have refunded your order.")',
]


def stored(detail):
    """The run of tests/support/whole_agent.py, as `configure(file=)` wrote it."""
    return Path(__file__).with_name(f"trace_2_{detail}.jsonl")


def assert_read_whole(path, detail):
    figures = json.loads(run("stats", "--json", path).out)
    assert list(figures["verdicts"].values()) == [1, 1, 4, 0]
    assert figures["findings"] == {"declined": 1, "changed": 1}
    assert figures["failures_by_check"]["account"]["mismatched_fields"] == {"plan": 1}
    assert [figures[key] for key in ("spans", "awaited_verdicts", "checked_share")] == [17, 1, 1]

    tree = run("show", path).out
    assert [note for note in IN_BOTH if note not in tree] == []
    assert [note for note in CONTENT if note in tree] == (CONTENT if detail != "summary" else [])

    listed, _, summary = run("check", "--fail-on-unchecked", path).out.rstrip().split("\n\n")
    heading, *failures = listed.splitlines()
    assert heading.endswith("conversation c-2")
    assert len(failures) == 5
    assert summary.endswith("1 of 6 verdicts observed · 1 awaited · 1 declined · 1 changed")


@pytest.mark.parametrize("detail", DETAILS)
def test_every_kind_of_span_is_read(detail):
    assert_read_whole(stored(detail), detail)


@pytest.mark.parametrize("detail", DETAILS)
def test_its_content_reaches_the_report(detail, tmp_path):
    assert run("report", stored(detail), "-o", tmp_path / "report.html").code == 0
    page = (tmp_path / "report.html").read_text("utf-8")
    assert ("I have refunded your order" in page) == (detail == "transparent")


def test_the_library_still_writes_what_is_read_so(tmp_path):
    obs.configure("shop", file=tmp_path / "run.jsonl", detail="transparent")
    make_whole_agent(tmp_path)
    assert obs.shutdown(30)
    assert_read_whole(tmp_path / "run.jsonl", "transparent")
