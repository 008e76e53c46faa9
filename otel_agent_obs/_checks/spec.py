"""What a check asks: what to read, what to expect, and for how long. Misuse is refused here."""

import math
import re
import string
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from otel_agent_obs._assessment.records import Verdict
from otel_agent_obs._assessment.states import copy_of, same
from otel_agent_obs._payload.canonical import as_text, encode
from otel_agent_obs._payload.policy import is_credential
from otel_agent_obs._scopes.parameters import Arguments, Filled, Parameters
from otel_agent_obs._scopes.validation import require_callback, require_text
from otel_agent_obs._scopes.wrapping import ignored_above, is_async, is_generator
from otel_agent_obs._steps import not_awaitable

Otherwise = Literal["record", "raise"] | Callable[[Any, Verdict], Any]


class Misuse(TypeError):
    """A mistake that shows only when the check runs. Its text holds no content."""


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

    def __post_init__(self) -> None:
        if not callable(self.otherwise) and self.otherwise not in ("record", "raise"):
            raise ValueError(
                f"otherwise must be 'record', 'raise' or f(result, verdict), not {self.otherwise!r}"
            )
        require_text("a check's name", self.name)
        require_text("source", self.source)
        if self.target is not None:
            require_text("target", self.target)
        if not callable(self.read) or is_generator(self.read):
            raise TypeError("read must be a function that returns the state, not the state itself")
        if is_async(self.expect):
            raise TypeError("expect cannot be async; await in read, and judge its value in expect")
        if is_generator(self.expect):
            raise TypeError("expect cannot be a generator; return True or False")
        if self.locate is not None and (not callable(self.locate) or is_async(self.locate)):
            raise TypeError("locate must be a plain function: lambda result: {'id': result.id}")
        for role, seconds in ("wait", self.wait), ("hold", self.hold), ("interval", self.interval):
            if not isinstance(seconds, int | float) or not 0 <= seconds < math.inf:
                raise ValueError(f"{role} must be a number of seconds, not {seconds!r}")
        if self.interval == 0:
            raise ValueError("interval must be more than 0 seconds")
        if isinstance(self.known, str | bytes) or not isinstance(self.known, Collection | None):
            raise TypeError("known must be a collection of states, such as {'paid', 'refunded'}")
        if not self.has_predicate and not self.knows(self.expect):
            raise ValueError(f"expect={self.expect!r} could never be observed; add it to known")

    @property
    def has_predicate(self) -> bool:
        """A class is a value, as where each state is one: calling it would always give True."""
        return callable(self.expect) and (self.expect is bool or not isinstance(self.expect, type))

    def knows(self, state: object) -> bool:
        return self.known is None or any(same(state, known) for known in self.known)


class BoundCheck:
    """A check fitted to the parameters of one function."""

    def __init__(self, spec: CheckSpec, parameters: Parameters, *, can_await: bool) -> None:
        if callable(spec.otherwise):
            require_callback("otherwise", spec.otherwise, ("result", "verdict"), can_await)
        if is_async(spec.read) and not can_await:
            raise TypeError(
                "an async read needs async code: decorate an async function, "
                "or use `async with obs.check(...)` or obs.aobserve"
            )
        self.spec = spec
        self.warned = False
        self.parameters = parameters
        late = spec.locate is not None
        self.read = Filled("read", spec.read, parameters, ours=["correlation_id"], late=late)
        self._predicate = None
        if spec.has_predicate:
            ours = ["correlation_id", "before"]
            self._predicate = Filled(
                "expect", spec.expect, parameters, ours=ours, takes_state=True, late=late
            )
        self._expect_names = self._predicate.names if self._predicate else []
        self.needs_before = "before" in self._expect_names
        if self.needs_before and not spec.baseline:
            raise TypeError(
                "expect takes 'before', but there is no baseline with baseline=False, "
                "with locate= or in observe"
            )
        target_names = _fields_of(spec.target or "")
        if not (late or parameters.takes_keywords) and (unknown := target_names - parameters.names):
            raise TypeError(
                f"target has the field {{{min(unknown)}}}, which no argument fills. "
                f"It may use: {', '.join(sorted(parameters.names)) or 'nothing'}"
            )

    def input(self, arguments: Arguments) -> Arguments:
        """The arguments less those that this check, or a decorator above it, ignores."""
        given, ignored = self.parameters.input(arguments), ignored_above(self)
        return {name: value for name, value in given.items() if name not in ignored}

    def meets(self, state: object, arguments: Arguments, before: object) -> bool:
        if self._predicate is None:
            return same(state, self.spec.expect)
        if self.needs_before:
            arguments = {**arguments, "before": before}
        answer = not_awaitable(self._predicate(arguments, state))
        if isinstance(answer, Iterator):
            raise Misuse("expect returned an iterator; wrap it in all() or any()")
        name = self._predicate.state_name
        if answer is state and name in self.parameters.names and not isinstance(answer, bool):
            raise Misuse(
                f"expect's first parameter is the state, not the argument {name!r}; "
                f"write lambda state, {name}: state == {name}"
            )
        return bool(answer)

    def as_requested(self, arguments: Arguments) -> Arguments:
        """Copies of the containers that `expect` takes, which the action may well use up."""
        given = self.input(arguments)
        return {
            name: copy_of(given[name])
            for name in self._expect_names
            if type(given.get(name)) in (dict, list, set)
        }

    def target(self, arguments: Arguments) -> str:
        template = self.spec.target
        if template is None:
            given = self.input(arguments)
            names = (name for name in self.read.names if name in given and not is_credential(name))
            return "/".join([self.spec.name, *(as_text(encode(given[n])) for n in names)])
        try:
            return template.format_map(arguments)
        except Exception:  # For one, the action raised before `locate` had a result to look at.
            return template


def _fields_of(template: str) -> set[str]:
    try:
        fields = [field for _, field, _, _ in string.Formatter().parse(template)]
    except ValueError as error:
        raise ValueError(f"target is a template such as 'order/{{order_id}}': {error}") from None
    return {re.split(r"[.\[]", field)[0] for field in fields if field is not None}
