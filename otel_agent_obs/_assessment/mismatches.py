"""A field that is not as expected, and the few words that say so."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from otel_agent_obs._payload.canonical import decode, encode, encode_state
from otel_agent_obs._payload.secrets import MASK

MISSING = "<missing>"  # what was read, where the state has no such field

_MAX_VALUE = 50  # characters
_MAX_TEXT = 240
_LEAD_IN = 10  # characters that are kept before the first one that differs
_CONTEXT = 30  # characters of an edited text that are shown on each side of the first difference
_MAX_WORD = 100


class Description(str):
    """Stands for an expected value that is a matcher. It is printed without quotes."""

    __slots__ = ()


class EntryName(str):
    """A key of a mapping that was passed as an argument. A key may be data, such as a login."""

    owners: tuple[str, ...]  # the argument's name, and then any keys that lead to this one

    def __new__(cls, key: object, owner: str = "") -> Self:
        name = super().__new__(cls, key)
        name.owners = (*getattr(owner, "owners", ()), str(owner))
        return name


def name_in_code(field: str) -> str:
    """The name for a field that a summary may export: for an entry, its argument's name."""
    return field.owners[0] if isinstance(field, EntryName) else field


@dataclass(frozen=True, slots=True)
class Mismatch:
    """One field of the state that is not as expected. `Verdict.mismatches` lists them.

    Example:
        >>> verdict = obs.observe("stock", read=lambda: {"left": 3}, expect=obs.has(left=2))
        >>> verdict.mismatches
        (Mismatch(field='left', expected=2, read=3),)

    Args:
        field: The field's name.
        expected: What it should have been. It is `"***"` if the field is masked or a credential.
        read: What it was, masked in the same way, or `"<missing>"` if there is no such field.
    """

    field: str
    expected: Any
    read: Any

    def __str__(self) -> str:
        field = shortened(" ".join(self.field.split()), _MAX_VALUE)
        expected, read = _narrowed(*decode(encode_state([self.expected, self.read])))
        wanted = self.expected if isinstance(self.expected, Description) else _text(expected)
        if read == MISSING:
            value = "" if expected == MASK else f", expected {shortened(wanted, _MAX_VALUE)}"
            return f"{field} is missing{value}"
        if expected == read:  # They differ in a part that is masked, or in their types.
            return f"{field} differs"
        return "{}: expected {}, read {}".format(field, *_excerpts(wanted, _text(read)))


class TextMismatch(Mismatch):
    """Holds two whole texts, until `as_shown` cuts them down to where they part."""

    __slots__ = ()


def as_shown(found: Mismatch, expected: Any, read: Any) -> Mismatch:
    """The mismatch with its masked values. Texts are cut last, as no mask finds half a secret."""
    if isinstance(found, TextMismatch):
        parting = _common_start(expected, read)
        expected = _around(expected, parting)
        read = read if found.read is MISSING else _around(read, parting)
    return Mismatch(found.field, expected, read)


def _around(text: str, position: int) -> str:
    """The text near a position. Its words stay whole, for the masks of each destination."""
    start, end = max(position - _CONTEXT, 0), position + _CONTEXT
    start -= _rest_of_word(text[:start][::-1])
    end += _rest_of_word(text[end:])
    return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")


def _rest_of_word(text: str) -> int:
    return next((at for at, c in enumerate(text[:_MAX_WORD]) if c.isspace()), len(text[:_MAX_WORD]))


def in_words(mismatches: Sequence[Mismatch]) -> str:
    """As many as fit in a few lines, and the number of the rest."""
    text = str(mismatches[0])
    for told, mismatch in enumerate(mismatches[1:], 1):
        longer = f"{text}; {mismatch}"
        if len(longer) > _MAX_TEXT:
            return f"{text}; and {len(mismatches) - told} more"
        text = longer
    return text


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _text(value: object) -> str:
    return encode(value).decode()


def _narrowed(expected: Any, read: Any) -> tuple[Any, Any]:
    """Of two mappings, only the expected keys that differ: the rest is not the model's to read."""
    if isinstance(expected, list) and isinstance(read, list):
        pairs = [_narrowed(*pair) for pair in zip(expected, read, strict=False)]
        return (
            [one for one, _ in pairs] + expected[len(pairs) :],
            [other for _, other in pairs] + read[len(pairs) :],
        )
    if isinstance(expected, str | int) and isinstance(read, dict) and "id" in read:
        return expected, {"id": read["id"]}
    if not (isinstance(expected, dict) and isinstance(read, dict)):
        return expected, read
    if not expected:  # It was to be cleared, so every entry differs.
        return expected, read
    fields = {key: _narrowed(item, read.get(key, MISSING)) for key, item in expected.items()}
    fields = {key: pair for key, pair in fields.items() if pair[0] != pair[1]} or fields
    return {key: pair[0] for key, pair in fields.items()}, {k: p[1] for k, p in fields.items()}


def _common_start(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))


def _excerpts(one: str, other: str) -> tuple[str, str]:
    """Short pieces of two texts, from where they begin to differ."""
    shared = _common_start(one, other)
    if shared > _MAX_VALUE - _LEAD_IN and max(len(one), len(other)) > _MAX_VALUE:
        one, other = ("…" + text[shared - _LEAD_IN :] for text in (one, other))
    return shortened(one, _MAX_VALUE), shortened(other, _MAX_VALUE)
