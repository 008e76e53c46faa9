"""The cost of a model call, from the table that the `prices` extra installs. Nothing is fetched."""

import contextlib
import functools
import threading
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from otel_agent_obs import _names
from otel_agent_obs._models.replies.facts import Facts
from otel_agent_obs._runtime import faults, uwsgi
from otel_agent_obs._runtime.forks import ForkAware

Units = dict[str, int]

_UNITS = {
    _names.INPUT_TOKENS: "input_tokens",
    _names.OUTPUT_TOKENS: "output_tokens",
    _names.CACHE_READ_TOKENS: "cache_read_tokens",
    _names.CACHE_CREATION_TOKENS: "cache_write_tokens",
    _names.REASONING_TOKENS: "output_reasoning_tokens",
}
_MODALITY_UNITS = {
    _names.INPUT_TOKENS: "input_{}_tokens",
    _names.OUTPUT_TOKENS: "output_{}_tokens",
    _names.CACHE_READ_TOKENS: "cache_{}_read_tokens",
}
# Nobody imitates these, so a model that they serve must not be priced as its maker's.
_ONLY_SELLERS = ("ollama", "aws.bedrock")
# The conventions' names for providers that the table knows by another.
_PROVIDERS = {"gcp.gen_ai": "google", "x_ai": "x-ai"}


class _Import(ForkAware):
    """A process forked in the middle of the table's import would wait for ever for it to finish."""

    lock = threading.Lock()

    def before_fork(self) -> None:
        self.lock.acquire()

    def after_fork(self, *, child: bool) -> None:
        self.lock.release()


_import = _Import()


def cost(summary: Mapping[str, Any], facts: Facts, *, provider_given: bool) -> float | None:
    """US dollars for the usage among a call's attributes, or None if the price is unknown."""
    try:
        return _cost(summary, facts, provider_given)
    except Exception:
        faults.report("pricing a model call")
        return None


def _cost(summary: Mapping[str, Any], facts: Facts, provider_given: bool) -> float | None:
    models = (summary.get(_names.RESPONSE_MODEL), summary.get(_names.REQUEST_MODEL))
    if not (any(map(summary.get, _UNITS)) and any(models) and _library()):
        return None
    provider = summary.get(_names.PROVIDER)
    only_seller = provider_given or provider in _ONLY_SELLERS
    total = 0.0
    for model, tokens, details in _bills(summary, facts):
        listing = _listing(provider, only_seller, (model,) if model else models)
        if listing is None or (price := _price(listing, tokens, details, facts)) is None:
            return None
        total += price
    # The table also gives zero for a model that it prices by the page or the minute.
    return total or None


def _bills(summary: Mapping[str, Any], facts: Facts) -> list[tuple[str | None, Units, Units]]:
    """For each request that is billed: its own model if it has one, its totals and its details."""
    totals = facts.totals()
    if any(summary.get(key) != totals.get(key) for key in _UNITS):  # The user stated others.
        return [(None, _tokens(summary), facts.price_units)]
    if not facts.rounds:
        return [(None, _tokens(summary), facts.price_units | _modalities(facts))]
    # Each on its own, since a long request is billed at a higher rate than two short ones.
    bills = [(one.model, _tokens(one.usage), one.price_units) for one in facts.rounds]
    fees = {unit: n for unit, n in facts.price_units.items() if not unit.endswith("_tokens")}
    return [*bills, (None, {}, fees)]


def _tokens(usage: Mapping[str, Any]) -> Units:
    return {unit: usage[key] for key, unit in _UNITS.items() if usage.get(key)}


def _modalities(facts: Facts) -> Units:
    """The table wants a modality's share of the cache to be stated, even if that is none."""
    found = {modality for _, modality in facts.shares} & {"audio", "image", "video"}
    return {
        unit.format(modality): facts.shares.get((total, modality), 0)
        for modality in found
        for total, unit in _MODALITY_UNITS.items()
    }


def _price(
    listing: tuple[str, str | None], tokens: Units, details: Units, facts: Facts
) -> float | None:
    from genai_prices import Usage, calc_price

    model, provider = listing
    for units in tokens | details, tokens:
        with contextlib.suppress(ValueError):  # The counts contradict each other.
            price = calc_price(
                Usage(**units), model, provider_id=provider, price_context=facts.price_terms
            )
            return float(price.total_price)
    return None


@functools.cache
def load_meanwhile() -> None:
    """Load the table in the background, while the first model is still answering."""
    from otel_agent_obs._runtime.workers import start_thread  # Decorating needs no threads.

    if uwsgi.is_loading():
        return
    with contextlib.suppress(RuntimeError):  # The interpreter is shutting down.
        start_thread("prices", _library)


@functools.cache
def _library() -> ModuleType | None:
    with _import.lock:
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
