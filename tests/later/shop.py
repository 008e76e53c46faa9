"""A program with a late payout, for tests to run, kill and recheck: `shop.py INVOICE...`.

SHOP_STORE names its store, and SHOP_BANK a folder that has a file for each invoice that is paid.
"""

import functools
import os
import signal
import sys
from pathlib import Path

import otel_agent_obs as obs

store, bank = obs.Store(os.environ["SHOP_STORE"]), Path(os.environ["SHOP_BANK"])


def reach(place, invoice):
    if invoice.endswith(place):
        (bank / invoice).touch()
        os.kill(os.getpid(), signal.SIGKILL)


def paid(reconcile):
    def read(invoice):
        return (bank / invoice).exists()

    return obs.check("paid", read=read, expect=True, within=3600, store=store, reconcile=reconcile)


@paid(reconcile=True)
def send(invoice):
    reach("dies in the action", invoice)
    if invoice.startswith("at once"):
        (bank / invoice).touch()


@paid(reconcile=False)
def send_once(invoice):
    reach("dies in the action", invoice)


def then_may_die(checked):
    @functools.wraps(checked)
    def call(invoice):
        checked(invoice)
        reach("dies after the check", invoice)

    return call


gate = obs.Gate(guards=[obs.no_blind_retry], store=store)
pay, pay_once = (obs.tool("pay")(gate(then_may_die(each))) for each in (send, send_once))


if spans := os.environ.get("SHOP_SPANS"):
    obs.configure("shop", file=spans, endpoint=os.environ["SHOP_COLLECTOR"])

if __name__ == "__main__":
    with obs.agent("billing"):
        for invoice in sys.argv[1:]:
            (pay_once if invoice.startswith("no reconcile") else pay)(invoice)
