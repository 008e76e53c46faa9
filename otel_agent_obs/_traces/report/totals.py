"""The head of the developer's report: figures over all the runs, added up one run at a time."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict

from otel_agent_obs._traces import wording
from otel_agent_obs._traces.conventions import NO_USAGE, tool_name
from otel_agent_obs._traces.report.labels import PROBLEM, WORDS
from otel_agent_obs._traces.report.problems import Rank
from otel_agent_obs._traces.report.records import Figure, Report, Row, RunRecord, ToolShare
from otel_agent_obs._traces.traces import Trace
from otel_agent_obs._traces.writes import WriteCounts

_DIGEST = re.compile(r"sha256:[0-9a-f]+")
_DIGEST_HINT = (
    "Digests stand in for content. `known=` on a check shows its states by name, "
    'and `detail="transparent"` in `configure` shows content.'
)


class Totals:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._writes = WriteCounts()
        self._by_tool: defaultdict[str, WriteCounts] = defaultdict(WriteCounts)
        self._usage = NO_USAGE
        self._services: dict[str, None] = {}
        self._starts: list[int] = []
        self._last_duration = ""
        self._has_digests = False

    def add(self, trace: Trace, run: RunRecord) -> None:
        self._counts.update(
            runs=1,
            troubled=bool(run.problems),
            spans=len(trace.steps),
            unpriced=trace.unpriced_calls,
        )
        self._writes += trace.writes
        for step in trace.steps:
            if step.is_tool_call and step.write_result:
                self._by_tool[tool_name(step.span)] += WriteCounts.of([step.write_result])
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
            figures=[*self._of_results(), *self._of_usage()],
            tools=[_tool_share(*item) for item in sorted(self._by_tool.items(), key=_worst_first)],
            labels=tuple(WORDS.items()),
            first_minor_rank=Rank.HANDLED,
            hint=_DIGEST_HINT if self._has_digests else "",
        )

    def _of_results(self) -> Iterator[Figure]:
        writes, runs, troubled = self._writes, self._counts["runs"], self._counts["troubled"]
        if writes.total:
            share = (
                f"{wording.percent(writes.observed_share)} ({_of(writes.observed, writes.total)})"
            )
            yield Figure("Writes observed", share, wording.unobserved(writes))
        else:
            yield Figure("Writes observed", "no writes")
        if runs > 1:
            label_filter = PROBLEM if troubled else ""
            yield Figure("Runs with problems", _of(troubled, runs), label_filter=label_filter)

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


def _of(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,}"


def _worst_first(item: tuple[str, WriteCounts]) -> tuple[int, int, str]:
    tool, writes = item
    return -writes.alarms, writes.observed - writes.total, tool


def _tool_share(tool: str, writes: WriteCounts) -> ToolShare:
    return ToolShare(
        tool=wording.printable(tool),
        percent=wording.percent(writes.observed_share),
        observed=_of(writes.observed, writes.total),
        rest=wording.unobserved(writes),
        parts=tuple((result, number) for result, number in asdict(writes).items() if number),
    )


def _period(starts: list[int]) -> str:
    first, last = wording.moment(min(starts, default=0)), wording.moment(max(starts, default=0))
    if first == last:
        return first
    day = first.partition(" ")[0]
    return f"{first.removesuffix(' UTC')} to {last.removeprefix(f'{day} ')}"


def _shows_a_digest(row: Row) -> bool:
    shown = (*row.details.facts, *row.details.blocks) if row.details else ()
    return any(_DIGEST.fullmatch(text) for _, text in shown)
