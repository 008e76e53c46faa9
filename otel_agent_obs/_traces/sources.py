"""Reads spans from files, folders, standard input or a Jaeger server."""

import gzip
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from http.client import HTTPException
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import urlopen

from otel_agent_obs._traces import formats
from otel_agent_obs._traces.documents import documents
from otel_agent_obs._traces.spans import Empty, Span, Unreadable

STANDARD_INPUT = "-"
MAX_BYTES = 512 * 2**20

_CHUNK_BYTES = 2**20
_JAEGER_TIMEOUT_SECONDS = 30
_TRACE_PATH = re.compile(r"/(?:trace|api/traces|api/v3/traces)/")
# With what rotation adds: run.jsonl.1, run.jsonl-20260131.gz.
_TRACE_FILE = re.compile(r"\.(json|jsonl|ndjson)([.-][\d._-]+)?$|\.gz$", re.IGNORECASE)

Warn = Callable[[str], None]


def read(
    sources: Sequence[str], *, trace_id: str | None = None, strict: bool = False, warn: Warn
) -> Iterator[Span]:
    """The spans in all the sources, or those of the one trace named. There is at least one.

    A line that is cut off costs a warning. If `strict`, that holds only at the end of a file.
    """
    wanted = _valid_trace_id(trace_id) if trace_id is not None else None
    found = False
    for source in sources:
        spans_in = _spans_in_folder if _is_folder(source) else _spans_of
        for span in spans_in(source, wanted, warn, strict):
            if wanted in (None, span.trace_id):
                found = True
                yield span
    if not found:
        raise Unreadable(
            f"the input has no trace {wanted}. Give its whole id, or leave out --trace-id"
        )


def _valid_trace_id(text: str) -> str:
    if valid := formats.trace_id(text):
        return valid
    raise Unreadable(f"{text!r} is not a trace id, which is up to 32 hex digits")


def _is_folder(source: str) -> bool:
    return source != STANDARD_INPUT and os.path.isdir(source)


def _spans_in_folder(folder: str, trace_id: str | None, warn: Warn, strict: bool) -> Iterator[Span]:
    found = False
    for path in trace_files(folder):
        try:
            yield from _spans_of(str(path), trace_id, warn, strict)
            found = True
        except Empty as error:  # A file that has just been rotated, say.
            warn(str(error))
    if not found:
        raise Unreadable(f"{folder}: it has no .json, .jsonl, .ndjson or .gz file with spans")


def trace_files(folder: str) -> Iterator[Path]:
    """At any depth, but for hidden ones. A folder that cannot be listed may hold a failure."""

    def refuse(error: OSError) -> None:
        raise Unreadable(f"{error.filename}: {error.strerror}")

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(files):
            if _TRACE_FILE.search(name) and not name.startswith("."):
                yield Path(parent, name)


def _spans_of(source: str, trace_id: str | None, warn: Warn, strict: bool) -> Iterator[Span]:
    label = "standard input" if source == STANDARD_INPUT else source
    if _is_url(source) and "@" in source.split("/")[2]:
        raise Unreadable(
            "a URL with a password is not supported. Fetch it with curl and pipe it in"
        )
    found = False
    try:
        chunks = _fetch(source, trace_id) if _is_url(source) else _load(source)
        for line, document in documents(chunks, lambda text: warn(f"{label}: {text}"), strict):
            try:
                for span in formats.spans_in(document):
                    found = True
                    yield span
            except Unreadable as error:
                raise Unreadable(f"line {line}: {error}") from None
    except Unreadable as error:
        raise type(error)(f"{label}: {error}") from None
    if not found:
        raise Empty(f"{label}: it holds no spans. Check that traces were exported to it")


def _is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def _load(source: str) -> Iterator[bytes]:
    try:
        if source == STANDARD_INPUT:
            yield from _chunks(sys.stdin.buffer)
            return
        _refuse_if_too_large(os.stat(source).st_size)
        with gzip.open(source) if source.lower().endswith(".gz") else open(source, "rb") as file:
            yield from _chunks(file)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Unreadable(f"it is not a whole gzip file ({error})") from None
    except OSError as error:
        raise Unreadable(error.strerror or str(error)) from None


def _fetch(url: str, trace_id: str | None) -> Iterator[bytes]:
    """Ask Jaeger's query API. `url` is its address, or that of a trace's page in its UI."""
    try:
        parts = urlsplit(url)
        base, *page = _TRACE_PATH.split(parts.path, maxsplit=1)
        if not (page or trace_id):
            raise Unreadable("name the trace: add --trace-id, or give the address of its page")
        trace_id = trace_id or _valid_trace_id(page[0].split("/")[0])
        api = f"{parts.scheme}://{parts.netloc}{base.rstrip('/')}/api/v3/traces/{trace_id}"
        with urlopen(api, timeout=_JAEGER_TIMEOUT_SECONDS) as response:
            _refuse_if_too_large(response.length or 0)
            yield from _chunks(response)
    except HTTPError as error:
        error.close()
        if error.code == 404:
            raise Unreadable(
                f"no trace {trace_id} there. Check the id, and that this is the port of Jaeger's UI"
            ) from None
        raise Unreadable(f"the server answered {error.code} {error.reason}") from None
    except (OSError, HTTPException, ValueError) as error:
        raise Unreadable(
            f"Jaeger cannot be reached ({getattr(error, 'reason', error)}). "
            "Give the address of its UI, usually on port 16686"
        ) from None


def _chunks(stream: BinaryIO | BufferedIOBase) -> Iterator[bytes]:
    """Each ends with a line, so that few values are split."""
    size = 0
    while chunk := stream.read(_CHUNK_BYTES):
        chunk += stream.readline(MAX_BYTES)
        _refuse_if_too_large(size := size + len(chunk))
        yield chunk


def _refuse_if_too_large(size: int) -> None:
    if size > MAX_BYTES:
        raise Unreadable(
            f"it is larger than the limit of {MAX_BYTES // 2**20} MiB. "
            "Split it by lines, for example with `split -C 500m`"
        )
