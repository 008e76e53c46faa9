"""One run with findings, mismatches, a read-only tool, later verdicts and a false claim."""

import time

import otel_agent_obs as obs

REPLY = "Your plan has been changed. I have refunded your order."


def make_whole_agent(folder):
    """One of its two payouts lands and is read again. The other is still awaited."""
    store = obs.Store(folder / "store.db")
    account, other, payouts = {"plan": "free", "seats": 1}, {"seats": 1}, {}

    def check(expect, **options):
        return obs.check("account", read=lambda: account, expect=expect, **options)

    @obs.tool
    @check(obs.has("plan"))
    def change_plan(plan):
        account["plan"] = "basic"

    @obs.tool
    @check(obs.has("seats"), unchanged=lambda: other)
    def set_seats(seats):
        account["seats"] = other["seats"] = seats

    @obs.tool
    @check(obs.reflects())
    def flag(note):
        account["flagged"] = True

    @obs.tool
    @check(obs.has(refunded=True), declined=lambda reply: reply.startswith("Error"))
    def refund():
        return "Error: too late"

    @obs.tool
    @obs.check("payout", read=lambda id: payouts.get(id), expect="paid", within=3600, store=store)
    def pay(id):
        return "accepted"

    with obs.agent("support", conversation_id="c-2"):
        with obs.tool("get_account", read_only=True):
            pass
        change_plan("pro"), set_seats(5), flag("late"), refund(), pay("P-1"), pay("P-2")
        obs.check_reply(REPLY, actions=["change_plan", "refund"])

    payouts["P-1"] = "paid"
    deadline = time.monotonic() + 60
    while not obs.recheck(store):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    store.close()
