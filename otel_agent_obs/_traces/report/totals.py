"""The head of the developer's report: figures over all the runs, added up one run at a time."""

import re
from collections import Counter
from collections.abc import Iterator

from otel_agent_obs import _names as names
from otel_agent_obs._traces import wording
from otel_agent_obs._traces.conventions import NO_USAGE
from otel_agent_obs._traces.report.labels import WORDS
from otel_agent_obs._traces.report.problems import Rank
from otel_agent_obs._traces.report.records import Figure, Report, Row, Run
from otel_agent_obs._traces.traces import Trace

_DIGEST = re.compile(r"sha256:[0-9a-f]+")
_DIGEST_HINT = (
    "Digests stand in for content. `known=` on a check shows its states by name, "
    'and `detail="transparent"` in `configure` shows content.'
)


class Totals:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._usage = NO_USAGE
        self._services: dict[str, None] = {}
        self._starts: list[int] = []
        self._last_duration = ""
        self._has_digests = False

    def add(self, trace: Trace, run: Run) -> None:
        calls = [step for step in trace.steps if step.is_tool_call]
        self._counts.update(
            trace.counts,
            runs=1,
            troubled=bool(run.problems),
            spans=len(trace.steps),
            calls=len(calls),
            checked=sum(call.checked and call.is_write for call in calls),
            to_check=sum(call.is_write for call in calls),
            unpriced=trace.unpriced_calls,
        )
        self._usage += trace.usage
        self._services |= dict.fromkeys(trace.services)
        if trace.start:
            self._starts.append(trace.start)
        self._last_duration = run.time
        self._has_digests = self._has_digests or any(map(_shows_a_digest, run.rows))

    def report(self) -> Report:
        return Report(
            title=wording.printable(", ".join(list(self._services)[:4])) or "Trace report",
            subtitle=wording.joined(
                _period(self._starts),
                wording.count(self._counts["runs"], "run"),
                wording.count(self._counts["spans"], "span"),
            ),
            figures=[*self._of_checks(), *self._of_usage()],
            labels=tuple(WORDS.items()),
            first_minor_rank=Rank.HANDLED,
            hint=_DIGEST_HINT if self._has_digests else "",
        )

    def _of_checks(self) -> Iterator[Figure]:
        counts = self._counts
        if counts["runs"] > 1:
            yield Figure("Runs with problems", self._share("troubled", "runs"))
        others = (f"{counts[key]:,} {key}" for key in (*names.FINDINGS, "awaited") if counts[key])
        observed = self._share("observed", "verdicts") if counts["verdicts"] else "no verdicts"
        yield Figure("Checks observed", observed, wording.joined(*others))
        if counts["to_check"]:
            exempt = counts["calls"] - counts["to_check"]
            note = f"{exempt:,} more needed no check" if exempt else ""
            yield Figure("Tool calls checked", self._share("checked", "to_check"), note)

    def _of_usage(self) -> Iterator[Figure]:
        if tokens := wording.tokens(self._usage):
            yield Figure("Tokens", tokens)
        cost = wording.cost(self._usage.cost)
        if unpriced := self._counts["unpriced"]:
            note = f"{wording.count(unpriced, 'call')} with no known price"
            yield Figure("Cost", cost or "not known", f"and {note}" if cost else note)
        elif cost:
            yield Figure("Cost", cost)
        if self._counts["runs"] == 1 and self._last_duration:
            yield Figure("Duration", self._last_duration)

    def _share(self, part: str, whole: str) -> str:
        return f"{self._counts[part]:,} of {self._counts[whole]:,}"


def _period(starts: list[int]) -> str:
    first, last = wording.moment(min(starts, default=0)), wording.moment(max(starts, default=0))
    if first == last:
        return first
    day = first.partition(" ")[0]
    return f"{first.removesuffix(' UTC')} to {last.removeprefix(f'{day} ')}"


def _shows_a_digest(row: Row) -> bool:
    shown = (*row.details.facts, *row.details.blocks) if row.details else ()
    return any(_DIGEST.fullmatch(text) for _, text in shown)
