"""What an observation found, in a few words to stand beside its verdict."""

import json
from collections.abc import Callable

from otel_agent_obs import _names as names
from otel_agent_obs._assessment.attributes import PREDICATE
from otel_agent_obs._assessment.mismatches import MISSING, Mismatch
from otel_agent_obs._traces import differences, wording
from otel_agent_obs._traces.conventions import is_observation
from otel_agent_obs._traces.differences import BEFORE, EXPECTED, READ, Difference
from otel_agent_obs._traces.spans import Span, quantity

_LONGEST_STATE = 40  # shorter than a digest, which would tell a reader nothing
_LONGEST_MESSAGE = 100
_MOST_FIELDS = 4


def notes(span: Span) -> list[str]:
    """Remarks in brackets, such as "(read: paid, expected: refunded)"."""
    already_met = span.attributes.get(names.ALREADY_MET) is True
    missing = missing_fields(span)
    uncompared = ", ".join(span.texts(names.UNCOMPARED_FIELDS))
    found = [
        claim(span),
        rows(span),
        states(span),
        "already so before the call" if already_met else "",
        raised(span),
        f"missing: {missing}" if missing else "",
        "said no, and changed nothing" if _declined_and_unchanged(span) else "",
        f"not compared: {uncompared}" if uncompared else "",
    ]
    return [f"({remark})" for remark in found if remark]


def explanation(span: Span) -> str:
    """The reason for a span's verdict in plain words, with what the check raised."""
    failure = raised(span)
    if failure and span.text(names.REASON) == "snapshot_fields_missing" and _unread(span):
        return failure
    return f"{wording.reason(span)} ({failure})" if failure else wording.reason(span)


def claim(span: Span) -> str:
    """The sentence that the evidence contradicts. A summary does not have it."""
    sentence = span.text(names.CLAIM)
    return f'"{sentence}"' if sentence else ""


def rows(span: Span) -> str:
    """How many rows a SQL statement touched."""
    number = quantity(span.attributes, names.ROWS)
    return "" if number is None else wording.count(int(number), "row")


def is_about_rows(span: Span) -> bool:
    """Whether the count of rows is the fault, whatever was expected of the state."""
    return span.text(names.REASON) in ("no_rows_matched", "too_many_rows")


def states(span: Span) -> str:
    """What differed, or else the states themselves, where they are legible."""
    if not is_observation(span):
        return ""
    if found := differences.side_effects(span):
        return f"also changed: {_listed(found, _change)}"
    if found := differences.mismatches(span):
        if all(difference.read is None for difference in found):
            return f"differs: {_listed(found, lambda difference: difference.field, ', ')}"
        return _listed(found, _mismatch)
    return "" if _unread(span) else _whole_states(span)


def _whole_states(span: Span) -> str:
    status = span.text(names.VERDICT)
    read, expected, before, changed = _legible(span, READ), "", "", ""
    if status not in ("observed", None) and not is_about_rows(span):
        expected = _expected(span)
    if status != "observed" and span.text(BEFORE) != span.text(READ):
        changed = _listed(differences.changes(span), _change)
        before = "" if changed else _legible(span, BEFORE)
    shown = {"read": read, "expected": expected, "before": before, "changed": changed}
    return ", ".join(f"{label}: {state}" for label, state in shown.items() if state)


def _legible(span: Span, key: str) -> str:
    state = span.text(key) or ""
    return state if len(state) <= _LONGEST_STATE else ""


def _expected(span: Span) -> str:
    expected = span.text(EXPECTED) or ""
    if not expected.startswith(PREDICATE.removesuffix(">")):
        return _legible(span, EXPECTED)
    return "" if expected == PREDICATE else wording.shortened(expected, _LONGEST_MESSAGE)


def _listed(found: list[Difference], word: Callable[[Difference], str], between: str = "; ") -> str:
    more = len(found) - _MOST_FIELDS
    return between.join([*map(word, found[:_MOST_FIELDS]), *([f"{more:,} more"] * (more > 0))])


def _mismatch(difference: Difference) -> str:
    """In the words of the verdict's own sentence."""
    expected, read = (json.loads(text or "null") for text in (difference.expected, difference.read))
    return str(Mismatch(difference.field, expected, read))


def _change(difference: Difference) -> str:
    parts = (difference.field, difference.expected, difference.read)
    field, before, after = (wording.shortened(part or "", _LONGEST_STATE) for part in parts)
    return f"{field} {before} → {after}".replace(json.dumps(MISSING), MISSING).lstrip()


def _declined_and_unchanged(span: Span) -> bool:
    """With no baseline, a tool is taken at its word."""
    declined = span.text(names.FINDING) == names.DECLINED
    return declined and span.attributes.get(names.BASELINE) is True


def raised(span: Span) -> str:
    """What the check's own functions raised. An exception on a call's span is the call's."""
    event = next((event for event in span.events if event.name == names.EXCEPTION_EVENT), None)
    if event is None or not is_observation(span):
        return ""
    kind = str(event.attributes.get(names.EXCEPTION_TYPE) or "").rpartition(".")[2] or "an error"
    lines = str(event.attributes.get(names.EXCEPTION_MESSAGE) or "").strip().splitlines()
    what = f"{kind}: {wording.shortened(lines[0], _LONGEST_MESSAGE)}" if lines else kind
    # Where there is a state, the reading that failed is the one before the call.
    return f"raised {what}" if _unread(span) else f"baseline raised {what}"


def missing_fields(span: Span) -> str | None:
    """A reading that raised lacks its fields as a matter of course, so they are not listed."""
    return None if _unread(span) and raised(span) else span.text(names.MISSING_FIELDS)


def _unread(span: Span) -> bool:
    return READ not in span.attributes
