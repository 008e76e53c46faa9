"""Reading a trace from a real Jaeger."""

import json
from urllib.request import Request, urlopen

import pytest

from tests.support import jaeger
from tests.support.command import run, run_on
from tests.support.trace_files import otlp, refund_run

TRACE_ID = "abc".zfill(32)


@pytest.fixture(scope="module")
def server():
    with jaeger.running() as server:
        body = json.dumps(otlp(refund_run())).encode()
        headers = {"Content-Type": "application/json"}
        urlopen(Request(f"{server.otlp_http}/v1/traces", body, headers)).close()
        server.trace(TRACE_ID, spans=len(refund_run()))
        yield server


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("", ["--trace-id", TRACE_ID]),
        ("/", ["--trace-id", "abc"]),
        (f"/trace/{TRACE_ID}?uiFind=refund", []),
        (f"/api/traces/{TRACE_ID}", []),
    ],
)
def test_a_url_gives_the_tree_that_the_file_gives(server, tmp_path, path, options):
    assert run("show", server.query + path, *options) == run_on(tmp_path, refund_run(), "show")


def test_the_json_that_jaeger_downloads_gives_the_same_tree(server, tmp_path):
    downloaded = {"data": [server.trace(TRACE_ID)]}
    assert run_on(tmp_path, downloaded, "show") == run_on(tmp_path, refund_run(), "show")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--trace-id", "def"], f"no trace {'def'.zfill(32)} there"),
        (["--trace-id", "latest"], "is not a trace id"),
        ([], "add --trace-id"),
    ],
)
def test_a_trace_that_cannot_be_fetched_is_never_a_pass(server, options, cause):
    result = run("check", server.query, *options)
    assert result.code == 2
    assert cause in result.err


def test_a_jaeger_that_has_stopped_is_named():
    with jaeger.running() as stopped:
        pass
    result = run("check", stopped.query, "--trace-id", TRACE_ID)
    assert result.code == 2
    assert f"{stopped.query}: Jaeger cannot be reached" in result.err


def test_a_password_in_the_url_is_refused_and_not_echoed(server):
    result = run("show", server.query.replace("//", "//me:hunter2@"), "--trace-id", TRACE_ID)
    assert result.code == 2
    assert "hunter2" not in result.err
