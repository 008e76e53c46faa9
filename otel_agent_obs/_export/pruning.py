"""Drops the middle of a large JSON value without parsing it."""

import msgspec

from otel_agent_obs._payload.cutting import cut_container

# Each opens one level, and only skips over what is inside: no object is built for it.
_OPENERS = {
    ord("["): msgspec.json.Decoder(list[msgspec.Raw]).decode,
    ord("{"): msgspec.json.Decoder(dict[str, msgspec.Raw]).decode,
}


def prune(data: bytes, limit: int) -> bytes:
    """As `cut` would, but strings and numbers stay whole, so the result may be over the limit."""
    return msgspec.json.encode(_pruned(msgspec.Raw(data), limit))


def _pruned(raw: msgspec.Raw, limit: int) -> object:
    opener = _OPENERS.get(memoryview(raw)[0])
    return cut_container(opener(raw), limit, len, _pruned) if opener else raw
