"""The proxy as a process of its own, between a real MCP client and a real server."""

import asyncio
import json
import socket
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp_types import ElicitResult

import otel_agent_obs as obs
from tests.support import mcp_servers
from tests.support.command import COMMAND, environment, run, spawn

ROOT = Path(__file__).parents[2]
SHOP = [sys.executable, str(ROOT / "tests/support/shop_server.py")]
TRACE, CALLER = "ab" * 16, "cd" * 8

CHECKS = """
import os, pathlib
import otel_agent_obs as obs

print("Noise from Python.")
os.system("echo Noise from a child.")

check = obs.check(
    "order",
    read=obs.read_tool("get_order", "order"),
    expect=obs.has(status="refunded"),
    declined=lambda result: result.is_error,
)
store = obs.Store(pathlib.Path(__file__).with_name("gate.db"))
checks = obs.ToolChecks(
    {"refund": check, "confirm_refund": check},
    gate=obs.Gate(guards=[obs.no_blind_retry], store=store),
    read_only=["get_*"],
    tell=True,
)
"""


def proxy(folder, *server, checks=None):
    if checks is None:
        (folder / "shop_checks.py").write_text(CHECKS)
        checks = f"{folder / 'shop_checks.py'}:checks"
    return [*COMMAND, "proxy", checks, "--file", str(folder / "traces.jsonl"), *map(str, server)]


def client(command, **options):
    server = StdioServerParameters(command=command[0], args=command[1:], env=environment())
    return Client(server, **options)


def spans(folder):
    lines = (folder / "traces.jsonl").read_text("utf-8").splitlines()
    resources = [r for line in lines for r in json.loads(line)["resourceSpans"]]
    return [span for r in resources for scope in r["scopeSpans"] for span in scope["spans"]]


def findings(folder):
    names = [span["name"] for span in spans(folder)]
    return [name for name in names if not name.startswith("execute_tool")]


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def http_shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orders")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([*SHOP, folder, str(port)], env=environment()) as server:
        try:
            until(is_up)
            yield folder, f"http://127.0.0.1:{port}/mcp"
        finally:
            server.kill()


async def traced(message, call_next):
    return await call_next(message.with_meta({"traceparent": f"00-{TRACE}-{CALLER}-01"}))


async def agree(context, params):
    return ElicitResult(action="accept", content={"sure": True})


@pytest.mark.parametrize(
    ("transport", "mode"), [("stdio", "auto"), ("http", "auto"), ("http", "legacy")]
)
def test_a_whole_session(transport, mode, tmp_path, request):
    if transport == "http":
        orders, url = request.getfixturevalue("http_shop")
        command = proxy(tmp_path, "--url", url)
    else:
        orders, command = tmp_path, proxy(tmp_path, "--", *SHOP, tmp_path)

    async def session(host):
        progress, began = [], asyncio.Event()

        async def note(done, total, message):
            progress.append((done, total))
            began.set()

        def refund(kind):
            return host.call_tool("refund", {"order": f"{kind}-{mode}"}, progress_callback=note)

        assert len((await host.list_tools()).tools) == 4
        assert (await host.read_resource("shop://policy")).contents[0].text == "Thirty days. ✓"
        prompt = await host.get_prompt("apology", {"name": "Ada"})
        assert prompt.messages[0].content.text == "Apologise to Ada."

        # The client holds each structured result against the tool's schema.
        assert len((await refund("clean")).content) == 1
        told = await refund("dropped")
        assert told.structured_content == {"status": "refunded"}
        assert 'expected "refunded", read "paid"' in told.content[1].text
        refused = await refund("dropped")
        assert refused.is_error
        assert refused.content[0].text.startswith("refund was not run.")
        assert "frozen" in (await refund("frozen")).content[0].text
        assert progress == [(1, 2), (1, 2)]

        confirmed = await host.call_tool("confirm_refund", {"order": f"asked-{mode}"})
        assert [block.text for block in confirmed.content] == ["Refunded."]

        began.clear()
        slow = asyncio.create_task(refund("slow"))
        await began.wait()
        slow.cancel()
        await asyncio.to_thread(until, (orders / f"slow-{mode}.cancelled").exists)
        assert (await refund("slow")).is_error

        return (await host.call_tool("get_meta")).content[0].text

    async def run():
        async with client(
            command, mode=mode, elicitation_callback=agree, middleware=[traced]
        ) as host:
            return await session(host)

    seen_by_server = asyncio.run(run())
    (joined,) = [span for span in spans(tmp_path) if span["name"] == "execute_tool get_meta"]
    assert (joined["traceId"], joined["parentSpanId"]) == (TRACE, CALLER)
    assert seen_by_server.startswith(f"00-{TRACE}-{joined['spanId']}-")
    assert sorted(findings(tmp_path)) == sorted(
        [
            *["✓ observed order"] * 2,
            *["denied refund"] * 2,
            "? needs_evidence order",
            "declined order",
            "⊘ blocked order",
        ]
    )


def test_a_server_that_dies_leaves_the_call_blocked_and_unsettled(tmp_path):
    def call(id, order):
        params = {"name": "refund", "arguments": {"order": order}}
        return {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}

    host = {"name": "test", "version": "1"}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": host}
    messages = [
        {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello},
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        [call(2, "in-a-batch")],
        {"jsonrpc": "2.0", "id": 3, "method": "tools/call", "params": {"arguments": "{}"}},
        call(4, "fatal"),
    ]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = proxy(tmp_path, "--", *SHOP, tmp_path)
    with subprocess.Popen(command, env=environment(), text=True, **pipes) as process:
        print(*map(json.dumps, messages), sep="\n", file=process.stdin, flush=True)
        replies = {reply["id"]: reply for reply in map(json.loads, process.stdout)}
        complaints = process.stderr.read()
    assert process.returncode == 1
    assert complaints.splitlines()[:2] == ["Noise from Python.", "Noise from a child."]
    assert complaints.endswith("has closed the connection\n")
    assert [replies[id]["error"]["code"] for id in (None, 3, 4)] == [-32600, -32602, -32000]
    assert not (tmp_path / "in-a-batch").exists()
    assert findings(tmp_path) == ["⊘ blocked order"]

    # The gate's store is all that a restarted proxy would have.
    with closing(obs.Store(tmp_path / "gate.db")) as store:
        again = obs.ToolChecks({}, gate=obs.Gate(guards=[obs.no_blind_retry], store=store))
        with pytest.raises(obs.Denied, match="may have taken effect"):
            again.call("refund", {"order": "fatal"}, lambda name, arguments: "Refunded twice.")


def test_the_filesystem_example_sees_each_write_and_changes_no_answer(tmp_path):
    edits = [{"oldText": "one\ntwo", "newText": "1\n2"}]
    calls = [
        ("create_directory", {"path": "notes"}),
        ("write_file", {"path": "notes/a.txt", "content": "  one\r\n  two\nthree ✓"}),
        ("edit_file", {"path": "notes/a.txt", "edits": edits}),
        ("edit_file", {"path": "notes/a.txt", "edits": edits}),
        ("move_file", {"source": "notes/a.txt", "destination": "b.txt"}),
        ("read_text_file", {"path": "b.txt"}),
        ("read_text_file", {"path": "missing.txt"}),
        ("no_such_tool", {}),
    ]

    async def answers(command, folder):
        async with client(command) as host:
            seen = [host.server_info, await host.list_tools()]
            seen += [await host.call_tool(*call) for call in calls]
            with pytest.raises(MCPError) as unsupported:
                await host.list_prompts()
        return repr([*seen, unsupported.value.error]).replace(str(folder), "")

    direct, checked = tmp_path / "direct", tmp_path / "checked"
    direct.mkdir()
    checked.mkdir()
    example = f"{ROOT / 'examples/filesystem_checks.py'}:checks"
    command = proxy(tmp_path, "--", *mcp_servers.filesystem(checked), checks=example)
    assert asyncio.run(answers(command, checked)) == asyncio.run(
        answers(mcp_servers.filesystem(direct), direct)
    )
    assert findings(tmp_path) == [
        "✓ observed directory",
        "✓ observed file",
        "✓ observed file",
        "declined file",
        "✓ observed destination",
        "✓ observed source",
    ]


MISNAMED = """
import otel_agent_obs as obs
check = obs.check("graph", read=obs.read_tool("get_graph"), expect=bool)
checks = obs.ToolChecks({"create_entity": check})
"""


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("\nimport shop_settings", "mine.py, line 2: ModuleNotFoundError: No module named 'shop_"),
        ("checks = {}", "has no obs.ToolChecks named 'checks'"),
        (MISNAMED, "'create_entity' (did you mean 'create_entities'?), 'get_graph'"),
    ],
    ids=["does not load", "has no checks", "names a missing tool"],
)
def test_a_mistake_in_the_checks_is_an_error_at_start(source, complaint, tmp_path):
    (tmp_path / "mine.py").write_text(source)
    done = spawn("proxy", f"{tmp_path / 'mine.py'}:checks", "--", *mcp_servers.memory(tmp_path))
    assert (done.code, done.out) == (2, "")
    assert complaint in done.err
    assert "Traceback" not in done.err


def test_suggest_reads_the_same_server_by_url(http_shop):
    result = run("suggest", "--url", http_shop[1], "--header", "X-Team: shop")
    assert (result.code, result.err) == (0, "")
    assert '"get_meta"' in result.out
