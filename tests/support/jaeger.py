"""Real Jaeger v2 on free loopback ports.

with jaeger.running() as server:
    ...  # export to server.otlp_http (add /v1/traces for an exporter) or server.otlp_grpc
    trace = server.trace(trace_id, spans=3)
"""

import json
import os
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

from tests.support.programs import require

LOOPBACK = "127.0.0.1"
PATIENCE = 60


@dataclass(frozen=True)
class Jaeger:
    """The base URLs of a running server, and its query API."""

    otlp_http: str
    otlp_grpc: str
    query: str

    def trace(self, trace_id, *, spans=1):
        """The trace with this id (hex) in Jaeger's JSON, once that many spans have arrived."""

        def arrived():
            found = self._get(f"/api/traces/{trace_id}")
            return found[0] if found and len(found[0]["spans"]) >= spans else None

        return wait_for(arrived, f"{spans} spans of trace {trace_id}")

    def search(self, service, tags=None):
        """The traces of a service that are stored now and have a span with all these tags."""
        query = urlencode({"service": service, "tags": json.dumps(tags or {}), "limit": 10_000})
        return self._get(f"/api/traces?{query}")

    def _get(self, path):
        try:
            with urlopen(self.query + path, timeout=PATIENCE) as reply:
                return json.load(reply)["data"] or []
        except HTTPError as error:
            with error:
                if error.code != 404:
                    raise
                return []


@contextmanager
def running():
    """Jaeger with its traces in memory."""
    http, grpc, query, query_grpc = free_ports(4)
    config = {
        "receivers": {"otlp": {"protocols": {"http": listen(http), "grpc": listen(grpc)}}},
        "exporters": {"jaeger_storage_exporter": {"trace_storage": "main"}},
        "extensions": {
            "jaeger_storage": {"backends": {"main": {"memory": {"max_traces": 100_000}}}},
            "jaeger_query": {
                "storage": {"traces": "main"},
                "http": listen(query),
                "grpc": listen(query_grpc),
                "enable_tracing": False,
            },
        },
        "service": {
            "extensions": ["jaeger_storage", "jaeger_query"],
            "pipelines": {
                "traces": {"receivers": ["otlp"], "exporters": ["jaeger_storage_exporter"]}
            },
        },
    }
    with collector(config, ports=[http, grpc, query]):
        yield Jaeger(url(http), url(grpc), url(query))


def collector(config, *, program="jaeger", flags=(), **options):
    """The Collector, or Jaeger, which is one too, with `config` merged over `flags`."""
    no_metrics_port = {"service": {"telemetry": {"metrics": {"level": "none"}}}}
    inline = [f"--config=yaml:{json.dumps(each)}" for each in (config, no_metrics_port)]
    return serving([require(program), *flags, *inline], **options)


@contextmanager
def serving(command, *, ports, env=None, cwd=None):
    """Runs a server for the length of the block, which starts once its ports are open."""
    # Jaeger would obey the OTEL_* variables that a test has set for the code under test.
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("OTEL_")}
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            command, env=inherited | (env or {}), cwd=cwd, stdout=log, stderr=log
        ) as process,
    ):
        try:
            wait_for(
                lambda: process.poll() is not None or all(map(is_open, ports)),
                f"{command[0]} to listen",
            )
            if process.poll() is not None:
                log.seek(0)
                raise RuntimeError(f"{command[0]} stopped:\n{log.read()}")
            process.log = log
            yield process
        finally:
            process.kill()


def listen(port):
    return {"endpoint": f"{LOOPBACK}:{port}"}


def url(port):
    return f"http://{LOOPBACK}:{port}"


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def wait_for(probe, what):
    """The first true value that `probe` returns."""
    deadline = time.monotonic() + PATIENCE
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE} s for {what}")
        time.sleep(0.05)
    return value
