"""Pages that do not finish loading, or do not hold still."""

import time

import pytest

from otel_agent_obs.browser import observe_page
from tests.support import internals

# Tells a scan that returns from one that sits out Playwright's 30 seconds.
HANG = 20


@pytest.fixture(autouse=True)
def does_not_hang(page):
    started = time.monotonic()
    yield
    assert time.monotonic() - started < HANG


def test_frames_that_have_not_loaded_are_skipped_and_reported(see, site, page):
    loaded, lazy = site.add("<button>Loaded</button>"), site.add("<button>Lazy</button>")
    see(f"""<button>Top</button><iframe src=/never></iframe><iframe name=ok src={loaded}></iframe>
        <div style="height:20000px"></div><iframe loading=lazy src={lazy}></iframe>""")
    page.frame_locator("[name=ok]").get_by_role("button").wait_for()
    view = observe_page(page)

    assert [element.name for element in view.elements] == ["Top", "Loaded"]
    assert view.skipped_frames == ("/never", lazy)
    assert 'skipped frame: "/never"' in view.text
    view.locator(2).click()


def test_a_frame_whose_script_is_stuck_is_skipped(see, site, page):
    stuck = site.add(
        "<button>Stuck</button><script>onmessage = () => { for (;;); }</script>", host="localhost"
    )
    see(f"<button>Top</button><iframe src={stuck}></iframe>")
    page.wait_for_load_state()
    page.evaluate("frames[0].postMessage(0, '*'); new Promise(done => setTimeout(done, 200))")
    view = observe_page(page)

    assert [element.name for element in view.elements] == ["Top"]
    assert view.skipped_frames == (stuck,)


def test_a_page_that_is_still_loading_says_so(page, site):
    page.goto(site.add("<button>Early</button><script src=/never></script>"), wait_until="commit")

    assert observe_page(page).text == '[1] button "Early"\n… the page is still loading'


@pytest.mark.parametrize("delay", [0, 10, 30, 60])
def test_a_navigation_during_the_scan_gives_one_page_or_the_other(page, site, delay):
    second = site.add("<title>Second</title><button>Second</button>")
    page.goto(site.add("<title>First</title>" + "<button>First</button>" * 300))
    page.evaluate(f"setTimeout(() => location = '{second}', {delay})")
    view = observe_page(page)

    (name,) = {element.name for element in view.elements}
    assert f'title: "{name}"' in view.text


def test_a_page_that_keeps_reloading_is_read_or_reported(page, site, monkeypatch):
    internals.override(monkeypatch, page_wait=1000)
    url = site.add("<button>Again</button><script>setTimeout(() => location.reload())</script>")
    page.goto(url, wait_until="commit")
    view = observe_page(page)

    assert ([e.name for e in view.elements], view.skipped_frames) in [(["Again"], ()), ([], (url,))]


def test_a_frame_that_keeps_reloading_does_not_cost_the_page(see, site):
    frame = site.add("<script>setTimeout(() => location.reload())</script><p>Advert")
    view = see(f"<button>Top</button><iframe src={frame}></iframe>")

    assert [element.name for element in view.elements] == ["Top"]
