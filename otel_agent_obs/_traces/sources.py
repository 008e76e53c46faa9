"""Reads traces from files, standard input or a Jaeger server."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from http.client import HTTPException
from typing import BinaryIO
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import urlopen

from otel_agent_obs._traces import formats
from otel_agent_obs._traces.documents import decode, documents
from otel_agent_obs._traces.spans import Span, Unreadable
from otel_agent_obs._traces.traces import Trace, assemble

STANDARD_INPUT = "-"
MAX_BYTES = 512 * 2**20

_JAEGER_TIMEOUT_SECONDS = 30
_SPANS_PER_PROGRESS = 2000
_TRACE_PATH = re.compile(r"/(?:trace|api/traces|api/v3/traces)/")


def read(
    sources: Sequence[str],
    *,
    trace_id: str | None = None,
    strict: bool = False,
    warn: Callable[[str], None],
    progress: Callable[[int], None] = lambda spans: None,
) -> list[Trace]:
    """The traces in all the sources together, or just the one named. Never an empty list.

    A line that is cut off costs a warning. If `strict`, that holds only at the end of a source.
    """
    wanted = _valid_trace_id(trace_id) if trace_id is not None else None

    def spans() -> Iterator[Span]:
        everything = (
            span for source in sources for span in _spans_of(source, wanted, warn, strict)
        )
        for number, span in enumerate(everything, 1):
            if number % _SPANS_PER_PROGRESS == 0:
                progress(number)
            if wanted in (None, span.trace_id):
                yield span

    traces = assemble(spans())
    if not traces:
        raise Unreadable(f"the input has no trace {wanted}. Leave out --trace-id to see them all")
    return traces


def _valid_trace_id(text: str) -> str:
    if valid := formats.trace_id(text):
        return valid
    raise Unreadable(f"{text!r} is not a trace id, which is up to 32 hex digits")


def _spans_of(
    source: str, trace_id: str | None, warn: Callable[[str], None], strict: bool
) -> Iterator[Span]:
    label = "standard input" if source == STANDARD_INPUT else source
    if _is_url(source) and "@" in source.split("/")[2]:
        raise Unreadable(
            "a URL with a password is not supported. Fetch it with curl and pipe it in"
        )
    found = False
    try:
        text = decode(_load(source, trace_id))
        for line, document in documents(text, lambda message: warn(f"{label}: {message}"), strict):
            try:
                for span in formats.spans_in(document):
                    found = True
                    yield span
            except Unreadable as error:
                raise Unreadable(f"line {line}: {error}") from None
    except Unreadable as error:
        raise Unreadable(f"{label}: {error}") from None
    if not found:
        raise Unreadable(f"{label}: it holds no spans. Check that traces were exported to it")


def _is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def _load(source: str, trace_id: str | None) -> bytes:
    if _is_url(source):
        return _fetch(source, trace_id)
    try:
        if source == STANDARD_INPUT:
            return _read_within_limit(sys.stdin.buffer)
        with open(source, "rb") as file:
            _refuse_if_too_large(os.fstat(file.fileno()).st_size)
            return _read_within_limit(file)
    except OSError as error:
        raise Unreadable(error.strerror or str(error)) from None


def _fetch(url: str, trace_id: str | None) -> bytes:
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
            return _read_within_limit(response)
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


def _read_within_limit(stream: BinaryIO) -> bytes:
    data = stream.read(MAX_BYTES + 1)
    _refuse_if_too_large(len(data))
    return data


def _refuse_if_too_large(size: int) -> None:
    if size > MAX_BYTES:
        raise Unreadable(
            f"it is larger than the limit of {MAX_BYTES // 2**20} MiB. "
            "Split it by lines, for example with `split -C 500m`"
        )
