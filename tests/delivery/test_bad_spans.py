"""A span that always fails holds up no other, and an outage is never taken for such a span."""

import random
import time

import pytest

import otel_agent_obs as obs
from tests.support import hosts, internals
from tests.support.hosts import names
from tests.support.receivers import HttpReceiver, Reply


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    internals.shorten_export_retries(monkeypatch)


def run(*tools):
    with obs.agent("run"):
        for tool in tools:
            with obs.tool(tool):
                pass


def fine(count):
    return [f"fine{number}" for number in range(count)]


@pytest.mark.parametrize("status", [0, 403, 500, 503])
def test_the_rest_arrive_and_the_bad_span_is_given_up(collector, status, caplog):
    collector.rejects, collector.rejects_with = b"poison", status
    obs.configure("s")
    run("poison", *fine(20))
    assert [obs.flush(30), obs.flush(30)] == [False, True]
    assert sorted(collector.names) == sorted([*names("fine", 20), "invoke_agent run"])
    assert "1 because they were refused" in caplog.messages[-1]


def test_a_bad_span_with_no_company_is_kept_until_others_show_it_up(collector):
    collector.rejects, collector.rejects_with = b"poison", 500
    obs.configure("s")
    with obs.tool("poison"):
        pass
    collector.wait_for(attempts=20)
    for count in range(1, 6):
        run()
        collector.wait_for(spans=count)
        time.sleep(0.03)
    assert [obs.flush(30), obs.flush(30)] == [False, True]


def test_a_long_run_of_bad_spans_holds_up_no_other(collector):
    collector.rejects, collector.rejects_with = b"poison", 500
    obs.configure("s")
    run(*["poison"] * 40, *fine(24))
    collector.wait_for(spans=25)
    assert not obs.shutdown(0)


@pytest.mark.parametrize("status", [0, 403, 500])
def test_a_long_outage_loses_nothing_even_if_one_request_slips_through(collector, status):
    down = [Reply(status)] * 40
    collector.replies.extend([*down, None, *down])
    obs.configure("s")
    run(*fine(20))
    assert obs.flush(30)
    assert sorted(collector.names) == sorted([*names("fine", 20), "invoke_agent run"])


@pytest.mark.parametrize("share", [0.3, 0.5, 0.8])
def test_a_destination_that_fails_at_random_loses_nothing(share):
    class Erratic(HttpReceiver):
        def _receive(self, body, headers):
            return Reply(500) if chance.random() < share else super()._receive(body, headers)

    chance = random.Random(1)
    with Erratic() as receiver:
        obs.configure("s", endpoint=receiver.endpoint)
        for _ in range(15):
            run(*fine(3))
            obs.flush(0.02)
        assert obs.shutdown(60)
    assert len(receiver.spans) == 60


def test_a_script_that_exits_at_once_loses_only_the_bad_span(tmp_path):
    code = "obs.configure('s')\nwith obs.tool('poison'): spans('a', 7)"
    with HttpReceiver(rejects=b"poison") as receiver:
        receiver.rejects_with = 500
        hosts.run(tmp_path, code, receiver.env)
    assert sorted(receiver.names) == names("a", 7)
