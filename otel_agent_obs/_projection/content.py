"""Turns one span's content into what may be shown: masked, previewed, cut and scanned."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from otel_agent_obs import _names
from otel_agent_obs._payload.canonical import (
    as_text,
    decode,
    encode,
    is_within,
    parsed,
    well_formed,
)
from otel_agent_obs._payload.cutting import (
    ATTRIBUTE_BYTES,
    CUT_MARK,
    cut,
    cut_container,
    cut_text,
    cut_whole,
)
from otel_agent_obs._payload.masking import mask, preview
from otel_agent_obs._payload.policy import NO_POLICY, Policy, may_hold_credential
from otel_agent_obs._payload.secrets import Secrets
from otel_agent_obs._projection import allowlist
from otel_agent_obs._scopes.sidepath import Content, Piece, Shape

# Where one of these is a string it is shown bare, so that a tag search finds it.
_TEXT_KEYS = allowlist.DIGESTED | {
    *(_names.MACHINE_REASON, _names.GATE_REASON, _names.APPROVAL_ACTOR),
    *(_names.PAGE_URL, _names.PAGE_TEXT, _names.CLAIM),
}

# Once a span has this much, its further values are cut short, so that it always fits a request.
_SPAN_BYTES = 1024 * 1024
_SHORT_BYTES = 128
_PRUNED_BYTES = 2 * ATTRIBUTE_BYTES
_MESSAGE_KEYS = (_names.INPUT_MESSAGES, _names.OUTPUT_MESSAGES, _names.SYSTEM_INSTRUCTIONS)

# Each decoder opens one level of JSON, and builds no object for what is inside.
_OPENERS = {
    ord("["): msgspec.json.Decoder(list[msgspec.Raw]).decode,
    ord("{"): msgspec.json.Decoder(dict[str, msgspec.Raw]).decode,
}


@dataclass(slots=True)
class _Field:
    key: str | None
    data: bytes
    cut: bool = False


class ContentMasker:
    """Use it in two passes: mask everything, which gathers the secrets; then show everything."""

    def __init__(
        self,
        policy: Policy,
        content: Content | None,
        *,
        credentials: bool,
        limit: int = ATTRIBUTE_BYTES,
    ) -> None:
        self.secrets = Secrets(content.secrets if content else ())
        self.cut_keys: set[str] = set()
        self.texts: list[str] = []  # all that is shown as content, to be scanned for secrets
        self._policy = policy
        self._call_policy = content.policy if content else NO_POLICY
        self._credentials = credentials
        self._room = _SPAN_BYTES
        self._limit = limit
        self._fields: list[_Field] = []
        for piece in content.pieces if content else ():
            self._add(piece)

    # --- First pass ---

    def mask(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        """Span attributes, from any library, with fields masked."""
        if allowlist.PLAIN.issuperset(attributes):
            return dict(attributes)
        safe, rest = {}, {}
        for key, value in attributes.items():
            if allowlist.is_allowed(key, value):
                safe[key] = value
            else:
                rest[key] = _as_json(value)
        return safe | mask(rest, self._policy, self.secrets, credentials=True) if rest else safe

    def _add(self, piece: Piece) -> None:
        field = _Field(None if piece.shape else piece.key, piece.data)
        # What is masked anywhere in an input is masked in the output too, so all of it is read.
        if not (piece.shape or piece.is_input or self._policy.conceals):
            _prune(field)
        self._fields.append(self._masked(field))
        if piece.shape and piece.key:
            for key, value in self._shaped(piece.key, piece.shape, decode(piece.data)).items():
                self._fields.append(self._masked(_Field(key, encode(value))))

    def _shaped(self, key: str, shape: Shape, value: Any) -> Mapping[str, Any]:
        """The value reshaped, unless a previewed field would lose the name its rule goes by."""
        shaped = shape(value)
        for policy in self._call_policy, self._policy:
            if policy.previews:
                previewed = {name: preview(item, policy) for name, item in shaped.items()}
                if len(encode(previewed)) > len(encode(shape(preview(value, policy)))):
                    return {key: value}
        return shaped

    def _masked(self, field: _Field) -> _Field:
        data = field.data
        if self._policy.may_conceal(data) or (self._credentials and may_hold_credential(data)):
            value = mask(decode(data), self._policy, self.secrets, credentials=self._credentials)
            field.data = encode(value)
        return field

    # --- Second pass ---

    def scrub_pieces(self) -> None:
        """Mask the repeats of whatever has been masked."""
        if self.secrets:
            for field in self._fields:
                if field.key and self.secrets.occur_in(_prune(field)):
                    value = self.secrets.scrub(decode(field.data))
                    if value == CUT_MARK:
                        value, field.cut = cut_whole(field.key), True
                    field.data = encode(value)

    def pieces(self) -> dict[str, str]:
        shown = {}
        for field in self._fields:
            if field.key is None:
                continue
            data, limit = field.data, self._limit
            if self._policy.previews or self._call_policy.previews:
                data = encode(preview(preview(decode(data), self._call_policy), self._policy))
            if len(data) > limit:
                field.data = data
                data, field.cut = encode(cut(decode(_prune(field)), limit)), True
            if field.cut:
                self.cut_keys.add(field.key)
            text = as_text(data) if field.key in _TEXT_KEYS else data.decode()
            shown[field.key] = self._noted(text)
        return shown

    def show(self, masked: Mapping[str, Any]) -> dict[str, Any]:
        """Finish attributes that `mask` returned."""
        if allowlist.PLAIN.issuperset(masked):
            return self.fit_all(masked)
        shown = {}
        for key, value in masked.items():
            if not allowlist.is_allowed(key, value):
                value = preview({key: self.secrets.scrub(value)}, self._policy)[key]
                if isinstance(value, str) and "\\u" in value and (nested := parsed(value)):
                    value = encode(nested).decode()
            value = shown[well_formed(key)] = self._fit(key, value, self._limit)
            if isinstance(value, str) and key not in allowlist.PLAIN:
                self._noted(value)
        return shown

    def fit_all(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        if is_within(attributes, self._limit):
            return dict(attributes)
        limit = max(self._limit, _SHORT_BYTES)  # A digest with a cut mark would be no digest.
        return {key: self._fit(key, value, limit) for key, value in attributes.items()}

    def _fit(self, key: str, value: Any, limit: int) -> Any:
        value, was_cut = fitted(value, limit)
        if was_cut:
            self.cut_keys.add(key)
        return value

    def _noted(self, text: str) -> str:
        self._room -= len(text) if text.isascii() else len(text.encode())
        if self._room <= 0:
            self._limit = min(self._limit, _SHORT_BYTES)
        self.texts.append(text)
        return text


def _prune(field: _Field) -> bytes:
    """Drop most of what is about to be cut from a large value, so that only the rest is walked.

    Strings stay whole for now: half a secret, or half of some JSON, would not be recognised.
    """
    if len(field.data) > _PRUNED_BYTES:
        if field.key in _MESSAGE_KEYS:  # Which messages stay depends on what they are.
            data = encode(cut(decode(field.data), _PRUNED_BYTES, strings=False))
        else:
            data = prune(field.data, _PRUNED_BYTES)
        field.data, field.cut = data, field.cut or data != field.data
    return field.data


def fitted(value: Any, limit: int = ATTRIBUTE_BYTES) -> tuple[Any, bool]:
    """An attribute's value as OTLP can carry it within `limit` bytes, and whether it was cut."""
    if isinstance(value, str):
        if len(value) <= limit and value.isascii():
            return value, False
        if len(value.encode(errors="replace")) <= limit:
            return well_formed(value), False
        nested = parsed(value)
        if nested is None:
            return cut_text(value, limit), True
        return fitted_json(encode(nested), limit)
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return encode(value).decode(), False
    if isinstance(value, bytes) and len(value) > limit:
        return CUT_MARK, True
    if isinstance(value, tuple | list | Mapping):
        data = encode(value)
        if len(data) > limit:
            return fitted_json(data, limit)
        if isinstance(value, Mapping):
            return {well_formed(key): fitted(item)[0] for key, item in value.items()}, False
        return tuple(fitted(item)[0] for item in value), False
    return value, False


def fitted_json(data: bytes, limit: int) -> tuple[str, bool]:
    if len(data) <= limit:
        return data.decode(), False
    return encode(cut(decode(data), limit)).decode(), True


def _as_json(value: Any) -> Any:
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, tuple | list):
        return [_as_json(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _as_json(item) for key, item in value.items()}
    return value


def prune(data: bytes, limit: int) -> bytes:
    """As `cut`, but unparsed. Strings and numbers stay whole, so the result may be too long."""
    return msgspec.json.encode(_pruned(msgspec.Raw(data), limit))


def _pruned(raw: msgspec.Raw, limit: int) -> object:
    opener = _OPENERS.get(memoryview(raw)[0])
    return cut_container(opener(raw), limit, len, _pruned) if opener else raw
