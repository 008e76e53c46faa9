"""Takes facts from the agent, words them on a thread of its own, and fills the feeds."""

import threading
from collections.abc import Callable

from otel_agent_obs import _names
from otel_agent_obs._runtime import faults
from otel_agent_obs.live._access import ALL, ViewName
from otel_agent_obs.live._facts import Fact, Progress, Views
from otel_agent_obs.live._feed import Feed
from otel_agent_obs.live._queues import Backlog, Forkable, Worker, delivering

_MAX_FACTS = 10_000
_MAX_BYTES = 64 * 1024 * 1024

# A fact and those whom it is for, or a marker that is set once the facts before it are out.
_Entry = tuple[Fact, tuple[Feed, ...]] | threading.Event


class Hub(Forkable):
    def __init__(self, views: Views, on_change: Callable[[], None]) -> None:
        """`on_change` is called, under the lock, when a feed has come or gone."""
        self.views = views
        self.closed = False
        self._on_change = on_change
        # By conversation. The tuples are replaced, never changed, so publishing needs no lock.
        self._feeds: dict[object, tuple[Feed, ...]] = {}
        self._inbox: Backlog[_Entry] = Backlog(_MAX_FACTS, _MAX_BYTES)
        self._worker = Worker(self._word_next, "obs-live")
        super().__init__()

    def renew(self) -> None:
        self.lock = threading.RLock()

    @property
    def watched(self) -> bool:
        return bool(self._feeds)

    def add(self, feed: Feed) -> None:
        scope = feed.access.conversation_id
        with self.lock:
            if self.closed:
                feed.close()
            else:
                self._feeds[scope] = (*self._feeds.get(scope, ()), feed)
                self._on_change()

    def remove(self, feed: Feed) -> None:
        scope = feed.access.conversation_id
        with self.lock:
            if others := tuple(f for f in self._feeds.get(scope, ()) if f is not feed):
                self._feeds[scope] = others
            else:
                self._feeds.pop(scope, None)
            self._on_change()

    def close(self, timeout: float) -> None:
        with self.lock:
            self.closed = True
            scopes, self._feeds = self._feeds, {}
            self._on_change()
        if scopes:
            self.wait(timeout)
        for feeds in scopes.values():
            for feed in feeds:
                feed.close()

    def wait(self, timeout: float) -> bool:
        """Wait until what has been published is in the feeds."""
        if self._worker.wait(0):
            return True
        # Not until the worker is idle, which on a busy server it may never be.
        passed = threading.Event()
        self._post(passed, 0)
        return passed.wait(timeout)

    def publish(self, fact: Fact) -> None:
        conversation = fact.place.ids.get(_names.CONVERSATION_ID)
        feeds = self._feeds.get(conversation, ()) + self._feeds.get(ALL, ())
        if not (isinstance(fact, Progress) or fact.is_phase):
            feeds = tuple(feed for feed in feeds if feed.access.view != "user")
        if feeds and not delivering.get():
            self._post((fact, feeds), fact.size)

    def _post(self, entry: _Entry, size: int) -> None:
        for dropped in self._inbox.put(entry, size):
            if isinstance(dropped, threading.Event):
                dropped.set()
            else:
                for feed in dropped[1]:
                    feed.lose()
        self._worker.wake()

    def _word_next(self) -> bool:
        entry = self._inbox.take()
        if isinstance(entry, threading.Event):
            entry.set()
        elif entry is not None:
            self._word(*entry)
        return entry is not None

    def _word(self, fact: Fact, feeds: tuple[Feed, ...]) -> None:
        bodies: dict[ViewName, bytes] = {}
        for feed in feeds:
            view = feed.access.view
            try:
                if view not in bodies:
                    bodies[view] = fact.worded(view, self.views)
            except Exception:
                faults.report("wording a live event")
                feed.lose()
            else:
                feed.put(bodies[view])
