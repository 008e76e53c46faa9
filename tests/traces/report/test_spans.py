"""`report` on what the library and others record: diffs, findings, approvals and conversations."""

import json
import re
from contextlib import suppress
from pathlib import Path

import pytest
from playwright.sync_api import expect

import otel_agent_obs as obs
from tests.support.trace_files import AGENT, TOOL, checked_call, model, span

FOREIGN = Path(__file__).parents[2] / "projection" / "foreign"
PHONE = {"width": 360, "height": 640}


def chips(page, text):
    return page.locator(".row", has_text=text).locator(".chip")


def test_a_difference_deep_in_a_long_state_is_in_view_on_a_phone(view, recorded):
    wanted, notes = "word " * 150 + "6011 " + "more " * 150, ["none"]

    @obs.tool
    @obs.check("note", read=lambda: notes[-1], expect=wanted)
    def write():
        notes.append(wanted.replace("6011", "6101"))

    write()
    page = view(recorded())
    page.set_viewport_size(PHONE)
    page.reload()
    expect(page.locator(".problem mark")).to_have_text(["6011", "6101"])
    expect(page.locator(".problem .diff")).to_be_in_viewport(ratio=1)
    assert page.evaluate("[scrollY, document.documentElement.scrollWidth]") == [0, PHONE["width"]]


def test_mismatches_findings_and_claims_each_have_their_look(view, recorded):
    account = {"plan": "free", "seats": 1}

    def tool(name, act, expect):
        check = obs.check(name, read=lambda: dict(account), expect=expect, declined=lambda r: r)
        checks = obs.ToolChecks({name: check})
        checks.call(name, {"plan": "pro"} if name != "vague" else {"tag": 1}, lambda *_: act())

    with obs.agent("desk"):
        tool("refusing", lambda: "no", obs.has("plan"))
        tool("vague", lambda: account.update(seats=2), obs.reflects())
        tool("wrong", lambda: account.update(plan="<b>basic"), obs.has("plan"))
        obs.check_reply("I have cancelled it.", actions=["cancel"])
    page = view(recorded())
    expect(page.locator(".problem blockquote")).to_have_text('"I have cancelled it."')
    expect(page.locator(".problem .comparison")).to_have_text(['planexpected"pro"read"<b>basic"'])
    expect(chips(page, "execute_tool refusing")).to_have_class(["chip declined"])
    expect(chips(page, "execute_tool vague")).to_have_class(["chip changed"])
    expect(page.locator("#figures")).to_contain_text("0% (0 of 3)1 alarm, 1 declined, 1 changed")


def test_a_summary_names_the_fields_that_differ(view):
    spans = checked_call(1, None, "not_observed")
    spans[1]["attributes"]["agent_obs.mismatched_fields"] = ["plan", "seats"]
    expect(view(spans).locator(".problem .diff")).to_have_text("differs: plan, seats")


def test_awaited_superseded_and_claims_each_have_their_look(view):
    def awaited(number, tool):
        call, first = checked_call(number, 1, "needs_evidence", tool)
        first["attributes"] |= {"agent_obs.action.correlation_id": tool, "agent_obs.final": False}
        return call, first

    later = checked_call(2, 1, "observed")[1] | {"number": 9, "start": 60_000}
    later["attributes"] |= {"agent_obs.action.correlation_id": "ship", "agent_obs.final": True}
    claim = {
        "agent_obs.check": "claim cancel",
        "agent_obs.verdict": "not_observed",
        "agent_obs.reason": "claim_without_call",
        "agent_obs.claim": "I have cancelled it.",
    }
    run = span(1, None, None, AGENT)
    page = view([run, *awaited(2, "ship"), *awaited(4, "pay"), span(6, 1, None, claim), later])
    expect(page.locator(".problem .chip")).to_have_text(["✗ not_observed", "… awaiting evidence"])
    expect(page.locator(".problem blockquote")).to_contain_text("I have cancelled it.")
    expect(chips(page, "execute_tool pay")).to_have_class(["chip awaited"])
    expect(chips(page, "execute_tool ship")).to_have_text(["✓ observed"])
    page.locator(".row", has_text="execute_tool ship").click()
    expect(chips(page, "order_status")).to_have_class(
        ["chip superseded", "chip good", "chip plain"]
    )


@pytest.mark.parametrize(("approve", "words"), [(True, "approved"), (False, "rejected")])
def test_a_paused_run_says_who_decided(view, recorded, tmp_path, approve, words):
    store = obs.Store(tmp_path / "agent.db")

    @obs.tool
    @obs.Gate(guards=[lambda request: obs.Ask("Wipe the disk?")], store=store)
    def wipe(): ...

    with pytest.raises(obs.ApprovalPending) as pending, obs.agent("janitor"):
        wipe()
    assert "paused" in view(recorded()).locator("#run").inner_text()
    store.decide(store.pending()[0].id, approve=approve, actor="dana")
    with obs.resume(pending.value.carrier), suppress(obs.Denied):
        wipe()
    store.close()

    page = view(recorded())
    expect(chips(page, "invoke_agent")).to_have_text([f"{words} by dana"])
    assert "paused" not in page.locator("#run").inner_text()
    expect(page.locator(".problem .note")).to_have_text([] if approve else ["Wipe the disk?"])


def test_an_approval_lasts_as_long_as_it_waited(view):
    answer = {
        "agent_obs.activity.kind": "approval_wait",
        "agent_obs.approval.decision": "approved",
        "agent_obs.approval.wait_seconds": 3.0,
    }
    page = view([span(1, None, "approval_wait wipe", answer)])
    expect(page.locator(".row", has_text="approval_wait").locator(".time")).to_have_text("3.00 s")


@pytest.mark.parametrize(
    "library", ["otel-genai-content", "openinference", "langfuse", "pydantic-ai"]
)
def test_other_libraries_messages_read_as_turns(view, library):
    page = view((FOREIGN / f"{library}.jsonl").read_bytes())
    page.locator("a.run").last.click()
    page.get_by_text("Read the conversation").click()
    expect(page.locator(".speaker")).to_have_text(["system", "user", "assistant", "assistant"])
    expect(page.locator(".exchange .call")).to_contain_text('"order_id": "CANARY_ARG"')
    expect(page.locator(".exchange .result pre")).to_have_text("ok CANARY_RESULT")
    expect(page.locator(".said").last).to_have_text("Refunded. CANARY_REPLY")


def test_numbered_prompts_read_as_turns_with_the_newest_in_view(view):
    held = model(1, 1) | {
        "gen_ai.completion.0.tool_calls.0.id": "c1",
        "gen_ai.completion.0.tool_calls.0.name": "ship",
        "gen_ai.completion.0.tool_calls.0.arguments": '{"order": 7}',
    }
    for number in range(30):
        held[f"gen_ai.prompt.{number}.role"] = "user" if number % 2 else "assistant"
        held[f"gen_ai.prompt.{number}.content"] = f"turn {number}" + "\nline" * 40
    result = {"gen_ai.tool.call.id": "c1", "gen_ai.tool.call.result": '"shipped"'}
    page = view([span(1, None, "chat old", held), span(9, None, None, TOOL | result)])
    page.set_viewport_size(PHONE)
    page.locator(".row", has_text="chat old").click()
    expect(page.locator(".exchange pre")).to_have_text(['{"order": 7}', "shipped"])
    expect(page.locator(".turn").last).to_be_in_viewport(ratio=1)
    assert page.locator(".said").last.inner_text().startswith("turn 29\nline\n")
    page.get_by_text("27 earlier turns").click()
    expect(page.locator(".said")).to_contain_text([f"turn {n}" for n in range(30)])


def test_messages_of_no_known_shape_lose_nothing(view):
    odd = [
        {"role": "user", "parts": [{"type": "hologram", "id": "one"}, "two", None]},
        "three",
        {"role": ["x"], "content": {"four": 4}},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": {}, "response": "five"}]},
    ]
    page = view([span(1, None, None, model(1, 1) | {"gen_ai.input.messages": json.dumps(odd)})])
    page.get_by_text("Read the conversation").click()
    expect(page.locator(".turn")).to_contain_text(["two", "three", "four", "five"])


def exchanges(page):
    page.get_by_text("Read the conversation").click()
    return page.locator(".exchange")


def test_read_the_conversation_passes_over_embeddings(view):
    def call(number, kind):
        held = {"openinference.span.kind": kind, "output.value": f"from the {kind}"}
        return span(number, None, kind, held)

    page = view([call(1, "LLM"), call(2, "EMBEDDING")])
    page.get_by_text("Read the conversation").click()
    expect(page.locator(".said")).to_have_text(["from the LLM"])


GEMINI = [
    {"role": "model", "parts": [{"function_call": {"name": name}} for name in ("look", "pay")]},
    {
        "role": "user",
        "parts": [
            {"function_response": {"name": "pay", "response": {"error": "declined"}}},
            {"function_response": {"name": "look", "response": {"output": "found"}}},
        ],
    },
]
ANTHROPIC = [
    {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": name, "name": name} for name in ("look", "pay")],
    },
    {
        "role": "user",
        "content": [
            {"type": "tool_result", "tool_use_id": "pay", "content": "declined", "is_error": True},
            {"type": "tool_result", "tool_use_id": "look", "content": "found"},
        ],
    },
]


@pytest.mark.parametrize("messages", [GEMINI, ANTHROPIC], ids=["by name", "by id"])
def test_results_out_of_order_find_their_calls_and_errors_show(view, recorded, messages):
    obs.model("scripted")(lambda messages: "Sorry.")(messages)
    look, pay = exchanges(view(recorded())).all()
    expect(look).to_have_text(re.compile("calls look.*result.*found"))
    expect(pay).to_have_text(re.compile("calls pay.*✗ error.*declined"))


def test_the_last_calls_get_their_results_from_the_tools_own_spans(view):
    asked = {f"gen_ai.completion.0.tool_calls.{n}.name": name for n, name in enumerate("ab")}
    tools = [
        span(2, None, "execute_tool b", TOOL | {"gen_ai.tool.call.result": "no"}, failed=True),
        span(3, None, "execute_tool a", TOOL | {"gen_ai.tool.call.result": "yes"}),
    ]
    page = view([span(1, None, None, model(1, 1) | asked), *tools])
    expect(exchanges(page)).to_have_text(["calls aresultyes", "calls b✗ errorno"])
