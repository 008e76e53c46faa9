"""A soak: lost replies, late and dropped effects, `kill -9`, and a caller that retries.

    python benchmarks/payouts.py [COUNT [URL]]

It fails unless each invoice is paid at most once, and the calls left unsettled after `recheck` are
just those whose effect never came. It runs twice: with idempotency keys, and with `no_blind_retry`
at a provider that drops no duplicate. With no URL it uses SQLite, and PostgreSQL too if
OTEL_AGENT_OBS_TEST_POSTGRES names a server.
"""

import json
import multiprocessing
import os
import random
import signal
import sys
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import otel_agent_obs as obs

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from gate import KINDS, row
from payout_service import Fate, PayoutService

LATE, WITHIN = 0.3, 1
processes = multiprocessing.get_context("fork")
http = build_opener(ProxyHandler({}))


def serve():
    chance = random.Random(1)
    provider = PayoutService(
        lambda _: Fate(chance.choice([0, 0, 0, LATE, LATE, None]), chance.random() < 0.25)
    )
    server = processes.Process(target=provider.serve_forever, daemon=True)
    server.start()
    provider.server_close()
    return provider.url, server


def payouts(url, invoice):
    with http.open(f"{url}/payouts/{invoice}") as reply:
        return json.load(reply)


def payer(store, url, way):
    keyed = way == "keys"
    gate = obs.Gate(
        guards=[] if keyed else [obs.no_blind_retry],
        store=store,
        identity=["invoice"],
        remember_for=3600,
        scope=lambda request: request.arguments["invoice"],
        hook_timeout=60,
    )

    @gate
    @obs.check(
        f"payout with {way}",
        read=lambda invoice: payouts(url, invoice),
        expect=obs.adds(status="paid"),
        within=WITHIN,
        store=store,
        reconcile=True,
    )
    def pay(invoice, note):
        key = obs.idempotency_key() if keyed else uuid.uuid4().hex
        body = json.dumps({"invoice": invoice, "cents": 4200}).encode()
        http.open(Request(f"{url}/payouts", body, {"Idempotency-Key": key})).close()

    return pay


def die_soon(seconds):
    threading.Timer(seconds, os.kill, [os.getpid(), signal.SIGKILL]).start()


def keep_paying(pay, invoices, done, chance):
    """Tries each until it has an answer, and is killed somewhere in one of the next few."""
    doomed = done.value + chance.randrange(1, 12)
    while done.value < len(invoices):
        if done.value == doomed:
            die_soon(chance.uniform(0, 0.02))
        with suppress(ConnectionError):
            with suppress(obs.Denied):
                pay(invoices[done.value], note=uuid.uuid4().hex)
            done.value += 1


def in_a_process(work, *args):
    """Returns whether it was killed."""
    process = processes.Process(target=work, args=args)
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def soak(store, count, way):
    url, server = serve()
    pay, chance = payer(store, url, way), random.Random(2)
    invoices, done = [f"{way}-{n}" for n in range(count)], processes.RawValue("i", 0)
    kills = 0
    while done.value < count:
        kills += in_a_process(keep_paying, pay, invoices, done, random.Random(chance.random()))
    time.sleep(LATE)  # On a busy machine, a payout may have been sent close to its deadline.
    for _ in range(count // 50):
        kills += in_a_process(lambda: (die_soon(random.uniform(0, 0.1)), obs.recheck(store)))
    end = time.monotonic() + (6 if count >= 50 else WITHIN - LATE)  # A dead worker has 5 s.
    while time.monotonic() < end:
        obs.recheck(store)
        time.sleep(0.2)
    obs.recheck(store)

    books = {invoice: payouts(url, invoice) for invoice in invoices}
    server.kill()
    unpaid = {name for name, made in books.items() if all(p["status"] != "paid" for p in made)}
    unsettled = {call.scope for call in store.unsettled()} & books.keys()
    twice = sum(len(made) > 1 for made in books.values())
    assert not twice
    assert unsettled == unpaid, f"these differ: {sorted(unsettled ^ unpaid)}"
    return count, kills, count - len(unpaid), twice, len(unpaid), len(unsettled)


def report(name, url, count):
    store = obs.Store(url)
    for way in ("keys", "no_blind_retry"):
        row(name, way, *(f"{figure:,}" for figure in soak(store, count, way)))
    store.close()


def main(count="1000", url=None):
    row("Store", "With", "Invoices", "Kills", "Paid", "Paid twice", "Never paid", "Unsettled")
    row("---", "---", *["---:"] * 6)
    if url:
        return report("given", url, int(count))
    for name, database in KINDS.items():
        with database() as (url, connection):
            if name == "SQLite":  # A connection must not be open across a fork.
                connection.close()
            report(name, url, int(count))
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
