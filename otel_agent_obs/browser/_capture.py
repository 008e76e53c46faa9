"""The calls to Playwright that a scan makes: a probe of each frame, around one snapshot."""

import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any, TypeAlias

from playwright.sync_api import Error, TimeoutError

from otel_agent_obs._runtime.steps import Steps
from otel_agent_obs.browser._probe import CONTROL_ROLES, FrameReport

Node: TypeAlias = dict[str, Any]

_PROBE = files(__package__).joinpath("_probe.js").read_text("utf-8")
_MEMORY = files(__package__).joinpath("_memory.js").read_text("utf-8")
PROBE = f"options => ({_PROBE})(options, {_MEMORY})"

# In milliseconds, as Playwright takes them.
PAGE_WAIT = 10_000
FRAME_WAIT = 2_000
SNAPSHOT_WAIT = 500
SNAPSHOT_WAIT_PER_ELEMENT = 0.3
LONGEST_SNAPSHOT_WAIT = 30_000
ATTEMPTS = 5


@dataclass(frozen=True)
class Document:
    """One frame's content. `probe` is a handle that dies when the frame navigates."""

    frame: Any
    probe: Any
    report: FrameReport
    nodes: list[Node]
    # By the ref of each frame element: its content, or its address if it was skipped.
    frames: dict[str, "Document | str"] = field(default_factory=dict)

    def all(self) -> Iterator["Document"]:
        yield self
        for child in self.frames.values():
            if isinstance(child, Document):
                yield from child.all()


def descendants(nodes: list[Any]) -> Iterator[Node]:
    """Nodes in reading order, without entering frames."""
    stack = nodes[::-1]
    while stack:
        node = stack.pop()
        if isinstance(node, dict):
            yield node
            if node["role"] != "iframe":
                stack += node.get("children", [])[::-1]


class Capture:
    """Reads a page, and owns the handles that this leaves in the browser."""

    def __init__(self, page: Any, viewport_only: bool = False) -> None:
        self.page = page
        self._options = {
            "controlRoles": sorted(CONTROL_ROLES),
            "viewportOnly": viewport_only,
            # Random, so that a mark of this document matches nothing in the frame's next one.
            "markPrefix": secrets.token_hex(4),
        }
        self._probes: dict[Any, Any] = {}
        self._size = 0
        self._missed_a_loaded_frame = False

    def read(self) -> Steps[Document | None]:
        """The main frame's content, or None if the page would not answer or hold still."""
        deadline = time.monotonic() + PAGE_WAIT / 1000
        for _ in range(ATTEMPTS):
            try:
                return (yield from self._attempt())
            except Error as error:
                # Playwright has no error type for a document that went away during a call.
                if self.page.is_closed() or "crashed" in error.message:
                    raise
            yield from self.release()
            if time.monotonic() > deadline:
                break
        return None

    def release(self) -> Steps[None]:
        probes, self._probes, self._size = self._probes, {}, 0
        for probe in probes.values():
            with suppress(Error):
                yield probe.dispose()

    def snapshot(self) -> Steps[list[Node]]:
        """Playwright's tree. It also makes the refs resolve again after another kind of snapshot.

        Playwright spends its whole time-out on a frame that has not loaded. So the time-out starts
        short, above all where there is such a frame, and grows if the page needs more.
        """
        wait = SNAPSHOT_WAIT + SNAPSHOT_WAIT_PER_ELEMENT * self._size
        if self._missed_a_loaded_frame or all(frame in self._probes for frame in self.page.frames):
            wait *= 4
        while True:
            try:
                nodes: list[Node] = yield self.page.aria_snapshot_json(
                    mode="ai", boxes=True, timeout=wait
                )
                return nodes
            except TimeoutError:
                if wait >= LONGEST_SNAPSHOT_WAIT:
                    raise
            # If the page has navigated, this question raises, since a longer wait would not help.
            main = self.page.main_frame
            yield from ask(main, self._probes.get(main), "() => true", PAGE_WAIT)
            wait = min(wait * 4, LONGEST_SNAPSHOT_WAIT)

    def _attempt(self) -> Steps[Document]:
        main = self.page.main_frame
        with suppress(TimeoutError):
            yield main.wait_for_load_state("domcontentloaded", timeout=FRAME_WAIT)
        yield from self._probe(main, PAGE_WAIT)
        for frame in self.page.frames:
            # A frame has no address until a document arrives.
            if frame is not main and frame.url:
                with suppress(Error):
                    yield from self._probe(frame, FRAME_WAIT)
        document = yield from self._document(main, (yield from self.snapshot()), PAGE_WAIT)
        if self._missed_a_loaded_frame:
            document = yield from self._document(main, (yield from self.snapshot()), PAGE_WAIT)
        return document

    def _probe(self, frame: Any, wait: float) -> Steps[None]:
        # `wait_for_function` has a time-out, which `evaluate` lacks.
        probe = yield frame.wait_for_function(PROBE, arg=self._options, timeout=wait, polling=50)
        self._size += yield from ask(frame, probe, "probe => probe.size", wait)
        self._probes[frame] = probe

    def _document(self, frame: Any, nodes: list[Node], wait: float) -> Steps[Document]:
        frames: dict[str, Document | str] = {}
        for node in descendants(nodes):
            if node["role"] == "iframe" and "ref" in node:
                frames[node["ref"]] = yield from self._child(node)
        # A probe dies with its document, so an answer shows that the snapshot was of that document.
        probe = self._probes[frame]
        report = yield from ask(frame, probe, "probe => probe.report()", wait)
        return Document(frame, probe, FrameReport.parse(report), nodes, frames)

    def _child(self, node: Node) -> Steps[Document | str]:
        address = ""
        with suppress(Error):
            for element in (yield self.page.get_by_ref(node["ref"]).element_handles()):
                frame = yield element.content_frame()
                address = (frame and frame.url) or (yield element.get_attribute("src")) or ""
                yield element.dispose()
                if frame not in self._probes:
                    break
                if "baseURI" in node:
                    return (yield from self._document(frame, node.get("children", []), FRAME_WAIT))
                self._missed_a_loaded_frame = True
        return address


def ask(frame: Any, probe: Any, question: str, wait: float) -> Steps[Any]:
    """`evaluate` with a time-out, for a question whose answer is never falsy."""
    answer = yield frame.wait_for_function(question, arg=probe, timeout=wait)
    value = yield answer.json_value()
    yield answer.dispose()
    return value
