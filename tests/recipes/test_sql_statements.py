"""What `sql_check` makes of each kind of statement, on SQLite and on PostgreSQL."""

import contextlib

import pytest

from tests.support.sql_tools import ALARMS, SqlTool
from tests.support.stores import postgres_only, sqlite_only

SHOP = """
CREATE TABLE orders (
  id {serial} PRIMARY KEY, email text UNIQUE, status text NOT NULL DEFAULT 'new',
  qty integer, placed timestamp
);
CREATE TABLE tags (name text, order_id integer);
INSERT INTO orders (email, qty, placed) VALUES
  ('ann', 1, '2020-01-01'), ('bob', 2, '2020-01-02'), ('cy', 3, '2999-01-01');
INSERT INTO tags VALUES ('gift', 1), ('gift', 1), ('rush', 2);
"""
NOTHING = "SELECT 1"


@pytest.fixture
def shop(url):
    with contextlib.ExitStack() as stack:

        def make(**options):
            return stack.enter_context(contextlib.closing(SqlTool(url, **options)))

        first = make()
        first.run(SHOP.format(serial="serial" if first.is_postgres else "integer"))
        yield make


@pytest.fixture
def tool(shop):
    return shop()


def assert_checked(tool, *statements):
    for statement in statements:
        assert tool(statement, runs=NOTHING).status in ALARMS, statement
        assert tool(statement)[::2] == ("observed", None), statement


def words(tool, *statements):
    return {statement: tool(statement).word for statement in statements}


def assert_all(tool, word, *statements):
    assert words(tool, *statements) == dict.fromkeys(statements, word)


# --- Queries ---


def test_queries_are_read_only(tool):
    assert_all(
        tool,
        "read-only",
        "select count(*), coalesce(max(qty), 0) from orders where email in ('delete', 'into');",
        "WITH big (id) AS (SELECT id FROM orders) SELECT * FROM big ORDER BY random() LIMIT 1",
        "SELECT CAST(qty AS varchar(3)), rank() OVER (ORDER BY qty), CURRENT_DATE FROM orders",
        "SELECT count(*) FILTER (WHERE qty > 1) FROM orders JOIN tags ON (order_id = id)",
        "/* UPDATE orders */ VALUES (1) -- DELETE",
        "EXPLAIN DELETE FROM orders",
        "SELECT no_such_column FROM orders",
    )


@sqlite_only
def test_sqlites_own_ways_to_read(tool):
    assert_all(
        tool,
        "read-only",
        "PRAGMA table_info(orders)",
        "SELECT * FROM pragma_table_info('orders'), json_each('[1]')",
        "SELECT julianday('now'), replace(email, 'a', 'b'), total(qty) FROM [orders]",
    )
    tool.connection.create_function("refund", 1, lambda id: None)
    tool.run("CREATE VIEW refunds AS SELECT refund(id) FROM orders")
    assert_all(
        tool, "unchecked", "PRAGMA user_version = 2", "SELECT refund(1)", "SELECT * FROM refunds"
    )


@postgres_only
def test_postgres_own_ways_to_read(tool):
    assert_all(
        tool,
        "read-only",
        "SHOW search_path",
        "TABLE orders",
        "SELECT n AS refresh FROM generate_series(1, 3) numbers (n)",
        "EXPLAIN (ANALYZE) SELECT * FROM orders FOR UPDATE",
        "SELECT table_name FROM information_schema.columns WHERE column_name = ANY (ARRAY['id'])",
        "SELECT extract(year FROM age(placed)), to_char(now(), 'YY'), 1::numeric(3) FROM orders",
    )


@postgres_only
def test_a_query_that_may_write_is_not_read_only(tool):
    tool.run(
        """
        CREATE FUNCTION wipe(orders) RETURNS int LANGUAGE sql AS 'DELETE FROM tags RETURNING 1';
        CREATE FUNCTION wipe_all() RETURNS record LANGUAGE sql AS 'DELETE FROM tags RETURNING 1';
        CREATE VIEW inner_view AS SELECT wipe(orders) FROM orders;
        CREATE VIEW outer_view AS SELECT * FROM inner_view;
        """
    )
    assert_all(
        tool,
        "unchecked",
        "SELECT nextval('orders_id_seq')",
        'SELECT pg_catalog."pg_try_advisory_xact_lock" (1)',
        "SELECT U&\"nextva\\006c\"('orders_id_seq')",
        "SELECT o.wipe FROM orders o",
        "SELECT * FROM wipe_all() AS (gone int)",
        "SELECT * FROM outer_view",
        "SELECT * INTO copied FROM orders",
        "WITH gone AS (DELETE FROM tags RETURNING *) SELECT * FROM gone",
        "EXPLAIN ANALYZE DELETE FROM tags",
        "SELECT 1 --\r; DELETE FROM tags",
        "SELECT no_such_function(1)",
    )


# --- Rows ---


def test_updates(tool):
    assert_checked(
        tool,
        "UPDATE orders SET qty = qty + 1, status = 'a; b' WHERE id = 1 RETURNING *",
        "update \"orders\" as o set (qty, status) = ('7', NULL IS NULL) where o.id in (1, 2);",
        "UPDATE orders SET id = id + 10 WHERE email = 'cy'",
        "UPDATE orders SET status = 'today', placed = CURRENT_TIMESTAMP WHERE id = 1",
        "UPDATE orders SET status = tags.name FROM tags WHERE order_id = orders.id",
        "UPDATE orders SET qty = (SELECT count(*) FROM tags WHERE order_id = id) WHERE id < 3",
        "WITH old AS (SELECT 2 AS id) UPDATE orders SET qty = 9 WHERE id IN (SELECT id FROM old)",
        "UPDATE tags SET name = 'rush', order_id = 2 WHERE name = 'gift'",
        "UPDATE orders SET email = replace(upper(trim(email)), 'N', '-') WHERE email LIKE 'a%'",
        "BEGIN; UPDATE orders SET qty = 0 WHERE id = 1; SELECT 1; COMMIT",
    )


def test_inserts(tool):
    assert_checked(
        tool,
        "INSERT INTO tags VALUES ('gift', 1), ('gift', '1')",
        "INSERT INTO orders (qty, placed) VALUES (1, CURRENT_TIMESTAMP) RETURNING id",
        "INSERT INTO tags SELECT * FROM tags",
        "INSERT INTO orders (qty, placed) SELECT order_id, CURRENT_DATE FROM tags WHERE name < 'h'",
        "INSERT INTO tags SELECT status, count(*) FROM orders GROUP BY 1",
        "INSERT INTO orders (email, qty) VALUES ('ann', 5), ('di', 6)"
        " ON CONFLICT (email) DO UPDATE SET qty = orders.qty + excluded.qty WHERE orders.qty < 9",
        "INSERT INTO orders (email, qty) VALUES ('ann', 0), ('ed', 0) ON CONFLICT DO NOTHING",
    )


def test_deletes(tool):
    assert_checked(
        tool,
        "DELETE FROM tags WHERE name = 'gift'",
        "DELETE FROM tags",
        "DELETE FROM orders WHERE id IN (SELECT id FROM orders ORDER BY qty LIMIT 1)",
        "DELETE FROM orders WHERE placed < CURRENT_TIMESTAMP",
    )


@sqlite_only
def test_sqlites_own_ways_to_write(tool):
    assert_checked(
        tool,
        "REPLACE INTO orders (id, email) VALUES (7, 'bob')",
        "INSERT OR IGNORE INTO orders (id, email) VALUES (1, 'x'), (NULL, 'y')",
        "INSERT INTO orders (id) VALUES (3) ON CONFLICT (id) DO UPDATE SET qty = qty + 1",
        "UPDATE `Orders` SET Status = \"paid\", placed = datetime('now') WHERE id = 3",
        "UPDATE orders SET qty = CAST('1.5x' AS NUMERIC), placed = x'00' WHERE id = 3",
        "UPDATE main.orders SET status = rtrim(status, 'd' || char(10)) WHERE main.orders.id = 3",
        "DELETE FROM tags WHERE rowid NOT IN (SELECT min(rowid) FROM tags GROUP BY name)",
        "CREATE TABLE odd (k TEXT PRIMARY KEY, v ANY, n INT AS (length(k))) STRICT, WITHOUT ROWID",
        "INSERT INTO odd VALUES (1, '007')",
        "UPDATE odd SET k = 'longer', v = 2.5",
    )


@postgres_only
def test_postgres_own_ways_to_write(tool):
    tool.run("CREATE TYPE mood AS ENUM ('ok', 'sad')")
    assert_checked(
        tool,
        "UPDATE orders SET status = $q$it's; \\$q$, placed = 'now', qty = DEFAULT WHERE id = 1",
        "UPDATE ONLY orders o SET status = E'a\\'b' ||/* ' */ 'c' WHERE o.id = 2",
        "DELETE FROM orders USING tags WHERE order_id = id AND name = 'gift'",
        'CREATE TABLE "Odd {x}" ("A%" json, p point, m mood, l int[], u uuid, s varchar(3))',
        """INSERT INTO "Odd {x}" VALUES ('{"a":  1}', '(1,2)', 'ok', ARRAY[1, 2],
           gen_random_uuid(), 'abc  '), (DEFAULT, NULL, 'sad', '{}', NULL, 'x')""",
        """UPDATE "Odd {x}" SET l = l || 3 WHERE m = 'ok'""",
    )
    too_long = """INSERT INTO "Odd {x}" (s) VALUES ('abcdef')"""
    assert tool(too_long, runs=too_long.replace("def", "")).status in ALARMS
    assert [tool("TRUNCATE tags").word for _ in range(2)] == ["too_many_rows", "unchecked"]


def test_a_mismatch_names_the_column(tool):
    def mismatches(statement, wrong):
        verdict = tool(statement, runs=statement.replace("50", wrong)).verdict
        assert verdict.status == "not_observed"
        return list(map(str, verdict.mismatches))

    update = "UPDATE orders SET status = 'paid', qty = 50 WHERE id = 2"
    assert mismatches(update, "5") == ["qty: expected 50, read 5"]
    assert mismatches("INSERT INTO orders (id, qty) VALUES (9, 50)", "5") == [
        "qty: expected 50, read 5"
    ]
    # Without a key, the row that was found may be somebody else's.
    assert mismatches("INSERT INTO orders (status, qty) VALUES ('x', 50)", "5") == ["qty differs"]
    assert mismatches("UPDATE tags SET order_id = 50 WHERE name = 'rush'", "5") == [
        "order_id differs"
    ]
    assert mismatches("INSERT INTO tags (order_id) VALUES (50)", "50), (50") == [
        "rows: expected 1, read 2"
    ]


def test_no_rows_matched(tool):
    assert_all(
        tool,
        "no_rows_matched",
        "UPDATE orders SET qty = 0 WHERE email = 'Ann'",
        "UPDATE orders SET placed = CURRENT_DATE WHERE id = 9",
        "DELETE FROM tags WHERE name = NULL",
    )


def test_too_many_rows(shop):
    tool = shop(max_rows=2)
    assert_all(
        tool,
        "too_many_rows",
        "UPDATE orders SET qty = 0 WHERE id > 0",
        "UPDATE orders SET placed = CURRENT_TIMESTAMP",
        "INSERT INTO orders (qty) VALUES (1), (2), (3)",
    )
    assert tool("DELETE FROM orders", runs=NOTHING).word == "snapshot_not_advanced"
    assert_all(shop(), "too_many_rows", "UPDATE tags SET name = 'x' WHERE 1 = 1")
    assert_checked(shop(max_rows=None), "UPDATE orders SET qty = 8", "DELETE FROM tags")


def test_values_that_were_there_already_prove_nothing_and_raise_no_alarm(tool):
    statement = "UPDATE orders SET qty = 1 WHERE id = 1"
    assert tool(statement).word == "unchecked"
    assert tool(statement, runs="UPDATE orders SET qty = 2 WHERE id = 1").status == "not_observed"
    assert_checked(tool, statement, "UPDATE orders SET qty = 1 WHERE id < 3")
    assert tool("UPDATE orders SET qty = 1, placed = CURRENT_DATE WHERE id = 1").word == "changed"


def test_a_row_with_no_key_that_is_only_updated_has_not_been_deleted(tool):
    soft = "UPDATE tags SET order_id = NULL WHERE name = 'rush'"
    assert tool("DELETE FROM tags WHERE name = 'rush'", runs=soft).word == "changed"


def test_an_aggregate_that_is_left_out_raises_no_alarm(tool):
    start = "INSERT INTO tags SELECT 'late', count(*) FILTER (WHERE placed < CURRENT_TIMESTAMP)"
    assert_all(tool, "unchecked", f"{start} FROM orders", f"{start} FROM orders WHERE id = 9")


def test_a_change_to_another_column_of_the_row_is_not_observed(tool):
    wider = "UPDATE orders SET qty = 9, email = NULL WHERE id = 1"
    assert tool("UPDATE orders SET qty = 9 WHERE id = 1", runs=wider).word == "changed"


def test_on_a_table_with_a_trigger_other_values_are_changed(tool):
    if tool.is_postgres:
        tool.run(
            """
            CREATE FUNCTION tidy() RETURNS trigger LANGUAGE plpgsql AS
              'BEGIN NEW.email = lower(NEW.email); NEW.placed = now(); RETURN NEW; END';
            CREATE TRIGGER tidy BEFORE INSERT OR UPDATE ON orders
              FOR EACH ROW EXECUTE FUNCTION tidy();
            """
        )
    else:
        for event in "INSERT", "UPDATE":
            tool.run(
                f"CREATE TRIGGER tidy_{event} AFTER {event} ON orders BEGIN UPDATE orders"
                " SET email = lower(email), placed = CURRENT_TIMESTAMP WHERE id = NEW.id; END"
            )
    assert_checked(tool, "UPDATE orders SET qty = 9 WHERE id = 1")
    for statement in (
        "UPDATE orders SET email = 'ZED' WHERE id = 1",
        "INSERT INTO orders (email) VALUES ('AL')",
    ):
        assert tool(statement, runs=NOTHING).status in ALARMS
        assert tool(statement).word == "changed"


@sqlite_only
def test_a_write_that_a_trigger_skips_is_an_alarm(tool):
    tool.run("CREATE TRIGGER keep BEFORE DELETE ON orders BEGIN SELECT RAISE(IGNORE); END")
    assert tool("DELETE FROM orders WHERE id = 1").word == "snapshot_not_advanced"


def test_a_row_that_stops_matching_before_the_statement_runs_is_no_alarm(tool):
    statement = "DELETE FROM orders WHERE id IN (SELECT order_id FROM tags)"
    assert tool(statement, runs=f"DELETE FROM tags; {statement};").word == "unchecked"


def test_what_cannot_be_predicted_is_unchecked(tool):
    tool.run("CREATE VIEW paid AS SELECT * FROM orders")
    assert_all(
        tool,
        "unchecked",
        "UPDATE orders SET placed = CURRENT_TIMESTAMP WHERE id = 1",
        "UPDATE orders SET qty = 4 WHERE random() > 0.5",
        "UPDATE paid SET qty = 5 WHERE id = 1",
        "UPDATE orders SET qty = 6 WHERE id = 1; DELETE FROM tags WHERE order_id = 2;",
        "BEGIN; UPDATE orders SET qty = 7 WHERE id = 1; ROLLBACK",
        "INSERT INTO orders DEFAULT VALUES",
        "INSERT INTO orders (id) VALUES (2) ON CONFLICT (id) DO UPDATE SET email = 'bob'",
        "INSERT INTO orders (email) VALUES ('ann') ON CONFLICT DO NOTHING",
        "INSERT INTO tags SELECT 'a', 1 WHERE NOT EXISTS (SELECT 1 FROM tags)",
        "CREATE INDEX by_qty ON orders (qty)",
        "CREATE TABLE IF NOT EXISTS orders (other text)",
        "DROP TABLE IF EXISTS missing",
        *("", ";", "UPDATE", "DELETE FROM orders WHERE (", "SELECT 'open", "((" * 5000),
    )


def test_bound_parameters_are_unchecked(tool):
    statement = f"UPDATE orders SET qty = 9 WHERE id = {'%s' if tool.is_postgres else '?'}"
    outcome = tool(statement, runs=lambda: tool.connection.execute(statement, [1]))
    assert outcome == ("unchecked", None, None)


def test_a_refused_statement_is_declined(tool):
    assert_all(
        tool,
        "declined",
        "INSERT INTO orders (email) VALUES ('ann')",
        "UPDATE orders SET status = NULL",
        "UPDATE orders SET colour = 'red' WHERE id = 1",
        "UPDATE orders SET qty = 1 WHERE colour = 'red'",
        "DELETE FROM missing WHERE id = 1",
        "CREATE TABLE orders (id integer)",
    )
    update = "UPDATE orders SET qty = 9 WHERE id = 1"

    def write_and_fail():
        tool.run(update)
        tool.run("SELECT * FROM missing")

    assert tool(update, runs=write_and_fail).word == "declined_but_changed"


# --- The tool's connection ---


@pytest.mark.parametrize("closes", ["COMMIT", "ROLLBACK"])
def test_a_write_inside_a_transaction_is_unchecked(tool, closes):
    assert_all(tool, "unchecked", "BEGIN", "UPDATE orders SET qty = 8 WHERE id = 1", closes)
    assert_checked(tool, "UPDATE orders SET qty = 9 WHERE id = 1")


@sqlite_only
def test_a_savepoint_is_a_transaction_until_it_is_released(tool):
    trigger = "CREATE TRIGGER t AFTER INSERT ON tags BEGIN SELECT 1; END"
    assert_all(tool, "unchecked", "SAVEPOINT a", trigger, "DELETE FROM tags", "RELEASE a")
    assert_checked(tool, "UPDATE orders SET qty = 9 WHERE id = 1")


@sqlite_only
def test_a_commit_that_fails_leaves_the_transaction_open(tool):
    tool.run("PRAGMA foreign_keys = ON")
    tool.run("CREATE TABLE lines (id REFERENCES orders DEFERRABLE INITIALLY DEFERRED)")
    assert_all(tool, "unchecked", "BEGIN", "INSERT INTO lines VALUES (9)")
    assert tool("COMMIT").error
    assert_all(tool, "unchecked", "INSERT INTO orders (id) VALUES (9)", "COMMIT")


def test_a_temporary_table_raises_no_alarm(tool):
    assert_all(
        tool,
        "unchecked",
        "CREATE TEMP TABLE tags (name text)",
        "INSERT INTO tags (name) VALUES ('a')",
        "DROP TABLE tags",
    )
    assert_checked(tool, "UPDATE orders SET qty = 9 WHERE id = 1")


@postgres_only
@pytest.mark.parametrize(
    "setting", ["SET datestyle = 'ISO, DMY'", "SELECT set_config('datestyle', 'ISO, DMY', false)"]
)
def test_a_setting_that_changes_what_a_statement_means_raises_no_false_alarm(tool, setting):
    assert_all(tool, "unchecked", setting, "UPDATE orders SET placed = '01/02/2024' WHERE id = 1")
    assert tool("UPDATE orders SET qty = 9 WHERE id = 1").word == "observed"
    assert tool("DELETE FROM orders").word == "too_many_rows"


@postgres_only
def test_a_policy_that_hides_rows_from_the_tool_raises_no_alarm(tool):
    tool.run("ALTER TABLE orders ENABLE ROW LEVEL SECURITY")
    assert tool("DELETE FROM orders WHERE id < 3", runs=NOTHING).word == "unchecked"


# --- The schema ---


def test_schema_changes(tool):
    assert_checked(
        tool,
        "CREATE TABLE IF NOT EXISTS Notes (id bigserial, body varchar (20) NOT NULL DEFAULT '',"
        " price decimal(5) CHECK (price IS NOT NULL), CONSTRAINT pk PRIMARY KEY (id))",
        "ALTER TABLE notes ADD seen timestamp with time zone DEFAULT NULL",
        "ALTER TABLE notes ADD long text COMPRESSION pglz",
        "ALTER TABLE notes RENAME COLUMN seen TO read_at",
        "ALTER TABLE notes DROP COLUMN read_at",
        "ALTER TABLE notes RENAME TO memos",
        "DROP TABLE IF EXISTS memos",
    )
    assert tool("CREATE TABLE copied AS SELECT * FROM orders").word == "changed"


@postgres_only
def test_postgres_own_schema_changes(tool):
    assert_checked(
        tool,
        "ALTER TABLE orders ALTER qty TYPE numeric(9, 2) USING qty * 2, ALTER email SET NOT NULL",
        "ALTER TABLE orders ALTER status DROP DEFAULT, ADD IF NOT EXISTS qty text, DROP placed",
        "DROP TABLE orders, tags CASCADE",
    )


@pytest.mark.parametrize(
    "wrong", ["note text NOT NULL", "note varchar(8) NOT NULL", "note char(9)"]
)
def test_a_column_of_another_kind_is_not_observed(tool, wrong):
    outcome = tool("CREATE TABLE t (note char(9) NOT NULL)", runs=f"CREATE TABLE t ({wrong})")
    assert outcome.status == "not_observed"
    assert [mismatch.field for mismatch in outcome.verdict.mismatches] == ["note"]
