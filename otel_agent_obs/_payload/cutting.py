"""Shortens a JSON value to a number of bytes. It stays valid JSON, and each cut is marked."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeGuard

from otel_agent_obs import _names
from otel_agent_obs._payload.canonical import encode

ATTRIBUTE_BYTES = 16 * 1024  # Jaeger's Badger store drops a span near 64 KiB.
CUT_MARK = "…[cut]"

_MARK_BYTES = len(encode(CUT_MARK))
_LEAST = 4 * _MARK_BYTES  # room for a container that holds nothing but its mark

# For messages in the form of OpenTelemetry's conventions.
CUT_PARTS = [{"type": "text", "content": CUT_MARK}]
_LEAST_MESSAGES = 128  # room for a list with one message that holds nothing but its mark
_LEAST_PART = 256
_LABEL_BYTES = 16
_SYSTEM_ROLES = ("system", "developer")
_MAX_SYSTEM_MESSAGES = 2


def head(text: str, limit: int) -> str:
    """The whole characters within the first `limit` bytes."""
    return text[:limit].encode(errors="replace")[:limit].decode(errors="ignore")


def cut_text(text: str, limit: int) -> str:
    start = head(text, limit)
    return start if len(start) == len(text) else head(start, limit - _MARK_BYTES) + CUT_MARK


def cut(value: Any, limit: int, *, strings: bool = True) -> Any:
    """Shorten a value whose encoding is over `limit` bytes.

    Small fields stay whole while large ones share what is left, and a long list keeps both its
    ends. A model's messages stay messages. With `strings` false, no string is shortened, and the
    result may stay over the limit.
    """
    if isinstance(value, str):
        return _cut_string(value, limit) if strings else value
    if not isinstance(value, dict | list):
        return CUT_MARK
    if limit >= _LEAST_MESSAGES and _is_conversation(value):
        return _cut_conversation(value, limit, strings)
    if limit >= _LEAST_MESSAGES and _are_instructions(value):
        return _cut_parts(value, limit, strings)
    return cut_container(value, limit, _size, lambda item, share: cut(item, share, strings=strings))


def cut_container(
    value: Any, limit: int, size: Callable[[Any], int], shorten: Callable[[Any, int], Any]
) -> Any:
    """A dict or a list with the items at its ends, each shortened to its share of `limit`."""
    keys = list(value) if isinstance(value, dict) else range(len(value))
    candidates = (
        (index, value[keys[index]], len(encode(keys[index])) + 2 if isinstance(value, dict) else 1)
        for index in _from_both_ends(len(keys))
    )
    kept = _shared(
        candidates,
        room=limit - 2 * _MARK_BYTES - 4,
        least=max(limit // 16, _LEAST),
        shorten=shorten,
        size_of=size,
    )
    entries = [(keys[index], kept[index]) for index in sorted(kept)]
    if len(kept) < len(keys):
        entries.insert((len(kept) + 1) // 2, (CUT_MARK, CUT_MARK))
    return dict(entries) if isinstance(value, dict) else [item for _, item in entries]


def _size(value: Any) -> int:
    return len(encode(value))


def _shared(
    candidates: Iterable[tuple[int, Any, int]],
    room: int,
    least: int,
    shorten: Callable[[Any, int], Any],
    size_of: Callable[[Any], int] = _size,
) -> dict[int, Any]:
    """Take items, each with its index and overhead, while each can have `least` bytes of `room`."""
    taken: list[tuple[int, int, Any]] = []
    promised = 0
    for index, item, overhead in candidates:
        size = size_of(item)
        if promised + min(size, least) + overhead > room:
            break
        room -= overhead
        promised += min(size, least)
        taken.append((size, index, item))

    kept = {}
    for done, (size, index, item) in enumerate(sorted(taken, key=lambda entry: entry[0])):
        share = min(size, room // (len(taken) - done))
        room -= share
        kept[index] = item if share == size else shorten(item, share)
    return kept


def _from_both_ends(length: int) -> Iterator[int]:
    return (length - 1 - turn // 2 if turn % 2 else turn // 2 for turn in range(length))


def _cut_string(text: str, limit: int) -> str:
    start = head(text, limit - _MARK_BYTES)
    while (size := len(encode(start + CUT_MARK))) > limit and start:  # Escapes take room.
        start = start[: len(start) * limit // size]
    return start + CUT_MARK


# --- A model's messages. A backend discards the whole list if one item is not of its form. ---


def cut_whole(key: str) -> Any:
    """What stands under an attribute's key for a value of which nothing can be kept."""
    if key == _names.SYSTEM_INSTRUCTIONS:
        return CUT_PARTS
    if key == _names.INPUT_MESSAGES:
        return [{"role": "user", "parts": CUT_PARTS}]
    if key == _names.OUTPUT_MESSAGES:
        return [{"role": "assistant", "parts": CUT_PARTS, "finish_reason": CUT_MARK}]
    return CUT_MARK


def _is_conversation(value: Any) -> TypeGuard[list[Any]]:
    return isinstance(value, list) and all(
        isinstance(item, dict) and "role" in item and isinstance(item.get("parts"), list)
        for item in value
    )


def _are_instructions(value: Any) -> TypeGuard[list[Any]]:
    return isinstance(value, list) and all(
        isinstance(item, dict) and item.keys() == {"type", "content"} and item["type"] == "text"
        for item in value
    )


def _cut_conversation(messages: list[Any], limit: int, strings: bool) -> list[Any]:
    """The system message and the newest turns. An emptied message stands for those between."""
    newest = range(len(messages) - 1, -1, -1)
    system = [index for index, message in enumerate(messages) if message["role"] in _SYSTEM_ROLES]
    order = dict.fromkeys([*newest[:1], *system[:_MAX_SYSTEM_MESSAGES], *newest])
    kept = _shared(
        ((index, messages[index], 1) for index in order),
        room=limit - _LEAST_MESSAGES,
        least=max(limit // 4, _LEAST_MESSAGES + _LEAST_PART),
        shorten=lambda message, share: _cut_message(message, share, strings),
    )
    if (dropped := next((index for index in newest if index not in kept), None)) is not None:
        kept[dropped] = {**_labels(messages[dropped]), "parts": CUT_PARTS}
    return [kept[index] for index in sorted(kept)]


def _labels(message: dict[str, Any]) -> dict[str, str]:
    """What a message must have beside its parts, in a bounded number of bytes."""
    return {
        key: label if _is_label(label := message[key]) else CUT_MARK
        for key in ("role", "finish_reason")
        if key in message
    }


def _is_label(value: Any, limit: int = _LABEL_BYTES) -> bool:
    return isinstance(value, str) and len(encode(value)) <= limit + 2


def _cut_message(message: dict[str, Any], limit: int, strings: bool) -> dict[str, Any]:
    rest = {**message, "parts": []}
    if len(encode(rest)) > limit // 4:
        rest = {**_labels(message), "parts": []}
    return {**rest, "parts": _cut_parts(message["parts"], limit - len(encode(rest)), strings)}


def _cut_parts(parts: list[Any], limit: int, strings: bool) -> list[Any]:
    room = limit - len(encode(CUT_PARTS)) - 1
    kept = _shared(
        ((index, parts[index], 1) for index in _from_both_ends(len(parts))),
        room=room,
        least=max(limit // 16, _LEAST_PART),
        shorten=lambda part, share: _cut_part(part, share, strings),
    )
    shown = [kept[index] for index in sorted(kept)]
    middle = (len(shown) + 1) // 2
    return shown[:middle] + CUT_PARTS + shown[middle:] if len(kept) < len(parts) else shown


def _cut_part(part: Any, limit: int, strings: bool) -> Any:
    if not (isinstance(part, dict) and _is_label(part.get("type"), _LEAST_PART // 4)):
        return CUT_PARTS[0]
    kind = {"type": part["type"]}
    rest = {key: item for key, item in part.items() if key != "type"}
    return {**cut(rest, limit - len(encode(kind)), strings=strings), **kind}
