"""The metric of dropped spans."""

import os
import threading
from collections import Counter

from opentelemetry.metrics import CallbackOptions, Meter, Observation

from otel_agent_obs import _names
from otel_agent_obs._scopes import meters
from otel_agent_obs._scopes.settings import settings

# By process id, so that a forked child does not report its parent's.
_totals: dict[int, "Totals"] = {}


class Totals:
    """Not the SDK's counter, whose lock a span that ends inside a finalizer could meet twice."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._spans: Counter[str] = Counter()

    def add(self, spans: int, cause: str) -> None:
        with self._lock:
            self._spans[cause] += spans

    def read(self) -> Counter[str]:
        with self._lock:
            return self._spans.copy()


def totals() -> Totals:
    if settings.meter:
        settings.meter()  # A forked child that measures nothing else starts reporting here.
    return _totals.setdefault(os.getpid(), Totals())


def _register(meter: Meter) -> None:
    # A meter from a later `configure` must not report an earlier one's losses as news.
    earlier = {pid: each.read() for pid, each in dict(_totals).items()}

    def read(_: CallbackOptions) -> list[Observation]:
        pid = os.getpid()
        new = _totals.get(pid, Totals()).read() - earlier.get(pid, Counter())
        return [Observation(spans, {_names.CAUSE: cause}) for cause, spans in new.items()]

    meter.create_observable_counter(
        _names.DROPPED_METRIC, [read], "{span}", "Spans that a destination never got."
    )


meters.observe(_register)
