"""The queue's bound, with a limit far below the one that `configure` sets."""

import logging
import threading
import weakref

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otel_agent_obs as obs
from otel_agent_obs._delivery.delivery import Delivery
from otel_agent_obs._delivery.span_queue import Urgency
from tests.support import internals
from tests.support.receivers import HttpReceiver, attributes

LIMIT = 400_000
tracer = TracerProvider().get_tracer("test")


class Pending:
    """Holds content, of which the projection keeps the first 10,000 characters."""

    is_alarm = False

    def __init__(self, content=""):
        self.content = content
        self.size = 1200 + len(content)

    def shed(self):
        self.__init__()

    def shrink(self):
        self.__init__(self.content[:10_000])

    def project(self):
        with tracer.start_span("call", attributes={"content": self.content[:10_000]}) as span:
            return span


@pytest.fixture
def receiver():
    with HttpReceiver() as receiver:
        yield receiver


@pytest.fixture
def delivery(receiver):
    exporter = OTLPSpanExporter(receiver.endpoint + receiver.path, timeout=60)
    delivery = Delivery(exporter, "the receiver", LIMIT)
    yield delivery
    delivery.shutdown(0)


def contents(receiver):
    return [attributes(span)["content"] for span in receiver.spans]


def test_a_full_queue_sheds_content_then_drops_and_counts(receiver, delivery, caplog):
    receiver.stall()
    for _ in range(1000):
        delivery.submit(Pending("x" * 10_000))
    receiver.recover()

    assert not delivery.flush(30)
    whole = sum(map(bool, contents(receiver)))
    assert 20 < whole < 30
    assert len(receiver.spans) - whole > 50
    assert len(receiver.raw) < LIMIT
    [warning] = caplog.messages
    assert f"{1000 - len(receiver.spans)} because the queue was full" in warning

    delivery.submit(Pending("room again"))
    assert delivery.flush(30)
    assert contents(receiver)[-1] == "room again"


def test_later_drops_wait_for_the_next_warning(delivery, receiver, caplog):
    for _ in range(3):
        receiver.stall()
        for _ in range(1000):
            delivery.submit(Pending())
        receiver.recover()
        delivery.flush(30)
    assert len(caplog.messages) == 1
    delivery.shutdown(30)
    assert f"({3000 - len(receiver.spans)} in all)" in caplog.messages[1]


def test_a_pending_larger_than_the_queue_keeps_its_head(receiver, delivery):
    delivery.submit(Pending("x" * 2 * LIMIT))
    assert delivery.flush(30)
    assert contents(receiver) == ["x" * 10_000]


def test_raw_content_is_let_go_while_the_collector_stalls(receiver, delivery):
    receiver.stall()
    delivery.submit(Pending())
    receiver.wait_for(attempts=1)
    pending, freed = Pending("x" * 100_000), threading.Event()
    weakref.finalize(pending, freed.set)
    delivery.submit(pending)
    del pending
    assert freed.wait(30)


def test_an_outage_is_logged_once_without_a_flush(receiver, delivery, caplog, monkeypatch):
    internals.override(monkeypatch, outage_patience=0)
    logged = threading.Event()
    caplog.handler.addFilter(lambda record: logged.set() or True)
    caplog.set_level(logging.INFO, "otel_agent_obs")
    receiver.stall()
    delivery.submit(Pending())
    assert logged.wait(30)
    assert not delivery.flush(0.1)
    receiver.recover()
    assert delivery.flush(30)
    assert [record.levelname for record in caplog.records] == ["WARNING", "INFO"]
    assert caplog.messages[1] == "Spans are reaching the receiver again."


def test_a_flush_waits_for_a_span_that_the_packer_is_just_taking(receiver, delivery):
    taking, go_on = threading.Event(), threading.Event()

    class Slow(Pending):
        def __getattribute__(self, name):
            if name == "is_alarm":
                taking.set()
                go_on.wait(30)
            return super().__getattribute__(name)

    delivery.submit(Slow(), Urgency.NOW)
    assert taking.wait(30)
    threading.Timer(0.1, go_on.set).start()

    assert delivery.flush(30)
    assert len(receiver.names) == 1


def test_threads_that_submit_and_flush_at_once_lose_nothing(receiver, delivery):
    flushes = []

    def work():
        for _ in range(10):
            for _ in range(20):
                delivery.submit(Pending())
            flushes.append(delivery.flush(30))

    threads = [threading.Thread(target=work) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert flushes == [True] * 80
    assert len({span.span_id for span in receiver.spans}) == len(receiver.spans) == 1600


def alarms():
    """Makes four spans that must outlive the rest."""
    obs.observe("c", read=lambda: 1, expect=2)
    with obs.tool("fails") as call:
        call.fail("tool_error")
    denied = obs.tool("denied")(obs.Gate(guards=[lambda call: obs.Deny("no")])(lambda: None))
    with pytest.raises(obs.Denied):
        denied()


def test_alarms_find_room_while_a_queue_full_of_ordinary_spans_is_being_sent(monkeypatch):
    class Slow(InMemorySpanExporter):
        def export(self, spans):
            sending.set()
            go_on.wait(30)
            return super().export(spans)

    monkeypatch.setattr(Delivery.__init__, "__defaults__", (100_000,))
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "600000")
    sending, go_on, exporter = threading.Event(), threading.Event(), Slow()
    obs.configure("s", exporter=exporter)
    with obs.agent("a"):
        for _ in range(100):
            obs.observe("c", read=lambda: 1, expect=1)
        obs.flush(0)
        assert sending.wait(30)
        for _ in range(8):
            obs.observe("c", read=lambda: 1, expect=2)
        go_on.set()
    obs.shutdown(30)

    assert [span.name for span in exporter.get_finished_spans()].count("✗ not_observed c") == 8


@pytest.mark.parametrize("through", ["endpoint", "exporter"])
def test_alarms_push_ordinary_spans_out_of_a_full_queue(through, receiver, caplog, monkeypatch):
    class Flaky(InMemorySpanExporter):
        def export(self, spans):
            return super().export(spans) if up.is_set() else SpanExportResult.FAILURE

    monkeypatch.setattr(Delivery.__init__, "__defaults__", (60_000,))
    up, exporter = threading.Event(), Flaky()
    receiver.unavailable()
    obs.configure("s", **{through: {"endpoint": receiver.endpoint, "exporter": exporter}[through]})
    for _ in range(4):
        for _ in range(100):
            obs.observe("c", read=lambda: 1, expect=1)
        alarms()
    receiver.recover()
    up.set()
    obs.shutdown(60)

    arrived = receiver.names + [span.name for span in exporter.get_finished_spans()]
    ordinary = arrived.count("✓ observed c")
    assert len(arrived) - ordinary == 4 * 4
    assert f"({400 - ordinary} in all)" in caplog.messages[-1]
