"""What an observation found, in a few words to stand beside its verdict."""

from otel_agent_obs import _names as names
from otel_agent_obs._assessment.attributes import PREDICATE
from otel_agent_obs._traces import wording
from otel_agent_obs._traces.conventions import is_observation
from otel_agent_obs._traces.spans import Span

_READ = names.SNAPSHOT + "state"
_EXPECTED = names.ACTION + "expected_state"
_LONGEST_STATE = 40  # shorter than a digest, which would tell a reader nothing
_LONGEST_MESSAGE = 100


def notes(span: Span) -> list[str]:
    """Remarks in brackets, such as "(read: paid, expected: refunded)"."""
    already_met = span.attributes.get(names.ALREADY_MET) is True
    missing = missing_fields(span)
    found = [
        states(span),
        "already so before the call" if already_met else "",
        raised(span),
        f"missing: {missing}" if missing else "",
    ]
    return [f"({remark})" for remark in found if remark]


def explanation(span: Span) -> str:
    """The reason for a span's verdict in plain words, with what the check raised."""
    failure = raised(span)
    if failure and span.text(names.REASON) == "snapshot_fields_missing" and _unread(span):
        return failure
    return f"{wording.reason(span)} ({failure})" if failure else wording.reason(span)


def states(span: Span) -> str:
    """The state that was read and, unless it passed, the expected one, where they are legible."""
    if _unread(span):
        return ""
    shown = {"read": span.text(_READ)}
    if span.text(names.VERDICT) != "observed" and span.text(_EXPECTED) != PREDICATE:
        shown["expected"] = span.text(_EXPECTED)
    return ", ".join(
        f"{label}: {state}"
        for label, state in shown.items()
        if state and len(state) <= _LONGEST_STATE
    )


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
    return _READ not in span.attributes
