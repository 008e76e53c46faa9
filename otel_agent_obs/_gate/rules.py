"""A gate's settings. Misuse is refused here, before any call is made."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from otel_agent_obs._gate.hooks import Hook
from otel_agent_obs._gate.retry import no_blind_retry
from otel_agent_obs._gate.signature import GatedSignature
from otel_agent_obs._runtime.functions import is_async, is_generator, name_of
from otel_agent_obs._runtime.validation import require_callback, require_period
from otel_agent_obs._store.store import Store


@dataclass(frozen=True, kw_only=True)
class Rules:
    transformers: Sequence[Hook]
    guards: Sequence[Hook]
    auditors: Sequence[Hook]
    approver: Hook | None
    store: Store | None
    scope: Hook | None
    ignore: frozenset[str]
    failed: Callable[[Any], object] | None
    no_effect: tuple[type[BaseException], ...]
    otherwise: Literal["raise"] | Callable[[Any], Any]
    hook_timeout: float
    approval_ttl: float
    identity: frozenset[str]
    remember_for: float | None

    def __post_init__(self) -> None:
        if not isinstance(self.store, Store | None):
            raise TypeError("store must be an obs.Store: store=obs.Store('agent.db')")
        if not callable(self.otherwise) and self.otherwise != "raise":
            raise ValueError(f"otherwise must be 'raise' or f(exception), not {self.otherwise!r}")
        if is_async(self.failed):
            raise TypeError("failed must be a plain function of the result: lambda r: 'error' in r")
        require_period("hook_timeout", self.hook_timeout)
        require_period("approval_ttl", self.approval_ttl)
        self._require_repeats()
        for role, function, _ in self._functions():
            if function is no_blind_retry and (role != "guard" or self.store is None):
                raise TypeError(
                    "no_blind_retry is a guard, and needs a store: "
                    "Gate(guards=[obs.no_blind_retry], store=obs.Store('agent.db'))"
                )
        self.require_callable(can_await=True)

    def _require_repeats(self) -> None:
        if self.remember_for is False or self.remember_for not in (None, 0):
            require_period("remember_for", self.remember_for)
        if self.store is None and (self.identity or self.remember_for):
            raise TypeError("identity= and remember_for= need a store: store=obs.Store('agent.db')")
        if both := self.identity & self.ignore:
            raise ValueError(f"{min(both)!r} cannot be both in identity= and in ignore=")

    def require_fit(self, signature: GatedSignature) -> None:
        """Refuse a function whose calls this gate could not tell apart as it was asked to."""
        if self.store and self.scope is None and signature.takes_self:
            raise TypeError(
                f"a gate cannot tell one `self` of {signature.name}() from another, so one "
                "object's approval or idempotency key would pass for another's. Give it a scope= "
                "that includes the user, such as scope=lambda request: "
                'request.arguments["self"].user_id. A new scope does not match the calls that are '
                "open already, so settle those first. If one object serves every user, "
                "scope=lambda request: None keeps each conversation as its own scope"
            )
        if unseen := signature.not_input_among(self.identity):
            raise TypeError(
                f"identity= names {min(unseen)!r}, which is not input to {signature.name}(); "
                "if it says whose call this is, use it in a scope= that includes the user"
            )

    def require_callable(self, *, can_await: bool) -> None:
        for role, function, takes in self._functions():
            if not callable(function):
                raise TypeError(f"a {role} must be a function, not a {type(function).__name__}")
            label = f"the {role} {name_of(function)}"
            if is_generator(function):
                raise TypeError(f"{label} is a generator; it must return its answer")
            require_callback(label, function, (takes,), can_await)

    def _functions(self) -> Iterator[tuple[str, Any, str]]:
        yield from (("transformer", hook, "request") for hook in self.transformers)
        yield from (("guard", hook, "request") for hook in self.guards)
        yield from (("auditor", hook, "request") for hook in self.auditors)
        optional = (
            ("approver", self.approver, "request"),
            ("scope function", self.scope, "request"),
            ("failed rule", self.failed, "result"),
            (
                "otherwise function",
                None if self.otherwise == "raise" else self.otherwise,
                "exception",
            ),
        )
        yield from (entry for entry in optional if entry[1] is not None)


def in_order(role: str, hooks: Sequence[Hook]) -> tuple[Hook, ...]:
    if not isinstance(hooks, list | tuple):
        raise TypeError(f"{role} must be a list of functions, in the order in which they run")
    return tuple(hooks)


def identity_names(identity: Iterable[str] | None) -> frozenset[str]:
    if identity is None:
        return frozenset()
    given = [identity] if isinstance(identity, str) else identity
    names = list(given) if isinstance(given, Iterable) else []
    if not names or not all(isinstance(name, str) and name for name in names):
        raise TypeError("identity takes the names of one or more arguments: identity=['invoice']")
    return frozenset(names)
