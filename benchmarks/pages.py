"""What a page costs a model as HTML, plain text, Playwright's snapshot and a numbered list.

    python benchmarks/pages.py [FOLDER ...]

Each folder is a generated documentation site. It is served from loopback, and its pages are
sampled with a fixed seed. Without arguments, the sites in KNOWN_SITES that are installed are used.
Needs Chromium, the `browser` extra and `tokenizers` 1.0 or later.
"""

import argparse
import functools
import random
import shutil
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from playwright.sync_api import Page, sync_playwright
from tokenizers import Tokenizer

from otel_agent_obs.browser import PageView, observe_page

TOKENIZER = "openai-community/gpt2"
KNOWN_SITES = [
    (Path("/usr/share/doc"), "python3.*/html"),  # Debian's python3-doc
    (Path("/usr/share/doc"), "postgresql-doc-*/html"),  # Debian's postgresql-doc
    (Path.home(), ".rustup/toolchains/stable-*/share/doc/rust/html"),  # rustup's rust-docs
]
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
SMALLEST_PAGE = 20_000  # bytes; below this are redirects and stubs
REPEATS = 3

# Worked out apart from the library: the links, buttons and fields that are drawn on the page.
VISIBLE_CONTROLS = """() =>
    [...document.querySelectorAll("a[href], button, input, select, textarea, summary")]
    .filter(e => {
        const box = e.getBoundingClientRect();
        return box.width && box.height && box.right > 0 && box.bottom > 0
            && !e.closest("[aria-hidden=true], [inert]")
            && e.checkVisibility({visibilityProperty: true, opacityProperty: true});
    })"""


@dataclass(frozen=True)
class Measurement:
    name: str
    controls: int
    html: int
    plain: int
    snapshot: int
    listed: int
    on_screen: int
    snapshot_ms: float
    scan_ms: float

    @property
    def share(self) -> float:
        return self.listed / self.html


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def served(folder: Path) -> Iterator[str]:
    handler = functools.partial(QuietHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def milliseconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)


def measure(page: Page, name: str, count: Callable[[str], int]) -> Measurement:
    html = page.content()  # before the scan, which marks some controls
    view = observe_page(page)
    return Measurement(
        name=name,
        controls=len(view.elements),
        html=count(html),
        plain=count(page.inner_text("body")),
        snapshot=count(page.aria_snapshot(mode="ai")),
        listed=count(view.text),
        on_screen=count(observe_page(page, viewport_only=True).text),
        snapshot_ms=milliseconds(lambda: page.aria_snapshot(mode="ai")),
        scan_ms=milliseconds(lambda: observe_page(page)),
    )


def audit(page: Page, view: PageView) -> tuple[int, int]:
    """Resolves every number. Gives the visible controls left out, and the numbers that collide."""
    page.evaluate("reached = new Set()")
    for element in view.elements:
        view.locator(element.number).evaluate("element => void reached.add(element)")
    missing = page.evaluate(f"({VISIBLE_CONTROLS})().filter(e => !reached.has(e)).length")
    return missing, len(view.elements) - page.evaluate("reached.size")


def row(label: str, pages: list[Measurement]) -> str:
    def median(field: str) -> float:
        return statistics.median(getattr(page, field) for page in pages)

    tokens = [f"{median(f):,.0f}" for f in ("controls", "html", "plain", "snapshot", "listed")]
    rest = [f"{median(f):,.0f}" for f in ("on_screen", "snapshot_ms", "scan_ms")]
    return "| " + " | ".join([label, *tokens, f"{median('share'):.1%}", *rest]) + " |"


def print_comparison(sites: dict[str, list[Measurement]]) -> None:
    print(
        "| Pages | Controls | HTML | Plain text | Playwright's snapshot | Numbered list "
        "| List / HTML | `viewport_only` | Snapshot, ms | Scan, ms |"
    )
    print("|---|" + "--:|" * 9)
    for name, pages in sites.items():
        print(row(f"{name}, median of {len(pages)}", pages))
    everything = [page for pages in sites.values() for page in pages]
    print(row(f"**All, median of {len(everything)}**", everything))
    worst = max(everything, key=lambda page: page.share)
    print(row(f"Worst: {worst.name}", [worst]))
    print(f"\nSizes are in tokens, counted with the tokenizer of {TOKENIZER}.")


def print_scaling(page: Page) -> None:
    print("\n| Controls | Snapshot, ms | Scan, ms |\n|--:|--:|--:|")
    kinds = ["<a href=/{0}>Item {0}</a>", "<button>Edit {0}</button>", "<input title='Note {0}'>"]
    for size in (500, 5000):
        page.goto("about:blank")
        page.set_content("".join(f"<p>{kinds[n % 3].format(n)}</p>" for n in range(size)))
        snapshot = milliseconds(lambda: page.aria_snapshot(mode="ai"))
        print(f"| {size:,} | {snapshot:,.0f} | {milliseconds(lambda: observe_page(page)):,.0f} |")


def site_name(folder: Path) -> str:
    return folder.parent.name if folder.name == "html" else folder.name


def sample(folder: Path, size: int) -> list[Path]:
    pages = sorted(p for p in folder.rglob("*.html") if p.stat().st_size >= SMALLEST_PAGE)
    # Source listings are one link to a line number, thousands of times.
    pages = [p.relative_to(folder) for p in pages if p.relative_to(folder).parts[0] != "src"]
    return random.Random(0).sample(pages, min(size, len(pages)))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER")
    parser.add_argument("--pages", type=int, default=7, help="pages from each site (7)")
    parser.add_argument("--audit", action="store_true", help="also resolve every number (slow)")
    options = parser.parse_args()
    # Debian links several packages' folders to one manual.
    installed = {f.resolve() for root, pattern in KNOWN_SITES for f in root.glob(pattern)}
    folders = options.folders or sorted(installed)
    samples = {folder: sample(folder, options.pages) for folder in folders}
    if not samples or not all(samples.values()):
        parser.error("no pages to measure: name folders of HTML files, or install python3-doc")

    tokenizer = Tokenizer.from_pretrained(TOKENIZER).compile()

    def count(text: str) -> int:
        return len(tokenizer.encode(text).ids)

    sites: dict[str, list[Measurement]] = {}
    audits = []
    with sync_playwright() as playwright:
        path = shutil.which("chromium")
        page = playwright.chromium.launch(executable_path=path, args=[LOOPBACK_ONLY]).new_page()
        for folder, files in samples.items():
            with served(folder) as address:
                for file in files:
                    name = f"{site_name(folder)}/{file.as_posix()}"
                    page.goto(f"{address}/{file.as_posix()}", wait_until="networkidle")
                    sites.setdefault(site_name(folder), []).append(measure(page, name, count))
                    if options.audit:
                        audits.append(audit(page, observe_page(page)))
                    print(sites[site_name(folder)][-1], *audits[-1:], file=sys.stderr)
        print_comparison(sites)
        if audits:
            missing, shared = map(sum, zip(*audits, strict=True))
            total = sum(page.controls for pages in sites.values() for page in pages)
            print(f"Of {total:,} numbers, {shared} shared an element. Controls missed: {missing}.")
        print_scaling(page)


if __name__ == "__main__":
    main()
