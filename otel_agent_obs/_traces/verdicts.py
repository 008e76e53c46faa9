"""Finds each verdict and finding once, and which verdicts a later one has replaced."""

from dataclasses import dataclass

from otel_agent_obs import _names as names
from otel_agent_obs._assessment.counting import WriteResult, is_claim, result_of_check
from otel_agent_obs._traces.conventions import is_observation
from otel_agent_obs._traces.spans import Span

UNNAMED_CHECK = "(name not recorded)"
AWAITING = "awaiting_evidence"


@dataclass(frozen=True, slots=True)
class RecordedVerdict:
    """One verdict of one check, or on one claim."""

    status: str
    check: str
    reason: str
    awaited: bool = False  # a later verdict is to replace it
    is_later: bool = False  # it replaces one that was awaited

    @property
    def is_claim(self) -> bool:
        return is_claim(self.reason)


@dataclass(frozen=True, slots=True)
class RecordedFinding:
    """What a check found in place of a verdict. It is neither proof nor alarm."""

    kind: str  # declined or changed
    check: str


Verdicts = list[RecordedVerdict | None]


def finding_on(span: Span) -> RecordedFinding | None:
    kind = span.attributes.get(names.FINDING)
    if kind not in names.FINDINGS or names.VERDICT in span.attributes:
        return None
    return RecordedFinding(kind, span.text(names.CHECK) or span.name.removeprefix(f"{kind} "))


class History:
    """The awaited and the later verdicts of all the input. The two may be in different traces."""

    def __init__(self) -> None:
        self._awaited: set[tuple[str, str | None]] = set()
        self._finished: dict[tuple[str, str | None], WriteResult] = {}

    def note(self, span: Span) -> None:
        final = span.attributes.get(names.FINAL)
        if not isinstance(final, bool) or not (observation := _identity(span)):
            return
        if final:
            conclusion = span.text(names.VERDICT, names.FINDING) or ""
            self._finished[observation] = result_of_check(conclusion)
        else:
            self._awaited.add(observation)

    def result_on(self, span: Span, verdict: RecordedVerdict | None) -> WriteResult | None:
        """What a span, with the verdict that stands on it, says of a write.

        A later verdict counts where the awaited one stood, since it may be in another trace.
        """
        final, observation = span.attributes.get(names.FINAL), _identity(span)
        if final is True and observation in self._awaited:
            return None
        if final is False and observation in self._finished:
            return self._finished[observation]
        if verdict and not verdict.is_claim:
            return result_of_check(verdict.status, final=not verdict.awaited)
        finding = finding_on(span)
        return result_of_check(finding.kind) if finding else None

    def verdicts_in(
        self, spans: list[Span], parents: list[int | None]
    ) -> tuple[Verdicts, Verdicts, tuple[str, ...]]:
        """By span, the verdicts that stand and the superseded ones; then the replaced statuses."""
        standing = _recorded(spans, parents)
        superseded: Verdicts = [None] * len(spans)
        replaced = []
        for index, verdict in enumerate(standing):
            if verdict is None:
                continue
            if verdict.awaited and _identity(spans[index]) in self._finished:
                first: int | None = index
            elif verdict.is_later and _identity(spans[index]) not in self._awaited:
                # The first verdict's span is lost. Its call may have a copy.
                first = parents[index]
            else:
                continue
            if first is not None and (old := standing[first]) and _may_be_replaced(old):
                standing[first], superseded[first] = None, old
                replaced.append(old.status)
            else:
                replaced.append("needs_evidence")
        return standing, superseded, tuple(replaced)


def _identity(span: Span) -> tuple[str, str | None] | None:
    correlation_id = span.text(names.ACTION + "correlation_id")
    return (correlation_id, span.text(names.CHECK)) if correlation_id else None


def _may_be_replaced(verdict: RecordedVerdict) -> bool:
    """A call's copy does not say whether it is final, and a blocked call may be checked again."""
    return verdict.awaited or (verdict.check == UNNAMED_CHECK and verdict.status == "blocked")


def _recorded(spans: list[Span], parents: list[int | None]) -> Verdicts:
    """A call's copy of a verdict counts only when the observation it came from is missing."""
    explained = {
        (parent, span.text(names.VERDICT))
        for span, parent in zip(spans, parents, strict=True)
        if names.VERDICT in span.attributes and span.attributes.get(names.FINAL) is not True
    }
    verdicts: Verdicts = []
    for index, span in enumerate(spans):
        status = span.text(names.VERDICT)
        if is_observation(span) and not finding_on(span):
            verdicts.append(_observed_on(span, status or "unassessed"))
        elif status and (index, status) not in explained:
            reason = span.text(names.REASON) or ""
            verdicts.append(RecordedVerdict(status, UNNAMED_CHECK, reason, reason == AWAITING))
        else:
            verdicts.append(None)
    return verdicts


def _observed_on(span: Span, status: str) -> RecordedVerdict:
    unprefixed = span.name.removeprefix(f"{names.GLYPHS.get(status)} {status} ")
    final = span.attributes.get(names.FINAL)
    return RecordedVerdict(
        status,
        span.text(names.CHECK) or unprefixed,
        span.text(names.REASON) or "",
        awaited=final is False,
        is_later=final is True,
    )
