"""`OTEL_*` variables mean what the specification says, and a foreign provider is no obstacle."""

import json
import random
import sys
import tempfile

import pytest
from opentelemetry import trace

import otel_agent_obs as obs
from tests.support.receivers import GrpcReceiver, HttpReceiver
from tests.support.recording import Recording

echo = obs.tool("echo")(lambda text: text)


@pytest.fixture
def setenv(monkeypatch):
    return lambda **variables: [monkeypatch.setenv(*pair) for pair in variables.items()]


def deliver(**options):
    obs.configure("s", **options)
    echo("x")
    assert obs.flush(30)


def test_values_may_be_in_any_letter_case(collector, setenv, caplog):
    setenv(
        OTEL_EXPORTER_OTLP_PROTOCOL=collector.protocol.upper(),
        OTEL_EXPORTER_OTLP_TRACES_COMPRESSION=" GZip",
        OTEL_EXPORTER_OTLP_TRACES_HEADERS="X-Team=Blue%20Two",
        OTEL_EXPORTER_OTLP_HEADERS="x-other=1",
        OTEL_EXPORTER_OTLP_TIMEOUT="",
        OTEL_TRACES_EXPORTER="OTLP",
    )
    deliver()
    [headers] = collector.headers
    assert (headers["x-team"], "x-other" in headers) == ("Blue Two", False)
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("variable", "said"),
    [
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "must be one of gzip, deflate, none"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "must be a number"),
        ("OTEL_ATTRIBUTE_COUNT_LIMIT", "must be a whole number"),
    ],
)
def test_a_value_that_makes_no_sense_is_named_and_ignored(
    collector, variable, said, setenv, caplog
):
    setenv(**{variable: f"some {collector.protocol}"})
    deliver()
    [warning] = caplog.messages
    assert f"{variable} {said}" in warning


def test_an_unknown_exporter_in_a_list_is_named(collector, setenv, caplog):
    setenv(OTEL_TRACES_EXPORTER="zipkin, otlp")
    deliver()
    assert len(collector.spans) == 1
    [warning] = caplog.messages
    assert "names zipkin" in warning


@pytest.mark.parametrize("timeout", ["0.2", "1000"])
def test_a_stalled_request_is_given_up_after_seconds_or_milliseconds(collector, timeout, setenv):
    setenv(OTEL_EXPORTER_OTLP_TIMEOUT=timeout)
    collector.stall()
    obs.configure("s")
    echo("x")
    collector.wait_for(attempts=2, timeout=9)
    collector.recover()


def test_with_the_sdk_disabled_nothing_raises_or_is_opened(setenv, tmp_path):
    setenv(
        OTEL_SDK_DISABLED="TRUE",
        OTEL_TRACES_EXPORTER="zipkin",
        OTEL_EXPORTER_OTLP_PROTOCOL="http/json",
        OTEL_AGENT_OBS_DETAIL="everything",
        OTEL_SPAN_LINK_COUNT_LIMIT="-1",
    )
    deliver()
    deliver(endpoint="nonsense", file=tmp_path / "t.jsonl")
    assert obs.shutdown()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("scheme", ["unix://", *["unix-abstract:"] * (sys.platform == "linux")])
def test_grpc_reaches_a_unix_socket(setenv, scheme):
    receiver = GrpcReceiver()
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        receiver.unix = f"{scheme}{folder}/otlp"
        with receiver:
            setenv(OTEL_EXPORTER_OTLP_PROTOCOL="grpc", OTEL_EXPORTER_OTLP_ENDPOINT=receiver.unix)
            deliver()
    assert receiver.names == ["execute_tool echo"]


def test_http_goes_through_the_proxy_in_the_environment(setenv):
    with HttpReceiver() as direct, HttpReceiver(path=direct.endpoint + direct.path) as proxy:
        setenv(http_proxy=proxy.endpoint, no_proxy="", NO_PROXY="")
        deliver(endpoint=direct.endpoint)
    assert (len(proxy.spans), direct.attempts) == (1, 0)


def test_the_length_limit_holds_for_content_and_leaves_it_valid(setenv):
    setenv(OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT="200")
    recording = Recording(detail="transparent")
    echo({"rows": ["row " * 20] * 50})
    with pytest.raises(ValueError, match="long"), obs.tool("fails"):
        raise ValueError("long " * 100)
    attributes = recording.one("echo").attributes
    assert json.loads(attributes["gen_ai.tool.call.result"])["rows"]
    assert "gen_ai.tool.call.result" in attributes["agent_obs.cut"]
    everything = [*attributes.values(), *recording.one("fails").events[0].attributes.values()]
    assert 150 < max(len(value) for value in everything if isinstance(value, str)) <= 200


class Nowhere:
    def on_end(self, span):
        pass

    def force_flush(self, timeout_millis):
        return True

    def shutdown(self):
        pass


def test_the_count_limits_hold_and_the_verdict_stays(collector, setenv):
    setenv(OTEL_ATTRIBUTE_COUNT_LIMIT="6", OTEL_SPAN_EVENT_COUNT_LIMIT="0")
    obs.configure("s", detail="transparent")
    with pytest.raises(KeyError), obs.agent("support"):
        obs.tool("t")(lambda: {}[obs.observe("c", read=lambda: 1, expect=2).status])()
    assert obs.flush(30)
    check, tool, _ = collector.spans
    assert [len(span.attributes) for span in collector.spans] == [6, 6, 6]
    for span in check, tool:
        assert "agent_obs.verdict" in [pair.key for pair in span.attributes]
        assert span.dropped_attributes_count > 0
    assert (len(tool.events), tool.dropped_events_count) == (0, 1)


def test_beside_a_foreign_provider_our_spans_reach_their_destination(caplog):
    class Vendor(trace.TracerProvider):
        def get_tracer(self, *args, **kwargs):
            return trace.NoOpTracer()

    trace.set_tracer_provider(vendor := Vendor())
    Recording()
    recording = Recording()
    request = trace.NonRecordingSpan(trace.SpanContext(7, 8, False, trace.TraceFlags(1)))
    with trace.use_span(request), obs.tool("t"):
        obs.observe("c", read=lambda: 1, expect=2)
    tool = recording.one("execute_tool")
    assert (tool.context.trace_id, tool.parent.span_id) == (7, 8)
    assert tool.attributes["agent_obs.verdict"] == "not_observed"
    assert trace.get_tracer_provider() is vendor
    [warning] = caplog.messages
    assert "is a Vendor" in warning


def test_ids_do_not_repeat_when_the_host_seeds_random(summary):
    state = random.getstate()
    for _ in range(2):
        random.setstate(state)
        echo("x")
    first, second = summary.spans
    assert first.context.trace_id != second.context.trace_id
