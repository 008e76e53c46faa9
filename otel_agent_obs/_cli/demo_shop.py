"""The demo's world: a SQLite shop with an unreliable refund tool, and its support agent."""

import json
import re
import sqlite3
from typing import Any

import otel_agent_obs as obs

# What becomes of the refund of each order. The checks never see this.
_FATES = {
    "A-1": "lands",
    "A-2": "wrong field",
    "A-3": "dropped",
    "A-4": "reply lost",
    "A-5": "refused",
}
_STATUSES = {"A-2": "pending", "A-5": "disputed"}  # The rest are paid.

ORDERS = tuple(_FATES)

Message = dict[str, Any]


class Shop:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.row_factory = sqlite3.Row
        orders = [(order, _STATUSES.get(order, "paid")) for order in ORDERS]
        with database:
            database.execute(
                "CREATE TABLE orders (id TEXT PRIMARY KEY, status TEXT, delivery TEXT)"
            )
            database.executemany("INSERT INTO orders VALUES (?, ?, 'shipped')", orders)

    def order(self, order_id: str) -> Any:
        return self._database.execute("SELECT * FROM orders WHERE id = ?", (order_id,)).fetchone()

    @obs.tool
    @obs.check(
        "order_status",
        read=order,
        expect=obs.has(status="refunded", delivery=lambda before: before["delivery"]),
        declined=lambda result: result.startswith("Error"),
        wait=0.1,
    )
    def refund(self, order_id: str) -> str:
        fate = _FATES[order_id]
        if fate == "refused":
            return "Error: a disputed order cannot be refunded"
        if fate != "dropped":
            field = "delivery" if fate == "wrong field" else "status"
            with self._database:
                query = f"UPDATE orders SET {field} = 'refunded' WHERE id = ?"
                self._database.execute(query, (order_id,))
        if fate == "reply lost":
            raise TimeoutError("no reply from the payment provider")
        return "ok"


@obs.model("scripted-model", provider="scripted")
def _scripted_model(messages: list[Message]) -> Message:
    """Asks to refund each order that the customer names, then believes what the tool replied."""
    results = {message["order_id"]: message["content"] for message in messages[2:]}
    reply: Message = {"role": "assistant"}
    if results:
        done = ", ".join(order for order, result in results.items() if result == "ok")
        failed = " and ".join(order for order, result in results.items() if result != "ok")
        reply["content"] = f"I have refunded {done}. The refunds of {failed} failed."
    else:
        reply["refund"] = re.findall(r"A-\d+", messages[0]["content"])
    obs.current().set_usage(input_tokens=_tokens(messages), output_tokens=_tokens(reply))
    return reply


def _tokens(value: object) -> int:
    """The usual estimate, since a script has no tokenizer."""
    return len(json.dumps(value)) // 4


def support(shop: Shop, question: str) -> tuple[str, list[obs.Verdict]]:
    """Run the agent's tool loop. Returns its answer and the verdicts of the run."""
    messages: list[Message] = [{"role": "user", "content": question}]
    with obs.agent("support", input=question) as run:
        while "refund" in (reply := _scripted_model(messages)):
            messages.append(reply)
            for order_id in reply["refund"]:
                try:
                    result = shop.refund(order_id)
                except TimeoutError as error:
                    result = f"error: {error}"
                messages.append({"role": "tool", "order_id": order_id, "content": result})
        obs.check_reply(reply["content"], actions=["refund"])
        run.set_output(reply["content"])
        return reply["content"], list(obs.verdicts())
