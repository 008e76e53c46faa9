"""Real processes, killed with SIGKILL or made to race."""

import signal
from pathlib import Path

import pytest

import otel_agent_obs as obs
from tests.support import forks
from tests.support.stores import sqlite_only

WORKER = Path(__file__).with_name("worker.py")


@pytest.fixture
def work(url, tmp_path):
    def run(job, *place, code=0):
        done = forks.run(WORKER, job, url, tmp_path, *place)
        assert done.returncode == code, done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture
def lines(tmp_path):
    return lambda name: (tmp_path / name).read_text().split() if (tmp_path / name).exists() else []


@pytest.mark.parametrize(
    ("place", "events", "effects"),
    [
        ("transformer", [], 0),
        ("guard", [], 0),
        ("approval", ["waiting"], 0),
        ("auditor allowed", ["waiting", "approved"], 0),
        ("claiming", ["waiting", "approved"], 0),
        ("before the effect", ["waiting", "approved", "running"], 0),
        ("after the effect", ["waiting", "approved", "running"], 1),
        ("recording the end", ["waiting", "approved", "running"], 1),
        ("auditor returned", ["waiting", "approved", "running", "returned"], 1),
    ],
)
def test_after_a_kill_the_store_says_where_the_call_stood(
    work, lines, store, place, events, effects
):
    work("call", place, code=-signal.SIGKILL)
    assert len(lines("effects")) == effects
    rows, delivered = store.audit(), []
    assert [row.event for row in rows] == events
    store.deliver(delivered.append)
    assert delivered == rows
    if rows:
        assert store.call(rows[0].call_id).phase == events[-1]
    in_doubt = events[-1:] == ["running"]
    assert len(store.unsettled()) == in_doubt

    if in_doubt or place == "claiming":
        assert ("crashed before it could report" in work("call")) == in_doubt
        assert len(lines("effects")) == effects + (not in_doubt)


def test_a_kill_during_delivery_loses_no_row(work, lines, store):
    work("call")
    work("deliver", "running", code=-signal.SIGKILL)
    assert len(lines("delivered")) == 3
    work("deliver")
    assert set(lines("delivered")) == {str(row.id) for row in store.audit()}
    assert store.deliver(print) == 0


@pytest.mark.parametrize(
    ("place", "visits", "rows"), [("after query 1", 1, 1), ("inside query 2", 2, 1)]
)
def test_a_killed_machine_continues_from_its_checkpoint(work, store, place, visits, rows):
    work("machine", place, code=-signal.SIGKILL)
    machine = obs.StateMachine(
        "incident", {"gather": ["query"], "query": ["report"]}, "gather", store=store, key="run 1"
    )
    assert (machine.state, machine.visits) == ("query", {"gather": 1, "query": visits})
    assert machine.data == {"alerts": ["disk"], "rows": rows}
    assert machine.next == (("query", "report") if "inside" in place else ("report",))


@pytest.mark.parametrize(
    ("prize", "refusal"), [("call", "no_blind_retry"), ("approval", "approval")]
)
def test_of_eight_racing_processes_exactly_one_runs(work, lines, store, prize, refusal):
    work("race", prize)
    assert lines("effects") == ["A1"]
    assert lines("refusals") == [refusal] * 7
    assert [row.event for row in store.audit()].count("running") == 1


def test_eight_processes_make_one_store_and_one_request_for_approval(work, url):
    assert "was not run" not in work("first_use")
    store = obs.Store(url)
    assert len(store.pending()) == 1
    assert [row.event for row in store.audit()] == ["pending"] * 8


def test_a_store_opened_before_a_fork_serves_both_sides(work, url):
    work("outlive_parent")
    assert [row.event for row in obs.Store(url).audit()] == ["running", "returned"] * 4


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_when_the_file_cannot_grow_no_effect_lacks_its_audit_row(work, lines, url):
    assert "was not run. The audit store raised StoreUnavailable" in work("fill_disk", code=1)
    claims = [row for row in obs.Store(url).audit() if row.event == "running"]
    assert 0 < len(lines("effects")) == len(claims)


@sqlite_only
def test_an_ending_that_is_owed_is_recorded_before_the_process_exits(work, store):
    assert "It will be tried again" in work("end_while_locked")
    assert [row.event for row in store.audit()] == ["running", "returned"]
