"""The sender with its real pauses, on a simulated clock, against destinations that misbehave."""

import contextvars
import random
from types import SimpleNamespace

import pytest

from otel_agent_obs._delivery import sender
from otel_agent_obs._delivery.outages import OutageLog
from otel_agent_obs._delivery.span_queue import Schedule, SpanQueue
from otel_agent_obs._delivery.transport import ACCEPTED, AnswerKind, ExportAnswer, Transport

ROUND_TRIP = 0.005
AFTERWARDS = 120  # seconds for which the sender goes on after the last span
KINDS = pytest.mark.parametrize(
    "kind", [AnswerKind.UNAVAILABLE, AnswerKind.REFUSED, AnswerKind.FAILED]
)


class Simulation(Transport):
    """It is the clock, the host and the destination. A span is the time at which it ended."""

    def __init__(self, accepts, kind, spans):
        self.now, self.requests, self.delays = 0.0, 0, {}
        self._accepts, self._kind = accepts, kind
        self._to_come, self._end = sorted(spans, reverse=True), max(spans) + AFTERWARDS
        self.outages = OutageLog("the simulation")
        self.queue = SpanQueue(2**26, self.outages)
        self.queue.work = SimpleNamespace(wait=self._sleep, wake=lambda: None)

    def send(self, spans):
        self.requests += 1
        self._advance(self.now + ROUND_TRIP)
        if not self._accepts(self, spans):
            return ExportAnswer(self._kind)
        assert self.delays.keys().isdisjoint(spans)
        self.delays |= {span: self.now - span for span in spans}
        return ACCEPTED

    def _sleep(self, seconds):
        due = self._end if seconds is None else self.now + seconds + 1e-9
        self._advance(min([due, *self._to_come[-1:]]))

    def _advance(self, until):
        self.now = until
        self.queue.stopped = until >= self._end
        while self._to_come and self._to_come[-1] <= until:
            self.queue.add(SimpleNamespace(size=1, is_alarm=False))
            (entry,) = self.queue.take_raw()
            self.queue.offer([(entry, (self._to_come.pop(), 1))], entry.number)


@pytest.fixture
def simulate(monkeypatch):
    def run(accepts, kind, *, every, seconds=120, seed=0):
        spans = [number * every for number in range(int(seconds / every))]
        simulation = Simulation(accepts, kind, spans)
        monkeypatch.setattr(sender, "time", SimpleNamespace(monotonic=lambda: simulation.now))
        monkeypatch.setattr(sender, "_jitter", random.Random(seed))
        sending = sender.Sender(simulation.queue, simulation, Schedule(), simulation.outages)
        contextvars.Context().run(sending.run)
        simulation.missing = set(spans) - simulation.delays.keys()
        return simulation

    return run


def one_request_in(seconds):
    """As nginx limits a rate: with a 503 that says nothing of when to come back."""
    last = -seconds

    def accepts(simulation, spans):
        nonlocal last
        if is_free := simulation.now - last >= seconds:
            last = simulation.now
        return is_free

    return accepts


@KINDS
@pytest.mark.parametrize("every", [0.2, 1.1])
def test_a_rate_limit_that_is_not_named_as_one_loses_nothing(simulate, kind, every):
    run = simulate(one_request_in(2), kind, every=every)
    assert not run.missing
    assert max(run.delays.values()) < 60


@KINDS
@pytest.mark.parametrize("backends", [2, 3])
def test_a_balancer_that_comes_back_with_one_live_backend_loses_nothing(simulate, kind, backends):
    run = simulate(lambda run, _: run.now > 4 and run.requests % backends == 0, kind, every=0.1)
    assert not run.missing


@KINDS
def test_bad_spans_are_given_up_and_the_rest_arrive_within_seconds(simulate, kind):
    bad = {number * 0.25 for number in range(3, 400, 10)}
    run = simulate(lambda _, spans: bad.isdisjoint(spans), kind, every=0.25)
    assert run.missing == bad
    assert run.outages.dropped == len(bad)
    assert max(run.delays.values()) < 5


@KINDS
def test_a_bad_span_does_not_use_up_all_that_a_rate_limit_allows(simulate, kind):
    has_room = one_request_in(1)
    run = simulate(lambda run, spans: has_room(run, spans) and 0.5 not in spans, kind, every=0.25)
    assert len(run.missing) < 20
