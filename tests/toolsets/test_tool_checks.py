"""`ToolChecks` and `read_tool` over a plain dispatcher, sync and async."""

import asyncio
import json
import time

import pytest
from mcp_types import CallToolResult, TextContent

import otel_agent_obs as obs
from tests.support import internals


class Shop:
    def __init__(self):
        self.accounts = {"A": {"plan": "basic"}, "B": {"plan": "basic"}}
        self.calls = []

    def run(self, name, arguments):
        self.calls.append((name, dict(arguments)))
        account = arguments.pop("account")  # as dispatchers do
        if name == "get_account":
            return json.dumps(self.accounts[account])
        if name == "close":
            del self.accounts[account]
        elif name == "change_all":
            self.accounts = {key: dict(arguments) for key in self.accounts}
        elif account != "B":
            self.accounts[account] = arguments
        return "Done."


ACCOUNT = obs.read_tool("get_account", "account")
PLAN = obs.check("account", read=ACCOUNT, expect=obs.has("plan"))


@pytest.fixture(params=["sync", "async"])
def call(request):
    """`call(checks, name, arguments, run)` gives the result and the statuses of the verdicts."""

    def call(checks, name, arguments, run):
        async def arun(name, arguments):
            await asyncio.sleep(0)
            return run(name, arguments)

        with obs.agent("support"):
            if request.param == "sync":
                result = checks.call(name, arguments, run)
            else:
                result = asyncio.run(checks.acall(name, arguments, arun))
            return result, [verdict.status for verdict in obs.verdicts()]

    return call


def upgrade(account):
    return "change_plan", {"account": account, "plan": "pro"}


def test_a_call_has_one_span_with_its_verdict_and_reads_have_none(call, transparent):
    checks = obs.ToolChecks({"change_plan": PLAN})
    assert call(checks, *upgrade("A"), Shop().run) == ("Done.", ["observed"])
    assert transparent.names == [
        "✓ observed account",
        "execute_tool change_plan",
        "invoke_agent support",
    ]
    assert transparent.content("execute_tool", "gen_ai.tool.call.arguments") == upgrade("A")[1]


def test_only_writes_count_as_unchecked(summary):
    checks = obs.ToolChecks({"get_or_make": PLAN}, read_only="get_*")
    with obs.agent("support"):
        for name in "get_account", "change_plan", "get_or_make":
            checks.call(name, {"account": "A", "plan": "pro"}, Shop().run)
    assert summary.one("support").attributes["agent_obs.verdicts.unchecked"] == 1
    assert "agent_obs.read_only" not in summary.one("get_or_make").attributes


def test_reads_pass_no_gate_and_a_denial_runs_nothing(call):
    asked, shop = [], Shop()

    def not_b(request):
        asked.append(request.tool)
        return obs.Deny("Not B.") if request.arguments["account"] == "B" else None

    checks = obs.ToolChecks({"change_plan": PLAN}, gate=obs.Gate(guards=[not_b]))
    call(checks, *upgrade("A"), shop.run)
    with pytest.raises(obs.Denied, match=r"^change_plan was not run\. Not B\.$"):
        call(checks, *upgrade("B"), shop.run)
    assert asked == ["change_plan"] * 2
    assert [name for name, _ in shop.calls] == ["get_account", "change_plan", "get_account"]


def test_a_read_that_failed_may_repeat_and_still_meets_other_guards(call, tmp_path):
    asked, store = [], obs.Store(tmp_path / "gate.db")
    gate = obs.Gate(guards=[obs.no_blind_retry, asked.append], store=store)
    checks = obs.ToolChecks({}, gate=gate, read_only=["get_*"])
    for _ in range(2):
        with pytest.raises(KeyError):
            call(checks, "get_account", {"account": "Z"}, Shop().run)
    assert (len(asked), store.unsettled()) == (2, [])


def test_each_check_of_a_list_gives_its_verdict_and_unchanged_can_read_a_tool(call):
    other = obs.read_tool("get_account", account="B")
    alone = obs.check("others", read=ACCOUNT, expect=obs.has("plan"), unchanged=other)
    checks = obs.ToolChecks({"change_all": [PLAN, alone]})
    arguments = {"account": "A", "plan": "pro"}
    assert call(checks, "change_all", arguments, Shop().run)[1] == ["not_observed", "observed"]


def test_two_reads_of_one_tool_are_one_state_for_calls_that_overlap():
    shop = Shop()

    async def run(name, arguments):
        await asyncio.sleep(0)
        return shop.run(name, arguments)

    same = obs.read_tool("get_account", account=lambda account: account)
    other = obs.check("other", read=same, expect=obs.has("plan"))
    checks = obs.ToolChecks({"change_plan": PLAN, "set_plan": other})

    @obs.agent
    async def both():
        await asyncio.gather(
            *(checks.acall(n, upgrade("A")[1], run) for n in ("change_plan", "set_plan"))
        )
        return {verdict.reason for verdict in obs.verdicts()}

    assert asyncio.run(both()) == {"overlapping_action"}


@pytest.mark.parametrize(
    ("absent", "status"),
    [(lambda error: isinstance(error, KeyError), "observed"), (None, "needs_evidence")],
)
def test_an_error_is_a_failed_read_unless_it_means_absent(call, absent, status):
    read = obs.read_tool("get_account", "account", absent=absent)
    checks = obs.ToolChecks({"close": obs.check("account", read=read, expect=None)})
    assert call(checks, "close", {"account": "A"}, Shop().run)[1] == [status]


def mcp_result(text, **more):
    return CallToolResult(content=[TextContent(text=text)], **more)


@pytest.mark.parametrize(
    ("answer", "state"),
    [
        (mcp_result("[1]", structured_content={"n": 2}), {"n": 2}),
        (mcp_result("[1]"), [1]),
        (mcp_result("gone", is_error=True), None),
        ({"content": [{"type": "text", "text": "[1]"}]}, [1]),
        ({"content": [{"type": "text", "text": "gone"}], "isError": True}, None),
        ({"content": "a record's own field"}, {"content": "a record's own field"}),
        ({"content": []}, {"content": []}),
        ("12345678901234567890123", 12345678901234567890123),
        ("NaN", "NaN"),
        ("paid", "paid"),
    ],
)
def test_the_state_is_the_structured_result_else_json_else_text(call, answer, state):
    read = obs.read_tool("look", absent=lambda error: str(error) == "gone")
    checks = obs.ToolChecks({"act": obs.check("state", read=read, expect=state, baseline=False)})
    assert call(checks, "act", None, lambda name, arguments: answer)[1] == ["observed"]


def test_a_reads_arguments_are_passed_on_fixed_computed_or_left_out():
    shop = Shop()
    read = obs.read_tool("get_account", "account", "region", full=True, q=lambda plan: plan.upper())
    checks = obs.ToolChecks({"change_plan": obs.check("account", read=read, expect=bool)})
    checks.call(*upgrade("A"), shop.run)
    assert shop.calls[0] == ("get_account", {"account": "A", "full": True, "q": "PRO"})


NEVER = obs.check("effect", read=lambda: "none", expect="some")
SENTENCE = "The state of effect (none) did not change after the action."


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        ("Done.", f"Done.\n\n{SENTENCE}"),
        ({"ok": True}, {"result": {"ok": True}, "verdict": SENTENCE}),
        (
            mcp_result("Done.", structured_content={"ok": True}),
            CallToolResult(
                content=[TextContent(text="Done."), TextContent(text=SENTENCE)],
                structured_content={"ok": True},
            ),
        ),
    ],
)
def test_tell_adds_the_verdict_in_the_results_own_form(call, answer, told):
    checks = obs.ToolChecks({"act": NEVER}, tell=True)
    assert call(checks, "act", {}, lambda name, arguments: answer)[0] == told


def test_tell_leaves_out_the_verdicts_of_an_agent_inside_the_tool():
    inner, outer = obs.ToolChecks({"act": NEVER}), obs.ToolChecks({}, tell=True)
    assert outer.call("delegate", {}, lambda *_: inner.call("act", {}, lambda *_: "ok")) == "ok"


def test_an_mcp_error_result_is_a_failed_call_and_is_returned_as_it_was(call, summary):
    error = mcp_result("Frozen.", is_error=True)
    assert call(obs.ToolChecks({}), "refund", {}, lambda name, arguments: error)[0] is error
    assert summary.one("refund").attributes["error.type"] == "tool_error"


@pytest.mark.parametrize("declined", [False, True])
def test_an_error_result_may_be_repeated_only_if_a_check_saw_it_change_nothing(declined, tmp_path):
    store = obs.Store(tmp_path / "gate.db")
    gate = obs.Gate(guards=[obs.no_blind_retry], store=store, failed=lambda result: False)
    check = obs.check("effect", read=lambda: 0, expect=1, declined=lambda result: result.is_error)
    checks = obs.ToolChecks({"refund": check} if declined else {}, gate=gate)
    checks.call("refund", {}, lambda name, arguments: mcp_result("Frozen.", is_error=True))
    assert len(store.unsettled()) == (0 if declined else 1)


def test_a_credential_in_an_mcp_result_is_masked(transparent):
    result = mcp_result('{"user": "ada", "password": "CANARY_secret"}')
    obs.ToolChecks({}).call("sign_up", {}, lambda name, arguments: result)
    assert transparent.content("sign_up", "gen_ai.tool.call.result")["user"] == "ada"
    assert b"CANARY_secret" not in transparent.wire


@pytest.mark.parametrize("obs_tool_is", ["inside", "outside"])
def test_obs_tool_on_the_same_call_keeps_its_masks_and_its_failures(obs_tool_is, transparent):
    tool = obs.tool("pay", display={"card": "mask"}, failed=lambda result: result == "No.")
    check = obs.check("card", read=lambda card: {"card": card}, expect=bool)
    checks = obs.ToolChecks({"pay": check})

    def through_checks(card, pay=lambda card: "No."):
        return checks.call("pay", {"card": card}, lambda name, arguments: pay(**arguments))

    with obs.agent("support"):
        if obs_tool_is == "inside":
            through_checks("CANARY_card", tool(lambda card: "No."))
        else:
            tool(lambda card: through_checks(card))("CANARY_card")
        assert [call.outcome for call in internals.remembered_calls()] == ["error"]
    assert b"CANARY_card" not in transparent.wire


def test_a_verdict_can_come_later(call, tmp_path):
    store, payout = obs.Store(tmp_path / "later.db"), {"1": "queued"}
    check = obs.check("payout", read=lambda id: payout[id], expect="sent", within=60, store=store)
    checks = obs.ToolChecks({"pay_out": check})
    assert call(checks, "pay_out", {"id": "1"}, lambda name, arguments: "ok")[1] == [
        "needs_evidence"
    ]
    payout["1"] = "sent"
    while not (final := obs.recheck(store)):
        time.sleep(0.1)
    assert [verdict.status for verdict in final] == ["observed"]


async def nothing(name=None, arguments=None):
    pass


@pytest.mark.parametrize(
    ("misuse", "complaint"),
    [
        (lambda: obs.ToolChecks([PLAN]), "must map names to checks"),
        (lambda: obs.ToolChecks({"act": ACCOUNT}), "'act' must have an obs.check"),
        (lambda: obs.ToolChecks({}, gate=obs.no_blind_retry), "must be an obs.Gate"),
        (lambda: obs.ToolChecks({}).call("act", '{"a": 1}', print), "parse a model's JSON"),
        (lambda: obs.ToolChecks({}).call("act", {}, nothing), "acall"),
        (
            lambda: obs.ToolChecks({"act": obs.check("c", read=nothing, expect=1)}).call(
                "act", {}, print
            ),
            "async read",
        ),
        (lambda: obs.read_tool("look", "id", id=1), "both as a name and as a keyword"),
        (lambda: obs.read_tool("look", ["id"]), "must be a string"),
    ],
)
def test_misuse_is_refused_before_any_tool_runs(misuse, complaint):
    with pytest.raises(TypeError, match=complaint):
        misuse()


def test_a_read_that_gets_an_error_result_logs_the_fix_and_not_the_text(caplog):
    error = CallToolResult(content=[TextContent(type="text", text="Ada has left")], is_error=True)
    checks = obs.ToolChecks({"change": PLAN})
    checks.call("change", {"account": "A", "plan": "pro"}, lambda name, arguments: error)
    assert "absent=" in caplog.text
    assert "Ada" not in caplog.text


def test_then_picks_a_part_of_the_state_and_may_take_arguments(call):
    field = ACCOUNT.then(lambda state, field: state[field]).then(str.upper)
    checks = obs.ToolChecks({"change_plan": obs.check("plan", read=field, expect="PRO")})
    arguments = {"account": "A", "plan": "pro", "field": "plan"}
    assert call(checks, "change_plan", arguments, Shop().run)[1] == ["observed"]
    assert call(checks, "change_plan", arguments | {"account": "B"}, Shop().run)[1] != ["observed"]


def test_then_leaves_an_absent_state_none_and_its_own_error_is_no_absence(call):
    account = obs.read_tool("get_account", "account", absent=lambda e: isinstance(e, KeyError))
    gone = obs.check("plan", read=account.then(lambda state: state["plan"]), expect=None)
    checks = obs.ToolChecks({"close": gone, "clear": gone})
    assert call(checks, "close", {"account": "A"}, Shop().run)[1] == ["observed"]
    assert call(checks, "clear", {"account": "A"}, Shop().run)[1] == ["needs_evidence"]


@pytest.mark.parametrize("function", ["plan", asyncio.sleep, lambda: None])
def test_then_refuses_what_is_no_plain_function_of_the_state(function):
    with pytest.raises(TypeError, match="then"):
        ACCOUNT.then(function)
