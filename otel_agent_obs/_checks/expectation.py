"""What a check expects of the state. A value and a predicate are the two plain kinds."""

import ast
import contextlib
import functools
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from otel_agent_obs._assessment.mismatches import Mismatch, shortened
from otel_agent_obs._assessment.sources import Misuse, position_kept, require_answers
from otel_agent_obs._assessment.states import State, same
from otel_agent_obs._runtime.functions import name_of
from otel_agent_obs._runtime.signatures import Arguments, Filled, Parameters
from otel_agent_obs._runtime.steps import not_awaitable

KEY = "idempotency_key"  # A gate adds this to the arguments of the checks below it.
OURS = ("correlation_id", "before")  # what an expectation may take besides the arguments

_MAX_SOURCE = 200  # characters

Mark = bool | int | None


class Site(NamedTuple):
    """Where a check is put."""

    parameters: Parameters
    read_names: Collection[str]  # the arguments that `read` takes
    late: bool  # whether `locate` will give further arguments


class Asked(NamedTuple):
    """One call, as an expectation sees it."""

    arguments: Arguments  # those that it takes, as they were passed, less any that were left out
    filling: Arguments  # all by which a function is filled, defaults included


class Baseline(NamedTuple):
    """What is kept of the reading from before the action."""

    mark: Mark  # what the expectation made of it, which is all that a later verdict has
    state: State | None = None  # Use its `value`: the action may have changed `live`.
    before: Any = None  # a copy with the state's own types, if the expectation takes `before`
    fingerprint: str | None = None  # where `read` gave a Snapshot


class Answer(NamedTuple):
    """What an expectation makes of a reading."""

    met: bool
    already_met: bool = False  # The state meets it, and so did the baseline.
    mismatches: tuple[Mismatch, ...] = ()
    # If not None, the state neither meets nor fails it, for want of these arguments.
    uncompared: tuple[str, ...] | None = None
    # The answer differs from the baseline's, so the state has changed even if it looks the same.
    moved: bool = False
    # The keys that lead to a mismatch that was found below the top. Their masks cover it.
    paths: Mapping[str, Collection[str]] = {}
    # The call was wrong whatever the state shows: "no_rows_matched" or "too_many_rows".
    failure: str | None = None
    # It is met by a sign, such as a count that grew, which any overlapping call might have left.
    is_circumstantial: bool = False
    rows: int | None = None  # how many rows a SQL statement touched


class NotCheckable(Exception):
    """Raised by a recipe's `read` or expectation. The call is then a write without this check."""


class Expectation:
    """What `has`, `adds` and `reflects` give, for a check's `expect=`.

    Example:
        >>> refunded = obs.has(status="refunded")
        >>> obs.observe("order", read=lambda: {"status": "refunded"}, expect=refunded).status
        'observed'
    """

    names: Collection[str] = ()  # the arguments that it takes, with `before` if it takes that
    compared: Collection[str] = ()  # those of them that it compares with the state itself
    takes_all = False  # whether it compares every input that `read` does not take
    needs_baseline = False
    # Whether it compares with the old state, in which case another call's change could meet it.
    relative = False

    def fitted(self, site: Site) -> "Expectation":
        """This expectation for one function. A mistake raises here, at decoration."""
        return self

    def mark(self, state: State, asked: Asked, before: Any) -> Mark:
        """What to remember of the baseline. If this raises, the call earns no ✓."""
        return self.judge(state, asked, Baseline(None, state, before)).met

    def judge(self, state: State, asked: Asked, baseline: Baseline | None) -> Answer:
        raise NotImplementedError

    def sources(self, field: str) -> Collection[str]:
        """The arguments from which a field's expected value is made. Their masks cover it."""
        return (field,)

    def is_rival(self, other: "Expectation") -> bool | None:
        """Whether an overlapping call spoils the evidence. None leaves it to the usual rules."""
        return None

    @property
    def label(self) -> str:
        """How the transparent view names it."""
        return f"{type(self).__name__.lower()}()"


def answered(met: bool, baseline: Baseline | None, mismatches: tuple[Mismatch, ...] = ()) -> Answer:
    """The answer of an expectation whose mark is whether it was met."""
    was = baseline.mark if baseline else None
    return Answer(met, met and bool(was), mismatches, None, was is not None and was != met)


class Equals(Expectation):
    def __init__(self, value: object) -> None:
        self.value = value

    def mark(self, state: State, asked: Asked, before: Any) -> Mark:
        return same(state.live, self.value)

    def judge(self, state: State, asked: Asked, baseline: Baseline | None) -> Answer:
        return answered(same(state.live, self.value), baseline)


class Predicate(Expectation):
    def __init__(self, role: str, fn: Callable[..., Any], site: Site) -> None:
        self._fn = fn
        self._filled = Filled(
            role, fn, site.parameters, ours=OURS, takes_state=True, late=site.late
        )
        self._shadows = self._filled.state_name in site.parameters.names
        self.names = self._filled.names
        self.needs_baseline = self.relative = "before" in self.names

    def mark(self, state: State, asked: Asked, before: Any) -> Mark:
        try:
            return self._holds(state.given, asked, before)
        except Exception:  # As on a row that is not there yet.
            require_answers(state.live)
            return None

    def judge(self, state: State, asked: Asked, baseline: Baseline | None) -> Answer:
        return answered(self._holds(state.given, asked, baseline and baseline.before), baseline)

    def _holds(self, state: object, asked: Asked, before: object) -> bool:
        filling = {**asked.filling, "before": before} if self.relative else asked.filling
        with position_kept(state):
            answer = self._filled(filling, state)
        if type(answer) is bool:
            return answer
        if isinstance(not_awaitable(answer), Iterator):
            raise Misuse("expect returned an iterator; wrap it in all() or any()")
        if isinstance(answer, Expectation):
            raise Misuse("expect returned an expectation; write expect=obs.has(...) itself")
        if answer is state and self._shadows:
            name = self._filled.state_name
            raise Misuse(
                f"expect's first parameter is the state, not the argument {name!r}; "
                f"write lambda state, {name}: state == {name}"
            )
        return bool(answer)

    @functools.cached_property
    def label(self) -> str:
        """A function's name, or a lambda's line of source."""
        name = name_of(self._fn)
        if name == "<lambda>":
            with contextlib.suppress(OSError, TypeError, ValueError, IndexError):
                lines, _ = inspect.findsource(self._fn)
                line = lines[self._fn.__code__.co_firstlineno - 1]
                start = max(line.find("lambda", max(line.find("expect"), 0)), 0)
                return shortened(_to_end_of_argument(line[start:].strip()), _MAX_SOURCE)
        return name


def _to_end_of_argument(source: str) -> str:
    """Drop what follows a lambda on its line: the longest start of the text that is one."""
    for end in range(len(source), 0, -1):
        with contextlib.suppress(SyntaxError):
            if isinstance(ast.parse(source[:end], mode="eval").body, ast.Lambda):
                return source[:end]
    return source
