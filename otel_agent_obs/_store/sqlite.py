"""The store in a SQLite file."""

import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from otel_agent_obs._runtime.forks import ForkAware, PerProcess
from otel_agent_obs._store import dialects
from otel_agent_obs._store.pool import Pool


class SQLite(ForkAware):
    """One connection, which threads take in turn: SQLite has one writer at a time anyway."""

    connections = 1
    placeholder = "?"
    words: Mapping[str, str] = {
        "serial": "INTEGER PRIMARY KEY AUTOINCREMENT",
        "generated": "VIRTUAL",
    }
    clock = "(julianday('now') - 2440587.5) * 86400"
    find_table = "SELECT 1 FROM sqlite_master WHERE name = ?"
    driver: Any = sqlite3

    def __init__(self, path: Path) -> None:
        if not path.parent.is_dir():
            raise FileNotFoundError(f"The store's folder {path.parent} is missing: create it.")
        if path.is_dir():
            raise IsADirectoryError(f"{path} is a folder: name a file for the store.")
        self.url = self.label = str(path)
        self.path = path
        self._inode: int | None = None
        self._pools = PerProcess(partial(Pool, self.connections, self.label))
        super().__init__()

    @property
    def _pool(self) -> Pool:
        return self._pools.get()

    @contextmanager
    def transaction(
        self, *, write: bool, timeout: float | None = None
    ) -> Iterator[sqlite3.Connection]:
        with self._connection() as connection, connection:
            if write:
                _insist(connection, "BEGIN IMMEDIATE", timeout)
            else:
                connection.execute("BEGIN")
            yield connection

    def lock(self, connection: Any, name: str) -> None:
        """BEGIN IMMEDIATE has locked the whole file already."""

    def is_forbidden(self, error: Any) -> bool:
        return bool(error.sqlite_errorname.startswith("SQLITE_READONLY"))

    def has_table(self, name: str) -> bool:
        # `_connect` would turn WAL on, and mode=ro would leave a WAL's side files behind.
        uri = f"{self.path.as_uri()}?mode=rw"
        with closing(sqlite3.connect(uri, timeout=dialects.TIMEOUT, uri=True)) as connection:
            try:
                return bool(connection.execute(self.find_table, [name]).fetchall())
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorname == "SQLITE_NOTADB":
                    return False
                raise

    def scrub(self) -> None:
        with (
            suppress(sqlite3.Error, dialects.StoreUnavailable),
            self._connection() as connection,
            _never_waiting(connection),
        ):
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def close(self) -> None:
        self._pool.acquire(patient=True)
        try:
            self._pool.close()
        finally:
            self._pool.release()

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        with self._pool.turn():
            # SQLite would go on writing to a deleted file, which nobody could read afterwards.
            if self._inode is not None and self._inode != self._current_inode():
                raise dialects.StoreUnavailable(f"The store {self.label} was deleted or replaced.")
            connection = self._pool.take() or self._connect()
            try:
                yield connection
            finally:
                self._pool.idle.append(connection)

    def _current_inode(self) -> int | None:
        return self.path.stat().st_ino if self.path.exists() else None

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
        try:
            # When processes race to turn WAL on, SQLite fails the losers without waiting.
            _insist(connection, "PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA secure_delete = ON")  # Saved arguments must really go.
        except BaseException:
            connection.close()
            raise
        self._inode = self._current_inode()
        return connection

    def before_fork(self) -> None:
        # A child that inherits an open connection believes it holds file locks that it does not.
        self._pool.acquire(patient=True)
        self._pool.close()

    def after_fork(self, *, child: bool) -> None:
        if not child:
            self._pool.release()


def _insist(connection: sqlite3.Connection, statement: str, timeout: float | None = None) -> None:
    """Ask often for the file's lock. SQLite itself backs off, and loses to a busy process."""
    deadline = time.monotonic() + (timeout or dialects.TIMEOUT)
    with _never_waiting(connection):
        while True:
            try:
                connection.execute(statement)
                return
            except sqlite3.OperationalError as error:
                busy = error.sqlite_errorname.startswith("SQLITE_BUSY")
                if not busy or time.monotonic() > deadline:
                    raise
            time.sleep(0.002)


@contextmanager
def _never_waiting(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("PRAGMA busy_timeout = 0")
    try:
        yield
    finally:
        connection.execute(f"PRAGMA busy_timeout = {dialects.TIMEOUT * 1000:.0f}")
