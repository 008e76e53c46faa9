"""The proxy's relay, with the test playing both host and server, one message at a time."""

import asyncio
import json
from contextlib import closing

import pytest
from mcp_types import jsonrpc_message_adapter

import otel_agent_obs as obs
from otel_agent_obs._checks.witness import witness
from otel_agent_obs._toolsets.proxy.headers import Headers
from otel_agent_obs._toolsets.proxy.relay import Relay

HANDLE = {"task": {"taskId": "T", "status": "working"}}
DONE = {"content": [{"type": "text", "text": "Refunded."}]}


class Wires:
    def __init__(self, store):
        check = obs.check("order", read=obs.read_tool("get_order"), expect="refunded")
        gate = obs.Gate(guards=[obs.no_blind_retry], store=store)
        checks = obs.ToolChecks({"refund": check}, gate=gate)
        self._at_host, self._at_server = asyncio.Queue(), asyncio.Queue()
        self.relay = Relay(checks, self, self._at_host.put_nowait, Headers([]))

    async def send(self, sent):
        self._at_server.put_nowait(sent.message)

    async def host_says(self, **message):
        await self.relay.from_host(json.dumps({"jsonrpc": "2.0", **message}).encode())

    async def host_refunds(self, id, **params):
        await self.host_says(id=id, method="tools/call", params={"name": "refund", **params})

    async def host_hears(self):
        return await asyncio.wait_for(self._at_host.get(), 60)

    async def server_hears(self, name):
        request = await asyncio.wait_for(self._at_server.get(), 60)
        assert request.params.get("name", request.method) == name
        return request

    async def server_answers(self, name, **answer):
        message = {"jsonrpc": "2.0", "id": (await self.server_hears(name)).id, **answer}
        self.relay.from_server(jsonrpc_message_adapter.validate_python(message))

    async def order_is(self, status):
        await self.server_answers(
            "get_order", result={"content": [{"type": "text", "text": status}]}
        )

    async def settled(self):
        async with asyncio.timeout(60):
            while self.relay.is_busy:
                await asyncio.sleep(0.001)
        assert self._at_host.empty()
        assert self._at_server.empty()


@pytest.fixture
def statuses(tmp_path):
    async def play(scene):
        wires = Wires(store)
        await scene(wires)
        await wires.settled()

    def after(scene):
        with witness() as seen:
            asyncio.run(play(scene))
        return [verdict.status for verdict in seen]

    with closing(obs.Store(tmp_path / "gate.db")) as store:
        yield after


async def start_a_task(wires):
    await wires.host_refunds(1, task={})
    await wires.order_is("paid")
    await wires.server_answers("refund", result=HANDLE)
    assert (await wires.host_hears()).result == HANDLE


@pytest.mark.parametrize(("left", "status"), [("refunded", "observed"), ("paid", "needs_evidence")])
def test_a_task_is_handed_over_at_once_and_judged_when_it_ends(statuses, left, status):
    async def scene(wires):
        await start_a_task(wires)
        await wires.server_answers("tasks/result", result=DONE)
        await wires.order_is(left)

    assert statuses(scene) == [status]


def test_a_cancelled_task_is_blocked_and_its_repeat_is_a_protocol_error(statuses):
    async def scene(wires):
        await start_a_task(wires)
        await wires.server_answers("tasks/result", error={"code": -32603, "message": "Cancelled"})
        await wires.settled()
        await wires.host_refunds(2, task={})
        assert (await wires.host_hears()).error.message.startswith("refund was not run.")

    assert statuses(scene) == ["blocked"]


def test_the_repeat_of_a_call_whose_reply_was_lost_is_refused(statuses):
    async def scene(wires):
        await wires.host_refunds(1)
        await wires.order_is("paid")
        await wires.server_hears("refund")
        await wires.host_says(method="notifications/cancelled", params={"requestId": 1})
        await wires.server_hears("notifications/cancelled")
        await wires.host_refunds(2)
        assert (await wires.host_hears()).result["isError"]

    assert statuses(scene) == ["blocked"]


def test_a_call_that_is_cancelled_before_it_is_sent_may_be_made_again(statuses):
    async def scene(wires):
        await wires.host_refunds(1)
        await wires.server_hears("get_order")
        await wires.host_says(method="notifications/cancelled", params={"requestId": 1})
        await wires.server_hears("notifications/cancelled")
        await wires.settled()
        await wires.host_refunds(2)
        await wires.order_is("paid")
        await wires.server_answers("refund", result=DONE)
        await wires.order_is("refunded")
        assert (await wires.host_hears()).result == DONE

    assert statuses(scene) == ["observed"]
