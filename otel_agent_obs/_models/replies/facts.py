"""What a reply says about itself, apart from its content."""

from typing import Any

from otel_agent_obs import _names
from otel_agent_obs._models.replies.fields import count, label


class Facts:
    """Filled from a whole reply, or chunk by chunk. Counts are running totals: the last stands."""

    model: str | None = None
    id: str | None = None
    error: str | None = None  # the code of a failure that the reply reports without raising
    uncached_tokens: int | None = None  # for an API that counts its input in separate shares
    hour_cache_tokens: int | None = None  # those of the cache writes that cost more

    def __init__(self) -> None:
        self.usage: dict[str, int] = {}
        self.finish_reasons: dict[int, str] = {}
        self.price_terms: dict[str, str] = {}

    def identify(self, model: object, id: object) -> None:
        self.model = label(model) or self.model
        self.id = label(id) or self.id

    def finish(self, choice: int, reason: object) -> None:
        if found := label(reason):
            self.finish_reasons[choice] = found

    def priced_by(self, term: str, value: object) -> None:
        if found := label(value):
            self.price_terms[term] = found

    def tally(
        self,
        *,
        input: object = None,
        output: object = None,
        cache_read: object = None,
        cache_creation: object = None,
        reasoning: object = None,
    ) -> None:
        """As the conventions count: input includes both cache counts, and output reasoning."""
        for key, value in (
            (_names.INPUT_TOKENS, input),
            (_names.OUTPUT_TOKENS, output),
            (_names.CACHE_READ_TOKENS, cache_read),
            (_names.CACHE_CREATION_TOKENS, cache_creation),
            (_names.REASONING_TOKENS, reasoning),
        ):
            if (tokens := count(value)) is not None:
                self.usage[key] = tokens

    def attributes(self) -> dict[str, Any]:
        known = {
            _names.RESPONSE_MODEL: self.model,
            _names.RESPONSE_ID: self.id,
            _names.FINISH_REASONS: tuple(why for _, why in sorted(self.finish_reasons.items())),
        }
        return {key: value for key, value in known.items() if value} | self.usage
