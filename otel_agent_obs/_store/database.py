"""Transactions on a store whose schema is known to be ours, in SQL that both dialects run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from otel_agent_obs._runtime.faults import logger
from otel_agent_obs._store import schema
from otel_agent_obs._store.dialects import Dialect, StoreError, StoreUnavailable
from otel_agent_obs._store.jobs import Queue
from otel_agent_obs._store.sqlite import SQLite

Row = dict[str, Any]


class Transaction:
    now: float
    shortfall: str | None = None  # What to do about it, if the added tables cannot be used.

    def __init__(self, dialect: Dialect, connection: Any) -> None:
        self._dialect = dialect
        self._connection = connection

    def run(self, sql: str, *values: object) -> list[Row]:
        """Run one statement, with `?` for each value, and return its rows."""
        statement = schema.without_added_tables(sql) if self.shortfall else sql
        if statement is None:
            return []
        cursor = self._connection.execute(
            statement.replace("?", self._dialect.placeholder), list(map(_storable, values))
        )
        if cursor.description is None:
            return []
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def insert(self, table: str, row: Row, ending: str = "") -> list[Row]:
        marks = ", ".join("?" * len(row))
        sql = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks}) {ending}"
        return self.run(sql, *row.values())

    def require_added_tables(self) -> None:
        """For whatever would be wrong if its rows were not kept."""
        if self.shortfall:
            raise StoreError(self.shortfall)

    def lock(self, name: str | None) -> None:
        """Transactions that lock the same name run one after another, across all hosts."""
        if name is not None:
            self._dialect.lock(self._connection, name)


class Database:
    def __init__(self, url: str | os.PathLike[str]) -> None:
        self.dialect = _dialect_for(url)
        self.jobs = Queue(self.dialect.connections)
        self.in_use = False  # Metrics must not reopen a store that was closed.
        self._has_tables = self._has_added_tables = self._has_warned = False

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
                if not self._has_added_tables:  # Each time, so that a grant needs no restart.
                    transaction.shortfall = self._shortfall(transaction)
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
        self._create("agent_obs_schema", schema.FIRST)
        driver = self.dialect.driver
        # A role that may not create tables, or a read-only server, has all that 0.1.0 had.
        with suppress(driver.ProgrammingError, driver.InternalError):
            self._create("agent_obs_tries", schema.ADDED)
        self._has_tables = True

    def _create(self, unless_table: str, statements: tuple[str, ...]) -> None:
        """In one transaction, so that a process which dies half-way leaves the store as it was."""
        dialect = self.dialect
        with dialect.transaction(write=True) as connection:
            transaction = Transaction(dialect, connection)
            transaction.lock("agent_obs_schema")
            if not transaction.run(dialect.find_table, unless_table):
                for statement in statements:
                    transaction.run(statement.format(serial=dialect.serial))
            self._check_version(transaction)  # A newer release's store is not ours to add to.

    def _shortfall(self, transaction: Transaction) -> str | None:
        tables = schema.ADDED_TABLES
        if all(transaction.run(self.dialect.find_usable_table, table) for table in tables):
            self._has_added_tables = True
            return None
        shortfall = (
            f"The store {self.dialect.label} cannot serve identity=, remember_for=, within= or "
            "idempotency_key() to this role. Open it once with a role that may create tables, "
            f"and GRANT SELECT, INSERT, UPDATE, DELETE ON {', '.join(tables)} to this one."
        )
        if not self._has_warned:
            self._has_warned = True
            logger.warning("%s All else works. This is logged once.", shortfall)
        return shortfall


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
