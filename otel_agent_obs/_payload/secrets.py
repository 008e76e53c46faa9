"""Remembers the values that were masked, so that they stay masked wherever they are repeated."""

import json
import re
from typing import Any
from urllib.parse import quote

from otel_agent_obs._payload.canonical import MAX_DEPTH, TOO_DEEP, encode, parsed, well_formed
from otel_agent_obs._payload.cutting import CUT_MARK

MASK = "***"

# Shorter strings are masked as whole words only, or a PIN would eat into every number.
_SHORT = 4
# Secrets times characters. Past this much searching, a value is cut whole.
_MAX_WORK = 2_000_000_000

_SCHEMA_TYPES = ("string", "integer", "number", "boolean", "object", "array")


class Secrets(set[str]):
    """Masked values, in each spelling that output or an error message may give them."""

    __slots__ = ()

    def collect(self, value: Any) -> None:
        """Add every string and number within a JSON value."""
        pending = [value]
        while pending:
            item = pending.pop()
            if isinstance(item, str):
                self.update(_spellings(item))
                pending.append(parsed(item))
            elif isinstance(item, list):
                pending += item
            elif isinstance(item, dict):
                # A tool's schema describes a password without holding one.
                if not (item.get("type") in _SCHEMA_TYPES and item.keys() <= _SCHEMA_KEYS):
                    # Keys too, where they are data (an address, a number) and not field names.
                    pending += [*item.values(), *(key for key in item if not key.isidentifier())]
            elif type(item) in (int, float) and len(str(item)) > 2:
                self.add(str(item))

    def occur_in(self, data: bytes) -> bool:
        """False only if this JSON surely repeats none of them."""
        if len(self) * len(data) > _MAX_WORK:
            return True
        return any(encode(secret)[1:-1] in data for secret in self)

    def scrub(self, value: Any) -> Any:
        """A JSON value with every repeat masked."""
        if not self:
            return value
        data = encode(value)
        if len(self) * len(data) > _MAX_WORK:
            return CUT_MARK
        present = [secret for secret in self if encode(secret)[1:-1] in data]
        return _scrubbed(value, sorted(present, key=len, reverse=True), 0) if present else value


_SCHEMA_KEYS = {"type", "title", "description", "format", "minLength", "maxLength", "pattern"}


def _spellings(secret: str) -> set[str]:
    if secret.isascii() and secret.isalnum():
        return {secret}
    if not secret.strip(" \t\r\n*"):
        return set()
    secret = well_formed(secret)
    return {
        secret,
        secret.removeprefix("Bearer ") or secret,
        repr(secret)[1:-1],
        json.dumps(secret)[1:-1],
        json.dumps(secret, ensure_ascii=False)[1:-1],
        quote(secret, safe=""),
    }


def _scrubbed(value: Any, secrets: list[str], depth: int) -> Any:
    if isinstance(value, str):
        for secret in secrets:
            if len(secret) >= _SHORT or not secret.isascii():
                value = value.replace(secret, MASK)
            elif secret in value:
                value = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", MASK, value)
        return value
    if not isinstance(value, dict | list):
        return MASK if type(value) in (int, float) and str(value) in secrets else value
    if depth > MAX_DEPTH:
        return TOO_DEEP
    if isinstance(value, list):
        return [_scrubbed(item, secrets, depth + 1) for item in value]
    return {
        _scrubbed(key, secrets, depth): _scrubbed(item, secrets, depth + 1)
        for key, item in value.items()
    }
