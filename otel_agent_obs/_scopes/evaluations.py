"""A verdict as the GenAI conventions' evaluation event.

The conventions' events are log records. Where the host collects none, the event goes on the
verdict's span as that is exported. It is never a span's attributes: Jaeger would hide ours.
"""

import inspect

from opentelemetry import _logs

from otel_agent_obs import _names

# Older versions of OpenTelemetry take only a record of the SDK's own class.
_CAN_EMIT = "event_name" in inspect.signature(_logs.Logger.emit).parameters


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


def host_logs() -> _logs.LoggerProvider | None:
    provider = _logs.get_logger_provider()
    is_stand_in = type(provider).__module__.startswith(_logs.__name__)
    return provider if _CAN_EMIT and not is_stand_in else None
