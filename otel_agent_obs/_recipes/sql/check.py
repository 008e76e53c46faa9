"""`sql_check` itself. SQLAlchemy and sqlglot are loaded only when it is called."""

from typing import TYPE_CHECKING, Any

from otel_agent_obs._checks.choice import Checker
from otel_agent_obs._recipes.settings import template_with
from otel_agent_obs._runtime.validation import require_period, require_text

if TYPE_CHECKING:
    from sqlalchemy import URL, Engine
    from sqlalchemy.ext.asyncio import AsyncEngine


def sql_check(
    database: "Engine | AsyncEngine | URL | str",
    *,
    argument: str = "query",
    max_rows: int | None = 100,
    timeout: float = 5,
    **options: Any,
) -> Checker:
    """Check a tool that runs whatever SQL it is given, on SQLite or PostgreSQL.

    A query is read-only. For a write, the check asks the database which rows the statement names
    and what they will hold, and reads them again afterwards. What it cannot predict is an unchecked
    write. It is a decorator, and a value in `ToolChecks`. It needs the extra `sql`.

    Example:
        >>> import sqlite3
        >>> shop = sqlite3.connect("shop.db", isolation_level=None)
        >>> @obs.tool
        ... @obs.sql_check("sqlite:///shop.db")
        ... def run_sql(query):
        ...     return shop.execute(query).fetchall()
        >>> with obs.agent("analyst"):
        ...     _ = run_sql("CREATE TABLE orders (id INTEGER PRIMARY KEY, status TEXT)")
        ...     _ = run_sql("UPDATE orders SET status = 'paid' WHERE id = 7")
        ...     [(verdict.check, verdict.reason) for verdict in obs.verdicts()]
        [('CREATE orders', 'expected_state_observed'), ('UPDATE orders', 'no_rows_matched')]
        >>> shop.close()

    Args:
        database: A SQLAlchemy engine or URL. The check reads committed data, through connections of
            its own. Give it the tool's privileges and no more, since a verdict reveals what it can
            read. Of an async engine, only the URL is used.
        argument: The name of the tool's argument that holds the SQL.
        max_rows: A statement that touches more rows is `too_many_rows`, as is one with no `WHERE`
            on a table of several rows. That is a verdict after the write, and does not stop it.
            None allows both.
        timeout: The most seconds for the reading before a call, and for each one after it.
        options: Passed on to `obs.check`, such as `otherwise=` and `wait=`. A tool that returns its
            errors, and does not raise them, needs `declined=`.

    Raises:
        ImportError: The extra `sql` is not installed.
        ValueError: The database is in memory, or is neither SQLite nor PostgreSQL.
        TypeError: An option does not fit. At decoration: the tool has no such `argument`.
    """
    require_text("argument", argument)
    require_period("timeout", timeout)
    if max_rows is not None and (type(max_rows) is not int or max_rows < 1):
        raise ValueError(f"max_rows must be a whole number above 0, or None, not {max_rows!r}")
    if "read_timeout" in options:
        raise TypeError("sql_check does not take read_timeout=; use timeout=")
    try:
        from otel_agent_obs._recipes.sql.choosing import SqlChecker
        from otel_agent_obs._recipes.sql.database import CheckedDatabase
    except ModuleNotFoundError as error:
        raise ImportError(
            "sql_check needs SQLAlchemy and sqlglot: pip install 'otel-agent-obs[sql]'",
            name=error.name,
        ) from error
    # An async read may have to wait its turn for a thread, so the limit on the whole read is longer
    # than `timeout`.
    template = template_with("sql_check", options | {"read_timeout": timeout + 30})
    return SqlChecker(CheckedDatabase(database, timeout), argument, max_rows, template)
