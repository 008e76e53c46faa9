"""How to read PostgreSQL."""

import contextlib
import math
import re
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from typing import Any

from otel_agent_obs._checks.expectation import NotCheckable
from otel_agent_obs._recipes.sql.sessions import Column, Row, Session, SideEffect, Table
from otel_agent_obs._recipes.sql.statements import TableName
from otel_agent_obs._recipes.sql.tokens import Fragment, folded, quoted
from otel_agent_obs._recipes.sql.tokens import postgres_literal as literal

_TABLE = """
SELECT n.nspname::text, c.relkind IN ('r', 'p'), c.relhasrules OR c.relrowsecurity,
  EXISTS (
    SELECT FROM pg_trigger WHERE NOT tgisinternal AND tgenabled <> 'D'
    AND (tgrelid = c.oid OR tgrelid IN (SELECT relid FROM pg_partition_tree(c.oid)))
  ),
  a.attname::text, format_type(a.atttypid, a.atttypmod), a.attnotnull, a.atthasdef,
  a.attgenerated <> '',
  EXISTS (
    SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p' AND a.attnum = ANY (conkey)
  ),
  t.typcategory::text
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
LEFT JOIN pg_type t ON t.oid = a.atttypid
WHERE c.oid = to_regclass({}) ORDER BY a.attnum
"""
_UNIQUE_KEYS = """
SELECT CASE WHEN indisunique AND indpred IS NULL AND indexprs IS NULL THEN ARRAY(
  SELECT attname::text FROM pg_attribute
  WHERE attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])
) END
FROM pg_index WHERE indrelid = to_regclass({}) AND (indisunique OR indisexclusion)
"""
# The second half of the condition is for `orders.total`, which may call total(orders).
_FUNCTIONS = """
SELECT proname::text, provolatile::text, pronargs, pronamespace = 'pg_catalog'::regnamespace
FROM pg_proc WHERE proname = ANY ({called}) OR (
  proname = ANY ({names}) AND pronargs - pronargdefaults <= 1
  AND (SELECT typtype FROM pg_type WHERE oid = proargtypes[0]) = 'c'
)
UNION ALL SELECT word, 'i', 0, true FROM pg_get_keywords() WHERE word = ANY ({called})
UNION ALL SELECT typname::text, 'i', 0, true FROM pg_type WHERE typname = ANY ({called})
"""
_VIEWS = """
SELECT relname::text, pg_get_viewdef(c.oid)
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind = 'v' AND relname = ANY ({0}) AND (pg_table_is_visible(c.oid) OR nspname = ANY ({0}))
"""
# Functions whose volatility in the catalogue says too little, or too much.
_EFFECTS = {
    **dict.fromkeys(
        ["now", "age", "transaction_timestamp", "statement_timestamp", "clock_timestamp"],
        SideEffect.CLOCK,
    ),
    **dict.fromkeys(
        ["random", "gen_random_uuid", "current_setting", "pg_relation_size", "pg_table_size"],
        SideEffect.UNKNOWN_VALUE,
    ),
    **dict.fromkeys(
        ["pg_indexes_size", "pg_total_relation_size", "pg_database_size"], SideEffect.UNKNOWN_VALUE
    ),
}
_SERIALS = {
    "smallserial": "int2",
    "serial": "int4",
    "bigserial": "int8",
    "serial2": "int2",
    "serial4": "int4",
    "serial8": "int8",
}
_CLOCK_TEXT = re.compile(r"\b(now|today|tomorrow|yesterday)\b", re.IGNORECASE)
_TIME_TYPE = re.compile(r"\b(date|time\w*|\w+range)\b")
_CATEGORIES_WITH_EQUALITY = "BDEINST"
# The classes of SQLSTATE that leave the outcome open: lost connections, time-outs and crashes.
_NO_REFUSALS = ("08", "57", "58", "XX", "40003", "55P03", "25P03", "25P04")


class PostgresSession(Session):
    dialect = "postgres"
    sees_own_changes = False
    lists_generated = True

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        self._execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        self._execute("SET LOCAL jit = off")  # Compiling a query cannot be interrupted.
        try:
            yield
        finally:
            self._execute("ROLLBACK")
            # A policy or a domain's constraint may take an advisory lock, which outlasts that.
            self._execute("SELECT pg_advisory_unlock_all()")

    def rows(self, sql: str, bound: Sequence[object] = ()) -> list[Row]:
        if ";" in sql:  # So no text, however it is quoted, can end the read-only transaction.
            raise NotCheckable
        left = math.ceil(self._seconds_left * 1000)
        self._execute(f"SET LOCAL statement_timeout = {min(max(left, 1), 2**31 - 1)}")
        return super().rows(sql)

    def table(self, name: TableName) -> Table | None:
        path = ".".join(map(quoted, filter(None, [name.schema, name.name])))
        if not (found := self.rows(_TABLE.format(literal(path)))):
            return None
        schema, is_ordinary, may_divert, has_trigger = found[0][:4]
        columns = {
            column: Column(column, column, kind, not_null, default, generated, key, False, category)
            for *_, column, kind, not_null, default, generated, key, category in found
            if column is not None
        }
        return Table(
            *(schema, name.name, columns, is_ordinary, has_trigger, may_divert),
            row_id="concat({0}.tableoid, {0}.ctid)",
        )

    def default_schema(self) -> str:
        return str(self.rows("SELECT current_schema()::text")[0][0])

    def unique_keys(self, table: Table) -> list[list[str] | None]:
        return [key for (key,) in self.rows(_UNIQUE_KEYS.format(literal(table.sql)))]

    def has_type(self, column: Column, declared: str) -> bool:
        declared = re.sub(r"(?i) (compression|storage) .*", "", declared)
        declared = _SERIALS.get(folded(declared), declared)
        same = f"SELECT to_regtype({literal(declared)}) = to_regtype({literal(column.type)})"
        if not self.rows(same)[0][0]:
            return False
        asked, shown = (re.findall(r"[(,] *(\d+)", kind) for kind in (declared, column.type))
        if not asked:
            return shown in ([], ["1"])  # CHAR is CHAR(1).
        # FLOAT(24) is REAL, NUMERIC(5) is NUMERIC(5,0), and TIME(9) is TIME(6).
        is_capped = column.category in "DT" and shown == ["6"] and int(asked[0]) > 6
        return folded(declared).startswith("float") or is_capped or shown in (asked, [*asked, "0"])

    def functions(self, called: Collection[str], names: Collection[str]) -> dict[str, SideEffect]:
        effects: dict[str, SideEffect] = {}
        query = _FUNCTIONS.format(called=_array(called), names=_array(names))
        for name, volatility, arguments, is_built_in in self.rows(query):
            if is_built_in and name in _EFFECTS:
                effect = _EFFECTS[name]
            elif volatility == "s":  # A stable function with no argument describes the session.
                effect = SideEffect.NONE if is_built_in and arguments else SideEffect.UNKNOWN_VALUE
            else:
                effect = SideEffect.NONE if volatility == "i" else SideEffect.MAY_WRITE
            effects[name] = max(effect, effects.get(name, SideEffect.NONE))
        return effects

    def views(self, names: Collection[str]) -> list[tuple[str, str]]:
        return self.rows(_VIEWS.format(_array(names)))

    def reads_clock(self, fragment: Fragment, column: Column | None) -> bool:
        if not any(map(_CLOCK_TEXT.search, fragment.strings)):
            return False
        if column is None or column.category == "D":
            return True
        return any(map(_TIME_TYPE.search, [column.type, *fragment.names]))

    def stored(self, sql: str, column: Column) -> str:
        cast = f"CAST(({sql}) AS {column.type})"
        if not (column.category == "S" and column.type.endswith(")")):
            return cast
        # A cast cuts a text that is too long, where an assignment refuses it.
        whole = f"CAST(({sql}) AS text)"
        return f"CASE WHEN rtrim({cast}) = rtrim({whole}) THEN {cast}::text ELSE {whole} END"

    def added_later(self, table: Table) -> str:
        [(next_id,)] = self.rows("SELECT txid_snapshot_xmax(txid_current_snapshot())")
        return f"age(xmin) <= age('{next_id % 2**32}'::xid)"

    def exact(self, sql: str) -> str:
        return f'CAST({sql} AS text) COLLATE "C"'

    def is_among(self, column: Column, values: Collection[Any], bound: list[object]) -> str:
        is_typed = column.is_key or column.type == "uuid"
        is_typed |= column.category in _CATEGORIES_WITH_EQUALITY
        compared = column.sql if is_typed else self.exact(column.sql)
        return f"{compared} IN ({', '.join(map(literal, values))})"

    def plain(self, value: Any, column: Column) -> Any:
        if value is not None and column.category == "B":
            return value == "true"
        if value is not None and column.category == "N" and re.fullmatch(r"-?[\d.]{1,30}", value):
            return Decimal(value) if "." in value else int(value)
        return value


def _array(names: Collection[str]) -> str:
    return f"ARRAY[{', '.join(map(literal, sorted(names)))}]::name[]"


def is_refusal(error: BaseException) -> bool:
    state = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
    return isinstance(state, str) and not state.startswith(_NO_REFUSALS)
