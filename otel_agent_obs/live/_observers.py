"""A subscriber in this process: a function, called on a thread of its own."""

import time
from collections.abc import Callable
from typing import Self

from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.validation import require_timeout
from otel_agent_obs._runtime.workers import Worker
from otel_agent_obs.live._access import Access
from otel_agent_obs.live._events import Event, event_from
from otel_agent_obs.live._feed import Feed, delivering
from otel_agent_obs.live._hub import Hub

Observer = Callable[[Event], object]


class Subscription:
    """What `EventStream.subscribe` gives. As a `with` block, it closes at the end.

    Example:
        >>> from otel_agent_obs import live
        >>> with live.EventStream().subscribe(print, conversation_id="chat-7") as subscription:
        ...     subscription.dropped, subscription.errors
        (0, 0)
    """

    def __init__(self, hub: Hub, observer: Observer, access: Access, queue_size: int) -> None:
        self._hub = hub
        self._observer = observer
        self._errors = 0
        # The feed holds the events, since it numbers them. The worker is only told to empty it.
        self._worker = Worker("observer", self._empty_feed, max_items=1)
        self._feed = Feed(access, queue_size, lambda: self._worker.put(None))
        hub.add(self._feed)

    @property
    def dropped(self) -> int:
        """How many events the observer has missed by falling behind."""
        return self._feed.dropped

    @property
    def errors(self) -> int:
        """How many times the observer has raised."""
        return self._errors

    def close(self, timeout: float = 2) -> bool:
        """Unsubscribe, and wait `timeout` seconds at most for the observer to catch up.

        True if it did. Called from an observer, this does not wait.
        """
        require_timeout(timeout)
        self._hub.remove(self._feed)
        deadline = time.monotonic() + (0 if delivering.get() else timeout)
        caught_up = self._hub.wait(deadline - time.monotonic())
        caught_up &= self._worker.wait(deadline - time.monotonic())
        self._feed.discard()
        self._worker.stop()
        return caught_up

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _empty_feed(self, _: None) -> None:
        delivering.set(True)
        while taken := self._feed.take():
            self._call_observer(event_from(*taken))

    def _call_observer(self, event: Event) -> None:
        try:
            self._observer(event)
        except BaseException as error:  # On this thread, even SystemExit would only end the feed.
            self._errors += 1
            if self._errors == 1:
                faults.logger.warning(
                    "A live observer raised %s. It goes on getting events, and further errors "
                    "are only counted, in its subscription's .errors.",
                    type(error).__name__,
                    exc_info=True,
                )
