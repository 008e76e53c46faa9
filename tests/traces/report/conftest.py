"""Reports, opened in real Chromium."""

import pytest

import otel_agent_obs as obs
from tests.support import chromium
from tests.support.command import run_on


@pytest.fixture(scope="module")
def browser():
    with chromium.browser() as browser:
        yield browser


@pytest.fixture
def view(browser, tmp_path):
    """Opens the report of some spans. The page must fetch nothing and log no error."""
    page = chromium.new_page(browser)
    path = tmp_path / "report.html"
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))

    def view(spans, *options):
        assert run_on(tmp_path, spans, "report", "-o", path, *options).code == 0
        page.goto(path.as_uri())
        return page

    yield view
    page.context.close()
    assert ({url.partition("#")[0] for url in requests}, errors) == ({path.as_uri()}, [])


@pytest.fixture
def recorded(tmp_path):
    """Traces this process to a file, and gives what the file holds so far."""
    path = tmp_path / "recorded.jsonl"
    obs.configure("desk", file=path, detail="transparent")
    return lambda: obs.flush(30) and path.read_bytes()
