"""A subscriber that is slow, dead or raising costs only itself."""

import gc
import subprocess
import sys
import threading
import tracemalloc

import pytest
from opentelemetry import trace

import otel_agent_obs as obs
from otel_agent_obs import live
from tests.support import internals
from tests.support.streams import PATIENCE, attached, until, watching


def count_to(last, first=1):
    with obs.agent("a", conversation_id="c1"):
        for number in range(first, last + 1):
            obs.progress("Counting", done=number)
    return last


class Stuck:
    """An observer that takes one event, and no more until it is released."""

    def __init__(self):
        self.events = []
        self.release = threading.Event()

    def __call__(self, event):
        self.events.append(event)
        self.release.wait(PATIENCE)


def test_a_slow_observer_loses_the_oldest_events_and_is_told_so():
    stream, stuck = attached(queue_size=3), Stuck()
    subscription = stream.subscribe(stuck, conversation_id="c1")
    count_to(1)
    until(lambda: stuck.events)
    count_to(10, first=2)
    until(lambda: subscription.dropped == 6)
    stuck.release.set()
    assert subscription.close(PATIENCE)
    assert [(e.sequence, e.type, e.data.get("done") or e.data["missed"]) for e in stuck.events] == [
        (1, "progress", 1),
        (7, "gap", 6),
        (8, "progress", 8),
        (9, "progress", 9),
        (10, "progress", 10),
    ]


def test_events_that_the_stream_itself_cannot_keep_up_with_are_a_gap_too(monkeypatch):
    internals.override(monkeypatch, waiting_live_events=2)
    with watching(attached(queue_size=10_000)) as events:
        count_to(3000)
    missed = [event.data["missed"] for event in events if event.type == "gap"]
    assert missed
    assert sum(missed) + len(events) - len(missed) == 3000 == events[-1].sequence
    numbers = [event.sequence for event in events]
    assert numbers == sorted(set(numbers))


def test_a_dead_observer_holds_up_neither_the_agent_nor_others_nor_a_flush(stream):
    stuck = Stuck()
    subscription = stream.subscribe(stuck, conversation_id="c1")
    with watching(stream) as events:
        assert count_to(50) == 50
    assert [event.data["done"] for event in events] == list(range(1, 51))
    assert obs.flush(PATIENCE)
    assert not subscription.close(0.05)
    assert len(stuck.events) == 1
    stuck.release.set()


@pytest.mark.parametrize("error", [ValueError, SystemExit])
def test_a_raising_observer_is_counted_and_logged_once(stream, caplog, error):
    def observer(event):
        raise error

    with stream.subscribe(observer, conversation_id="c1") as subscription:
        assert count_to(3) == 3
    assert subscription.errors == 3
    assert [record.levelname for record in caplog.records] == ["WARNING"]


def test_projection_and_observers_stay_off_the_agents_thread(stream, monkeypatch):
    projecting, observing = set(), set()

    def observer(event):
        observing.add(threading.get_ident())

    internals.before_each(monkeypatch, "project", lambda *_: projecting.add(threading.get_ident()))
    with stream.subscribe(observer, conversation_id="c1", view="transparent"):
        count_to(1)
    assert len({threading.get_ident(), *projecting, *observing}) == 3


def test_an_observers_own_spans_are_not_streamed_back_to_it(stream):
    events = []

    def observer(event):
        events.append(event)
        trace.get_tracer("http").start_span("POST").end()

    with stream.subscribe(observer, conversation_id=live.ALL, view="summary"):
        count_to(1)
        until(lambda: len(events) >= 3)
    assert [event.type for event in events] == ["span.started", "progress", "span.ended"]


def test_an_observer_may_unsubscribe_itself(stream):
    events = []

    def once(event):
        subscription.close()
        events.append(event)

    subscription = stream.subscribe(once, conversation_id="c1")
    count_to(5)
    assert subscription.close(PATIENCE)
    assert len(events) == 1


def test_with_no_subscriber_nothing_is_followed_or_captured(stream):
    before = internals.content_readers()
    with watching(stream):
        assert internals.progress_listeners()
        assert internals.content_readers() > before
    assert not internals.progress_listeners()
    assert internals.content_readers() == before


def test_memory_does_not_grow_with_runs_or_with_subscribers_that_have_left():
    stream, stuck = attached(queue_size=10), Stuck()
    stream.subscribe(stuck, conversation_id="c1", view="transparent")

    def held_after(rounds):
        for number in range(rounds):
            with watching(stream, "summary", f"other {number}"):
                count_to(3)
        gc.collect()
        ours = tracemalloc.Filter(True, "*/otel_agent_obs/*")
        return sum(t.size for t in tracemalloc.take_snapshot().filter_traces([ours]).traces)

    tracemalloc.start()
    try:
        first, second = held_after(50), held_after(500)
    finally:
        tracemalloc.stop()
        stuck.release.set()
    assert second - first < 20_000


def test_after_shutdown_nobody_gets_events(stream):
    events = []
    stream.subscribe(events.append, conversation_id="c1")
    count_to(2)
    until(lambda: len(events) == 2)
    stream.shutdown()
    with watching(stream) as afterwards:
        count_to(2)
    assert (len(events), afterwards) == (2, [])


SCRIPT = """
import os, threading
from opentelemetry import trace
import otel_agent_obs as obs
from otel_agent_obs import live

os.environ["OTEL_TRACES_EXPORTER"] = "none"
obs.configure()
stream = live.EventStream()
trace.get_tracer_provider().add_span_processor(stream)
stream.subscribe(lambda event: threading.Event().wait(), conversation_id=live.ALL)
said = threading.Event()

def say(event):
    print(event.data["message"], flush=True)
    said.set()

@obs.agent
def run(message):
    said.clear()
    obs.progress(message)
    assert said.wait(20)

stream.subscribe(say, conversation_id=live.ALL)
run("parent")
if os.fork():
    os.wait()
else:
    run("child")
"""


def test_a_forked_child_is_observed_and_a_dead_observer_does_not_hold_up_exit():
    command = [sys.executable, "-W", "ignore", "-c", SCRIPT]
    done = subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE)
    assert (done.stdout, done.stderr, done.returncode) == ("parent\nchild\n", "", 0)


async def coroutine(event): ...


@pytest.mark.parametrize(
    ("misuse", "advice"),
    [
        (lambda s: s.subscribe(print, conversation_id=None), "live.ALL"),
        (lambda s: s.subscribe(print, conversation_id=""), "not empty"),
        (lambda s: s.subscribe(print, conversation_id="c1", view="full"), "'transparent'"),
        (lambda s: s.subscribe(coroutine, conversation_id="c1"), "plain function"),
        (lambda s: s.app(True), "function of the ASGI scope"),
        (lambda s: s.app(heartbeat=0), "above 0"),
        (lambda s: live.EventStream(queue_size=0), "above 0"),
        (lambda s: live.EventStream(display={"card": "blur"}), "mask"),
    ],
)
def test_misuse_raises_at_once(stream, misuse, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        misuse(stream)
