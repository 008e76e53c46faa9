"""One scan, from the page to its view."""

import hashlib
import json
import operator
from collections.abc import Callable
from typing import Any

from otel_agent_obs._runtime.steps import Steps
from otel_agent_obs.browser._capture import Capture
from otel_agent_obs.browser._listing import Listing
from otel_agent_obs.browser._locator import NumberedElement, RoundLocator
from otel_agent_obs.browser._passwords import PasswordMask
from otel_agent_obs.browser._rounds import PageRounds, Round
from otel_agent_obs.browser._text import render
from otel_agent_obs.browser._view import PageView


def scan(
    page: Any, drive: Callable[[Steps[Any]], Any], *, viewport_only: bool, for_check: bool
) -> Steps[tuple[PageView, str]]:
    """The page's view, and its address with passwords masked."""
    rounds = PageRounds.of(page)
    capture = Capture(page, viewport_only)
    this_round = Round(capture)
    for replaced in rounds.begin(this_round, for_check=for_check):
        yield from replaced.capture.release()

    main = yield from capture.read()
    reports = [document.report for document in main.all()] if main else []
    rounds.password_names.update(name for report in reports for name in report.password_names)
    listing = Listing(main, page.url, PasswordMask(reports, rounds.password_names), viewport_only)
    targets = listing.targets
    # A frame with no controls, such as a rotating picture, may navigate without ending the round.
    this_round.frames = {page.main_frame, *(target.frame for target in targets)}

    def locate(number: int) -> RoundLocator:
        this_round.require_open()
        if not 1 <= operator.index(number) <= len(targets):
            known = f"its numbers run from 1 to {len(targets)}" if targets else "it has no controls"
            raise IndexError(f"This view has no element [{number}]: {known}.")
        return RoundLocator(NumberedElement(number, targets[number - 1], this_round, rounds, drive))

    view = PageView(
        elements=tuple(listing.elements),
        text=render(listing),
        fingerprint=_fingerprint(listing),
        skipped_frames=tuple(listing.skipped_frames),
        _locate=locate,
    )
    return view, listing.url


def _fingerprint(listing: Listing) -> str:
    # Whether a password field is filled, or invalid, follows from its value.
    elements = [
        (
            (e.role, e.name, e.value, e.url, e.options),
            [s for s in e.states if "password" not in e.states or s not in ("filled", "invalid")],
        )
        for e in listing.elements
    ]
    seen = [listing.title, elements, listing.messages, listing.lines, len(listing.skipped_frames)]
    return f"sha256:{hashlib.sha256(json.dumps(seen).encode()).hexdigest()}"
