"""What `configure` may start beside the traces, metrics and `on_verdict`, and their end."""

import atexit
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from opentelemetry.sdk.resources import Resource

from otel_agent_obs._assessment.traced import TracedVerdict
from otel_agent_obs._export.delivery import EXIT_SECONDS
from otel_agent_obs._export.processes import at_worker_exit
from otel_agent_obs._export.scores import Scores
from otel_agent_obs._scopes.settings import settings

if TYPE_CHECKING:  # The SDK's metrics are slow to import.
    from otel_agent_obs._export.metrics import Metrics

_LAST_METRICS_SECONDS = 1.0


def open_metrics(
    endpoint: str | None, file: str | os.PathLike[str] | None, resource: Resource
) -> "Metrics | None":
    from otel_agent_obs._export.metric_destinations import openers
    from otel_agent_obs._export.metrics import Metrics

    found = openers(endpoint, file)
    return Metrics(found, resource) if found else None


class _Extras:
    def __init__(self) -> None:
        self._metrics: Metrics | None = None
        self._scores: Scores | None = None

    def use_metrics(self, metrics: "Metrics | None", timeout: float) -> bool:
        earlier, self._metrics = self._metrics, metrics
        settings.meter = metrics.meter if metrics else None
        return earlier is None or earlier.shutdown(timeout)

    def use_on_verdict(
        self, receive: Callable[[TracedVerdict], object] | None, timeout: float
    ) -> bool:
        earlier, self._scores = self._scores, None if receive is None else Scores(receive)
        settings.on_verdict = self._scores.submit if self._scores else None
        if self._scores:
            # Anew, so that it runs before the exit of the client that the function sends through.
            atexit.unregister(_end_scores)
            atexit.register(_end_scores)
        return earlier is None or earlier.shutdown(timeout)

    def flushes(self) -> list[Callable[[float], bool]]:
        return [each.flush for each in (self._metrics, self._scores) if each]


extras = _Extras()


def _end_scores() -> None:
    extras.use_on_verdict(None, EXIT_SECONDS)


def _end_all() -> None:
    _end_scores()
    extras.use_metrics(None, _LAST_METRICS_SECONDS)


# Before any pipeline is, so that it runs after them, and the spans that they drop are counted.
atexit.register(_end_all)
at_worker_exit(_end_all)
