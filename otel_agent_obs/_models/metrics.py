"""The GenAI conventions' histograms of token usage and duration."""

from collections.abc import Mapping
from typing import Any

from opentelemetry import metrics
from opentelemetry.context import Context

from otel_agent_obs import _names

# Each has few values. An id or content here would make a series for every call.
_DIMENSIONS = (_names.OPERATION, _names.PROVIDER, _names.REQUEST_MODEL, _names.RESPONSE_MODEL)
_TOKEN_TYPES = {_names.INPUT_TOKENS: "input", _names.OUTPUT_TOKENS: "output"}


class Histograms:
    """With the bucket boundaries that the conventions advise."""

    def __init__(self, meter: metrics.Meter) -> None:
        self._tokens = meter.create_histogram(
            _names.TOKEN_USAGE_METRIC,
            "{token}",
            "Number of input and output tokens used.",
            explicit_bucket_boundaries_advisory=[4**power for power in range(14)],
        )
        self._duration = meter.create_histogram(
            _names.DURATION_METRIC,
            "s",
            "GenAI operation duration.",
            explicit_bucket_boundaries_advisory=[0.01 * 2**power for power in range(14)],
        )

    def record(self, summary: Mapping[str, Any], seconds: float, context: Context | None) -> None:
        """Record one call from its attributes. The context lets an exemplar point to its span."""
        dimensions = {key: summary[key] for key in _DIMENSIONS if key in summary}
        for key, kind in _TOKEN_TYPES.items():
            if key in summary:
                self._tokens.record(summary[key], {**dimensions, _names.TOKEN_TYPE: kind}, context)
        if _names.ERROR_TYPE in summary:
            dimensions[_names.ERROR_TYPE] = summary[_names.ERROR_TYPE]
        self._duration.record(seconds, dimensions, context)


_current: tuple[object, Histograms | None] = (None, None)


def histograms() -> Histograms | None:
    """Those of the global meter provider, or None while no provider is installed."""
    global _current
    provider = metrics.get_meter_provider()
    if provider is not _current[0]:
        # The API's stand-in has no public name, but none of the API's own providers records.
        absent = type(provider).__module__.startswith(metrics.__name__)
        _current = provider, None if absent else Histograms(provider.get_meter(_names.LIBRARY))
    return _current[1]
