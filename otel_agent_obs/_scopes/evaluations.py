"""A verdict as the GenAI conventions' evaluation event.

The conventions' events are log records. Where the host collects none, the event goes on the
verdict's span as that is exported. It is never a span's attributes: Jaeger would hide ours.
"""

import inspect
import sys
from typing import Any

from otel_agent_obs import _names

# Renamed in OpenTelemetry 1.46. A host that has a logger provider has imported one of them.
_LOGS, _FORMER_LOGS = _APIS = ("opentelemetry.logs", "opentelemetry._logs")

_found: tuple[object, Any] = (None, None)


def evaluation(check: str, verdict: str, reason: str) -> dict[str, str | float]:
    attributes: dict[str, str | float] = {
        _names.EVALUATION_NAME: check,
        _names.EVALUATION_LABEL: verdict,
        _names.EVALUATION_EXPLANATION: reason,
    }
    # One that is in doubt has no number, which would pass for a known result in an average.
    if verdict in ("observed", "not_observed"):
        attributes[_names.EVALUATION_VALUE] = float(verdict == "observed")
    return attributes


def host_logger() -> Any:
    """Our logger of the host's provider, or None."""
    global _found
    api = sys.modules.get(_LOGS) or sys.modules.get(_FORMER_LOGS)
    # Another thread may be half-way through importing it.
    find = getattr(api, "get_logger_provider", None)
    if find and (provider := find()) is not _found[0]:
        _found = provider, _logger_of(provider)
    return _found[1]


def _logger_of(provider: Any) -> Any:
    if type(provider).__module__.startswith(_APIS):  # a stand-in
        return None
    logger = provider.get_logger(_names.LIBRARY)
    # Older versions take only a record of the SDK's own class.
    return logger if "event_name" in inspect.signature(logger.emit).parameters else None
