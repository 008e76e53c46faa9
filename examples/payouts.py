"""Payouts that land later, at a provider that sometimes loses its reply. Each is made once.

    python examples/payouts.py [FOLDER]

INV-1 lands late. INV-2 loses its reply, and is tried again with a reworded note. INV-3 never lands:
somebody else pays it meanwhile, and the key in the state shows that this is not our payout.

The model is scripted. The store and the trace go in FOLDER, or in a new temporary one.
"""

import json
import os
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from payout_service import Fate, PayoutService

import otel_agent_obs as obs

folder = Path(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp(prefix="payouts-"))
folder.mkdir(parents=True, exist_ok=True)
store = obs.Store(folder / "agent.db")

fates = {
    "INV-1": [Fate(lands_after=0.5)],
    "INV-2": [Fate(lands_after=0.5, loses_reply=True), Fate()],
    "INV-3": [Fate(lands_after=None), Fate()],
}
provider = PayoutService(lambda invoice: fates[invoice].pop(0))
customer = uuid.uuid4().hex  # Each run of the example plays a new one, with invoices of their own.
http = build_opener(ProxyHandler({}))


def send(invoice, cents, key):
    body = json.dumps({"invoice": invoice, "cents": cents}).encode()
    with http.open(Request(f"{provider.url}/payouts", body, {"Idempotency-Key": key})) as reply:
        return json.load(reply)["status"]


def our_payout(invoice, idempotency_key):
    with http.open(f"{provider.url}/payouts/{invoice}") as reply:
        return next((found for found in json.load(reply) if found["key"] == idempotency_key), None)


# There is no `no_blind_retry`: a repeat runs with the first try's key, and the provider drops it.
@obs.tool
@obs.Gate(store=store, identity=["invoice"], scope=lambda request: customer, remember_for=86400)
@obs.check(
    "payout",
    read=our_payout,
    expect=obs.has("cents", status="paid"),
    within=1.5,
    store=store,
    reconcile=True,
)
def pay(invoice: str, cents: int, note: str) -> str:
    return send(invoice, cents, obs.idempotency_key())


@obs.model("scripted")
def next_note(last_error: Exception | None) -> str:
    """Stands in for a language model. Like a real one, it rewords a call that it tries again."""
    return "Second try: the March invoice" if last_error else "March invoice"


@obs.agent("billing", conversation_id=uuid.uuid4().hex)
def billing():
    for invoice in fates:
        try:
            print(f"{invoice}: {pay(invoice, 4200, next_note(None))}")
        except ConnectionError as error:
            print(f"{invoice}: no reply; on a second try, {pay(invoice, 4200, next_note(error))}")


if __name__ == "__main__":
    threading.Thread(target=provider.serve_forever, daemon=True).start()
    endpoint = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or None
    obs.configure("payouts", file=folder / "traces.jsonl", endpoint=endpoint)
    billing()
    send("INV-3", 4200, key="somebody else's")

    # In production this is a process of its own: otel-agent-obs recheck STORE --app MODULE --watch
    print("\nLater:")
    for _ in range(4):
        time.sleep(0.5)
        for verdict in obs.recheck(store):
            print(f"  {verdict.status}: {verdict}")

    print(f"\nPayouts for INV-2: {len(provider.payouts('INV-2'))}")
    print(f"Calls left for a person: {len(store.unsettled())}")
    print(f"  otel-agent-obs show {folder / 'traces.jsonl'}")
    print(f"  otel-agent-obs approvals {folder / 'agent.db'}")
