"""Reads a call's SQL into records of what it does. Unknown grammar raises `NotCheckable`."""

import contextlib
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from otel_agent_obs._checks.expectation import NotCheckable
from otel_agent_obs._recipes.sql.tokens import Fragment, Token, tokenized, unknown_grammar

_QUERIES = ("SELECT", "VALUES", "TABLE", "WITH", "(")
_ROW_WRITES = ("INSERT", "REPLACE", "UPDATE", "DELETE")
_SCHEMA_PRAGMAS = (
    *("TABLE_INFO", "TABLE_XINFO", "TABLE_LIST", "DATABASE_LIST"),
    *("INDEX_INFO", "INDEX_XINFO", "INDEX_LIST", "FOREIGN_KEY_LIST"),
)
# The settings that change what a later statement means.
_MEANINGS = {
    *("search_path", "schema", "role", "authorization", "timezone", "zone", "datestyle"),
    *("intervalstyle", "standard_conforming_strings", "case_sensitive_like"),
}
_TABLE_CONSTRAINTS = ("CONSTRAINT", "PRIMARY", "UNIQUE", "CHECK", "FOREIGN", "EXCLUDE")
_AFTER_A_TYPE = (
    *("NOT", "NULL", "DEFAULT", "PRIMARY", "UNIQUE", "CHECK", "REFERENCES", "CONSTRAINT"),
    *("COLLATE", "GENERATED", "AS", "USING"),
)


class TableName(NamedTuple):
    schema: str | None
    name: str
    shown: str  # for the check's name


@dataclass(kw_only=True)
class WriteStatement:
    operation: str
    table: TableName


@dataclass(kw_only=True)
class RowWrite(WriteStatement):
    alias: str = ""
    common_tables: Fragment = field(default_factory=Fragment)  # the statement's WITH clause
    resolution: str = ""  # SQLite's OR IGNORE or OR REPLACE


@dataclass(kw_only=True)
class Edit(RowWrite):
    """An UPDATE, or with no assignments a DELETE or a TRUNCATE."""

    only: str = ""
    assignments: dict[str, Fragment] = field(default_factory=dict)
    joined: Fragment = field(default_factory=Fragment)  # after FROM or USING
    where: Fragment = field(default_factory=Fragment)
    limit: Fragment = field(default_factory=Fragment)  # with any ORDER BY


class OnConflict(NamedTuple):
    columns: list[str]  # Empty if any unique key may conflict.
    assignments: dict[str, Fragment]  # Empty for DO NOTHING.
    where: Fragment


@dataclass(kw_only=True)
class Insert(RowWrite):
    columns: list[str] | None
    rows: list[list[Fragment]]  # after VALUES; or else there is a query
    query: Fragment
    on_conflict: OnConflict | None = None


Aspect = Literal["exists", "columns", "type", "not null", "default", "primary key"]


class SchemaFact(NamedTuple):
    """Something that the schema should show. With no column, it is about the table."""

    table: TableName
    column: str | None
    aspect: Aspect


@dataclass(kw_only=True)
class SchemaChange(WriteStatement):
    facts: dict[SchemaFact, object] = field(default_factory=dict)
    optional: list[SchemaFact] = field(default_factory=list)  # under IF EXISTS or IF NOT EXISTS
    copies_rows: bool = False


class Control(NamedTuple):
    """A statement that opens or closes a transaction or a savepoint."""

    opens: bool
    savepoint: str | None = None


@dataclass
class Script:
    """All the statements of one call."""

    text: Fragment
    queries: list[Fragment] = field(default_factory=list)
    writes: list[WriteStatement | None] = field(
        default_factory=list
    )  # None where it cannot be predicted
    controls: list[Control] = field(default_factory=list)
    changes_meanings: bool = False
    temporary_names: set[str] = field(default_factory=set)


def parsed(sql: str, dialect: str) -> Script:
    script = Script(tokenized(sql, dialect))
    script.changes_meanings = "set_config" in script.text.names
    in_body = False  # of a trigger, whose END is no COMMIT
    for statement in filter(None, script.text.split(";")):
        if in_body:
            in_body = not statement.starts("END")
        elif _is_query(statement):
            script.queries.append(statement)
        elif not _add_control(script, statement):
            in_body = bool(statement.starts("CREATE")) and "BEGIN" in statement.words
            _note_session_changes(script, statement)
            script.writes.append(None)
            with contextlib.suppress(NotCheckable):
                script.writes[-1] = _write(statement)
    return script


def _is_query(statement: Fragment) -> bool:
    rest = Fragment(statement.tokens)
    if rest.take("PRAGMA"):
        return bool(rest.starts(*_SCHEMA_PRAGMAS))
    if rest.take("EXPLAIN"):
        writes = _has_write(rest, "CREATE", "EXECUTE", "REFRESH")
        return not (rest.starts("PRAGMA") or (writes and runs_its_statement(statement)))
    return bool(rest.starts("SHOW") or (rest.starts(*_QUERIES) and not _has_write(rest)))


def runs_its_statement(query: Fragment) -> bool:
    """A plain EXPLAIN does not, and the brackets of a PRAGMA call nothing."""
    is_analyzed = not query.names.isdisjoint(("analyze", "analyse"))
    return is_analyzed or not query.starts("EXPLAIN", "PRAGMA")


def _has_write(fragment: Fragment, *others: str) -> bool:
    """INTO stands for INSERT, REPLACE, MERGE and SELECT INTO. FOR UPDATE only takes a lock."""
    return any(
        token.word in ("INTO", "DELETE", *others)
        or (token.word == "UPDATE" and not (at and run[at - 1].word in ("FOR", "KEY")))
        for run in fragment.runs()
        for at, token in enumerate(run)
    )


def _add_control(script: Script, statement: Fragment) -> bool:
    if statement.starts("BEGIN", "START"):
        script.controls.append(Control(opens=True))
    elif verb := statement.starts("SAVEPOINT", "RELEASE"):
        script.controls.append(Control(verb == "SAVEPOINT", statement.tokens[-1].name))
    elif verb := statement.starts("COMMIT", "END", "ROLLBACK", "ABORT"):
        if statement.words.isdisjoint(("TO", "CHAIN")):
            script.controls.append(Control(opens=False))
        if verb in ("ROLLBACK", "ABORT"):
            script.writes.append(None)
    else:
        return False
    return True


def _note_session_changes(script: Script, statement: Fragment) -> None:
    if statement.starts("SET", "PRAGMA") and not statement.starts("SET LOCAL"):
        script.changes_meanings |= not _MEANINGS.isdisjoint(statement.names)
    elif statement.starts("CREATE"):
        head = Fragment(statement.tokens).take_until("(", "AS")
        if not head.names.isdisjoint(("temp", "temporary", "pg_temp")):
            script.temporary_names.add(head.tokens[-1].name)


def _write(statement: Fragment) -> WriteStatement:
    if verb := statement.take("CREATE TABLE", "CREATE UNLOGGED TABLE", "DROP TABLE", "ALTER TABLE"):
        return {"C": _create, "D": _drop, "A": _alter}[verb[0]](statement)
    if statement.take("TRUNCATE TABLE", "TRUNCATE"):
        only, table = statement.take("ONLY"), _table_name(statement)
        statement.take("RESTART IDENTITY", "CONTINUE IDENTITY")
        statement.take("CASCADE", "RESTRICT")
        statement.expect_end()
        return Edit(operation="TRUNCATE", table=table, only=only)
    common_tables = statement.take_until(*_ROW_WRITES) if statement.starts("WITH") else Fragment()
    if _has_write(common_tables):
        raise NotCheckable
    verb = statement.expect(*_ROW_WRITES)
    resolution = statement.take("OR IGNORE", "OR REPLACE").removeprefix("OR ")
    statement.take("OR ABORT", "OR FAIL", "OR ROLLBACK")
    write = _insert(statement) if verb in ("INSERT", "REPLACE") else _edit(verb, statement)
    write.common_tables = common_tables
    write.resolution = "REPLACE" if verb == "REPLACE" else resolution
    return write


def _table_name(rest: Fragment) -> TableName:
    first = rest.take_name()
    last = rest.take_name() if rest.take(".") else None
    return TableName(first.name if last else None, (last or first).name, (last or first).text)


def _names(rest: Fragment) -> list[str]:
    parts = rest.take_brackets().split()
    return [p.take_name().name if len(p.tokens) == 1 else unknown_grammar() for p in parts]


# --- Rows ---


def _edit(verb: str, rest: Fragment) -> Edit:
    if verb == "DELETE":
        rest.expect("FROM")
    edit = Edit(operation=verb, only=rest.take("ONLY"), table=_table_name(rest))
    ends = ("WHERE", "RETURNING", "ORDER BY", "LIMIT")
    if rest.take("AS") or (rest and not rest.starts("SET", "USING", *ends)):
        edit.alias = rest.take_name().sql
    if verb == "UPDATE":
        rest.expect("SET")
        edit.assignments = _assignments(rest.take_until("FROM", *ends))
    if rest.take("FROM" if verb == "UPDATE" else "USING"):
        edit.joined = rest.take_until(*ends) or unknown_grammar()
    if rest.take("WHERE"):
        edit.where = rest.take_until(*ends) or unknown_grammar()
    if rest.take("RETURNING"):
        rest.take_until("ORDER BY", "LIMIT")
    if rest.starts("ORDER BY", "LIMIT"):
        edit.limit = rest.take_until()
    rest.expect_end()
    return edit


def _assignments(rest: Fragment) -> dict[str, Fragment]:
    assignments: dict[str, Fragment] = {}
    for part in rest.split():
        if part.starts("("):
            names = _names(part)
            part.expect("= ROW", "=")
            row = part.take_brackets()
            part.expect_end()
            values = [] if row.starts("SELECT", "WITH") else row.split()
        else:
            names, values = [part.take_name().name], [part]
            part.expect("=")
        if len(names) != len(values) or not all(values):
            raise NotCheckable
        assignments.update(zip(names, values, strict=True))
    return assignments


def _insert(rest: Fragment) -> Insert:
    rest.expect("INTO")
    table = _table_name(rest)
    alias = rest.take_name().sql if rest.take("AS") else ""
    has_columns = rest.starts("(") and not (rest.tokens[0].inner or Fragment()).starts(*_QUERIES)
    columns = _names(rest) if has_columns else None
    rest.take("OVERRIDING SYSTEM VALUE")
    source = rest.take_until("ON CONFLICT", "RETURNING")
    if not source.starts(*_QUERIES):
        raise NotCheckable
    listed = Fragment(source.tokens[1:]).split() if source.starts("VALUES") else []
    is_list = all(len(row.tokens) == 1 for row in listed)
    rows = [row.take_brackets().split() for row in listed] if is_list else []
    on_conflict = _on_conflict(rest) if rest.take("ON CONFLICT") else None
    rest.take_until("RETURNING").expect_end()
    return Insert(
        operation="INSERT",
        table=table,
        alias=alias,
        columns=columns,
        rows=rows,
        query=source,
        on_conflict=on_conflict,
    )


def _on_conflict(rest: Fragment) -> OnConflict:
    columns = _names(rest) if rest.starts("(") else []
    if rest.take("ON CONSTRAINT"):
        rest.take_name()
    if rest.expect("DO NOTHING", "DO UPDATE SET") == "DO NOTHING":
        return OnConflict(columns, {}, Fragment())
    assignments = _assignments(rest.take_until("WHERE", "ON CONFLICT", "RETURNING"))
    where = rest.take_until("ON CONFLICT", "RETURNING") if rest.take("WHERE") else Fragment()
    return OnConflict(columns, assignments, where)


# --- The schema ---


def _create(rest: Fragment) -> SchemaChange:
    is_optional, table = rest.take("IF NOT EXISTS"), _table_name(rest)
    change = SchemaChange(operation="CREATE", table=table)
    _set_existence(change, table, None, True, is_optional)
    body = rest.take_brackets().split() if rest.starts("(") else []
    change.copies_rows = any(token.word == "AS" for token in rest.tokens)
    if change.copies_rows:
        return change
    if not body or "INHERITS" in rest.words or any(part.starts("LIKE") for part in body):
        raise NotCheckable
    names = []
    for part in body:
        if not part.starts(*_TABLE_CONSTRAINTS):
            names.append(_add_column(change, part).name)
            continue
        part.take_until("PRIMARY KEY")
        if part.take("PRIMARY KEY"):
            for column in part.take_brackets().split():
                change.facts[SchemaFact(table, column.take_name().name, "primary key")] = True
    change.facts[SchemaFact(table, None, "columns")] = names
    return change


def _add_column(change: SchemaChange, rest: Fragment, is_optional: str = "") -> Token:
    column = rest.take_name()
    _set_existence(change, change.table, column.name, True, is_optional)
    shown: dict[Aspect, object] = {"type": str(rest.take_until(*_AFTER_A_TYPE))}
    words = f" {' '.join(token.word or '_' for token in rest.tokens)} "
    if " NOT NULL " in words:
        shown["not null"] = True
    if " PRIMARY KEY " in words:
        shown["primary key"] = True
    no_defaults = (" DEFAULT NULL ", " DEFAULT ( ", " SET DEFAULT ", " BY DEFAULT ")
    if " DEFAULT " in words and not any(phrase in words for phrase in no_defaults):
        shown["default"] = True
    change.facts |= {
        SchemaFact(change.table, column.name, key): value for key, value in shown.items()
    }
    return column


def _drop(rest: Fragment) -> SchemaChange:
    is_optional = rest.take("IF EXISTS")
    tables = [_table_name(part) for part in rest.split()]
    change = SchemaChange(operation="DROP", table=tables[0])
    for table in tables:
        _set_existence(change, table, None, False, is_optional)
    return change


def _alter(rest: Fragment) -> SchemaChange:
    rest.take("IF EXISTS")
    rest.take("ONLY")
    change = SchemaChange(operation="ALTER", table=_table_name(rest))
    for action in rest.split():
        _add_action(change, action)
    return change


def _add_action(change: SchemaChange, rest: Fragment) -> None:
    table, verb = change.table, rest.expect("ADD", "DROP", "RENAME TO", "RENAME", "ALTER")
    if verb == "RENAME TO":
        renamed = _table_name(rest)._replace(schema=table.schema)
        _set_existence(change, table, None, False)
        _set_existence(change, renamed, None, True)
        return
    if not rest.take("COLUMN") and rest.starts(*_TABLE_CONSTRAINTS):
        raise NotCheckable
    is_optional = rest.take("IF EXISTS", "IF NOT EXISTS")
    if verb == "ADD":
        _add_column(change, rest, is_optional)
        return
    column = rest.take_name().name
    if verb != "ALTER":
        _set_existence(change, table, column, False, is_optional)
        if rest.take("TO"):
            _set_existence(change, table, rest.take_name().name, True)
    elif rest.take("SET DATA TYPE", "TYPE"):
        change.facts[SchemaFact(table, column, "type")] = str(rest.take_until(*_AFTER_A_TYPE))
    else:
        action = rest.expect("SET NOT NULL", "DROP NOT NULL", "DROP DEFAULT")
        aspect: Aspect = "default" if action == "DROP DEFAULT" else "not null"
        change.facts[SchemaFact(table, column, aspect)] = action.startswith("SET")


def _set_existence(
    change: SchemaChange, table: TableName, column: str | None, exists: bool, is_optional: str = ""
) -> None:
    fact = SchemaFact(table, column, "exists")
    if fact in change.facts:  # A column that is dropped and added again may look the same.
        raise NotCheckable
    change.facts[fact] = exists
    if is_optional:
        change.optional.append(fact)
