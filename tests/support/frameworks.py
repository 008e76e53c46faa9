"""Drives each real framework's tool loop through one interface. Only the model is scripted.

A script is given the tool results so far, and returns the next calls as `[(name, arguments)]`, or
the final reply. Each framework is handed `SECRET`, by every route that it has for injecting.
With `checks`, each run uses our integration for that framework.
"""

import asyncio
import importlib.metadata
import json
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import agents
import langsmith
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool
from langchain_core.tools import tool as langchain_tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.store.memory import InMemoryStore
from mcp import Client
from mcp.server.mcpserver import MCPServer
from openai.types import responses
from openinference.instrumentation.langchain import LangChainInstrumentor, get_current_span
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import otel_agent_obs as obs
from otel_agent_obs.integrations import langchain, mcp, openai_agents
from otel_agent_obs.integrations.pydantic_ai import capability
from tests.support import internals

SECRET = "CANARY_injected"

# Both would upload traces to their vendors.
langsmith.configure(enabled=False)
agents.set_trace_processors([])


@dataclass
class Deps:
    database: str = SECRET


def in_turn(*calls):
    """A script that makes these calls one after another, and replies with their results."""
    return lambda done: [calls[len(done)]] if len(done) < len(calls) else json.dumps(done)


def at_once(*calls):
    return lambda results: json.dumps(results) if results else list(calls)


@contextmanager
def _instrumented(instrumentor):
    instrumentor.instrument()
    try:
        yield
    finally:
        instrumentor.uninstrument()


class _State(MessagesState):
    database: str


def _next_message(script, messages):
    results = [m.text for m in messages if isinstance(m, ToolMessage)]
    move = script(results)
    if isinstance(move, str):
        return AIMessage(move)
    calls = [
        {"name": name, "args": arguments, "id": f"call-{number}"}
        for number, (name, arguments) in enumerate(move, len(results))
    ]
    return AIMessage("", tool_calls=calls)


def chat_model(script):
    class Model(BaseChatModel):
        _llm_type = property(lambda self: "scripted")

        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, *args, **options):
            return ChatResult(generations=[ChatGeneration(message=_next_message(script, messages))])

    return Model()


class LangGraph:
    current_span = staticmethod(get_current_span)
    as_object = staticmethod(langchain_tool)

    @staticmethod
    def instrumented():
        return _instrumented(LangChainInstrumentor())

    @staticmethod
    def schema(fn):
        return convert_to_openai_tool(langchain_tool(fn, parse_docstring=True))

    @staticmethod
    async def run(tools, script, checks=None):
        def model(state):
            return {"messages": [_next_message(script, state["messages"])]}

        hook = checks and langchain.middleware(checks).awrap_tool_call
        tools = [t if isinstance(t, BaseTool) else langchain_tool(t) for t in tools]
        node = ToolNode(tools, awrap_tool_call=hook)
        builder = StateGraph(_State, context_schema=Deps)
        builder.add_node(model).add_node("tools", node)
        builder.add_edge(START, "model").add_edge("tools", "model")
        builder.add_conditional_edges("model", tools_condition)
        state = await builder.compile(InMemorySaver(), store=InMemoryStore()).ainvoke(
            {"messages": [("user", "Help.")], "database": SECRET},
            {"configurable": {"thread_id": "1", "database": SECRET}},
            context=Deps(),
        )
        return state.get("__interrupt__") or state["messages"][-1].text


class LangChain:
    """`create_agent`, run in a thread by its sync path."""

    instrumented = staticmethod(LangGraph.instrumented)

    @staticmethod
    async def run(tools, script, checks):
        agent = create_agent(chat_model(script), tools, middleware=[langchain.middleware(checks)])
        state = await asyncio.to_thread(agent.invoke, {"messages": [("user", "Help.")]})
        return state["messages"][-1].text


def function_model(script):
    def model(messages, info):
        parts = [part for message in messages for part in message.parts]
        move = script(
            [part.content for part in parts if part.part_kind in ("tool-return", "retry-prompt")]
        )
        if isinstance(move, str):
            return ModelResponse([TextPart(move)])
        return ModelResponse([ToolCallPart(name, arguments) for name, arguments in move])

    return FunctionModel(model)


class PydanticAI:
    current_span = None
    as_object = pydantic_ai.Tool

    @staticmethod
    @contextmanager
    def instrumented():
        pydantic_ai.Agent.instrument_all()
        try:
            yield
        finally:
            pydantic_ai.Agent.instrument_all(False)

    @staticmethod
    def schema(fn):
        tool = pydantic_ai.Tool(fn)
        return tool.tool_def, tool.takes_ctx

    @staticmethod
    async def run(tools, script, checks=None):
        agent = pydantic_ai.Agent(
            function_model(script),
            tools=tools,
            deps_type=Deps,
            capabilities=[capability(checks)] if checks else [],
            output_type=[str, pydantic_ai.DeferredToolRequests],
        )
        return (await agent.run("Help.", deps=Deps())).output


class ScriptedResponses(agents.Model):
    """A call may be named `namespace.tool`."""

    def __init__(self, script):
        self._script = script

    async def get_response(self, system_instructions, input, *args, **kwargs):
        results = [i["output"] for i in input if i.get("type") == "function_call_output"]
        move = self._script(results)
        if isinstance(move, str):
            text = responses.ResponseOutputText(type="output_text", text=move, annotations=[])
            output = [
                responses.ResponseOutputMessage(
                    id="reply", type="message", role="assistant", status="completed", content=[text]
                )
            ]
        else:
            output = [
                responses.ResponseFunctionToolCall(
                    type="function_call",
                    name=name.rpartition(".")[2],
                    namespace=name.rpartition(".")[0] or None,
                    arguments=json.dumps(arguments),
                    call_id=f"{name}-{number}",
                )
                for number, (name, arguments) in enumerate(move, len(results))
            ]
        return agents.ModelResponse(output, agents.Usage(), None)

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError


class OpenAIAgents:
    current_span = None
    as_object = staticmethod(agents.function_tool)

    @staticmethod
    def instrumented():
        return _instrumented(OpenAIAgentsInstrumentor())

    @staticmethod
    def schema(fn):
        tool = agents.function_tool(fn)
        return tool.name, tool.description, tool.params_json_schema

    @staticmethod
    async def run(tools, script, checks=None):
        tools = [
            t if isinstance(t, agents.FunctionTool) else agents.function_tool(t) for t in tools
        ]
        tools = openai_agents.wrap(tools, checks) if checks else tools
        agent = agents.Agent("support", model=ScriptedResponses(script), tools=tools)
        return (await agents.Runner.run(agent, "Help.", context=Deps())).final_output


class MCP:
    """In this process. MCP keeps the first provider it sees, so its own spans are tested apart."""

    current_span = None

    @staticmethod
    def _server(tools):
        server = MCPServer("shop", log_level="WARNING")
        for fn in tools:
            server.tool()(fn)
        return server

    @classmethod
    def schema(cls, fn):
        return asyncio.run(cls._server([fn]).list_tools())

    @classmethod
    async def run(cls, tools, script, checks=None):
        results = []
        middleware = [mcp.middleware(checks)] if checks else None
        async with Client(cls._server(tools), middleware=middleware) as client:
            while not isinstance(move := script(results), str):
                calls = (client.call_tool(*call, meta={"database": SECRET}) for call in move)
                for result in await asyncio.gather(*calls):
                    results.append("\n".join(block.text for block in result.content))
        return move


NEVER = obs.check("effect", read=lambda: "none", expect="some")
CLOSED = obs.Gate(guards=[lambda request: obs.Deny("Closed.")])


def is_oldest(package):
    """CI also runs the integrations' tests on the oldest frameworks, which differ in a few ways."""
    return importlib.metadata.version(package) == internals.oldest_version(package)


def raises_wrong_name(package):
    """Under an old framework, a handler of all errors gets this one too, and only a log tells."""
    return nullcontext() if is_oldest(package) else pytest.raises(TypeError, match="names 'pth'")


def play(framework, tools, checks, *calls):
    """What the model read of each call, and the status of each verdict."""
    with obs.agent("support"):
        read = asyncio.run(framework.run(tools, in_turn(*calls), checks))
        return json.loads(read), [verdict.status for verdict in obs.verdicts()]
