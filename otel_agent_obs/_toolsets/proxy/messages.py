"""Reads what it can of a JSON-RPC line, and edits a line without respelling the rest of it."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from otel_agent_obs._payload.canonical import parsed
from otel_agent_obs._scopes.outcomes import URL_ELICITATION_REQUIRED, Pause
from otel_agent_obs._toolsets.mcp_calls import UNREADABLE, Json, object_in
from otel_agent_obs._toolsets.reads import NoAnswer

Id = str | int | float

PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32602, -32603

_TOKENS = re.compile(r""""(?:[^"\\]++|\\.)*+"?|[\[\]{}:,]""", re.DOTALL)  # strings and punctuation
_DEPTHS = {"[": 1, "{": 1, "]": -1, "}": -1}


class ErrorAnswer(Exception):
    """The server answered a request with a JSON-RPC error."""

    def __init__(self, error: Json) -> None:
        self.code, self.message, self.data = map(error.get, ("code", "message", "data"))
        super().__init__(self.message)


class Unanswered(ErrorAnswer, NoAnswer):
    """The error is the proxy's own, in place of an answer that never came."""


class _AsksForInput(ErrorAnswer, Pause):
    """The user is to visit a page, after which the call comes again."""


@dataclass(frozen=True, slots=True)
class Message:
    """A line as it came, beside as much of it as could be parsed."""

    line: bytes
    fields: Json
    is_whole: bool = True  # False if the line is anything but one JSON object or array
    is_parsed: bool = True  # False if `fields` holds only a part of it
    batch: Sequence["Message"] = ()
    is_stand_in: bool = False  # We made it, in place of the server's answer.

    @classmethod
    def stand_in(cls, id: Id | None, code: int, reason: str) -> "Message":
        return replace(cls.of(error_line(id, code, reason)), is_stand_in=True)

    @classmethod
    def of(cls, line: bytes) -> "Message":
        text = _text_of(line)
        match value := parsed(text):
            case dict():
                return cls(line, value)
            case list():
                return cls(line, {}, batch=[cls.of(_dumps(item).encode()) for item in value])
        return cls(line, _partly(text, levels=2), _is_beyond_our_parser(text), is_parsed=False)

    @property
    def parts(self) -> Sequence["Message"]:
        return self.batch or [self]

    @property
    def method(self) -> Any:
        return self.fields.get("method")

    @property
    def params(self) -> Json:
        return object_in(self.fields, "params")

    @property
    def id(self) -> Id | None:
        return as_id(self.fields.get("id"))

    @property
    def is_request(self) -> bool:
        return self.method is not None and self.id is not None

    @property
    def is_answer(self) -> bool:
        """A log line in JSON may have an `id` too. Some servers omit an empty result."""
        keys = self.fields.keys() - {"jsonrpc"}
        return self.method is None and (keys == {"id"} or not keys.isdisjoint(("result", "error")))

    def result(self) -> Any:
        """An answer's result. An error is raised."""
        if self.fields.get("error") is None:
            return self.fields.get("result", UNREADABLE)
        raise (Unanswered if self.is_stand_in else error_of)(object_in(self.fields, "error"))

    def edited(self, **changes: Any) -> bytes:
        """The line with these fields set. Whatever stays the same keeps its bytes."""
        text = _text_of(self.line)
        edited = _edited(text, self.fields | changes)
        return self.line if edited is text else edited.encode(errors="surrogateescape")

    def is_ambiguous(self, levels: float = math.inf) -> bool:
        """Whether a server might read something else in that many levels of it."""
        if b"\r" in self.line.strip():  # Python and Node end a line there.
            return True
        return self.is_parsed and _has_a_key_twice(
            json.loads(_text_of(self.line), object_pairs_hook=tuple), levels
        )


def as_id(value: object) -> Id | None:
    return value if isinstance(value, Id) and not isinstance(value, bool) else None


def error_of(error: Json) -> ErrorAnswer:
    return (_AsksForInput if error.get("code") == URL_ELICITATION_REQUIRED else ErrorAnswer)(error)


def line_of(**fields: Any) -> bytes:
    return _dumps({"jsonrpc": "2.0", **fields}).encode()


def error_line(id: Id | None, code: int, reason: str) -> bytes:
    return line_of(id=id, error={"code": code, "message": reason})


def _text_of(line: bytes) -> str:
    return line.decode(errors="surrogateescape").removeprefix("\ufeff")


def _dumps(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _value_of(text: str) -> Any:
    found = parsed(f"[{text}]")
    return found[0] if found and len(found) == 1 else UNREADABLE


def _has_a_key_twice(value: object, levels: float) -> bool:
    """Each object in `value` is a tuple of its pairs."""
    if not (levels and isinstance(value, list | tuple)):
        return False
    if isinstance(value, list):
        return any(_has_a_key_twice(item, levels) for item in value)
    fields = dict(value)
    return len(fields) < len(value) or _has_a_key_twice(list(fields.values()), levels - 1)


def _is_beyond_our_parser(text: str) -> bool:
    """Whether it is an object all the same, only too deep or with too long a number."""
    try:
        return isinstance(json.loads(text, parse_int=str), dict)
    except RecursionError:
        return text.lstrip().startswith("{") and text.rstrip().endswith("}")
    except ValueError:
        return False


def _partly(text: str, levels: int) -> Json:
    """What can be parsed of an object. Two levels reach a call's name and a result's `isError`."""
    fields = {}
    for key, member in _members(text).items():
        fields[key] = _value_of(member)
        if fields[key] is UNREADABLE and levels > 1 and member.lstrip().startswith("{"):
            fields[key] = _partly(member, levels - 1)
    return fields


def _members(text: str) -> dict[str, str]:
    """The text of each member of an object, however deep it is. A torn member runs to the end."""
    members: dict[str, str] = {}
    if not text.lstrip().startswith("{"):
        return members
    depth, key, start = 0, None, text.index("{") + 1
    for token in _TOKENS.finditer(text):
        mark = text[token.start()]
        if depth == 1 and mark in ":,}":
            piece, start = text[start : token.start()], token.end()
            if mark != ":" and isinstance(key, str):
                members[key] = piece
            key = _value_of(piece) if mark == ":" else None
        if not (depth := depth + _DEPTHS.get(mark, 0)):
            break
    return members | {key: text[start:]} if isinstance(key, str) else members


def _edited(text: str, value: Any) -> str:
    """JSON for `value`. Parsing rounds numbers, so all that `text` says already is copied."""
    if value is UNREADABLE or _is_same(_value_of(text), value):
        return text
    if not (isinstance(value, dict) and text.lstrip().startswith("{")):
        return _dumps(value)
    old = _members(text)
    new = {key: _edited(old[key], v) if key in old else _dumps(v) for key, v in value.items()}
    if new == old:
        return text
    return "{" + ",".join(f"{_dumps(key)}:{member}" for key, member in new.items()) + "}"


def _is_same(old: object, new: object) -> bool:
    """Stricter than `==`, for which 1 is True."""
    return old is not UNREADABLE and _dumps(old) == _dumps(new)
