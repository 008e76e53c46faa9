"""The server lives as long as the proxy does, and no longer."""

import json
import os
import signal
import subprocess

import psutil
import pytest

from tests.support import mcp_servers
from tests.support.command import environment
from tests.support.mcp_hosts import HELLO, Host, findings, proxy, text_in
from tests.support.mock_server import line
from tests.support.stores import eventually

CHECKS = """
check = obs.check("plan", read=obs.read_tool("get_plan"), expect=obs.has(plan="pro"))
checks = obs.ToolChecks({"hang": check})
"""


def behind_a_launcher(trap=":"):
    """The server is a grandchild, as under `npx`."""
    return ["--", "sh", "-c", f'{trap}; "$@"; exit', "sh", *mcp_servers.mock()]


def has_ended(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def hang(host):
    """Leave the server deaf to the end of its input, in the middle of a call. Gives its pid."""
    pid = text_in(host.greet().call("get_pid"))
    host.send(line(id="open", method="tools/call", params={"name": "hang"}))
    host.hear()
    return pid


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGINT", "the end of input"])
def test_an_open_call_gets_its_verdict_and_its_answer_and_the_server_ends(name, tmp_path):
    with Host(proxy(tmp_path, *behind_a_launcher(), checks=CHECKS)) as host:
        pid = hang(host)
        if name.startswith("SIG"):
            os.killpg(host.process.pid, signal.Signals[name])
            host.process.wait(60)
    assert host.process.returncode == 0
    eventually(lambda: has_ended(pid))
    assert findings(tmp_path) == ["⊘ blocked plan"]
    answers = [each for each in map(json.loads, host.heard) if each.get("id") == "open"]
    assert [answer["error"]["code"] for answer in answers] == [-32000]


@pytest.mark.parametrize(
    ("kill", "number"),
    [(os.killpg, signal.SIGKILL), (os.kill, signal.SIGKILL), (os.kill, signal.SIGTERM)],
)
def test_a_server_that_ignores_sigterm_ends_however_the_proxy_is_killed(kill, number, tmp_path):
    with Host(proxy(tmp_path, *behind_a_launcher("trap '' TERM"))) as host:
        pid = hang(host)
        kill(host.process.pid, number)
        eventually(lambda: has_ended(pid))


def test_a_signal_ends_the_proxy_while_its_host_reads_nothing(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = proxy(tmp_path, "--", *mcp_servers.mock())
    with subprocess.Popen(command, env=environment(), **pipes) as process:
        params = HELLO | {"say": ["much " * 500_000]}
        process.stdin.write(line(id=1, method="initialize", params=params) + b"\n")
        process.stdin.flush()
        process.stdout.read(1)
        process.terminate()
        assert process.wait(60) == 0


def test_the_server_starts_once_and_hears_the_host_first(tmp_path):
    server = ["--", "sh", "-c", f'echo started >> {tmp_path}/log; exec "$@"', "sh"]
    with Host(proxy(tmp_path, *server, *mcp_servers.mock(), checks=CHECKS)) as host:
        eventually((tmp_path / "log").exists)
        assert text_in(host.greet().call("get_methods")).split()[:2] == [
            "initialize",
            "notifications/initialized",
        ]
    assert (tmp_path / "log").read_text() == "started\n"


def test_a_server_that_dies_leaves_no_request_unanswered_though_its_child_lives(tmp_path):
    server = ["--", "sh", "-c", 'sleep 120 & exec "$@"', "sh", *mcp_servers.mock()]
    with Host(proxy(tmp_path, *server)) as host:
        host.greet()
        dying = line(id="a", method="tools/call", params={"name": "die"})
        host.send(dying + b"\n" + line(id="b", method="ping"))
        assert host.process.wait(60) == 1
    errors = [(each["id"], each["error"]["code"]) for each in map(json.loads, host.heard[1:])]
    assert errors == [("a", -32000), ("b", -32000)]
    assert host.errors.endswith("has closed the connection\n")


def test_a_command_that_cannot_be_started_is_an_error(tmp_path):
    with Host(proxy(tmp_path, "--", tmp_path / "absent")) as host:
        assert host.process.wait(60) == 2
    assert "Could not start" in host.errors
