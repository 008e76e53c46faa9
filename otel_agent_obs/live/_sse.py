"""A plain ASGI app that serves a feed as Server-Sent Events."""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import suppress
from typing import Any

from otel_agent_obs.live._access import Access
from otel_agent_obs.live._events import numbered
from otel_agent_obs.live._feed import Feed, delivering
from otel_agent_obs.live._hub import Hub

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Authorize = Callable[[Message], Access | Awaitable[Access | None] | None]

_RETRY_MILLISECONDS = 1000
_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store, no-transform"),
    (b"x-accel-buffering", b"no"),  # Or nginx holds events back.
]


class App:
    """An object, since Starlette would take a function for a handler of requests, not an app."""

    def __init__(
        self, hub: Hub, authorize: Authorize | None, queue_size: int, heartbeat: float
    ) -> None:
        self._hub = hub
        self._authorize = authorize
        self._queue_size = queue_size
        self._heartbeat = heartbeat

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            for _ in ("startup", "shutdown"):
                await send({"type": f"{(await receive())['type']}.complete"})
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        elif scope["method"] != "GET":
            await _refuse(send, 405, "Events are read with GET.")
        elif self._authorize is None:
            await _refuse(send, 403, "Nobody has access until the host gives app(authorize).")
        elif access := await _granted(self._authorize, scope):
            await self._serve(access, _last_seen(scope), receive, send)
        else:
            await _refuse(send, 403, "Access denied.")

    async def _serve(self, access: Access, after: int | None, receive: Receive, send: Send) -> None:
        loop, ready = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            if not ready.is_set():
                with suppress(RuntimeError):  # The loop has closed.
                    loop.call_soon_threadsafe(ready.set)

        feed = Feed(access, self._queue_size, wake, after)
        # Before the response starts, so that a run begun on the page's "open" is seen whole.
        self._hub.add(feed)
        # Two tasks, because a client that stops reading blocks `send` even after it has left.
        tasks = [
            asyncio.create_task(self._write(feed, ready, after or 0, send)),
            asyncio.create_task(_disconnect(receive)),
        ]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                with suppress(OSError):  # How some servers say that the client has gone.
                    task.result()
        finally:
            self._hub.remove(feed)
            feed.discard()
            for task in tasks:
                task.cancel()

    async def _write(self, feed: Feed, ready: asyncio.Event, after: int, send: Send) -> None:
        delivering.set(True)

        async def write(chunk: bytes) -> None:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})

        await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
        # With an id from the start, a client cut off before any event still learns of its gap.
        await write(b"retry: %d\nid: %d\n\n" % (_RETRY_MILLISECONDS, after))
        while True:
            ready.clear()
            closed = feed.closed
            while taken := feed.take():
                await write(b"id: %d\ndata: %b\n\n" % (taken[0], numbered(*taken)))
                await asyncio.sleep(0)  # `send` need not yield, and the agent may share this loop.
            if closed:
                break
            try:
                async with asyncio.timeout(self._heartbeat):
                    await ready.wait()
            except TimeoutError:
                await write(b": heartbeat\n\n")
        await send({"type": "http.response.body"})


async def _granted(authorize: Authorize, scope: Message) -> Access | None:
    answer: object = authorize(scope)
    if inspect.isawaitable(answer):
        answer = await answer
    if answer is None or isinstance(answer, Access):
        return answer
    raise TypeError(
        f"authorize returned a {type(answer).__name__}; "
        "return live.Access(conversation_id, view) to allow, or None to deny"
    )


def _last_seen(scope: Message) -> int | None:
    """The number in Last-Event-ID. Even one that is not ours says that the client was away."""
    given = dict(scope["headers"]).get(b"last-event-id")
    if given is None:
        return None
    return int(given) if re.fullmatch(rb"\d{1,15}", given) else 0


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def _refuse(send: Send, status: int, reason: str) -> None:
    headers = [(b"content-type", b"text/plain; charset=utf-8"), (b"allow", b"GET")]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": reason.encode()})
