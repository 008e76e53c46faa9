"""Applies a display policy to a JSON value, and to the JSON nested in its strings."""

import re
from collections.abc import Callable, Container
from typing import Any

from otel_agent_obs._payload.canonical import MAX_DEPTH, TOO_DEEP, as_text, decode, encode, parsed
from otel_agent_obs._payload.cutting import CUT_MARK, head
from otel_agent_obs._payload.policy import CONCEALING, Paths, Policy, Rule, is_credential
from otel_agent_obs._payload.secrets import MASK, Secrets

PREVIEW_BYTES = 256
_MAX_SEARCH = 20_000_000  # secrets times bytes

GONE: Any = object()

# In a model's messages these parts hold a tool's own values, so a policy's paths start anew there.
_TOOL_PARTS = ("tool_call", "tool_call_response")
_SIDES = {"before", "after"}

_QUOTE = re.compile(r"""(?<!\\)(\\*+)(["'])""")  # with the backslashes before it
_FIELD = re.compile(r"""(\\{0,7}["'])([\w .-]{1,64})\1\s{0,8}:\s{0,8}""")
_UNQUOTED = re.compile(r"[\[{].*|[^\s,}\]]*", re.DOTALL)


def conceal(
    value: object, policy: Policy, secrets: Secrets, arguments: bool = False
) -> tuple[bytes, bytes]:
    """Encode a call's value twice: for its digest, without the concealed fields; and for showing.

    What was concealed joins `secrets`. If the value is a call's `arguments`, those that are named
    as credentials are concealed too. Repeats of a secret are masked only in the digest's copy. In
    the other, that could rename a field before a destination's rule has seen the name.

    This runs in the caller's thread, so the value is walked only if its bytes have a masked name.
    """
    masks = {}
    if isinstance(value, dict) and (
        policy.conceals or (arguments and any(map(is_credential, value)))
    ):
        rest = {}
        for key, item in value.items():
            rule = policy.step(policy.paths, key)[0] if isinstance(key, str) else "show"
            if rule in CONCEALING or (arguments and is_credential(key)):
                secrets.collect(
                    item.decode(errors="replace")
                    if isinstance(item, bytes)
                    else decode(encode(item))
                )
                if rule != "hide":
                    masks[key] = MASK
            else:
                rest[key] = item
        value = rest
    data = encode(value)
    if not (secrets or policy.conceals or masks):
        return data, data
    if policy.may_conceal(data):
        plain = decode(data)
        value = mask(plain, policy, secrets)
        data = encode(_Walk(policy, CONCEALING, lambda *_: GONE).start(plain))
    # A value too large to search here is too large to be guessed from its digest.
    if len(secrets) * len(data) < _MAX_SEARCH and secrets.occur_in(data):
        data = encode(secrets.scrub(decode(data)))
    elif not (masks or policy.conceals):
        return data, data
    return data, encode({**value, **masks} if masks and isinstance(value, dict) else value)


def mask(value: Any, policy: Policy, secrets: Secrets, *, credentials: bool = False) -> Any:
    """A copy with fields masked and hidden. What they held joins `secrets`."""

    def concealed(rule: Rule, item: Any) -> Any:
        secrets.collect(item)
        return GONE if rule == "hide" else MASK

    return _Walk(policy, CONCEALING, concealed, credentials).start(value)


def preview(value: Any, policy: Policy) -> Any:
    """A copy in which each previewed field keeps its first bytes."""

    def shortened(_: Rule, item: Any) -> Any:
        text = as_text(encode(item))
        start = head(text, PREVIEW_BYTES)
        return item if start == text else start + CUT_MARK

    return _Walk(policy, ("preview",), shortened).start(value) if policy.previews else value


class _Walk:
    """Copies a value, putting `replace(rule, item)` for each field that has one of `rules`."""

    def __init__(
        self,
        policy: Policy,
        rules: Container[str],
        replace: Callable[[Rule, Any], Any],
        credentials: bool = False,
    ) -> None:
        self._policy = policy
        self._rules = rules
        self._replace = replace
        self._credentials = credentials
        self._replaced = 0

    def start(self, value: Any) -> Any:
        return self._value(value, self._policy.paths, 0)

    def _value(self, value: Any, paths: Paths, depth: int) -> Any:
        if isinstance(value, str):
            return self._text(value, paths, depth)
        if not isinstance(value, dict | list):
            return value
        if depth > MAX_DEPTH:
            self._replaced += 1
            return TOO_DEEP
        if isinstance(value, list):
            # A list of records, or a generator's items, is matched record by record too.
            anew = self._policy.paths if depth == 0 else ()
            items = (self._field(str(i), item, paths, depth, anew) for i, item in enumerate(value))
            return [item for item in items if item is not GONE]
        anew = self._policy.paths if value.get("type") in _TOOL_PARTS else ()
        if value.keys() <= _SIDES:  # A change in a delta stands where the changed field would.
            anew = paths
        fields = ((key, self._field(key, item, paths, depth, anew)) for key, item in value.items())
        return {key: item for key, item in fields if item is not GONE}

    def _field(self, key: str, item: Any, paths: Paths, depth: int, anew: Paths) -> Any:
        rule, deeper = self._rule(key, paths)
        if rule in self._rules:
            self._replaced += 1
            return self._replace(rule, item)
        return self._value(item, deeper + anew, depth + 1)

    def _rule(self, key: str, paths: Paths) -> tuple[Rule, Paths]:
        rule, deeper = self._policy.step(paths, key)
        if self._credentials and rule != "hide" and is_credential(key):
            rule = "mask"
        return rule, deeper

    def _text(self, text: str, paths: Paths, depth: int) -> str:
        nested = parsed(text)
        if nested is None:
            return self._fragments(text) if ":" in text and "mask" in self._rules else text
        before = self._replaced
        nested = self._value(nested, paths + self._policy.paths, depth + 1)
        return text if self._replaced == before else encode(nested).decode()

    def _fragments(self, text: str) -> str:
        """Mask `"name": value` in what does not parse: cut JSON, a dict's repr, JSON amid prose."""
        # There is no telling the depth here, so a path's last name stands for the path.
        ends = tuple((path[-1:], rule) for path, rule in self._policy.paths if path[-1] != "*")
        kept, position = [], 0
        for field in _FIELD.finditer(text):
            if field.start() < position or self._rule(field[2], ends)[0] not in CONCEALING:
                continue
            value, end = _value_at(text, field.end())
            self._replaced += 1
            self._replace("mask", value)
            kept += [text[position : field.end()], field[1], MASK, field[1]]
            position = end
        return "".join([*kept, text[position:]])


def _value_at(text: str, start: int) -> tuple[str, int]:
    """The value that begins at `start`, and where it ends. A container takes all the rest."""
    opening = _QUOTE.match(text, start)
    if opening is None:
        found = _UNQUOTED.match(text, start)
        assert found
        return found[0], found.end()
    # Each level of nesting in a string doubles the backslashes and adds one before a quote.
    escapes = len(opening[1])
    for quote in _QUOTE.finditer(text, opening.end()):
        if quote[2] == opening[2] and len(quote[1]) % (2 * escapes + 2) == escapes:
            return text[opening.end() : quote.end() - escapes - 1], quote.end()
    return text[opening.end() :], len(text)
