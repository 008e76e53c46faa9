"""A gate under real LangGraph and Pydantic AI, on tools with an injected parameter.

Only the model is scripted.
"""

import asyncio
import json

import pydantic_ai
import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command, interrupt
from pydantic_ai import RunContext
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

import otel_agent_obs as obs
from tests.support.frameworks import SECRET, Deps, LangGraph, PydanticAI, in_turn
from tests.support.recording import Recording
from tests.support.stores import stored_bytes


def asks(request):
    return obs.Ask("Sure?")


def refund_tool(framework, gate, act, kind):
    injected = {LangGraph: ToolRuntime[Deps], PydanticAI: RunContext[Deps]}[framework]

    def plain(context: injected, order_id: str) -> str:
        """Refund an order."""
        deps = context.context if framework is LangGraph else context.deps
        assert deps.database == SECRET
        return act(order_id)

    async def coroutine(context: injected, order_id: str) -> str:
        """Refund an order."""
        return plain(context, order_id)

    refund = plain if kind == "sync" else coroutine
    refund.__name__ = "refund"
    return gate(refund)


@pytest.fixture(params=["sync", "async"])
def kind(request):
    return request.param


@pytest.mark.parametrize("framework", [LangGraph, PydanticAI])
def test_a_blind_retry_is_refused_and_the_model_reads_why(framework, kind, store, url):
    recording, paid = Recording(current_span=framework.current_span), []

    def act(order_id):
        paid.append(order_id)
        return "error: timed out"

    gate = obs.Gate(
        guards=[obs.no_blind_retry], store=store, failed=lambda r: "error" in r, otherwise=str
    )
    call = ("refund", {"order_id": "A-17"})
    with framework.instrumented():
        tools = [refund_tool(framework, gate, act, kind)]
        first, second = json.loads(asyncio.run(framework.run(tools, in_turn(call, call))))

    assert (paid, first) == (["A-17"], "error: timed out")
    assert second.startswith("refund was not run. An identical call")
    assert "reported a failure" in second
    theirs = recording.parent(recording.one("denied refund"))
    assert theirs.instrumentation_scope.name != "otel_agent_obs"
    assert theirs.attributes["agent_obs.gate.decision"] == "denied"
    assert SECRET.encode() not in stored_bytes(url) + recording.wire


def langgraph_legs(refund):
    """A function that starts the run or resumes it, and gives the pause or the result."""

    def model(state):
        call = {"name": "refund", "args": {"order_id": "A-17"}, "id": "call-1"}
        return {"messages": [AIMessage("", tool_calls=[call])]}

    builder = StateGraph(MessagesState, context_schema=Deps)
    builder.add_node(model).add_node("tools", ToolNode([tool(refund)]))
    graph = builder.add_edge(START, "model").add_edge("model", "tools").compile(InMemorySaver())

    def leg(answer=None):
        step = {"messages": [("user", "Help.")]} if answer is None else Command(resume=answer)
        config = {"configurable": {"thread_id": "1"}}
        state = asyncio.run(graph.ainvoke(step, config, context=Deps()))
        paused = state.get("__interrupt__")
        return ("paused", paused[0].value) if paused else state["messages"][-1].text

    return leg


def pydantic_ai_legs(refund):
    def model(messages, info):
        last = messages[-1].parts[-1]
        if isinstance(last, ToolReturnPart):
            return ModelResponse([TextPart(last.content)])
        return ModelResponse([ToolCallPart("refund", {"order_id": "A-17"}, "call-1")])

    agent = pydantic_ai.Agent(
        FunctionModel(model),
        tools=[refund],
        deps_type=Deps,
        output_type=[str, pydantic_ai.DeferredToolRequests],
    )
    history = []

    def leg(answer=None):
        step = {"user_prompt": "Help."}
        if answer is not None:
            results = pydantic_ai.DeferredToolResults(approvals={"call-1": True})
            step = {"message_history": history, "deferred_tool_results": results}
        result = asyncio.run(agent.run(deps=Deps(), **step))
        history[:] = result.all_messages()
        if isinstance(result.output, str):
            return result.output
        return "paused", result.output.metadata["call-1"]

    return leg


def interrupting_approver(request):
    return obs.Decision(True, interrupt({"question": request.reason}))


def deferring_approver(request):
    if not request.arguments["context"].tool_call_approved:
        raise pydantic_ai.ApprovalRequired({"question": request.reason})
    return obs.Decision(True, "operator")


@pytest.mark.parametrize(
    ("framework", "legs", "approver"),
    [
        (LangGraph, langgraph_legs, interrupting_approver),
        (PydanticAI, pydantic_ai_legs, deferring_approver),
    ],
)
def test_an_approver_pauses_the_run_and_it_resumes(framework, legs, approver, kind, store):
    recording, paid = Recording(current_span=framework.current_span), []
    gate = obs.Gate(guards=[obs.no_blind_retry, asks], approver=approver, store=store)
    leg = legs(refund_tool(framework, gate, lambda order: paid.append(order) or "ok", kind))

    with framework.instrumented():
        with obs.agent("support"):
            assert leg() == ("paused", {"question": "Sure?"})
            carrier = obs.inject()
        assert paid == store.unsettled() == []
        with obs.resume(carrier):
            assert leg("operator") == "ok"

    assert paid == ["A-17"]
    assert [(row.event, row.actor) for row in store.audit()][-2:] == [
        ("running", "operator"),
        ("returned", "operator"),
    ]
    waits = recording.all("approval_wait refund")
    assert [span.attributes["agent_obs.outcome"] for span in waits] == ["paused", "ok"]
    assert len({span.context.trace_id for span in recording.spans}) == 1


def as_interrupt(pending):
    interrupt({"id": pending.id})
    return str(pending)


def as_deferral(pending):
    raise pydantic_ai.ApprovalRequired({"id": pending.id})


@pytest.mark.parametrize(
    ("framework", "legs", "otherwise"),
    [(LangGraph, langgraph_legs, as_interrupt), (PydanticAI, pydantic_ai_legs, as_deferral)],
)
def test_a_saved_approval_pauses_the_run_and_it_resumes(framework, legs, otherwise, kind, store):
    paid = []
    gate = obs.Gate(guards=[asks], store=store, otherwise=otherwise)
    leg = legs(refund_tool(framework, gate, lambda order: paid.append(order) or "ok", kind))
    leg = obs.agent("support", conversation_id="thread-1")(leg)
    _, question = leg()
    assert not paid
    store.decide(question["id"], approve=True, actor="operator")
    assert (leg("go on"), paid) == ("ok", ["A-17"])


def test_a_node_that_langgraph_replays_pays_once_and_goes_on(store):
    paid = []
    gate = obs.Gate(guards=[obs.no_blind_retry], store=store, otherwise=str)
    pay = gate(lambda order: paid.append(order))

    def refund(order_id: str) -> str:
        """Refund an order."""
        pay(order_id)
        return interrupt("Tell the customer?")

    leg = obs.agent("support", conversation_id="thread-1")(langgraph_legs(refund))
    assert [leg(), leg("told")] == [("paused", "Tell the customer?"), "told"]
    assert paid == ["A-17"]
