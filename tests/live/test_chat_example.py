"""examples/live_chat.py, under uvicorn and in Chromium. Its model is scripted."""

import contextlib
import runpy
from pathlib import Path

import pytest
from playwright.sync_api import Error, expect

from tests.support import chromium
from tests.support.site import serve
from tests.support.streams import PATIENCE, request, serving

EXAMPLE = Path(__file__).parents[2] / "examples" / "live_chat.py"
WAIT = {"timeout": PATIENCE * 1000}


@pytest.fixture
def example(monkeypatch, request):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "none")
    monkeypatch.setenv("APPROVAL_SECONDS", getattr(request, "param", "300"))
    example = runpy.run_path(str(EXAMPLE))["create_app"].__globals__
    example["PAUSE"] = 0.01
    yield example
    example["store"].close()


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
    pages = []

    def visit(order=None):
        pages.append(page := chromium.new_page(browser, viewport={"width": 360, "height": 400}))
        page.goto(f"http://127.0.0.1:{site[0]}/")
        if order:
            ask(page, f"Please refund {order}")
            expect(page.get_by_role("alert")).to_contain_text(f"Refund order {order}?", **WAIT)
        return page

    yield visit
    for page in pages:
        page.close()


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
        expect(page.get_by_role("alert")).to_be_focused()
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


def test_a_cut_connection_still_ends_in_the_true_answer(visit, bank):
    page, held = visit(), []

    def cut(route):  # The server gets the request, and the page never its answer.
        with contextlib.suppress(Error):
            route.fetch(timeout=1000)
        route.abort()
        held.append(route)

    page.route("**/chat", cut)
    ask(page, "Please refund A-17")
    expect(page.get_by_role("alert")).to_be_visible(**WAIT)
    while not held:
        page.wait_for_timeout(50)

    press(page, "Approve")

    says(page, "A-17 is refunded")
    assert bank == ["A-17"]


def test_a_request_that_is_sent_again_runs_once(visit, bank):
    page = visit()
    with page.expect_request("**/chat") as sent:
        ask(page, "Please refund A-17")
    press(page, "Approve")

    again = page.request.fetch(sent.value)

    assert "A-17 is refunded. I read its status back" in again.json()
    assert len(page.request.get(f"{page.url}turns").json()) == 1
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
