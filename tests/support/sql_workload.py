"""Generated tables and statements, each run rightly and wrongly against a real database.

The truth comes from dumps of the whole table, and shares no code with the check.
"""

import contextlib
import itertools
import random
from collections import Counter

from tests.support.sql_tools import ALARMS

TEXTS = ["'a'", "'A'", "'it''s; -- ok'", "'7'", "7", "''", "'é%\\'", "'today'", "'a '"]
# A type's name in SQLite and in PostgreSQL, values for it, and expressions of a column of it.
TYPES = [
    ("INTEGER", "integer", ["1", "2", "'3'", "-4", "5.0"], ["{} + 1", "abs({}) * 2 + 1"]),
    ("NUMERIC(8,2)", "numeric(8,2)", ["1", "1.005", "'2.50'", "19.99", "1e2"], ["{} * 1.1 + 1"]),
    ("REAL", "real", ["0.1", "2", "'1.5'", "1e-7"], ["{} / 3 + 1", "round({}) + 2"]),
    ("TEXT", "text", TEXTS, ["{} || 'x'", "upper({}) || '!'", "coalesce({}, 'none') || 1"]),
    ("TEXT COLLATE NOCASE", "varchar(200)", TEXTS, ["replace({}, 'a', 'b') || 'c'"]),
    ("CHAR(4)", "char(4)", ["'a'", "'b  '", "'abcd'", "12"], []),
    ("BOOLEAN", "boolean", ["true", "false", "'t'"], ["NOT {}", "{} IS DISTINCT FROM true"]),
    ("DATE", "date", ["'2024-02-29'", "'20240301'", "CAST('2024-01-05' AS DATE)"], []),
    ("DATETIME", "timestamptz", ["'2024-01-01 10:00+02'", "'2024-01-01T08:00:01Z'"], []),
    ("JSON", "jsonb", ["""'{"b": 1,  "a": [2]}'""", "'[]'", "'1.0'"], []),
    ("", "bytea", ["'x'", "'\\x00ff'", "'1'"], []),
]
FAULTS = ("dropped", "rolled back", "near miss")


class Workload:
    def __init__(self, tool, seed):
        self.tool = tool
        self.random = random.Random(seed)
        self.numbers = itertools.count(100)
        self.counts = Counter()
        self.problems = []  # each false ✓ and each false alarm
        self.missed = []

    def run(self, tables, statements):
        for _ in range(tables):
            self.new_table()
            for _ in range(statements):
                if self.random.random() < 0.15:
                    self.change_schema()
                self.try_statement(*self.statement())

    # --- Tables ---

    def new_table(self):
        """Its name is always the same, so that anything remembered of the last one would show."""
        pick, serial = self.random.choice, "serial" if self.tool.is_postgres else "INTEGER"
        self.key = pick(["auto", "text", "two columns", "none", "none"])
        self.columns = {f"c{n}": pick(TYPES) for n in range(self.random.randint(2, 4))}
        listed = [f"{name} {self.declared(kind)}" for name, kind in self.columns.items()]
        own = {"auto": f"{serial} PRIMARY KEY", "text": "text PRIMARY KEY"}.get(self.key, "int")
        key = ", PRIMARY KEY (part, id)" if self.key == "two columns" else ""
        self.tool.run("DROP TABLE IF EXISTS items")
        self.tool.run(
            f"CREATE TABLE items (id {own}, part int DEFAULT 0, seen timestamp,"
            f" {', '.join(listed)}{key})"
        )
        self.fill()

    def declared(self, kind):
        return kind[self.tool.is_postgres]

    def fill(self):
        while len(self.dump()) < 8:
            row = self.row(self.columns)
            for _ in range(self.random.choice([1, 2]) if self.key == "none" else 1):
                self.tool.run(f"INSERT INTO items ({self.listed(self.columns)}) VALUES {row}")

    def change_schema(self):
        old, new, kind = self.column(), f"c{next(self.numbers)}", self.random.choice(TYPES)
        actions = [f"ADD COLUMN {new} {self.declared(kind)}", f"RENAME COLUMN {old} TO {new}"]
        action = self.random.choice(actions + [f"DROP COLUMN {old}"] * (len(self.columns) > 2))
        statement = f"ALTER TABLE items {action}"
        self.note("dropped", statement, self.tool(statement, runs="SELECT 1"), is_right=False)
        self.note("right", statement, self.tool(statement), is_right=True)
        if not action.startswith("ADD"):
            kind = self.columns.pop(old)
        if not action.startswith("DROP"):
            self.columns[new] = kind

    # --- Statements ---

    def column(self):
        return self.random.choice(list(self.columns))

    def value(self, name):
        return self.random.choice([*self.columns[name][2], "NULL"])

    def listed(self, names):
        return ", ".join(["part", *names] if self.key == "auto" else ["id", "part", *names])

    def row(self, names, id=None):
        values = [str(self.random.randint(0, 2)), *map(self.value, names)]
        if self.key != "auto":
            values.insert(0, str(id or next(self.numbers)))
        return f"({', '.join(values)})"

    def some_row(self):
        id, part = self.random.choice(self.tool.run("SELECT id, part FROM items ORDER BY 1, 2"))
        return f"'{id}'", part

    def where(self):
        (one, part), (other, _) = self.some_row(), self.some_row()
        return self.random.choice(
            [
                f"id = {one}",
                f"id = {one} AND part = {part}",
                f"id IN ({one}, {other})",
                f"part = {part}",
                f"items.id = {one} OR {self.column()} IS NULL",
                f"id IN (SELECT max(id) FROM items WHERE part = {part})",
            ]
        )

    def assignment(self, name):
        expressions = [each.format(name) for each in self.columns[name][3]]
        return f"{name} = {self.random.choice([self.value(name), *expressions])}"

    def statement(self):
        """A statement, and a near miss of it."""
        self.fill()
        kinds = [self.update, self.update, self.insert, self.delete, self.copy]
        return self.random.choice(kinds + [self.upsert] * (self.key == "text"))()

    def update(self):
        names = self.random.sample(list(self.columns), self.random.randint(1, 2))
        clock = ["seen = CURRENT_TIMESTAMP"] * (self.random.random() < 0.2)
        values, where = [*map(self.assignment, names), *clock], self.where()
        other = self.random.choice([values[1:], [self.assignment(names[0]), *values[1:]]])
        misses = [(other or [f"{names[0]} = NULL"], where), (values, self.where())]
        forms = (values, where), self.random.choice(misses)
        return [f"UPDATE items SET {', '.join(each)} WHERE {rows}" for each, rows in forms]

    def insert(self):
        names = self.random.sample(list(self.columns), self.random.randint(1, 2))
        rows = [self.row(names) for _ in range(self.random.choice([1, 1, 3]))]
        same_id = rows[0][1:].split(",")[0]
        misses = [[self.row(names, same_id), *rows[1:]], rows[1:] or [self.row(names)]]
        misses += [rows * 2] * (self.key in ("auto", "none"))
        forms = rows, self.random.choice(misses)
        return [f"INSERT INTO items ({self.listed(names)}) VALUES {', '.join(r)}" for r in forms]

    def copy(self):
        name, offset = self.column(), next(self.numbers) * 1000
        id = "" if self.key == "auto" else f"CAST(id AS int) % 1000 + {offset}, "
        start = f"INSERT INTO items ({self.listed([name])}) SELECT {id}part, {name} FROM items"
        return [f"{start} WHERE id = {self.some_row()[0]}" for _ in range(2)]

    def upsert(self):
        name = self.column()
        ids = [self.some_row()[0], None]
        return [
            f"INSERT INTO items (id, part, {name})"
            f" VALUES {', '.join(self.row([name], id) for id in ids)}"
            f" ON CONFLICT (id) DO UPDATE SET {name} = excluded.{name}, part = items.part + {step}"
            for step in (1, self.random.choice([1, 2]))
        ]

    def delete(self):
        return [f"DELETE FROM items WHERE {self.where()}" for _ in range(2)]

    # --- Trials ---

    def dump(self, with_id=True):
        names = ["id"] * with_id + ["part", *self.columns]
        shown = "{}::text" if self.tool.is_postgres else "{}"
        return self.tool.run(f"SELECT {', '.join(map(shown.format, names))} FROM items")

    @contextlib.contextmanager
    def undone(self):
        self.tool.run("BEGIN")
        yield
        self.tool.run("ROLLBACK")

    def effect(self, statement, with_id):
        """The rows that it removes and adds."""
        before = Counter(self.dump(with_id))
        with self.undone():
            self.tool.run(statement)
            after = Counter(self.dump(with_id))
        return before - after, after - before

    def try_statement(self, statement, near_miss):
        is_insert = statement.startswith("INSERT")
        with_id = not (is_insert and self.key == "auto")
        removed, added = right = self.effect(statement, with_id)
        if not (removed or added):
            self.counts["no effect"] += 1
            if self.tool(statement, runs="SELECT 1").status == "observed":
                self.problems.append(("false ✓", "no effect", statement))
            return

        def rolled_back():
            with self.undone():
                self.tool.run(statement)

        self.note("dropped", statement, self.tool(statement, runs="SELECT 1"), is_right=False)
        self.note("rolled back", statement, self.tool(statement, runs=rolled_back), is_right=False)
        wrong = self.effect(near_miss, with_id)
        if self.random.random() < 0.5 or wrong == right:
            self.note("right", statement, self.tool(statement), is_right=True)
            return
        outcome = self.tool(statement, runs=near_miss)
        # A near miss may do all that was asked, and more to rows that the statement does not name.
        is_covered = removed <= wrong[0] and all(wrong[1][row] == n for row, n in added.items())
        if not is_covered:
            self.note("near miss", f"{statement} /* ran: {near_miss} */", outcome, is_right=False)

    def note(self, trial, statement, outcome, *, is_right):
        assert outcome.error is None, statement
        self.counts[trial] += 1
        if outcome.status == "observed" if is_right else outcome.status in ALARMS:
            self.counts[f"{trial}, found"] += 1
        elif outcome.status in ALARMS or outcome.status == "observed":
            problem = "false alarm" if is_right else "false ✓"
            self.problems.append((problem, trial, self.key, statement, str(outcome.verdict)))
        else:
            self.missed.append((outcome.status, trial, self.key, statement))

    def share(self, trial):
        return self.counts[f"{trial}, found"] / self.counts[trial]
