import pytest

import otel_agent_obs as obs
from tests.support.stores import sql


class Payouts:
    """A checked `pay`, whose effect comes when a test says so, and a clock to move."""

    def __init__(self, store, url):
        self.store, self.url = store, url
        self.status, self.reads = {}, []

    def read(self, invoice):
        self.reads.append(invoice)
        return self.status.get(invoice, "pending")

    def check(self, name="paid", **options):
        usual = {"read": self.read, "expect": "paid", "within": 3600, "store": self.store}
        return obs.check(name, **usual | options)

    def gate(self, **options):
        usual = {"guards": [obs.no_blind_retry], "store": self.store, "otherwise": str}
        return obs.Gate(**usual | options)

    def rows(self):
        return len(sql(self.url, "SELECT id FROM agent_obs_awaited"))

    def pass_time(self, seconds):
        times = ("started_at", "due_at", "deadline_at")
        shifted = ", ".join(f"{name} = {name} - {seconds}" for name in times)
        sql(self.url, f"UPDATE agent_obs_awaited SET {shifted}")
        sql(self.url, f"UPDATE agent_obs_calls SET updated_at = updated_at - {seconds}")

    def after(self, seconds):
        """The reasons of the verdicts that become final."""
        self.pass_time(seconds)
        return [verdict.reason for verdict in obs.recheck(self.store)]


@pytest.fixture
def payouts(store, url):
    return Payouts(store, url)
