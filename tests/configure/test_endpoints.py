"""An endpoint is reached however it is written, and a bad one is refused at once."""

import re

import pytest

import otel_agent_obs as obs
from tests.support import hosts
from tests.support.receivers import GrpcReceiver, HttpReceiver

BASE = "OTEL_EXPORTER_OTLP_ENDPOINT"
TRACES = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
ONE_SPAN = "obs.configure('s', endpoint=os.environ.get('ARGUMENT')); echo(1); assert obs.flush(20)"


@pytest.mark.parametrize(
    ("given_as", "written", "reached"),
    [
        ("ARGUMENT", "", "/v1/traces"),
        ("ARGUMENT", "/v1/traces/", "/v1/traces"),
        ("ARGUMENT", "/api/otel?team=a", "/api/otel/v1/traces?team=a"),
        (BASE, "/", "/v1/traces"),
        (BASE, "/v1/traces", "/v1/traces"),
        (TRACES, "", "/v1/traces"),
        (TRACES, "/v1/traces", "/v1/traces"),
        (TRACES, "/ingest", "/ingest"),
    ],
)
def test_a_base_or_full_url_reaches_the_traces_path(given_as, written, reached, tmp_path):
    with HttpReceiver(path=reached) as receiver:
        hosts.run(tmp_path, ONE_SPAN, {given_as: receiver.endpoint + written})
    assert receiver.names == ["execute_tool echo"]


@pytest.mark.parametrize(("winner", "loser"), [("ARGUMENT", TRACES), (TRACES, BASE)])
def test_the_more_specific_setting_wins(winner, loser, tmp_path):
    with HttpReceiver() as chosen, HttpReceiver() as other:
        hosts.run(tmp_path, ONE_SPAN, {winner: chosen.endpoint, loser: other.endpoint})
    assert (len(chosen.spans), other.attempts) == (1, 0)


@pytest.mark.parametrize(
    "form", ["http://127.0.0.1:{}", "http://127.0.0.1:{}/v1/traces", "127.0.0.1:{}"]
)
def test_grpc_is_chosen_by_the_protocol_variable(form, tmp_path):
    with GrpcReceiver() as receiver:
        env = {
            "ARGUMENT": form.format(receiver.port),
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
            "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "grpc",
        }
        if "://" not in form:
            env["OTEL_EXPORTER_OTLP_INSECURE"] = "true"
        hosts.run(tmp_path, ONE_SPAN, env)
    assert receiver.names == ["execute_tool echo"]


def test_http_does_not_import_grpc(tmp_path):
    with HttpReceiver() as receiver:
        host = hosts.run(tmp_path, ONE_SPAN + "; print('grpc' in sys.modules)", receiver.env)
    assert host.printed == "False"


@pytest.mark.parametrize("kind", [HttpReceiver, GrpcReceiver])
def test_headers_and_compression_come_from_the_environment(kind, tmp_path):
    env = {"OTEL_EXPORTER_OTLP_HEADERS": "x-team=blue", "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip"}
    with kind() as receiver:
        hosts.run(tmp_path, ONE_SPAN, receiver.env | env)
    [headers] = receiver.headers
    assert headers["x-team"] == "blue"
    assert kind is GrpcReceiver or headers["content-encoding"] == "gzip"


def test_a_warning_leaves_out_the_credentials_in_a_url(tmp_path):
    with HttpReceiver() as receiver:
        receiver.refuse()
        url = f"http://ann:hunter2@127.0.0.1:{receiver.port}?token=hunter3"
        host = hosts.run(tmp_path, "obs.configure('s'); echo(1); obs.shutdown(0.5)", {BASE: url})
    [warning] = host.log
    assert warning == (
        f"WARNING otel_agent_obs Nothing is listening at {receiver.endpoint}/v1/traces. "
        "Start a collector there, or pass file= to configure. Dropped 1 span."
    )


@pytest.mark.parametrize(
    ("kind", "fault", "protocol", "said"),
    [
        # Older gRPC exporters log the status code and nothing of its cause.
        (HttpReceiver, "recover", "grpc", r"_PROTOCOL=http/protobuf|UNAVAILABLE\. Dropped"),
        (GrpcReceiver, "recover", "http/protobuf", "OTEL_EXPORTER_OTLP_PROTOCOL=grpc"),
        (HttpReceiver, "unavailable", "http/protobuf", "Service Unavailable"),
        (GrpcReceiver, "unavailable", "grpc", "UNAVAILABLE"),
    ],
)
def test_a_warning_is_short_and_gives_the_cause(kind, fault, protocol, said, tmp_path):
    with kind() as receiver:
        getattr(receiver, fault)()
        env = receiver.env | {"OTEL_EXPORTER_OTLP_PROTOCOL": protocol}
        [warning] = hosts.run(tmp_path, "obs.configure('s'); echo(1)", env).log
    assert re.search(said, warning)
    assert warning.count(str(receiver.port)) == 1
    assert "shutdown" not in warning
    assert len(warning) < 200


@pytest.mark.parametrize(
    "endpoint",
    ["", "localhost:4318", "ftp://localhost", "http://", "http://localhost:99999", "http://[::1"],
)
def test_a_bad_endpoint_is_refused_at_once(endpoint):
    with pytest.raises(ValueError, match="endpoint must be an http or https URL"):
        obs.configure("s", endpoint=endpoint)


@pytest.mark.parametrize(
    ("variable", "value"), [(BASE, "localhost"), ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")]
)
def test_a_bad_variable_is_named(variable, value, tmp_path):
    code = """
        try:
            obs.configure('s')
        except ValueError as error:
            print(error)
    """
    assert hosts.run(tmp_path, code, {variable: value}).printed.startswith(variable)
