"""The cost of a model call, from the table that the `prices` extra installs. Nothing is fetched."""

import contextlib
import functools
import os
import threading
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from otel_agent_obs import _faults, _names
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

# A process forked in the middle of the import would wait for ever for it to finish.
_loading = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )


def cost(summary: Mapping[str, Any], facts: Facts, *, provider_given: bool) -> float | None:
    """US dollars for the usage among a call's attributes, or None if the price is unknown."""
    try:
        return _cost(summary, facts, provider_given)
    except Exception:
        _faults.report("pricing a model call")
        return None


def _cost(summary: Mapping[str, Any], facts: Facts, provider_given: bool) -> float | None:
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
def load_meanwhile() -> None:
    """Load the table in the background, while the first model is still answering."""
    with contextlib.suppress(RuntimeError):  # The interpreter is shutting down.
        threading.Thread(target=_library, name="agent_obs prices", daemon=True).start()


@functools.cache
def _library() -> ModuleType | None:
    with _loading:
        try:
            import genai_prices
            import genai_prices.data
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
