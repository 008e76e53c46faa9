"""The check's own connections, each used on a thread of its own and within a limit."""

import contextlib
import importlib.util
import os
import sqlite3
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from sqlalchemy import URL, Engine, NullPool, Pool, QueuePool, create_engine, make_url
from sqlalchemy.exc import ArgumentError

from otel_agent_obs._recipes.sql import postgres, sqlite
from otel_agent_obs._recipes.sql.sessions import Session
from otel_agent_obs._runtime.forks import PerProcess
from otel_agent_obs._runtime.steps import Steps
from otel_agent_obs._runtime.timeouts import call_within, in_turn

T = TypeVar("T")

_SESSIONS = {"sqlite": sqlite.SqliteSession, "postgresql": postgres.PostgresSession}
# The database stops a little early, so that its locks are gone when the tool goes on.
_SHARE_FOR_QUERIES = 0.9
_MAX_CAUSES = 5


class CheckedDatabase:
    def __init__(self, given: object, timeout: float) -> None:
        self._engine = engine = _engine_for(given)
        self._session = _SESSIONS[engine.dialect.name]
        self._timeout = timeout
        self._pools = PerProcess(self._new_pool)
        self.dialect = self._session.dialect
        self._path = None
        if self.dialect == "sqlite" and "uri" not in engine.url.query:
            self._path = os.path.abspath(str(engine.url.database))

    def read(self, look: Callable[[Session], T], *, can_await: bool) -> Steps[T]:
        steps = call_within(self._timeout, self._read, look)
        outcome = yield from (in_turn(steps) if can_await else steps)
        if not outcome.done():
            raise TimeoutError
        return outcome.result()  # type: ignore[no-any-return]

    def _read(self, look: Callable[[Session], T]) -> T:
        deadline = time.monotonic() + self._timeout * _SHARE_FOR_QUERIES
        with self._connection() as connection:
            session = self._session(connection, deadline)
            with session.transaction():
                return look(session)

    @contextlib.contextmanager
    def _connection(self) -> Iterator[Any]:
        if self._path and not os.path.exists(self._path):  # Connecting would create the file.
            with contextlib.closing(sqlite3.connect(":memory:")) as empty:
                yield empty
            return
        with contextlib.closing(self._pools.get().connect()) as pooled:
            connection = pooled.dbapi_connection
            assert connection is not None
            if self.dialect == "sqlite":
                pooled.detach()  # A pooled connection would not notice if the file were replaced.
                yield connection
                return
            try:
                self._engine.dialect.set_isolation_level(connection, "AUTOCOMMIT")
                yield connection
            except BaseException:
                pooled.invalidate()
                raise

    def _new_pool(self) -> Pool:
        """It connects as the engine does, with the same arguments and listeners."""
        pool = self._engine.pool.recreate()
        weakref.finalize(self, _dispose, pool, os.getpid())
        return pool


def _dispose(pool: Pool, owner: int) -> None:
    if os.getpid() == owner:
        pool.dispose()


def _engine_for(given: object) -> Engine:
    engine = getattr(given, "sync_engine", given)
    url = _url_of(engine)
    backend = url.get_backend_name()
    if backend not in _SESSIONS:
        raise ValueError(f"sql_check reads SQLite and PostgreSQL, not {backend}")
    file = url.database or ":memory:"
    if backend == "sqlite" and (":memory:" in file or url.query.get("mode") == "memory"):
        raise ValueError(
            "sql_check reads through a connection of its own, which cannot see an in-memory "
            "database; put the database in a file, as in sqlite:///shop.db"
        )
    is_async = url.get_dialect().is_async
    # The other kinds of pool may hand out the very connection that the tool uses.
    if (
        isinstance(engine, Engine)
        and isinstance(engine.pool, QueuePool | NullPool)
        and not is_async
    ):
        return engine
    if backend == "sqlite":
        return create_engine(url.set(drivername="sqlite"))
    if is_async or (url.drivername == backend and importlib.util.find_spec("psycopg")):
        url = url.set(drivername="postgresql+psycopg")
    try:
        return create_engine(url)
    except ImportError as error:
        raise ImportError(
            "sql_check needs a driver for PostgreSQL: pip install 'otel-agent-obs[postgres]'"
        ) from error


def _url_of(given: object) -> URL:
    if isinstance(given, Engine):
        return given.url
    if not isinstance(given, str | URL):
        raise TypeError(
            f"database must be a SQLAlchemy engine or URL, not a {type(given).__name__}"
        )
    try:
        url = make_url(given)
    except (ArgumentError, ValueError):  # The error's text may quote a password.
        raise ValueError(
            "database is not a SQLAlchemy URL, such as sqlite:///shop.db or postgresql://host/shop"
        ) from None
    return url.set(drivername="postgresql") if url.drivername == "postgres" else url


def is_refusal(error: BaseException) -> bool:
    """Whether the database answered no. The driver's error may be the cause of the one given."""
    for _ in range(_MAX_CAUSES):
        if sqlite.is_refusal(error) or postgres.is_refusal(error):
            return True
        if error.__cause__ is None:
            break
        error = error.__cause__
    return False
