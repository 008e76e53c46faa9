"""`check`: a decorator or a block that reads the state before and after an action."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, cast

from otel_agent_obs._assessment.records import Verdict
from otel_agent_obs._checks.choice import Checker
from otel_agent_obs._checks.definition import (
    DEFAULT_INTERVAL,
    DEFAULT_READ_TIMEOUT,
    Check,
    Otherwise,
)
from otel_agent_obs._checks.expectation import KEY
from otel_agent_obs._checks.observation import Observation, SaveForLater
from otel_agent_obs._runtime.signatures import NO_PARAMETERS
from otel_agent_obs._runtime.steps import Steps, arun, run
from otel_agent_obs._runtime.validation import require_bool, require_exceptions, require_ignore
from otel_agent_obs._scopes.context import framework_span
from otel_agent_obs._scopes.decorating import Callee, makers_in
from otel_agent_obs._scopes.driver import Driver, Ending, Invocation

if TYPE_CHECKING:
    from otel_agent_obs._store.store import Store


def check(
    name: str,
    *,
    read: Callable[..., Any],
    expect: Any,
    known: Collection[Any] | None = None,
    target: str | None = None,
    locate: Callable[[Any], Mapping[str, Any]] | None = None,
    source: str = "read_back",
    wait: float = 0,
    hold: float = 0,
    interval: float = DEFAULT_INTERVAL,
    baseline: bool = True,
    no_effect: type[BaseException] | Iterable[type[BaseException]] = (),
    reconcile: bool = False,
    otherwise: Otherwise = "record",
    ignore: Iterable[str] = (),
    declined: type[BaseException] | Iterable[type[BaseException]] | Callable[[Any], object] = (),
    unchanged: Callable[..., Any] | None = None,
    within: float | None = None,
    store: "Store | None" = None,
    sure: Any = True,
    read_timeout: float = DEFAULT_READ_TIMEOUT,
) -> "CheckDecorator":
    """Read the state before and after an action, and record whether it had the expected effect.

    A decorator, or a block. It runs whether or not tracing is on, and never repeats the action.
    Above `@contextmanager`, the action lasts until the caller's block is left.

    Example:
        >>> accounts = {"a1": {"plan": "basic"}}
        >>> def get_account(account_id):
        ...     return accounts[account_id]
        >>> @obs.check("account", read=get_account, expect=obs.has("plan"), otherwise="raise")
        ... def change_plan(account_id, plan):
        ...     accounts[account_id]["plan"] = plan
        ...     return "ok"
        >>> change_plan("a1", "pro")
        'ok'

    Args:
        name: Names the check in spans, metrics and reports.
        read: Returns the state. Its parameters are filled by name from the function's arguments,
            and `correlation_id`.
        expect: `has(...)`, `adds(...)` or `reflects()`; or the state itself; or a predicate of the
            state, which may also take arguments and `before`. The transparent detail level shows
            its source, and the state before beside the state after.
        known: The states that make sense. Only these are shown in a summary; others block.
        target: A template, not an f-string, that names what is changed: `"order/{order_id}"`. By
            default it is `name` and the arguments of `read`.
        locate: For an action that creates something: more arguments for `read`, from the result.
        source: Where `read` looks.
        wait: For how many seconds to keep reading, if the state is not yet as expected.
        hold: For how many seconds an observed state must stay so.
        interval: Seconds between reads. With the default, the pauses of a `wait` double, up to a
            tenth of it.
        baseline: Whether to read before the action too. Turn it off for an idempotent action.
        no_effect: Exceptions that mean that the action did nothing.
        reconcile: Whether to read back after any other exception.
        otherwise: What to do if the action returned and was not observed: `"record"`, `"raise"`,
            or `f(result, verdict)`, whose value is returned in place of the result.
        ignore: Parameters that are not input.
        declined: How the tool says that it did nothing: exception types, or a function of the
            result. If the state is as it was, there is no verdict. If not, it is `blocked`.
        unchanged: Returns what the action must leave alone. It is filled as `read` is. If it
            differs afterwards, an action that was otherwise right is `not_observed`.
        within: The most seconds that the effect may take. If `wait` ends without it, the verdict
            is not final, and `recheck` goes on looking. The arguments that the check takes are
            saved in `store` until then, up to 64 KiB of JSON.
        store: Where to save them. To settle a gated call, give it the gate's store.
        sure: A further condition for a ✓, in any form that `expect` takes, or False for never. If
            `expect` holds and this does not, the call is recorded as `changed`, with no alarm.
            It gets a list where `read` gives a cursor, and cannot go with `within`.
        read_timeout: Seconds after which a read has failed. It holds for async reads, in the proxy
            and in `recheck`. A plain function in its caller's thread is not interrupted.

    Raises:
        TypeError: A function takes a name that nothing fills, or does not fit in some other way.
        ValueError: A time is out of range, or `known` lacks the expected state.
    """
    by_result = callable(declined) and not isinstance(declined, type)
    definition = Check(
        name=name,
        read=read,
        expect=expect,
        known=known,
        target=target,
        source=source,
        wait=wait,
        hold=hold,
        interval=interval,
        baseline=require_bool("baseline", baseline) and locate is None,
        locate=locate,
        no_effect=require_exceptions("no_effect", no_effect),
        reconcile=reconcile,
        otherwise=otherwise,
        ignore=require_ignore(ignore),
        declined_errors=() if by_result else require_exceptions("declined", cast(Any, declined)),
        declined_result=cast(Any, declined) if by_result else None,
        unchanged=unchanged,
        sure=sure,
        read_timeout=read_timeout,
    )
    return CheckDecorator(definition, within, store)


class CheckDecorator(Checker):
    """What `check` gives: a decorator, or a block that has `.verdict` afterwards.

    The verdict is None if the block declined, paused, or only `changed` the state.

    Example:
        >>> door = {"state": "shut"}
        >>> with obs.check("door", read=lambda: door["state"], expect="open") as check:
        ...     door["state"] = "open"
        >>> check.verdict.status
        'observed'
    """

    verdict: Verdict | None = None

    def __init__(self, check: Check, within: float | None, store: "Store | None") -> None:
        self._check = check
        self._within = within
        self._store = store
        self._block: tuple[Driver, Observation, contextlib.ExitStack] | None = None

    def _fit(self, callee: Callee) -> "_Observations":
        check = self._check.fitted(callee)
        if self._within is None and self._store is None:
            return _Observations(check, None)
        if callee.chosen_by is not None:
            check.warn(
                "was not saved, so its verdict is final at once", "within= cannot go with choose"
            )
            return _Observations(check, None)
        # Imported here, because it loads the store.
        from otel_agent_obs._checks.later.journal import saving_for_later

        beside = [each.check for each in _checks_on(callee.fn) if each.later]
        return _Observations(
            check, saving_for_later(check, callee, self._within, self._store, beside)
        )

    def __enter__(self) -> Self:
        run(self._enter(can_await=False))
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        run(self._exit(error))

    async def __aenter__(self) -> Self:
        await arun(self._enter(can_await=True))
        return self

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await arun(self._exit(error))

    def _enter(self, *, can_await: bool) -> Steps[None]:
        if self._check.locate or self._check.declined_result or callable(self._check.otherwise):
            raise TypeError(
                "a block has no result for locate=, or for a declined= or otherwise= function; "
                "decorate a function, or look at the block's .verdict"
            )
        if self._block:
            raise RuntimeError("this check's block is open already; call obs.check for each block")
        invocation = Invocation(NO_PARAMETERS, (), {})
        layers = self._fit(Callee.block(can_await=can_await))(invocation)
        driver = Driver([lambda _: layers], invocation)
        with contextlib.ExitStack() as stack:
            stack.enter_context(framework_span())
            yield from driver.before()
            self.verdict, self._block = None, (driver, layers[0], stack.pop_all())

    def _exit(self, error: BaseException | None) -> Steps[None]:
        assert self._block
        (driver, observation, stack), self._block = self._block, None
        try:
            with stack:
                yield from driver.after(Ending(error=error))
        finally:
            self.verdict = observation.verdict


def amended(decorator: CheckDecorator, **settings: Any) -> CheckDecorator:
    """For a recipe: the same check, with fields of `Check` that `obs.check` does not offer."""
    check = replace(decorator._check, **settings)
    return CheckDecorator(check, decorator._within, decorator._store)


class _Observations:
    """Makes the layer for each call of one function."""

    def __init__(self, check: Check, later: SaveForLater | None) -> None:
        self.check = check
        self.later = later

    def __call__(self, invocation: Invocation) -> list[Observation]:
        check = self.check
        if check.parameters.takes_keywords:
            _require_named_arguments(check, invocation)
        invocation.checks += (check.name,)
        invocation.note_read_only(False)
        return [Observation(check, self.later)]


def _checks_on(fn: object) -> list[_Observations]:
    return [make for make in makers_in(fn) if isinstance(make, _Observations)]


def has_checks(fn: object) -> bool:
    return bool(_checks_on(fn))


class NoSuchArgument(TypeError):
    """A check names an argument that its tool does not take. The tool has not run."""


def _require_named_arguments(check: Check, invocation: Invocation) -> None:
    """A tool that takes any keywords cannot show at decoration that a name is misspelt."""
    if check.locate:
        return
    declared, tool = invocation.declared, check.parameters.function
    sure = check.sure_expectation
    for name in (*check.expectation.compared, *(sure.compared if sure else ())):
        if name == KEY or name in invocation.arguments:
            continue
        if declared is None:
            check.warn(f"names {name!r}, which a call of {tool} lacked", "it was not compared")
        elif name not in declared:
            raise NoSuchArgument(
                f"the check {check.name!r} names {name!r}, which is no argument of {tool}. "
                f"It may name: {', '.join(sorted(declared)) or 'nothing'}"
            )
