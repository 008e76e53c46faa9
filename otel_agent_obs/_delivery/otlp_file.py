"""Appends OTLP JSON Lines to a file, one request to a line.

OpenTelemetry's own file exporter is a beta, and depending on it would pin the host's SDK.
"""

import base64
import copy
import errno
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import orjson
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_agent_obs._delivery.encoding import OtlpTransport
from otel_agent_obs._delivery.transport import ACCEPTED, AnswerKind, ExportAnswer, cause_of


class FileTransport(OtlpTransport):
    """Opens the file for each batch, so it follows a rotation and shares nothing with a fork."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__()
        # An MCP host starts the proxy with no shell to expand a tilde. Unlike `Path`, `os.path`
        # leaves a name such as "~old.jsonl" alone.
        self._path = Path(os.path.expanduser(path)).absolute()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.open("ab").close()
        self._found_torn = _ends_mid_line(self._path)
        # Where a full disk cut our own writes short, and what it kept of them.
        self._scraps: list[tuple[int, bytes]] = []

    def request(self, body: bytes) -> ExportAnswer:
        try:
            self.append(_json_line(body))
        except OSError as error:
            return ExportAnswer(AnswerKind.UNREACHABLE, cause_of(error))
        with suppress(OSError):
            self._blank_scraps()
        return ACCEPTED

    def for_child(self) -> Self:
        child = copy.copy(self)
        child._found_torn, child._scraps = self._found_torn or bool(self._scraps), []
        return child

    def append(self, line: bytes) -> None:
        after_tear = (self._found_torn or self._scraps) and _ends_mid_line(self._path)
        start = b"\n" if after_tear else b""
        # One write in append mode: the lines of several processes do not interleave.
        with self._path.open("ab", buffering=0) as file:
            written = file.write(start + line) - len(start)
            while written < len(line) and not file.seekable():  # A pipe takes the rest later.
                written += file.write(line[written:])
            if written < len(line):
                self._scraps.append((file.tell() - written, line[:written]))
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self._found_torn = False

    def _blank_scraps(self) -> None:
        """Overwrite torn lines whose spans are now written, or a reader would report a loss.

        Spaces before a line are valid JSON. Truncating could cut another process's line off.
        """
        while self._scraps:
            offset, scrap = self._scraps.pop()
            with self._path.open("r+b") as file:
                file.seek(offset)
                found = file.read(len(scrap) + 1)
                if found.startswith(scrap):  # Else the file was rotated.
                    file.seek(offset)
                    file.write(b" " * (len(scrap) + found.endswith(b"\n")))


def _ends_mid_line(path: Path) -> bool:
    """A full disk or a killed writer leaves half a line, which must not spoil the next one."""
    if not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read(1) != b"\n"


def _json_line(body: bytes) -> bytes:
    # OTLP departs from protobuf's JSON mapping twice: enums are numbers, and ids are hex.
    message = ExportTraceServiceRequest.FromString(body)
    request = MessageToDict(message, use_integers_for_enums=True)
    for resource in request.get("resourceSpans", ()):
        for scope in resource["scopeSpans"]:
            for span in scope["spans"]:
                for holder in (span, *span.get("links", ())):
                    _ids_to_hex(holder)
    return orjson.dumps(request, option=orjson.OPT_APPEND_NEWLINE)


def _ids_to_hex(holder: dict[str, Any]) -> None:
    for key in ("traceId", "spanId", "parentSpanId"):
        if key in holder:
            holder[key] = base64.b64decode(holder[key]).hex()
