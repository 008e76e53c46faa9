"""`report --view user` says only what the trace records. The library itself writes the traces."""

import re
import subprocess
import sys
import time
from contextlib import closing, nullcontext, suppress
from pathlib import Path

import pytest
from playwright.sync_api import expect

import otel_agent_obs as obs
from tests.support import chromium
from tests.support.command import run_on
from tests.support.trace_files import AGENT, TOOL, span

EXAMPLE = Path(__file__).parents[3] / "examples" / "approve_deletion.py"
ASKING = "Asking for approval"


def lines_of(folder, content):
    """Each line's name and result. The first is that of the whole run."""
    page = folder / "user.html"
    assert run_on(folder, content, "report", "--view", "user", "-o", page).code == 0
    return re.findall(r'class="name">([^<]*)<.*?class="result">([^<]*)<', page.read_text("utf-8"))


@pytest.fixture(params=["summary", "transparent"])
def results(request, tmp_path):
    """Traces this process, and gives the result of each line so far."""
    path = tmp_path / "recorded.jsonl"
    obs.configure("desk", file=path, detail=request.param)
    return lambda: obs.flush(30) and [word for _, word in lines_of(tmp_path, path.read_bytes())]


@pytest.fixture
def store(tmp_path):
    with closing(obs.Store(tmp_path / "agent.db")) as store:
        yield store


def asking(store, **options):
    @obs.tool
    @obs.Gate(guards=[lambda request: obs.Ask("Wipe it?")], store=store, **options)
    def wipe(disk="a"): ...

    return wipe


def paused(call, scope):
    with pytest.raises(obs.ApprovalPending) as pending, scope:
        call()
    return pending.value


def refunding(*writes, gate=lambda tool: tool):
    """A checked tool, which writes each of these statuses in turn."""
    orders, statuses = {}, iter(writes)

    @obs.tool
    @gate
    @obs.check("order", read=lambda order: orders.get(order, "paid"), expect="refunded")
    def refund(order):
        orders[order] = next(statuses)

    return refund


def test_the_example_that_asks_twice_is_one_line_until_it_is_approved(view, tmp_path):
    def step():
        subprocess.run([sys.executable, EXAMPLE, tmp_path], check=True, capture_output=True)
        return (tmp_path / "traces.jsonl").read_bytes()

    step()
    page = view(step(), "--view", "user")
    expect(page.locator("li .name")).to_have_text([ASKING])
    expect(page.locator(".result")).to_have_text(["Waiting", "Waiting"])

    with closing(obs.Store(tmp_path / "agent.db")) as store:
        store.decide(store.pending()[0].id, approve=True, actor="dana")
    assert lines_of(tmp_path, step()) == [("Your request", "Done"), (ASKING, "Approved")]


def test_resuming_only_to_say_so_leaves_the_request_waiting(results, store):
    pending = paused(asking(store), obs.agent("desk"))
    with obs.resume(pending.carrier), obs.activity("reply", "Saying that it is still pending"):
        pass
    assert results() == ["Waiting", "Waiting", "Done"]


@pytest.mark.parametrize(
    ("approve", "expected"), [(True, ["Done", "Approved"]), (False, ["Not approved"] * 2)]
)
def test_an_approval_that_expired_waits_for_the_new_one(results, store, approve, expected):
    first = paused(asking(store, approval_ttl=0.01), obs.agent("desk"))
    time.sleep(0.02)
    second = paused(asking(store), obs.resume(first.carrier))
    assert second.id != first.id
    assert results() == ["Waiting", "Waiting"]

    store.decide(second.id, approve=approve, actor="dana")
    with obs.resume(second.carrier), suppress(obs.Denied):
        asking(store)()
    assert results() == expected


def test_two_calls_that_wait_are_two_lines(results, store):
    wipe = asking(store)
    with obs.agent("desk"):
        first, _ = [paused(lambda d=disk: wipe(d), nullcontext()) for disk in "ab"]
    store.decide(first.id, approve=True, actor="dana")
    with obs.resume(first.carrier):
        wipe("a")
    assert results() == ["Waiting", "Approved", "Waiting"]


def test_an_approver_who_never_answered_did_not_reject(results, store):
    wipe = asking(store, approver=lambda request: time.sleep(0.2), approval_ttl=0.01)
    with obs.agent("desk"), suppress(obs.Denied):
        wipe()
    assert results() == ["No answer", "No answer"]


def test_a_pause_with_no_gate_is_not_done_because_the_run_went_on(tmp_path):
    spans = [span(1, None, None, AGENT | {"agent_obs.outcome": "paused"}), span(2, 1, start=500)]
    assert lines_of(tmp_path, spans) == [("Your request", "Continued")]


@pytest.mark.parametrize(("later", "expected"), [("refund", "Done"), ("notify", "Waiting")])
def test_a_call_that_a_framework_paused_waits_until_it_is_replayed(tmp_path, later, expected):
    spans = [
        span(1, None, None, AGENT),
        span(2, 1, "refund", TOOL | {"agent_obs.outcome": "paused"}, length=1),
        span(3, 1, later, TOOL, start=500),
    ]
    assert lines_of(tmp_path, spans) == [("Your request", expected)]


@pytest.mark.parametrize(
    ("status", "expected"), [("refunded", ["Done"] * 3), ("paid", ["Not confirmed"] * 3)]
)
def test_a_refused_repeat_stands_as_its_first_call_does(results, store, status, expected):
    gate = obs.Gate(guards=[obs.no_blind_retry], store=store, remember_for=60)
    refund = refunding(status, gate=gate)
    with obs.agent("desk"):
        with obs.activity("act", "Refunding"):
            refund("A-1")
        with pytest.raises(obs.Denied), obs.activity("act", "Refunding again"):
            refund("A-1")
    assert results() == expected


def test_a_refusal_for_another_reason_is_not_done(results):
    refund = refunding(gate=obs.Gate(guards=[lambda request: obs.Deny("Too much.")]))
    with obs.agent("desk"), suppress(obs.Denied), obs.activity("act", "Refunding"):
        refund("A-1")
    assert results() == ["Not all done", "Not done"]


@pytest.mark.parametrize(("again", "whole"), [("A-1", "Done"), ("A-2", "Not all done")])
def test_a_wrong_write_stays_with_its_phase_though_a_later_one_mends_it(results, again, whole):
    refund = refunding("cancelled", "refunded")
    with obs.agent("desk"):
        for order in "A-1", again:
            with obs.activity("act", "Refunding"):
                refund(order)
    assert results() == [whole, "Not all done", "Done"]


def test_a_call_that_differs_only_in_a_masked_argument_mends_nothing(results):
    @obs.tool(display={"card": "mask"})
    def charge(card):
        assert card == "good card"

    with obs.agent("desk"):
        for card in "poor card", "good card":
            with suppress(AssertionError):
                charge(card)
    assert results() == ["Not all done"]


@pytest.mark.parametrize("is_caught_inside", [False, True])
def test_a_visit_whose_retry_worked_was_tried_again(results, is_caught_inside):
    machine, divisors = obs.StateMachine("m", {"query": ["query"]}, "query"), [1, 0]
    query = obs.tool("query")(lambda: 1 / divisors.pop())
    inside = suppress(ZeroDivisionError) if is_caught_inside else nullcontext()
    with obs.agent("desk"):
        for _ in range(2):
            with suppress(ZeroDivisionError), machine.enter("query"), inside:
                query()
    assert results() == ["Done", "Tried again", "Done"]


@pytest.mark.parametrize(
    ("kind", "read_only", "expected"),
    [("retrieval", False, "Done"), ("act", True, "Done"), ("act", False, "Not all done")],
)
def test_only_a_read_is_mended_by_a_call_with_other_arguments(results, kind, read_only, expected):
    @obs.tool(read_only=read_only)
    def search(word):
        return {"order": 1}[word]

    with obs.agent("desk"), obs.activity(kind, "Finding it"):
        with suppress(KeyError):
            search("odrer")
        search("order")
    assert results() == [expected, expected]


@pytest.mark.parametrize(("is_sent_back", "whole"), [(True, "Done"), (False, "Not confirmed")])
def test_a_false_claim_doubts_the_run_and_not_the_writing(results, is_sent_back, whole):
    with obs.agent("desk"):
        with obs.activity("reply"):
            assert obs.check_reply("I have refunded it.", actions=["refund"])
        if is_sent_back:
            refunding("refunded")("A-1")
    assert results() == [whole, "Done"]


@pytest.mark.parametrize(
    ("replies", "whole"),
    [
        ([("a.py exists.", False), ("So a.py exists.", True)], "Done"),
        ([("a.py exists.", False), ("b.py exists.", True)], "Not confirmed"),
        ([("a.py exists.", False), ("I am finished.", True)], "Not confirmed"),
        ([("a.py exists.", True), ("a.py exists.", False)], "Not confirmed"),
    ],
)
def test_a_false_fact_doubts_the_run_until_that_fact_holds(results, replies, whole):
    with obs.agent("coder"):
        for reply, is_so in replies:
            obs.check_reply(reply, facts={r"\S+ exists": lambda match: is_so})  # noqa: B023
    assert results() == [whole]


def test_a_phase_that_a_timeout_ended_is_as_unsure_as_its_check(results):
    @obs.tool
    @obs.check("order", read=lambda: "paid", expect="refunded")
    def refund():
        raise TimeoutError

    with obs.agent("desk"), suppress(TimeoutError), obs.activity("act", "Refunding"):
        refund()
    assert results() == ["Not confirmed", "Not confirmed"]


def test_times_are_in_the_readers_zone_and_runs_have_no_numbers(browser, tmp_path):
    path = tmp_path / "user.html"
    spans = [span(1, None, None, AGENT, trace=number) for number in (1, 2)]
    run_on(tmp_path, spans, "report", "--view", "user", "-o", path)
    with closing(chromium.new_page(browser, timezone_id="Asia/Tokyo", locale="en-GB")) as page:
        page.goto(path.as_uri())
        expect(page.locator("time")).to_have_text(["16 Jun 2025, 00:06"] * 2)
        expect(page.get_by_role("heading", level=2)).to_have_text(["Your request"] * 2)


def test_the_user_page_tells_done_from_not_done_in_plain_words(view, recorded):
    @obs.activity("intent")
    def parse_request(): ...

    @obs.tool
    @obs.check("state", read=iter([1, 2]).__next__, expect=3)
    def quietly_fails(): ...

    divisors = [1, 0]

    @obs.tool
    def flaky():
        return 1 / divisors.pop()

    with obs.agent("desk"):
        parse_request()
        with obs.activity("react_round"):
            with suppress(ZeroDivisionError):
                flaky()
            flaky()
        with suppress(OSError), obs.activity("retrieval", "find <i>your</i> order"):
            raise OSError("CANARY")
        with obs.activity("step", "send the money"):
            quietly_fails()
    page = view(recorded(), "--view", "user")
    names = [
        "Understanding the request",
        "Working on it",
        "find <i>your</i> order",
        "send the money",
    ]
    expect(page.locator("li .name")).to_have_text(names)
    results = ["Not all done", "Done", "Done", "Not done", "Not all done"]
    expect(page.locator(".result")).to_have_text(results)
    leaks = ["CANARY", "Error", "react", "intent", "parse_", "quietly", " ms"]
    assert [word for word in leaks if word in page.content()] == []
