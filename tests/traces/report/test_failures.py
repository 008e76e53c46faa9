"""`report` lists one failure once, on the call that failed, and apart from unlike ones."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress

import agents
import pytest
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from playwright.sync_api import expect

import otel_agent_obs as obs
from tests.support import internals
from tests.support.command import run_on
from tests.support.frameworks import OpenAIAgents
from tests.support.streams import until
from tests.support.trace_files import AGENT, checked_call, otlp, span


def entries(page):
    return page.locator(".problem:visible .headline").evaluate_all(
        "all => all.map(one => [...one.children].map(part => part.textContent).join(' | '))"
    )


# --- The OpenAI Agents SDK, under OpenInference's instrumentor. The model is scripted. ---


@agents.function_tool
def seats() -> str:
    return "3"


@agents.function_tool
def flaky() -> str:
    raise OSError("try later")


@agents.function_tool(failure_error_function=None)
def save() -> str:
    raise OSError("disk full")


@agents.input_guardrail
def on_topic(context, agent, text):
    return agents.GuardrailFunctionOutput(None, tripwire_triggered=True)


def overloaded(call):
    raise ConnectionError("429 slow down")


def crashing_agents():
    def agent(name, *moves, **options):
        steps = [
            [function_call(move, {}, call_id=f"call-{number}")]
            if isinstance(move, str)
            else ModelStep.respond(move)
            for number, move in enumerate(moves)
        ]
        model = ScriptedModel([*steps, [assistant_message("Done.")]], emit_traces=True)
        return agents.Agent(name, model=model, tools=[seats, flaky, save], **options)

    yield agent("recovers", "flaky")
    yield agent("model", "seats", overloaded)
    yield agent("tool", "save")
    yield agent("guardrail", input_guardrails=[on_topic])
    yield agent("turns", "seats", "seats")
    yield agent("unknown", "teleport")


@pytest.fixture
def crashes(tmp_path):
    def crashes(detail, is_wrapped):
        async def run_all():
            for agent in crashing_agents():
                with suppress(Exception), obs.agent(agent.name) if is_wrapped else nullcontext():
                    await agents.Runner.run(agent, "Help.", max_turns=2)

        obs.configure("desk", file=tmp_path / "crashes.jsonl", detail=detail)
        # In a thread, because the browser holds this thread's event loop.
        with OpenAIAgents.instrumented(), ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, run_all()).result()
        assert obs.flush(30)
        return (tmp_path / "crashes.jsonl").read_bytes()

    return crashes


@pytest.mark.parametrize("detail", ["summary", "transparent"])
@pytest.mark.parametrize("is_wrapped", [False, True], ids=["bare", "in obs.agent"])
def test_each_crash_is_one_entry_that_ended_its_run(view, crashes, detail, is_wrapped):
    spans = crashes(detail, is_wrapped)
    results = view(spans, "--view", "user").locator(".result")
    expect(results).to_have_text(["Not all done", *["Not done"] * 5])
    page = view(spans)
    expected = {
        "unknown": ("turn", "ModelBehaviorError", "Tool not found (tool_name=teleport)"),
        "turns": ("turns", "MaxTurnsExceeded", "Max turns exceeded (max_turns=2)"),
        "guardrail": (
            "turn",
            "InputGuardrailTripwireTriggered",
            "Guardrail tripwire triggered (guardrail=on_topic)",
        ),
        "tool": ("save", "UserError", "Error running tool: disk full"),
        "model": ("generation", "ConnectionError", "Error: 429 slow down"),
    }
    expect(page.locator("a.run .agent")).to_have_text([*expected, "recovers"])
    page.locator("a.run").first.click()
    for call, kind, message in expected.values():
        text = ": ".join([kind] * is_wrapped + [message] * (detail == "transparent"))
        assert entries(page) == [f"{call} | ended the run | {text or 'no reason was recorded'}"]
        expect(page.locator("#run .title .chip").first).to_contain_text("error")
        page.keyboard.press("j")
    (handled,) = entries(page)
    assert handled.startswith("flaky")
    assert "ended the run" not in handled


@pytest.mark.parametrize("is_wrapped", [False, True], ids=["bare", "in obs.agent"])
def test_compare_counts_the_same_crashes(crashes, tmp_path, is_wrapped):
    crashes("summary", is_wrapped)
    assert internals.failed_runs(tmp_path / "crashes.jsonl", pytest.fail) == [False, *[True] * 5]


def test_an_exception_that_another_library_caught_did_not_end_the_run(view, tmp_path):
    chain = {"openinference.span.kind": "CHAIN"}
    raised = [("exception", {"exception.type": "KeyError"})]
    agent = span(1, None, "agent", {"openinference.span.kind": "AGENT"})
    spans = [agent, span(2, 1, "parse", chain, failed=True, events=raised, length=1)]
    assert entries(view(spans)) == ["parse | KeyError"]
    (tmp_path / "caught.json").write_text(json.dumps(otlp(spans)))
    assert internals.failed_runs(tmp_path / "caught.json", pytest.fail) == [False]


# --- Our own calls ---


def test_unlike_errors_and_denials_are_listed_apart(view, recorded):
    @obs.tool
    @obs.Gate(guards=[lambda request: (why := request.arguments["denial"]) and obs.Deny(why)])
    def charge(error=None, denial=None):
        raise RuntimeError(error)

    errors = [
        "DATABASE DISK FULL",
        "card 4242 declined",
        "card 5555 declined",
        "HTTP 429",
        "HTTP 500",
    ]
    calls = [{"error": text} for text in errors] + [{"denial": "Too much."}, {"denial": "Closed."}]
    with obs.agent("desk"):
        for arguments in calls:
            with suppress(RuntimeError, obs.Denied):
                charge(**arguments)
    page = view(recorded())
    assert entries(page) == [
        "charge | RuntimeError: DATABASE DISK FULL",
        "charge | RuntimeError: card … declined",
        "charge | RuntimeError: HTTP 429",
        "charge | RuntimeError: HTTP 500",
        "charge | Too much.",
        "charge | Closed.",
    ]
    page.get_by_text("2 times").click()
    expect(page.locator(".case .note")).to_contain_text(["4242", "5555"])


def test_verdicts_with_unlike_errors_behind_them_are_listed_apart(view):
    def blocked(number, message):
        raised = [("exception", {"exception.type": "OSError", "exception.message": message})]
        call, check = checked_call(number, 1, "blocked")
        return call | {"failed": True, "events": raised}, check

    page = view([span(1, None, None, AGENT), *blocked(2, "disk full"), *blocked(4, "declined")])
    expect(page.locator(".problem .cause")).to_have_text(
        ["OSError: disk full", "OSError: declined"]
    )


def test_an_approval_that_timed_out_is_listed_once_as_unanswered(view, recorded):
    def away(request):
        time.sleep(0.2)

    @obs.tool
    @obs.Gate(guards=[lambda request: obs.Ask("Wipe it?")], approver=away, approval_ttl=0.01)
    def wipe(): ...

    with obs.agent("desk"), suppress(obs.Denied):
        wipe()
    page = view(recorded())
    expect(page.locator(".problem .chip")).to_have_text(["unanswered"])
    assert "rejected" not in page.locator("#run").inner_text()


def test_a_long_false_sentence_is_shown_whole(view, recorded, tmp_path):
    sentence = "After looking at " + "this order and " * 50 + "that one, I have refunded it."
    with obs.agent("desk"):
        obs.check_reply(sentence, actions={"refund": "refunded"})
    expect(view(recorded()).locator(".problem blockquote")).to_have_text(f'"{sentence}"')
    for command in "show", "check":
        assert sentence in run_on(tmp_path, recorded(), command).out


def test_a_claim_is_listed_when_its_payout_later_bounces(view, recorded, tmp_path):
    payouts = {}
    with closing(obs.Store(tmp_path / "agent.db")) as store:

        @obs.tool
        @obs.check(
            "payout", read=lambda id: payouts.get(id), expect="paid", within=0.01, store=store
        )
        def pay(id): ...

        with obs.agent("desk"):
            pay("P-1")
            pay("P-2")
            assert obs.check_reply("I have paid P-1. I have paid P-2.", actions=["pay"]) == []
        before = view(recorded()).locator(".problem .name")
        expect(before).to_have_text(["pay"])
        payouts |= {"P-1": "paid", "P-2": "bounced"}
        verdicts = []
        until(lambda: verdicts.extend(obs.recheck(store)) or len(verdicts) == 2)
    expect(view(recorded()).locator(".problem blockquote")).to_have_text(['"I have paid P-2."'])


def test_a_sql_check_says_how_many_rows_it_touched(view):
    spans = checked_call(1, None, "not_observed", "execute_sql", "UPDATE orders")
    spans[1]["attributes"] |= {"agent_obs.reason": "too_many_rows", "agent_obs.rows": 4200}
    assert entries(view(spans)) == [
        "execute_sql | UPDATE orders: the statement touched more rows than it may · 4,200 rows"
    ]
