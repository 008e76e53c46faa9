"""Transactions on a store whose schema is known to be ours, in SQL that both dialects run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from otel_agent_obs._store import schema
from otel_agent_obs._store.dialects import Dialect, StoreError, StoreUnavailable
from otel_agent_obs._store.jobs import Queue
from otel_agent_obs._store.sqlite import SQLite

Row = dict[str, Any]


class Transaction:
    now: float

    def __init__(self, dialect: Dialect, connection: Any) -> None:
        self._dialect = dialect
        self._connection = connection

    def run(self, sql: str, *values: object) -> list[Row]:
        """Run one statement, with `?` for each value, and return its rows."""
        cursor = self._connection.execute(
            sql.replace("?", self._dialect.placeholder), [_storable(value) for value in values]
        )
        if cursor.description is None:
            return []
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def insert(self, table: str, row: Row, ending: str = "") -> list[Row]:
        marks = ", ".join("?" * len(row))
        sql = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks}) {ending}"
        return self.run(sql, *row.values())

    def lock(self, name: str | None) -> None:
        """Transactions that lock the same name run one after another, across all hosts."""
        if name is not None:
            self._dialect.lock(self._connection, name)


class Database:
    def __init__(self, url: str | os.PathLike[str]) -> None:
        self.dialect = _dialect_for(url)
        self.jobs = Queue(self.dialect.connections)
        self.in_use = False  # Metrics must not reopen a store that was closed.
        self._has_tables = False

    @contextmanager
    def transaction(self, *, write: bool = True, lock: str | None = None) -> Iterator[Transaction]:
        dialect, self.in_use = self.dialect, True
        with self._own_errors():
            if not self._has_tables:
                self._make_tables()
            with dialect.transaction(write=write) as connection:
                transaction = Transaction(dialect, connection)
                transaction.lock(lock)
                self._check_version(transaction)
                yield transaction

    def is_store(self) -> bool:
        """Whether the tables are there already. Asking changes nothing."""
        with self._own_errors():
            return self.dialect.has_table("agent_obs_schema")

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        dialect = self.dialect
        try:
            yield
        except dialect.driver.OperationalError as error:
            raise StoreUnavailable(f"The store {dialect.label} is unavailable: {error}") from error
        except dialect.driver.Error as error:
            raise StoreError(f"The store {dialect.label} cannot be used: {error}") from error

    def _check_version(self, transaction: Transaction) -> None:
        # Every time, since a newer release on another host may migrate the store under us.
        (row,) = transaction.run(
            f"SELECT version, {self.dialect.clock} AS now FROM agent_obs_schema"
        )
        if row["version"] > schema.VERSION:
            raise StoreError(
                f"The store {self.dialect.label} has schema version {row['version']}, and this "
                f"release knows only version {schema.VERSION}: upgrade otel-agent-obs."
            )
        transaction.now = row["now"]

    def _make_tables(self) -> None:
        """In one transaction, so that a process which dies half-way leaves the store as it was."""
        dialect = self.dialect
        with dialect.transaction(write=True) as connection:
            transaction = Transaction(dialect, connection)
            transaction.lock("agent_obs_schema")
            for table, statements in schema.PARTS.items():
                if not transaction.run(dialect.find_table, table):
                    self._create(transaction, statements)
                self._check_version(transaction)  # A newer release's store is not ours to add to.
        self._has_tables = True

    def _create(self, transaction: Transaction, statements: tuple[str, ...]) -> None:
        try:
            for statement in statements:
                transaction.run(statement.format(serial=self.dialect.serial))
        except self.dialect.driver.ProgrammingError as error:
            raise StoreError(
                f"The store {self.dialect.label} lacks tables, and they could not be made: open "
                f"it once with a role that may create tables, and grant their use. {error}"
            ) from error


def _dialect_for(url: str | os.PathLike[str]) -> Dialect:
    text = os.fspath(url)
    if text.startswith(("postgresql://", "postgres://")):
        try:
            import psycopg  # noqa: F401
        except ImportError as error:
            raise ImportError(
                "A PostgreSQL store needs psycopg. Install the extra, otel-agent-obs[postgres]."
            ) from error
        from otel_agent_obs._store.postgres import Postgres

        return Postgres(text)
    path = text.removeprefix("sqlite:///")
    if "://" in path or path in ("", ":memory:"):
        raise ValueError(
            "A store must outlive its process: give a file's path, sqlite:///PATH "
            "or postgresql://USER@HOST/DATABASE."
        )
    return SQLite(Path(path).expanduser().resolve())


def _storable(value: object) -> object:
    """Escape the two things that a text column refuses: half a surrogate pair, and NUL."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
    return value
