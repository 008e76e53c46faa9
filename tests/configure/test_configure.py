"""`configure` beside a host's provider, called twice, and under `OTEL_*`."""

import subprocess
import sys
import threading

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import Decision, Sampler, SamplingResult

import otel_agent_obs as obs
from tests.support import internals
from tests.support.recording import Recording

echo = obs.tool("echo")(lambda text: text)


@pytest.fixture
def host():
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    yield exporter
    provider.shutdown()


def test_a_hosts_provider_is_joined_with_one_warning(host, caplog):
    provider = trace.get_tracer_provider()
    obs.configure("ours")
    obs.configure("ours")
    with obs.tool("t"):
        obs.observe("c", read=lambda: 1, expect=2)
    assert obs.flush()
    assert trace.get_tracer_provider() is provider
    assert [s.attributes["agent_obs.verdict"] for s in host.get_finished_spans()] == [
        "not_observed"
    ] * 2
    assert ["unprojected" in record.getMessage() for record in caplog.records] == [True]


def test_a_destination_is_added_beside_the_hosts_which_outlives_it(host):
    recording = Recording(detail="transparent")
    echo("CANARY")
    assert b"CANARY" in recording.wire
    assert obs.shutdown()
    echo("later")
    assert obs.flush()
    assert len(host.get_finished_spans()) == 2
    assert "CANARY" not in host.get_finished_spans()[0].to_json()


def test_a_processor_added_after_configure_sees_the_summary_even_of_an_open_span(summary):
    late = InMemorySpanExporter()
    with obs.tool("open", input="x"):
        trace.get_tracer_provider().add_span_processor(BatchSpanProcessor(late))
    exported = summary.one().attributes
    assert dict(late.get_finished_spans()[0].attributes) == dict(exported)
    assert "agent_obs.input.digest" in exported


@pytest.mark.parametrize("shared", [False, True])
def test_a_tools_own_code_may_replace_the_attributes_that_its_span_opened_with(summary, shared):
    with obs.agent("support", conversation_id="c-1"), obs.tool("dispatch") as call:
        call.span.set_attribute("gen_ai.tool.name", "refund")
        if shared:
            late = BatchSpanProcessor(InMemorySpanExporter())
            trace.get_tracer_provider().add_span_processor(late)
    attributes = summary.one("dispatch").attributes
    assert attributes["gen_ai.tool.name"] == "refund"
    assert attributes["gen_ai.conversation.id"] == "c-1"


def test_a_sampler_can_choose_by_the_tools_name(summary):
    class OnlyEcho(Sampler):
        def should_sample(self, context, trace_id, name, kind, attributes, links):
            keep = attributes.get("gen_ai.tool.name") == "echo"
            return SamplingResult(Decision.RECORD_AND_SAMPLE if keep else Decision.DROP, attributes)

        def get_description(self):
            return "OnlyEcho"

    trace.get_tracer_provider().sampler = OnlyEcho()
    with obs.tool("other"):
        pass
    echo("x")
    assert summary.names == ["execute_tool echo"]


def test_a_span_that_the_host_ends_early_leaves_nothing_behind(summary):
    with obs.tool("early") as call:
        call.span.end()
    assert summary.names == ["execute_tool early"]
    assert summary.one("early").attributes["gen_ai.tool.name"] == "early"
    assert not internals.held_content()


def test_the_sdks_length_limit_cuts_an_id_alike_on_every_span(monkeypatch):
    monkeypatch.setenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "80")
    recording = Recording()
    with obs.agent("support", conversation_id="c" * 100):
        echo("x")
    assert [span.attributes["gen_ai.conversation.id"] for span in recording.spans] == ["c" * 80] * 2


def test_a_second_call_replaces_the_first_and_each_span_leaves_once():
    first = Recording()
    echo("one")
    with obs.agent("across"):
        second = Recording(detail="transparent")
        obs.configure("renamed", detail="transparent", exporter=second.exporter)
        echo("two")
    assert first.names == ["execute_tool echo"]
    assert second.names == ["execute_tool echo", "invoke_agent across"]
    assert second.spans[0].resource.attributes["service.name"] == "renamed"


def test_a_refused_call_leaves_the_earlier_one_in_force(summary, tmp_path):
    with pytest.raises(ValueError, match="endpoint"):
        obs.configure(endpoint="nonsense", detail="transparent")
    echo("CANARY")
    assert len(summary.spans) == 1
    assert b"CANARY" not in summary.wire


def test_the_environment_names_the_service_and_the_detail(monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "from-env")
    monkeypatch.setenv("OTEL_AGENT_OBS_DETAIL", "Transparent")
    exporter = InMemorySpanExporter()
    obs.configure(exporter=exporter)
    echo("x")
    obs.flush()
    (span,) = exporter.get_finished_spans()
    assert span.resource.attributes["service.name"] == "from-env"
    assert span.attributes["gen_ai.tool.call.result"] == '"x"'


@pytest.mark.parametrize("name", ["OTEL_AGENT_OBS_DETAIL", "OTEL_TRACES_EXPORTER"])
def test_a_bad_variable_is_named(monkeypatch, name):
    monkeypatch.setenv(name, "everything")
    with pytest.raises(ValueError, match=name):
        obs.configure()


def test_the_sdk_can_be_disabled(monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    recording = Recording()
    assert echo(1) == 1
    assert recording.spans == []


def test_flush_keeps_to_its_time_when_a_hosts_processor_hangs(summary):
    release = threading.Event()

    class Hanging(SpanProcessor):
        def force_flush(self, timeout_millis=0):
            return release.wait(120)

    trace.get_tracer_provider().add_span_processor(Hanging())
    assert obs.flush(0.05) is False
    release.set()


def test_decorating_loads_neither_the_sdk_nor_any_extra():
    heavy = "opentelemetry.sdk", "rich", "sqlite3", "grpc", "google.protobuf"
    program = "import sys, otel_agent_obs as obs; obs.tool(print)(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert "otel_agent_obs" in loaded
    assert [name for name in heavy if name in loaded.split()] == []
