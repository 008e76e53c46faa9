"""The Kafka profile, as far as it goes without Kafka. OpenSearch is a stub that keeps nothing."""

import json
import re
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

import pytest

from tests.support import compose, jaeger

LONGEST_REQUEST_LINE = 4096  # OpenSearch's default


@pytest.mark.parametrize("name", ["kafka.yaml", "ingester.yaml"])
def test_no_topic_is_named_since_no_key_for_it_suits_both_jaegers(name):
    text = (compose.COLLECTOR / "jaeger" / name).read_text("utf-8")

    assert not re.search(r"\btopics?:", text)


class OpenSearch(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.requests.append((self.requestline, body.decode()))
        reply = {"version": {"number": "3.5.0"}, "tagline": "OpenSearch", "responses": []}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(json.dumps(reply).encode())

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def opensearch():
    with ThreadingHTTPServer((jaeger.LOOPBACK, 0), OpenSearch) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_trace_is_looked_for_120_days_back_in_requests_that_opensearch_takes(opensearch):
    url = jaeger.url(opensearch.server_port)
    service = compose.services("kafka", OPENSEARCH_URL=url)["jaeger"]
    query, query_grpc = jaeger.free_ports(2)
    without_kafka = {
        "receivers": {"nop": {}},
        "exporters": {"nop": {}},
        "extensions": {
            "jaeger_query": {"http": jaeger.listen(query), "grpc": jaeger.listen(query_grpc)},
            "jaeger_storage": {"backends": {"main": {"opensearch": {"http_compression": False}}}},
        },
        "service": {"pipelines": {"traces": {"receivers": ["nop"], "exporters": ["nop"]}}},
    }
    with compose.started(service, without_kafka, ports=[query]):
        urlopen(jaeger.url(query) + "/api/services").close()
        with pytest.raises(OSError, match="404"):
            urlopen(jaeger.url(query) + "/api/traces/" + "ab" * 16)

    day = f"{datetime.now(UTC) - timedelta(days=119):%Y-%m-%d}"
    assert f"jaeger-span-{day}" in str(opensearch.requests)
    assert f"jaeger-service-{day}" in str(opensearch.requests)
    assert max(len(line) for line, _ in opensearch.requests) < LONGEST_REQUEST_LINE
