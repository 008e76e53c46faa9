"""How to read SQLite."""

import contextlib
import functools
import re
import sqlite3
import threading
from collections.abc import Collection, Iterator
from typing import Any

from otel_agent_obs._recipes.sql.sessions import Column, Session, SideEffect, Table
from otel_agent_obs._recipes.sql.statements import TableName
from otel_agent_obs._recipes.sql.tokens import Fragment, FunctionCall, Token, folded, quoted
from otel_agent_obs._runtime.workers import start_thread

_STEPS_BETWEEN_LOOKS_AT_THE_CLOCK = 1000
# SQLite can be stopped only between rows, so these limits keep the work on one row small.
_MAX_VALUE = 10_000_000  # bytes
_MAX_PATTERN = 100  # bytes that LIKE, GLOB or one of `_SEARCHES` looks for
_NO_ROWID = "0"  # Such a table has a key, so no two of its rows are equal.
_DETERMINISTIC = 0x800
# The keywords and the built-in tables that may have brackets after them.
_NO_FUNCTIONS = (
    *("select", "distinct", "all", "from", "join", "on", "using", "where", "by", "having", "limit"),
    *("offset", "values", "as", "materialized", "over", "filter", "cast", "case", "when", "then"),
    *("else", "and", "or", "not", "is", "in", "exists", "between", "escape"),
    *("json_each", "json_tree"),
)
_DATE_FUNCTIONS = {"date", "time", "datetime", "julianday", "unixepoch", "strftime", "timediff"}
# Their time grows with the product of their first two arguments' sizes.
_SEARCHES = {"instr", "replace", "trim", "ltrim", "rtrim", "json_patch"}
# The functions whose time grows only with the size of their arguments.
_CHEAP = {
    *("coalesce", "ifnull", "nullif", "iif", "if", "typeof", "like", "glob", "json_valid"),
    *("length", "octet_length", "lower", "upper", "substr", "substring", "concat", "concat_ws"),
    *("char", "unicode", "hex", "quote", "abs", "sign", "round", "ceil", "ceiling", "floor"),
    *("trunc", "mod", "pow", "power", "sqrt", "exp", "ln", "log", "log10", "log2"),
    *("count", "min", "max", "sum", "total", "avg", "group_concat", "string_agg"),
    *("row_number", "rank", "dense_rank", "ntile", "lag", "lead", "first_value", "last_value"),
    *("json", "json_array", "json_object", "json_extract", "json_type", "json_array_length"),
    *("json_set", "json_insert", "json_replace", "json_remove", "json_quote"),
    *("json_group_array", "json_group_object", *_DATE_FUNCTIONS, *_NO_FUNCTIONS),
}
_AFFINITIES = {"int": "NUMERIC", "char|clob|text": "TEXT", "blob|^$": "", "real|floa|doub": "REAL"}
_REFUSALS = (
    *(sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_MISMATCH),
    *(sqlite3.SQLITE_READONLY, sqlite3.SQLITE_AUTH, sqlite3.SQLITE_TOOBIG),
)


class SqliteSession(Session):
    dialect = "sqlite"
    sees_own_changes = True
    lists_generated = False

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        connection = self._connection
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE)
        connection.setlimit(sqlite3.SQLITE_LIMIT_LIKE_PATTERN_LENGTH, _MAX_PATTERN)
        connection.row_factory, connection.text_factory = None, str
        self._execute(f"PRAGMA busy_timeout = {int(self._seconds_left * 1000)}")
        self._execute("PRAGMA query_only = ON")
        if not connection.in_transaction:
            self._execute("BEGIN")
        with self._interrupted_at_the_deadline():
            yield  # The connection is not pooled, and closing it ends the transaction.

    @contextlib.contextmanager
    def _interrupted_at_the_deadline(self) -> Iterator[None]:
        """A thread stops the query at its next row.

        Under gevent that thread cannot run during a query, so SQLite also asks now and then.
        """
        is_over = threading.Event()

        def interrupt() -> None:
            if not is_over.wait(self._seconds_left):
                self._connection.interrupt()

        self._connection.set_progress_handler(
            lambda: self._seconds_left <= 0, _STEPS_BETWEEN_LOOKS_AT_THE_CLOCK
        )
        timer = start_thread("deadline", interrupt)
        try:
            yield
        finally:
            is_over.set()
            timer.join()  # A connection must not be interrupted while it closes.

    def table(self, name: TableName) -> Table | None:
        schema = name.schema or self.default_schema()
        entries = self.rows(
            f"SELECT type, sql FROM {quoted(schema)}.sqlite_master"
            " WHERE tbl_name = ? COLLATE NOCASE AND type <> 'index'",
            [name.name],
        )
        definition = next((folded(sql) for kind, sql in entries if kind != "trigger"), None)
        if definition is None:
            return None
        options = definition.rpartition(")")[2]
        has_rowid = not re.search(r"\bwithout\s+rowid\b", options)
        found = self.rows(
            'SELECT name, type, "notnull", dflt_value, hidden, pk FROM pragma_table_xinfo(?, ?)',
            [name.name, schema],
        )
        key_types = [folded(declared) for _, declared, *_, in_key in found if in_key]
        columns = {
            folded(column): Column(
                *(folded(column), column, declared, bool(not_null)),
                *(default is not None, bool(hidden), bool(in_key)),
                fills_null=bool(in_key) and has_rowid and key_types == ["integer"],
                category=_affinity(folded(declared), is_strict="strict" in options),
            )
            for column, declared, not_null, default, hidden, in_key in found
        }
        return Table(
            *(schema, name.name, columns),
            is_ordinary=definition.startswith("create table"),
            has_trigger=len(entries) > 1,
            may_divert=bool(re.search(r"\bon\s+conflict\s+(ignore|replace)\b", definition)),
            row_id="{}._rowid_" if has_rowid else _NO_ROWID,
            has_check=bool(re.search(r"\bcheck\s*\(", definition)),
        )

    def default_schema(self) -> str:
        return "main"

    def unique_keys(self, table: Table) -> list[list[str] | None]:
        keys: dict[str, list[str | None]] = {}
        for index, column in self.rows(
            "SELECT i.name, CASE WHEN NOT i.partial AND c.coll = 'BINARY' THEN lower(c.name) END"
            " FROM pragma_index_list(?, ?) i, pragma_index_xinfo(i.name, ?) c"
            ' WHERE i."unique" AND c.key',
            [table.name, table.schema, table.schema],
        ):
            keys.setdefault(index, []).append(column)
        rowid = [[column.name] for column in table.key if column.fills_null]
        return [*rowid, *(None if None in key else [*map(str, key)] for key in keys.values())]

    def has_type(self, column: Column, declared: str) -> bool:
        return re.sub(r"\W", "", folded(column.type)) == re.sub(r"\W", "", folded(declared))

    def functions(self, called: Collection[str], names: Collection[str]) -> dict[str, SideEffect]:
        found = {name: _own_functions()[name] for name in called if name in _own_functions()}
        if "regexp" in names:  # The REGEXP operator calls Python, which no deadline can stop.
            found["regexp"] = SideEffect.UNKNOWN_VALUE
        return found

    def views(self, names: Collection[str]) -> list[tuple[str, str]]:
        views = self.rows("SELECT lower(name), sql FROM sqlite_master WHERE type = 'view'")
        return [(name, definition) for name, definition in views if name in names]

    def reads_clock(self, fragment: Fragment, column: Column | None) -> bool:
        return any(
            len(list(filter(None, arguments.split()))) <= (name == "strftime")
            or not {"now", "subsec", "subsecond"}.isdisjoint(map(folded, _texts(arguments)))
            for name, arguments, _ in fragment.calls()
            if name in _DATE_FUNCTIONS
        )

    def is_stoppable(self, call: FunctionCall) -> bool:
        if call.name not in _SEARCHES:
            return call.name in _CHEAP or (call.may_be_alias and call.name not in _own_functions())
        sought = [token for part in call.arguments.split()[1:2] for token in part.tokens]
        is_written_out = all(t.is_string or t.word == "|" or _is_char(t) for t in sought)
        return is_written_out and sum(len(token.sql.encode()) for token in sought) <= _MAX_PATTERN

    def stored(self, sql: str, column: Column) -> str:
        # A unary plus takes away the affinity of the expression, so that the cast's applies.
        value = f"+({sql})"
        if not column.category:
            return value
        converts = (
            f"typeof({value}) IN ('integer', 'real')"
            if column.category == "TEXT"
            else f"CAST({value} AS NUMERIC) = {value} COLLATE BINARY"
        )
        return f"CASE WHEN {converts} THEN CAST({value} AS {column.category}) ELSE {value} END"

    def added_later(self, table: Table) -> str:
        if table.row_id == _NO_ROWID:
            return "false"
        [(newest,)] = self.rows(f"SELECT max(_rowid_) FROM {table.sql}")
        return f"_rowid_ > {newest}" if isinstance(newest, int) else "true"

    def exact(self, sql: str) -> str:
        return f"+({sql}) COLLATE BINARY"

    def is_among(self, column: Column, values: Collection[Any], bound: list[object]) -> str:
        bound.extend(values)
        return f"{column.sql} IN ({', '.join('?' * len(values))})"


def _affinity(declared: str, *, is_strict: bool) -> str:
    if is_strict and declared == "any":
        return ""
    return next((to for part, to in _AFFINITIES.items() if re.search(part, declared)), "NUMERIC")


def _is_char(token: Token) -> bool:
    """Whether it is a part of `char(10)`, which is how SQLite spells a line break."""
    return token.name == "char" or bool(re.fullmatch(r" ?\([\d, ]+\)", token.sql))


def _texts(fragment: Fragment) -> list[str]:
    """Every token's text, since SQLite reads "now" as a string if no column has that name."""
    return [token.text for run in fragment.runs() for token in run]


@functools.cache
def _own_functions() -> dict[str, SideEffect]:
    """What any connection has. A function that a program has added may do anything."""
    with contextlib.closing(sqlite3.connect(":memory:")) as bare:
        functions = bare.execute("SELECT name, type, flags FROM pragma_function_list").fetchall()
        pragmas = bare.execute("SELECT 'pragma_' || name FROM pragma_pragma_list").fetchall()
    effects = dict.fromkeys(_NO_FUNCTIONS, SideEffect.NONE)
    effects |= {name: SideEffect.UNKNOWN_VALUE for (name,) in pragmas}
    for name, kind, flags in functions:
        is_pure = kind != "s" or flags & _DETERMINISTIC or name in ("match", "regexp")
        effects[name] = SideEffect.NONE if is_pure else SideEffect.UNKNOWN_VALUE
    writers = ("load_extension", "pragma_optimize", "optimize", "fts3_tokenizer")
    return effects | dict.fromkeys(writers, SideEffect.MAY_WRITE)


def is_refusal(error: BaseException) -> bool:
    if not isinstance(error, sqlite3.Error):
        return False
    code = getattr(error, "sqlite_errorcode", None)
    return "one statement at a time" in str(error) if code is None else code & 0xFF in _REFUSALS
