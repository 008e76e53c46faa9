"""`StateMachine`: where a run is, how it got there, and how often, kept across restarts."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Set
from concurrent.futures import Future
from contextlib import contextmanager
from types import TracebackType
from typing import Any

from otel_agent_obs import _names
from otel_agent_obs._runtime.steps import Steps, Wait, arun, shielded
from otel_agent_obs._runtime.timeouts import in_a_thread, in_turn
from otel_agent_obs._runtime.validation import require_bool, require_text
from otel_agent_obs._scopes.engine import Call, Handle, child
from otel_agent_obs._scopes.outcomes import Refusal, outcome_of
from otel_agent_obs._store.checkpoints import Checkpoint, Checkpoints, Status
from otel_agent_obs._store.store import Store


class LimitReached(Refusal):
    """A state has had all its visits. The machine has not moved.

    Example:
        >>> machine = obs.StateMachine("m", {"try": ["try"]}, "try", limits={"try": (2, "ask")})
        >>> try:
        ...     while True:
        ...         with machine.enter("try"):
        ...             pass
        ... except obs.LimitReached as limit:
        ...     print(limit.fallback)
        ask

    Args:
        state: The state that was refused.
        limit: How many visits it may have.
        fallback: Where to go instead.
    """

    def __init__(self, state: str, limit: int, fallback: str) -> None:
        super().__init__(state, limit, fallback)
        self.state = state
        self.limit = limit
        self.fallback = fallback

    def __str__(self) -> str:
        return f"{self.state!r} has reached its limit of {self.limit}; go to {self.fallback!r}"


class StateMachine:
    """Traces each visit to a state, and keeps count. One machine serves one run at a time.

    Example:
        >>> machine = obs.StateMachine("incident", {"gather": ["report"]}, "gather")
        >>> with machine.enter("gather", reason="an alert fired"):
        ...     machine.data["service"] = "checkout"
        >>> machine.next
        ('report',)

    Args:
        name: Names the machine in spans and in the store.
        transitions: For each state, those that may follow it.
        initial: Where the machine starts.
        limits: For a state, the most visits that it may have, and where to go after that.
        strict: Whether an undeclared transition is refused, and not just flagged.
        store: Where to save a checkpoint as each visit begins and ends.
        key: Which run this is. If the store has its checkpoint, the machine continues from it.

    Raises:
        TypeError: An argument is malformed, or only one of `store` and `key` is set.
        ValueError: `initial` or a limit names an unknown state.
        RuntimeError: The store failed.
    """

    def __init__(
        self,
        name: str,
        transitions: Mapping[str, Iterable[str]],
        initial: str,
        *,
        limits: Mapping[str, tuple[int, str]] | None = None,
        strict: bool = False,
        store: Store | None = None,
        key: str | None = None,
    ) -> None:
        self._name = require_text("a machine's name", name)
        self._transitions = _transitions(transitions)
        states = set(self._transitions).union(*self._transitions.values())
        self._limits = _limits({} if limits is None else limits, states)
        self._strict = require_bool("strict", strict)
        if require_text("initial", initial) not in states:
            raise ValueError(f"initial={initial!r} is not among the states: {sorted(states)}")
        if not isinstance(store, Store | None) or (store is None) != (key is None):
            raise TypeError("checkpoints need both: store=obs.Store(...), key='this run's id'")

        self._checkpoints = None
        if store is not None:
            self._checkpoints = Checkpoints(store._database, name, require_text("key", key))
        saved = self._checkpoints.load() if self._checkpoints else None
        self._state = saved.state if saved else initial
        self._visits = Counter(saved.visits if saved else {})
        self._interrupted = saved is not None and saved.status == "visiting"
        self.data: dict[str, Any] = saved.data if saved else {}

    @property
    def state(self) -> str:
        """The state that was entered last."""
        return self._state

    @property
    def visits(self) -> Mapping[str, int]:
        """How often each state has been entered. Any other state gives 0."""
        return self._visits.copy()

    @property
    def next(self) -> tuple[str, ...]:
        """The states that may follow. First is this one, if its visit was cut short."""
        again = (self._state,) if self._interrupted else ()
        return tuple(dict.fromkeys((*again, *self._transitions.get(self._state, ()))))

    def enter(self, state: str, *, reason: str | None = None) -> "Visit":
        """A `with` or `async with` block for one visit.

        Args:
            state: The state to visit.
            reason: Why. It is content, shown only in the transparent view.

        Raises:
            LimitReached: On entering, if the state has had all its visits.
            ValueError: On entering, if the machine is strict and the transition is undeclared.
            RuntimeError: A checkpoint could not be saved.
        """
        return Visit(self, require_text("a state", state), reason)

    def _exhausted(self, state: str) -> bool:
        return state in self._limits and self._visits[state] >= self._limits[state][0]

    def _declared(self, state: str) -> bool:
        """Besides `next`: the initial state at the start, and what a limit falls back to."""
        allowed = list(self.next if self._visits else (self._state, *self.next))
        for candidate in allowed:  # The list grows, since a fallback may be exhausted in its turn.
            if self._exhausted(candidate) and self._limits[candidate][1] not in allowed:
                allowed.append(self._limits[candidate][1])
        return state in allowed

    def _begin(self, state: str, reason: str | None) -> Call:
        """Move to `state` and start its span, or refuse and stay."""
        attributes: dict[str, Any] = {
            _names.MACHINE_NAME: self._name,
            _names.MACHINE_FROM: self._state,
            _names.MACHINE_TO: state,
            _names.MACHINE_VISIT: self._visits[state] + 1,
        }
        refusal: Exception | None = None
        if not self._declared(state):
            attributes[_names.MACHINE_UNDECLARED] = True
            if self._strict:
                refusal = ValueError(
                    f"{self._name} may not go from {self._state!r} to {state!r}; "
                    f"it may go to: {', '.join(self.next) or 'nowhere'}"
                )
        if refusal is None and self._exhausted(state):
            refusal = LimitReached(state, *self._limits[state])
            attributes[_names.MACHINE_FALLBACK] = refusal.fallback

        name = f"{_names.ENTER} {state}"
        call = child(f"{_names.DENIED} {name}" if refusal else name, attributes)
        if reason is not None:
            call.capture(_names.MACHINE_REASON, reason)
        try:
            if refusal:
                raise refusal
            # Counted before the work, so that a visit which kills the process still counts.
            visits = self._visits + Counter([state])
            self._save(Checkpoint(state=state, status="visiting", visits=visits, data=self.data))
        except BaseException as error:
            call.end(error)
            raise
        self._state, self._visits, self._interrupted = state, visits, False
        return call

    def _finish(self, error: BaseException | None) -> None:
        self._interrupted = error is not None and outcome_of(error) in ("paused", "cancelled")
        status: Status = "visiting" if self._interrupted else "between"
        if error is None and not self.next:
            status = "finished"
        self._save(
            Checkpoint(state=self._state, status=status, visits=self._visits, data=self.data)
        )

    def _save(self, checkpoint: Checkpoint) -> None:
        if self._checkpoints:
            self._checkpoints.save(checkpoint)


class Visit:
    """What `StateMachine.enter` gives."""

    def __init__(self, machine: StateMachine, state: str, reason: str | None) -> None:
        self._machine = machine
        self._state = state
        self._reason = reason

    def __enter__(self) -> Handle:
        self._call = self._machine._begin(self._state, self._reason)
        return self._call.__enter__()

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        with self._ending(error):
            self._machine._finish(error)

    async def __aenter__(self) -> Handle:
        if not self._machine._checkpoints:
            return self.__enter__()
        self._call = await arun(in_turn(self._begin_on_a_thread()))
        return self._call.__enter__()

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        with self._ending(error):
            if self._machine._checkpoints and not isinstance(error, GeneratorExit):
                await arun(shielded(in_turn(self._finish_on_a_thread(error))))
            else:
                self._machine._finish(error)

    def _begin_on_a_thread(self) -> Steps[Call]:
        begun = in_a_thread(self._machine._begin, self._state, self._reason)
        try:
            yield from _wait_for(begun)
        except GeneratorExit:
            raise
        except BaseException as cancellation:
            # The thread goes on regardless. Wait for it, or it would move the machine later.
            yield from shielded(_wait_for(begun))
            if begun.exception() is None:
                begun.result().end(cancellation)
                self._machine._interrupted = True
            raise
        return begun.result()

    def _finish_on_a_thread(self, error: BaseException | None) -> Steps[None]:
        finished = in_a_thread(self._machine._finish, error)
        yield from _wait_for(finished)
        finished.result()

    @contextmanager
    def _ending(self, error: BaseException | None) -> Iterator[None]:
        try:
            yield
        except BaseException as unsaved:
            error = unsaved
            raise
        finally:
            self._call.leave()
            self._call.end(error)


def _wait_for(work: Future[Any]) -> Steps[None]:
    yield Wait(work, math.inf)  # The store has time limits of its own.


def _transitions(given: Mapping[str, Iterable[str]]) -> dict[str, tuple[str, ...]]:
    if not isinstance(given, Mapping) or any(
        isinstance(following, str) or not isinstance(following, Iterable)
        for following in given.values()
    ):
        raise TypeError("transitions maps each state to a list of states: {'query': ['report']}")
    transitions = {}
    for state, following in given.items():
        names = [require_text("a state", name) for name in following]
        # A set's order changes from one process to the next.
        ordered = sorted(names) if isinstance(following, Set) else names
        transitions[require_text("a state", state)] = tuple(ordered)
    return transitions


def _limits(given: Mapping[str, tuple[int, str]], states: set[str]) -> dict[str, tuple[int, str]]:
    if not isinstance(given, Mapping):
        raise TypeError(
            "limits maps a state to its limit and fallback: {'query': (3, 'ask_human')}"
        )
    limits = {}
    for state, limit in given.items():
        match limit:
            case (int(most), str(fallback)) if (
                most is not True and most > 0 and fallback not in ("", state)
            ):
                limits[state] = most, fallback
            case _:
                raise TypeError(
                    f"limits[{state!r}] must be a number of visits and another state to "
                    "fall back to, such as (3, 'ask_human')"
                )
    if unknown := limits.keys() - states - {fallback for _, fallback in limits.values()}:
        raise ValueError(f"limits names {min(unknown)!r}, which is not among: {sorted(states)}")
    return limits
