"""OTLP over HTTP: one request, and what its answer means."""

import gzip
import socket
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from http.client import BadStatusLine, responses
from typing import Self
from urllib.parse import urljoin

import requests
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from requests.adapters import HTTPAdapter
from requests.utils import get_netrc_auth

from otel_agent_obs import _names
from otel_agent_obs._delivery.encoding import OtlpTransport
from otel_agent_obs._delivery.http_deadline import DeadlineAdapter, within
from otel_agent_obs._delivery.otlp_settings import OtlpSettings, provided_credentials
from otel_agent_obs._delivery.transport import NOTHING_LISTENS, AnswerKind, ExportAnswer, cause_of

_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": partial(gzip.compress, compresslevel=6),
    "deflate": zlib.compress,
}
_KINDS = {
    429: AnswerKind.THROTTLED,
    **dict.fromkeys((408, 502, 503, 504), AnswerKind.UNAVAILABLE),
    **dict.fromkeys((400, 413, 422), AnswerKind.BLAMED),
}
_HARMLESS_HEADERS = {"content-encoding", "content-length", "content-type", "user-agent"}
_SPEAKS_GRPC = ExportAnswer(
    AnswerKind.REFUSED,
    "an answer in gRPC",
    "{} answers in gRPC, not HTTP. Set OTEL_EXPORTER_OTLP_PROTOCOL=grpc, "
    "or use the collector's HTTP port, usually 4318.",
)
_SERVES_PAGES = ExportAnswer(
    AnswerKind.REFUSED,
    "a web page",
    "{} answers with a web page, not in OTLP. Use the collector's HTTP port, usually 4318.",
)


class HttpTransport(OtlpTransport):
    def __init__(self, url: str, settings: OtlpSettings) -> None:
        super().__init__()
        self._url = url
        self._settings = settings
        self._compress = _COMPRESSORS.get(settings.compression)
        self._headers = {"content-type": "application/x-protobuf", "user-agent": _names.LIBRARY}
        self._headers |= settings.headers
        if self._compress:
            self._headers["content-encoding"] = settings.compression
        provider = settings.credential_provider
        self._session = provided_credentials(provider) if provider else _session_for(url)
        for prefix, adapter in list(self._session.adapters.items()):
            if type(adapter) is HTTPAdapter:  # A provider's own adapter may hold its credentials.
                self._session.mount(prefix, DeadlineAdapter())

    def request(self, body: bytes) -> ExportAnswer:
        settings = self._settings
        certificate, key = settings.client_certificate, settings.client_key
        try:
            with within(settings.timeout):
                response = self._session.post(
                    self._url,
                    self._compress(body) if self._compress else body,
                    headers=self._headers,
                    timeout=settings.timeout,
                    verify=settings.certificate or None,
                    cert=(certificate, key) if certificate and key else certificate,
                    hooks={"response": self._guard_credentials},
                )
        except requests.RequestException as error:
            return _no_answer(error)
        return _answer(response)

    def _guard_credentials(self, response: requests.Response, **_: object) -> None:
        """Before a redirect to another origin. `requests` itself removes only `Authorization`."""
        location = self._session.get_redirect_target(response)
        if location and self._session.should_strip_auth(self._url, urljoin(response.url, location)):
            for name in set(map(str.lower, response.request.headers)) - _HARMLESS_HEADERS:
                del response.request.headers[name]

    def close(self) -> None:
        self._session.close()

    def for_child(self) -> Self:
        return type(self)(self._url, self._settings)


def _session_for(url: str) -> requests.Session:
    """Reads the environment once. Left to itself, requests takes a millisecond on each request."""
    session = requests.Session()
    found = session.merge_environment_settings(url, {}, None, None, None)
    session.proxies, session.verify = found["proxies"], found["verify"]
    session.auth, session.trust_env = get_netrc_auth(url), False
    return session


def _answer(response: requests.Response) -> ExportAnswer:
    # Most redirects turn a POST into a GET, whose 200 says nothing of our spans.
    if response.request.method != "POST":
        response = response.history[0]
    status = response.status_code
    if not 200 <= status < 300:
        return ExportAnswer(
            _KINDS.get(status, AnswerKind.REFUSED),
            f"HTTP {status} {responses.get(status, '')}",
            retry_after=_seconds(response.headers.get("retry-after", "").strip()),
        )
    kind, message = response.headers.get("content-type", ""), ExportTraceServiceResponse()
    if "html" in kind and response.content.lstrip().startswith(b"<"):
        return _SERVES_PAGES
    with suppress(DecodeError, json_format.ParseError, UnicodeError):  # Some just say "OK".
        if "json" in kind:
            json_format.Parse(response.content, message, ignore_unknown_fields=True)
        else:
            message.ParseFromString(response.content)
    partly = message.partial_success
    return ExportAnswer(AnswerKind.ACCEPTED, partly.error_message, rejected=partly.rejected_spans)


def _seconds(retry_after: str) -> float:
    """The header holds a number of seconds, or a date."""
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(retry_after)
        return max(0, mktime_tz(date) - time.time() if date else float(retry_after))
    return 0


def _no_answer(error: BaseException) -> ExportAnswer:
    while beneath := error.__cause__ or error.__context__:
        error = beneath
    if isinstance(error, ConnectionRefusedError):
        return NOTHING_LISTENS
    if isinstance(error, BadStatusLine) and error.args[0].startswith("\0\0"):  # an HTTP/2 frame
        return _SPEAKS_GRPC
    has_no_address = isinstance(error, socket.gaierror)
    return ExportAnswer(
        AnswerKind.UNREACHABLE if has_no_address else AnswerKind.UNAVAILABLE, cause_of(error)
    )
