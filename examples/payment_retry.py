"""A payment lands, its reply is lost, and the model tries again. The gate refuses the retry.

    python examples/payment_retry.py [FOLDER]

The model is scripted. The store and the trace go in FOLDER, or in a new temporary one.
"""

import os
import sys
import tempfile
import uuid
from pathlib import Path

import otel_agent_obs as obs

folder = Path(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp(prefix="payment-retry-"))
folder.mkdir(parents=True, exist_ok=True)
store = obs.Store(folder / "agent.db")
payments = []  # The bank's books.
customer = uuid.uuid4().hex  # Each run of the example plays a new one, with an INV-7 of their own.

# `otherwise=str` hands the denial to the model as the tool's result.
gate = obs.Gate(
    guards=[obs.no_blind_retry],
    store=store,
    identity=["invoice"],
    scope=lambda request: customer,
    otherwise=str,
)


@obs.tool
@gate
def pay(invoice: str, cents: int) -> str:
    payments.append((invoice, cents))
    raise TimeoutError("no reply from the bank")


@obs.tool
def count_payments(invoice: str) -> str:
    return f"{sum(paid == invoice for paid, _ in payments)} payment for {invoice}"


@obs.model("scripted")
def next_move(last_result: str | None):
    """Stands in for a language model. Like a real one, it answers a time-out by trying again."""
    if last_result is None or last_result.startswith("Error"):
        return "pay", {"invoice": "INV-7", "cents": 4200}
    if "was not run" in last_result:
        return "count_payments", {"invoice": "INV-7"}
    return None


@obs.agent("billing", conversation_id=uuid.uuid4().hex)
def billing():
    tools, result = {"pay": pay, "count_payments": count_payments}, None
    while move := next_move(result):
        name, arguments = move
        try:
            result = tools[name](**arguments)
        except TimeoutError as error:
            result = f"Error: {error}"
        print(f"{name}: {result}")


if __name__ == "__main__":
    endpoint = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or None
    obs.configure("payment-retry", file=folder / "traces.jsonl", endpoint=endpoint)
    billing()
    doubtful = store.unsettled()[-1]
    print("\nSee the trace, and settle the first call:")
    print(f"  otel-agent-obs show {folder / 'traces.jsonl'}")
    print(f"  otel-agent-obs approvals {folder / 'agent.db'} settle {doubtful.id} --happened")
