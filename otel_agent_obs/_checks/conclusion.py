"""A check that is over: its verdict or finding, with all that led to it."""

from typing import NamedTuple

from otel_agent_obs import _names
from otel_agent_obs._assessment.records import REASONS, Finding, Verdict
from otel_agent_obs._checks.concealing import concealed, concealed_target
from otel_agent_obs._checks.decide import Ruling
from otel_agent_obs._checks.definition import Check
from otel_agent_obs._checks.evidence import Evidence
from otel_agent_obs._checks.expectation import Expectation
from otel_agent_obs._runtime.signatures import Arguments


class Conclusion(NamedTuple):
    outcome: Verdict | Finding
    check: Check
    arguments: Arguments
    evidence: Evidence
    ruling: Ruling
    started: int  # when the reading back began, in nanoseconds since the epoch
    raised: BaseException | None  # by the action
    is_later: bool  # It takes the place of a verdict that was not final.

    @property
    def error(self) -> Exception | None:
        """What kept the check from reading or judging. After `declined`, that does not matter."""
        return None if self.ruling.reason == _names.DECLINED else self.evidence.error


def outcome_from(
    check: Check, arguments: Arguments, evidence: Evidence, ruling: Ruling, tool: str | None
) -> Verdict | Finding:
    reading, target = evidence.reading, evidence.target
    answer, state = (reading.answer, reading.state) if reading else (None, None)
    if ruling.reason not in REASONS:
        return Finding(
            kind="declined" if ruling.reason == _names.DECLINED else "changed",
            correlation_id=evidence.correlation_id,
            check=check.name,
            tool=tool,
            uncompared=(answer and answer.uncompared) or (reading and reading.unsure) or (),
        )
    mismatches = answer.mismatches if answer and ruling.shows_mismatches else ()
    if answer and mismatches:
        states = filter(None, [state, evidence.baseline and evidence.baseline.state])
        mismatches = concealed(answer, check, arguments, states)
    if isinstance(check.expect, Expectation):
        target = concealed_target(check, arguments, target)
    snapshot = reading.snapshot if reading else None
    return Verdict(
        status=REASONS[ruling.reason].status,
        reason=ruling.reason,
        correlation_id=evidence.correlation_id,
        target=target,
        missing_fields=ruling.missing_fields,
        observed_state=state.live if state else snapshot and snapshot.state,
        already_met=ruling.already_met,
        check=check.name,
        tool=tool,
        mismatches=mismatches,
        final=not evidence.is_awaited,
    )
