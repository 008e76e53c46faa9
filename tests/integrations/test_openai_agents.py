"""The OpenAI Agents SDK's kinds of tool, error and result."""

import asyncio
import json
from contextlib import nullcontext

import agents
import pytest
from pydantic import BaseModel

import otel_agent_obs as obs
from otel_agent_obs.integrations import openai_agents
from tests.support.frameworks import (
    CLOSED,
    NEVER,
    OpenAIAgents,
    ScriptedResponses,
    in_turn,
    play,
)


class Receipt(BaseModel):
    paid: bool


@pytest.mark.parametrize("tell", [False, True])
def test_an_exception_is_blocked_though_the_sdk_makes_text_of_it(tell, tmp_path):
    @agents.function_tool(failure_error_function=lambda context, error: "It failed.")
    def pay() -> str:
        raise TimeoutError

    gate = obs.Gate(guards=[obs.no_blind_retry], store=obs.Store(tmp_path / "gate.db"))
    checks = obs.ToolChecks({"pay": NEVER}, gate=gate, tell=tell)
    (first, second), verdicts = play(OpenAIAgents, [pay], checks, ("pay", {}), ("pay", {}))
    assert verdicts == ["blocked"]
    assert first.startswith("It failed.\n\n") if tell else first == "It failed."
    assert "raised TimeoutError" in second


def test_an_output_schema_lets_a_denial_and_a_verdict_through():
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


def test_a_rule_for_approval_is_as_strict_as_without_checks():
    deleted = []

    async def if_forced(context, arguments, call_id):
        return arguments["force"] is True

    @agents.function_tool(needs_approval=if_forced)
    def delete(force: bool) -> str:
        deleted.append(force)
        return "ok"

    def deletions(checks):
        deleted.clear()
        for force in "true", False:  # Newer versions ask for an approval of what they must convert.
            asyncio.run(OpenAIAgents.run([delete], in_turn(("delete", {"force": force})), checks))
        return list(deleted)

    assert deletions(obs.ToolChecks({})) == deletions(None) != []


def test_the_given_tools_are_left_alone_and_a_missing_one_is_named(caplog):
    @agents.function_tool
    def pay() -> str:
        return "ok"

    invoke, search = pay.on_invoke_tool, agents.WebSearchTool()
    copy, same = openai_agents.wrap([pay, search], obs.ToolChecks({"pya": NEVER}))
    assert (pay.on_invoke_tool, same) == (invoke, search)
    assert copy.params_json_schema == pay.params_json_schema
    assert "'pya' (did you mean 'pay'?)" in caplog.text


class Line(BaseModel):
    cents: int | None


def test_a_guard_judges_arguments_as_the_tool_will_get_them():
    judged, got = [], []

    def pay(force: bool, lines: list[Line], rate: float, note: str) -> None:
        got.append({"force": force, "lines": [dict(*lines)], "rate": rate, "note": note})

    gate = obs.Gate(guards=[lambda request: judged.append(dict(request.arguments))])
    sent = {"force": "false", "lines": [{"cents": "500"}], "rate": "1.5", "note": "7"}
    play(OpenAIAgents, [pay], obs.ToolChecks({}, gate=gate), ("pay", sent))
    assert judged == got == [{"force": False, "lines": [{"cents": 500}], "rate": 1.5, "note": "7"}]


def test_a_transformer_serves_a_tool_that_has_a_rule_for_approval():
    async def never(context, arguments, call_id):
        return False

    @agents.function_tool(needs_approval=never)
    def echo(text: str) -> str:
        return text

    checks = obs.ToolChecks({}, gate=obs.Gate(transformers=[lambda request: {"text": "new"}]))
    assert play(OpenAIAgents, [echo], checks, ("echo", {"text": "old"})) == (["new"], [])


IMAGE = {"type": "image", "image_url": "https://example.com/screen.png"}


@pytest.mark.parametrize(
    "result",
    [
        IMAGE,
        agents.ToolOutputImage(**IMAGE),
        [{"type": "text", "text": "Clicked."}, IMAGE],
        (IMAGE,),
    ],
)
def test_an_image_stays_beside_the_verdict(result):
    def click():
        return result

    checks = obs.ToolChecks({"click": NEVER}, tell=True)
    ((*_, image, verdict),), _ = play(OpenAIAgents, [click], checks, ("click", {}))
    assert image == {"type": "input_image", "image_url": IMAGE["image_url"]}
    assert "did not change" in verdict["text"]


def namespace(name, works=True):
    account = {"plan": "basic"}

    @agents.function_tool
    def get_plan() -> dict:
        return dict(account)

    @agents.function_tool
    def set_plan(plan: str) -> str:
        account["plan"] = plan if works else "basic"
        return "Done."

    return agents.tool_namespace(name=name, description=name, tools=[get_plan, set_plan])


PLAN = obs.check("plan", read=obs.read_tool("get_plan"), expect=obs.has("plan"))
UPGRADES = [(f"{name}.set_plan", {"plan": "pro"}) for name in ("crm", "billing")]


@pytest.mark.parametrize("instrumented", [True, False], ids=["its own tracing", "ours alone"])
def test_namesakes_in_two_namespaces_are_two_tools(instrumented, tmp_path, summary, caplog):
    store = obs.Store(tmp_path / "gate.db")
    gate = obs.Gate(guards=[obs.no_blind_retry], store=store)
    checks = obs.ToolChecks({"set_plan": PLAN}, gate=gate, tell=True)
    tools = [*namespace("crm", works=False), *namespace("billing")]
    with OpenAIAgents.instrumented() if instrumented else nullcontext():
        (crm, billing), verdicts = play(OpenAIAgents, tools, checks, *UPGRADES)
    assert (verdicts, billing) == (["needs_evidence", "observed"], "Done.")
    assert 'read "basic"' in crm
    assert [call.tool for call in store.unsettled()] == ["crm.set_plan"]
    assert (
        len([s for s in summary.spans if {"execute_tool", "TOOL"} & {*s.attributes.values()}]) == 2
    )
    assert "was not given" not in caplog.text


def test_a_check_may_be_for_the_tool_of_one_namespace():
    tools = [*namespace("crm", works=False), *namespace("billing")]
    checks = obs.ToolChecks({"billing.set_plan": PLAN})
    assert play(OpenAIAgents, tools, checks, *UPGRADES) == (["Done."] * 2, ["observed"])


@pytest.mark.parametrize("checked_before_it", [False, True])
def test_a_pause_in_an_agent_that_serves_as_a_tool_is_a_pause(checked_before_it, tmp_path, summary):
    order = {"status": "paid", "note": ""}

    @agents.function_tool
    @obs.check("note", read=lambda: order["note"], expect="asked")
    def note() -> None:
        order["note"] = "asked"

    @agents.function_tool(needs_approval=True)
    def refund() -> None:
        order["status"] = "refunded"

    steps = [("note", {})] * checked_before_it + [("refund", {})]
    billing = agents.Agent(
        "billing", model=ScriptedResponses(in_turn(*steps)), tools=[note, refund]
    )
    store = obs.Store(tmp_path / "gate.db")
    check = obs.check("order", read=lambda: order["status"], expect="refunded")
    gate = obs.Gate(guards=[obs.no_blind_retry], store=store)
    tools = openai_agents.wrap(
        [billing.as_tool("billing", "Refunds.")], obs.ToolChecks({"billing": check}, gate=gate)
    )
    model = ScriptedResponses(in_turn(("billing", {"input": "Refund."})))
    front = agents.Agent("front", model=model, tools=tools)

    async def both_legs():
        state = (await agents.Runner.run(front, "Refund.")).to_state()
        state.approve(*state.get_interruptions())
        await agents.Runner.run(front, state)

    asyncio.run(both_legs())
    assert [span.name for span in summary.all(" order")] == ["✓ observed order"]
    outcomes = [span.attributes["agent_obs.outcome"] for span in summary.all("execute_tool")]
    assert (outcomes, store.unsettled()) == (["paused", "ok"], [])
