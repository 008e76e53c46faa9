"""One run with checked SQL, a read-only call, an approval, and a claim that is still open."""

import contextlib
import sqlite3

import otel_agent_obs as obs


def make_sql_agent(folder):
    store = obs.Store(folder / "store.db")
    shop = sqlite3.connect(folder / "shop.db", isolation_level=None)
    shop.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, status TEXT)")
    shop.execute("INSERT INTO orders VALUES (1, 'paid'), (2, 'paid'), (3, 'paid')")

    @obs.tool
    @obs.sql_check(f"sqlite:///{folder / 'shop.db'}")
    def run_sql(query):
        return shop.execute(query).fetchall()

    @obs.tool
    @obs.check("payout", read=lambda id: None, expect="paid", within=3600, store=store)
    def pay(id):
        return "accepted"

    @obs.tool
    @obs.Gate(guards=[lambda request: obs.Ask("Close the shop?")], store=store)
    def close_shop(): ...

    with obs.agent("analyst", conversation_id="c-3"):
        run_sql("SELECT * FROM orders")
        run_sql("UPDATE orders SET status = 'sent' WHERE id < 3")
        run_sql("UPDATE orders SET status = 'sent' WHERE id = 9")
        run_sql("DELETE FROM orders")
        pay("P-1")
        with contextlib.suppress(obs.ApprovalPending):
            close_shop()
        obs.check_reply("I have paid P-1.", actions=["pay"])
    shop.close()
    store.close()
