"""Merges Playwright's snapshot and the probe's report into numbered elements."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from otel_agent_obs.browser._capture import Document, Node, descendants
from otel_agent_obs.browser._passwords import PasswordMask
from otel_agent_obs.browser._probe import CONTROL_ROLES, Box, ProbedControl
from otel_agent_obs.browser._view import Element

FIELD_ROLES = {"combobox", "searchbox", "slider", "spinbutton", "textbox"}
STATES = ("checked", "pressed", "selected", "expanded", "disabled", "required", "invalid")


@dataclass(frozen=True)
class Target:
    """How to find an element again: by Playwright's ref, or else as the probe found it."""

    frame: Any
    probe: Any
    ref: str | None = None
    index: int | None = None
    selector: str | None = None


class Listing:
    """Everything that a scan saw, with passwords masked and nothing cut."""

    def __init__(
        self, main: Document | None, url: str, mask: PasswordMask, viewport_only: bool
    ) -> None:
        self._mask = mask
        self._viewport_only = viewport_only
        self.url = mask.address(url)
        self.title = self._clean(main.report.title) if main else ""
        self.loading = bool(main and main.report.loading)
        self.elements: list[Element] = []
        self.targets: list[Target] = []
        self.outside = 0
        self.messages: list[tuple[str, str]] = []
        self.lines: list[str] = []
        self.skipped_frames: list[str] = []
        if main:
            self._add_document(main, main.report.viewport)
        else:
            self.skipped_frames.append(self.url)

    def _add_document(self, document: Document, window: Box | None) -> None:
        """`window` is the part of the document's own viewport that is on the screen."""
        report = document.report
        self.messages += [
            (kind, self._clean(text)) for kind, text in report.messages if text.strip()
        ]
        if window or not self._viewport_only:
            self.lines += map(self._clean, report.lines)

        for node, probed in _pairs(document):
            box = Box(**node["box"])
            shown = box.within(window) if window else None
            if node["role"] == "iframe":
                child = document.frames[node["ref"]]
                if isinstance(child, Document):
                    inner = shown and shown._replace(x=shown.x - box.x, y=shown.y - box.y)
                    self._add_document(child, inner)
                elif shown or not self._viewport_only:
                    self.skipped_frames.append(self._mask.address(child))
            elif shown or not self._viewport_only:
                self._add_control(document, node, probed)
            else:
                self.outside += 1

    def _add_control(self, document: Document, node: Node, probed: ProbedControl | None) -> None:
        states = ["mixed" if node[state] == "mixed" else state for state in STATES if state in node]
        name = _name(node, probed)
        value = _value(node, probed, has_passwords=bool(document.report.passwords))
        self.elements.append(
            Element(
                number=len(self.elements) + 1,
                role=node["role"],
                name=self._clean(name if probed else self._mask.unvetted(name)),
                value=value and self._mask.text(value),
                states=(*(probed.states if probed else ()), *states),
                url=self._mask.address(node["url"]) if "url" in node else None,
                options=tuple(self._clean(_name(option)) for option in _options(node)),
            )
        )
        target = Target(document.frame, document.probe, node.get("ref"))
        if probed and not target.ref:
            target = replace(target, index=probed.index, selector=probed.selector)
        self.targets.append(target)

    def _clean(self, text: str) -> str:
        return self._mask.text(" ".join(text.split()))


def _pairs(document: Document) -> Iterator[tuple[Node, ProbedControl | None]]:
    """The usable controls and frames in reading order, each with what the probe knows of it."""
    report = document.report
    by_box: dict[Box, deque[ProbedControl]] = defaultdict(deque)
    for control in report.controls:
        if not control.role and control.index not in report.moved:
            by_box[control.box].append(control)

    pairs: list[tuple[Node, ProbedControl | None]] = []
    for node in descendants(document.nodes):
        if node["role"] in CONTROL_ROLES or node["role"] == "iframe":
            # Elements that share a box come in the same order from both sides.
            stack = by_box.get(Box(**node["box"]))
            probed = stack.popleft() if stack else None
            reachable = "ref" in node or (probed and probed.selector and node["role"] != "iframe")
            if reachable and not (probed and probed.hidden) and "ariaHidden" not in node:
                pairs.append((node, probed))

    # A clickable box that fits a control exactly is that control. But a button cannot be typed
    # into, so an editor that fills one keeps a number of its own.
    taken = {(Box(**node["box"]), node["role"] in FIELD_ROLES) for node, _ in pairs}
    unlisted: deque[ProbedControl] = deque()
    for control in report.controls:
        is_field = control.role in FIELD_ROLES
        if control.role and not control.hidden:
            if taken.isdisjoint([(control.box, True), (control.box, is_field)]):
                unlisted.append(control)
            taken.add((control.box, is_field))
    for node, probed in pairs:
        while probed and unlisted and unlisted[0].index < probed.index:
            yield _as_pair(unlisted.popleft())
        yield node, probed
    yield from map(_as_pair, unlisted)


def _as_pair(control: ProbedControl) -> tuple[Node, ProbedControl]:
    return {"role": control.role, "box": control.box._asdict()}, control


def _name(node: Node, probed: ProbedControl | None = None) -> str:
    if probed and probed.name is not None:
        return probed.name
    if node["role"] in FIELD_ROLES or node["role"] == "listbox":
        return str(node.get("name") or node.get("placeholder", ""))
    if "name" in node:
        return str(node["name"])
    # The snapshot drops a name that the children spell out, and the spaces between them too.
    content = _content(node)
    return probed.text if probed and _alike(probed.text, content) else content


def _content(node: Node | str) -> str:
    if isinstance(node, str):
        return node
    if node["role"] in FIELD_ROLES:
        return ""
    if "children" in node:
        return " ".join(map(_content, node["children"]))
    return str(node.get("text") or node.get("name", ""))


def _value(node: Node, probed: ProbedControl | None, has_passwords: bool) -> str | None:
    if options := _options(node):
        return ", ".join(_name(option) for option in options if "selected" in option)
    # A field that could not be tied to its element may be a password field.
    if "password" in probed.states if probed else has_passwords:
        return None
    if probed and probed.value is not None:
        return probed.value
    return str(node.get("text", "")) if node["role"] in FIELD_ROLES else None


def _options(node: Node) -> list[Node]:
    """A drop-down list's options. They are not drawn, so they get no numbers of their own."""
    if node["role"] != "combobox":
        return []
    children = descendants(node.get("children", []))
    return [child for child in children if child["role"] == "option" and "ref" not in child]


def _alike(one: str, other: str) -> bool:
    return "".join(one.split()) == "".join(other.split())
