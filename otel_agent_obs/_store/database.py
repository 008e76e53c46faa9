"""Transactions on a store whose schema is known to be ours, in SQL that both dialects run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from otel_agent_obs._store import schema
from otel_agent_obs._store.dialects import Dialect, StoreError, StoreUnavailable, dialect_for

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


class Database:
    def __init__(self, url: str | os.PathLike[str]) -> None:
        self.dialect = dialect_for(url)
        self._has_tables = False

    @contextmanager
    def transaction(self, *, write: bool = True, lock: str | None = None) -> Iterator[Transaction]:
        """Transactions that name the same `lock` run one after another, across all hosts."""
        dialect = self.dialect
        with self._own_errors():
            if not self._has_tables:
                self._make_tables()
            with dialect.transaction(write=write) as connection:
                if lock is not None:
                    dialect.lock(connection, lock)
                transaction = Transaction(dialect, connection)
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
        dialect = self.dialect
        with dialect.transaction(write=True) as connection:
            dialect.lock(connection, "agent_obs_schema")
            transaction = Transaction(dialect, connection)
            if not transaction.run(dialect.find_table, "agent_obs_schema"):
                for statement in schema.STATEMENTS:
                    transaction.run(statement.format(serial=dialect.serial))
        self._has_tables = True


def _storable(value: object) -> object:
    """Escape the two things that a text column refuses: half a surrogate pair, and NUL."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
    return value
