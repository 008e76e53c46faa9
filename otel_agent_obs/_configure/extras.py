"""What `configure` may start beside the traces, metrics and `on_verdict`, and their end."""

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


class _Extras:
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
            # Anew, so that it runs before the exit of the client that the function sends through.
            atexit.unregister(_end_verdicts)
            atexit.register(_end_verdicts)
        return earlier is None or earlier.shutdown(timeout)

    def flushes(self) -> list[Callable[[float], bool]]:
        return [each.flush for each in (self._metrics, self._verdicts) if each]


extras = _Extras()


def _end_verdicts() -> None:
    extras.use_on_verdict(None, EXIT_SECONDS)


def _end_all() -> None:
    _end_verdicts()
    extras.use_metrics(None, _LAST_METRICS_SECONDS)


# Before any pipeline is, so that it runs after them, and the spans that they drop are counted.
atexit.register(_end_all)
at_worker_exit(_end_all)
