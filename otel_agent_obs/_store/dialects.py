"""All that differs between SQLite and PostgreSQL: connecting, locking and the clock."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any, Protocol

TIMEOUT = 5.0  # Seconds to wait for a connection, a lock or a statement.
POSTGRES_CONNECTIONS = 8


class StoreError(RuntimeError):
    """The store could not do what was asked."""


class StoreUnavailable(StoreError):
    """The store is down, locked or full. It may work later."""


class Dialect(Protocol):
    label: str  # Names the store in messages, so it holds no password.
    placeholder: str
    serial: str  # A primary key that rises and is never reused.
    clock: str  # Seconds since 1970.
    find_table: str
    driver: Any  # The DB-API module.

    def transaction(self, *, write: bool) -> AbstractContextManager[Any]:
        """Lend a connection, commit if the block ends normally, and roll back if not."""

    def lock(self, connection: Any, name: str) -> None:
        """Exclude, until the commit, every other transaction that locks `name`."""

    def has_table(self, name: str) -> bool:
        """Look, without changing a database that may be someone else's."""

    def close(self) -> None: ...


def dialect_for(url: str | os.PathLike[str]) -> Dialect:
    text = os.fspath(url)
    if text.startswith(("postgresql://", "postgres://")):
        return Postgres(text)
    path = text.removeprefix("sqlite:///")
    if "://" in path or path in ("", ":memory:"):
        raise ValueError(
            "A store must outlive its process: give a file's path, sqlite:///PATH "
            "or postgresql://USER@HOST/DATABASE."
        )
    return SQLite(Path(path).expanduser().resolve())


@contextmanager
def _turn(turns: "threading.Lock | threading.Semaphore", label: str) -> Iterator[None]:
    if not turns.acquire(timeout=TIMEOUT):
        raise StoreUnavailable(f"The store {label} stayed busy for {TIMEOUT:g} s.")
    try:
        yield
    finally:
        turns.release()


class SQLite:
    """One connection, which threads take in turn: SQLite has one writer at a time anyway."""

    placeholder = "?"
    serial = "INTEGER PRIMARY KEY AUTOINCREMENT"
    clock = "(julianday('now') - 2440587.5) * 86400"
    find_table = "SELECT 1 FROM sqlite_master WHERE name = ?"
    driver: Any = sqlite3

    def __init__(self, path: Path) -> None:
        if not path.parent.is_dir():
            raise FileNotFoundError(f"The store's folder {path.parent} is missing: create it.")
        if path.is_dir():
            raise IsADirectoryError(f"{path} is a folder: name a file for the store.")
        self.label = str(path)
        self.path = path
        self._inode: int | None = None
        self._idle: list[sqlite3.Connection] = []
        self._turns = threading.Lock()
        weakref.finalize(self, _close_all, self._idle).atexit = False
        _dialects.add(self)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[sqlite3.Connection]:
        with _turn(self._turns, self.label):
            # SQLite would go on writing to a deleted file, which nobody could read afterwards.
            if self._inode is not None and self._inode != self._current_inode():
                raise StoreUnavailable(f"The store {self.label} was deleted or replaced.")
            connection = self._idle.pop() if self._idle else self._connect()
            try:
                with connection:
                    connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                    yield connection
            finally:
                self._idle.append(connection)

    def lock(self, connection: Any, name: str) -> None:
        """BEGIN IMMEDIATE has locked the whole file already."""

    def has_table(self, name: str) -> bool:
        # Not `_connect`, which turns WAL on. Not mode=ro, which leaves a WAL's side files behind.
        uri = f"{self.path.as_uri()}?mode=rw"
        with closing(sqlite3.connect(uri, timeout=TIMEOUT, uri=True)) as connection:
            try:
                return bool(connection.execute(self.find_table, [name]).fetchall())
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorname == "SQLITE_NOTADB":
                    return False
                raise

    def close(self) -> None:
        with self._turns:
            _close_all(self._idle)

    def _current_inode(self) -> int | None:
        return self.path.stat().st_ino if self.path.exists() else None

    def _connect(self) -> sqlite3.Connection:
        deadline = time.monotonic() + TIMEOUT
        while True:
            connection = sqlite3.connect(
                self.path, timeout=TIMEOUT, isolation_level=None, check_same_thread=False
            )
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                connection.execute("PRAGMA synchronous = FULL")
            except sqlite3.Error as error:
                connection.close()
                # When processes race to turn WAL on, SQLite fails the losers without waiting.
                busy = error.sqlite_errorname.startswith("SQLITE_BUSY")
                if not busy or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
            else:
                self._inode = self._current_inode()
                return connection

    def before_fork(self) -> None:
        # A child that inherits an open connection believes it holds file locks that it does not.
        self._turns.acquire()
        _close_all(self._idle)

    def after_fork(self, *, child: bool) -> None:
        self._turns.release()


class Postgres:
    """A small pool. Times come from the server, so that hosts agree on what has expired."""

    placeholder = "%s"
    serial = "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY"
    clock = "date_part('epoch', clock_timestamp())"
    # Not to_regclass(), whose cache can miss a table made while this transaction waited.
    find_table = (
        "SELECT 1 FROM pg_tables WHERE tablename = ? AND schemaname = ANY(current_schemas(false))"
    )

    def __init__(self, url: str) -> None:
        try:
            import psycopg
        except ImportError as error:
            raise ImportError(
                "A PostgreSQL store needs psycopg. Install the extra, otel-agent-obs[postgres]."
            ) from error
        try:
            given = psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:
            # psycopg's own message quotes the URL, password and all.
            raise ValueError(
                "The store's URL is malformed: use postgresql://USER:PASSWORD@HOST/DATABASE, "
                "with special characters percent-encoded."
            ) from None
        self.driver: Any = psycopg
        self.label = f"postgresql://{given.get('host', '')}/{given.get('dbname', '')}"
        self._options = {"connect_timeout": max(2, round(TIMEOUT)), **given}
        self._idle: list[Any] = []
        self._turns = threading.Semaphore(POSTGRES_CONNECTIONS)
        weakref.finalize(self, _close_all, self._idle).atexit = False
        _dialects.add(self)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Any]:
        with _turn(self._turns, self.label):
            connection = self._begin()
            try:
                yield connection
                connection.execute("COMMIT")
            except BaseException:
                connection.close()
                raise
            self._idle.append(connection)

    def lock(self, connection: Any, name: str) -> None:
        connection.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [name])

    def has_table(self, name: str) -> bool:
        with self.transaction(write=False) as connection:
            sql = self.find_table.replace("?", self.placeholder)
            return bool(connection.execute(sql, [name]).fetchall())

    def close(self) -> None:
        _close_all(self._idle)

    def _begin(self) -> Any:
        # At a stricter isolation level, a transaction would not see what it had waited for.
        # The idle limit frees the locks of a host that has vanished.
        begin = (
            "BEGIN ISOLATION LEVEL READ COMMITTED;"
            f"SET LOCAL statement_timeout = {TIMEOUT * 1000:.0f};"
            f"SET LOCAL idle_in_transaction_session_timeout = {TIMEOUT * 2000:.0f}"
        )
        for connection in _drain(self._idle):
            try:
                connection.execute(begin)
                return connection
            except self.driver.Error:  # The server has dropped it since its last use.
                connection.close()
        # Prepared statements would not survive a pooler such as PgBouncer.
        connection = self.driver.connect(autocommit=True, prepare_threshold=None, **self._options)
        connection.execute(begin)
        return connection

    def before_fork(self) -> None:
        pass

    def after_fork(self, *, child: bool) -> None:
        if child:
            # Using or closing these would disturb the parent, which shares their sockets.
            _inherited.extend(_drain(self._idle))
            self._turns = threading.Semaphore(POSTGRES_CONNECTIONS)


def _drain(idle: list[Any]) -> Iterator[Any]:
    while True:
        try:
            connection = idle.pop()
        except IndexError:  # Testing first would race with other threads.
            return
        yield connection


def _close_all(idle: list[Any]) -> None:
    for connection in _drain(idle):
        connection.close()


_dialects: weakref.WeakSet[SQLite | Postgres] = weakref.WeakSet()
_inherited: list[Any] = []
_forking: list[SQLite | Postgres] = []
_one_fork = threading.Lock()


def _before_fork() -> None:
    _one_fork.acquire()
    _forking.extend(_dialects)
    for dialect in _forking:
        dialect.before_fork()


def _after_fork(*, child: bool) -> None:
    for dialect in _drain(_forking):
        dialect.after_fork(child=child)
    _one_fork.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(child=False),
        after_in_child=lambda: _after_fork(child=True),
    )
