"""`EventStream`: the span processor that subscribers attach to."""

import time
from collections.abc import Iterable
from weakref import WeakSet

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from otel_agent_obs._payload.policy import RULES, Display
from otel_agent_obs._projection.projector import Projector, require_globs
from otel_agent_obs._runtime.functions import is_async, is_generator
from otel_agent_obs._runtime.validation import require_callback, require_period
from otel_agent_obs._scopes import progress
from otel_agent_obs._scopes.settings import settings
from otel_agent_obs.live._access import Access, Conversation, ViewName
from otel_agent_obs.live._follower import Follower
from otel_agent_obs.live._happenings import Views
from otel_agent_obs.live._hub import Hub
from otel_agent_obs.live._observers import Observer, Subscription
from otel_agent_obs.live._sse import App, Authorize

_EXIT_SECONDS = 0.25


class EventStream(SpanProcessor):
    """Turns the starts and ends of spans, and `obs.progress()`, into events for subscribers.

    Example:
        >>> from opentelemetry import trace
        >>> from otel_agent_obs import live
        >>> obs.configure("support", file="trace.jsonl")
        >>> stream, events = live.EventStream(), []
        >>> trace.get_tracer_provider().add_span_processor(stream)
        >>> with stream.subscribe(events.append, conversation_id="chat-7"):
        ...     with obs.agent("support", conversation_id="chat-7"), obs.activity("reply"):
        ...         pass
        >>> [event.type for event in events]
        ['phase.started', 'phase.ended']

    Args:
        keep: Globs that the summary view lets through, besides those given to `configure`.
        display: A policy for every span, besides that given to `configure`.
        queue_size: How many events a subscriber may fall behind before it loses the oldest.

    Raises:
        ValueError: `display` has an unknown rule, or `queue_size` is not above 0.
    """

    def __init__(
        self, *, keep: Iterable[str] = (), display: Display | None = None, queue_size: int = 1000
    ) -> None:
        self._keep = require_globs(keep)
        Projector("summary", self._keep, display)  # Refuses what is not valid.
        if type(queue_size) is not int or queue_size < 1:
            raise ValueError(f"queue_size must be a whole number above 0, not {queue_size!r}")
        self._display = dict(display or {})
        self._queue_size = queue_size
        self._follower: Follower | None = None
        self._subscriptions: WeakSet[Subscription] = WeakSet()
        self._configured = settings.keep, settings.display
        self._hub = Hub(self._views(), self._follow)
        self._follow()

    def subscribe(
        self, observer: Observer, *, conversation_id: Conversation, view: ViewName = "user"
    ) -> Subscription:
        """Call `observer(event)`, on a thread of its own, for each event from now on."""
        if not callable(observer) or is_async(observer) or is_generator(observer):
            raise TypeError(
                "observer must be a plain function of the event. It has a thread of its own, "
                "from which asyncio.run_coroutine_threadsafe reaches an event loop"
            )
        require_callback("observer", observer, ("event",), can_await=False)
        access = Access(conversation_id, view)
        with self._hub.lock:
            subscription = Subscription(self._hub, observer, access, self._queue_size)
            self._subscriptions.add(subscription)
        return subscription

    def app(self, authorize: Authorize | None = None, *, heartbeat: float = 15) -> App:
        """An ASGI app that serves the events as Server-Sent Events.

        Args:
            authorize: A function, plain or async, of a request's ASGI scope. It returns
                `live.Access(conversation_id, view)`, or None to deny. Without it, all are denied.
            heartbeat: Seconds of silence after which a comment is sent, to keep proxies waiting.
        """
        if authorize is not None and not callable(authorize):
            raise TypeError("authorize must be a function of the ASGI scope that returns an Access")
        if authorize is not None:
            require_callback("authorize", authorize, ("scope",), can_await=True)
        require_period("heartbeat", heartbeat)
        return App(self._hub, authorize, self._queue_size, heartbeat)

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if self._configured != (settings.keep, settings.display):
            with self._hub.lock:
                self._hub.views = self._views()
                self._follow()
                self._configured = settings.keep, settings.display
        if follower := self._follower:
            follower.on_start(span, parent_context)

    def on_end(self, span: ReadableSpan) -> None:
        if follower := self._follower:
            follower.on_end(span)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Waits for nobody: a subscriber must not slow a host that flushes after each request."""
        return True

    def shutdown(self) -> None:
        """End every subscription and response, after a moment for observers to catch up."""
        deadline = time.monotonic() + _EXIT_SECONDS
        with self._hub.lock:
            subscriptions = list(self._subscriptions)
        self._hub.close(_EXIT_SECONDS)
        for subscription in subscriptions:
            subscription.close(deadline - time.monotonic())

    def _views(self) -> Views:
        keep, display = (*settings.keep, *self._keep), dict(settings.display or {})
        for field, rule in self._display.items():
            display[field] = max(rule, display.get(field, rule), key=RULES.index)
        return Views(Projector("summary", keep, display), Projector("transparent", keep, display))

    def _follow(self) -> None:
        """Follow spans only while someone is watching, unless the stream has masks of its own.

        It then needs each call's input from the start, to mask it for a subscriber who comes late.
        """
        hub, follower = self._hub, self._follower
        if hub.closed or not (hub.watched or hub.views.summary.policy.conceals):
            self._follower = None
            if follower:
                progress.listeners.remove(follower.on_progress)
                follower.shutdown()
        elif follower:
            follower.use(hub.views.transparent)
        else:
            self._follower = Follower(hub.views, hub.publish)
            progress.listeners.append(self._follower.on_progress)
