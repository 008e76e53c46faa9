"""A summary-only run whose tool is called while a body streams."""

import asyncio

import otel_agent_obs as obs

lookup = obs.tool("lookup")(lambda patient: "found")
private = obs.agent("chat", conversation_id="c1", detail="summary")


def assert_within_run(recording, outcome="ok"):
    agent, tools = recording.one("invoke_agent"), recording.all("lookup")
    assert tools
    for tool in tools:
        assert tool.context.trace_id == agent.context.trace_id
        assert tool.attributes["gen_ai.conversation.id"] == "c1"
        assert tool.end_time <= agent.end_time
    assert agent.attributes["agent_obs.outcome"] == outcome
    assert b"CANARY" not in recording.wire


def body():
    yield lookup("CANARY")
    yield lookup("CANARY")


async def async_body():
    for item in body():
        await asyncio.sleep(0)
        yield item
