"""One transaction, in SQL that both dialects run."""

from typing import Any

from otel_agent_obs._store.dialects import Dialect

Row = dict[str, Any]


class Transaction:
    now: float  # by the database's clock

    def __init__(self, dialect: Dialect, connection: Any) -> None:
        self._dialect = dialect
        self._connection = connection

    def run(self, sql: str, *values: object) -> list[Row]:
        """Run one statement, with `?` for each value, and return its rows."""
        cursor = self._connection.execute(
            sql.replace("?", self._dialect.placeholder), list(map(_storable, values))
        )
        if cursor.description is None:
            return []
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def insert(self, table: str, row: Row, ending: str = "") -> list[Row]:
        marks = ", ".join("?" * len(row))
        sql = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks}) {ending}"
        return self.run(sql, *row.values())

    def update(self, table: str, id: str, changes: Row) -> None:
        assignments = ", ".join(f"{name} = ?" for name in changes)
        self.run(f"UPDATE {table} SET {assignments} WHERE id = ?", *changes.values(), id)

    def define(self, *statements: str) -> None:
        """Run statements that make or alter tables, with the dialect's words filled in."""
        for statement in statements:
            self.run(statement.format_map(self._dialect.words))

    def has_table(self, name: str) -> bool:
        return bool(self.run(self._dialect.find_table, name))

    def lock(self, name: str | None) -> None:
        """Transactions that lock the same name run one after another, across all hosts."""
        if name is not None:
            self._dialect.lock(self._connection, name)


def _storable(value: object) -> object:
    """Escape the two things that a text column refuses: half a surrogate pair, and NUL."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
    return value
