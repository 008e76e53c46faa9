"""`report`, read in real Chromium."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.command import run, run_on
from tests.support.trace_files import AGENT, TOOL, checked_call, model, refund_run, span

MARKUP = "</script><!--<img src=x onerror=\"document.title='hit'\"><b>$data</b>"
PHASE = {"agent_obs.activity.kind": "retrieval"}


def row(page, text):
    return page.locator(".row", has_text=text)


def opened(page, text):
    row(page, text).click()
    return row(page, text).locator("xpath=following-sibling::div")


def test_it_opens_on_the_first_thing_that_went_wrong(view):
    page = view(refund_run())
    current = page.locator("[aria-current]")
    expect(current).to_contain_text("? needs_evidence")
    expect(current).to_contain_text("the state did not change")
    expect(current).to_be_focused()
    expect(page.locator(".problem")).to_contain_text(["needs_evidence", "TimeoutError"])
    page.locator(".problem").last.click()
    expect(current).to_contain_text("execute_tool notify")


@pytest.mark.parametrize(("room", "title_stays"), [(30, True), (-30, False)])
def test_the_page_scrolls_only_to_a_problem_below_the_first_screen(view, room, title_stays):
    spans = refund_run()
    spans[5]["attributes"]["agent_obs.snapshot.state"] = "sha256:" + "0" * 64
    page = view(spans)
    current = page.locator("[aria-current]")
    page.set_viewport_size({"width": page.viewport_size["width"], "height": 2000})
    view(spans)
    bottom = current.evaluate("row => row.getBoundingClientRect().bottom")
    page.set_viewport_size({"width": page.viewport_size["width"], "height": int(bottom + room)})
    view(spans)
    expect(current).to_be_in_viewport()
    expect(page.locator(".hint")).to_be_in_viewport()
    assert (page.evaluate("scrollY") == 0) == title_stays


def test_a_check_that_raised_says_what_it_raised(view):
    raised = {"exception.type": "sqlite3.OperationalError", "exception.message": "no such table"}
    spans = checked_call(1, None, "needs_evidence")
    spans[1]["events"] = [("exception", raised)]
    spans[1]["attributes"] |= {
        "agent_obs.reason": "snapshot_fields_missing",
        "agent_obs.missing_fields": "state",
    }
    page = view(spans)
    said = "raised OperationalError: no such table"
    expect(page.locator(".problem .note")).to_have_text(f"order_status: {said}")
    expect(page.locator("[aria-current] .note")).to_have_text(said)
    expect(page.get_by_text("Missing", exact=True)).to_have_count(0)


def test_one_hint_says_how_to_see_what_digests_stand_for(view):
    digest = {"agent_obs.input.digest": "sha256:" + "0" * 64}
    summary = [span(n, None, None, TOOL | digest) for n in (1, 2)]
    expect(view(summary).locator(".hint code")).to_have_text(
        ["known=", 'detail="transparent"', "configure"]
    )
    expect(view(summary, "--view", "user").locator(".hint")).to_have_count(0)
    content = span(1, None, None, TOOL | digest | {"gen_ai.tool.call.arguments": "{}"})
    expect(view([content]).locator(".hint")).to_have_count(0)


def test_an_error_is_listed_where_it_began(view):
    page = view([span(n, n - 1, failed=True) for n in (1, 2, 3)])
    expect(page.locator(".problem .name")).to_have_text(["span 3"])


def test_a_run_that_went_well_lists_no_problem_and_one_check_does_not_vouch_for_it(view):
    page = view([span(1, None, "invoke_agent a", AGENT), *checked_call(2, 1, "observed")])
    expect(page.get_by_text("What went wrong")).to_be_hidden()
    expect(row(page, "execute_tool")).to_contain_text("✓ observed")
    expect(row(page, "invoke_agent")).not_to_contain_text("observed")


def test_a_phase_opens_into_its_calls_and_a_call_into_its_details(view):
    held = model(1200, 30, 0.002) | {
        "gen_ai.request.model": "small-1",
        "gen_ai.input.messages": '[{"text":"退款"}]',
        "agent_obs.output.digest": "sha256:abc",
        "agent_obs.output.bytes": 12,
    }
    delta = {"agent_obs.state.changed_fields": 1, "agent_obs.state.delta": '{"n":{"after":2}}'}
    page = view(
        [
            span(1, None, "invoke_agent a", AGENT),
            span(2, 1, "retrieval orders", PHASE),
            span(3, 2, "chat small", held, length=250),
            span(4, 2, "state cart", delta),
        ]
    )
    expect(row(page, "chat small")).to_be_hidden()
    row(page, "retrieval orders").click()
    details = opened(page, "chat small")
    facts = ["small-1", "250 ms", "1,200 in / 30 out", "$0.002000"]
    expect(details.locator(".facts dd")).to_have_text(facts)
    expect(details.locator(".blocks dt")).to_have_text(["Input", "Output (digest of 12 bytes)"])
    expect(details.locator(".blocks dd")).to_have_text(['[ { "text": "退款" } ]', "sha256:abc"])
    expect(opened(page, "state cart").locator(".blocks")).to_contain_text('"after": 2')


def test_rows_open_and_close_by_keyboard(view):
    page = view([span(1, None, "chat small", model(7, 3))])
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    expect(row(page, "chat small")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".facts")).to_be_visible()
    page.keyboard.press("Space")
    expect(page.locator(".facts")).to_be_hidden()


def test_markup_stays_text(view, tmp_path):
    held = TOOL | {"gen_ai.tool.call.arguments": MARKUP + "\ud800", MARKUP: MARKUP}
    spans = [span(1, None, MARKUP, held, failed=True)]
    page = view(spans)
    expect(page.locator("[aria-current] .name")).to_have_text(MARKUP)
    expect(page.locator(".blocks dd")).to_contain_text(MARKUP)
    assert page.locator("img, b").count() == 0

    text = (tmp_path / "trace.json").read_text().replace('"shop"', json.dumps(MARKUP))
    assert view(text).title() == MARKUP
    expect(page.locator("h1")).to_have_text(MARKUP)


def test_10000_spans_are_drawn_only_as_they_are_needed(view):
    spans = [span(n, 1, None, TOOL) for n in range(2, 10_001) if n not in (9050, 9051)]
    page = view([span(1, None, None, AGENT), *spans, *checked_call(9050, 1, "blocked")])
    expect(page.locator("[aria-current]")).to_contain_text("blocked")
    expect(page.locator("[aria-current]")).to_be_in_viewport()
    assert page.locator(".row").count() < 300

    page.locator(".more").first.press("Enter")
    expect(page.locator(":focus .name")).to_have_text("span 102")
    expect(page.locator(".more")).to_have_text(["Show more (8,800)", "Show more (898)"])


def test_the_end_of_a_chain_5000_deep_can_be_reached(view):
    page = view([span(n, n - 1) for n in range(1, 5000)] + checked_call(5000, 4999, "blocked"))
    expect(page.locator("[aria-current]")).to_contain_text("order_status")
    expect(page.locator("[aria-current]")).to_be_in_viewport()


def test_a_narrow_screen_needs_no_sideways_scrolling(view):
    long = span(
        8, 1, "x" * 300, TOOL | {"gen_ai.tool.call.result": "y" * 300}, start=0, failed=True
    )
    page = view([*refund_run(), long])
    page.set_viewport_size({"width": 360, "height": 700})
    overflow = "nodes => nodes.filter(node => node.scrollWidth > node.clientWidth).length"
    assert page.locator("html, .card, .panel").evaluate_all(overflow) == 0


def test_the_user_view_holds_phases_and_progress_and_nothing_more(view, tmp_path):
    progress = {
        "agent_obs.progress.done": 2,
        "agent_obs.progress.total": 5,
        "agent_obs.progress.message": "Reading your orders",
    }
    private = {"agent_obs.input": "CANARY", "agent_obs.input.digest": "CANARY"}
    failure = ("exception", {"exception.type": "CANARY", "exception.message": "CANARY"})
    visit = {"agent_obs.machine.to": "confirm", "agent_obs.machine.reason": "CANARY"}
    spans = [
        *refund_run(),
        span(10, 1, "retrieval orders", PHASE | private, failed=True, events=[failure]),
        span(11, 10, "CANARY", TOOL | private, events=[("agent_obs.progress", progress)]),
        span(12, 1, "enter confirm", visit),
        span(13, 1, "denied enter CANARY", {"agent_obs.machine.to": "CANARY"}, failed=True),
    ]
    page = view(spans, "--view", "user")
    names = ["Your request", "orders", "Reading your orders", "confirm"]
    expect(page.locator(".name")).to_have_text(names)
    expect(row(page, "Reading your orders")).to_contain_text("2 of 5")
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    absent = ["CANARY", "refund", "support", "shop", "Timeout", "evidence", "1,200", "0000abc"]
    assert [text for text in absent if text in html] == []


def test_an_input_is_never_overwritten(tmp_path):
    result = run_on(tmp_path, refund_run(), "report", "-o", tmp_path / "trace.json")
    assert result.code == 2
    assert run("show", tmp_path / "trace.json").code == 0


def test_a_missing_folder_is_made(tmp_path):
    page = tmp_path / "absent" / "page.html"
    assert run_on(tmp_path, refund_run(), "report", "-o", page).code == 0
    assert page.stat().st_size


def test_a_page_that_cannot_be_written_is_an_error(tmp_path):
    result = run_on(tmp_path, refund_run(), "report", "-o", tmp_path)
    assert result.code == 2
    assert "cannot write" in result.err


def test_progress_stands_among_the_calls_in_order_of_time(view):
    started = ("agent_obs.progress", {"agent_obs.progress.message": "Halfway"})
    page = view([span(1, None, None, PHASE, start=5, events=[started]), span(2, 1), span(9, 1)])
    expect(page.locator(".inside .inside .name")).to_have_text(["span 2", "Halfway", "span 9"])
