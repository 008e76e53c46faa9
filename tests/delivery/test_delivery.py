"""No payload, bad span or outage costs more than it must, over HTTP and gRPC."""

import json

import pytest

from tests.support import hosts
from tests.support.hosts import names
from tests.support.receivers import FOUR_MIB, GrpcReceiver, HttpReceiver, attributes


@pytest.fixture(params=[HttpReceiver, GrpcReceiver], ids=["http", "grpc"])
def kind(request):
    return request.param


@pytest.fixture
def receiver(kind):
    with kind() as receiver:
        yield receiver


def test_a_huge_argument_and_a_batch_of_large_spans_all_arrive(receiver, tmp_path):
    code = """
        obs.configure('s', detail='transparent')
        echo('head ' + 'x' * 50_000_000)
        for number in range(512):
            echo('я' * 5000)
        assert obs.flush(50)
    """
    host = hosts.run(tmp_path, code, receiver.env)
    huge, *large = map(attributes, receiver.spans)
    assert "gen_ai.tool.call.arguments" in huge["agent_obs.cut"]
    assert "head xxx" in huge["gen_ai.tool.call.arguments"]
    assert [json.loads(span["gen_ai.tool.call.arguments"]) for span in large] == [
        {"value": "я" * 5000}
    ] * 512
    assert max(map(len, receiver.requests)) < FOUR_MIB
    assert receiver.attempts == len(receiver.requests)
    assert host.log == []


def test_a_span_too_large_for_any_request_is_cut_to_fit(receiver, tmp_path):
    code = """
        from opentelemetry import trace

        obs.configure('s', detail='transparent')
        with trace.get_tracer('other').start_span('chatty') as span:
            for number in range(5000):
                span.add_event('chunk ' * 160)
        assert obs.flush(50)
    """
    hosts.run(tmp_path, code, receiver.env | {"OTEL_SPAN_EVENT_COUNT_LIMIT": "5000"})
    [span] = receiver.spans
    assert 0 < len(span.events) < 5000
    assert attributes(span)["agent_obs.cut"] == ["events"]


def test_a_smaller_cap_is_met_by_splitting(tmp_path):
    code = "obs.configure('s'); spans('a', 500); assert obs.flush(30)"
    with HttpReceiver(max_bytes=20_000) as receiver:
        host = hosts.run(tmp_path, code, receiver.env)
    assert sorted(receiver.names) == sorted(names("a", 500))
    assert host.log == []


def test_half_a_surrogate_pair_anywhere_loses_no_span(receiver, tmp_path):
    code = r"""
        from opentelemetry import trace

        obs.configure('s', detail='transparent')
        half = 'a\ud83db'
        echo({half: half})
        try:
            with obs.tool('raises'):
                raise ValueError(half)
        except ValueError:
            pass
        with trace.get_tracer('other').start_span(half, attributes={half: [half]}) as span:
            span.add_event(half, {half: half})
            span.set_status(trace.StatusCode.ERROR, half)
        assert obs.flush(20)
    """
    host = hosts.run(tmp_path, code, receiver.env)
    assert len(receiver.spans) == 3
    assert host.log == []


def test_a_span_that_cannot_be_encoded_does_not_cost_its_batch(receiver, tmp_path):
    code = """
        from opentelemetry import trace

        obs.configure('s')
        spans('a', 20)
        trace.get_tracer('other').start_span('before time began', start_time=-1).end()
        spans('b', 20)
        print(obs.flush(20), obs.flush(20))
    """
    host = hosts.run(tmp_path, code, receiver.env)
    assert sorted(receiver.names) == sorted(names("a", 20) + names("b", 20))
    assert host.printed == "False True"
    [warning] = host.log
    assert "1 because they were refused or could not be encoded" in warning


def test_spans_that_the_receiver_refuses_do_not_cost_their_batch(kind, tmp_path):
    code = """
        obs.configure('s')
        for part in 'abc':
            spans('poison', 1)
            spans(part, 30)
        spans('poison', 2)
        print(obs.flush(20))
    """
    with kind(rejects=b"poison") as receiver:
        host = hosts.run(tmp_path, code, receiver.env | {"OTEL_BSP_SCHEDULE_DELAY": "60000"})
    assert sorted(receiver.names) == sorted(names("a", 30) + names("b", 30) + names("c", 30))
    assert host.printed == "False"
    [warning] = host.log
    assert "(5 in all)" in warning


@pytest.mark.parametrize("fault", ["refuse", "stall", "unavailable"])
def test_export_resumes_with_nothing_lost_when_the_collector_comes_back(receiver, fault, tmp_path):
    code = """
        obs.configure('s')
        spans('before', 5)
        pause(obs.flush(30))
        spans('during', 40)
        pause(obs.flush(0.7))
        spans('after', 5)
        print(obs.flush(30))
    """
    # Short enough that the exporter's own retries give up during the outage.
    timeout = {"OTEL_EXPORTER_OTLP_TIMEOUT": "30" if fault == "stall" else "0.7"}
    with hosts.start(tmp_path, code, receiver.env | timeout) as host:
        assert host.paused() == "True"
        getattr(receiver, fault)()
        host.resume()
        assert host.paused() == "False"
        receiver.recover()
        host.resume()
        assert host.finish().printed == "True"
    expected = names("before", 5) + names("during", 40) + names("after", 5)
    assert sorted(receiver.names) == sorted(expected)
    [warning] = host.log
    assert warning.count(receiver.endpoint) == 1
    assert "40 spans will be sent when it answers" in warning


@pytest.mark.parametrize(
    ("variable", "value", "batches"),
    [("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "4", 2), ("OTEL_BSP_SCHEDULE_DELAY", "200", 1)],
)
def test_a_full_batch_or_the_delay_sends_without_a_flush(variable, value, batches, tmp_path):
    with HttpReceiver() as receiver:
        env = receiver.env | {"OTEL_BSP_SCHEDULE_DELAY": "600000", variable: value}
        with hosts.start(tmp_path, "obs.configure('s'); spans('a', 8); pause()", env):
            receiver.wait_for(spans=8)
    assert len(receiver.requests) >= batches


def test_a_bad_batch_setting_is_named_and_ignored(tmp_path):
    with HttpReceiver() as receiver:
        env = receiver.env | {"OTEL_BSP_SCHEDULE_DELAY": "soon"}
        host = hosts.run(tmp_path, "obs.configure('s'); echo(1)", env)
    assert len(receiver.spans) == 1
    [warning] = host.log
    assert "OTEL_BSP_SCHEDULE_DELAY must be a whole number" in warning


def test_the_hosts_own_exporter_still_logs(tmp_path):
    code = """
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

        obs.configure('s')
        echo(1)
        obs.flush(20)
        OTLPSpanExporter(os.environ['OTEL_EXPORTER_OTLP_ENDPOINT'] + '/wrong').export([])
    """
    with HttpReceiver() as receiver:
        [line] = hosts.run(tmp_path, code, receiver.env).log
    assert line.startswith("ERROR opentelemetry.exporter")
