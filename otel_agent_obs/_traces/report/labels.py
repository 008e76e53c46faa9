"""What became of each step, as labels. Filters match them, and chips show the worst of them."""

from collections import Counter
from collections.abc import Iterator

from otel_agent_obs import _names as names
from otel_agent_obs._traces import wording
from otel_agent_obs._traces.approvals import is_wait
from otel_agent_obs._traces.conventions import Kind, is_true_fact, outcome_of
from otel_agent_obs._traces.failures import Failures
from otel_agent_obs._traces.report.records import Chip
from otel_agent_obs._traces.traces import Step, Trace
from otel_agent_obs._traces.verdicts import RecordedVerdict

# The results of checks, the worst first.
_RESULTS: dict[str, Chip] = {
    "blocked": wording.verdict("blocked"),
    "not_observed": wording.verdict("not_observed"),
    "unassessed": wording.verdict("unassessed"),
    "needs_evidence": wording.verdict("needs_evidence"),
    "awaited": ("… awaiting evidence", "awaited"),
    names.CHANGED: ("Δ changed", "changed"),
    names.DECLINED: ("– declined", "declined"),
    "observed": wording.verdict("observed"),
}
# How calls ended, the worst first.
_ENDINGS = {
    "error": "bad",
    "cancelled": "unsure",
    "rejected": "halted",
    "unanswered": "halted",
    "denied": "halted",
    "paused": "unsure",
}
PROBLEM = "problem"  # the label of each row that "What went wrong" points to
WORDS = {
    PROBLEM: "any problem",
    **{label: words for label, (words, _) in _RESULTS.items()},
    "claim": "contradicted claim",
    "fatal": "ended the run",
    **{label: label for label in (*_ENDINGS, "approved", "superseded", names.UNCHECKED)},
}


def verdict_chip(verdict: RecordedVerdict) -> Chip:
    label = _result(verdict)
    return _RESULTS[label] if label == "awaited" else wording.verdict(verdict.status)


def is_open_claim(step: Step) -> bool:
    """A reply said that an action was done, while the action's verdict was still awaited."""
    return names.AWAITS in step.span.attributes


def refuted_claims(trace: Trace) -> dict[int, RecordedVerdict]:
    """By position, the open claims whose action was not observed in the end, and that verdict."""
    alarms = {
        step.span.text(names.ACTION + "correlation_id"): verdict
        for step in trace.steps
        if (verdict := step.verdict) and verdict.is_later and verdict.status != "observed"
    }
    return {
        index: alarm
        for index, step in enumerate(trace.steps)
        if is_open_claim(step) and (alarm := alarms.get(step.span.text(names.AWAITS)))
    }


class Labels:
    """Steps are known by their positions in the trace."""

    def __init__(self, trace: Trace, failures: Failures) -> None:
        self._trace, self._failures = trace, failures
        self._refuted = refuted_claims(trace)
        self.own = [tuple(self._labels(index, step)) for index, step in enumerate(trace.steps)]
        self._below = [Counter[str]() for _ in trace.steps]
        for index in reversed(range(len(trace.steps))):
            if (parent := trace.steps[index].parent) is not None:
                self._below[parent].update(self.own[index])
                self._below[parent].update(self._below[index])
        self._verified = {
            index if step.kind is not Kind.CHECK else step.parent
            for index, step in enumerate(trace.steps)
            if step.verdict
        }

    def within(self, index: int) -> Counter[str]:
        return self._below[index] + Counter(self.own[index])

    def chips(self, index: int) -> tuple[Chip, ...]:
        step = self._trace.steps[index]
        if step.kind is Kind.CHECK:
            return tuple(self._check_chips(step))
        within, ending = self.within(index), self._ending(index)
        # A check vouches for its own call, never for a phase, a run or a call that went wrong.
        may_pass = index in self._verified or (
            step.kind is Kind.TOOL and not (ending or _falls_short(within))
        )
        chips = [_worst(within, may_pass), ending, _inside(self._below[index], ending)]
        if step.unchecked:
            chips.append((names.UNCHECKED, "quiet"))
        elif step.read_only:
            chips.append(("read-only", "quiet"))
        elif is_true_fact(step.span):
            chips.append(("holds", "quiet"))
        return _shown(chips)

    def run_chips(self) -> tuple[Chip, ...]:
        within = Counter(label for labels in self.own for label in labels)
        within.update(self._trace.lost_verdicts)
        ending = next(filter(None, map(self._ending, self._failures.tops)), None)
        may_pass = not any(within[label] for label in _ENDINGS)
        unchecked = within[names.UNCHECKED] + self._trace.lost_unchecked
        chips = [_worst(within, may_pass), ending, _inside(within, ending)]
        return _shown([*chips, (f"{unchecked:,} unchecked", "quiet") if unchecked else None])

    def _labels(self, index: int, step: Step) -> Iterator[str]:
        if step.verdict:
            yield _result(step.verdict)
            if step.verdict.is_claim:
                yield "claim"
        if refutation := self._refuted.get(index):
            yield from (_result(refutation), "claim")
        if step.superseded:
            yield "superseded"
        if step.finding:
            yield step.finding.kind
        if step.unchecked:
            yield names.UNCHECKED
        if index in self._failures.fatal:
            yield "fatal"
        ended = outcome_of(step.span)
        if step.approval and not step.approval.is_pending:
            if is_wait(step.span) and step.approval.decision in WORDS:
                yield step.approval.decision
        elif ended == "paused":
            yield ended
        elif index in self._failures.origins:
            yield ended if ended in _ENDINGS else "error"

    def _ending(self, index: int) -> Chip | None:
        step = self._trace.steps[index]
        ending = wording.outcome(step.span, step.approval)
        is_excused = index in self._failures.declined and index not in self._failures.fatal
        return (ending[0], "quiet") if ending and is_excused else ending

    def _check_chips(self, step: Step) -> Iterator[Chip]:
        if step.verdict:
            yield verdict_chip(step.verdict)
            if step.verdict.is_later:
                yield "later", "plain"
        if step.superseded:
            yield wording.verdict(step.superseded.status)[0], "superseded"
        if step.finding:
            yield _RESULTS[step.finding.kind]


def _result(verdict: RecordedVerdict) -> str:
    if verdict.awaited and verdict.status == "needs_evidence":
        return "awaited"
    return verdict.status if verdict.status in names.GLYPHS else "unassessed"


def _falls_short(labels: Counter[str]) -> bool:
    return any(labels[label] for label in (*_ENDINGS, names.UNCHECKED))


def _worst(labels: Counter[str], may_pass: bool) -> Chip | None:
    worst = next((label for label in _RESULTS if labels[label]), None)
    return _RESULTS[worst] if worst and (may_pass or worst != "observed") else None


def _inside(labels: Counter[str], ending: Chip | None) -> Chip | None:
    """The worst ending below a row, unless the row's own says as much."""
    worst = next((label for label in _ENDINGS if labels[label]), None)
    if worst is None or (ending and ending[1] in ("bad", _ENDINGS[worst])):
        return None
    words = wording.count(labels[worst], "error") if worst == "error" else worst
    return f"{words} inside", _ENDINGS[worst]


def _shown(chips: list[Chip | None]) -> tuple[Chip, ...]:
    return tuple((wording.printable(words), look) for words, look in filter(None, chips))
