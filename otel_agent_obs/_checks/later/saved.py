"""What is saved of an observation, as JSON, and how another process takes it up from that."""

import contextlib
import hashlib
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from types import NoneType
from typing import Any, NamedTuple, Self

from opentelemetry.context import Context

from otel_agent_obs._checks.concealing import enclosing_policies, masked_names
from otel_agent_obs._checks.definition import Check
from otel_agent_obs._checks.evidence import Evidence
from otel_agent_obs._checks.expectation import Baseline, Mark
from otel_agent_obs._checks.reading import Reader
from otel_agent_obs._payload.canonical import MAX_DEPTH
from otel_agent_obs._payload.policy import Display, Policy
from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._scopes.context import as_summary_only, attached, inject, resume, surroundings
from otel_agent_obs._scopes.engine import Call
from otel_agent_obs._scopes.kinds import current_tool_name

MAX_BYTES = 65_536  # of one check's arguments, as JSON
_MAX_DEPTH = MAX_DEPTH - 1  # Any deeper, and a credential could not be found.


class Unsavable(Exception):
    """Its text names the argument, and holds no content."""


class BaselineUnread(Exception):
    """The reading before the action failed, so no later one can show that the action worked."""


class Outline(NamedTuple):
    """All that other calls need to know of a check once its arguments have left the store."""

    digests: dict[str, str]  # of each argument
    mark: Mark
    part_of: list[str]

    def as_json(self) -> str:
        return json.dumps(self._asdict())

    @classmethod
    def from_json(cls, text: str) -> Self:
        found = json.loads(text)
        return cls(*(found[name] for name in cls._fields))


@dataclass(frozen=True, kw_only=True)
class Saved:
    arguments: Arguments
    left_out: list[str]
    has_baseline: bool
    baseline_failed: bool
    mark: Mark
    began: float
    tool: str | None
    carrier: dict[str, str]
    displays: list[Display]  # The masks that covered the call must cover the later state.
    part_of: list[str] = field(default_factory=list)  # Other checks that watch the same action.

    @classmethod
    def of(cls, reader: Reader, evidence: Evidence, part_of: list[str]) -> Self:
        check = reader.check
        arguments = _savable(check, reader.arguments)
        masked = _masked_besides(arguments, check, reader.arguments)
        # A secret may be repeated in the state, where a process that never saw it cannot mask it.
        with attached(as_summary_only(surroundings()) if masked else surroundings()):
            carrier = inject()
        return cls(
            arguments=arguments,
            left_out=[name for name in arguments if name in reader.left_out],
            began=time.time(),
            tool=current_tool_name(),
            carrier=carrier,
            displays=[policy.display for policy in reversed(enclosing_policies())],
            part_of=part_of,
            **_baseline_of(evidence),
        )

    def after_action(self, reader: Reader, evidence: Evidence) -> Self:
        """With what `locate` found, and the baseline that the action's readings were judged by."""
        arguments = self.arguments
        if reader.located:
            check, both = reader.check, reader.arguments | arguments | reader.located
            arguments = _savable(check, both)
            _masked_besides(arguments, check, both)
        return replace(self, arguments=arguments, **_baseline_of(evidence))

    @property
    def is_a_count(self) -> bool:
        return type(self.mark) is int

    def outline(self) -> Outline:
        digests = {name: digest_of(value) for name, value in self.arguments.items()}
        return Outline(digests, self.mark, self.part_of)

    def as_json(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Fields that a later release has added are passed over."""
        found = json.loads(text)
        return cls(**{name: found[name] for name in found.keys() & cls.__dataclass_fields__})

    def reader(self, check: Check, correlation_id: str) -> Reader:
        reader = Reader(check, self.arguments, self.left_out, correlation_id)
        reader.began = self.began
        return reader

    def evidence(self, reader: Reader) -> Evidence:
        """What was known before the action."""
        return reader.first_evidence()._replace(
            baseline=Baseline(self.mark) if self.has_baseline else None,
            baseline_error=BaselineUnread() if self.baseline_failed else reader.error,
        )

    @contextlib.contextmanager
    def under_its_call(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(attached(Context()))
            stack.enter_context(resume(self.carrier))
            for display in self.displays:
                stack.enter_context(Call("", {}, Policy(display)))
            yield


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _baseline_of(evidence: Evidence) -> dict[str, Any]:
    return {
        "has_baseline": evidence.baseline is not None,
        "baseline_failed": evidence.baseline_error is not None,
        "mark": evidence.baseline.mark if evidence.baseline else None,
    }


def _savable(check: Check, arguments: Arguments) -> Arguments:
    """Copies of the arguments that the check takes."""
    given, copies, room = check.input(arguments), {}, MAX_BYTES
    for name in sorted(check.takes & arguments.keys()):
        if name not in given:
            raise Unsavable(f"its argument {name!r} is ignored")
        try:
            _room_after(given[name], room, _MAX_DEPTH)
            text = json.dumps(given[name], ensure_ascii=False, allow_nan=False)
            if (room := room - len(text.encode())) < 0:
                raise OverflowError
        except OverflowError:
            raise Unsavable(
                f"with {name!r}, its arguments are too large to save: "
                f"the limit is {MAX_BYTES:,} bytes of JSON, {_MAX_DEPTH} levels deep"
            ) from None
        except ValueError:
            raise Unsavable(
                f"its argument {name!r} would not come back exactly from JSON; keep to strings, "
                "finite numbers, booleans, None, lists, and dicts with string keys"
            ) from None
        copies[name] = json.loads(text)
    return copies


def _masked_besides(saved: Arguments, check: Check, arguments: Arguments) -> set[str]:
    masked = masked_names(check.input(arguments))
    if both := masked & saved.keys():
        raise Unsavable(f"its argument {min(both)!r} is masked")
    return masked


def _room_after(value: Any, room: int, depth: int) -> int:
    """The room that is left after a value, so that a huge one is refused without encoding it.

    The size is undercounted. Types must match exactly, since JSON would bring back an enum or a
    tuple as something else.
    """
    kind = type(value)
    room -= len(value) + 1 if kind is str else 1
    if room < 0 or depth < 0:
        raise OverflowError
    if kind is dict and all(type(key) is str for key in value):
        for key, item in value.items():
            room = _room_after(item, room - len(key), depth - 1)
    elif kind is list:
        for item in value:
            room = _room_after(item, room, depth - 1)
    elif kind not in (str, int, float, bool, NoneType):
        raise ValueError
    return room
