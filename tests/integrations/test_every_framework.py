"""What each integration does for tools that nobody has decorated. Only the model is scripted."""

import asyncio
import json
import threading
from contextlib import nullcontext

import pytest

import otel_agent_obs as obs
from tests.support import internals
from tests.support.frameworks import (
    MCP,
    LangChain,
    LangGraph,
    OpenAIAgents,
    PydanticAI,
    at_once,
    in_turn,
)

INSTRUMENTED = [LangChain, LangGraph, PydanticAI, OpenAIAgents]
every_framework = pytest.mark.parametrize("framework", [*INSTRUMENTED, MCP])


class Shop:
    """Says "Done." to every change of plan, and drops that of the account B."""

    def __init__(self, together=1):
        self.plans = {"A": "basic", "B": "basic"}
        self.changes = []
        self._all_started = threading.Barrier(together)
        self.tools = [self.get_account, self.change_plan]

    def get_account(self, account: str) -> dict:
        """Look up an account."""
        return {"account": account, "plan": self.plans[account]}

    def change_plan(self, account: str, plan: str) -> str:
        """Change a plan."""
        self._all_started.wait(60)
        self.changes.append(account)
        if account != "B":
            self.plans[account] = plan
        return "Done."


def checks_with(gate=None, tell=False, **options):
    read = obs.read_tool("get_account", "account")
    check = obs.check("account", read=read, expect=obs.has("plan"), **options)
    return obs.ToolChecks({"change_plan": check}, gate=gate, read_only=["get_*"], tell=tell)


def upgrade(account):
    return "change_plan", {"account": account, "plan": "pro"}


LOOK = ("get_account", {"account": "A"})


def play(framework, tools, script, checks):
    """What the model read, and the run's tool calls."""
    with obs.agent("support"):
        read = json.loads(asyncio.run(framework.run(tools, script, checks)))
        return read, internals.remembered_calls()


@pytest.fixture
def gate(tmp_path):
    store = obs.Store(tmp_path / "gate.db")
    yield obs.Gate(guards=[obs.no_blind_retry], store=store)
    store.close()


@every_framework
def test_a_false_success_is_told_beside_the_tools_answer(framework):
    script = in_turn(upgrade("A"), upgrade("B"))
    (clean, false), _ = play(framework, Shop().tools, script, checks_with(tell=True))
    assert clean == "Done."
    assert false.startswith("Done.\n")
    assert 'expected "pro", read "basic"' in false


@every_framework
def test_without_tell_the_model_reads_only_the_tool(framework):
    read, (call,) = play(framework, Shop().tools, in_turn(upgrade("B")), checks_with())
    assert read == ["Done."]
    assert call.verdicts[0].status != "observed"


@every_framework
def test_a_blind_retry_is_refused_and_a_read_may_repeat(framework, gate):
    shop = Shop()
    script = in_turn(upgrade("B"), upgrade("B"), LOOK, LOOK)
    (_, refusal, *looks), calls = play(framework, shop.tools, script, checks_with(gate))
    assert refusal.startswith("change_plan was not run. An identical call")
    assert shop.changes == ["B"]
    assert all("basic" in str(look) for look in looks)
    assert [(call.tool, call.outcome) for call in calls] == [
        ("change_plan", "ok"),
        ("change_plan", "denied"),
        ("get_account", "ok"),
        ("get_account", "ok"),
    ]


@pytest.mark.parametrize("framework", INSTRUMENTED)
def test_an_argument_that_the_tool_would_drop_gets_no_call_past_the_gate(framework, gate):
    def pay(invoice: str, currency: str = "EUR") -> str:
        """Pay an invoice."""
        paid.append(invoice)
        return "Paid."

    def only_dry_runs(request):
        return None if request.arguments.get("dry_run") else obs.Deny("Closed.")

    paid, made_up = [], ("pay", {"invoice": "A", "dry_run": True})
    closed = obs.ToolChecks({}, gate=obs.Gate(guards=[only_dry_runs]))
    (refusal,), _ = play(framework, [pay], in_turn(made_up), closed)
    assert "Closed." in str(refusal) or "dry_run" in str(refusal)
    once = obs.ToolChecks({"pay": obs.check("paid", read=paid.copy, expect=["A"])}, gate=gate)
    play(framework, [pay], in_turn(("pay", {"invoice": "A"}), made_up), once)
    assert paid == ["A"]


@every_framework
def test_parallel_calls_keep_their_own_verdicts(framework):
    script = at_once(upgrade("A"), upgrade("B"))
    (clean, false), calls = play(framework, Shop(together=2).tools, script, checks_with(tell=True))
    assert (clean, "account/B" in false, "account/A" in false) == ("Done.", True, False)
    observed = {v.target: v.status == "observed" for call in calls for v in call.verdicts}
    assert observed == {"account/A": True, "account/B": False}
    assert [len(call.verdicts) for call in calls] == [1, 1]


@pytest.mark.parametrize("framework", INSTRUMENTED)
@pytest.mark.parametrize("instrumented", [True, False], ids=["its own tracing", "ours alone"])
def test_verdicts_and_denials_land_on_the_one_tool_span(framework, instrumented, gate, summary):
    script = in_turn(upgrade("A"), upgrade("B"), upgrade("B"), LOOK)
    with framework.instrumented() if instrumented else nullcontext():
        _, calls = play(framework, Shop().tools, script, checks_with(gate))
    tools = [s for s in summary.spans if {"execute_tool", "TOOL"} & set(s.attributes.values())]
    clean, false, denied, look = tools
    assert [call.arguments for call in calls[:3]] == [("A", "pro"), *[("B", "pro")] * 2]
    assert all((s.instrumentation_scope.name != "otel_agent_obs") is instrumented for s in tools)
    assert clean.attributes["agent_obs.verdict"] == "observed"
    assert false.attributes["agent_obs.verdict"] != "observed"
    assert denied.attributes["agent_obs.outcome"] == "denied"
    assert summary.parent(summary.one("denied change_plan")) == denied
    assert look.attributes["agent_obs.read_only"] is True
    assert "agent_obs.verdicts.unchecked" not in summary.one("invoke_agent support").attributes


@every_framework
def test_a_transformer_changes_what_the_tool_gets_and_what_is_expected(framework):
    shop = Shop()
    gate = obs.Gate(transformers=[lambda request: {**request.arguments, "plan": "trial"}])
    _, (call,) = play(framework, shop.tools, in_turn(upgrade("A")), checks_with(gate))
    assert (shop.plans["A"], call.verdicts[0].status) == ("trial", "observed")


@every_framework
@pytest.mark.parametrize("otherwise", ["raise", lambda result, verdict: str(verdict)])
def test_a_checks_otherwise_reaches_the_model(framework, otherwise):
    checks = checks_with(otherwise=otherwise)
    (read,), _ = play(framework, Shop().tools, in_turn(upgrade("B")), checks)
    assert 'expected "pro"' in read
    assert "Done." not in read


@every_framework
def test_a_gates_otherwise_reaches_the_model(framework):
    gate = obs.Gate(guards=[lambda request: obs.Deny("Closed.")], otherwise=lambda no: no.reason)
    read, (call,) = play(framework, Shop().tools, in_turn(upgrade("A")), checks_with(gate))
    assert (read, call.outcome) == (["Closed."], "denied")


@every_framework
def test_a_read_that_fails_is_no_state(framework):
    def get_account(account: str) -> str:
        """Look up an account."""
        raise ConnectionError

    anything = obs.check(
        "account", read=obs.read_tool("get_account", "account"), expect=bool, baseline=False
    )
    checks = obs.ToolChecks({"change_plan": anything})
    read, (call,) = play(
        framework, [get_account, Shop().change_plan], in_turn(upgrade("A")), checks
    )
    assert (read, call.verdicts[0].status) == (["Done."], "needs_evidence")


@every_framework
def test_one_rule_for_declined_serves_every_framework(framework):
    def change_plan(account: str, plan: str) -> str:
        """Change a plan."""
        return "Error: the account is frozen"

    checks = checks_with(tell=True, declined=lambda result: result.startswith("Error"))
    read, (call,) = play(
        framework, [Shop().get_account, change_plan], in_turn(upgrade("A")), checks
    )
    assert (read, call.declined, call.verdicts) == (["Error: the account is frozen"], True, ())


@pytest.mark.parametrize("framework", [LangChain, LangGraph, OpenAIAgents])
def test_arguments_that_the_framework_refuses_raise_no_alarm(framework):
    script = in_turn(("change_plan", {"account": "A"}))
    _, calls = play(framework, Shop().tools, script, checks_with())
    assert not any(call.verdicts for call in calls)


@pytest.mark.parametrize("framework", INSTRUMENTED)
def test_a_tool_that_has_obs_tool_too_is_one_call(framework):
    shop = Shop()
    tools = [obs.tool(shop.get_account), obs.tool(shop.change_plan)]
    _, calls = play(framework, tools, in_turn(upgrade("A")), checks_with())
    assert [(call.tool, len(call.verdicts)) for call in calls] == [("change_plan", 1)]


@every_framework
def test_checks_can_be_chosen_for_each_call(framework, gate):
    notes = {}

    def memory(command: str, key: str) -> dict:
        """Get, add or lose a note."""
        if command == "add":
            notes[key] = {"key": key}
        return notes.get(key, {})

    def checks_for(command):
        read = obs.read_tool("memory", "key", command="get")
        check = obs.check("note", read=read, expect=obs.has("key"))
        return obs.READ_ONLY if command == "get" else check

    checks = obs.ToolChecks({"memory": obs.choose(checks_for)}, gate=gate, tell=True)
    asked = [("add", "a"), ("get", "a"), ("get", "a"), ("lose", "b")]
    script = in_turn(*[("memory", {"command": command, "key": key}) for command, key in asked])
    read, calls = play(framework, [memory], script, checks)
    assert [(c.outcome, c.read_only, [v.status for v in c.verdicts]) for c in calls] == [
        ("ok", False, ["observed"]),
        ("ok", True, []),
        ("ok", True, []),
        ("ok", False, ["needs_evidence"]),
    ]
    assert ["did not change" in str(result) for result in read] == [False, False, False, True]


@pytest.mark.parametrize("framework", INSTRUMENTED)
@pytest.mark.parametrize("is_chosen", [False, True])
def test_a_check_that_names_no_argument_of_its_tool_ends_the_run_before_it(framework, is_chosen):
    shop = Shop()
    check = obs.check("account", read=dict, expect=obs.has("plna"))
    checks = obs.ToolChecks({"change_plan": obs.choose(lambda: check) if is_chosen else check})
    with pytest.raises(TypeError, match=r"names 'plna', .* It may name: account, plan"):
        play(framework, shop.tools, in_turn(upgrade("A")), checks)
    assert shop.changes == []


@pytest.mark.parametrize("framework", INSTRUMENTED)
def test_a_check_may_name_an_argument_that_a_call_leaves_out(framework):
    account = {"plan": "basic", "seats": 1}

    def change_plan(plan: str, seats: int = 1) -> None:
        """Change a plan."""
        account["plan"] = plan

    check = obs.check("account", read=account.copy, expect=obs.has("plan", "seats"))
    script = in_turn(("change_plan", {"plan": "pro"}))
    _, (call,) = play(framework, [change_plan], script, obs.ToolChecks({"change_plan": check}))
    assert call.verdicts[0].status == "observed"


@every_framework
def test_a_bare_mapping_is_refused(framework):
    with pytest.raises(TypeError, match=r"must be an obs\.ToolChecks, not a dict"):
        play(framework, [], in_turn(), {"pay": obs.READ_ONLY})
