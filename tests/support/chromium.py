"""Real Chromium under Playwright, kept on loopback.

    with chromium.browser() as browser:          async with chromium.abrowser() as browser:
        page = chromium.new_page(browser)            page = await chromium.anew_page(browser)

While a sync browser is open, Playwright owns the thread's event loop and `asyncio.run` fails
there, so do not keep one open for longer than a test module.
"""

import os
import re
import shlex
import shutil
from contextlib import asynccontextmanager, contextmanager

import pytest
from playwright.async_api import async_playwright
from playwright.sync_api import sync_playwright

VARIABLE = "OTEL_AGENT_OBS_TEST_CHROMIUM"
# The shell is Playwright's own choice. It opens a page in a third of the whole browser's time.
NAMES = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--site-per-process",  # as the whole browser does, so that a stuck frame stops no other
    # Routes see a page's requests only. This also stops the browser's own.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]
BEYOND_LOOPBACK = re.compile(r"^https?://(?!(localhost|127\.0\.0\.1)(:\d+)?/)")


def executable():
    path = os.environ.get(VARIABLE) or next(filter(None, map(shutil.which, NAMES)), None)
    if path is None:
        pytest.skip(f"Chromium is missing: run `.ci/install-tools chromium`, or set {VARIABLE}")
    return path


def on_path(folder):
    """The environment in which a program that looks for `chromium` finds this one."""
    script = folder / "chromium"
    script.write_text(f'#!/bin/sh\nexec {shlex.join([executable(), *ARGUMENTS])} "$@"\n')
    script.chmod(0o755)
    return os.environ | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


@contextmanager
def browser():
    path = executable()
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=ARGUMENTS) as launched,
    ):
        yield launched


@asynccontextmanager
async def abrowser():
    path = executable()
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=path, args=ARGUMENTS) as launched,
    ):
        yield launched


def new_page(browser, **options):
    """A page in a context of its own. `options` are those of Playwright's `new_page`."""
    page = browser.new_page(**options)
    page.context.route(BEYOND_LOOPBACK, lambda route: route.abort())
    return page


async def anew_page(browser, **options):
    page = await browser.new_page(**options)
    await page.context.route(BEYOND_LOOPBACK, lambda route: route.abort())
    return page
