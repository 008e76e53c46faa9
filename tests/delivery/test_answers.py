"""Each kind of answer from a collector is taken for what it is, over HTTP and gRPC."""

import time
from email.utils import formatdate

import pytest
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

import otel_agent_obs as obs
from tests.support.hosts import names
from tests.support.receivers import GrpcReceiver, HttpReceiver, Reply


@pytest.fixture(autouse=True)
def only_when_asked(monkeypatch):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "600000")


def run(prefix, count):
    """A run of `count` spans in all. Its end sends them."""
    with obs.tool(f"{prefix}{count - 1}"):
        for number in range(count - 1):
            with obs.tool(f"{prefix}{number}"):
                pass


@pytest.mark.parametrize("status", [429, 503])
def test_a_pause_that_is_asked_for_is_kept_even_by_a_flush(collector, status):
    collector.replies.append(Reply(status, retry_after=1))
    obs.configure("s")
    run("a", 10)
    while not obs.flush(0.1):
        pass
    assert collector.names == names("a", 10)
    first, second = collector.times
    assert second - first >= 1


def test_retry_after_may_be_a_date():
    with HttpReceiver() as receiver:
        receiver.replies.append(Reply(429, retry_after=formatdate(time.time() + 600, usegmt=True)))
        obs.configure("s", endpoint=receiver.endpoint)
        run("a", 1)
        receiver.wait_for(attempts=1)
        assert not obs.shutdown(1)
    assert receiver.attempts == 1


@pytest.mark.parametrize("header", ["soon", "-5", "nan", "Thu, 01 Jan 1970 00:00:00 GMT"])
def test_a_retry_after_that_makes_no_sense_leaves_the_usual_pause(header):
    with HttpReceiver() as receiver:
        receiver.replies.append(Reply(503, retry_after=header))
        obs.configure("s", endpoint=receiver.endpoint)
        run("a", 1)
        assert obs.flush(30)
    assert receiver.times[1] - receiver.times[0] >= 0.2


def test_the_backlog_of_an_outage_leaves_in_full_batches_and_in_order(collector, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "50")
    collector.unavailable()
    obs.configure("s")
    for part in range(20):
        run(f"{part}.", 10)
    collector.wait_for(attempts=2)
    collector.recover()
    assert obs.flush(30)
    assert collector.names == [name for part in range(20) for name in names(f"{part}.", 10)]
    assert len(collector.requests) == 4


@pytest.mark.parametrize(
    ("status", "code"), [(401, "UNAUTHENTICATED"), (404, "UNIMPLEMENTED"), (500, "INTERNAL")]
)
def test_another_refusal_is_named_and_waited_out_whole(collector, status, code, caplog):
    collector.replies.extend([Reply(status)] * 1000)
    obs.configure("s")
    run("a", 10)
    collector.wait_for(attempts=2)
    assert not obs.flush(0)
    collector.replies.clear()
    assert obs.flush(30)
    assert (collector.names, len(collector.requests)) == (names("a", 10), 1)
    assert collector.times[1] - collector.times[0] >= 0.8
    [warning] = caplog.messages
    assert (code if isinstance(collector, GrpcReceiver) else f"HTTP {status}") in warning


def test_a_quota_is_not_taken_for_a_size_cap(collector):
    collector.replies.append(Reply(429))
    obs.configure("s")
    run("a", 10)
    assert obs.flush(30)
    assert len(collector.requests) == 1


@pytest.mark.parametrize("kind", [HttpReceiver, GrpcReceiver])
def test_a_size_cap_is_met_by_halving(kind, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", kind.protocol)
    with kind(max_bytes=4000) as receiver:
        obs.configure("s", endpoint=receiver.endpoint)
        run("a", 100)
        assert obs.flush(30)
    assert sorted(receiver.names) == sorted(names("a", 100))


def test_a_lone_span_that_is_blamed_is_not_sent_again(collector, caplog):
    collector.rejects = b"poison"
    obs.configure("s")
    run("poison", 1)
    assert [obs.flush(30), obs.flush(30)] == [False, True]
    assert collector.attempts == 1
    [warning] = caplog.messages
    assert "HTTP 400 Bad Request" in warning or "INVALID_ARGUMENT" in warning


def test_a_partial_success_is_counted_and_logged_and_not_sent_again(collector, caplog):
    collector.replies.append(Reply(rejected=3, message="over quota\nERROR forged"))
    obs.configure("s")
    run("a", 10)
    assert [obs.flush(30), obs.flush(30)] == [False, True]
    assert collector.attempts == 1
    [warning] = caplog.messages
    assert "3 because they were rejected in a partial success" in warning
    assert warning.endswith("over quota ERROR forged.")


def test_a_remark_without_a_rejection_is_logged_once(collector, caplog):
    collector.replies.extend([Reply(message="this endpoint is moving")] * 2)
    obs.configure("s")
    for part in "ab":
        run(part, 1)
        assert obs.flush(30)
    [warning] = caplog.messages
    assert "this endpoint is moving" in warning


@pytest.mark.parametrize(
    ("kind", "body", "delivered"),
    [
        ("text/plain", b"OK", True),
        ("application/json", b"{}", True),
        ("application/json", b'{"partialSuccess": {"rejectedSpans": "1"}}', False),
        ("text/html; charset=utf-8", b"<!doctype html><title>Jaeger UI</title>", False),
    ],
)
def test_an_answer_that_is_not_protobuf(kind, body, delivered):
    with HttpReceiver() as receiver:
        receiver.replies.extend([Reply(headers={"Content-Type": kind}, body=body)] * 100)
        obs.configure("s", endpoint=receiver.endpoint)
        run("a", 1)
        receiver.wait_for(attempts=1)
        assert obs.shutdown(30 if delivered else 0.3) is delivered


@pytest.mark.parametrize(("status", "delivered"), [(307, True), (302, False)])
def test_only_a_redirect_that_keeps_the_spans_counts(status, delivered):
    with HttpReceiver() as old, HttpReceiver() as new:
        old.replies.extend([Reply(status, headers={"Location": new.endpoint + new.path})] * 100)
        obs.configure("s", endpoint=old.endpoint)
        run("a", 1)
        assert obs.shutdown(30 if delivered else 0.3) is delivered
    assert len(new.spans) == delivered


def test_an_exporter_that_fails_on_one_span_loses_only_that(caplog):
    class Picky(SpanExporter):
        def export(self, spans):
            if any(span.name == "execute_tool a3" for span in spans):
                return SpanExportResult.FAILURE
            kept.extend(span.name for span in spans)
            return SpanExportResult.SUCCESS

    kept = []
    obs.configure("s", exporter=Picky())
    run("a", 10)
    assert not obs.flush(30)
    assert set(names("a", 10)) - set(kept) == {"execute_tool a3"}
    assert len(kept) == 9
    assert "1 because they were refused" in caplog.messages[0]


def test_a_finished_run_leaves_at_once_even_beside_an_open_span(collector):
    obs.configure("s")
    with obs.activity("serve", "socket"):
        with obs.agent("support"), obs.tool("lookup"):
            pass
        collector.wait_for(spans=2)


def test_a_stream_of_runs_shares_its_requests(collector):
    obs.configure("s")
    began = time.monotonic()
    for number in range(100):
        run(f"{number}.", 1)
        time.sleep(0.002)
    collector.wait_for(spans=100)
    assert collector.attempts <= 6 + 20 * (time.monotonic() - began)


def test_after_a_throttle_runs_wait_for_their_batch(collector):
    collector.replies.append(Reply(429, retry_after=0))
    obs.configure("s")
    run("a", 1)
    collector.wait_for(spans=1)
    run("b", 1)
    time.sleep(0.3)
    assert collector.names == names("a", 1)
    assert obs.flush(30)
