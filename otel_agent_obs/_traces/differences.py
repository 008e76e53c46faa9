"""The fields in which a state differed: from what was expected, or from what it was before."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from otel_agent_obs import _names as names
from otel_agent_obs._assessment.mismatches import MISSING
from otel_agent_obs._traces.spans import Span

READ = names.SNAPSHOT + "state"
EXPECTED = names.ACTION + "expected_state"
BEFORE = names.PREVIOUS + "state"

_DEEPEST = 8


@dataclass(frozen=True, slots=True)
class Difference:
    """The values are JSON text. A summary has the field alone."""

    field: str
    expected: str | None = None
    read: str | None = None


def mismatches(span: Span) -> list[Difference]:
    """As the check recorded them, or else from comparing the expected record with the one read."""
    recorded = _parsed(span, names.MISMATCHES)
    if isinstance(recorded, list) and (
        found := [
            Difference(str(item["field"]), _value(item, "expected"), _value(item, "read"))
            for item in recorded
            if isinstance(item, dict) and "field" in item
        ]
    ):
        return found
    if fields := span.texts(names.MISMATCHED_FIELDS):
        return [Difference(field) for field in fields]
    if span.text(names.VERDICT) == "observed":
        return []
    return _between_records(_parsed(span, EXPECTED), _parsed(span, READ))


def changes(span: Span) -> list[Difference]:
    """How the action changed a record. `expected` holds the value before."""
    found = _between_records(_parsed(span, BEFORE), _parsed(span, READ))
    # A digest tells a reader something only if nothing else shows the change.
    return [each for each in found if not (each.read or "").startswith('"sha256:')] or found


def side_effects(span: Span) -> list[Difference]:
    """What `unchanged=` saw change. `expected` holds the value before."""
    return list(_in_delta(_parsed(span, names.STATE_DELTA), ()))


def _parsed(span: Span, key: str) -> Any:
    value = span.attributes.get(key)
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return None


def _value(record: dict[str, Any], key: str) -> str:
    return json.dumps(record.get(key, MISSING), ensure_ascii=False)


def _between_records(first: Any, second: Any, path: tuple[str, ...] = ()) -> list[Difference]:
    if not (isinstance(first, dict) and isinstance(second, dict)) or len(path) == _DEEPEST:
        return []
    found = []
    for key in first | second:
        if key not in first or key not in second or first[key] != second[key]:
            inner = _between_records(first.get(key), second.get(key), (*path, key))
            found += inner or [
                Difference(".".join((*path, key)), _value(first, key), _value(second, key))
            ]
    return found


def _in_delta(delta: Any, path: tuple[str, ...]) -> Iterator[Difference]:
    if not isinstance(delta, dict) or len(path) > _DEEPEST:
        return
    if delta and delta.keys() <= {"before", "after"}:
        yield Difference(".".join(path), _value(delta, "before"), _value(delta, "after"))
    else:
        for key, inner in delta.items():
            yield from _in_delta(inner, (*path, key))
