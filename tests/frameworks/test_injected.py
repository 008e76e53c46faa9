"""Decorated tools look as bare ones do to a framework, and what it injects is not their input."""

import asyncio
import json
import sys
import types

import pytest

import otel_agent_obs as obs
from tests.support.frameworks import MCP, SECRET, LangGraph, OpenAIAgents, PydanticAI, in_turn
from tests.support.internals import digest_of

# Source text, so that each signature is tried with annotations evaluated and postponed.
MODULE = '''{future}
from typing import Annotated, Literal, Optional
import pydantic_ai
from agents import RunContextWrapper
from agents.tool_context import ToolContext
from langchain_core.callbacks import Callbacks
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolCallId
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from langgraph.store.base import BaseStore
from mcp.server.mcpserver import Context, Resolve
from pydantic import Field
from pydantic_ai import RunContext
from typing_extensions import TypeAliasType
from tests.support.frameworks import Deps

Ctx = RunContext[Deps]
Named = TypeAliasType("Named", RunContext[Deps])
Database = Annotated[str, InjectedState("database")]
received = []

def connect() -> Deps:
    return Deps()

{keyword} refund(
    {name}: {annotation},
    order_id: Annotated[str, Field(min_length=2)],
    speed: Literal["slow", "fast"] = "slow",
) -> str:
    """Refund an order.

    Args:
        order_id: The order to refund.
        speed: How soon.
    """
    received.append({name})
    return "ok"

def read({name}, order_id):
    assert {name} is not None
    return len(received)
'''

INJECTED = [
    (PydanticAI, "ctx", "RunContext[Deps]"),
    (PydanticAI, "ctx", "pydantic_ai.RunContext"),
    (PydanticAI, "ctx", "Ctx"),
    (OpenAIAgents, "ctx", "RunContextWrapper[Deps]"),
    (OpenAIAgents, "ctx", "ToolContext[Deps]"),
    (MCP, "ctx", "Context"),
    (MCP, "ctx", "Optional[Context]"),
    (MCP, "deps", "Annotated[Deps, Resolve(connect)]"),
    (LangGraph, "runtime", "ToolRuntime[Deps]"),
    (LangGraph, "config", "RunnableConfig"),
    (LangGraph, "state", "Annotated[dict, InjectedState]"),
    (LangGraph, "database", "Database"),
    (LangGraph, "store", "Annotated[BaseStore, InjectedStore()]"),
    (LangGraph, "call", "Annotated[str, InjectedToolCallId]"),
    (LangGraph, "callbacks", "Callbacks"),
]

postponed_or_not = pytest.mark.parametrize(
    "future", ["", "from __future__ import annotations"], ids=["evaluated", "postponed"]
)
sync_or_async = pytest.mark.parametrize("keyword", ["def", "async def"])
each_injection = pytest.mark.parametrize(("framework", "name", "annotation"), INJECTED)


@pytest.fixture
def load(monkeypatch):
    def load(**blanks):
        module = types.ModuleType("shop_tools")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(MODULE.format(**blanks), vars(module))
        return module

    return load


def decorated(module):
    check = obs.check("count", read=module.read, expect=lambda n, before: n == before + 1)
    return obs.tool(check(module.refund))


@postponed_or_not
@sync_or_async
@each_injection
def test_the_schema_is_that_of_the_bare_function(
    load, framework, name, annotation, keyword, future
):
    module = load(future=future, keyword=keyword, name=name, annotation=annotation)

    schema = framework.schema(decorated(module))

    assert schema == framework.schema(module.refund)
    assert "The order to refund." in repr(schema)


@postponed_or_not
@sync_or_async
@each_injection
def test_an_injected_parameter_is_in_no_digest_target_or_content(
    transparent, load, framework, name, annotation, keyword, future
):
    module = load(future=future, keyword=keyword, name=name, annotation=annotation)
    call = ("refund", {"order_id": "A-17"})

    with obs.agent("support"):
        reply = asyncio.run(framework.run([decorated(module)], in_turn(call, call)))

    assert json.loads(reply) == ["ok", "ok"]
    arguments = '{"order_id":"A-17","speed":"slow"}'
    calls = [span.attributes for span in transparent.all("execute_tool refund")]
    assert [call["agent_obs.attempt"] for call in calls] == [1, 2]
    assert {call["gen_ai.tool.call.arguments"] for call in calls} == {arguments}
    digest = digest_of(arguments)
    assert {call["agent_obs.input.digest"] for call in calls} == {digest}
    observations = transparent.all("✓ observed count")
    assert [s.attributes["agent_obs.action.target"] for s in observations] == ["count/A-17"] * 2
    assert SECRET.encode() not in transparent.wire


@postponed_or_not
@pytest.mark.parametrize(
    "annotation",
    [
        'Annotated[str, Field(description="Context for the refund")]',
        'Annotated[str, "as in RunContext"]',
        'Literal["Context", "late"]',
    ],
)
def test_a_frameworks_class_named_in_prose_does_not_hide_an_argument(
    transparent, load, annotation, future
):
    module = load(future=future, keyword="def", name="why", annotation=annotation)

    asyncio.run(
        MCP.run([decorated(module)], in_turn(("refund", {"order_id": "A-17", "why": "late"})))
    )

    assert transparent.content("execute_tool", "gen_ai.tool.call.arguments")["why"] == "late"


@postponed_or_not
def test_an_alias_made_by_a_type_statement_is_seen_through(transparent, load, future):
    module = load(future=future, keyword="def", name="ctx", annotation="Named")

    decorated(module)(module.Deps(), "A-17")

    assert "ctx" not in transparent.content("execute_tool", "gen_ai.tool.call.arguments")


@pytest.mark.parametrize("framework", [LangGraph, PydanticAI, OpenAIAgents])
@pytest.mark.parametrize("ours", [obs.tool, obs.check("state", read=lambda: 1, expect=1)])
def test_a_decorator_above_the_frameworks_is_refused(framework, ours):
    def refund(order_id: str) -> str:
        """Refund an order."""

    with pytest.raises(TypeError, match="below the framework's"):
        ours(framework.as_object(refund))
