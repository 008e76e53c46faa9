"""What `_probe.js` reports about one frame."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

# The roles that a person operates. `_probe.js` finds the controls that have none of them.
CONTROL_ROLES = frozenset(
    {
        "button",
        "checkbox",
        "combobox",
        "link",
        "listbox",
        "menuitem",
        "menuitemcheckbox",
        "menuitemradio",
        "option",
        "radio",
        "searchbox",
        "slider",
        "spinbutton",
        "switch",
        "tab",
        "textbox",
        "treeitem",
    }
)


class Box(NamedTuple):
    """A rectangle in a frame's viewport. It is what ties a snapshot's node to a probed element."""

    x: int
    y: int
    width: int
    height: int

    def within(self, window: "Box") -> "Box | None":
        """The part of this box that shows through `window`."""
        x, y = max(self.x, window.x), max(self.y, window.y)
        width = min(self.x + self.width, window.x + window.width) - x
        height = min(self.y + self.height, window.y + window.height) - y
        return Box(x, y, width, height) if width > 0 and height > 0 else None


@dataclass(frozen=True)
class ProbedControl:
    """A control or a frame, as the DOM has it."""

    index: int
    box: Box
    hidden: bool
    states: list[str]
    text: str
    value: str | None
    name: str | None  # given where the snapshot has no name, or one that may quote a password
    selector: str | None  # matches this element alone; given where the snapshot has no ref
    role: str | None = None  # given where the snapshot does not take it for a control


@dataclass(frozen=True)
class FrameReport:
    title: str
    loading: bool
    viewport: Box
    controls: list[ProbedControl]
    moved: frozenset[int]  # controls whose box changed while the snapshot was taken
    messages: list[tuple[str, str]]
    lines: list[str]
    passwords: list[str]
    password_names: list[str]
    passwords_located: bool  # False if a password field appeared while the snapshot was taken

    @classmethod
    def parse(cls, text: str) -> "FrameReport":
        fields: dict[str, Any] = json.loads(text)
        fields["viewport"] = Box(*fields["viewport"])
        fields["moved"] = frozenset(fields["moved"])
        fields["controls"] = [
            ProbedControl(**control | {"index": index, "box": Box(*control["box"])})
            for index, control in enumerate(fields["controls"])
        ]
        return cls(**fields)
