"""Starts and stops what `configure` offers besides traces: metrics, and `on_verdict`."""

import atexit
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from opentelemetry.sdk.resources import Resource

from otel_agent_obs._assessment.traced import TracedVerdict
from otel_agent_obs._configure.on_verdict import VerdictFeed
from otel_agent_obs._delivery.delivery import EXIT_SECONDS, at_worker_exit
from otel_agent_obs._scopes.settings import settings

if TYPE_CHECKING:  # The SDK's metrics are slow to import.
    from otel_agent_obs._configure.metrics import Metrics

_LAST_METRICS_SECONDS = 1.0


def open_metrics(
    endpoint: str | None, file: str | os.PathLike[str] | None, resource: Resource
) -> "Metrics | None":
    from otel_agent_obs._configure.metrics import Metrics, openers

    found = openers(endpoint, file)
    return Metrics(found, resource) if found else None


class _OtherOutputs:
    def __init__(self) -> None:
        self._metrics: Metrics | None = None
        self._verdicts: VerdictFeed | None = None

    def use_metrics(self, metrics: "Metrics | None", timeout: float) -> bool:
        earlier, self._metrics = self._metrics, metrics
        settings.meter = metrics.meter if metrics else None
        return earlier is None or earlier.shutdown(timeout)

    def use_on_verdict(
        self, receive: Callable[[TracedVerdict], object] | None, timeout: float
    ) -> bool:
        earlier, self._verdicts = self._verdicts, None if receive is None else VerdictFeed(receive)
        settings.on_verdict = self._verdicts.submit if self._verdicts else None
        if self._verdicts:
            # Exit handlers run newest first. Ours must run before that of the user's own client.
            atexit.unregister(_end_verdicts)
            atexit.register(_end_verdicts)
        return earlier is None or earlier.shutdown(timeout)

    def flushes(self) -> list[Callable[[float], bool]]:
        return [each.flush for each in (self._metrics, self._verdicts) if each]


other_outputs = _OtherOutputs()


def _end_verdicts() -> None:
    other_outputs.use_on_verdict(None, EXIT_SECONDS)


def _end_all() -> None:
    _end_verdicts()
    other_outputs.use_metrics(None, _LAST_METRICS_SECONDS)


# Registered before any pipeline, so it runs after them, and the last metrics count their drops.
atexit.register(_end_all)
at_worker_exit(_end_all)
