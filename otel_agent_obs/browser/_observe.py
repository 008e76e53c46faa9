"""The entry points. Each scan is a span."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from otel_agent_obs import _names
from otel_agent_obs._checks.reading import in_read
from otel_agent_obs._payload.policy import NO_POLICY
from otel_agent_obs._runtime.steps import Steps, arun, run
from otel_agent_obs._scopes.engine import Call, innermost
from otel_agent_obs._scopes.settings import settings
from otel_agent_obs.browser._view import PageView

if TYPE_CHECKING:
    from playwright import async_api, sync_api

INSTALL = "Install the extra, otel-agent-obs[browser]."


def observe_page(page: "sync_api.Page", *, viewport_only: bool = False) -> PageView:
    """Scan a page into numbered controls and a short summary of its text.

    The numbers of the page's previous view stop working, unless this is a check's `read`.

    Example:
        >>> from otel_agent_obs.browser import observe_page
        >>> def press_first_button(page):
        ...     view = observe_page(page)
        ...     button = next(e for e in view.elements if e.role == "button")
        ...     view.locator(button.number).click()

    Args:
        page: A page of Playwright's sync API.
        viewport_only: Leave out the controls and text that are scrolled out of sight.

    Raises:
        ImportError: The `browser` extra is not installed.
        TypeError: `page` is not a sync page.
    """
    _require_page(page, is_async=False)
    with _ScanCall() as call:
        return run(_observe(page, run, viewport_only, call))


async def aobserve_page(page: "async_api.Page", *, viewport_only: bool = False) -> PageView:
    """`observe_page`, for Playwright's async API.

    Example:
        >>> from otel_agent_obs.browser import aobserve_page
        >>> async def prompt_for(page):
        ...     view = await aobserve_page(page)
        ...     return f"Choose a number.\\n{view.text}"

    Args:
        page: A page of Playwright's async API.
        viewport_only: Leave out the controls and text that are scrolled out of sight.

    Raises:
        ImportError: The `browser` extra is not installed.
        TypeError: `page` is not an async page.
    """
    _require_page(page, is_async=True)
    with _ScanCall() as call:
        return await arun(_observe(page, arun, viewport_only, call))


class _ScanCall(Call):
    """The span of a scan."""

    # Jaeger opens its GenAI tab, in place of these attributes, on any span with a gen_ai key.
    carries_conversation = False

    def __init__(self) -> None:
        outer = innermost()
        super().__init__(_names.OBSERVE_PAGE, {}, outer.policy if outer else NO_POLICY)

    def describe(self, view: PageView, url: str) -> None:
        if not self.recording:
            return
        self.set(
            {
                _names.PAGE_ELEMENTS: len(view.elements),
                _names.PAGE_BYTES: len(view.text.encode()),
                _names.PAGE_SKIPPED_FRAMES: len(view.skipped_frames),
                _names.PAGE_FINGERPRINT: settings.digest_key.digest(view.fingerprint.encode()),
            }
        )
        self.inherit_masks()  # A card number that the call typed may be on the page.
        self.capture(_names.PAGE_URL, url)
        self.capture(_names.PAGE_TEXT, view.text)


def _observe(
    page: Any, drive: Callable[[Steps[Any]], Any], viewport_only: bool, call: _ScanCall
) -> Steps[PageView]:
    from otel_agent_obs.browser._scan import scan  # imports Playwright

    view, url = yield from scan(page, drive, viewport_only=viewport_only, for_check=in_read.get())
    call.describe(view, url)
    return view


def _require_page(page: object, *, is_async: bool) -> None:
    try:
        from playwright.sync_api import Page
    except ImportError as error:
        raise ImportError(f"Observing a page needs Playwright. {INSTALL}") from error
    if not hasattr(Page, "aria_snapshot_json") or not hasattr(Page, "get_by_ref"):
        raise ImportError(f"Observing a page needs Playwright 1.66 or later. {INSTALL}")

    if not hasattr(page, "main_frame"):
        raise TypeError(
            f"Expected a Playwright page, such as browser.new_page(), not {type(page).__name__}."
        )
    if inspect.iscoroutinefunction(getattr(page, "title", None)) != is_async:
        fix = "a sync page: call observe_page" if is_async else "an async page: await aobserve_page"
        raise TypeError(f"This is {fix}(page) instead.")
