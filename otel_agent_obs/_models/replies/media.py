"""Leaves inline images, audio and files out of a model's content, wherever they are nested."""

import re
from typing import Any

from otel_agent_obs._payload.canonical import MAX_DEPTH, encode, parsed
from otel_agent_obs._payload.cutting import CUT_MARK

_DATA_URL = re.compile(r"(data:[\w/+.;=-]{0,128};base64,)[\w+/=%-]+", re.ASCII)
_BASE64 = re.compile(r"[\w+/=\r\n-]{64,}", re.ASCII)

# Fields that hold nothing but encoded bytes.
_ENCODED = frozenset(["base64", "b64_json", "file_data", "image_base64", "images", "image", "blob"])
# Fields that do so in a record which says that it is media.
_PAYLOADS = frozenset(["data", "bytes", "result", "content", "value", "source"])
_MEDIA_FIELDS = {"mime_type", "mimeType", "media_type", "mediaType", "format", "transcript"}
_MEDIA_TYPES = ("base64", "image", "audio", "video", "file", "blob", "image_generation_call")
_HINTS = ("base64", "b64_json", "mime", '"image', '"audio"', "file_data")


def without_media(value: Any, encoded: bool = False, depth: int = 0) -> Any:
    """A copy of a JSON value, with a cut mark for the bytes of each piece of media."""
    if isinstance(value, str):
        return CUT_MARK if encoded and _BASE64.fullmatch(value) else _text(value, depth)
    if depth > MAX_DEPTH:
        return value
    if isinstance(value, list):
        return [without_media(item, encoded, depth + 1) for item in value]
    if not isinstance(value, dict):
        return value
    is_media = encoded or value.get("type") in _MEDIA_TYPES or not _MEDIA_FIELDS.isdisjoint(value)
    return {
        key: without_media(item, key in _ENCODED or (is_media and key in _PAYLOADS), depth + 1)
        for key, item in value.items()
    }


def _text(text: str, depth: int) -> str:
    if ";base64," in text:
        text = _DATA_URL.sub(rf"\1{CUT_MARK}", text)
    # A tool's result often reaches the model as JSON in a string.
    if text[:1] in "[{" and any(hint in text for hint in _HINTS) and (nested := parsed(text)):
        stripped = without_media(nested, depth=depth + 1)
        return text if stripped == nested else encode(stripped).decode()
    return text
