"""The metric of dropped spans."""

import os
import threading
from collections import Counter

from opentelemetry.metrics import CallbackOptions, Observation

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

    def read(self) -> list[Observation]:
        spans = dict(self._spans)
        return [Observation(count, {_names.CAUSE: cause}) for cause, count in spans.items()]


def totals() -> Totals:
    if settings.meter:
        settings.meter()  # A forked child that measures nothing else starts reporting here.
    return _totals.setdefault(os.getpid(), Totals())


def _read(_: CallbackOptions) -> list[Observation]:
    ours = _totals.get(os.getpid())
    return ours.read() if ours else []


meters.observe(
    lambda meter: meter.create_observable_counter(
        _names.DROPPED_METRIC, [_read], "{span}", "Spans that a destination never got."
    )
)
