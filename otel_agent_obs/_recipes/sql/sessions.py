"""`Session`: one read-only look at a database, and what each dialect has to supply for it."""

import contextlib
import enum
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from otel_agent_obs._recipes.sql.statements import TableName
from otel_agent_obs._recipes.sql.tokens import Fragment, FunctionCall, quoted

Row = tuple[Any, ...]


class SideEffect(enum.IntEnum):
    """What may come of evaluating a piece of SQL, from the most harmless to the least."""

    NONE = 0
    CLOCK = 1  # The value will be nearly the same a moment later.
    UNKNOWN_VALUE = 2  # The value comes from chance or the session, or may take too long to get.
    MAY_WRITE = 3


@dataclass(frozen=True)
class Column:
    name: str  # folded, as in a token
    shown: str
    type: str
    is_not_null: bool
    has_default: bool
    is_generated: bool
    is_key: bool
    fills_null: bool = False  # The database puts a new id in the place of NULL.
    category: str = ""  # SQLite's affinity, or PostgreSQL's category of types

    @property
    def sql(self) -> str:
        return quoted(self.name)


@dataclass(frozen=True)
class Table:
    schema: str
    name: str
    columns: dict[str, Column]
    is_ordinary: bool  # It is no view, and no virtual or foreign table.
    has_trigger: bool
    may_divert: bool  # Rules, policies or conflict clauses may change what a statement does.
    row_id: str  # tells equal rows apart; `{}` stands for the table
    has_check: bool = False

    @property
    def sql(self) -> str:
        return f"{quoted(self.schema)}.{quoted(self.name)}"

    @property
    def key(self) -> list[Column]:
        return [column for column in self.columns.values() if column.is_key]


class Session:
    """Its queries see one snapshot of committed data, and are stopped at a deadline."""

    dialect: ClassVar[str]  # as sqlglot names it
    sees_own_changes: ClassVar[bool]  # An UPDATE's subquery sees the rows that are already updated.
    lists_generated: ClassVar[bool]  # An INSERT without column names has a place for each of them.

    def __init__(self, connection: Any, deadline: float) -> None:
        self._connection = connection
        self._deadline = deadline

    @property
    def _seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def rows(self, sql: str, bound: Sequence[object] = ()) -> list[Row]:
        if self._seconds_left <= 0:
            raise TimeoutError
        return self._execute(sql, bound)

    def _execute(self, sql: str, bound: Sequence[object] = ()) -> list[Row]:
        with contextlib.closing(self._connection.cursor()) as cursor:
            cursor.execute(sql, *([bound] if bound else []))
            return list(map(tuple, cursor.fetchall())) if cursor.description else []

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """A read-only transaction, which leaves no lock behind."""
        raise NotImplementedError

    # --- The catalogue ---

    def table(self, name: TableName) -> Table | None:
        raise NotImplementedError

    def default_schema(self) -> str:
        raise NotImplementedError

    def unique_keys(self, table: Table) -> list[list[str] | None]:
        """Each key's columns. None stands for a key with a condition, expression or collation."""
        raise NotImplementedError

    def has_type(self, column: Column, declared: str) -> bool:
        raise NotImplementedError

    def functions(self, called: Collection[str], names: Collection[str]) -> dict[str, SideEffect]:
        """The effect of each name in `called` that is a function, a type or a keyword.

        It also has each of `names` that can call a function without brackets.
        """
        raise NotImplementedError

    def views(self, names: Collection[str]) -> list[tuple[str, str]]:
        """The name and the definition of each view among the names."""
        raise NotImplementedError

    def reads_clock(self, fragment: Fragment, column: Column | None) -> bool:
        """Whether the fragment, as a value for `column`, reads the clock in this dialect's way."""
        raise NotImplementedError

    def is_stoppable(self, call: FunctionCall) -> bool:
        """Whether a query that makes this call is known to stop at the deadline."""
        return True

    # --- Values ---

    def stored(self, sql: str, column: Column) -> str:
        """SQL for the value that the column would hold, if it were assigned that expression."""
        raise NotImplementedError

    def added_later(self, table: Table) -> str:
        """A condition that holds for the rows that are added from now on, as far as it can tell."""
        raise NotImplementedError

    def exact(self, sql: str) -> str:
        """SQL for a form of a stored value that is equal only for the very same value."""
        raise NotImplementedError

    def is_among(self, column: Column, values: Collection[Any], bound: list[object]) -> str:
        """A condition that can use an index. It takes exact forms, and may add to `bound`."""
        raise NotImplementedError

    def plain(self, value: Any, column: Column) -> Any:
        """An exact form as a person would expect to see it."""
        return value
