"""Large values: none is copied without need, and a mismatch keeps only where two of them part."""

import heapq
import math
from collections.abc import Iterable
from itertools import islice
from typing import Any

from otel_agent_obs._assessment.matching import ABSENT, is_member, matches
from otel_agent_obs._assessment.states import ATOMS, State
from otel_agent_obs._payload.sharing import FOR_SHOWING, Sharing

MOST_ITEMS = 500  # at any depth; a value that has more is large
_KEPT = 10  # items of each collection in a large value
_MORE = "…"
_MOST_LEVELS = 10  # A deeper value may be a cycle.


def is_large(value: Any) -> bool:
    pending, count = [value], 0
    while pending:
        if isinstance(part := pending.pop(), dict | list | set):
            if (count := count + len(part)) > MOST_ITEMS:
                return True
            pending += part.values() if isinstance(part, dict) else part
    return False


def as_plain(value: Any) -> Any:
    """As `State(value).value`, but a large value that is plain data already is not copied."""
    if is_large(value) and _is_plain(value, _MOST_LEVELS, Sharing(FOR_SHOWING)):
        return value
    return State(value).value


def _is_plain(value: Any, levels: int, sharing: Sharing) -> bool:
    if type(value) not in (dict, list, set):
        return type(value) in ATOMS or (type(value) is float and not math.isnan(value))
    parts = list(value.values() if type(value) is dict else value)
    first_step = sharing.steps
    sharing.steps += len(parts)
    is_plain = levels > 0 and all(_is_plain(part, levels - 1, sharing) for part in parts)
    sharing.walked(value, sharing.steps - first_step)
    return is_plain and not sharing.is_excessive


def abridged(expected: Any, read: Any) -> tuple[Any, Any]:
    """Both are plain data. A list or a set that was cut has "…" in place of what it lost."""
    if not (is_large(expected) or is_large(read)):
        return expected, read
    if isinstance(expected, dict) and isinstance(read, dict) and expected:
        differing = (k for k, item in expected.items() if not matches(item, read.get(k, ABSENT)))
        pairs = {k: abridged(expected[k], read.get(k)) for k in islice(differing, _KEPT)}
        return (
            {key: one for key, (one, _) in pairs.items()},
            {key: other for key, (_, other) in pairs.items() if key in read},
        )
    if isinstance(expected, list) and isinstance(read, list):
        start = _matching_run(expected, read)
        shown = _window(expected, start), _window(read, start)
        if start < min(len(expected), len(read)):
            at = 1 if start else 0
            shown[0][at], shown[1][at] = abridged(expected[start], read[start])
        return shown
    return _sample(expected, read), _sample(read, expected)


def _matching_run(expected: list[Any], read: list[Any]) -> int:
    differing = (at for at, same in enumerate(map(matches, expected, read)) if not same)
    return next(differing, min(len(expected), len(read)))


def _window(items: list[Any], start: int) -> list[Any]:
    kept = _samples(items[start : start + _KEPT])
    return [_MORE] * (start > 0) + kept + [_MORE] * (start + _KEPT < len(items))


def _sample(value: Any, other: Any = None) -> Any:
    """The first items of a large value. Beside a set, those that only this side has."""
    if not is_large(value):
        return value
    if isinstance(value, dict):
        return dict(zip(value, _samples(islice(value.values(), _KEPT)), strict=False))
    if isinstance(other, set):
        value = (item for item in value if not is_member(item, other))
    elif isinstance(value, list):
        return _window(value, 0)
    return [*_samples(heapq.nsmallest(_KEPT, value, key=repr)), _MORE]


def _samples(items: Iterable[Any]) -> list[Any]:
    return list(map(_sample, items))
