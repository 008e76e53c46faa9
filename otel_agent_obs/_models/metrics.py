"""The GenAI conventions' metrics of tokens and time, under their present and their former names."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from opentelemetry.context import Context

from otel_agent_obs import _names
from otel_agent_obs._scopes.meters import PerMeter

if TYPE_CHECKING:
    from opentelemetry.metrics import Histogram, Meter

# Each has few values. An id or content here would make a series for every call.
_DIMENSIONS = (_names.OPERATION, _names.PROVIDER, _names.REQUEST_MODEL, _names.RESPONSE_MODEL)
_TOKEN_TYPES = {_names.INPUT_TOKENS: "input", _names.OUTPUT_TOKENS: "output"}
_MODALITY = "gen_ai.token.modality"

_INFERENCE = "gen_ai.client.inference"
_EMBEDDINGS = "gen_ai.client.embeddings"
_FAMILIES = {
    **dict.fromkeys([_names.CHAT, "generate_content", "text_completion"], _INFERENCE),
    "embeddings": _EMBEDDINGS,
}
_COUNTERS = {
    _names.INPUT_TOKENS: ("input_tokens", "Input tokens, cached ones included."),
    _names.OUTPUT_TOKENS: ("output_tokens", "Output tokens, reasoning included."),
    _names.CACHE_READ_TOKENS: ("cache_read.input_tokens", "Input tokens read from a cache."),
    _names.CACHE_CREATION_TOKENS: ("cache_write.input_tokens", "Input tokens written to a cache."),
    _names.REASONING_TOKENS: ("reasoning.output_tokens", "Output tokens spent on reasoning."),
}
# The bucket boundaries that the conventions advise, by unit.
_BUCKETS = {
    "{token}": [4.0**power for power in range(14)],
    "s": [0.01 * 2**power for power in range(14)],
}


class Instruments:
    def __init__(self, meter: "Meter") -> None:
        def histogram(name: str, unit: str, description: str) -> "Histogram":
            return meter.create_histogram(
                name, unit, description, explicit_bucket_boundaries_advisory=_BUCKETS[unit]
            )

        self._tokens = histogram(
            _names.TOKEN_USAGE_METRIC, "{token}", "Number of input and output tokens used."
        )
        self._duration = histogram(_names.DURATION_METRIC, "s", "GenAI operation duration.")
        self._durations = {
            family: histogram(f"{family}.duration", "s", "How long a call took.")
            for family in (_INFERENCE, _EMBEDDINGS)
        }
        self._first_chunk = histogram(
            f"{_INFERENCE}.time_to_first_chunk", "s", "How long a stream took to begin."
        )
        self._per_call = {
            family: {
                key: histogram(f"{family}.operation.{_COUNTERS[key][0]}", "{token}", "In one call.")
                for key in keys
            }
            for family, keys in [(_INFERENCE, _TOKEN_TYPES), (_EMBEDDINGS, [_names.INPUT_TOKENS])]
        }
        self._counters = {
            key: meter.create_counter(f"{_INFERENCE}.usage.{name}", "{token}", description)
            for key, (name, description) in _COUNTERS.items()
        }

    def record(self, summary: Mapping[str, Any], seconds: float, context: Context | None) -> None:
        """Record one call from its attributes. The context lets an exemplar point to its span."""
        call = {key: summary[key] for key in _DIMENSIONS if key in summary}
        ending = {key: summary[key] for key in (*_DIMENSIONS, _names.ERROR_TYPE) if key in summary}
        self._duration.record(seconds, ending, context)
        for key, kind in _TOKEN_TYPES.items():
            if key in summary:
                self._tokens.record(summary[key], {**call, _names.TOKEN_TYPE: kind}, context)
        if family := _FAMILIES.get(summary[_names.OPERATION]):
            self._durations[family].record(seconds, ending, context)
            for key, histogram in self._per_call[family].items():
                histogram.record(summary.get(key, 0), ending, context)
        if family == _INFERENCE:
            if _names.TIME_TO_FIRST_CHUNK in summary:
                self._first_chunk.record(summary[_names.TIME_TO_FIRST_CHUNK], call, context)
            for key, counter in self._counters.items():
                for modality, tokens in _by_modality(summary, key):
                    counter.add(tokens, call | modality, context)


def _by_modality(summary: Mapping[str, Any], total: str) -> Iterator[tuple[dict[str, str], int]]:
    """Shares that add up to the total, so that a sum over all modalities counts each token once."""
    rest = summary.get(total, 0)
    for (whole, modality), key in _names.MODALITY_TOKENS.items():
        if whole == total and 0 < (tokens := summary.get(key, 0)) <= rest:
            rest -= tokens
            yield {_MODALITY: modality}, tokens
    if rest > 0:
        yield {} if total == _names.REASONING_TOKENS else {_MODALITY: "unknown"}, rest


instruments = PerMeter(Instruments)
