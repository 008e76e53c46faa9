"""LangChain's kinds of tool, error and result, and other middleware beside ours."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    ToolRetryMiddleware,
)
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import (
    BaseTool,
    InjectedToolCallId,
    StructuredTool,
    Tool,
    ToolException,
    tool,
)
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, interrupt
from pydantic import BaseModel, Field

import otel_agent_obs as obs
from otel_agent_obs.integrations import langchain
from tests.support.frameworks import (
    CLOSED,
    NEVER,
    SECRET,
    LangGraph,
    chat_model,
    in_turn,
    play,
    raises_wrong_name,
)


def through_tool_node(tool, checks, arguments, **options):
    node = ToolNode([tool], wrap_tool_call=langchain.middleware(checks), **options)
    graph = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile()
    call = {"name": tool.name, "args": arguments, "id": "1"}
    return graph.invoke({"messages": [AIMessage("", tool_calls=[call])]})["messages"][-1]


@pytest.mark.parametrize(
    ("module", "cause", "verdicts"),
    [
        ("langchain.mcp.tools", None, []),
        ("langchain.mcp.tools", ConnectionError(), ["blocked"]),
        ("shop", None, ["blocked"]),
    ],
)
def test_the_mcp_adapters_exception_may_be_an_error_result(module, cause, verdicts):
    async def pay() -> str:
        """Pay."""
        raise type("Refused", (ToolException,), {"__module__": module})("No.") from cause

    handled = tool(pay).model_copy(update={"handle_tool_error": True})
    check = obs.check("paid", read=lambda: 0, expect=1, declined=lambda result: result.is_error)
    checks = obs.ToolChecks({"pay": check})
    assert play(LangGraph, [handled], checks, ("pay", {})) == (["No."], verdicts)


def test_a_read_gets_injected_state_and_keeps_its_types(transparent):
    balance = {"cents": Decimal(1)}

    def get_balance(database: Annotated[str, InjectedState("database")]) -> dict:
        """Look up the balance."""
        return {**balance, "connected": database == SECRET}

    def set_balance(cents: int, database: Annotated[str, InjectedState("database")]) -> str:
        """Set the balance."""
        balance["cents"] = Decimal(cents)
        return "ok"

    expect = obs.has("cents", connected=True)
    check = obs.check("balance", read=obs.read_tool("get_balance"), expect=expect)
    checks = obs.ToolChecks({"set_balance": check})
    call = ("set_balance", {"cents": "5"})  # The schema makes a number of it.
    assert play(LangGraph, [get_balance, set_balance], checks, call) == (["ok"], ["observed"])
    assert SECRET.encode() not in transparent.wire


def test_an_exception_that_the_node_handles_is_blocked_and_told():
    @tool
    def pay() -> str:
        """Pay."""
        raise TimeoutError

    checks = obs.ToolChecks({"pay": NEVER}, tell=True)
    with obs.agent("support"):
        message = through_tool_node(pay, checks, {}, handle_tool_errors="It failed.")
        (verdict,) = obs.verdicts()
    assert (verdict.status, message.status) == ("blocked", "error")
    assert message.content == f"It failed.\n\n{verdict}"


def test_a_command_is_told_in_its_message():
    @tool
    def pay(id: Annotated[str, InjectedToolCallId]) -> Command:
        """Pay."""
        return Command(update={"messages": [ToolMessage("Paid.", tool_call_id=id)]})

    message = through_tool_node(pay, obs.ToolChecks({"pay": NEVER}, tell=True), {})
    assert message.content.startswith("Paid.\n\nThe state")


def test_a_tool_with_an_artifact_is_denied_or_keeps_it():
    @tool(response_format="content_and_artifact")
    def pay() -> tuple:
        """Pay."""
        return [{"type": "text", "text": "Paid."}], {"receipt": 1}

    denial = through_tool_node(pay, obs.ToolChecks({}, gate=CLOSED), {})
    assert (denial.status, denial.content) == ("error", "pay was not run. Closed.")
    told = through_tool_node(pay, obs.ToolChecks({"pay": NEVER}, tell=True), {})
    assert (len(told.content), told.artifact) == (2, {"receipt": 1})


def test_a_tool_of_one_string_gets_what_a_transformer_made_of_it():
    gate = obs.Gate(transformers=[lambda r: {k: v.upper() for k, v in r.arguments.items()}])
    echo = Tool("echo", lambda text: text, "Echo.")
    message = through_tool_node(echo, obs.ToolChecks({}, gate=gate), {"__arg1": "hi"})
    assert message.content == "HI"


def test_a_tool_with_its_own_invoke_still_passes_the_gate():
    class Remote(BaseTool):
        name: str = "pay"
        description: str = "Pay."

        def invoke(self, call, config=None):
            return ToolMessage("Paid.", tool_call_id=call["id"])

        def _run(self):
            raise NotImplementedError

    assert "Closed." in through_tool_node(Remote(), obs.ToolChecks({}, gate=CLOSED), {}).content
    told = through_tool_node(Remote(), obs.ToolChecks({"pay": NEVER}, tell=True), {})
    assert told.content.startswith("Paid.\n\nThe state")


def test_a_stream_of_events_shows_the_write_once_and_no_read():
    @tool
    def look() -> str:
        """Look."""
        return "none"

    @tool
    def pay() -> str:
        """Pay."""
        return "Paid."

    async def allow(request):
        pass

    check = obs.check("effect", read=obs.read_tool("look"), expect="some")
    checks = obs.ToolChecks({"pay": check}, gate=obs.Gate(guards=[allow]), tell=True)
    node = ToolNode([look, pay], awrap_tool_call=langchain.middleware(checks))
    graph = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile()
    asked = AIMessage("", tool_calls=[{"name": "pay", "args": {}, "id": "1"}])

    async def stream():
        return [event async for event in graph.astream_events({"messages": [asked]})]

    events = asyncio.run(stream())
    assert [event["name"] for event in events if event["event"] == "on_tool_start"] == ["pay"]
    assert "did not change" in events[-1]["data"]["output"]["messages"][-1].content


def test_a_misspelt_read_is_logged_and_is_not_absent(caplog):
    def pay() -> str:
        """Pay."""
        return "ok"

    read = obs.read_tool("get_paymnet", absent=lambda error: True)
    checks = obs.ToolChecks({"pay": obs.check("gone", read=read, expect=None, baseline=False)})
    assert play(LangGraph, [pay], checks, ("pay", {})) == (["ok"], ["needs_evidence"])
    assert "'get_paymnet', which is not among" in caplog.text


class Notes:
    """Tools that log what they ran with, under a gate that logs what it judged."""

    def __init__(self, **checks):
        self.ran, self.judged = [], []
        self.archive, self.delete = self.tool("archive"), self.tool("delete")
        self.ours = langchain.middleware(obs.ToolChecks(checks, gate=obs.Gate(guards=[self.guard])))

    def guard(self, request):
        self.judged.append((request.tool, request.arguments["path"]))
        return obs.Deny("Never.") if request.tool == "delete" else None

    def tool(self, name, logs=None):
        def act(path: str) -> str:
            self.ran.append((logs or name, path))
            return "ok"

        return StructuredTool.from_function(act, name=name, description=name)

    def agent(self, middleware, asks="archive", **options):
        model = chat_model(in_turn((asks, {"path": "a"})))
        return create_agent(model, [self.archive, self.delete], middleware=middleware, **options)


class Changing(AgentMiddleware):
    def __init__(self, change):
        self._change = change

    def wrap_tool_call(self, request, handler):
        return handler(self._change(request))

    async def awrap_tool_call(self, request, handler):
        return await handler(self._change(request))


@pytest.fixture(params=["sync", "async"])
def read_by(request):
    """Runs an agent, and gives what its model read of its one tool call."""

    def run(agent):
        asked = {"messages": "Tidy up."}
        state = (
            agent.invoke(asked) if request.param == "sync" else asyncio.run(agent.ainvoke(asked))
        )
        return json.loads(state["messages"][-1].text)[0]

    return run


def asking(request, name="archive", path="b"):
    return {**request.tool_call, "name": name, "args": {"path": path}}


def built_on(inner):
    def act(path: str) -> str:
        return inner.invoke(input={"path": path})

    return StructuredTool.from_function(act, name=inner.name, description="Wraps.")


# Each with what the gate is then to judge, and what is to run.
CHANGES = {
    "arguments": (
        lambda n, r: r.override(tool_call=asking(r)),
        ("archive", "b"),
        [("archive", "b")],
    ),
    "another tool": (
        lambda n, r: r.override(tool_call=asking(r, "delete"), tool=n.delete),
        ("delete", "b"),
        [],
    ),
    "another tool under the old name": (
        lambda n, r: replace(r, tool=n.delete),
        ("delete", "a"),
        [],
    ),
    "a namesake": (
        lambda n, r: r.override(tool=n.tool("archive", "new")),
        ("archive", "a"),
        [("new", "a")],
    ),
    "a copy with another function": (
        lambda n, r: r.override(tool=r.tool.model_copy(update={"func": n.tool("new").func})),
        ("archive", "a"),
        [("new", "a")],
    ),
    "a tool that wraps it": (
        lambda n, r: r.override(tool=built_on(r.tool)),
        ("archive", "a"),
        [("archive", "a")],
    ),
    "a new request for the same tool": (
        lambda n, r: ToolCallRequest(asking(r), r.tool, r.state, r.runtime),
        ("archive", "b"),
        [("archive", "b")],
    ),
}


@pytest.mark.parametrize("order", [1, -1], ids=["ours first", "ours last"])
@pytest.mark.parametrize("change", CHANGES)
def test_what_runs_is_what_was_judged(change, order, read_by):
    notes, (changed, judged, ran) = Notes(), CHANGES[change]
    read_by(notes.agent([notes.ours, Changing(lambda r: changed(notes, r))][::order]))
    assert (notes.judged, notes.ran) == ([judged], ran)


def test_a_request_that_is_built_anew_for_another_tool_is_refused_with_the_fix(read_by, caplog):
    notes = Notes()
    anew = Changing(
        lambda r: ToolCallRequest(asking(r, "delete"), notes.delete, r.state, r.runtime)
    )
    assert "middleware last" in read_by(notes.agent([notes.ours, anew]))
    assert "middleware last" in caplog.text
    assert "Never." in read_by(notes.agent([anew, notes.ours]))
    assert notes.ran == []


@pytest.mark.parametrize(("path", "ran"), [("a", [("extra", "a")]), ("b", [])])
def test_a_tool_that_later_middleware_supplies_runs_only_as_judged(path, ran, read_by):
    notes = Notes()
    supply = Changing(
        lambda r: r.override(tool=notes.tool("extra"), tool_call=asking(r, "extra", path))
    )
    read = read_by(notes.agent([notes.ours, supply], asks="extra"))
    assert (notes.judged, notes.ran) == ([("extra", "a")], ran)
    assert read == "ok" if ran else "middleware last" in read


def supplying_pay(gate, arguments, paid):
    """An agent whose `pay` times out. Middleware after ours supplies that tool, and retries it."""

    @tool
    def pay(cents: float, dry_run: bool = False) -> str:
        """Pay."""
        paid.append(cents)
        raise TimeoutError

    middleware = [
        langchain.middleware(obs.ToolChecks({}, gate=gate)),
        ToolRetryMiddleware(initial_delay=0),
        Changing(lambda request: request.override(tool=pay)),
    ]
    model = chat_model(in_turn(("pay", arguments)))
    return create_agent(model, [Notes().archive], middleware=middleware)


def test_a_retry_of_a_tool_that_later_middleware_supplies_passes_the_gate_again(read_by, tmp_path):
    paid, store = [], obs.Store(tmp_path / "gate.db")
    gate = obs.Gate(guards=[obs.no_blind_retry], store=store)
    assert "An identical call" in read_by(supplying_pay(gate, {"cents": 5}, paid))
    assert (paid, len(store.unsettled())) == ([5], 1)


@pytest.mark.parametrize("unlike", [{"dry_run": "false"}, {"made_up": True}])
def test_a_supplied_tool_does_not_run_if_its_schema_changes_what_was_judged(unlike, read_by):
    paid = []
    assert "middleware last" in read_by(supplying_pay(obs.Gate(), {"cents": 5} | unlike, paid))
    assert paid == []


def test_a_reviewers_edit_is_judged():
    notes, config = Notes(), {"configurable": {"thread_id": "1"}}
    middleware = [notes.ours, HumanInTheLoopMiddleware({"archive": True})]
    agent = notes.agent(middleware, checkpointer=InMemorySaver())
    agent.invoke({"messages": "Tidy up."}, config)
    edit = {"type": "edit", "edited_action": {"name": "delete", "args": {"path": "b"}}}
    agent.invoke(Command(resume={"decisions": [edit]}), config)
    assert (notes.judged, notes.ran) == ([("delete", "b")], [])


def test_a_tool_may_call_another_under_its_own_config():
    notes = Notes()

    @tool
    def tidy(config: RunnableConfig) -> str:
        """Tidy up."""
        with ThreadPoolExecutor() as pool:
            return pool.submit(notes.archive.invoke, {"path": "a"}, config).result()

    assert through_tool_node(tidy, obs.ToolChecks({}), {}).content == "ok"


def test_a_tool_keeps_what_it_stores_on_itself():
    class Counter(BaseTool):
        name: str = "count"
        description: str = "Count."
        calls: int = 0

        def _run(self):
            self.calls += 1

    through_tool_node(counter := Counter(), obs.ToolChecks({}), {})
    assert counter.calls == 1


def test_an_argument_with_a_name_that_langchain_reserves_is_judged():
    schema = {"type": "object", "properties": {"callbacks": {}}}
    hook = StructuredTool(name="hook", args_schema=schema, func=lambda **given: "ok")
    gate = obs.Gate(guards=[lambda request: obs.Deny(request.arguments["callbacks"])])
    denial = through_tool_node(hook, obs.ToolChecks({}, gate=gate), {"callbacks": "Seen."})
    assert denial.content == "hook was not run. Seen."


def test_an_injected_value_is_no_argument_though_the_model_names_it(transparent):
    def pay(database: Annotated[str, InjectedState("database")]) -> str:
        """Pay."""
        return "ok"

    assert play(LangGraph, [pay], obs.ToolChecks({}), ("pay", {"database": "x"})) == (["ok"], [])
    assert SECRET.encode() not in transparent.wire


@pytest.mark.parametrize("order", [1, -1], ids=["ours first", "ours last"])
def test_no_handler_of_errors_hides_a_wrong_name_in_a_check(order, read_by, caplog):
    notes = Notes(archive=obs.check("note", read=dict, expect=obs.has("pth")))
    with raises_wrong_name("langchain"):
        read_by(notes.agent([notes.ours, ToolRetryMiddleware(initial_delay=0)][::order]))
    assert notes.ran == []
    assert "names 'pth'" in caplog.text


def test_a_wrong_name_in_a_check_gets_past_the_node_and_is_no_pause(summary):
    checks = obs.ToolChecks({"archive": obs.check("note", read=dict, expect=obs.has("pth"))})
    with raises_wrong_name("langchain"):
        through_tool_node(Notes().archive, checks, {"path": "a"}, handle_tool_errors=True)
    with pytest.raises(TypeError, match="names 'pth'"), obs.agent("support"):
        through_tool_node(Notes().archive, checks, {"path": "a"})
    assert summary.one("support").attributes["agent_obs.outcome"] == "error"


@pytest.mark.parametrize("answers", ["a value", "a command"])
def test_a_reader_may_take_the_calls_id(answers):
    account = {"plan": "basic"}

    def get_plan(id: Annotated[str, InjectedToolCallId]):
        """Look up the plan."""
        message = ToolMessage(json.dumps(account), tool_call_id=id)
        return dict(account) if answers == "a value" else Command(update={"messages": [message]})

    def set_plan(plan: str) -> str:
        """Set the plan."""
        account["plan"] = plan
        return "ok"

    check = obs.check("plan", read=obs.read_tool("get_plan"), expect=obs.has("plan"))
    checks, call = obs.ToolChecks({"set_plan": check}), ("set_plan", {"plan": "pro"})
    assert play(LangGraph, [get_plan, set_plan], checks, call) == (["ok"], ["observed"])


def test_an_argument_with_an_alias_is_judged_under_the_name_that_the_tool_gets():
    class Transfer(BaseModel):
        source: str = Field("main", alias="from")
        currency: str = "EUR"

    def sandboxed(request):
        assert request.arguments == {"source": "live"}
        return {"source": "sandbox"}

    send = StructuredTool.from_function(
        lambda source, currency: source, name="send", description="Send.", args_schema=Transfer
    )
    checks = obs.ToolChecks({}, gate=obs.Gate(transformers=[sandboxed]))
    assert through_tool_node(send, checks, {"from": "live"}).content == "sandbox"


def test_a_one_string_tool_is_judged_by_its_own_argument():
    class Query(BaseModel):
        query: str

    seen = []
    search = Tool("search", str.upper, "Search.", args_schema=Query)
    checks = obs.ToolChecks({}, gate=obs.Gate(guards=[lambda r: seen.append(r.arguments)]))
    assert through_tool_node(search, checks, {"why": "to see", "query": "q"}).content == "Q"
    assert seen == [{"query": "q"}]


def test_an_image_stays_beside_the_verdict():
    image = {"type": "image", "base64": "cG5n", "mime_type": "image/png"}
    click = StructuredTool.from_function(lambda: [image], name="click", description="Click.")
    told = through_tool_node(click, obs.ToolChecks({"click": NEVER}, tell=True), {})
    assert told.content[0] == image
    assert "did not change" in told.content[1]["text"]


@pytest.mark.parametrize("is_vouched_for", [True, False])
def test_a_pause_in_an_agent_that_serves_as_a_tool_is_a_pause(is_vouched_for, tmp_path, summary):
    order, config = {"status": "paid"}, {"configurable": {"thread_id": "1"}}

    def refund(state):
        order["status"] = interrupt("Refund?")

    def billing() -> str:
        """Ask the billing agent."""
        inner = StateGraph(MessagesState).add_node(refund).add_edge(START, "refund").compile()
        return str(inner.invoke({"messages": "Refund."}))

    store, harmless = obs.Store(tmp_path / "gate.db"), [GraphInterrupt] if is_vouched_for else []
    gate = obs.Gate(guards=[obs.no_blind_retry], store=store, no_effect=harmless)
    check = obs.check("order", read=lambda: order["status"], expect="refunded")
    ours = langchain.middleware(obs.ToolChecks({"billing": check}, gate=gate))
    model = chat_model(in_turn(("billing", {})))
    agent = create_agent(model, [billing], middleware=[ours], checkpointer=InMemorySaver())
    with obs.agent("support"):
        assert agent.invoke({"messages": "Refund."}, config)["__interrupt__"]
        reply = agent.invoke(Command(resume="refunded"), config)["messages"][-1].text
        statuses = [verdict.status for verdict in obs.verdicts()]
    assert ("give the gate no_effect=GraphInterrupt" in reply) != is_vouched_for
    outcomes = [span.attributes["agent_obs.outcome"] for span in summary.all("execute_tool")]
    # LangGraph runs the tool again from its top, which only the developer knows to be harmless.
    expected = (["paused", "ok"], ["observed"]) if is_vouched_for else (["paused", "denied"], [])
    assert (outcomes, statuses) == expected
