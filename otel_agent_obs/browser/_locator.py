"""A Playwright locator that works only during its round, and only on its own element."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any

from playwright.sync_api import Error

from otel_agent_obs._runtime.steps import Steps
from otel_agent_obs.browser._capture import ask
from otel_agent_obs.browser._listing import Target
from otel_agent_obs.browser._rounds import PageRounds, Round, StaleView

STAND_IN = files(__package__).joinpath("_stand_in.js").read_text("utf-8")
IS_CONNECTED = "(probe, element) => element.isConnected"

# In milliseconds. A page does not answer while it waits for a form's reply.
ANSWER_WAIT = 500

# These make another locator, without a call to the browser.
DERIVING = (
    "and_",
    "describe",
    "filter",
    "frame_locator",
    "get_by_",
    "locator",
    "nth",
    "or_",
    "within",
)
DERIVED = {"content_frame", "first", "last", "owner", "visible"}
# Whatever is not a read counts as an action, so a method that Playwright adds later is safe.
READING = (
    "all",
    "aria_snapshot",
    "bounding_box",
    "count",
    "element_handle",
    "evaluate",
    "get_attribute",
    "hide_highlight",
    "highlight",
    "inner_",
    "input_value",
    "is_",
    "normalize",
    "screenshot",
    "scroll_into_view_if_needed",
    "text_content",
    "wait_for",
)
POINTING = {"check", "click", "dblclick", "hover", "set_checked", "tap", "uncheck"}
AIMING = {"force", "position"}
WAITING_UNTIL_ENABLED = {
    "check",
    "clear",
    "click",
    "dblclick",
    "fill",
    "select_option",
    "set_checked",
    "tap",
    "uncheck",
}


@dataclass(frozen=True)
class NumberedElement:
    """The element that a number stands for, until its round ends."""

    number: int
    target: Target
    round: Round
    rounds: PageRounds
    drive: Callable[[Steps[Any]], Any]
    derivations: tuple[Callable[[Any], Any], ...] = ()

    def unchecked(self) -> Any:
        """Playwright's own locator, as it was at the scan."""
        self.round.require_open()
        target = self.target
        if target.ref:
            return self._derive(self.rounds.page.get_by_ref(target.ref))
        return self._derive(target.frame.locator(target.selector))

    def call(self, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Steps[Any]:
        # An argument may be a numbered element too, as the target of `drag_to` is.
        others = [v._numbered for v in (*args, *kwargs.values()) if type(v) is RoundLocator]
        found: list[tuple[NumberedElement, Any]] = []
        try:
            for numbered in (self, *others):
                found.append((numbered, (yield from numbered._find())))
            args = tuple(map(_unwrapped, args))
            kwargs = {name: _unwrapped(value) for name, value in kwargs.items()}
            if method.startswith(READING) or kwargs.get("trial"):
                call = getattr(self.unchecked(), method)
                return self._wrapped(method, (yield call(*args, **kwargs)))
            return (yield from self._act(found, method, args, kwargs))
        except (
            GeneratorExit,
            asyncio.CancelledError,
        ):  # The caller has gone, so skip the clean-up.
            found.clear()
            raise
        finally:
            for _, element in found:
                with suppress(Error):
                    yield element.dispose()

    def stale(self) -> StaleView:
        return StaleView(f"[{self.number}] has left the page or changed its name")

    def has_its_name(self, element: Any) -> Steps[bool]:
        """A list that reuses its nodes turns "Delete Ann" into "Delete Bob" in place."""
        with suppress(Error):
            question = "(probe, element) => probe.hasItsName(element)"
            answer = yield self.target.probe.evaluate(question, element)
            if answer is None:
                # A snapshot gives an element a new ref if its name has changed.
                yield from self.round.capture.snapshot()
                answer = yield self.rounds.page.get_by_ref(self.target.ref).count()
            return bool(answer)
        return False

    def derived(self, derivation: Callable[[Any], Any]) -> "RoundLocator":
        return RoundLocator(replace(self, derivations=(*self.derivations, derivation)))

    def _derive(self, locator: Any) -> Any:
        for derivation in self.derivations:
            locator = derivation(locator)
        return locator

    def _wrapped(self, method: str, result: Any) -> Any:
        if method != "all":
            return result
        return [RoundLocator(self).nth(index) for index in range(len(result))]

    def _act(
        self,
        found: list[tuple["NumberedElement", Any]],
        method: str,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Steps[Any]:
        element, probe = found[0][1], self.target.probe
        call = getattr(self.unchecked(), method)
        # A handle fails as soon as its element goes, where a locator would wait for its time-out.
        if not self.derivations and _accepts(getattr(element, method, None), args, kwargs):
            call = getattr(element, method)
        self.rounds.end(f"of the {method} on [{self.number}]")

        with suppress(Error):
            yield probe.evaluate("probe => probe.memory.watchInput()")
        # The name is checked after this wait, since a control is often renamed as it is enabled.
        if method in WAITING_UNTIL_ENABLED and not kwargs.get("force"):
            try:
                yield element.wait_for_element_state("enabled", timeout=kwargs.get("timeout"))
            except Error:
                yield from self._explain_failure(found)
                raise
        yield from _require_names(found)

        label = None
        try:
            if method in POINTING and not (self.derivations or kwargs.keys() & AIMING):
                label, options = yield from _stand_in(element)
                call, kwargs = getattr(label, method, call), kwargs | options
            return (yield call(*args, **kwargs))
        except Error:
            yield from self._explain_failure(found)
            raise
        finally:
            if label:
                found.append((self, label))  # to be disposed of with the others

    def _explain_failure(self, found: list[tuple["NumberedElement", Any]]) -> Steps[None]:
        """StaleView promises that nothing was done, so an action that had begun keeps its error."""
        frame, probe = self.target.frame, self.target.probe
        with suppress(Error):
            [begun] = yield from ask(frame, probe, "p => [p.memory.hadInput()]", ANSWER_WAIT)
            if not begun:
                yield from _require_names(found)

    def _find(self) -> Steps[Any]:
        """A handle to the element."""
        self.round.require_open()
        element = None
        # The probe's handle fails once its document has gone, even if no event has said so yet.
        with suppress(Error):
            candidate = yield from (self._by_ref() if self.target.ref else self._by_index())
            if candidate and (yield self.target.probe.evaluate(IS_CONNECTED, candidate)):
                element = candidate
        self.round.require_open()
        if element is None:
            raise self.stale()
        return element

    def _by_ref(self) -> Steps[Any]:
        locator = self.rounds.page.get_by_ref(self.target.ref)
        elements = yield locator.element_handles()
        if not elements:
            self.round.require_open()
            yield from self.round.capture.snapshot()
            elements = yield locator.element_handles()
        return elements[0] if elements else None

    def _by_index(self) -> Steps[Any]:
        probe, index = self.target.probe, self.target.index
        return (yield probe.evaluate_handle("(probe, index) => probe.element(index)", index))


class RoundLocator:
    """Stands in for Playwright's `Locator`, also to `isinstance` and `expect`."""

    def __init__(self, numbered: NumberedElement) -> None:
        self._numbered = numbered

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._numbered.rounds.page.locator(":root"))

    def __repr__(self) -> str:
        return f"<Locator for [{self._numbered.number}]>"

    def __getattr__(self, name: str) -> Any:
        numbered = self._numbered
        attribute = getattr(numbered.unchecked(), name)
        if name in DERIVED and not callable(attribute):
            return numbered.derived(lambda locator: getattr(locator, name))
        if not inspect.ismethod(attribute):
            return attribute

        def method(*args: Any, **kwargs: Any) -> Any:
            numbered.round.require_open()
            if name in DERIVED or name.startswith(DERIVING):
                return numbered.derived(lambda locator: getattr(locator, name)(*args, **kwargs))
            return numbered.drive(numbered.call(name, args, kwargs))

        return method


def _stand_in(element: Any) -> Steps[tuple[Any, dict[str, Any]]]:
    """The label that takes clicks for a covered checkbox, if any, and the options to click with."""
    answer = yield element.evaluate_handle(STAND_IN)
    options = yield answer.evaluate("answer => answer.options")
    label = (yield answer.get_property("element")).as_element() if "position" in options else None
    yield answer.dispose()
    return label, options


def _require_names(found: list[tuple[NumberedElement, Any]]) -> Steps[None]:
    for numbered, element in found:
        if not (yield from numbered.has_its_name(element)):
            raise numbered.stale()


def _unwrapped(value: Any) -> Any:
    return value._numbered.unchecked() if type(value) is RoundLocator else value


def _accepts(method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    try:
        inspect.signature(method).bind(*args, **kwargs)
    except TypeError:
        return False
    return True
