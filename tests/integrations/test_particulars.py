"""What is particular to one framework: its kinds of tool, of error and of result."""

import asyncio
import json
from decimal import Decimal
from typing import Annotated

import agents
import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool, InjectedToolCallId, Tool, ToolException, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode
from langgraph.types import Command
from mcp import Client
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel
from pydantic_ai import ModelRetry

import otel_agent_obs as obs
from otel_agent_obs.integrations import langchain, mcp, openai_agents
from tests.support.frameworks import SECRET, LangGraph, OpenAIAgents, PydanticAI, in_turn

NEVER = obs.check("effect", read=lambda: "none", expect="some")
CLOSED = obs.Gate(guards=[lambda request: obs.Deny("Closed.")])


def play(framework, tools, checks, *calls):
    with obs.agent("support"):
        read = asyncio.run(framework.run(tools, in_turn(*calls), checks))
        return json.loads(read), [verdict.status for verdict in obs.verdicts()]


def through_tool_node(tool, checks, arguments, **options):
    node = ToolNode([tool], wrap_tool_call=langchain.middleware(checks), **options)
    graph = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile()
    call = {"name": tool.name, "args": arguments, "id": "1"}
    return graph.invoke({"messages": [AIMessage("", tool_calls=[call])]})["messages"][-1]


class TestLangChain:
    @pytest.mark.parametrize(
        ("module", "cause", "verdicts"),
        [
            ("langchain.mcp.tools", None, []),
            ("langchain.mcp.tools", ConnectionError(), ["blocked"]),
            ("shop", None, ["blocked"]),
        ],
    )
    def test_the_mcp_adapters_exception_may_be_an_error_result(self, module, cause, verdicts):
        async def pay() -> str:
            """Pay."""
            raise type("Refused", (ToolException,), {"__module__": module})("No.") from cause

        handled = tool(pay).model_copy(update={"handle_tool_error": True})
        check = obs.check("paid", read=lambda: 0, expect=1, declined=lambda result: result.is_error)
        checks = obs.ToolChecks({"pay": check})
        assert play(LangGraph, [handled], checks, ("pay", {})) == (["No."], verdicts)

    def test_a_read_gets_injected_state_and_keeps_its_types(self, transparent):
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

    def test_an_exception_that_the_node_handles_is_blocked_and_told(self):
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

    def test_a_command_is_told_in_its_message(self):
        @tool
        def pay(id: Annotated[str, InjectedToolCallId]) -> Command:
            """Pay."""
            return Command(update={"messages": [ToolMessage("Paid.", tool_call_id=id)]})

        message = through_tool_node(pay, obs.ToolChecks({"pay": NEVER}, tell=True), {})
        assert message.content.startswith("Paid.\n\nThe state")

    def test_a_tool_with_an_artifact_is_denied_or_keeps_it(self):
        @tool(response_format="content_and_artifact")
        def pay() -> tuple:
            """Pay."""
            return [{"type": "text", "text": "Paid."}], {"receipt": 1}

        denial = through_tool_node(pay, obs.ToolChecks({}, gate=CLOSED), {})
        assert (denial.status, denial.content) == ("error", "pay was not run. Closed.")
        told = through_tool_node(pay, obs.ToolChecks({"pay": NEVER}, tell=True), {})
        assert (len(told.content), told.artifact) == (2, {"receipt": 1})

    def test_a_tool_of_one_string_gets_what_a_transformer_made_of_it(self):
        gate = obs.Gate(transformers=[lambda r: {k: v.upper() for k, v in r.arguments.items()}])
        echo = Tool("echo", lambda text: text, "Echo.")
        message = through_tool_node(echo, obs.ToolChecks({}, gate=gate), {"__arg1": "hi"})
        assert message.content == "HI"

    def test_a_tool_with_its_own_invoke_still_passes_the_gate(self):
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

    def test_a_stream_of_events_shows_the_write_once_and_no_read(self):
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

    def test_a_misspelt_read_is_logged_and_is_not_absent(self, caplog):
        def pay() -> str:
            """Pay."""
            return "ok"

        read = obs.read_tool("get_paymnet", absent=lambda error: True)
        checks = obs.ToolChecks({"pay": obs.check("gone", read=read, expect=None, baseline=False)})
        assert play(LangGraph, [pay], checks, ("pay", {})) == (["ok"], ["needs_evidence"])
        assert "'get_paymnet', which is not among" in caplog.text


class TestPydanticAI:
    @staticmethod
    def pay() -> str:
        raise ModelRetry("The card has expired.")

    def test_declined_names_what_the_tool_raised(self):
        check = obs.check("effect", read=lambda: "none", expect="some", declined=ModelRetry)
        checks = obs.ToolChecks({"pay": check}, tell=True)
        assert play(PydanticAI, [self.pay], checks, ("pay", {})) == (["The card has expired."], [])

    def test_a_retry_prompt_is_told_that_the_effect_is_unknown(self):
        checks = obs.ToolChecks({"pay": NEVER}, tell=True)
        (read,), verdicts = play(PydanticAI, [self.pay], checks, ("pay", {}))
        assert verdicts == ["blocked"]
        assert read.startswith("The card has expired.\n\n")

    def test_an_mcp_toolsets_answers_are_judged_as_mcp_results(self):
        def pay(card: str) -> dict:
            """Raises as `MCPToolset` does for an error result, and for a protocol error."""
            if card == "good":
                return {"paid": True}
            raise ModelRetry("No.") from (None if card == "expired" else ConnectionError())

        tool = PydanticAI.as_object(pay, metadata={"meta": None, "annotations": None})
        check = obs.check("paid", read=lambda: 0, expect=1, declined=lambda result: result.is_error)
        checks = obs.ToolChecks({"pay": check})
        found = [play(PydanticAI, [tool], checks, ("pay", {"card": c})) for c in CARDS]
        assert found == list(CARDS.values())


CARDS = {
    "good": ([{"paid": True}], ["needs_evidence"]),
    "expired": (["No."], []),
    "lost": (["No."], ["blocked"]),
}


class Receipt(BaseModel):
    paid: bool


class TestOpenAIAgents:
    @pytest.mark.parametrize("tell", [False, True])
    def test_an_exception_is_blocked_though_the_sdk_makes_text_of_it(self, tell, tmp_path):
        @agents.function_tool(failure_error_function=lambda context, error: "It failed.")
        def pay() -> str:
            raise TimeoutError

        gate = obs.Gate(guards=[obs.no_blind_retry], store=obs.Store(tmp_path / "gate.db"))
        checks = obs.ToolChecks({"pay": NEVER}, gate=gate, tell=tell)
        (first, second), verdicts = play(OpenAIAgents, [pay], checks, ("pay", {}), ("pay", {}))
        assert verdicts == ["blocked"]
        assert first.startswith("It failed.\n\n") if tell else first == "It failed."
        assert "raised TimeoutError" in second

    def test_an_output_schema_lets_a_denial_and_a_verdict_through(self):
        @agents.function_tool(output_type=Receipt)
        def pay() -> Receipt:
            return Receipt(paid=True)

        def read(checks):
            return play(OpenAIAgents, [pay], checks, ("pay", {}))[0][0]

        assert json.loads(read(obs.ToolChecks({}))) == {"paid": True}
        assert "pay was not run. Closed." in read(obs.ToolChecks({}, gate=CLOSED))
        told = read(obs.ToolChecks({"pay": NEVER}, tell=True))
        assert "paid" in told
        assert "did not change" in told

    def test_a_rule_for_approval_is_not_fooled_by_arguments_that_get_converted(self):
        deleted = []

        async def if_forced(context, arguments, call_id):
            return arguments["force"] is True

        @agents.function_tool(needs_approval=if_forced)
        def delete(force: bool) -> str:
            deleted.append(force)
            return "ok"

        for force in "true", False:
            script = in_turn(("delete", {"force": force}))
            asyncio.run(OpenAIAgents.run([delete], script, obs.ToolChecks({})))
        assert deleted == [False]

    def test_the_given_tools_are_left_alone_and_a_missing_one_is_named(self, caplog):
        @agents.function_tool
        def pay() -> str:
            return "ok"

        invoke, search = pay.on_invoke_tool, agents.WebSearchTool()
        copy, same = openai_agents.wrap([pay, search], obs.ToolChecks({"pya": NEVER}))
        assert (pay.on_invoke_tool, same) == (invoke, search)
        assert copy.params_json_schema == pay.params_json_schema
        assert "'pya' (did you mean 'pay'?)" in caplog.text


@pytest.mark.parametrize("mode", ["auto", "legacy"])
class TestMCP:
    @staticmethod
    def call(mode, checks, card):
        server = MCPServer("shop", log_level="CRITICAL")

        @server.tool()
        def pay(card: str) -> Receipt:
            if card == "expired":
                raise ToolError("The card has expired.")
            return Receipt(paid=True)

        async def session():
            async with Client(server, mode=mode, middleware=[mcp.middleware(checks)]) as client:
                return await client.call_tool("pay", {"card": card})

        return asyncio.run(session())

    def test_an_error_result_is_a_failed_call_and_can_be_declined(self, mode, summary):
        no = obs.check("effect", read=lambda: 0, expect=1, declined=lambda result: result.is_error)
        assert self.call(mode, obs.ToolChecks({"pay": no}), "expired").is_error
        assert summary.one("execute_tool pay").attributes["agent_obs.outcome"] == "error"
        assert summary.one("declined effect")

    def test_a_told_result_still_fits_its_schema(self, mode):
        result = self.call(mode, obs.ToolChecks({"pay": NEVER}, tell=True), "good")
        assert (result.structured_content, result.is_error) == ({"paid": True}, False)
        assert "did not change" in result.content[-1].text

    def test_a_denial_is_an_error_result(self, mode):
        result = self.call(mode, obs.ToolChecks({}, gate=CLOSED), "good")
        assert (result.is_error, result.content[0].text) == (True, "pay was not run. Closed.")


@pytest.mark.parametrize("make", [langchain.middleware, mcp.middleware])
def test_a_bare_mapping_is_refused(make):
    with pytest.raises(TypeError, match=r"must be an obs\.ToolChecks, not a dict"):
        make({"pay": NEVER})
