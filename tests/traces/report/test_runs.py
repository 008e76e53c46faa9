"""`report` on many runs: the way from the list to what went wrong, and back."""

import json

import pytest
from playwright.sync_api import expect

from tests.support import internals
from tests.support.command import run_on
from tests.support.trace_files import AGENT, TOOL, checked_call, model, otlp, span

TIMEOUT = {"error.type": "TimeoutError"}


def a_run(number):
    """Every tenth run sets the wrong plan, and every twenty-fifth cannot tell about its refund."""
    spans = [
        span(1, None, "invoke_agent desk", AGENT | {"gen_ai.conversation.id": f"chat-{number}-"}),
        span(2, 1, "chat small", model(10, 2, 0.25)),
        *checked_call(3, 1, "observed" if number % 10 else "not_observed", "set_plan", "account"),
        *checked_call(5, 1, "observed" if number % 25 else "blocked"),
    ]
    if number % 10 == 0:
        mismatch = {"field": "plan", "expected": "pro", "read": f"basic{number}x"}
        spans[3]["attributes"]["agent_obs.mismatches"] = json.dumps([mismatch])
    return [one | {"trace": number, "start": number * 1000 + one["start"]} for one in spans]


def runs(number):
    return [one for number in range(1, number + 1) for one in a_run(number)]


def test_300_runs_open_at_the_top_with_like_failures_as_one(view):
    page = view(runs(300))
    assert page.evaluate("scrollY") == 0
    expect(page.locator(".problem .name")).to_have_text(["set_plan", "refund"])
    expect(page.locator(".like > summary")).to_have_text(
        ["30 times in 30 runs", "12 times in 12 runs"]
    )
    expect(page.locator(".problem .value")).to_have_text(['"pro"', '"basic300x"'])
    newest = ["2025-06-15 15:11:40 UTC", "desk", "chat-300-", "⊘ blocked", "10 ms", "$0.25"]
    expect(page.locator("a.run").first.locator("> span")).to_have_text(newest)

    page.locator(".like > summary").first.click()
    for part in "run …00000122", "15:11:30", "basic290x":
        expect(page.locator(".case").nth(1)).to_contain_text(part)

    far_down = page.locator("a.run", has_text="chat-210-")
    far_down.scroll_into_view_if_needed()
    top = page.evaluate("scrollY")
    far_down.press("Enter")
    expect(page.locator("#run .problem .diff")).to_be_in_viewport(ratio=1)
    page.go_back()
    expect(far_down).to_be_focused()
    assert page.evaluate("scrollY") == top > 0


def test_search_and_filters_narrow_both_lists_and_survive_a_reload(view):
    page = view(runs(50))
    listed = page.locator("a.run .talk")
    page.keyboard.press("/")
    page.keyboard.type("BASIC20x")
    expect(listed).to_have_text(["chat-20-"])
    page.get_by_role("link", name="Clear").click()
    expect(listed).to_have_count(50)

    page.get_by_label("Verdict").select_option("blocked")
    page.get_by_label("Tool").select_option("set_plan")
    expect(page.get_by_role("status")).to_contain_text("0 of 50 runs match")
    page.get_by_label("Tool").select_option("refund")
    page.get_by_label("Check").select_option("order_status")
    page.reload()
    expect(page.get_by_label("Verdict")).to_have_value("blocked")
    expect(listed).to_have_text(["chat-50-", "chat-25-"])
    expect(page.locator(".problem .name")).to_have_text(["refund"])
    listed.first.click()
    expect(page.locator("[aria-current]")).to_contain_text("blocked")


def test_keys_go_through_the_runs_with_one_failure_and_back_to_the_list(view):
    page = view(runs(30))
    first = page.locator("#overview .problem").first
    first.press("Enter")
    for key, place, read in [("j", 2, 20), ("j", 3, 10), ("j", 3, 10), ("k", 2, 20)]:
        page.keyboard.press(key)
        expect(page.locator(".standing")).to_have_text(f"{place} of 3 with this failure")
        expect(page.locator("#run .problem")).to_contain_text(f"basic{read}x")
    page.keyboard.press("Escape")
    expect(first).to_be_focused()


def test_each_span_has_an_address(view):
    page = view(runs(3))
    page.locator("a.run").nth(1).click()
    page.locator(".row", has_text="chat small").click()
    assert page.url.endswith(f"#run={2:032x}&span={2:016x}")
    page.reload()
    expect(page.locator("[aria-current]")).to_contain_text("chat small")
    expect(page.locator("#run header")).to_contain_text("chat-2-")
    page.goto(page.url.partition("#")[0] + "#run=gone&span=%")
    expect(page.locator("a.run")).to_have_count(3)


def test_handled_errors_do_not_push_a_false_success_out_of_sight(view):
    handled = [span(n, 1, f"execute_tool t{n}", TOOL | TIMEOUT, failed=True) for n in range(2, 9)]
    page = view([span(1, None, None, AGENT), *handled, *checked_call(20, 1, "not_observed")])
    first = page.locator(".problem").first
    expect(first).to_contain_text("not_observed")
    page.locator(".problem").last.click()
    expect(page.locator("[aria-current]")).to_contain_text("execute_tool t6")
    page.go_back()
    expect(page.locator(".problem").last).to_be_focused()


@pytest.mark.parametrize("fatal", ["KeyError", "TimeoutError"])
def test_the_error_that_ended_a_run_leads_though_a_child_failed_earlier(view, fatal):
    page = view(
        [
            span(1, None, "invoke_agent a", AGENT | {"error.type": fatal}, failed=True, length=99),
            span(2, 1, "execute_tool look", TOOL | TIMEOUT, failed=True),
            span(20, 1, "chat small", model(1, 1)),
        ]
    )
    expect(page.locator(".problem .headline")).to_have_text(
        [f"invoke_agent aended the run{fatal}", "lookTimeoutError"]
    )


def test_a_closed_row_shows_the_worst_that_is_inside_it(view):
    page = view(
        [
            span(1, None, "invoke_agent a", AGENT),
            span(2, 1, "execute_tool outer", TOOL),
            *checked_call(3, 2, "observed"),
            span(5, 2, "execute_tool notify", TOOL | TIMEOUT, failed=True),
            span(6, None, None, trace=1, start=0),
        ]
    )
    expect(page.locator("a.run").first.locator(".chip")).to_have_text(
        ["1 error inside", "1 unchecked"]
    )
    page.locator("a.run").first.click()
    expect(page.locator(".row", has_text="tool outer").locator(".chip")).to_have_text(
        ["1 error inside"]
    )


def test_the_cost_says_what_it_leaves_out(view):
    unpriced = span(9, 1, None, model(5, 5), trace=2)
    page = view([*runs(2), unpriced])
    expect(page.locator("#figures")).to_contain_text("$0.50and 1 call with no known price")
    expect(page.locator("a.run .cost")).to_have_text(["$0.25", "≥ $0.25"])


def test_a_span_is_found_among_rows_that_are_not_drawn(view):
    held = [TOOL | {"gen_ai.tool.call.result": f"order-{n % 400}x"} for n in range(1000)]
    page = view([span(1, None, None, AGENT), *(span(n, 1, None, held[n]) for n in range(2, 1000))])
    page.get_by_label("Find a span").fill("order-150x")
    for key, number in [("Enter", 150), ("Enter", 550), ("Shift+Enter", 150), ("Shift+Enter", 950)]:
        page.keyboard.press(key)
        expect(page.locator("[aria-current] .name")).to_have_text(f"span {number}")
    expect(page.locator("[aria-current]")).to_be_in_viewport()
    expect(page.get_by_role("status")).to_have_text("3 of 3")


def test_like_failures_are_shown_by_one_that_has_its_values(view):
    summary = a_run(20)
    del summary[3]["attributes"]["agent_obs.mismatches"]
    summary[3]["attributes"]["agent_obs.mismatched_fields"] = ["plan"]
    page = view([*a_run(10), *summary])
    expect(page.locator(".like > summary")).to_have_text("2 times in 2 runs")
    expect(page.locator(".problem .value")).to_have_text(['"pro"', '"basic10x"'])


def test_a_run_names_its_release_and_is_found_by_it(view):
    releases = [otlp(a_run(n), resource={"service.version": f"2.{n}.0-rc"}) for n in (1, 2)]
    page = view(json.dumps(releases))
    page.get_by_role("searchbox").fill("2.1.0-rc")
    expect(page.locator("a.run")).to_have_count(1)
    page.locator("a.run").click()
    expect(page.locator("#run header")).to_contain_text("chat-1- · version 2.1.0-rc")


def test_a_page_too_large_for_a_browser_comes_with_advice(tmp_path, monkeypatch):
    command = ("report", "-o", tmp_path / "report.html")
    assert run_on(tmp_path, runs(2), *command).err == ""
    internals.override(monkeypatch, heavy_report_bytes=1000)
    assert "Narrow it with --since" in run_on(tmp_path, runs(2), *command).err


def test_the_observed_share_leads_overall_and_for_each_tool(view):
    page = view([*runs(20), span(9, 1, "execute_tool notify", TOOL, trace=1)])
    first = page.locator("#figures > div").first
    expect(first).to_have_text("Writes observed92.7% (38 of 41)2 alarms, 1 unchecked")
    expect(page.locator(".tool")).to_have_text(
        [
            "set_plan90%18 of 20 observed · 2 alarms",
            "notify0%0 of 1 observed · 1 unchecked",
            "refund100%20 of 20 observed",
        ]
    )
    page.locator(".tool", has_text="notify").click()
    expect(page.locator("a.run .talk")).to_have_text(["chat-1-"])


def test_keys_go_through_all_the_runs_with_problems(view):
    page = view(runs(30))
    page.locator("#figures").get_by_role("link", name="4 of 30").click()
    expect(page.get_by_label("Verdict")).to_have_value("problem")
    page.locator("a.run").first.click()
    for place, number in enumerate([30, 25, 20, 10], 1):
        expect(page.locator(".standing")).to_have_text(f"{place} of 4 with problems")
        expect(page.locator("#run header")).to_contain_text(f"chat-{number}-")
        page.keyboard.press("j")


@pytest.mark.parametrize("number", [1, 3])
def test_a_link_to_what_is_not_in_the_file_says_so(view, number):
    page = view(runs(number))
    address, notice = page.url, page.get_by_role("alert")
    for place, what in [("run=abc", "run abc"), (f"run={1:032x}&span=def", "span def")]:
        page.goto(f"{address}#{place}")
        expect(notice).to_have_text(f"The link is to {what}, which is not in this file.")
    page.goto(f"{address}#run={1:032x}")
    expect(notice).to_be_hidden()
