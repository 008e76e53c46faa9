"""`http_check` on two real REST servers: right writes, and the same writes with faults."""

import pytest

from tests.support import rest_servers, rest_workload

SERVERS = {
    "gitea": (rest_servers.gitea, rest_workload.on_gitea),
    "json-server": (rest_servers.json_server, rest_workload.on_json_server),
}


@pytest.fixture(scope="module", params=SERVERS)
def trials(request):
    server, workload = SERVERS[request.param]
    with server() as client:
        return list(rest_workload.trials(client, workload(client)))


def test_no_faulty_write_is_observed(trials):
    assert [trial for trial in trials if trial.fault and trial.result == "observed"] == []


def test_no_right_write_raises_an_alarm(trials):
    assert [trial for trial in trials if not trial.fault and trial.result == "alarm"] == []


def test_most_right_writes_are_observed(trials):
    right = rest_workload.tally(trials)["right"]
    assert right["observed"] / right.total() >= 0.6


@pytest.mark.parametrize("fault", ["dropped", "altered"])
def test_most_faults_are_caught(trials, fault):
    faulty = rest_workload.tally(trials)[fault]
    assert faulty["alarm"] / faulty.total() >= 0.8
