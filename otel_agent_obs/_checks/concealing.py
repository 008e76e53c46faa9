"""Takes masked and credential values out of mismatches, which reach the model and the log."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from otel_agent_obs._assessment.abridging import MOST_ITEMS, abridged, is_large
from otel_agent_obs._assessment.mismatches import MISSING, Mismatch, as_shown
from otel_agent_obs._assessment.states import Sealed, State
from otel_agent_obs._checks.definition import Check
from otel_agent_obs._checks.expectation import Answer
from otel_agent_obs._payload.canonical import decode, encode
from otel_agent_obs._payload.masking import mask, preview
from otel_agent_obs._payload.policy import (
    CONCEALING,
    Paths,
    Policy,
    is_credential,
    may_hold_credential,
)
from otel_agent_obs._payload.scan import scan
from otel_agent_obs._payload.secrets import MASK, Secrets
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._scopes.engine import enclosing_calls
from otel_agent_obs._scopes.settings import settings


def concealed(
    answer: Answer, check: Check, arguments: Arguments, states: Iterable[State]
) -> tuple[Mismatch, ...]:
    """By the `display=` of every enclosing call and of `configure`, whether or not it traces."""
    try:
        return _concealed(answer, check, arguments, states)
    except Exception:
        faults.report("masking a mismatch")
        return tuple(Mismatch(found.field, MASK, MASK) for found in answer.mismatches)


def _concealed(
    answer: Answer, check: Check, arguments: Arguments, states: Iterable[State]
) -> tuple[Mismatch, ...]:
    masks, given = _Masks(), check.input(arguments)
    masks.learn(given)
    for state in states:
        masks.learn(state.value)

    ignored = check.ignored_in(arguments)

    def is_private(found: Mismatch) -> bool:
        return (
            check.may_hold_ignored(arguments)
            or not ignored.isdisjoint([found.field, *check.expectation.sources(found.field)])
            or any(isinstance(side, Sealed) for side in (found.expected, found.read))
            or bool(scan(encode(side).decode() for side in (found.expected, found.read)))
            or any(map(masks.covers, check.expectation.sources(found.field)))
            or any(map(masks.covers, answer.paths.get(found.field, ())))
        )

    def shown(found: Mismatch) -> Mismatch:
        if is_large([found.expected, found.read]):
            for side in found.expected, found.read:
                masks.learn({found.field: side})
            # A mask that goes by an item's position would miss it in a list that was cut.
            sides = (MASK, MASK) if masks.go_by_position else abridged(found.expected, found.read)
            found = Mismatch(found.field, *State(sides).value)
        if not is_private(found):
            masked = as_shown(found, *masks.shown(found.field, found.expected, found.read))
            if not is_private(masked):  # The scan of a long text stops short of an excerpt.
                return masked
        return Mismatch(found.field, MASK, MISSING if found.read is MISSING else MASK)

    return tuple(map(shown, answer.mismatches))


def concealed_target(check: Check, arguments: Arguments, target: str) -> str:
    """The target opens the sentence, so a masked argument must not show through it."""
    if target == check.name:
        return target
    try:
        masks, given = _Masks(), check.input(arguments)
        masks.learn(given)
        named = (name for name in check.target_names if name in given)
        shown = {n: masks.shown(n, given[n])[0] for n in named if masks.alters(n, given[n])}
        return check.target_of(arguments | shown) if shown else target
    except Exception:
        faults.report("masking a target")
        return check.name


def enclosing_policies() -> list[Policy]:
    """Those that hold something back, from the innermost call out."""
    policies = (call.policy for call in enclosing_calls())
    return [policy for policy in policies if policy.conceals or policy.previews]


def masked_names(arguments: Arguments) -> set[str]:
    """The arguments that are masked or credentials, wholly or in part, or repeat such a one."""
    masks = _Masks()
    masks.learn(arguments)
    return {name for name, value in arguments.items() if masks.alters(name, value)}


class _Masks:
    def __init__(self) -> None:
        self._secrets = Secrets()
        for call in enclosing_calls():
            if call.recording:
                self._secrets |= call.secrets
        self._policies = [Policy(settings.display), *enclosing_policies()]

    def alters(self, name: str, value: object) -> bool:
        data = encode({name: value})
        if not (self._secrets or self._may_mask(data)):
            return False
        masked = plain = decode(data)
        for policy in self._policies:
            masked = mask(masked, policy, self._secrets, credentials=True)
        return bool(masked != plain or self._secrets.scrub(plain[name]) != plain[name])

    def covers(self, name: str) -> bool:
        """There is no telling a field's depth here, so a path's last name stands for the path."""
        return is_credential(name) or any(
            policy.step(_last_names(policy), name)[0] in CONCEALING for policy in self._policies
        )

    @property
    def go_by_position(self) -> bool:
        paths = (path for policy in self._policies for path, _ in policy.paths)
        return any(name.isdigit() for path in paths for name in path)

    def learn(self, value: object) -> None:
        """Note what is masked in a value, so that it stays masked under any other name."""
        for data in filter(self._may_mask, map(encode, _slices(value))):
            self._masked(decode(data))

    def shown(self, field: str, *values: Any) -> list[Any]:
        plain = [decode(encode(value)) for value in values]
        masked = [self._masked({field: value}).get(field, MASK) for value in plain]
        scrubbed = [self._secrets.scrub(value) for value in masked]
        # Where there was nothing to mask, a Decimal or a date stays one.
        return list(values) if scrubbed == plain else scrubbed

    def _may_mask(self, data: bytes) -> bool:
        return may_hold_credential(data) or any(p.may_conceal(data) for p in self._policies)

    def _masked(self, value: Any) -> Any:
        for policy in self._policies:
            value = preview(mask(value, policy, self._secrets, credentials=True), policy)
        return value


def _slices(value: Any) -> Iterator[Any]:
    """A value with each long collection in slices, since masking makes two copies of its input."""
    if not is_large(value):
        yield value
    elif len(value) > MOST_ITEMS:
        items = iter(value.items() if isinstance(value, dict) else value)
        while some := list(itertools.islice(items, MOST_ITEMS)):
            yield dict(some) if isinstance(value, dict) else some
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from ({key: part} for part in _slices(item))
    else:
        yield value


def _last_names(policy: Policy) -> Paths:
    return tuple((path[-1:], rule) for path, rule in policy.paths if path[-1] != "*")
