"""`check`: a decorator or a block that reads the state before and after an action."""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from otel_agent_obs._assessment.records import Verdict
from otel_agent_obs._checks import core
from otel_agent_obs._checks.functions import checked
from otel_agent_obs._checks.observation import Observation
from otel_agent_obs._checks.spec import DEFAULT_INTERVAL, BoundCheck, CheckSpec, Otherwise
from otel_agent_obs._runtime.functions import is_async, is_generator, lasting_name
from otel_agent_obs._runtime.signatures import NO_PARAMETERS, Parameters
from otel_agent_obs._runtime.steps import Steps, arun, run
from otel_agent_obs._runtime.validation import require_exceptions, require_ignore
from otel_agent_obs._scopes.context import framework_span
from otel_agent_obs._scopes.unfinished import gives_async_block
from otel_agent_obs._scopes.wrapping import CHECKED, decorating

if TYPE_CHECKING:
    from otel_agent_obs._store.store import Store

F = TypeVar("F", bound=Callable[..., Any])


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
) -> "Check":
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
        target: A template that names what is changed, such as `"order/{order_id}"`. By default
            it is `name` and the arguments of `read`.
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

    Raises:
        TypeError: A function takes a name that nothing fills, or does not fit in some other way.
        ValueError: A time is out of range, or `known` lacks the expected state.
    """
    by_result = callable(declined) and not isinstance(declined, type)
    spec = CheckSpec(
        name=name,
        read=read,
        expect=expect,
        known=known,
        target=target,
        source=source,
        wait=wait,
        hold=hold,
        interval=interval,
        baseline=baseline and locate is None,
        locate=locate,
        no_effect=require_exceptions("no_effect", no_effect),
        reconcile=reconcile,
        otherwise=otherwise,
        ignore=require_ignore(ignore),
        declined_errors=() if by_result else require_exceptions("declined", cast(Any, declined)),
        declined_result=cast(Any, declined) if by_result else None,
        unchanged=unchanged,
        within=within,
        store=store,
    )
    return Check(spec)


class Check:
    """What `check` gives: a decorator, or a block that has `.verdict` afterwards.

    That is None if the block declined, paused, or only `changed` the state.

    Example:
        >>> door = {"state": "shut"}
        >>> with obs.check("door", read=lambda: door["state"], expect="open") as check:
        ...     door["state"] = "open"
        >>> check.verdict.status
        'observed'

    Args:
        spec: What `check` was given.
    """

    verdict: Verdict | None = None

    def __init__(self, spec: CheckSpec) -> None:
        self._spec = spec
        self._block: tuple[Observation, contextlib.ExitStack] | None = None

    def __call__(self, fn: F, /) -> F:
        return decorating("check", fn, self._wrap)

    def _wrap(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        if is_generator(fn):
            raise TypeError(
                "a generator has no one moment at which it has acted; "
                "put `with obs.check(...):` around the action inside it"
            )
        parameters = Parameters(fn, self._spec.ignore)
        tool = lasting_name(fn) if self._spec.store else ""
        can_await = is_async(fn) or gives_async_block(fn)
        check = BoundCheck(self._spec, parameters, can_await=can_await, tool=tool)
        if check.later:
            check.later.require_distinct(getattr(fn, CHECKED, ()))
        wrapper = functools.wraps(fn)(checked(fn, check))
        setattr(wrapper, CHECKED, (*getattr(fn, CHECKED, ()), check))
        return wrapper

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
        if self._spec.locate or self._spec.declined_result or callable(self._spec.otherwise):
            raise TypeError(
                "a block has no result for locate=, or for a declined= or otherwise= function; "
                "decorate a function, or look at the block's .verdict"
            )
        if self._block:
            raise RuntimeError("this check's block is open already; call obs.check for each block")
        observation = Observation(BoundCheck(self._spec, NO_PARAMETERS, can_await=can_await), {})
        with contextlib.ExitStack() as stack:
            stack.enter_context(framework_span())
            yield from observation.before()
            stack.callback(observation.abandon)
            observation.presence.__enter__()
            self.verdict, self._block = None, (observation, stack.pop_all())

    def _exit(self, error: BaseException | None) -> Steps[None]:
        assert self._block
        (observation, stack), self._block = self._block, None
        observation.presence.__exit__()
        with stack:
            if error is not None:
                self.verdict = yield from observation.raised(error)
            else:
                self.verdict = yield from observation.returned()
                core.answer(self._spec, None, self.verdict)
