"""Opens a store that is named on the command line."""

import argparse
from contextlib import closing

from otel_agent_obs._cli import terminal
from otel_agent_obs._store.database import Database
from otel_agent_obs._store.dialects import StoreError
from otel_agent_obs._store.sqlite import SQLite
from otel_agent_obs._store.store import Store

ERRORS = (StoreError, ValueError, OSError, ImportError)


def add_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("store", help="a SQLite file, or a postgresql:// URL")


def existing(url: str) -> Store:
    # A mistyped path or URL would otherwise become a new store, in which nothing is ever pending.
    database = Database(url)
    with closing(database.dialect) as dialect:
        if isinstance(dialect, SQLite) and not dialect.path.exists():
            raise FileNotFoundError(f"There is no store at {dialect.path}: check the path.")
        if not database.is_store():
            raise StoreError(
                f"{dialect.label} is not a store: give the path or URL "
                "that your program gives to obs.Store."
            )
    return Store(url)


def complain(error: Exception) -> int:
    """Print it on one line, and give the exit code."""
    terminal.complain("error", " ".join(str(error).split()))
    return 2
