"""What a check asks: what to read, what to expect, and for how long. Misuse is refused here."""

import copy
import math
import re
import string
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from otel_agent_obs._assessment.records import Verdict
from otel_agent_obs._assessment.states import copy_of, same
from otel_agent_obs._checks.expectation import Asked, Equals, Expectation, Predicate, Site
from otel_agent_obs._checks.gated import KEY
from otel_agent_obs._payload.canonical import as_text, encode
from otel_agent_obs._payload.policy import is_credential
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.functions import is_async, is_generator
from otel_agent_obs._runtime.signatures import Arguments, Filled, Parameters
from otel_agent_obs._runtime.steps import not_awaitable
from otel_agent_obs._runtime.validation import require_callback, require_text
from otel_agent_obs._scopes.outcomes import type_name
from otel_agent_obs._scopes.wrapping import ignored_above

if TYPE_CHECKING:
    from otel_agent_obs._checks.later.definitions import Definition
    from otel_agent_obs._store.store import Store

Otherwise = Literal["record", "raise"] | Callable[[Any, Verdict], Any]

DEFAULT_INTERVAL = 0.05


@dataclass(frozen=True)
class CheckSpec:
    name: str
    read: Callable[..., Any]
    expect: Any
    known: Collection[Any] | None
    target: str | None
    source: str
    wait: float
    hold: float
    interval: float
    baseline: bool = False
    locate: Callable[[Any], Mapping[str, Any]] | None = None
    no_effect: tuple[type[BaseException], ...] = ()
    reconcile: bool = False
    otherwise: Otherwise = "record"
    ignore: frozenset[str] = frozenset()
    declined_errors: tuple[type[BaseException], ...] = ()
    declined_result: Callable[[Any], object] | None = None
    unchanged: Callable[..., Any] | None = None
    within: float | None = None
    store: "Store | None" = None

    def __post_init__(self) -> None:
        if not callable(self.otherwise) and self.otherwise not in ("record", "raise"):
            raise ValueError(
                f"otherwise must be 'record', 'raise' or f(result, verdict), not {self.otherwise!r}"
            )
        require_text("a check's name", self.name)
        require_text("source", self.source)
        if self.target is not None:
            require_text("target", self.target)
        self._require_functions()
        self._require_seconds()
        if isinstance(self.known, str | bytes) or not isinstance(self.known, Collection | None):
            raise TypeError("known must be a collection of states, such as {'paid', 'refunded'}")
        if self.has_value and not self.knows(self.expect):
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
        if is_async(self.expect):
            raise TypeError("expect cannot be async; await in read, and judge its value in expect")
        if is_generator(self.expect):
            raise TypeError("expect cannot be a generator; return True or False")
        if self.locate is not None and (not callable(self.locate) or is_async(self.locate)):
            raise TypeError("locate must be a plain function: lambda result: {'id': result.id}")

    def _require_seconds(self) -> None:
        for role, seconds in ("wait", self.wait), ("hold", self.hold), ("interval", self.interval):
            if not isinstance(seconds, int | float) or not 0 <= seconds < math.inf:
                raise ValueError(f"{role} must be a number of seconds, not {seconds!r}")
        if self.interval == 0:
            raise ValueError("interval must be more than 0 seconds")

    @property
    def has_predicate(self) -> bool:
        """A class is a value, as where each state is one: calling it would always give True."""
        return callable(self.expect) and (self.expect is bool or not isinstance(self.expect, type))

    @property
    def has_value(self) -> bool:
        return not (self.has_predicate or isinstance(self.expect, Expectation))

    def knows(self, state: object) -> bool:
        return self.known is None or any(same(state, known) for known in self.known)


class BoundCheck:
    """A check fitted to the parameters of one function."""

    def __init__(
        self, spec: CheckSpec, parameters: Parameters, *, can_await: bool, tool: str = ""
    ) -> None:
        """`tool` is the name by which other processes know the function."""
        if callable(spec.otherwise):
            require_callback("otherwise", spec.otherwise, ("result", "verdict"), can_await)
        for role, read in ("read", spec.read), ("unchanged", spec.unchanged):
            if is_async(read) and not can_await:
                raise TypeError(
                    f"an async {role} needs async code: decorate an async function, "
                    "or use `async with obs.check(...)` or obs.aobserve"
                )
        self.spec = spec
        self.parameters = parameters
        self.can_await = can_await
        self._warned: set[str] = set()
        offered = copy.copy(parameters)  # A gate adds its key to the arguments.
        offered.names |= {KEY}
        late, ours = spec.locate is not None, ["correlation_id"]
        self.read = Filled("read", spec.read, offered, ours=ours, late=late)
        self.unchanged = None
        if spec.unchanged is not None:  # It is read before the action, so `locate` cannot fill it.
            self.unchanged = Filled("unchanged", spec.unchanged, offered, ours=ours)
        self.has_predicate = spec.has_predicate
        self.expectation = _expectation(spec, Site(offered, self.read.names, late))
        self.needs_before = "before" in self.expectation.names
        unnamed = offered.names - parameters.names
        target_names = _fields_of(spec.target or "")
        self.target_names = [*target_names] or [
            name for name in self.read.names if not is_credential(name) and name not in unnamed
        ]
        if not (late or parameters.takes_keywords) and (unknown := target_names - parameters.names):
            raise TypeError(
                f"target has the field {{{min(unknown)}}}, which no argument fills. "
                f"It may use: {', '.join(sorted(parameters.names)) or 'nothing'}"
            )
        self.takes = {*self.read.names, *self.expectation.names, *target_names}
        self.takes |= set(self.unchanged.names if self.unchanged else ())
        # A field named for an argument that is missing would be passed over, and earn a false ✓.
        self.needs_key = KEY in self.read.required | set(self.expectation.compared) and (
            KEY not in parameters.names and not (late or parameters.takes_keywords)
        )
        self.later = None
        if spec.within is not None or spec.store is not None:
            self.later = _defined_for_later(self, tool or parameters.function)

    def input(self, arguments: Arguments) -> Arguments:
        """The arguments less those that this check, or a decorator above it, ignores."""
        given = self.parameters.input(arguments)
        if ignored := ignored_above(self):
            return {name: value for name, value in given.items() if name not in ignored}
        return given

    def asked(self, filling: Arguments, arguments: Arguments, left_out: Collection[str]) -> Asked:
        """The call as `expect` sees it, with copies of what the action may well use up."""
        expectation = self.expectation
        names, compared = expectation.names, expectation.compared
        if not (names or expectation.takes_all):
            return Asked({}, filling)
        given = self.input(arguments)
        if expectation.takes_all:
            names = compared = [name for name in given if name not in self.read.names]
        containers = {
            n: copy_of(given[n]) for n in names if type(given.get(n)) in (dict, list, set)
        }
        taken = {
            name: copy_of(arguments[name]) if name in compared else arguments[name]
            for name in names
            if name in arguments and name not in containers
        } | containers
        passed = {name: taken[name] for name in names if name in taken and name not in left_out}
        return Asked(passed, filling | containers)

    def declines(self, result: object) -> bool:
        """Whether the result says that the tool did nothing."""
        says_no = self.spec.declined_result
        try:
            return says_no is not None and bool(not_awaitable(says_no(result)))
        except Exception as error:
            self.warn("judged a result as usual, since declined= raised", type_name(error))
            return False

    def warn(self, what: str, why: object, once: str = "") -> None:
        """Log it once, or once for each `once`."""
        if what + once not in self._warned:
            self._warned.add(what + once)
            faults.logger.warning(
                "The check %r %s: %s. This is logged once.", self.spec.name, what, why
            )

    def target(self, arguments: Arguments) -> str:
        template = self.spec.target
        if template is None:
            given = self.input(arguments)
            parts = [as_text(encode(given[name])) for name in self.target_names if name in given]
            return "/".join([self.spec.name, *parts])
        try:
            return template.format_map(arguments)
        except Exception:  # For one, the action raised before `locate` had a result to look at.
            return template


def _defined_for_later(check: BoundCheck, tool: str) -> "Definition":
    from otel_agent_obs._checks.later.definitions import Definition  # It loads the store.

    return Definition(check, tool)


def _expectation(spec: CheckSpec, site: Site) -> Expectation:
    if spec.has_value:
        return Equals(spec.expect)
    expectation = Predicate(spec.expect, site) if spec.has_predicate else spec.expect.fitted(site)
    if expectation.needs_baseline and not spec.baseline:
        wants = "takes 'before'" if "before" in expectation.names else "needs the state before"
        raise TypeError(
            f"expect {wants}, but there is no baseline with baseline=False, "
            "with locate= or in observe"
        )
    return expectation


def _fields_of(template: str) -> set[str]:
    try:
        fields = [field for _, field, _, _ in string.Formatter().parse(template)]
    except ValueError as error:
        raise ValueError(f"target is a template such as 'order/{{order_id}}': {error}") from None
    return {re.split(r"[.\[]", field)[0] for field in fields if field is not None}
