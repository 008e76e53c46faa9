"""The proxy's relay, with the test playing both host and server, one message at a time."""

import asyncio
import json
from contextlib import closing

import pytest

import otel_agent_obs as obs
from otel_agent_obs._toolsets.proxy.messages import Message
from otel_agent_obs._toolsets.proxy.relay import Relay
from otel_agent_obs._toolsets.tool_checks import tool_set_of
from tests.support.mcp_hosts import text_in
from tests.support.mock_server import line, text

DONE = text("Refunded.")
SCHEMA = {"type": "object", "properties": {"status": {}, "note": {}}}
TOOLS = {"tools": [{"name": name, "inputSchema": SCHEMA} for name in ("refund", "get_order")]}
HANDLE_2025 = {"task": {"taskId": "T", "status": "working"}}
HANDLE_2026 = {"resultType": "task", "taskId": "T", "status": "working", "pollIntervalMs": 10**6}
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
META_2026 = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    CAPABILITIES: {"extensions": {"io.modelcontextprotocol/tasks": {}, "other": {}}},
}


def order(expect="refunded", **options):
    return obs.check("order", read=obs.read_tool("get_order"), expect=expect, **options)


class Wires:
    def __init__(self, checks):
        self.at_host, self.at_server = asyncio.Queue(), asyncio.Queue()
        self.relay = Relay(tool_set_of(checks), self.at_host.put_nowait, is_http=False)
        self.relay.to_server = self.at_server.put_nowait

    async def host_says(self, **message):
        await self.relay.from_host(line(**message))

    async def host_refunds(self, id, **params):
        await self.host_says(id=id, method="tools/call", params={"name": "refund", **params})

    async def host_cancels(self, id):
        await self.host_says(method="notifications/cancelled", params={"requestId": id})
        await self.server_hears("notifications/cancelled")

    async def host_asks(self, method, result, **params):
        await self.host_says(id=method, method=method, params=params)
        await self.server_answers(method, result=result)

    async def host_lists(self, page=TOOLS, **params):
        await self.host_asks("tools/list", page, **params)
        assert (await self.host_hears())["result"] == page

    async def host_hears(self):
        return json.loads(await asyncio.wait_for(self.at_host.get(), 60))

    async def server_hears(self, name):
        request = json.loads(await asyncio.wait_for(self.at_server.get(), 60))
        assert request["params"].get("name", request["method"]) == name
        return request

    async def server_answers(self, name, **answer):
        request = await self.server_hears(name)
        self.relay.from_server(line(id=request["id"], **answer))
        return request["params"]

    async def network_loses(self, name):
        request = await self.server_hears(name)
        self.relay.hear(Message.stand_in(request["id"], -32603, "HTTP 502"))

    async def order_is(self, status):
        return await self.server_answers("get_order", result=text(status))

    async def settled(self):
        async with asyncio.timeout(60):
            while self.relay.is_busy:
                await asyncio.sleep(0.001)
        assert self.at_host.empty()
        assert self.at_server.empty()


@pytest.fixture
def store(tmp_path):
    with closing(obs.Store(tmp_path / "gate.db")) as store:
        yield store


@pytest.fixture
def statuses(store, agent_trace):
    """Plays a scene, and gives its verdicts."""

    async def play(scene, checks, is_listed):
        wires = Wires(checks)
        if is_listed:
            await wires.host_lists()
        await scene(wires)
        await wires.settled()

    def after(scene, check=None, *, is_listed=True, **options):
        options.setdefault("gate", obs.Gate(guards=[obs.no_blind_retry], store=store))
        checks = obs.ToolChecks({"refund": check or order()}, **options)
        earlier = len(agent_trace.verdicts)
        asyncio.run(play(scene, checks, is_listed))
        return [verdict.status for verdict in agent_trace.verdicts[earlier:]]

    return after


# --- Cancelling and waiting ---


def test_the_repeat_of_a_call_whose_reply_was_lost_is_refused(statuses):
    async def scene(wires):
        await wires.host_refunds(1)
        await wires.order_is("paid")
        await wires.server_hears("refund")
        await wires.host_cancels(1)
        await wires.host_refunds(2)
        assert (await wires.host_hears())["result"]["isError"]

    assert statuses(scene) == ["blocked"]


def test_a_call_that_is_cancelled_before_it_is_sent_may_be_made_again(statuses):
    async def scene(wires):
        await wires.host_refunds(1)
        await wires.server_hears("get_order")
        await wires.host_cancels(1)
        await wires.server_hears("notifications/cancelled")  # of the read
        await wires.settled()
        await wires.host_refunds(2)
        await wires.order_is("paid")
        await wires.server_answers("refund", result=DONE)
        await wires.order_is("refunded")
        assert (await wires.host_hears())["result"] == DONE

    assert statuses(scene) == ["observed"]


def test_a_call_that_is_cancelled_after_its_answer_is_still_judged(statuses):
    async def scene(wires):
        await wires.host_refunds(1)
        await wires.order_is("paid")
        await wires.server_answers("refund", result=DONE)
        read = await wires.server_hears("get_order")
        await wires.host_cancels(1)
        wires.relay.from_server(line(id=read["id"], result=text("refunded")))
        await wires.host_hears()

    assert statuses(scene) == ["observed"]


def test_a_read_that_is_given_up_is_cancelled_and_its_late_answer_reaches_nobody(statuses):
    async def scene(wires):
        await wires.host_refunds(1)
        await wires.server_answers("refund", result=DONE)
        read = await wires.server_hears("get_order")
        cancelled = await wires.server_hears("notifications/cancelled")
        assert cancelled["params"]["requestId"] == read["id"]
        assert (await wires.host_hears())["result"] == DONE
        wires.relay.from_server(line(id=read["id"], result=text("refunded")))

    assert statuses(scene, order(read_timeout=0.05, baseline=False)) == ["needs_evidence"]


# --- What cannot be understood ---


@pytest.mark.parametrize(
    "answer",
    [
        b'{"id":1,"result":{"content":[],"structuredContent":%s}}' % (b"[" * 999 + b"]" * 999),
        b'{"id":1,"result":{"content":"Refunded."}}',
        b'{"id":1,"result":null}',
        b'{"id":1,"error":{"message":null}}',
    ],
    ids=["too deep", "no list", "null", "error"],
)
def test_a_result_that_is_not_understood_arrives_and_leaves_the_call_blocked(statuses, answer):
    async def scene(wires):
        await wires.host_refunds(1)
        await wires.order_is("paid")
        await wires.server_hears("refund")
        wires.relay.from_server(answer)
        assert await wires.at_host.get() == answer

    assert statuses(scene) == ["blocked"]


@pytest.mark.parametrize("torn", [b'{"id":1,"result":{"content":[', b'{"id":1,"result":oops}'])
def test_an_answer_that_is_no_json_is_followed_by_an_error_that_the_host_can_read(statuses, torn):
    async def scene(wires):
        await wires.host_says(id=1, method="ping", params={})
        await wires.server_hears("ping")
        wires.relay.from_server(torn)
        assert await wires.at_host.get() == torn
        assert (await wires.host_hears())["error"]["code"] == -32700

    assert statuses(scene) == []


@pytest.mark.parametrize(
    "sent",
    [
        b'[{"id":1,"method":"tools/call","params":{"name":"refund"}}]',
        b'{"method":"tools/call","params":{"name":"refund"}}',
        b'{"id":1,"method":"tools/call","params":{"name":"refund","arguments":"{}"}}',
        b'{"id":1,"method":"tools/call","params":{"name":"refund","arguments":{"a":1,"a":2}}}',
        b'{"id":1,"method":"tools/call","params":{"name":"refund","name":"other"}}',
        b'{"id":1,"method":"tools/call","params":{"name":"refund"},"method":"ping"}',
        b'{"method":"note","params":\r{"id":1,"method":"tools/call","params":{"name":"refund"}}\r}',
        b'{"id":1,"method":"tools/call","params":{"name":"refund",}}',
        b'{"id":1,"method":"tools/call","params":{"name":"refund","arguments":{"a":%s}}}'
        % (b"[" * 999 + b"]" * 999),
    ],
    ids=["batch", "no id", "text", "key twice", "name", "method", "return", "not JSON", "too deep"],
)
def test_a_call_that_its_check_cannot_read_never_reaches_the_server(statuses, sent):
    async def scene(wires):
        await wires.relay.from_host(sent)
        assert b'"error"' in await wires.at_host.get()

    assert statuses(scene, gate=None) == []


def test_a_log_line_with_the_calls_id_is_not_taken_for_its_answer(statuses):
    async def scene(wires):
        await wires.host_refunds(1)
        await wires.order_is("paid")
        await wires.server_hears("refund")
        wires.relay.from_server(logged := b'{"level":"info","id":1,"msg":"refunding"}')
        wires.relay.from_server(line(id=1, result=DONE))
        await wires.order_is("refunded")
        assert await wires.at_host.get() == logged
        assert (await wires.host_hears())["result"] == DONE

    assert statuses(scene) == ["observed"]


def test_a_transformer_changes_one_argument_and_the_others_keep_their_spelling(statuses):
    async def scene(wires):
        call = b'{"id":1,"method":"tools/call","params":{"name":"other","arguments":%s}}'
        await wires.relay.from_host(call % b'{"sure":1,"amount":0.10000000000000000001}')
        assert (
            await wires.at_server.get() == call % b'{"sure":true,"amount":0.10000000000000000001}'
        )
        wires.relay.from_server(line(id=1, result=DONE))
        await wires.host_hears()

    gate = obs.Gate(transformers=[lambda call: {**call.arguments, "sure": True}])
    assert statuses(scene, gate=gate) == []


def test_tell_adds_the_verdict_to_a_protocol_error(statuses):
    async def scene(wires):
        await wires.host_refunds(1)
        await wires.order_is("paid")
        await wires.server_answers("refund", error={"code": 7, "message": "Busy.", "data": [1]})
        error = (await wires.host_hears())["error"]
        assert (error["code"], error["data"]) == (7, [1])
        assert error["message"].startswith("Busy.\n\nThe action on order may or may not")

    assert statuses(scene, tell=True) == ["blocked"]


# --- Tasks ---


async def start_a_task(wires, handle, **params):
    await wires.host_refunds(1, **params)
    await wires.order_is("paid")
    await wires.server_answers("refund", result=handle)
    assert (await wires.host_hears())["result"] == handle


@pytest.mark.parametrize(("left", "status"), [("refunded", "observed"), ("paid", "needs_evidence")])
def test_a_2025_task_is_handed_over_at_once_and_judged_when_it_ends(statuses, left, status):
    async def scene(wires):
        await start_a_task(wires, HANDLE_2025, task={})
        await wires.server_answers("tasks/result", result=DONE)
        await wires.order_is(left)
        await wires.settled()
        await wires.host_asks("tasks/result", DONE, taskId="T")
        assert ("did not change" in text_in(await wires.host_hears())) == (left == "paid")

    assert statuses(scene, tell=True) == [status]


def test_a_cancelled_2025_task_is_blocked_and_its_repeat_is_a_protocol_error(statuses):
    async def scene(wires):
        await start_a_task(wires, HANDLE_2025, task={})
        await wires.server_answers("tasks/result", error={"code": -32603, "message": "Cancelled"})
        await wires.settled()
        await wires.host_refunds(2, task={})
        assert (await wires.host_hears())["error"]["message"].startswith("refund was not run.")

    assert statuses(scene) == ["blocked"]


def test_the_host_hears_that_a_2026_task_is_complete_once_it_has_been_judged(statuses):
    async def scene(wires):
        await start_a_task(wires, HANDLE_2026, _meta=META_2026)
        await wires.host_asks("tasks/get", {"status": "working"}, taskId="T")
        assert (await wires.host_hears())["result"] == {"status": "working"}
        await wires.host_asks("tasks/get", {"status": "completed", "result": DONE}, taskId="T")
        assert wires.at_host.empty()
        await wires.order_is("paid")
        assert "did not change" in text_in((await wires.host_hears())["result"])

    assert statuses(scene, tell=True) == ["needs_evidence"]


def test_a_2026_task_that_the_host_forgets_is_polled_through_a_network_fault(statuses):
    async def scene(wires):
        await start_a_task(wires, HANDLE_2026 | {"pollIntervalMs": 1}, _meta=META_2026)
        asked = await wires.server_answers("tasks/get", result={"status": "working"})
        assert (asked["taskId"], asked["_meta"][CAPABILITIES]) == ("T", META_2026[CAPABILITIES])
        await wires.network_loses("tasks/get")
        await wires.server_answers("tasks/get", result={"status": "completed", "result": DONE})
        await wires.order_is("refunded")

    assert statuses(scene) == ["observed"]


def test_a_2025_task_is_asked_for_again_after_a_network_fault(statuses):
    async def scene(wires):
        await start_a_task(wires, HANDLE_2025, task={})
        await wires.network_loses("tasks/result")
        await wires.server_answers("tasks/result", result=DONE)
        await wires.order_is("refunded")

    assert statuses(scene) == ["observed"]


def test_a_task_that_the_server_has_forgotten_is_blocked_whatever_the_code(statuses):
    async def scene(wires):
        await start_a_task(wires, HANDLE_2026 | {"pollIntervalMs": 1}, _meta=META_2026)
        await wires.server_answers("tasks/get", error={"code": -32000, "message": "No such task"})

    assert statuses(scene) == ["blocked"]


@pytest.mark.parametrize("state", [{"status": "cancelled"}, {"status": "failed", "error": {}}])
def test_a_2026_task_that_does_not_complete_is_blocked(statuses, state):
    async def scene(wires):
        await start_a_task(wires, HANDLE_2026, _meta=META_2026)
        wires.relay.from_server(line(method="notifications/tasks", params={"taskId": "T", **state}))
        await wires.host_hears()

    assert statuses(scene) == ["blocked"]


def test_a_read_offers_to_take_no_task_and_never_takes_a_handle_for_the_state(statuses):
    async def scene(wires):
        await wires.host_refunds(1, _meta=META_2026 | {"progressToken": 1})
        meta = (await wires.order_is("paid"))["_meta"]
        assert meta[CAPABILITIES] == {"extensions": {"other": {}}}
        assert "progressToken" not in meta
        await wires.server_answers("refund", result=DONE)
        await wires.server_answers("get_order", result=HANDLE_2026)
        await wires.host_hears()

    assert statuses(scene, order(lambda status: status != "paid")) == ["needs_evidence"]


# --- The server's tools ---


def test_a_wrong_name_refuses_calls_until_the_server_lists_that_argument(statuses, caplog):
    async def scene(wires):
        await wires.host_refunds(1)
        await wires.server_answers("tools/list", result={"tools": [], "nextCursor": ""})
        assert (await wires.server_answers("tools/list", result=TOOLS))["cursor"] == ""
        refusal = await wires.host_hears()
        assert refusal["result"]["isError"]
        assert "'state', which is no argument of refund. It may name: note, st" in text_in(refusal)

        wires.relay.from_server(line(method="notifications/tools/list_changed"))
        await wires.host_hears()
        await wires.host_refunds(2)
        refund = {"name": "refund", "inputSchema": {"properties": {"state": {}}}}
        await wires.server_answers("tools/list", result={"tools": [refund]})
        await wires.order_is('{"paid": true}')
        await wires.server_answers("refund", result=DONE)
        await wires.order_is('{"paid": false}')
        assert (await wires.host_hears())["result"] == DONE

    check = order(obs.has("state", paid=False))
    assert statuses(scene, check, is_listed=False) == ["observed"]
    assert "Calls of refund are refused" in caplog.text


def test_a_check_on_an_absent_tool_is_logged_once_and_applies_when_it_is_added(statuses, caplog):
    async def scene(wires):
        await wires.host_lists({"tools": [{"name": "refunds"}], "nextCursor": ""})
        await wires.host_lists({"tools": [{"name": "get_order"}]}, cursor="")
        await wires.host_lists({"tools": []})
        await wires.host_refunds(1)
        await wires.order_is("paid")
        await wires.server_answers("refund", result=DONE)
        await wires.order_is("refunded")
        await wires.host_hears()

    assert statuses(scene, is_listed=False) == ["observed"]
    (logged,) = caplog.messages
    assert logged.endswith("does not list: 'refund' (did you mean 'refunds'?)")


def test_a_host_that_lists_nothing_still_learns_of_a_misspelt_tool(statuses, caplog):
    async def scene(wires):
        await wires.host_says(id=1, method="tools/call", params={"name": "refunds"})
        await wires.server_answers("refunds", result=DONE)
        await wires.host_hears()
        await wires.server_answers("tools/list", result={"tools": [{"name": "refunds"}]})
        while not caplog.messages:
            await asyncio.sleep(0.001)

    assert statuses(scene, is_listed=False, gate=None) == []
    assert "did you mean 'refunds'?" in caplog.text


def test_a_server_that_will_not_list_its_tools_is_checked_all_the_same(statuses):
    async def scene(wires):
        await wires.host_refunds(1)
        await wires.server_answers("tools/list", error={"code": -32601, "message": "No."})
        await wires.order_is("paid")
        await wires.server_answers("refund", result=DONE)
        await wires.order_is("refunded")
        await wires.host_hears()

    assert statuses(scene, is_listed=False) == ["observed"]
