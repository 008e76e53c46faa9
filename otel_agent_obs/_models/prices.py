"""The cost of a model call, from the table that the `prices` extra installs. Nothing is fetched."""

import functools
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from otel_agent_obs import _names
from otel_agent_obs._models.replies.facts import Facts

_UNITS = {
    _names.INPUT_TOKENS: "input_tokens",
    _names.OUTPUT_TOKENS: "output_tokens",
    _names.CACHE_READ_TOKENS: "cache_read_tokens",
    _names.CACHE_CREATION_TOKENS: "cache_write_tokens",
    _names.REASONING_TOKENS: "output_reasoning_tokens",
}
# The conventions' names for providers that the table knows by another.
_PROVIDERS = {"gcp.gen_ai": "google", "x_ai": "x-ai"}


def cost(summary: Mapping[str, Any], facts: Facts, *, provider_given: bool) -> float | None:
    """US dollars for the usage among a call's attributes, or None if the price is unknown."""
    usage = {unit: summary[key] for key, unit in _UNITS.items() if summary.get(key)}
    models = (summary.get(_names.RESPONSE_MODEL), summary.get(_names.REQUEST_MODEL))
    if not (usage and any(models) and (library := _library())):
        return None
    listing = _listing(summary.get(_names.PROVIDER), provider_given, models)
    if listing is None:
        return None
    if facts.hour_cache_tokens:
        usage["cache_write_1h_tokens"] = facts.hour_cache_tokens
    model, provider = listing
    try:
        price = library.calc_price(
            library.Usage(**usage), model, provider_id=provider, price_context=facts.price_terms
        )
    except ValueError:  # The counts contradict each other.
        return None
    # The table also gives zero for a model that it prices by the page or the minute.
    return float(price.total_price) or None


@functools.cache
def _library() -> ModuleType | None:
    try:
        import genai_prices
    except ImportError:
        return None
    return genai_prices


@functools.lru_cache(maxsize=256)
def _listing(
    provider: str | None, provider_given: bool, models: tuple[str | None, ...]
) -> tuple[str, str | None] | None:
    """The model and provider to look up. Cached, because a miss searches the whole table."""
    from genai_prices import Usage, calc_price

    named = _PROVIDERS.get(provider or "", provider)
    # A reply in OpenAI's form may be anyone's, so an inferred provider is only the first guess.
    for seller in [named] if provider_given else [named, None]:
        for model in filter(None, models):
            try:
                calc_price(Usage(), model, provider_id=seller)
            except LookupError:
                continue
            return model, seller
    return None
