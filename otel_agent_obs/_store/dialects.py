"""What a database must offer to be a store, and how it fails."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol

TIMEOUT = 5.0  # Seconds to wait for a connection, a lock or a statement.


class StoreError(RuntimeError):
    """The store could not do what was asked.

    Example:
        >>> from pathlib import Path
        >>> from otel_agent_obs.typing import StoreError
        >>> _ = Path("notes.txt").write_text("Not a database. " * 20)
        >>> try:
        ...     obs.Store("notes.txt")
        ... except StoreError as error:
        ...     print(error)
        The store ...notes.txt cannot be used: file is not a database
    """


class StoreUnavailable(StoreError):
    """The store is down, locked or full. It may work later."""


class CommitUnanswered(StoreUnavailable):
    """The connection failed during a commit, which may or may not have been made."""


class Dialect(Protocol):
    """All that differs between SQLite and PostgreSQL: connecting, locking and the clock."""

    url: str  # Opens the same store from any folder. It may hold a password.
    label: str  # Names the store in messages, so it holds no password.
    connections: int  # How many transactions can usefully run at once.
    placeholder: str
    # For the schema: `serial` is a primary key that rises and is never reused, and `generated`
    # says how a computed column is kept.
    words: Mapping[str, str]
    clock: str  # Seconds since 1970.
    find_table: str
    driver: Any  # The DB-API module.

    def transaction(
        self, *, write: bool, timeout: float | None = None
    ) -> AbstractContextManager[Any]:
        """Lend a connection, commit if the block ends normally, and roll back if not.

        `timeout` takes the place of `TIMEOUT` for the transaction's locks and statements.
        """

    def is_forbidden(self, error: Any) -> bool:
        """Whether the driver's error is about a missing right, or a read-only database."""

    def lock(self, connection: Any, name: str) -> None:
        """Exclude, until the commit, every other transaction that locks `name`."""

    def has_table(self, name: str) -> bool:
        """Look, without changing a database that may be someone else's."""

    def scrub(self) -> None:
        """Remove what has been deleted from the disk too, if that can be done without waiting."""

    def close(self) -> None: ...
