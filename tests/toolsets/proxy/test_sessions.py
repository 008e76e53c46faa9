"""The proxy as a process of its own, between a real MCP client and a real server."""

import asyncio
import json
from contextlib import closing
from pathlib import Path

import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp_types import ElicitResult

import otel_agent_obs as obs
from tests.support import mcp_servers
from tests.support.command import environment, run, spawn
from tests.support.mcp_hosts import Host, findings, proxy, spans, text_in
from tests.support.receivers import HttpReceiver
from tests.support.stores import eventually

EXAMPLE = Path(__file__).parents[3] / "examples/filesystem_checks.py"
TRACE, CALLER = "ab" * 16, "cd" * 8

CHECKS = """
import os, pathlib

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


def client(command, **options):
    server = StdioServerParameters(command=command[0], args=command[1:], env=environment())
    return Client(server, **options)


@pytest.fixture(scope="module")
def http_shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orders")
    with mcp_servers.shop_over_http(folder) as url:
        yield folder, url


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
        command = proxy(tmp_path, "--url", url, checks=CHECKS)
    else:
        orders = tmp_path
        command = proxy(tmp_path, "--", *mcp_servers.shop(tmp_path), checks=CHECKS)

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
        await asyncio.to_thread(eventually, (orders / f"slow-{mode}.cancelled").exists)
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


def test_a_call_that_a_dying_server_left_unsettled_refuses_its_repeat_in_the_next_session(tmp_path):
    command = proxy(tmp_path, "--", *mcp_servers.shop(tmp_path), checks=CHECKS)
    with Host(command) as first:
        assert first.greet().call("refund", order="fatal")["error"]["code"] == -32000
        assert first.process.wait(60) == 1
    assert first.errors.splitlines()[:2] == ["Noise from Python.", "Noise from a child."]
    assert findings(tmp_path) == ["⊘ blocked order"]

    with Host(command) as second:
        assert "may have taken effect" in text_in(second.greet().call("refund", order="fatal"))


CHOSEN = """
@obs.choose
def by_plan(plan):
    check = obs.check("plan", read=obs.read_tool("get_plan"), expect=obs.has("plan"))
    return {"basic": obs.READ_ONLY, "pro": check}.get(plan)

checks = obs.ToolChecks({"set_plan": by_plan})
"""


def test_a_check_can_be_chosen_for_each_call(tmp_path):
    with Host(proxy(tmp_path, "--", *mcp_servers.mock(), checks=CHOSEN)) as host:
        host.greet()
        for plan in ("basic", "pro", "other"):
            assert text_in(host.call("set_plan", plan=plan)) == "Done."
    assert findings(tmp_path) == ["✓ observed plan"]
    stats = json.loads(run("stats", "--json", tmp_path / "traces.jsonl").out)
    assert stats["observed_share"] == 0.5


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
    command = proxy(tmp_path, "--", *mcp_servers.filesystem(checked), checks=EXAMPLE)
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


def test_a_file_of_checks_with_no_name_is_shown_how_to_give_one():
    done = spawn("proxy", "mine.py", "--", *mcp_servers.mock())
    assert done.code == 2
    assert "such as mine.py:checks" in done.err


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("\nimport shop_settings", "mine.py, line 2: ModuleNotFoundError: No module named 'shop_"),
        ("checks = {}", "has no obs.ToolChecks named 'checks'"),
    ],
    ids=["does not load", "has no checks"],
)
def test_a_mistake_in_the_checks_is_an_error_at_start(source, complaint, tmp_path):
    (tmp_path / "mine.py").write_text(source)
    done = spawn("proxy", f"{tmp_path / 'mine.py'}:checks", "--", *mcp_servers.mock())
    assert (done.code, done.out) == (2, "")
    assert complaint in done.err
    assert "Traceback" not in done.err


def test_suggest_reads_the_same_server_by_url(http_shop):
    result = run("suggest", "--url", http_shop[1], "--header", "X-Team: shop")
    assert (result.code, result.err) == (0, "")
    assert '"get_meta"' in result.out


ASKING = """
import pathlib
store = obs.Store(pathlib.Path(__file__).with_name("gate.db"))
checks = obs.ToolChecks({}, gate=obs.Gate(guards=[lambda call: obs.Ask("Sure?")], store=store))
"""


def test_an_approval_passes_only_in_the_session_that_asked(tmp_path):
    command = proxy(tmp_path, "--", *mcp_servers.mock(), checks=ASKING)
    with Host(command) as asker, Host(command) as other:
        assert asker.greet().call("set_plan", plan="pro")["result"]["isError"]
        with closing(obs.Store(tmp_path / "gate.db")) as store:
            (approval,) = store.pending()
            store.decide(approval.id, approve=True, actor="on-call")
        assert other.greet().call("set_plan", plan="pro")["result"]["isError"]
        assert text_in(asker.call("set_plan", plan="pro")) == "Done."


def test_spans_go_to_the_endpoint_on_the_command_line(tmp_path):
    with HttpReceiver() as receiver:
        command = proxy(tmp_path, "--endpoint", receiver.endpoint, "--", *mcp_servers.mock())
        with Host(command) as host:
            host.greet().call("get_plan")
    assert receiver.names == ["execute_tool get_plan"]
