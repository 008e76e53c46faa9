"""Asks the database, with queries alone, which rows a statement is about to remove and add."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from otel_agent_obs._checks.expectation import NotCheckable
from otel_agent_obs._recipes.sql.effects import Effects
from otel_agent_obs._recipes.sql.sessions import Column, Row, Session, SideEffect, Table
from otel_agent_obs._recipes.sql.statements import Edit, Insert, OnConflict, RowWrite
from otel_agent_obs._recipes.sql.tokens import Fragment, quoted

MAX_COMPARED = 10_000  # rows
MAX_COUNTED = 1_000_000  # rows. A longer count could run out of time, and lose the alarm.

ANY: Any = object()  # stands in a row for a value that cannot be predicted

_WHOLE_QUERY = ("DISTINCT", "GROUP", "HAVING", "ORDER", "UNION", "INTERSECT", "EXCEPT", "WINDOW")


class NoSuchName(Exception):
    """The statement names a table or a column that the check's connection does not have."""


@dataclass
class Prediction:
    """An updated row is both removed and added. Each row has a value for each column."""

    removed: Counter[Row] = field(default_factory=Counter)
    added: Counter[Row] = field(default_factory=Counter)
    rows: int = 0
    is_too_many: bool = False  # `removed` and `added` then hold only some of the rows.
    assigned: dict[str, list[Fragment]] = field(default_factory=dict)  # what each column is given
    is_exact: bool = True  # False if a right call may leave other values.
    drifts: bool = False  # Which rows the statement touches depends on the clock.
    is_doubtful: bool = False  # A right call may even touch other rows, or none.


def predicted(
    session: Session, effects: Effects, table: Table, write: RowWrite, max_rows: int | None
) -> Prediction:
    predictor = _Predictor(session, effects, table, write, max_rows)
    if isinstance(write, Edit):
        predictor.edit(write)
    elif isinstance(write, Insert):
        predictor.insert(write)
    return predictor.prediction


class _Predictor:
    def __init__(
        self,
        session: Session,
        effects: Effects,
        table: Table,
        write: RowWrite,
        max_rows: int | None,
    ) -> None:
        self.session = session
        self.effects = effects
        self.table = table
        self.max_rows = max_rows
        self.alias = write.alias or quoted(table.name)
        self.old_values = [session.exact(f"{self.alias}.{c.sql}") for c in table.columns.values()]
        self.prediction = Prediction(is_exact=not table.has_trigger, is_doubtful=table.may_divert)
        self.common_tables = write.common_tables
        self.chooses_rows(write.common_tables)

    # --- UPDATE and DELETE ---

    def edit(self, edit: Edit) -> None:
        session, prediction = self.session, self.prediction
        for clause in edit.joined, edit.where, edit.limit:
            self.chooses_rows(clause)
        prediction.is_doubtful |= bool(edit.resolution)
        values = self.values_of(edit.assignments)
        row_id = self.table.row_id.format(self.alias)
        selected = [row_id, *self.old_values, *map(session.exact, values.values())]
        found = self.fetch(
            f"{self.common_tables} SELECT * FROM (SELECT {'DISTINCT' if edit.joined else ''}"
            f" {_numbered(selected)} FROM {edit.only} {self.table.sql} {edit.alias}"
            + (f", {edit.joined}" if edit.joined else "")
            + (f" WHERE ({edit.where})" if edit.where else "")
            + f" {edit.limit}) AS matched"
        )
        self.note_own_changes(edit.assignments)
        width = len(self.old_values) + 1
        if len({row[:width] for row in found}) < len(found):  # A join offers a row two values.
            raise NotCheckable
        takes_all = not (edit.joined or edit.limit or self.depends_on_rows(edit.where))
        prediction.is_too_many |= takes_all and self.max_rows is not None and len(found) > 1
        for row in found:
            prediction.removed[row[1:width]] += 1
            if edit.assignments:
                new = dict(zip(values, row[width:], strict=True))
                prediction.added[self.updated(row[1:width], edit.assignments, new)] += 1
        has_no_value = edit.assignments and found and not (values or prediction.is_too_many)
        if has_no_value or (edit.operation == "TRUNCATE" and not found):
            raise NotCheckable

    def depends_on_rows(self, where: Fragment) -> bool:
        """False for a condition such as `1 = 1`, which is as good as none."""
        return bool(where.names - {"true", "false", "and", "or", "not", "is", "null"})

    def values_of(self, assignments: dict[str, Fragment]) -> dict[str, str]:
        """SQL for each assigned value that can be predicted."""
        values = {}
        for name, value in assignments.items():
            if self.is_predictable(value, column := self.column(name)):
                values[name] = self.session.stored(str(value), column)
        return values

    def note_own_changes(self, assignments: dict[str, Fragment]) -> None:
        """In SQLite, a subquery for one row may see the new values of the rows before it."""
        reads_itself = any(v.has_query and self.table.name in v.names for v in assignments.values())
        if reads_itself and self.session.sees_own_changes and self.prediction.rows > 1:
            self.prediction.is_exact = False

    def updated(self, old: Row, assigned: Iterable[str], new: dict[str, Any]) -> Row:
        return tuple(
            new.get(name, ANY) if name in assigned or column.is_generated else value
            for (name, column), value in zip(self.table.columns.items(), old, strict=True)
        )

    # --- INSERT ---

    def insert(self, insert: Insert) -> None:
        session, prediction = self.session, self.prediction
        columns, known, source = self.source_of(insert)
        # The common table has the name that an upsert's assignments use for the proposed row.
        query = f"{self.common_tables}," if self.common_tables else "WITH"
        query += f" excluded ({', '.join(column.sql for column in columns)}) AS ({source})"
        proposed = [session.exact(f"excluded.{column.sql}") for column in columns]
        if insert.on_conflict or insert.resolution:
            self.upsert(insert, columns, known, query, proposed)
        else:
            found = self.fetch(f"{query} SELECT {_numbered(proposed)} FROM excluded")
            masks = known if insert.rows else known * len(found)
            for mask, row in zip(masks, found, strict=False):
                prediction.added[self.inserted(columns, mask, row)] += 1
        if not prediction.rows:  # With WHERE NOT EXISTS or DO NOTHING, that is a right outcome.
            raise NotCheckable

    def source_of(self, insert: Insert) -> tuple[list[Column], list[list[bool]], str]:
        """The columns; for each listed row, which values are known; and a query for the rows."""
        stored = self.session.stored
        rows, query = insert.rows, Fragment(insert.query.tokens)
        if not rows and (selected := _take_select_list(query)):
            rows = [selected]
        if insert.columns is not None:
            columns = list(map(self.column, insert.columns))
        else:
            every = self.table.columns.values()
            columns = [c for c in every if self.session.lists_generated or not c.is_generated]
            columns = columns[: len(rows[0])] if rows else columns
        if len(set(columns)) < len(columns) or any(len(row) != len(columns) for row in rows):
            raise NoSuchName
        known = [list(map(self.is_predictable, row, columns)) for row in rows]
        if insert.rows:
            listed = (
                ", ".join(
                    stored(str(value), column) if is_known else "NULL"
                    for value, column, is_known in zip(row, columns, mask, strict=True)
                )
                for row, mask in zip(rows, known, strict=True)
            )
            return columns, known, f"VALUES ({'), ('.join(listed)})"
        self.chooses_rows(query)
        if rows:
            kept = (
                str(v) if is_known else "NULL" for v, is_known in zip(*rows, *known, strict=True)
            )
            source = f"SELECT {', '.join(kept)} {query}"
            left_out = (v for v, is_known in zip(*rows, *known, strict=True) if not is_known)
            self.prediction.is_doubtful |= any(map(_may_set_the_row_count, left_out))
        else:
            source, known = str(query), [[True] * len(columns)]
            self.prediction.assigned = {column.name: [] for column in columns}
        for column in columns:  # Each value comes from other rows, whatever its own text says.
            self.prediction.assigned[column.name].append(insert.query)
        names = [f"value_{number}" for number in range(len(columns))]
        values = ", ".join(map(stored, names, columns))
        wrapped = f"WITH selected ({', '.join(names)}) AS ({source}) SELECT {values} FROM selected"
        return columns, known, wrapped

    def inserted(self, columns: Sequence[Column], known: Sequence[bool], values: Row) -> Row:
        given = {
            column.name: value
            for column, is_known, value in zip(columns, known, values, strict=True)
            if is_known and not (value is None and column.fills_null)
        }
        if not given:
            raise NotCheckable
        return tuple(given.get(name, ANY) for name in self.table.columns)

    def upsert(
        self,
        insert: Insert,
        columns: list[Column],
        known: list[list[bool]],
        query: str,
        proposed: list[str],
    ) -> None:
        session, prediction, alias = self.session, self.prediction, self.alias
        if any(mask != known[0] for mask in known):  # A join does not keep the rows in order.
            raise NotCheckable
        given = [
            column.name for column, is_known in zip(columns, known[0], strict=True) if is_known
        ]
        action = insert.on_conflict or OnConflict([], {}, Fragment())
        keys = [action.columns] if action.columns else self.keys_among(given)
        if not all(set(key) <= set(given) for key in keys) or (
            insert.on_conflict and insert.resolution
        ):
            raise NotCheckable
        self.chooses_rows(action.where)
        values = {
            name: sql
            for name, sql in self.values_of(action.assignments).items()
            if _proposed_names(action.assignments[name]) <= set(given)
        }
        conflicts = " OR ".join(
            " AND ".join(f"{alias}.{quoted(name)} = excluded.{quoted(name)}" for name in key)
            for key in keys
        )
        is_there = " OR ".join(f"{alias}.{quoted(key[0])} IS NOT NULL" for key in keys) or "false"
        # In this inner scope, a bare name means the table's column and not the proposed one.
        own_columns = ", ".join(f"{alias}.{c.sql} AS {c.sql}" for c in self.table.columns.values())
        on_conflict = [
            f"CASE WHEN {is_there} THEN (SELECT {sql} FROM (SELECT {own_columns}) AS {alias}) END"
            for sql in (f"CASE WHEN {action.where or 'true'} THEN 1 END", *values.values())
        ]
        selected = [is_there, *proposed, *self.old_values, *map(session.exact, on_conflict)]
        found = self.fetch(
            f"{query} SELECT {_numbered(selected)} FROM excluded"
            f" LEFT JOIN {self.table.sql} AS {alias} ON {conflicts or 'false'}"
        )
        self.note_own_changes(action.assignments)
        offered: list[dict[str, Any]] = []
        old_at = 1 + len(columns)
        new_at = old_at + len(self.old_values)
        for row in found:
            new, old = self.inserted(columns, known[0], row[1:old_at]), row[old_at:new_at]
            offered.append(dict(zip(self.table.columns, new, strict=True)))
            if row[0] and insert.resolution != "REPLACE":
                if not (action.assignments and row[new_at]):
                    prediction.rows -= not prediction.is_too_many
                    continue
                changes = dict(zip(values, row[new_at + 1 :], strict=True))
                new = self.updated(old, action.assignments, changes)
                if not changes:
                    raise NotCheckable
            prediction.added[new] += 1
            prediction.removed[old] += bool(row[0])
        prediction.removed = +prediction.removed
        self.look_for_other_conflicts(insert, keys, offered)

    def keys_among(self, given: Sequence[str]) -> list[list[str]]:
        """The unique keys on which the proposed rows are known to conflict, or known not to."""
        keys = []
        for key in self.session.unique_keys(self.table):
            if key is not None and set(key) <= set(given):
                keys.append(key)
            elif key != [column.name for column in self.table.key]:  # A key's default is a new id.
                self.prediction.is_doubtful = True
        return keys

    def look_for_other_conflicts(
        self, insert: Insert, keys: list[list[str]], offered: list[dict[str, Any]]
    ) -> None:
        """A proposed row may conflict with another, or break a constraint and be skipped."""
        prediction = self.prediction
        for key in keys:
            values = [tuple(row[name] for name in key) for row in offered]
            whole = [value for value in values if ANY not in value and None not in value]
            if len(set(whole)) < len(whole):
                raise NotCheckable
            spellings = {tuple(str(part).casefold().strip() for part in value) for value in whole}
            prediction.is_doubtful |= len(spellings) < len(whole) or any(None in v for v in values)
        lacks_a_value = any(
            row[name] is None or (row[name] is ANY and not column.has_default)
            for name, column in self.table.columns.items()
            if column.is_not_null and not column.fills_null
            for row in offered
        )
        prediction.is_doubtful |= bool(insert.resolution) and lacks_a_value
        prediction.is_doubtful |= insert.resolution == "IGNORE" and self.table.has_check

    # --- For every statement ---

    def column(self, name: str) -> Column:
        if name not in self.table.columns:
            raise NoSuchName
        return self.table.columns[name]

    def is_predictable(self, value: Fragment, column: Column) -> bool:
        self.prediction.assigned.setdefault(column.name, []).append(value)
        return not value.starts("DEFAULT") and self.effects.of(value, column) == SideEffect.NONE

    def chooses_rows(self, clause: Fragment) -> None:
        effect, words = self.effects.of(clause), clause.words
        if effect > SideEffect.CLOCK:
            raise NotCheckable
        if effect == SideEffect.CLOCK:
            self.prediction.drifts, self.prediction.is_exact = True, False
        if not words.isdisjoint(("LIMIT", "OFFSET", "FETCH")) and "ORDER" not in words:
            self.prediction.is_doubtful = True

    def fetch(self, query: str) -> list[Row]:
        """The query's rows, or some of them if there are too many. It notes how many there are."""
        prediction = self.prediction
        limit = MAX_COMPARED if self.max_rows is None else min(self.max_rows, MAX_COMPARED)
        found = self.session.rows(f"{query} LIMIT {limit + 1}")
        prediction.rows = len(found)
        if len(found) > limit:
            if self.max_rows is None:
                raise NotCheckable
            prediction.rows = self.count(query, max(self.max_rows, MAX_COUNTED))
            prediction.is_too_many = prediction.rows > self.max_rows
            if not prediction.is_too_many:
                raise NotCheckable
        return found

    def count(self, query: str, limit: int) -> int:
        counting = f"SELECT count(*) FROM ({query} LIMIT {limit + 1}) AS counted"
        return int(self.session.rows(counting)[0][0])


def _numbered(selected: Iterable[str]) -> str:
    return ", ".join(f"{sql} AS value_{number}" for number, sql in enumerate(selected))


def _take_select_list(query: Fragment) -> list[Fragment]:
    """The values of a plain SELECT, which can be left out one by one. Other queries give none."""
    rest = Fragment(query.tokens)
    if not rest.take("SELECT") or any(token.word in _WHOLE_QUERY for token in rest.tokens):
        return []
    values = rest.take_until("FROM", "WHERE", "LIMIT").split()
    if any(not value or value.tokens[-1].word == "*" for value in values):
        return []
    query.tokens = rest.tokens
    return values


def _may_set_the_row_count(value: Fragment) -> bool:
    """Whether it may call an aggregate, or a function that returns rows. `date('now')` does not."""
    arguments = (token for call in value.calls() for token in call.arguments.tokens)
    return not all(token.is_string or token.word == "," for token in arguments)


def _proposed_names(value: Fragment) -> set[str]:
    """The columns that it takes from the proposed row."""
    return {
        run[at + 2].name
        for run in value.runs()
        for at, token in enumerate(run[:-2])
        if token.name == "excluded"
    }
