"""Real OTLP receivers on loopback, over HTTP and gRPC, that can also misbehave.

with HttpReceiver() as receiver:
    obs.configure(endpoint=receiver.endpoint)  # or give a subprocess `receiver.env`
    ...
    assert attributes(receiver.spans[0])["agent_obs.outcome"] == "ok"
    assert b"secret" not in receiver.raw
"""

import gzip
import socket
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

FOUR_MIB = 4 * 2**20


def attributes(holder):
    """The attributes of a protobuf span, event, link or resource, as a dict of Python values."""
    return {pair.key: _value(pair.value) for pair in holder.attributes}


def _value(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return {pair.key: _value(pair.value) for pair in value.kvlist_value.values}
    return getattr(value, kind) if kind else None


@dataclass
class Reply:
    """An answer, in HTTP's terms. A gRPC receiver gives the code that corresponds."""

    status: int = 200
    retry_after: float | str | None = None
    rejected: int = 0
    message: str = ""
    headers: dict = field(default_factory=dict)
    body: bytes | None = None

    def response(self):
        partly = {"rejected_spans": self.rejected, "error_message": self.message}
        return ExportTraceServiceResponse(partial_success=partly if any(partly.values()) else None)


class Receiver:
    """Keeps what it accepts: `requests` (bytes), `spans` and `resources` (protobuf messages).

    It turns away a request over `max_bytes`, or one that contains the bytes `rejects`. It gives the
    `replies` first, one to a request, and keeps nothing of those; None among them stands for its
    usual answer. `times` has the time of every attempt.
    """

    protocol = ""

    def __init__(self, max_bytes=FOUR_MIB, rejects=None):
        self.max_bytes = max_bytes
        self.rejects = rejects
        self.rejects_with = 400  # or 0, to reset the connection
        self.port = 0
        self.requests = []
        self.spans = []
        self.resources = []
        self.headers = []
        self.attempts = 0
        self.times = []
        self.replies = deque()
        self.tls = None  # an SSLContext, or gRPC's server credentials
        self._mode = "accept"
        self._listening = False
        self._changed = threading.Condition()

    def __enter__(self):
        self.recover()
        return self

    def __exit__(self, *_):
        self.refuse()

    @property
    def endpoint(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def env(self):
        return {
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.endpoint,
            "OTEL_EXPORTER_OTLP_PROTOCOL": self.protocol,
        }

    @property
    def raw(self):
        return b"".join(self.requests)

    @property
    def names(self):
        return [span.name for span in self.spans]

    def wait_for(self, spans=0, attempts=0, timeout=30):
        with self._changed:
            arrived = self._changed.wait_for(
                lambda: len(self.spans) >= spans and self.attempts >= attempts, timeout
            )
        assert arrived, f"got {len(self.spans)} spans in {self.attempts} attempts"

    def stall(self):
        """Take requests and do not answer. Those still held at `recover` are answered with 503."""
        self._set("stall")

    def unavailable(self):
        """Answer 503, or UNAVAILABLE."""
        self._set("unavailable")

    def refuse(self):
        """Close the port."""
        self._set("unavailable")
        if self._listening:
            self._listening = False
            self._close()

    def recover(self):
        """Accept again, on the same port."""
        self._set("accept")
        if not self._listening:
            self._listening = True
            self._listen()

    def _set(self, mode):
        with self._changed:
            self._mode = mode
            self._changed.notify_all()

    def _receive(self, body, headers):
        with self._changed:
            self.attempts += 1
            self.times.append(time.monotonic())
            self._changed.notify_all()
            if self._mode != "accept":
                self._changed.wait_for(lambda: self._mode != "stall")
                return Reply(503)
            if self.replies and (reply := self.replies.popleft()):
                return reply
            if len(body) > self.max_bytes:
                return Reply(413)
            if self.rejects and self.rejects in body:
                return Reply(self.rejects_with)
            self.keep(body, headers)
            return Reply()

    def keep(self, body, headers):
        for group in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.resources.append(group.resource)
            self.spans += [span for scope in group.scope_spans for span in scope.spans]
        self.requests.append(body)
        self.headers.append({key.lower(): value for key, value in headers})


class HttpReceiver(Receiver):
    """Answers 404 anywhere but at `path`."""

    protocol = "http/protobuf"

    def __init__(self, max_bytes=FOUR_MIB, rejects=None, path="/v1/traces"):
        super().__init__(max_bytes, rejects)
        self.path = path

    def _listen(self):
        self._server = _Server(("127.0.0.1", self.port), _Handler)
        if self.tls:
            self._server.socket = self.tls.wrap_socket(self._server.socket, server_side=True)
        self._server.receiver = self
        self._server.connections = []
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def _close(self):
        self._server.shutdown()
        self._server.server_close()
        for connection in self._server.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        self.server.connections.append(self.connection)
        with suppress(OSError):
            super().handle()

    def do_POST(self):
        receiver = self.server.receiver
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionResetError
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        found = self.path == receiver.path
        reply = receiver._receive(body, self.headers.items()) if found else Reply(404)
        if not reply.status:
            raise ConnectionResetError
        answer = reply.response().SerializeToString() if reply.body is None else reply.body
        headers = {"Content-Type": "application/x-protobuf", "Content-Length": len(answer)}
        if reply.retry_after is not None:
            headers["Retry-After"] = reply.retry_after
        self.send_response(reply.status)
        for name, value in (headers | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


_GRPC_CODES = {
    0: "UNKNOWN",
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "UNIMPLEMENTED",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
}


def _retry_info(seconds):
    from google.rpc.error_details_pb2 import RetryInfo
    from google.rpc.status_pb2 import Status

    retry, status = RetryInfo(), Status()
    retry.retry_delay.FromMilliseconds(int(seconds * 1000))
    status.details.add().Pack(retry)
    return [("grpc-status-details-bin", status.SerializeToString())]


class GrpcReceiver(Receiver):
    protocol = "grpc"
    service = "opentelemetry.proto.collector.trace.v1.TraceService"
    unix = None  # an address such as unix:///tmp/socket, to listen at as well

    def _listen(self):
        import grpc

        def export(body, call):
            reply = self._receive(body, call.invocation_metadata())
            if reply.retry_after is not None:
                call.set_trailing_metadata(_retry_info(reply.retry_after))
            if reply.status != HTTPStatus.OK:
                code = grpc.StatusCode[_GRPC_CODES[reply.status]]
                call.abort(code, code.name)
            return reply.response().SerializeToString()

        service = grpc.method_handlers_generic_handler(
            self.service,
            {"Export": grpc.unary_unary_rpc_method_handler(export)},
        )
        self._server = grpc.server(
            ThreadPoolExecutor(8),
            [service],
            options=[("grpc.max_receive_message_length", self.max_bytes)],
        )
        if self.tls:
            self.port = self._server.add_secure_port(f"127.0.0.1:{self.port}", self.tls)
        else:
            self.port = self._server.add_insecure_port(f"127.0.0.1:{self.port}")
        if self.unix:
            self._server.add_insecure_port(self.unix)
        self._server.start()

    def _close(self):
        self._server.stop(0).wait()
