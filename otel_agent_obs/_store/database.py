"""Opens a store's database, makes or migrates its tables, and lends transactions on it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from otel_agent_obs._store import migration, schema
from otel_agent_obs._store.dialects import Dialect, StoreError, StoreUnavailable
from otel_agent_obs._store.jobs import JobQueue
from otel_agent_obs._store.sqlite import SQLite
from otel_agent_obs._store.transaction import Transaction

# For each statement of a migration, and for the wait while another process migrates.
_MIGRATION_TIMEOUT = 300.0


class Database:
    def __init__(self, url: str | os.PathLike[str]) -> None:
        self.dialect = _dialect_for(url)
        self.jobs = JobQueue(self.dialect.connections)
        self.in_use = False  # Metrics must not reopen a store that was closed.
        # For each bound method that is gated with no scope, the one object that it may belong to.
        self.method_owners: dict[str, object] = {}
        self._is_prepared = False

    @contextmanager
    def transaction(self, *, write: bool = True, lock: str | None = None) -> Iterator[Transaction]:
        self.in_use = True
        with self._own_errors():
            if not self._is_prepared:
                self._prepare()
            with self.dialect.transaction(write=write) as connection:
                transaction = Transaction(self.dialect, connection)
                transaction.lock(lock)
                # Every time, since a newer release on another host may migrate the store.
                self._read_version_and_clock(transaction)
                yield transaction

    def is_store(self) -> bool:
        """Whether the tables are there already. Asking changes nothing."""
        with self._own_errors():
            return self.dialect.has_table("agent_obs_schema")

    def _prepare(self) -> None:
        with self.dialect.transaction(write=False) as connection:
            transaction = Transaction(self.dialect, connection)
            version = self._version(transaction)
            if version == schema.VERSION:
                # A migration may have made this table after the role was granted the others.
                with self._if_forbidden("GRANT SELECT, INSERT, UPDATE, DELETE ON its tables"):
                    transaction.run("SELECT 1 FROM agent_obs_awaited LIMIT 0")
        if version is None:
            with self._if_forbidden("open it once with a role that may create tables"):
                self._upgrade(timeout=None)
        elif version < schema.VERSION:
            with self._if_forbidden(
                f"to migrate it from schema version {version}, stop the workers of the old "
                "release, and run `otel-agent-obs approvals STORE` once as its tables' owner"
            ):
                self._upgrade(_MIGRATION_TIMEOUT)
        self._is_prepared = True

    def _upgrade(self, timeout: float | None) -> None:
        """In one transaction, so that a process which dies half-way leaves the store as it was."""
        with self.dialect.transaction(write=True, timeout=timeout) as connection:
            transaction = Transaction(self.dialect, connection)
            transaction.lock("agent_obs_schema")
            match self._version(transaction):  # Another process may have had the lock first.
                case None:
                    transaction.define(*schema.NEW_STORE)
                case 1:
                    migration.from_version_1(transaction)

    def _version(self, transaction: Transaction) -> int | None:
        """None if the database has no store yet."""
        if not transaction.has_table("agent_obs_schema"):
            return None
        return self._read_version_and_clock(transaction)

    def _read_version_and_clock(self, transaction: Transaction) -> int:
        (row,) = transaction.run(
            f"SELECT version, {self.dialect.clock} AS now FROM agent_obs_schema"
        )
        if row["version"] > schema.VERSION:
            raise StoreError(
                f"The store {self.dialect.label} has schema version {row['version']}, and this "
                f"release knows only version {schema.VERSION}: upgrade otel-agent-obs."
            )
        transaction.now = row["now"]
        return int(row["version"])

    @contextmanager
    def _if_forbidden(self, fix: str) -> Iterator[None]:
        dialect = self.dialect
        try:
            yield
        except dialect.driver.Error as error:
            if not dialect.is_forbidden(error):
                raise
            raise StoreError(
                f"The store {dialect.label} is not ready for this role ({error}): {fix}."
            ) from error

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        dialect = self.dialect
        try:
            yield
        except dialect.driver.OperationalError as error:
            raise StoreUnavailable(f"The store {dialect.label} is unavailable: {error}") from error
        except dialect.driver.Error as error:
            raise StoreError(f"The store {dialect.label} cannot be used: {error}") from error


def _dialect_for(url: str | os.PathLike[str]) -> Dialect:
    text = os.fspath(url) if isinstance(url, os.PathLike) else url
    if not isinstance(text, str):
        raise TypeError(f"A store takes a file's path or a URL, not a {type(text).__name__}.")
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
