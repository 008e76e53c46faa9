"""What the proxy owes a Streamable HTTP server on behalf of a host that speaks stdio."""

import json

import pytest

from tests.support import mcp_servers, mock_server
from tests.support.mcp_hosts import Host, findings, proxy, text_in
from tests.support.mock_server import line


@pytest.fixture
def server():
    with mock_server.over_http() as server:
        yield server


def test_a_forgotten_session_is_renewed_once_and_ended_at_exit(server, tmp_path):
    with Host(proxy(tmp_path, "--url", f"{server.url}/json")) as host:
        host.greet().ask("ping")
        server.sessions.clear()
        server.mock.methods.clear()
        host.send(b"\n".join(line(id=id, method="ping") for id in "abc"))
        answers = [json.loads(host.hear()) for _ in "abc"]
        assert len(server.sessions) == 1
    assert sorted(answer["id"] for answer in answers if "result" in answer) == [*"abc"]
    assert len(host.heard) == 5
    assert server.mock.methods == ["initialize", "notifications/initialized", *["ping"] * 3]
    assert server.requests[-1][1]["mcp-protocol-version"] == "2025-11-25"
    assert not server.sessions


def test_a_renewal_that_fails_is_tried_again_by_the_next_request(server, tmp_path):
    with Host(proxy(tmp_path, "--url", f"{server.url}/events")) as host:
        host.greet().ask("ping")
        server.sessions.clear()
        server.replies.append((503,))
        assert "HTTP 503" in host.ask("ping")["error"]["message"]
        assert "result" in host.ask("ping")


def test_each_request_gets_one_answer_whatever_the_server_replies(server, tmp_path):
    refusal = line(id=None, error={"code": -32001, "message": "Slow down."})
    replies = [
        ((429, refusal), "Slow down."),
        ((200, refusal), "Slow down."),
        ((401, b'{"error": {"message": "A gateway says no."}}'), "HTTP 401"),
        ((502, b"<html>\nBad gateway</html>", "text/html"), "HTTP 502"),
        ((202,), "sent no answer"),
        ((200, b'{"jsonrpc": "2.0", "id": 7, "result": {"con'), "sent no answer"),
        ((200, b": only a comment\n\n", "text/event-stream"), "sent no answer"),
    ]
    with Host(proxy(tmp_path, "--url", f"{server.url}/json?key=secret")) as host:
        host.greet().ask("ping")
        for reply, reason in replies:
            server.replies.append(reply)
            assert reason in host.call("any")["error"]["message"]
        server.replies.append((200, b'{\r\n  "id": "pretty",\r\n  "result": {}\r\n}\r\n'))
        host.send(line(id="pretty", method="ping"))
        assert json.loads(host.hear()) == {"id": "pretty", "result": {}}
        server.shutdown()
        server.server_close()
        assert "ConnectError" in host.ask("ping")["error"]["message"]
    assert len(host.heard) == len(replies) + 4
    assert b"secret" not in b"".join(host.heard)


DELETION = """
plan = obs.read_tool("get_plan", absent=lambda error: "404" in str(error))
checks = obs.ToolChecks({"set_plan": obs.check("plan", read=plan, expect=None)})
"""


def test_a_gateways_404_does_not_show_that_a_thing_is_gone(server, tmp_path):
    def answers(heard):
        if b'"set_plan"' in heard:
            server.replies.append((404,))
        return mock_server.Mock.answers(server.mock, heard)

    server.mock.answers = answers
    server.has_sessions = False
    with Host(proxy(tmp_path, "--url", f"{server.url}/json", checks=DELETION)) as host:
        assert text_in(host.greet().call("set_plan", plan="kept")) == "Done."
    assert findings(tmp_path) == ["? needs_evidence plan"]


def test_a_stream_that_ends_before_its_answer_is_resumed(server, tmp_path):
    with Host(proxy(tmp_path, "--url", f"{server.url}/resumed")) as host:
        assert text_in(host.greet().call("set_plan", plan="pro")) == "Done."
    assert server.mock.methods.count("tools/call") == 1


def test_a_redirect_is_followed_only_within_the_server(server, tmp_path):
    server.redirects["/mcp"] = "/json"
    command = proxy(tmp_path, "--url", f"{server.url}/mcp", "--header", "X-Key: k")
    with mock_server.over_http() as other, Host(command) as host:
        assert "result" in host.greet().ask("ping")
        assert server.requests[-1][1]["x-key"] == "k"
        server.redirects["/mcp"] = f"{other.url}/json"
        assert "redirects elsewhere" in host.ask("ping")["error"]["message"]
    assert not other.requests


def test_a_request_about_a_task_names_it_in_a_header(server, tmp_path):
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}
    with Host(proxy(tmp_path, "--url", f"{server.url}/json")) as host:
        for id, method in enumerate(["tasks/get", "tasks/update", "tasks/cancel"], start=1):
            server.replies.append((200, line(id=id, result={})))
            host.ask(method, taskId="T", _meta=meta)
            headers = server.requests[-1][1]
            assert (headers["mcp-method"], headers["mcp-name"]) == (method, "T")


RESEARCH = """
readings = iter(["none", "one"])
check = obs.check("reports", read=lambda: next(readings), expect="one")
checks = obs.ToolChecks({"simulate-research-query": check})
"""


def test_the_reference_server_speaks_unasked_and_runs_a_checked_task(tmp_path):
    with (
        mcp_servers.everything_over_http() as url,
        Host(proxy(tmp_path, "--url", url, checks=RESEARCH)) as host,
    ):
        host.greet(roots={})
        while b"roots/list" not in (heard := host.hear()):
            pass
        host.send(line(id=json.loads(heard)["id"], result={"roots": []}))

        call = {"name": "simulate-research-query", "arguments": {"topic": "tea"}, "task": {}}
        task = host.ask("tools/call", **call)["result"]["task"]
        assert "Report: tea" in text_in(host.ask("tasks/result", taskId=task["taskId"]))
    assert findings(tmp_path) == ["✓ observed reports"]
