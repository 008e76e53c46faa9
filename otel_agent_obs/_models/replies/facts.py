"""What a reply says about itself, apart from its content."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from otel_agent_obs import _names
from otel_agent_obs._models.replies import parts
from otel_agent_obs._models.replies.fields import Fields, count, fields, label

_CODE = re.compile(r"[\w.-]{1,64}", re.ASCII)  # Anything else may be a message, which is content.
# What an API may send beside an error.
_ENVELOPE = frozenset(
    [
        "error",
        "type",
        "object",
        "id",
        "request_id",
        "user_id",
        "event_id",
        "event_type",
        "model",
        "provider",
        "created",
        "status",
        "choices",
        "usage",
    ]
)


class Facts:
    """Filled from a whole reply, or chunk by chunk. Counts are running totals: the last stands."""

    provider: str | None = None
    model: str | None = None
    id: str | None = None
    error: str | None = None  # the code of a failure that the reply reports without raising
    uncached_tokens: int | None = None  # for an API that counts its input in separate shares
    promises_reason: bool = True  # whether a whole stream surely has a finish reason

    def __init__(self) -> None:
        self.usage: dict[str, int] = {}
        self.shares: dict[tuple[str, str], int] = {}  # by the key of a total, and a modality
        self.finish_reasons: dict[int, str] = {}
        self.choices: set[int] = set()  # those that a stream has begun, if it numbers them
        self.price_terms: dict[str, str] = {}
        self.price_units: dict[str, int] = {}  # what else is billed, by the price table's names
        self.rounds: list[Facts] = []  # the requests that the vendor made for this one, if several

    def identify(self, model: object, id: object) -> None:
        self.model = label(model) or self.model
        self.id = label(id) or self.id

    def finish(self, choice: int, reason: object) -> None:
        if found := label(reason):
            self.finish_reasons[choice] = found
            if parts.finish_reason(found) == "error":
                self.error = self.error or found

    @property
    def finished(self) -> bool:
        return bool(self.finish_reasons) and self.choices <= self.finish_reasons.keys()

    def fail(self, error: object) -> None:
        """Note a failure, given as the vendor's own record of it."""
        codes = (_code(fields(error).get(name)) for name in ("code", "type", "status"))
        self.error = next(filter(None, codes), self.error or "failed")

    def priced_by(self, term: str, value: object) -> None:
        if found := label(value):
            self.price_terms[term] = found

    def billed_for(self, unit: str, value: object) -> None:
        if found := count(value):
            self.price_units[unit] = found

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

    def add_reasoning_left_out(self, grand_total: object) -> None:
        """Some servers of OpenAI's form count reasoning beside the output. The total shows it."""
        if (output := self.usage.get(_names.OUTPUT_TOKENS)) is None:
            return
        reasoning, model = self.usage.get(_names.REASONING_TOKENS, 0), self.model or ""
        if (grand := count(grand_total)) is None:
            beside = reasoning if reasoning > output or model.startswith("grok") else 0
        else:
            beside = grand - output - self.usage.get(_names.INPUT_TOKENS, 0)
        # Gemini's server gives no count of reasoning but that difference.
        if beside > 0 and (beside == reasoning or ("gemini" in model and not reasoning)):
            self.tally(output=output + beside, reasoning=beside)

    def divide(self, total: str, shares: Iterable[tuple[object, object]]) -> None:
        """Note how many tokens of a total are of each modality."""
        found: Counter[tuple[str, str]] = Counter()
        for modality, tokens in shares:
            name = (label(modality) or "").lower()
            # A document's pages are read, and billed, as images.
            found[total, "image" if name == "document" else name] += count(tokens) or 0
        self.shares.update(+found)

    def totals(self) -> dict[str, int]:
        summed: Counter[str] = Counter()
        for one in self.rounds:
            summed.update(one.usage)
        return {**self.usage, **summed}

    def attributes(self) -> dict[str, Any]:
        known = {
            _names.PROVIDER: self.provider,
            _names.RESPONSE_MODEL: self.model,
            _names.RESPONSE_ID: self.id,
            _names.FINISH_REASONS: tuple(why for _, why in sorted(self.finish_reasons.items())),
            **{key: self.shares.get(share) for share, key in _names.MODALITY_TOKENS.items()},
        }
        return {key: value for key, value in known.items() if value} | self.totals()


def _code(value: object) -> str | None:
    text = str(value) if count(value) else label(value)
    return text if text and _CODE.fullmatch(text) else None


def failure_in(reply: Fields, *, recognised: bool) -> object:
    """The error that a reply holds, though its status was 200.

    In what is not recognised, an `error` beside other fields is taken for the user's own data.
    """
    if label(reply.get("object")) == "error" and "message" in reply:  # as vLLM has it
        return reply
    if code := count(fields(reply.get("base_resp")).get("status_code")):  # as MiniMax has it
        return {"code": code}
    error = reply.get("error")
    if not (label(error) or any(item is not None for item in fields(error).values())):
        return None
    others = {name for name, value in reply.items() if value is not None and str(name)[:1] != "_"}
    return error if recognised or others <= _ENVELOPE else None
