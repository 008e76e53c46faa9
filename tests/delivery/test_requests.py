"""One request: its time-out covers all of it, and its credentials stay with its origin."""

import socketserver
import threading
import time
from contextlib import contextmanager, suppress

import pytest

import otel_agent_obs as obs
from tests.support.metrics import MetricsReceiver
from tests.support.receivers import GrpcReceiver, HttpReceiver, Reply

SIGNALS = pytest.mark.parametrize("path", ["/v1/traces", "/v1/metrics"])


def call_a_model():
    with obs.model("m") as call:
        call.set_usage(input_tokens=1)


def receiver_of(path):
    return MetricsReceiver() if "metrics" in path else HttpReceiver()


@contextmanager
def trickling(path, start):
    """Answers requests for `path` with `start`, and then a byte at a time for ever."""
    given_up = threading.Event()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            if path.encode() in self.request.recv(2**16):
                with suppress(OSError):
                    self.request.sendall(start)
                    while True:
                        self.request.sendall(b"x")
                        time.sleep(0.02)
                given_up.set()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}", given_up
        server.shutdown()


@SIGNALS
@pytest.mark.parametrize("start", [b"X-Slow: ", b"Content-Length: 99999\r\n\r\n"])
def test_an_answer_that_trickles_is_given_up(path, start, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.3")
    with trickling(path, b"HTTP/1.1 200 OK\r\n" + start) as (endpoint, given_up):
        obs.configure("s", endpoint=endpoint, metrics=True)
        call_a_model()
        obs.flush(0)
        assert given_up.wait(20)
        obs.shutdown(0)


@pytest.mark.parametrize("kind", [HttpReceiver, GrpcReceiver])
def test_the_time_out_is_in_milliseconds_for_metrics_too(kind, monkeypatch):
    receiver = kind()
    receiver.path = "/v1/metrics"
    receiver.service = "opentelemetry.proto.collector.metrics.v1.MetricsService"
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", kind.protocol)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "1000")
    monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "50")
    with receiver:
        receiver.stall()
        obs.configure("s", endpoint=receiver.endpoint, metrics=True)
        call_a_model()
        receiver.wait_for(attempts=2)
        obs.shutdown(0)


@SIGNALS
@pytest.mark.parametrize("same_origin", [True, False])
def test_credentials_follow_a_redirect_only_within_their_origin(path, same_origin, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-api-key=CANARY,X-Team=CANARY")
    with receiver_of(path) as old, receiver_of(path) as other:
        new = old if same_origin else other
        old.replies.append(Reply(307, headers={"Location": new.endpoint + path}))
        obs.configure("s", endpoint=old.endpoint.replace("//", "//jo:pw@"), metrics=True)
        call_a_model()
        obs.flush(0)
        new.wait_for(attempts=1 + same_origin)
        obs.shutdown(0)
    sent = new.headers[0].keys() & {"x-api-key", "x-team", "authorization"}
    assert len(sent) == (3 if same_origin else 0)


def test_a_credential_provider_supplies_the_session(tmp_path, monkeypatch):
    (tmp_path / "our_provider.py").write_text(
        "import requests\n"
        "def session():\n"
        "    made = requests.Session()\n"
        "    made.headers['x-signed'] = 'yes'\n"
        "    return made\n"
    )
    (info := tmp_path / "our_provider-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: our_provider\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[opentelemetry_otlp_credential_provider]\nours = our_provider:session\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("OTEL_PYTHON_EXPORTER_OTLP_HTTP_CREDENTIAL_PROVIDER", "ours")
    with HttpReceiver() as receiver:
        obs.configure("s", endpoint=receiver.endpoint)
        call_a_model()
        assert obs.flush(30)
    assert receiver.headers[0]["x-signed"] == "yes"

    monkeypatch.setenv("OTEL_PYTHON_EXPORTER_OTLP_HTTP_CREDENTIAL_PROVIDER", "absent")
    with pytest.raises(RuntimeError, match="'absent' is not installed"):
        obs.configure("s", endpoint=receiver.endpoint)
