"""`Check`: what to read, what to expect, and for how long. Misuse is refused here."""

import copy
import math
import re
import string
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from otel_agent_obs._assessment.records import Verdict
from otel_agent_obs._assessment.states import same
from otel_agent_obs._checks.expectation import KEY, Equals, Expectation, Predicate, Site
from otel_agent_obs._payload.canonical import as_text, encode
from otel_agent_obs._payload.policy import is_credential
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.functions import is_async, is_generator
from otel_agent_obs._runtime.signatures import NO_PARAMETERS, Arguments, Filled, Parameters
from otel_agent_obs._runtime.validation import (
    require_bool,
    require_callback,
    require_period,
    require_text,
)
from otel_agent_obs._scopes.decorating import Callee

Otherwise = Literal["record", "raise"] | Callable[[Any, Verdict], Any]

DEFAULT_INTERVAL = 0.05
DEFAULT_READ_TIMEOUT = 30


@dataclass(frozen=True, eq=False)
class Check:
    """The settings that `obs.check` documents. `fitted` ties them to one function's parameters."""

    name: str
    read: Callable[..., Any]
    expect: Any
    known: Collection[Any] | None
    target: str | None
    source: str
    wait: float
    hold: float
    interval: float
    read_timeout: float = DEFAULT_READ_TIMEOUT
    sure: Any = True
    baseline: bool = False
    locate: Callable[[Any], Mapping[str, Any]] | None = None
    no_effect: tuple[type[BaseException], ...] = ()
    reconcile: bool = False
    otherwise: Otherwise = "record"
    ignore: frozenset[str] = frozenset()
    declined_errors: tuple[type[BaseException], ...] = ()
    declined_result: Callable[[Any], object] | None = None
    is_refusal: Callable[[BaseException], bool] | None = None  # where an error's type does not say
    unchanged: Callable[..., Any] | None = None
    parameters: Parameters = NO_PARAMETERS
    can_await: bool = False
    chosen_by: Collection[str] | None = None  # as for `Callee`

    def __post_init__(self) -> None:
        if not callable(self.otherwise) and self.otherwise not in ("record", "raise"):
            raise ValueError(
                f"otherwise must be 'record', 'raise' or f(result, verdict), not {self.otherwise!r}"
            )
        require_text("a check's name", self.name)
        require_text("source", self.source)
        if self.target is not None:
            require_text("target", self.target)
        require_bool("reconcile", self.reconcile)
        self._require_functions()
        self._require_seconds()
        if isinstance(self.known, str | bytes) or not isinstance(self.known, Collection | None):
            raise TypeError("known must be a collection of states, such as {'paid', 'refunded'}")
        if _is_value(self.expect) and not self.knows(self.expect):
            raise ValueError(f"expect={self.expect!r} could never be observed; add it to known")

    def _require_functions(self) -> None:
        for role, read in ("read", self.read), ("unchanged", self.unchanged):
            if (role == "read" or read is not None) and (not callable(read) or is_generator(read)):
                raise TypeError(
                    f"{role} must be a function that returns the state, not the state itself"
                )
        if self.declined_result:
            if is_async(self.declined_result):
                raise TypeError("declined must be a plain function: lambda r: 'error' in r")
            require_callback("declined", self.declined_result, ("result",), can_await=False)
        if self.sure is None or isinstance(self.sure, list | tuple):
            raise TypeError("sure must be False, or one condition such as obs.has(status='paid')")
        for role, judge in ("expect", self.expect), ("sure", self.sure):
            if is_async(judge):
                raise TypeError(
                    f"{role} cannot be async; await in read, and judge its value in {role}"
                )
            if is_generator(judge):
                raise TypeError(f"{role} cannot be a generator; return True or False")
        if self.locate is not None and (not callable(self.locate) or is_async(self.locate)):
            raise TypeError("locate must be a plain function: lambda result: {'id': result.id}")

    def _require_seconds(self) -> None:
        for role, seconds in ("wait", self.wait), ("hold", self.hold), ("interval", self.interval):
            if not isinstance(seconds, int | float) or not 0 <= seconds < math.inf:
                raise ValueError(f"{role} must be a number of seconds, not {seconds!r}")
        if self.interval == 0:
            raise ValueError("interval must be more than 0 seconds")
        require_period("read_timeout", self.read_timeout)

    # --- Fitted to a function ---

    def fitted(self, callee: Callee) -> "Check":
        """This check for one function. A name that nothing fills raises here, at decoration."""
        if callable(self.otherwise):
            require_callback("otherwise", self.otherwise, ("result", "verdict"), callee.can_await)
        for role, read in ("read", self.read), ("unchanged", self.unchanged):
            if is_async(read) and not callee.can_await:
                raise TypeError(
                    f"an async {role} needs async code: decorate an async function, "
                    "or use `async with obs.check(...)` or obs.aobserve"
                )
        parameters = callee.parameters
        parameters.require_ignorable(self.ignore)
        check = replace(
            self, parameters=parameters, can_await=callee.can_await, chosen_by=callee.chosen_by
        )
        _ = check.takes  # Working this out fits each of the check's functions.
        unknown = _fields_of(self.target) - parameters.names
        if unknown and not (self.locate or parameters.takes_keywords):
            raise TypeError(
                f"target has the field {{{min(unknown)}}}, which no argument fills. "
                f"It may use: {', '.join(sorted(parameters.names)) or 'nothing'}"
            )
        return check

    def ignoring(self, names: frozenset[str]) -> "Check":
        """The same check, for a call that came through a decorator with `ignore=names`."""
        if names not in self._ignoring:
            self._ignoring[names] = replace(self, ignore=self.ignore | names)
        return self._ignoring[names]

    @cached_property
    def _ignoring(self) -> dict[frozenset[str], "Check"]:
        return {}

    @cached_property
    def takes(self) -> frozenset[str]:
        """The names of all the arguments that the check uses."""
        users = self.filled_read, self.filled_unchanged, self.expectation, self.sure_expectation
        return frozenset(_fields_of(self.target)).union(*(user.names for user in users if user))

    @cached_property
    def filled_read(self) -> Filled:
        late = self.locate is not None
        return Filled("read", self.read, self._offered, ours=["correlation_id"], late=late)

    @cached_property
    def filled_unchanged(self) -> Filled | None:
        """It is read before the action, so `locate` cannot fill it."""
        if self.unchanged is None:
            return None
        return Filled("unchanged", self.unchanged, self._offered, ours=["correlation_id"])

    @cached_property
    def expectation(self) -> Expectation:
        return self._fitted_expectation("expect", self.expect)

    @cached_property
    def sure_expectation(self) -> Expectation | None:
        """What `sure=` asks for, unless that is simply True or False."""
        return None if isinstance(self.sure, bool) else self._fitted_expectation("sure", self.sure)

    @cached_property
    def has_predicate(self) -> bool:
        return _is_predicate(self.expect)

    @cached_property
    def needs_before(self) -> bool:
        return any(
            "before" in each.names for each in (self.expectation, self.sure_expectation) if each
        )

    @cached_property
    def needs_key(self) -> bool:
        """Whether only a gate can supply an `idempotency_key` that the check cannot do without."""
        needed = KEY in self.filled_read.required or KEY in self.expectation.compared
        own = KEY in self.parameters.names or self.locate or self.parameters.takes_keywords
        return needed and not own

    @cached_property
    def not_input(self) -> frozenset[str]:
        return self.parameters.not_input | self.ignore

    @cached_property
    def target_names(self) -> list[str]:
        added = self._offered.names - self.parameters.names
        return [*_fields_of(self.target)] or [
            name for name in self.filled_read.names if not is_credential(name) and name not in added
        ]

    @cached_property
    def _offered(self) -> Parameters:
        offered = copy.copy(self.parameters)
        offered.names |= {KEY}
        return offered

    def _fitted_expectation(self, role: str, given: Any) -> Expectation:
        if _is_value(given):
            return Equals(given)
        site = Site(self._offered, self.filled_read.names, late=self.locate is not None)
        fitted: Expectation = (
            Predicate(role, given, site) if _is_predicate(given) else given.fitted(site)
        )
        if fitted.needs_baseline and not self.baseline:
            wants = "takes 'before'" if "before" in fitted.names else "needs the state before"
            raise TypeError(
                f"{role} {wants}, but there is no baseline with baseline=False, "
                "with locate= or in observe"
            )
        return fitted

    # --- For one call ---

    def input(self, arguments: Arguments) -> Arguments:
        """The arguments without `self`, and without injected or ignored parameters."""
        if not self.not_input:
            return arguments
        return {name: value for name, value in arguments.items() if name not in self.not_input}

    def ignored_in(self, arguments: Arguments) -> set[str]:
        """The arguments whose values must not show, although the check may use them."""
        return (arguments.keys() & self.not_input) - {"self", "cls"}

    def may_hold_ignored(self, arguments: Arguments) -> bool:
        """Whether `choose` may have built this check's expected values from an ignored argument."""
        return bool(self.chosen_by and not self.ignored_in(arguments).isdisjoint(self.chosen_by))

    def target_of(self, arguments: Arguments) -> str:
        if self.target is None:
            given = self.input(arguments)
            parts = [as_text(encode(given[name])) for name in self.target_names if name in given]
            return "/".join([self.name, *parts])
        try:
            return self.target.format_map(arguments)
        except Exception:  # For example, the action raised before `locate` had a result.
            return self.target

    def knows(self, state: object) -> bool:
        return self.known is None or any(same(state, known) for known in self.known)

    def warn(self, what: str, why: object, cause: str = "") -> None:
        """Log once for each check's name and function, or once for each `cause`."""
        key = self.name, self.parameters.function, what, cause
        faults.warn_once("The check %r %s: %s.", self.name, what, why, key=key)


def _is_predicate(expect: object) -> bool:
    """A class is a value, since states may be classes. Calling one would always give True."""
    return callable(expect) and (expect is bool or not isinstance(expect, type))


def _is_value(expect: object) -> bool:
    return not (_is_predicate(expect) or isinstance(expect, Expectation))


def _fields_of(template: str | None) -> set[str]:
    try:
        fields = [field for _, field, _, _ in string.Formatter().parse(template or "")]
    except ValueError as error:
        raise ValueError(f"target is a template such as 'order/{{order_id}}': {error}") from None
    return {re.split(r"[.\[]", field)[0] for field in fields if field is not None}
