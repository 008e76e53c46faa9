"""How figures, verdicts and outcomes are put into words, alike in a terminal and on a page."""

import unicodedata
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Literal

from otel_agent_obs import _names as names
from otel_agent_obs._traces.approvals import Approval
from otel_agent_obs._traces.conventions import Usage, error_type, outcome_of
from otel_agent_obs._traces.spans import Span
from otel_agent_obs._traces.writes import WriteCounts

# Emphasis only. The words always say the same thing without it.
Tone = Literal["plain", "strong", "quiet", "good", "unsure", "bad", "halted"]
Phrase = tuple[str, Tone]

_EXPLANATIONS = {
    "expected_state_observed": "the expected state was read back",
    "expected_state_not_observed": "the state is not the expected one",
    "snapshot_not_advanced": "the state did not change",
    "snapshot_fields_missing": "the reading failed or is incomplete",
    "snapshot_not_confirmed": "the reading is not confirmed",
    "snapshot_not_fresh": "the reading is stale",
    "correlation_mismatch": "the reading belongs to another action",
    "target_mismatch": "the reading is of another target",
    "effect_unknown_requires_stop_or_escalation": "the call may or may not have taken effect",
    "unrecognized_observed_state": "the state is not a known one",
    "unexpected_change": "something else changed too",
    "overlapping_action": "another call acted on the same state meanwhile",
    "awaiting_evidence": "the effect has not shown yet, and will be looked for again",
    "declined_but_changed": "the tool said no, and the state changed",
    "no_rows_matched": "the statement matched no rows",
    "too_many_rows": "the statement touched more rows than it may",
    "claim_without_call": "the reply says it was done, and no such call succeeded",
    "claim_not_observed": "the reply says it was done, and the check did not observe it",
}
_VERDICT_TONES: dict[str, Tone] = {
    "observed": "good",
    "needs_evidence": "unsure",
    "blocked": "halted",
}
_OUTCOME_TONES: dict[str, Tone] = {"paused": "unsure", "cancelled": "unsure", "denied": "halted"}
_JOINERS = "\u200c\u200d"  # invisible, but part of the spelling of Persian words and of emoji


def printable(text: str) -> str:
    """Spell out what a terminal would obey or hide: escapes, line breaks, direction overrides."""
    if text.isprintable():
        return text
    return "".join(
        character.encode("unicode_escape").decode()
        if unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp")
        and character not in _JOINERS
        else character
        for character in text
    )


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"


def width(text: str) -> int:
    """Columns on a terminal, where a Chinese character takes two and an accent none."""
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(character) in ("W", "F") for character in text)
    return len(text) + wide - sum(1 for character in text if unicodedata.combining(character))


def verdict(status: str) -> Phrase:
    return f"{names.GLYPHS.get(status, '!')} {status}", _VERDICT_TONES.get(status, "bad")


def reason(span: Span) -> str:
    """The reason for a span's verdict, in plain words."""
    if span.attributes.get(names.ALREADY_MET) is True:
        return "the expected state was there before the call"
    code = span.text(names.REASON) or "no reason was recorded"
    return _EXPLANATIONS.get(code, code)


def finding(span: Span) -> str:
    """What a check found in place of a verdict, in plain words."""
    if span.text(names.FINDING) == names.CHANGED:
        uncompared = ", ".join(span.texts(names.UNCOMPARED_FIELDS))
        gap = f"{uncompared} could not be compared" if uncompared else "nothing was expected of it"
        return f"the state changed, but {gap}"
    if span.attributes.get(names.BASELINE) is True:
        return "the tool said no, and changed nothing"
    return "the tool said no, and was taken at its word"


def outcome(span: Span, approval: Approval | None = None) -> Phrase | None:
    """How a call ended, unless it simply returned. An approval says what became of a pause."""
    if approval and not approval.is_pending:
        words = f"{approval.decision} by {approval.actor}" if approval.actor else approval.decision
        return words, "halted" if approval.is_refused else "plain"
    ended = outcome_of(span)
    if ended == "ok":
        return None
    if ended in ("denied", "paused") and (hook := span.text(names.GATE_DECIDED_BY)):
        words = f"{ended} by {hook}"
    elif ended == "error" and (error := error_type(span)):
        words = f"error: {error.rpartition('.')[2] or error}"
    else:
        words = ended
    return words, _OUTCOME_TONES.get(ended, "bad")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(share: float | None) -> str:
    """Only all reads 100%, and only none reads 0%."""
    if share is None:
        return "-"
    if 0 < share < 1:
        share = min(max(share, 0.001), 0.999)
    return f"{share * 100:.1f}".removesuffix(".0") + "%"


def observed(writes: WriteCounts) -> str:
    """Such as "75% of writes observed (3 of 4)"."""
    if not writes.total:
        return "no writes"
    share = percent(writes.observed_share)
    return f"{share} of writes observed ({writes.observed:,} of {writes.total:,})"


def unobserved(writes: WriteCounts) -> str:
    """What the other writes were, such as "1 alarm, 2 unchecked"."""
    return ", ".join(
        count(number, "alarm") if kind == "alarms" else f"{number:,} {kind}"
        for kind, number in asdict(writes).items()
        if number and kind != "observed"
    )


def shortfall(writes: WriteCounts, limit: float) -> str:
    """Why these writes do not reach a limit on the observed share."""
    found = (
        observed(writes)
        if writes.observed
        else f"nothing was observed in {count(writes.total, 'write')}"
    )
    rest = f"; the rest: {unobserved(writes)}" if writes.observed < writes.total else ""
    return f"{found}, but at least {limit:g}% must be{rest}"


def moment(nanoseconds: int) -> str:
    if not nanoseconds:
        return ""
    return f"{datetime.fromtimestamp(nanoseconds // 10**9, UTC):%Y-%m-%d %H:%M:%S} UTC"


def duration(nanoseconds: float | None) -> str:
    if nanoseconds is None:
        return ""
    milliseconds = nanoseconds / 1e6
    if milliseconds < 9.95:
        return f"{milliseconds:.1f} ms"
    if milliseconds < 999.5:
        return f"{milliseconds:.0f} ms"
    if milliseconds < 59_995:
        return f"{milliseconds / 1000:.2f} s"
    minutes, seconds = divmod(round(milliseconds / 1000), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {seconds} s"


def tokens(usage: Usage) -> str:
    if not (usage.input_tokens or usage.output_tokens):
        return ""
    return f"{usage.input_tokens:,} in / {usage.output_tokens:,} out"


def cost(dollars: float | None, unpriced: int = 0) -> str:
    """With calls that have no known price, the sum is only the least that was spent."""
    if dollars is None:
        return ""
    amount = f"${dollars:.6f}" if 0 < dollars < 0.1 else f"${dollars:,.2f}"
    return f"at least {amount}" if unpriced else amount


def joined(*parts: str | None) -> str:
    return " · ".join(part for part in parts if part)
