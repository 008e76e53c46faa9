"""examples/live_chat.py, under uvicorn and in Chromium. Its model is scripted."""

import contextlib
import runpy
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import chromium
from tests.support.site import serve
from tests.support.streams import PATIENCE, request, serving, until

EXAMPLE = Path(__file__).parents[2] / "examples" / "live_chat.py"
WAIT = {"timeout": PATIENCE * 1000}


@contextlib.contextmanager
def loaded():
    example = runpy.run_path(str(EXAMPLE))["create_app"].__globals__
    example["PAUSE"] = 0.01
    with contextlib.closing(example["store"]):
        yield example


@pytest.fixture
def example(monkeypatch, request):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "none")
    monkeypatch.setenv("APPROVAL_SECONDS", getattr(request, "param", "300"))
    with loaded() as example:
        yield example


@pytest.fixture
def site(example):
    with serving(example["create_app"]()) as port:
        yield port, example["orders"]
        example["stream"].shutdown()


@pytest.fixture(scope="module")
def browser():
    with chromium.browser() as launched:
        yield launched


@pytest.fixture
def visit(site, browser):
    """Opens the page as a new customer, who asks for a refund if an order is given."""
    contexts = []

    def visit(order=None):
        contexts.append(browser.new_context(viewport={"width": 360, "height": 400}))
        page = contexts[-1].new_page()
        page.goto(f"http://127.0.0.1:{site[0]}/")
        if order:
            ask(page, f"Please refund {order}")
            expect(page.get_by_role("alert")).to_contain_text(f"Refund order {order}?", **WAIT)
        return page

    yield visit
    for context in contexts:
        context.close()


@pytest.fixture
def bank(example):
    """The orders for which the bank has been asked."""
    asked, real = [], example["bank_refund"]

    async def counting(order_id):
        asked.append(order_id)
        await real(order_id)

    example["bank_refund"] = counting
    return asked


def ask(page, message):
    page.get_by_label("Message").fill(message)
    page.get_by_role("button", name="Send").click()


def press(page, name):
    page.get_by_role("button", name=name).click()


def says(page, text):
    expect(page.locator(".said:not(.mine)").last).to_contain_text(text, **WAIT)


def tab(page):
    other = page.context.new_page()
    other.goto(page.url)
    return other


class Line:
    """Holds a page's requests to some address until the test lets each go, as a slow line would."""

    def __init__(self, page, address):
        self._page, self.held = page, []
        page.route(address, lambda route: self.held.append(route))

    def next(self):
        until(lambda: self._page.wait_for_timeout(10) or self.held)
        return self.held.pop(0)


def test_the_user_sees_the_phases_and_stops_or_approves_the_refund(site, visit):
    orders, page, stranger = site[1], visit(), visit()
    for each in (page, stranger):
        expect(each.get_by_role("status")).to_have_text("Live.", **WAIT)

    def ask_and(choice):
        ask(page, "Refund <b>A-17</b>")
        expect(page.get_by_role("alert")).to_contain_text("Refund order A-17?", **WAIT)
        running = page.locator(".running span")
        expect(running).to_have_text(["Making the refund", "Waiting for your approval"], **WAIT)
        expect(running.last).to_be_in_viewport()
        press(page, choice)

    ask_and("Stop")
    says(page, "has not been refunded")
    expect(page.get_by_role("listitem").last).to_contain_text("rejected")
    assert orders["A-17"] == "paid"

    ask_and("Approve")
    says(page, "A-17 is refunded")
    assert orders["A-17"] == "refunded"
    assert page.locator(".mine").first.inner_text() == "Refund <b>A-17</b>"
    assert stranger.get_by_role("log").inner_text() == ""


def test_a_reload_at_the_approval_loses_nothing(visit):
    page = visit("A-17")

    page.reload()

    expect(page.get_by_role("log")).to_contain_text("Please refund A-17", **WAIT)
    expect(page.get_by_role("log")).to_contain_text("Finding the order")
    press(page, "Approve")
    says(page, "A-17 is refunded")


def test_an_approval_while_offline_can_be_given_again(visit, bank):
    page = visit("A-17")
    page.context.set_offline(True)

    press(page, "Approve")

    expect(page.locator("#problem")).to_contain_text("may not have arrived", **WAIT)
    assert bank == []
    page.context.set_offline(False)
    press(page, "Approve")
    says(page, "A-17 is refunded")
    expect(page.locator("#problem")).to_be_hidden()


def test_on_a_slow_line_each_reply_is_shown_and_the_page_says_that_it_is_slow(visit, example):
    page = visit()
    ask(page, "Hello")
    says(page, "Which order")
    line = Line(page, "**/state")
    ask(page, "Please refund A-17")
    first = line.next()
    until(lambda: example["approvals"])

    expect(page.get_by_role("status")).to_have_text("The connection is slow.", **WAIT)
    assert line.held == []
    first.continue_()

    # Events came meanwhile, and the next request is held too. The first reply counts all the same.
    expect(page.get_by_role("alert")).to_contain_text("Refund order A-17?", **WAIT)
    line.next().fulfill(status=502)
    expect(page.get_by_role("status")).to_have_text("Reconnecting…", **WAIT)


def test_an_answer_shows_while_it_is_sent_and_when_it_is_refused(visit, bank):
    page = visit("A-17")
    line, problem = Line(page, "**/approval/**"), page.locator("#problem")

    press(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("Sending “Approve”…")
    expect(page.get_by_role("button", name="Stop")).to_be_disabled()
    line.next().fulfill(status=502, body="<h1>Bad Gateway</h1>")
    expect(problem).to_have_text("Your answer may not have arrived. Please try again.", **WAIT)

    press(page, "Stop")
    route = line.next()
    page.context.clear_cookies()
    route.fulfill(response=route.fetch(headers={"cookie": ""}))
    expect(problem).to_have_text("The session has ended. Reload the page.", **WAIT)
    expect(page.get_by_role("status")).to_contain_text("The session has ended", **WAIT)
    assert bank == []


@pytest.mark.parametrize("fate", ["slow", "lost"])
def test_a_stop_that_came_too_late_is_told(visit, fate):
    page = visit("A-17")
    line = Line(page, "**/approval/**")
    press(page, "Stop")
    if fate == "lost":
        line.next().abort()

    press(tab(page), "Approve")
    says(page, "A-17 is refunded")
    line.next().continue_()

    too_late = "Your answer came too late: the request was already approved."
    expect(page.locator("#problem")).to_have_text(too_late, **WAIT)


def test_an_answer_whose_reply_was_lost_leaves_no_warning(visit, bank):
    page = visit("A-17")
    line = Line(page, "**/approval/**")
    press(page, "Approve")
    route = line.next()
    route.fetch()
    route.abort()
    expect(page.locator("#problem")).to_contain_text("may not have arrived", **WAIT)

    line.next().continue_()

    expect(page.locator("#problem")).to_be_hidden(**WAIT)
    says(page, "A-17 is refunded")
    assert bank == ["A-17"]


def test_a_message_looks_sent_only_once_it_has_arrived(visit):
    page = visit()
    line, note = Line(page, "**/chat"), page.locator(".unsent .delivery")

    ask(page, "Hello")
    expect(note).to_have_text("Sending…")
    line.next().fulfill(status=502)
    expect(note).to_have_text("This may not have arrived. Trying again…", **WAIT)
    line.next().continue_()
    says(page, "Which order")
    expect(note).to_have_count(0)

    ask(page, "Hello again")
    line.next().fulfill(status=403, body="The session has ended.")
    expect(note).to_have_text("Not sent. The session has ended.", **WAIT)


def test_a_message_whose_reply_was_cut_off_still_ends_in_the_true_answer(visit, bank):
    page = visit()
    line = Line(page, "**/chat")
    ask(page, "Please refund A-17")
    route = line.next()
    route.fetch()
    route.abort()

    press(page, "Approve")

    says(page, "A-17 is refunded")
    expect(page.locator(".unsent")).to_have_count(0)
    assert bank == ["A-17"]


def test_the_question_leaves_the_focus_with_a_customer_who_is_typing(visit):
    page = visit()
    ask(page, "Please refund A-17")
    page.get_by_label("Message").focus()

    expect(page.get_by_role("alert")).to_be_visible(**WAIT)
    page.keyboard.type("and A-18")

    expect(page.get_by_label("Message")).to_have_value("and A-18")


def test_more_tabs_than_the_browser_has_connections_do_not_block_the_decision(visit):
    page = visit("A-17")
    tabs = [tab(page) for _ in range(6)]
    page.close()

    press(tabs[-1], "Approve")

    says(tabs[0], "A-17 is refunded")


def test_a_second_copy_on_another_port_leaves_the_session_alone(visit):
    page = visit("A-17")
    with loaded() as second, serving(second["create_app"]()) as port:
        page.request.get(f"http://127.0.0.1:{port}/")
        second["stream"].shutdown()

    press(page, "Approve")

    says(page, "A-17 is refunded")


def test_a_request_that_is_sent_again_runs_once(visit, bank):
    page = visit()
    with page.expect_request("**/chat") as sent:
        ask(page, "Please refund A-17")
    press(page, "Approve")

    assert page.request.fetch(sent.value).ok

    says(page, "A-17 is refunded. I read its status back")
    assert len(page.request.get(f"{page.url}state").json()["turns"]) == 1
    assert bank == ["A-17"]


def test_a_link_from_another_site_leads_to_the_same_conversation(visit):
    page = visit("A-17")
    with serve() as other:
        page.goto(other.add(f"<a href={page.url}>Support</a>", host="localhost"))
        page.get_by_role("link").click()
        page.wait_for_selector("form")
        page.reload()

    press(page, "Approve")
    says(page, "A-17 is refunded")


def test_customers_who_decide_on_one_order_get_one_refund_and_true_words(visit, bank):
    first, second, third = visit("A-17"), visit("A-17"), visit("A-17")

    press(first, "Approve")
    says(first, "A-17 is refunded")
    press(second, "Approve")
    press(third, "Stop")

    says(second, "A-17 is refunded")
    says(third, "Stopped. Order A-17 is refunded")
    assert bank == ["A-17"]


@pytest.mark.parametrize("order", ["A-20", "A-21"], ids=["raises", "does nothing"])
def test_a_bank_that_fails_is_explained_and_not_asked_twice(visit, bank, order):
    page = visit(order)

    press(page, "Approve")
    says(page, "has not confirmed it. I will not ask twice. If the money is not back")
    ask(page, f"Refund {order} now")

    expect(page.locator("article")).to_have_count(2)
    says(page, "has not confirmed it")
    assert bank == [order]


@pytest.mark.parametrize("example", ["0.2"], indirect=True)
def test_an_approval_that_expires_says_so(visit, bank):
    page = visit()

    ask(page, "Please refund A-17")

    says(page, "The time to approve ran out. Order A-17 has not been refunded. Ask me again")
    expect(page.get_by_role("alert")).to_be_hidden(**WAIT)
    assert bank == []


def test_without_a_session_there_are_no_events(site):
    with request(site[0], "/events") as response:
        assert response.status == 403
