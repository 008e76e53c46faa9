"""A read that hangs holds up no other check, and does not keep a worker from stopping."""

import sqlite3
import subprocess
import sys
import threading

import pytest

import otel_agent_obs as obs
from tests.support.stores import eventually, sql, sqlite_only

pytestmark = sqlite_only


def make_due(url):
    sql(url, "UPDATE agent_obs_awaited SET due_at = started_at")


def test_a_hung_read_is_given_up_and_stays_awaited(store, url, caplog):
    paid, release = set(), threading.Event()

    def read(invoice):
        if invoice == "stuck" and paid:
            release.wait()
        return invoice in paid

    @obs.check("paid", read=read, expect=True, within=3600, store=store, read_timeout=2)
    def pay(invoice): ...

    pay("stuck"), pay("sound")
    paid.update(["stuck", "sound"])
    make_due(url)
    try:
        assert [verdict.target for verdict in obs.recheck(store)] == ["paid/sound"]
    finally:
        release.set()
    assert "could not read or judge its state: TimeoutError" in caplog.text
    make_due(url)
    assert [verdict.target for verdict in obs.recheck(store)] == ["paid/stuck"]


def test_a_read_on_the_callers_own_sqlite_connection_still_works(store, url):
    db = sqlite3.connect(":memory:")
    db.execute("CREATE TABLE payouts (id)")
    check = obs.check(
        "paid",
        read=lambda: db.execute("SELECT id FROM payouts"),
        expect=obs.adds("id"),
        within=3600,
        store=store,
    )
    check(lambda id: None)(7)
    db.execute("INSERT INTO payouts VALUES (7)")
    make_due(url)
    assert [verdict.status for verdict in obs.recheck(store)] == ["observed"]
    db.close()


BILLING = """
import asyncio, os, pathlib, time
import otel_agent_obs as obs

{kind} read():
    if os.path.exists("hangs"):
        pathlib.Path("reading").touch()
        {hang}
    return False

@obs.check("paid", read=read, expect=True, within=3600, read_timeout=3600, store=obs.Store({url!r}))
{kind} pay(): ...

if __name__ == "__main__":
    {call}
"""


@pytest.mark.parametrize(
    ("kind", "hang", "call"),
    [
        ("def", "time.sleep(3600)", "pay()"),
        ("async def", "await asyncio.sleep(3600)", "asyncio.run(pay())"),
    ],
)
def test_sigterm_ends_a_worker_in_the_middle_of_a_read(url, tmp_path, kind, hang, call):
    (tmp_path / "billing.py").write_text(BILLING.format(url=url, kind=kind, hang=hang, call=call))
    subprocess.run([sys.executable, "billing.py"], cwd=tmp_path, check=True)
    (tmp_path / "hangs").touch()
    command = [
        sys.executable,
        "-m",
        "otel_agent_obs",
        "recheck",
        url,
        "--app",
        "billing.py",
        "--watch",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as worker:
        try:
            eventually((tmp_path / "reading").exists)
            worker.terminate()
            assert worker.communicate(timeout=60)[0].strip() == "Finished: 0. Still awaited: 1."
        finally:
            worker.kill()
