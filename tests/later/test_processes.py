"""One process acts, and others finish its verdicts."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import forks, internals, jaeger
from tests.support.command import COMMAND, environment, run
from tests.support.stores import sqlite_only

ROOT = Path(__file__).parents[2]
SHOP = Path(__file__).with_name("shop.py")


class Shop:
    def __init__(self, url, bank):
        self.url, self.bank = url, bank
        self.variables = environment(SHOP_STORE=url, SHOP_BANK=str(bank))

    def pay(self, *invoices, code=0):
        done = forks.run(SHOP, *invoices, env=self.variables)
        assert (done.stderr, done.returncode) == ("", code)

    def recheck(self, *flags, workers=1):
        """The line of each verdict that the workers finish."""
        command = ["otel_agent_obs", "recheck", self.url, "--app", SHOP, *flags]
        ended = forks.run_together([command] * workers, self.variables)
        return [line for done in ended for line in done.stdout.splitlines()[:-1]]

    def watch(self):
        command = [*COMMAND, "recheck", self.url, "--app", SHOP, "--watch"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=self.variables, encoding="utf-8", **pipes)


@pytest.fixture
def shop(url, tmp_path):
    return Shop(url, tmp_path)


def test_four_workers_finish_each_verdict_of_an_ended_process_once(shop, payouts, store):
    invoices = [f"INV-{n}" for n in range(40)]
    shop.pay(*invoices)
    awaited = json.loads(run("approvals", shop.url, "--json").out)["awaited"]
    for invoice in invoices[:30]:
        (shop.bank / invoice).touch()
    payouts.pass_time(3601)
    lines = shop.recheck("--file", shop.bank / "later.jsonl", workers=4)
    assert sorted(line.split()[-1] for line in lines) == sorted(row["id"] for row in awaited)
    assert [line[0] for line in sorted(lines)] == ["✓"] * 30 + ["✗"] * 10
    assert [row.event for row in store.audit()].count("happened") == 30
    assert len(store.unsettled()) == 10
    assert (shop.bank / "later.jsonl").read_text().count("agent_obs.final") == 40


def test_the_checks_of_killed_processes_are_finished_at_their_deadline(shop, payouts, store):
    shop.pay("dies in the action", code=-signal.SIGKILL)
    shop.pay("no reconcile, dies in the action", code=-signal.SIGKILL)
    shop.pay("dies after the check", code=-signal.SIGKILL)
    shop.pay("at once, dies after the check", code=-signal.SIGKILL)
    calls = [call.id for call in store.unsettled()]
    assert payouts.after(3000) == []
    assert len(store.unsettled()) == 4
    payouts.pass_time(601)
    assert [line.split()[1] for line in shop.recheck()] == ["observed", "blocked", "observed"]
    assert [store.call(id).phase for id in calls] == ["happened", "running", "happened", "happened"]
    assert payouts.rows() == 0


@sqlite_only
def test_the_check_command_fails_until_a_watching_worker_has_observed_it(shop, tmp_path):
    first, later = tmp_path / "first.jsonl", tmp_path / "later.jsonl"
    with jaeger.running() as server:
        shop.variables |= {"SHOP_COLLECTOR": server.otlp_http, "SHOP_SPANS": str(first)}
        shop.pay("A")
        assert run("check", first).code == 1
        listing = run("approvals", shop.url).out
        assert "Awaited verdicts: 1" in listing
        assert "recheck may yet settle it" in listing

        shop.variables["SHOP_SPANS"] = str(later)
        with shop.watch() as worker:
            (shop.bank / "A").touch()
            assert worker.stdout.readline().startswith("✓ observed paid")
            worker.terminate()
            assert worker.communicate() == ("Finished: 1. Still awaited: 0.\n", "")
        spans = server.trace(listing.split()[-1], spans=4)["spans"]
    names = {span["spanID"]: span["operationName"] for span in spans}
    (observed,) = (span for span in spans if span["operationName"] == "✓ observed paid")
    assert names[observed["references"][0]["spanID"]] == "execute_tool pay"
    assert run("check", first, later).code == run("check", later, first).code == 0
    both = (later.read_text() + first.read_text()).splitlines()
    first.write_text("\n".join(reversed(both)))
    assert run("check", first).code == 0


@sqlite_only
def test_the_command_tells_of_what_it_cannot_do(payouts, url, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    payouts.check("theirs")(lambda invoice: None)("A")
    payouts.pass_time(2)
    internals.forget_defined_checks(monkeypatch)
    result = run("recheck", url, "--app", "json")
    assert (result.code, result.out) == (0, "Finished: 0. Still awaited: 1.\n")
    assert "'theirs'" in result.err
    assert "tracing is off" in result.err
    for arguments, cause in [
        ((url, "--app", "no_such_module"), "no_such_module does not load"),
        ((tmp_path / "typo.db", "--app", "json"), "no store at"),
    ]:
        result = run("recheck", *arguments)
        assert (result.code, cause in result.err) == (2, True)


def test_payouts_under_kills_and_retries_are_made_at_most_once(url):
    command = [sys.executable, ROOT / "benchmarks" / "payouts.py", "20", url]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for line in done.stdout.splitlines()[2:]:
        invoices, _, paid, twice, never, unsettled = map(int, line.split("|")[3:-1])
        assert (paid + never, twice, unsettled) == (invoices, 0, never)


def test_the_example_pays_once_and_leaves_only_the_payout_that_never_came(tmp_path):
    command = [sys.executable, ROOT / "examples" / "payouts.py", tmp_path]
    out = subprocess.check_output(command, text=True)
    assert "Payouts for INV-2: 1\nCalls left for a person: 1" in out
    assert "not_observed: The state of payout/INV-3" in out
