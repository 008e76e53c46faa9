"""What a scan returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Element:
    """A control that a person could use. Nothing here is cut.

    Example:
        >>> def ticked(view):
        ...     return [element.name for element in view.elements if "checked" in element.states]

    Attributes:
        number: What to give to `PageView.locator`.
        role: Its accessibility role, or `"clickable"`.
        name: Its accessible name.
        value: What a field holds. None for a password, and for a control that holds nothing.
        states: Any of `checked`, `mixed`, `pressed`, `selected`, `expanded`, `disabled`,
            `required`, `invalid`, `password` and `filled`.
        url: A link's address, relative where it is on the same site.
        options: The choices of a drop-down list, for `select_option(label=...)`.
    """

    number: int
    role: str
    name: str
    value: str | None = None
    states: tuple[str, ...] = ()
    url: str | None = None
    options: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class PageView:
    """A page at one moment. Its numbers hold for one round; the rest stays readable.

    Example:
        >>> def click_choice(view, ask_model):
        ...     view.locator(int(ask_model(view.text))).click()

    Attributes:
        elements: An `Element` for each number.
        text: The numbered list and a short summary, to show to a model.
        fingerprint: A hash of the controls, the title and all of the text. Focus and the page's
            address are not in it.
        skipped_frames: The addresses of the frames that could not be read.
    """

    elements: tuple[Element, ...] = field(repr=False)
    text: str = field(repr=False)
    fingerprint: str
    skipped_frames: tuple[str, ...]
    _locate: Callable[[int], Any] = field(repr=False)

    def locator(self, number: int) -> Any:
        """A Playwright locator for the element with this number, sync or async as the page is.

        This, and locators already handed out, raise `StaleView` after a rescan, a navigation, or
        an action made through the view.
        """
        return self._locate(number)

    def __str__(self) -> str:
        return self.text
