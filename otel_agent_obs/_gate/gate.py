"""`Gate`: the decorator that decides whether a call may run, and sees that it is on record."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypeVar

from otel_agent_obs._gate.attempt import Attempt
from otel_agent_obs._gate.hooks import ApprovalPending, Denied, Hook
from otel_agent_obs._gate.rules import Rules, identity_names, in_order
from otel_agent_obs._gate.signature import GatedSignature
from otel_agent_obs._runtime.functions import is_async, is_generator, unwrapped
from otel_agent_obs._runtime.validation import require_exceptions, require_ignore
from otel_agent_obs._scopes.decorating import Callee, decorating, ignoring, layered
from otel_agent_obs._scopes.driver import Invocation, MakeLayers
from otel_agent_obs._store.store import Store

F = TypeVar("F", bound=Callable[..., Any])


class Gate:
    """A decorator: transform, freeze, guard, approve, audit, run once, and audit the end.

    It fails closed, and works whether or not tracing is on. One gate may serve many functions.
    Above `@contextmanager`, it decides at the call, and records the end when the block is left.

    Example:
        >>> gate = obs.Gate(
        ...     guards=[obs.no_blind_retry], store=obs.Store("agent.db"), otherwise=str,
        ...     identity=["invoice"], remember_for=3600,
        ... )
        >>> @gate
        ... def pay(invoice, note):
        ...     return "paid"
        >>> pay("INV-7", "rent"), pay("INV-7", "the rent")[:16]
        ('paid', 'pay was not run.')

    Args:
        transformers: Each may return new arguments, before they are frozen.
        guards: Each returns None, `Deny(reason)` or `Ask(reason)`. The strictest wins.
        auditors: Each records the request, before the call and after it, and returns None.
        approver: Answers an `Ask` with a `Decision`. Without one, the store saves the question.
        store: Keeps calls, approvals and audit rows.
        scope: A function of the request that says whose call it is. Approvals, repeats and keys
            are then matched in that scope alone. An approval passes anyone in its scope, so the
            value should include the user. Without a value, the conversation is the scope.
        ignore: Parameters that are not input, and are passed on as they are.
        failed: Whether a result reports a failure. By default, the enclosing tool's rule.
        no_effect: Exceptions that mean that the call did nothing, so that it may be retried.
        otherwise: `f(exception)`, whose value is returned in place of raising `Denied` or
            `ApprovalPending`.
        hook_timeout: Seconds that a transformer, guard, auditor or scope function may take.
        approval_ttl: Seconds from asking for an approval until it expires.
        identity: The arguments that make two calls identical, even in two conversations. A
            function that lacks one of them uses all of its own, within one conversation. An
            approval is always bound to every argument.
        remember_for: For how many seconds after a call took effect an identical one is a repeat.
            By default 600 under `no_blind_retry`, and otherwise 0.

    Raises:
        TypeError: A hook does not fit its role, or a setting needs a store. At decoration: the
            function is a generator, has a gate already, or takes `self` and needs `scope`.
        ValueError: A time is out of range.
    """

    def __init__(
        self,
        *,
        transformers: Sequence[Hook] = (),
        guards: Sequence[Hook] = (),
        auditors: Sequence[Hook] = (),
        approver: Hook | None = None,
        store: Store | None = None,
        scope: Hook | None = None,
        ignore: Iterable[str] = (),
        failed: Callable[[Any], object] | None = None,
        no_effect: type[BaseException] | Iterable[type[BaseException]] = (),
        otherwise: Literal["raise"] | Callable[[Denied | ApprovalPending], Any] = "raise",
        hook_timeout: float = 2,
        approval_ttl: float = 3600,
        identity: Iterable[str] | None = None,
        remember_for: float | None = None,
    ) -> None:
        self._rules = Rules(
            transformers=in_order("transformers", transformers),
            guards=in_order("guards", guards),
            auditors=in_order("auditors", auditors),
            approver=approver,
            store=store,
            scope=scope,
            ignore=require_ignore(ignore),
            failed=failed,
            no_effect=require_exceptions("no_effect", no_effect),
            otherwise=otherwise,
            hook_timeout=hook_timeout,
            approval_ttl=approval_ttl,
            identity=identity_names(identity),
            remember_for=remember_for,
        )

    def __call__(self, fn: F, /) -> F:
        return decorating("gate", fn, self._wrap)

    def _wrap(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        if is_generator(fn):
            raise TypeError(
                "a generator has no one moment at which it has acted; "
                "gate the function that it calls to act"
            )
        # A context manager is admitted when it is made, where nothing can be awaited.
        callee = Callee.function(fn)._replace(can_await=is_async(fn))
        make = self._fit(callee)
        self._require_one_owner(fn, callee.lasting_name)
        below = ignoring(fn, callee.parameters, self._rules.ignore)
        return layered(below, callee.parameters, make, is_gate=True)

    def _require_one_owner(self, fn: Callable[..., Any], name: str) -> None:
        """A store knows `ann.pay` and `bob.pay` by one name, so it could not tell them apart."""
        store = self._rules.store
        methods = [each for each in unwrapped(fn) if inspect.ismethod(each)]
        if store is None or self._rules.scope is not None or not methods:
            return
        owner = methods[0].__self__
        if store._database.method_owners.setdefault(name, owner) is not owner:
            raise TypeError(
                f"{name} is gated already as a method of another object, and one object's approval "
                "or idempotency key would pass for the other's. Give each gate a scope= that "
                "includes the user. A new scope does not match the calls that are open already, "
                "so settle those first. If the objects are interchangeable, "
                "scope=lambda request: None keeps each conversation as its own scope"
            )

    def _fit(self, callee: Callee) -> MakeLayers:
        self._rules.require_callable(can_await=callee.can_await)
        signature = GatedSignature(callee, self._rules.ignore)
        self._rules.require_fit(signature)
        return functools.partial(_attempts, self._rules, signature)


def _attempts(rules: Rules, signature: GatedSignature, invocation: Invocation) -> list[Attempt]:
    return [Attempt(rules, signature, invocation)]
