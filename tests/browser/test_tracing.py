"""A scan is a span, and the page's content follows the view."""

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from playwright.sync_api import Error

import otel_agent_obs as obs
from otel_agent_obs.browser import observe_page
from tests.support.internals import digest_of
from tests.support.recording import Recording

PAGE = "<title>CANARY</title><button>CANARY</button><input value=CANARY><p>CANARY</p>"


def test_the_summary_has_counts_and_no_content(summary, page, site):
    page.goto(site.add(PAGE, "/CANARY"))
    with obs.agent("shopper"):
        view = observe_page(page)

    span = summary.one("observe_page")
    assert {k: v for k, v in span.attributes.items() if k.startswith("agent_obs.page.")} == {
        "agent_obs.page.elements": 2,
        "agent_obs.page.fingerprint": digest_of(view.fingerprint),
        "agent_obs.page.bytes": len(view.text),
        "agent_obs.page.skipped_frames": 0,
    }
    assert summary.parent(span).name == "invoke_agent shopper"
    assert b"CANARY" not in summary.wire


def test_a_transparent_view_has_the_text_and_address_and_the_live_span_does_not(
    transparent, see, page
):
    live = InMemorySpanExporter()
    trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(live))

    view = see(PAGE)

    attributes = transparent.one("observe_page").attributes
    assert attributes["agent_obs.page.text"] == view.text
    assert attributes["agent_obs.page.url"] == page.url
    (span,) = live.get_finished_spans()
    assert "CANARY" not in span.to_json()
    assert page.url not in span.to_json()


def test_a_digest_key_hides_the_plain_fingerprint(see):
    recording = Recording(digest_key="a key")
    views = [see(PAGE), see(PAGE), see("Other")]

    first, same, other = (s.attributes["agent_obs.page.fingerprint"] for s in recording.spans)
    assert first == same != other
    assert views[0].fingerprint.encode() not in recording.wire


def test_a_password_is_in_no_span_even_when_a_form_puts_it_in_the_address(transparent, see, page):
    view = see("<form><input name=user value=ann><input name=pw type=password></form>")
    view.locator(2).fill("CANARY")
    observe_page(page)
    with page.expect_navigation():
        page.evaluate("document.forms[0].submit()")
    observe_page(page)

    assert "CANARY" in page.url
    assert transparent.spans[-1].attributes["agent_obs.page.url"].endswith("?user=ann&pw=***")
    assert b"CANARY" not in transparent.wire


def test_what_a_tool_masks_stays_masked_in_a_scan_inside_it(transparent, see, page):
    view = see("<input title=Card>")

    @obs.tool(display={"card": "mask"})
    def enter(card):
        view.locator(1).fill(card)
        return observe_page(page).text

    assert "4242-CANARY" in enter("4242-CANARY")
    assert "Card" in transparent.all("observe_page")[-1].attributes["agent_obs.page.text"]
    assert b"CANARY" not in transparent.wire


def test_a_scan_that_fails_is_an_error_span(summary, page):
    page.close()
    with pytest.raises(Error):
        observe_page(page)

    assert summary.one("observe_page").attributes["agent_obs.outcome"] == "error"
