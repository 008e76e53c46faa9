"""MCP's elicitation is a pause, and LangGraph's hand-off is not."""

import asyncio
import contextlib
from typing import TypedDict

import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import Command
from mcp import Client, MCPError
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.exceptions import UrlElicitationRequiredError
from mcp_types import (
    ElicitRequest,
    ElicitRequestFormParams,
    ElicitRequestURLParams,
    ElicitResult,
    InputRequiredResult,
)

import otel_agent_obs as obs
from otel_agent_obs.integrations.mcp import middleware

SIGN_IN = ElicitRequestURLParams(message="Sign in.", url="https://example.com", elicitation_id="1")
SURE = ElicitRequestFormParams(
    message="Sure?", requested_schema={"type": "object", "properties": {}}
)


async def agree(context, params):
    return ElicitResult(action="accept", content={})


@pytest.mark.parametrize("side", ["server", "client"])
@pytest.mark.parametrize("asks", ["form", "url"])
def test_an_elicitation_has_no_verdict_and_one_approval_covers_both_legs(
    side, asks, tmp_path, summary
):
    orders, legs, store = {"A": "paid"}, [], obs.Store(tmp_path / "gate.db")
    guards = [obs.no_blind_retry, lambda request: obs.Ask("Refund?")]
    # A server has neither its client's run nor its conversation.
    scope = (lambda request: "the signed-in user") if side == "server" else None
    gate = obs.Gate(guards=guards, store=store, scope=scope, otherwise=str)
    check = obs.check("status", read=lambda order: orders[order], expect="refunded")

    async def refund(order: str, ctx: Context) -> str | InputRequiredResult:
        legs.append(order)
        if len(legs) == 1 and asks == "url":
            raise UrlElicitationRequiredError([SIGN_IN])
        if len(legs) == 1:
            return InputRequiredResult(input_requests={"sure": ElicitRequest(params=SURE)})
        orders[order] = "refunded"
        return "Refunded."

    server = MCPServer("shop", log_level="CRITICAL")
    server.tool()(obs.tool(gate(check(refund))) if side == "server" else refund)
    checks = [middleware(obs.ToolChecks({"refund": check}, gate=gate))] if side == "client" else []

    async def session():
        async with Client(server, elicitation_callback=agree, middleware=checks) as client:

            async def call():
                return (await client.call_tool("refund", {"order": "A"})).content[0].text

            assert "waiting for a person" in await call()
            store.decide(store.pending()[0].id, approve=True, actor="tester")
            if asks == "url":
                with pytest.raises(MCPError):
                    await call()
            assert await call() == "Refunded."
            assert "already took effect" in await call()

    with obs.agent("desk") if side == "client" else contextlib.nullcontext():
        asyncio.run(session())
    assert [span.name for span in summary.all(" status")] == ["✓ observed status"]
    outcomes = [span.attributes["agent_obs.outcome"] for span in summary.all("execute_tool")]
    assert outcomes == ["paused", "paused", "ok", "denied"]


class State(TypedDict):
    steps: int


@pytest.mark.parametrize(("works", "verdict"), [(True, "observed"), (False, "needs_evidence")])
def test_a_hand_off_keeps_its_verdict(works, verdict, tmp_path, summary):
    order, store = {"status": "paid"}, obs.Store(tmp_path / "gate.db")

    def refund(state):
        order["status"] = "refunded" if works else "paid"
        return Command(graph=Command.PARENT, goto="reply")

    @obs.agent
    @obs.Gate(store=store)
    @obs.check("status", read=lambda: order["status"], expect="refunded")
    def billing(state):
        return StateGraph(State).add_node(refund).add_edge(START, "refund").compile().invoke(state)

    graph = StateGraph(State).add_node(billing).add_node("reply", lambda state: {"steps": 2})
    assert graph.add_edge(START, "billing").compile().invoke({"steps": 0}) == {"steps": 2}
    assert summary.one(" status").attributes["agent_obs.verdict"] == verdict
    assert summary.one("billing").attributes["agent_obs.outcome"] == "ok"
    assert len(store.unsettled()) == (0 if works else 1)
