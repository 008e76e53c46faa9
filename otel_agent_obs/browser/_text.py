"""Writes a listing as text for a model. Every word that comes from the page is quoted."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from otel_agent_obs.browser._listing import Listing
from otel_agent_obs.browser._view import Element

# In characters.
NAME_LIMIT = 60
VALUE_LIMIT = 200
SUMMARY_LIMIT = 500
# In items.
OPTIONS_LIMIT = 20
MESSAGES_LIMIT = 10
FRAMES_LIMIT = 5

CUT = "…"


def render(listing: Listing) -> str:
    return "\n".join(_lines(listing))


def _lines(listing: Listing) -> Iterator[str]:
    endings = _link_endings(listing.elements)
    for element in listing.elements:
        yield _element_line(element, endings.get(element.number))
    if listing.outside:
        yield f"{CUT} {listing.outside} more outside the viewport"

    messages = sorted(listing.messages, key=lambda message: message[0] != "alert")
    yield from _some([f"{kind}: {_quoted(text)}" for kind, text in messages], MESSAGES_LIMIT)
    if listing.title:
        yield f"title: {_quoted(listing.title)}"
    if text := " ".join(listing.lines):
        yield f"text: {_quoted(text, SUMMARY_LIMIT)}"
    skipped = [f"skipped frame: {_quoted(url, NAME_LIMIT)}" for url in listing.skipped_frames]
    yield from _some(skipped, FRAMES_LIMIT)
    if listing.loading:
        yield f"{CUT} the page is still loading"


def _element_line(element: Element, ending: str | None) -> str:
    parts = [f"[{element.number}]", element.role, _quoted(element.name, NAME_LIMIT)]
    if element.value:
        parts.append(f"= {_quoted(element.value)}")
    parts += element.states
    if element.options:
        options = [_quoted(option, NAME_LIMIT) for option in element.options]
        parts.append(f"options: {', '.join(_some(options, OPTIONS_LIMIT))}")
    if ending:
        parts.append(f"-> {ending}")
    return " ".join(parts)


def _some(items: list[str], limit: int) -> list[str]:
    return items if len(items) <= limit else [*items[:limit], f"{CUT} {len(items) - limit} more"]


def _quoted(text: str, limit: int = VALUE_LIMIT) -> str:
    """A JSON string with nothing in it that could end the line or hide from a reader."""
    literal = json.dumps(text[:limit], ensure_ascii=False)
    if not literal.isprintable():
        literal = "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in literal)
    # The mark of a cut goes outside the quotes, where the page cannot forge it.
    return literal + CUT if len(text) > limit else literal


def _link_endings(elements: Sequence[Element]) -> dict[int, str]:
    """For links that read the same, or have no name, enough of each address to tell them apart."""
    by_name: dict[str, dict[int, str]] = defaultdict(dict)
    for element in elements:
        if element.url is not None:
            by_name[element.name[:NAME_LIMIT]][element.number] = element.url

    endings: dict[int, str] = {}
    for name, links in by_name.items():
        urls = set(links.values())
        if len(urls) > 1 or not name:
            shortest = _shortest_endings(urls)
            endings |= {number: shortest[url] for number, url in links.items()}
    return endings


def _shortest_endings(urls: set[str]) -> dict[str, str]:
    parts = {url: re.split(r"(?<=.)(?=[/?#].)", url) for url in urls}
    endings: dict[str, str] = {}
    length = 0
    while parts:
        length += 1
        tails = {url: "".join(pieces[-length:]) for url, pieces in parts.items()}
        counts = Counter(tails.values())
        for url, tail in tails.items():
            if counts[tail] == 1 or tail == url:
                endings[url] = _shortened(quote(tail, safe="%/?#&=:@+,;*!$'()", errors="replace"))
                del parts[url]
    return endings


def _shortened(ending: str) -> str:
    """Cut the middle, since the start is what tells this ending from the others."""
    half = NAME_LIMIT // 2
    return f"{ending[:half]}{CUT}{ending[-half:]}" if len(ending) > NAME_LIMIT else ending or "."
