"""Picks what is done for each call: a check of its one write, a mark as read-only, or nothing."""

import threading
import time
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from otel_agent_obs import _names
from otel_agent_obs._assessment.mismatches import shortened
from otel_agent_obs._assessment.states import State
from otel_agent_obs._checks.check import CheckDecorator, amended
from otel_agent_obs._checks.choice import READ_ONLY, Checker, Checkers, choose
from otel_agent_obs._checks.concealing import masked_names
from otel_agent_obs._checks.expectation import (
    Answer,
    Asked,
    Baseline,
    Expectation,
    Mark,
    NotCheckable,
)
from otel_agent_obs._recipes.settings import require_parameter
from otel_agent_obs._recipes.sql.database import CheckedDatabase, is_refusal
from otel_agent_obs._recipes.sql.effects import Effects
from otel_agent_obs._recipes.sql.prediction import NoSuchName
from otel_agent_obs._recipes.sql.rows import RowWatch
from otel_agent_obs._recipes.sql.schema import SchemaWatch
from otel_agent_obs._recipes.sql.sessions import Session, SideEffect
from otel_agent_obs._recipes.sql.statements import (
    Control,
    RowWrite,
    SchemaChange,
    Script,
    WriteStatement,
    parsed,
    runs_its_statement,
)
from otel_agent_obs._recipes.sql.tokens import Fragment
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.forks import PerProcess
from otel_agent_obs._runtime.signatures import Arguments, ByName
from otel_agent_obs._runtime.steps import Steps, arun, run
from otel_agent_obs._scopes.context import current_run
from otel_agent_obs._scopes.decorating import Callee
from otel_agent_obs._scopes.driver import Ending, Invocation, Layer, MakeLayers
from otel_agent_obs._scopes.outcomes import type_name

_MAX_NAME = 63  # characters
_FORGET_A_TRANSACTION_AFTER = 3600  # seconds


@dataclass
class SqlChecker(Checker):
    database: CheckedDatabase
    argument: str
    max_rows: int | None
    template: CheckDecorator  # has the user's options
    history: PerProcess["_History"] = field(default_factory=lambda: PerProcess(_History))

    def _fit(self, callee: Callee) -> MakeLayers:
        require_parameter("sql_check", "argument", self.argument, callee)
        self.template._fit(callee)  # So that a mistake in the options raises now.
        return choose(_Chooser(self, callee))._fit(callee)


class _Chooser(ByName):
    def __init__(self, checker: SqlChecker, callee: Callee) -> None:
        self.names = (checker.argument,)
        self._checker = checker
        self._callee = callee

    def __call__(self, arguments: Arguments, /) -> Checkers | None:
        checker = self._checker
        if not isinstance(sql := arguments.get(checker.argument), str):
            faults.warn_once(
                "A call of %s is an unchecked write, since it has no SQL text in %r. "
                "Give sql_check the argument's name, as argument=.",
                *(self._callee.parameters.function, checker.argument),
            )
            return None
        try:
            script = parsed(sql, checker.database.dialect)
        except NotCheckable:
            return None
        history = checker.history.get()
        noted = _OneLayer(_Noted(history, script))
        if script.queries and not (script.writes or script.controls):
            query = _Query(checker.database, script, READ_ONLY._fit(self._callee))
            return [noted, _OneLayer(query)]
        write = script.writes[0] if len(script.writes) == 1 else None
        if write is None or history.is_uncommitted(script):
            return noted
        is_doubtful = history.may_mislead(script)
        read = _StatementRead(checker, script, write, is_doubtful, self._callee.can_await)
        table = shortened(write.table.shown, _MAX_NAME)
        check = amended(
            checker.template,
            name=f"{write.operation} {table}",
            target=table.replace("{", "{{").replace("}", "}}"),
            read=read,
            expect=_AsPredicted(read),
            is_refusal=is_refusal,
        )
        return [noted, check]


class _OneLayer(Checker):
    def __init__(self, layer: Layer) -> None:
        self._layer = layer

    def _fit(self, callee: Callee) -> MakeLayers:
        return lambda invocation: [self._layer]


# --- Queries ---


class _Query(Layer):
    """Marks the call as read-only, once the catalogue shows that nothing in it may write."""

    def __init__(self, database: CheckedDatabase, script: Script, read_only: MakeLayers) -> None:
        self._database = database
        self._script = script
        self._read_only = read_only
        self._layers: Iterable[Layer] = ()

    def prepare(self, invocation: Invocation) -> Steps[None]:
        text = self._script.text
        try:
            effect = yield from self._database.read(
                lambda session: _effect_of(self._script.queries, Effects(session, text)),
                can_await=invocation.can_await,
            )
        except Exception as error:
            _warn_of(error)
            effect = SideEffect.MAY_WRITE
        if effect < SideEffect.MAY_WRITE:
            self._layers = self._read_only(invocation)
        else:
            invocation.note_read_only(False)

    def before(self, invocation: Invocation) -> Steps[None]:
        for layer in self._layers:
            yield from layer.before(invocation)


def _effect_of(queries: Iterable[Fragment], effects: Effects) -> SideEffect:
    return max(map(effects.of, filter(runs_its_statement, queries)), default=SideEffect.NONE)


def _warn_of(error: Exception) -> None:
    """Only the error's type is logged, since its text may quote the statement."""
    if isinstance(error, NoSuchName):
        faults.warn_once(
            "A call is an unchecked write, since sql_check's database lacks a table or a column "
            "that it names. Check that sql_check has the tool's database. If the tool returns its "
            "errors, give sql_check declined=."
        )
    elif not isinstance(error, NotCheckable):
        faults.warn_once(
            "A call is an unchecked write, since sql_check could not read the database: %s. "
            "Check its URL, and that the statement has no bound parameters.",
            type_name(error),
        )


# --- Writes ---


class _StatementRead(ByName):
    """One call's `read`. The first reading is the baseline, and each later one has an answer."""

    def __init__(
        self,
        checker: SqlChecker,
        script: Script,
        write: WriteStatement,
        is_doubtful: bool,
        can_await: bool,
    ) -> None:
        self.names = (checker.argument,)
        self.script = script
        self.write = write
        self.watch: RowWatch | SchemaWatch | None = None
        self.answer: Answer | None = None
        self.refusal: Exception | None = None  # why the database would not give a baseline
        self._checker = checker
        self._is_doubtful = is_doubtful
        self._run: Callable[[Steps[Any]], Any] = arun if can_await else run
        self._can_await = can_await

    def subject(self, arguments: Arguments) -> tuple[Hashable, Arguments]:
        """Any two statements on a database may overlap. `is_rival` says whether that matters."""
        return self._checker.database, {}

    def __call__(self, arguments: Arguments, /) -> Any:
        return self._run(self._steps(is_masked=bool(masked_names(arguments))))

    def _steps(self, *, is_masked: bool) -> Steps[Any]:
        database, can_await = self._checker.database, self._can_await
        if self.watch:
            state, answer = yield from database.read(self.watch.look, can_await=can_await)
            self.answer = None if self._is_doubtful and answer and not answer.met else answer
        elif self.refusal:
            return {}
        else:
            try:
                self.watch = watch = yield from database.read(self._begin, can_await=can_await)
            except Exception as error:
                if not (isinstance(error, NoSuchName) or is_refusal(error)):
                    _warn_of(error)
                    raise NotCheckable from None
                # The tool is likely to be refused as well, and its call is then declined.
                self.refusal = error
                return {}
            state = watch.baseline
        return state | {"rows": []} if is_masked and isinstance(self.watch, RowWatch) else state

    def _begin(self, session: Session) -> RowWatch | SchemaWatch:
        write, effects = self.write, Effects(session, self.script.text)
        if _effect_of(self.script.queries, effects) == SideEffect.MAY_WRITE:
            raise NotCheckable
        if isinstance(write, SchemaChange):
            return SchemaWatch(session, write)
        assert isinstance(write, RowWrite)
        return RowWatch(session, effects, write, self._checker.max_rows)


class _AsPredicted(Expectation):
    needs_baseline = True

    def __init__(self, read: _StatementRead) -> None:
        self._read = read

    def mark(self, state: State, asked: Asked, before: Any) -> Mark:
        return None

    def judge(self, state: State, asked: Asked, baseline: Baseline | None) -> Answer:
        if self._read.refusal:
            _warn_of(self._read.refusal)
        if self._read.answer is None:
            raise NotCheckable
        return self._read.answer

    def sources(self, field: str) -> tuple[str, ...]:
        return (field, *self._read.names)

    def is_rival(self, other: Expectation) -> bool | None:
        if not isinstance(other, _AsPredicted):
            return None
        ours, theirs, answer = self._read, other._read, self._read.answer
        if answer is None or theirs.watch is None or answer.failure == "too_many_rows":
            return False
        is_same_table = ours.write.table.name == theirs.write.table.name
        if not (isinstance(ours.watch, RowWatch) and isinstance(theirs.watch, RowWatch)):
            return is_same_table and (
                not answer.met or str(ours.script.text) == str(theirs.script.text)
            )
        if not answer.met:  # The other call may have changed what this one went by.
            return theirs.write.table.name in ours.script.text.names
        return is_same_table and ours.watch.shares_proof_with(theirs.watch)

    @property
    def label(self) -> str:
        return "what the statement says"


# --- What earlier calls have done to the tool's connection ---


class _History:
    """The check's own connection sees none of this, so it can only go by the statements."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: dict[str | None, tuple[set[str | None], float]] = {}  # by conversation
        self._has_other_meanings = False
        self._temporary_names: set[str] = set()

    def is_uncommitted(self, script: Script) -> bool:
        """Whether the script begins or ends inside a transaction."""
        return _conversation() in self._still_open() or bool(_left_open(set(), script.controls))

    def may_mislead(self, script: Script) -> bool:
        """Another conversation's transaction counts, since it may be on the same connection."""
        is_shadowed = not script.text.names.isdisjoint(self._temporary_names)
        return is_shadowed or self._has_other_meanings or bool(self._still_open())

    def add(self, script: Script, *, has_failed: bool) -> None:
        with self._lock:
            self._has_other_meanings |= script.changes_meanings
            self._temporary_names = self._temporary_names | script.temporary_names
            if script.controls:
                still_open = self._still_open()
                earlier, _ = still_open.pop(_conversation(), (set(), 0))
                # In SQLite, a COMMIT that fails leaves the transaction open.
                left = _left_open(earlier, script.controls) | (earlier if has_failed else set())
                if left:
                    still_open[_conversation()] = left, time.monotonic()
                self._open = still_open

    def _still_open(self) -> dict[str | None, tuple[set[str | None], float]]:
        oldest = time.monotonic() - _FORGET_A_TRANSACTION_AFTER
        return {key: entry for key, entry in self._open.items() if entry[1] > oldest}


class _Noted(Layer):
    """Adds a call to the history, unless a gate stops it."""

    def __init__(self, history: _History, script: Script) -> None:
        self._history = history
        self._script = script

    def prepare(self, invocation: Invocation) -> Iterable[Any]:
        if self._script.writes or self._script.controls:
            invocation.note_read_only(False)
        return ()

    def after(self, ending: Ending) -> Steps[Any]:
        yield from ()
        if ending.began:
            self._history.add(self._script, has_failed=ending.error is not None)
        return ending.result


def _left_open(earlier: set[str | None], controls: Iterable[Control]) -> set[str | None]:
    """The savepoints that are open afterwards. None stands for the transaction itself."""
    left = set(earlier)
    for opens, savepoint in controls:
        if opens:
            left.add(savepoint)
        else:
            left = left - {savepoint} if savepoint else set()
    return left


def _conversation() -> str | None:
    agent_run = current_run()
    return agent_run.ids.get(_names.CONVERSATION_ID) if agent_run else None
