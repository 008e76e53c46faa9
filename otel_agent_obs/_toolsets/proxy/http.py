"""MCP's Streamable HTTP transport, in lines, for a host that speaks only stdio.

The `mcp` package's transport cannot serve here: it passes on only what its own types accept.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Coroutine
from dataclasses import dataclass
from typing import Any

import httpx2
from mcp.shared import inbound

from otel_agent_obs._runtime import faults
from otel_agent_obs._toolsets.mcp_calls import (
    CONNECTION_CLOSED,
    PROTOCOL_VERSION,
    meta_of,
    object_in,
)
from otel_agent_obs._toolsets.mcp_listing import Catalog
from otel_agent_obs._toolsets.proxy.messages import (
    INTERNAL_ERROR,
    Id,
    Message,
    as_id,
    line_of,
)
from otel_agent_obs._toolsets.servers import Server

_SESSION, _VERSION = "mcp-session-id", inbound.MCP_PROTOCOL_VERSION_HEADER
_INITIALIZED = "notifications/initialized"
_TIMEOUT = 30  # seconds, for all but an answer: how long a tool may take is the host's affair
_LINGER = 1  # seconds for a stream to end after its answer, so that its connection is used again
_MAX_REDIRECTS = 5
_MAX_FRUITLESS = 2  # attempts in a row to resume an answer's stream that bring nothing new


class _SessionExpired(Exception):
    """The server has forgotten the session, and has done nothing with the message."""


class _Undelivered(Exception):
    """Its text tells the host why no answer will come."""


@dataclass
class _Stream:
    """The messages that come for one POST or GET, over as many connections as that takes."""

    awaited: set[Id | None]
    hear: Callable[[Message], object]
    last_event: str = ""
    retry: float = 1  # seconds before the next connection


class HttpConnection:
    def __init__(self, server: Server, hear: Callable[[Message], object], catalog: Catalog) -> None:
        self.gone = asyncio.Event()  # It is never set: the next request may find the server back.
        self._server = server
        self._hear = hear
        self._catalog = catalog
        self._client = httpx2.AsyncClient(
            headers=server.headers,
            timeout=httpx2.Timeout(_TIMEOUT, read=None),
            limits=httpx2.Limits(max_connections=None),
        )
        self._hello: Message | None = None  # the host's `initialize`
        self._session: dict[str, str] = {}  # the headers that name the session and its version
        self._renewing = asyncio.Lock()
        self._work: set[asyncio.Task[None]] = set()
        self._requests: dict[Id | None, asyncio.Task[None]] = {}
        self._in_turn: asyncio.Task[None] | None = None  # what later messages must not overtake
        self._listening: asyncio.Task[None] | None = None

    def write(self, line: bytes) -> None:
        message = Message.of(line)
        if message.method == "notifications/cancelled":
            if post := self._requests.get(as_id(message.params.get("requestId"))):
                post.cancel()
            if self._hello is None:  # Since 2026-07-28, hanging up is the cancellation.
                return
        elif message.method == "initialize":
            self._hello = message
        post = self._start(self._deliver(message, None if message.is_answer else self._in_turn))
        if message.method == "initialize" or (message.method and not message.is_request):
            self._in_turn = post
        elif message.is_request:
            self._requests[message.id] = post
            post.add_done_callback(lambda _: self._requests.pop(message.id, None))

    def terminate(self) -> None:
        for task in self._work:
            task.cancel()

    async def aclose(self) -> None:
        if self._in_turn:
            await asyncio.wait([self._in_turn], timeout=_LINGER)
        self.terminate()
        await asyncio.gather(*self._work, return_exceptions=True)
        if _SESSION in self._session:
            with contextlib.suppress(httpx2.HTTPError, _Undelivered, TimeoutError):
                async with asyncio.timeout(_LINGER), self._request("DELETE", self._session):
                    pass
        await self._client.aclose()

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._work.add(task)
        task.add_done_callback(self._work.discard)
        return task

    # --- One message ---

    async def _deliver(self, message: Message, earlier: asyncio.Task[None] | None) -> None:
        """Post a message. Each request in it gets an answer: the server's, or else an error."""
        stream = _Stream({part.id for part in message.parts if part.is_request}, self._hear)
        code, reason = CONNECTION_CLOSED, f"{self._server} sent no answer that could be read."
        try:
            if earlier:
                await asyncio.wait([earlier])
            async with self._renewing:
                session = self._session
            try:
                await self._post(message, stream, session)
            except _SessionExpired:
                await self._renew(session)
                if stream.awaited:  # Any other message was about the old session.
                    await self._post(message, stream, self._session)
        except _Undelivered as error:
            code, reason = INTERNAL_ERROR, str(error)
        except Exception as error:  # Its text is left out, since that may quote a header.
            reason = f"The request to {self._server} failed: {type(error).__name__}"
        for id in stream.awaited:
            self._hear(Message.stand_in(id, code, reason))

    async def _post(self, message: Message, stream: _Stream, session: dict[str, str]) -> None:
        is_hello = message.method == "initialize"
        headers = {"content-type": "application/json", **({} if is_hello else session)}
        async with (
            asyncio.timeout(None if stream.awaited else _TIMEOUT),
            self._request("POST", headers | self._routing(message), message.line) as response,
        ):
            if response.status_code == 404 and _SESSION in headers:
                raise _SessionExpired
            if is_hello and response.is_success:
                session = self._session = {}
                if _SESSION in response.headers:
                    session[_SESSION] = response.headers[_SESSION]
                stream.hear = _noting_version(session, stream.hear)
            await self._read(response, stream)
        if message.method == _INITIALIZED:
            self._listen()
        await self._resume(stream, session)

    def _routing(self, message: Message) -> dict[str, str]:
        """Since 2026-07-28, headers repeat the parts of a request by which it may be routed."""
        params, method = message.params, message.method
        version = meta_of(params).get(PROTOCOL_VERSION)
        if not (isinstance(version, str) and isinstance(method, str)):
            return {}
        headers = {_VERSION: version, inbound.MCP_METHOD_HEADER: method}
        key = "taskId" if method.startswith("tasks/") else inbound.NAME_BEARING_METHODS.get(method)
        if isinstance(name := params.get(key or ""), str):
            headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
            schema = self._catalog.schema(name) if method == "tools/call" else {}
            if inbound.find_invalid_x_mcp_header(schema) is None:
                mirrored = inbound.x_mcp_header_map(schema)
                headers |= inbound.mcp_param_headers(mirrored, object_in(params, "arguments"))
        return headers

    @contextlib.asynccontextmanager
    async def _request(
        self, method: str, headers: dict[str, str], body: bytes | None = None
    ) -> AsyncIterator[httpx2.Response]:
        headers = {"accept": "application/json, text/event-stream", **headers}
        request = self._client.build_request(
            method, self._server.url, headers=headers, content=body
        )
        for _ in range(_MAX_REDIRECTS):
            async with contextlib.aclosing(
                await self._client.send(request, stream=True)
            ) as response:
                if (moved := response.next_request) is None:
                    yield response
                    return
            if moved.method != method or not _is_same_server(request.url, moved.url):
                break
            request = moved
        raise _Undelivered(f"{self._server} redirects elsewhere. Give the proxy the final URL.")

    # --- What comes back ---

    async def _read(self, response: httpx2.Response, stream: _Stream) -> None:
        if _has_events(response):
            await _read_events(response, stream)
        else:
            body = await response.aread()
            if stream.awaited:
                _take(body, stream, is_refusal=not response.is_success)
        if stream.awaited and not response.is_success:
            raise _Undelivered(f"{self._server} answered with HTTP {response.status_code}.")

    async def _resume(self, stream: _Stream, session: dict[str, str]) -> None:
        """A server may hang up before it has answered, and expect to be asked for the rest."""
        fruitless = 0
        while stream.awaited and (last := stream.last_event) and fruitless < _MAX_FRUITLESS:
            await asyncio.sleep(stream.retry)
            is_open = await self._get(stream, session)
            fruitless = 0 if is_open and stream.last_event != last else fruitless + 1

    async def _get(self, stream: _Stream, session: dict[str, str]) -> bool | None:
        """Read a stream to its end. False if the server offers none, and None if it is down."""
        resumed = {"last-event-id": stream.last_event} if stream.last_event else {}
        with contextlib.suppress(httpx2.HTTPError, _Undelivered):
            async with self._request("GET", session | resumed) as response:
                if response.is_success and _has_events(response):
                    await _read_events(response, stream)
                    return True
                return None if response.is_server_error else False
        return None

    def _listen(self) -> None:
        """Before 2026-07-28, what belongs to no request comes on a stream of its own."""

        async def listen(session: dict[str, str]) -> None:
            stream, pause = _Stream(set(), self._hear), 0.0
            while (was_open := await self._get(stream, session)) is not False:
                pause = stream.retry if was_open else min(pause * 2 + 1, _TIMEOUT)
                await asyncio.sleep(pause)

        if self._listening:
            self._listening.cancel()
        self._listening = self._start(listen(self._session))

    async def _renew(self, expired: dict[str, str]) -> None:
        """Open a new session with the host's own `initialize`. The host sees nothing of it."""
        async with self._renewing, asyncio.timeout(_TIMEOUT):
            if self._session is not expired:  # Another request has renewed it.
                return
            assert self._hello
            answers: list[Message] = []
            try:
                await self._post(self._hello, _Stream({self._hello.id}, answers.append), {})
                if not any("result" in answer.fields for answer in answers):
                    raise _Undelivered(f"{self._server} ended the session, and refused a new one.")
                initialized = Message.of(line_of(method=_INITIALIZED))
                await self._post(initialized, _Stream(set(), self._hear), self._session)
            except BaseException:
                self._session = expired  # So the next request tries again.
                raise
            self._catalog.is_current = False
            faults.logger.warning("%s ended the session, so a new one was opened.", self._server)


def _has_events(response: httpx2.Response) -> bool:
    return response.headers.get("content-type", "").lower().startswith("text/event-stream")


async def _read_events(response: httpx2.Response, stream: _Stream) -> None:
    # A broken stream may be resumed, and one that lingers has given its answer.
    with contextlib.suppress(httpx2.TransportError, TimeoutError):
        async with asyncio.timeout(None) as limit:
            async for event in httpx2.EventSource(response, max_event_size=None):
                stream.last_event = event.id or stream.last_event
                stream.retry = event.retry / 1000 if event.retry else stream.retry
                was_awaited = bool(stream.awaited)
                if event.event == "message":
                    _take(event.data.encode(), stream)
                if was_awaited and not stream.awaited:
                    limit.reschedule(asyncio.get_running_loop().time() + _LINGER)


def _take(data: bytes, stream: _Stream, *, is_refusal: bool = False) -> None:
    """Pass on a body or an event as one line, if it holds a message."""
    message = Message.of(data.strip().replace(b"\r", b" ").replace(b"\n", b" "))
    is_error = isinstance(message.fields.get("error"), dict)
    if not message.is_whole or (is_refusal and not (is_error and "jsonrpc" in message.fields)):
        return
    if is_error and len(stream.awaited) == 1 and (is_refusal or message.id is None):
        # Over HTTP, an error needs no id to say which request it answers.
        message = Message.of(message.edited(id=next(iter(stream.awaited))))
    answered = {str(part.id) for part in message.parts if part.is_answer}
    stream.awaited = {id for id in stream.awaited if str(id) not in answered}
    stream.hear(message)


def _noting_version(
    session: dict[str, str], hear: Callable[[Message], object]
) -> Callable[[Message], object]:
    def note(message: Message) -> object:
        if isinstance(version := object_in(message.fields, "result").get("protocolVersion"), str):
            session[_VERSION] = version
        return hear(message)

    return note


def _is_same_server(url: httpx2.URL, moved: httpx2.URL) -> bool:
    """The user's headers may hold a key, which is meant for this server alone."""
    return (moved.host, moved.port) == (url.host, url.port) and moved.scheme in (
        url.scheme,
        "https",
    )
