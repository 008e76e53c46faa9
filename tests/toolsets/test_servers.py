"""Listing a server's tools, as `suggest` does."""

import sys

from tests.support import mcp_servers
from tests.support.command import run

ONLY_2026 = """
import json, sys
cached = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
tools = [{"name": "get_note", "inputSchema": {"type": "object"}}]
results = {
    "server/discover": {**cached, "supportedVersions": ["2026-07-28"], "capabilities": {}},
    "tools/list": {**cached, "tools": tools, "nextCursor": ""},
}
for request in map(json.loads, sys.stdin):
    result = results.get(request["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "No."}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


def test_a_server_that_wants_initialize_first_is_listed_past_an_empty_cursor():
    result = run("suggest", "--", *mcp_servers.mock())
    assert result.code == 0
    assert '"set_plan"' in result.out


def test_a_server_with_no_initialize_is_listed_though_its_cursor_never_ends():
    result = run("suggest", "--", sys.executable, "-c", ONLY_2026)
    assert result.code == 0
    assert result.out.count('"get_note"') == 1
