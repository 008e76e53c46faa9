"""`SchemaWatch`: reads the tables that a CREATE, DROP or ALTER names, before and after."""

from typing import Any

from otel_agent_obs._assessment.mismatches import Mismatch
from otel_agent_obs._checks.expectation import Answer, NotCheckable
from otel_agent_obs._recipes.sql.prediction import NoSuchName
from otel_agent_obs._recipes.sql.sessions import Column, Session, Table
from otel_agent_obs._recipes.sql.statements import SchemaChange, SchemaFact, TableName

Tables = dict[TableName, Table | None]


class SchemaWatch:
    """Making one reads the baseline."""

    def __init__(self, session: Session, change: SchemaChange) -> None:
        self._change = change
        self._names = _qualified(session, change)
        tables = self._tables(session)
        is_missing = tables[change.table] is None and not change.optional
        if change.operation != "CREATE" and is_missing:  # The tool may have a temporary table.
            raise NoSuchName
        # Under IF EXISTS or IF NOT EXISTS, what is so already is rightly left as it is.
        skipped = [f for f in change.optional if _shown(tables, f) == change.facts[f]]
        self._facts = {
            fact: wanted
            for fact, wanted in change.facts.items()
            if not any(fact.table == s.table and s.column in (None, fact.column) for s in skipped)
        }
        if not self._facts:
            raise NotCheckable
        self._was_met = not self._mismatches(session, tables)
        self.baseline = _state(tables)

    def look(self, session: Session) -> tuple[Any, Answer | None]:
        """The state, and the answer. That is None if a right call could have left this state."""
        tables = self._tables(session)
        answer: Answer | None = Answer(True)
        if mismatches := self._mismatches(session, tables):
            answer = Answer(False, mismatches=mismatches)
        elif self._was_met:
            answer = None
        elif self._change.copies_rows:
            answer = Answer(False, uncompared=("rows",))
        return _state(tables), answer

    def _tables(self, session: Session) -> Tables:
        return {name: session.table(qualified) for name, qualified in self._names.items()}

    def _mismatches(self, session: Session, tables: Tables) -> tuple[Mismatch, ...]:
        found: dict[str, Mismatch] = {}
        for fact, wanted in self._facts.items():
            column, read = _column(tables, fact), _shown(tables, fact)
            if fact.aspect == "type" and column and session.has_type(column, str(wanted)):
                continue
            if read != wanted and (tables[fact.table] or fact.column is None):
                name = fact.column or fact.table.shown
                found.setdefault(name, Mismatch(name, {fact.aspect: wanted}, {fact.aspect: read}))
            elif read != wanted:
                name = fact.table.shown
                found.setdefault(name, Mismatch(name, {"exists": True}, {"exists": False}))
        return tuple(found.values())


def _qualified(session: Session, change: SchemaChange) -> dict[TableName, TableName]:
    """Each name with its schema, since a dropped table may uncover another on the search path."""
    names, schema = {}, None
    for name in dict.fromkeys(fact.table for fact in change.facts):
        is_new = change.facts.get(SchemaFact(name, None, "exists")) is True
        if table := None if is_new else session.table(name):
            schema = table.schema
        names[name] = name._replace(schema=name.schema or schema or session.default_schema())
    return names


def _column(tables: Tables, fact: SchemaFact) -> Column | None:
    table = tables[fact.table]
    return table.columns.get(fact.column) if table and fact.column else None


def _shown(tables: Tables, fact: SchemaFact) -> object:
    if fact.column is None:
        table = tables[fact.table]
        return table is not None if fact.aspect == "exists" else table and list(table.columns)
    column = _column(tables, fact)
    return (
        column is not None if fact.aspect == "exists" else column and _aspects(column)[fact.aspect]
    )


def _aspects(column: Column) -> dict[str, object]:
    return {
        "type": column.type,
        "not null": column.is_not_null,
        "default": column.has_default,
        "primary key": column.is_key,
    }


def _state(tables: Tables) -> dict[str, Any]:
    return {
        name.shown: table and {column.shown: _aspects(column) for column in table.columns.values()}
        for name, table in tables.items()
    }
