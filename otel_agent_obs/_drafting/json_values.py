"""Reads, walks and compares plain JSON values."""

import json
import re
from collections.abc import Iterator
from typing import Any

Keys = tuple[Any, ...]  # the keys and indexes that lead to a part of a value

_BETWEEN_VALUES = re.compile(r"[\s\ufeff]*")  # Joined files may each bring a byte order mark.
_WORDS_AND_GAPS = re.compile(r"\S+|\s+")


def json_values(data: bytes) -> Iterator[Any]:
    """One value, or several that follow each other. Anything else is a ValueError."""
    text, end, decoder = data.decode(json.detect_encoding(data)), 0, json.JSONDecoder()
    while (gap := _BETWEEN_VALUES.match(text, end)) and (gap.end() < len(text) or not end):
        try:
            value, end = decoder.raw_decode(text, gap.end())
        except RecursionError as error:
            raise ValueError(error) from None
        yield value


def leaves(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Each part that is neither a list nor a mapping."""
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(part, (*keys, key))
    else:
        yield keys, value


def part_of(value: Any, keys: Keys) -> Any:
    """Raises LookupError if there is no such part."""
    for key in keys:
        if not isinstance(value, list if isinstance(key, int) else dict):
            raise LookupError(key)
        value = value[key]
    return value


def with_part(value: Any, keys: Keys, part: Any) -> Any:
    """A copy of the value, with that part in place of its own."""
    if not keys:
        return part
    copied = value.copy()
    copied[keys[0]] = with_part(value[keys[0]], keys[1:], part)
    return copied


def differences(one: Any, other: Any, keys: Keys = ()) -> Iterator[Keys]:
    """Where two values differ. Texts go word by word, so that a time does not hide the rest."""
    if one == other:
        return
    if isinstance(one, str) and isinstance(other, str):
        words = [_WORDS_AND_GAPS.findall(text) for text in (one, other)]
        pairs = enumerate(zip(*words, strict=False))
        yield from ((*keys, at) for at, (word, other_word) in pairs if word != other_word)
        if len(words[0]) != len(words[1]):
            yield keys
    elif isinstance(one, dict) and isinstance(other, dict):
        for key in one.keys() & other.keys():
            yield from differences(one[key], other[key], (*keys, key))
        # A key may be a random id, so the entries that only one has are paired in order.
        own = [
            [[k, v] for k, v in a.items() if k not in b] for a, b in ((one, other), (other, one))
        ]
        yield from differences(own[0], own[1], (*keys, None))
    elif isinstance(one, list) and isinstance(other, list):
        for at, (item, other_item) in enumerate(zip(one, other, strict=False)):
            yield from differences(item, other_item, (*keys, at))
        if len(one) != len(other):
            yield keys
    else:
        yield keys
