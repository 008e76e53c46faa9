"""How long a view's numbers hold. That time is called a round."""

from typing import Any, ClassVar
from weakref import WeakValueDictionary


class StaleView(Exception):
    """A number was used after its round had ended. Nothing was done to the page.

    Example:
        >>> from otel_agent_obs.browser import StaleView
        >>> def click(view, number):
        ...     try:
        ...         view.locator(number).click()
        ...     except StaleView as error:
        ...         return str(error)  # tells the model to observe the page again
    """

    def __init__(self, cause: str) -> None:
        super().__init__(cause)

    def __str__(self) -> str:
        return f"These numbers no longer hold, because {self.args[0]}. Observe the page again."


class Round:
    """The life of one view's numbers."""

    def __init__(self, capture: Any) -> None:
        self.capture = capture
        self.frames: set[Any] = set()
        self._ended_because: str | None = None

    def end(self, cause: str) -> None:
        self._ended_because = self._ended_because or cause

    def require_open(self) -> None:
        if self._ended_because:
            raise StaleView(self._ended_because)


class PageRounds:
    """A page's latest rounds: the agent's, and that of a check which is reading the page."""

    # A page's listeners keep its entry alive, and the entry holds the page, so no id is reused.
    _by_page: ClassVar["WeakValueDictionary[int, PageRounds]"] = WeakValueDictionary()

    @classmethod
    def of(cls, page: Any) -> "PageRounds":
        rounds = cls._by_page.get(id(page))
        if rounds is None:
            rounds = cls._by_page[id(page)] = cls(page)
        return rounds

    def __init__(self, page: Any) -> None:
        self.page = page
        # The names of password fields outlive a navigation: a GET form puts them in the address.
        self.password_names: set[str] = set()
        self._latest: dict[bool, Round] = {}
        page.on("framenavigated", lambda frame: self._left(frame))
        page.on("framedetached", lambda frame: self._left(frame))
        page.on("close", lambda _: self.end("the page was closed"))

    def begin(self, new: Round, *, for_check: bool) -> list[Round]:
        """Returns the rounds that `new` replaces.

        A check reads before the action as well as after it, so it leaves the agent's round open.
        """
        kinds = [True] if for_check else [True, False]
        replaced = [self._latest.pop(kind) for kind in kinds if kind in self._latest]
        for old in replaced:
            old.end("the page was scanned again")
        self._latest[for_check] = new
        return replaced

    def end(self, cause: str) -> None:
        for latest in self._latest.values():
            latest.end(cause)

    def _left(self, frame: Any) -> None:
        for latest in self._latest.values():
            if frame in latest.frames:
                latest.end("the page navigated")
