"""Makes events of what the agent's thread noted down, on another thread, and fills the feeds."""

import threading
from collections.abc import Callable

from otel_agent_obs import _names
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.forks import PerProcess
from otel_agent_obs._runtime.workers import Worker
from otel_agent_obs.live._access import ALL, ViewName
from otel_agent_obs.live._feed import Feed, delivering
from otel_agent_obs.live._happenings import Happening, Progress, Views

_MAX_HAPPENINGS = 10_000
_MAX_BYTES = 64 * 1024 * 1024

_Entry = tuple[Happening, tuple[Feed, ...]]  # a happening, and the feeds that it is for


class Hub:
    def __init__(self, views: Views, on_change: Callable[[], None]) -> None:
        """`on_change` is called, under the lock, when a feed has come or gone."""
        self.views = views
        self.closed = False
        self._on_change = on_change
        # By conversation. The tuples are replaced, never changed, so publishing needs no lock.
        self._feeds: dict[object, tuple[Feed, ...]] = {}
        self._lock = PerProcess(threading.RLock)
        self._worker = Worker("live", self._fill, max_items=_MAX_HAPPENINGS, max_bytes=_MAX_BYTES)

    @property
    def lock(self) -> threading.RLock:
        return self._lock.get()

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
        return self._worker.wait(timeout)

    def publish(self, happening: Happening) -> None:
        conversation = happening.position.ids.get(_names.CONVERSATION_ID)
        feeds = self._feeds.get(conversation, ()) + self._feeds.get(ALL, ())
        if not (isinstance(happening, Progress) or happening.is_phase):
            feeds = tuple(feed for feed in feeds if feed.access.view != "user")
        if feeds and not delivering.get():
            for _, missed in self._worker.put((happening, feeds), happening.size):
                for feed in missed:
                    feed.lose()

    def _fill(self, entry: _Entry) -> None:
        delivering.set(True)
        happening, feeds = entry
        bodies: dict[ViewName, bytes] = {}
        for feed in feeds:
            view = feed.access.view
            try:
                if view not in bodies:
                    bodies[view] = happening.event(view, self.views)
            except Exception:
                faults.report("making a live event")
                feed.lose()
            else:
                feed.put(bodies[view])
