"""The developer's report: figures over all the traces, and each trace as a run."""

import re
from collections.abc import Iterator, Sequence

from otel_agent_obs import _names as names
from otel_agent_obs._traces import wording
from otel_agent_obs._traces.conventions import NO_USAGE, Kind, name_of
from otel_agent_obs._traces.report.failures import Failures
from otel_agent_obs._traces.report.labels import WORDS, Labels
from otel_agent_obs._traces.report.problems import Rank, problems_in
from otel_agent_obs._traces.report.records import Figure, Report, Row, Run
from otel_agent_obs._traces.report.timeline import Timeline
from otel_agent_obs._traces.traces import Trace
from otel_agent_obs._traces.wording import printable

_DIGEST = re.compile(r"sha256:[0-9a-f]+")
_DIGEST_HINT = (
    "Digests stand in for content. `known=` on a check shows its states by name, "
    'and `detail="transparent"` in `configure` shows content.'
)


def report_of(traces: Sequence[Trace]) -> Report:
    runs = [_run(trace) for trace in reversed(traces)]
    services = dict.fromkeys(service for trace in traces for service in trace.services)
    has_digests = any(_shows_a_digest(row) for run in runs for row in run.rows)
    return Report(
        title=printable(", ".join(list(services)[:4])) or "Trace report",
        subtitle=wording.joined(
            _period(traces),
            wording.count(len(traces), "run"),
            wording.count(sum(len(trace.steps) for trace in traces), "span"),
        ),
        figures=list(_figures(traces, runs)),
        runs=runs,
        labels=tuple(WORDS.items()),
        first_minor_rank=Rank.HANDLED,
        hint=_DIGEST_HINT if has_digests else "",
    )


def _run(trace: Trace) -> Run:
    failures = Failures(trace)
    labels = Labels(trace, failures)
    timeline = Timeline(trace, labels)
    agent = next((step for step in trace.steps if step.kind is Kind.AGENT), trace.steps[0])
    name = name_of(agent.span).removeprefix(f"{names.INVOKE_AGENT} ")
    cost = wording.cost(trace.usage.cost)
    return Run(
        id=trace.trace_id,
        name=printable(agent.span.text(names.AGENT_NAME) or name),
        when=wording.moment(trace.start),
        conversation=printable(wording.shortened(", ".join(trace.conversations), 200)),
        chips=labels.run_chips(),
        time=wording.duration(trace.duration),
        cost=(f"≥ {cost}" if cost else "not known") if trace.unpriced_calls else cost,
        rows=timeline.rows,
        parents=timeline.parents,
        problems=problems_in(trace, failures, timeline.positions),
        last_turn=timeline.last_turn,
    )


def _period(traces: Sequence[Trace]) -> str:
    starts = [trace.start for trace in traces if trace.start]
    first, last = wording.moment(min(starts, default=0)), wording.moment(max(starts, default=0))
    if first == last:
        return first
    day = first.partition(" ")[0]
    return f"{first.removesuffix(' UTC')} to {last.removeprefix(f'{day} ')}"


def _figures(traces: Sequence[Trace], runs: list[Run]) -> Iterator[Figure]:
    if len(runs) > 1:
        yield Figure("Runs with problems", _share([bool(run.problems) for run in runs]))
    verdicts = [verdict for trace in traces for verdict in trace.verdicts]
    kinds = [finding.kind for trace in traces for finding in trace.findings]
    others = {kind: kinds.count(kind) for kind in names.FINDINGS}
    others["awaited"] = sum(verdict.awaited for verdict in verdicts)
    yield Figure(
        "Checks observed",
        _share([verdict.status == "observed" for verdict in verdicts]) or "no verdicts",
        wording.joined(*(f"{number:,} {kind}" for kind, number in others.items() if number)),
    )
    calls = [step for trace in traces for step in trace.steps if step.is_tool_call]
    if to_check := [call.checked for call in calls if call.checked or call.unchecked]:
        exempt = len(calls) - len(to_check)
        note = f"{exempt:,} more needed no check" if exempt else ""
        yield Figure("Tool calls checked", _share(to_check), note)
    usage = sum((trace.usage for trace in traces), NO_USAGE)
    if tokens := wording.tokens(usage):
        yield Figure("Tokens", tokens)
    cost = wording.cost(usage.cost)
    if unpriced := sum(trace.unpriced_calls for trace in traces):
        note = f"{wording.count(unpriced, 'call')} with no known price"
        yield Figure("Cost", cost or "not known", f"and {note}" if cost else note)
    elif cost:
        yield Figure("Cost", cost)
    if len(runs) == 1 and runs[0].time:
        yield Figure("Duration", runs[0].time)


def _share(passes: list[bool]) -> str:
    return f"{sum(passes):,} of {len(passes):,}" if passes else ""


def _shows_a_digest(row: Row) -> bool:
    shown = (*row.details.facts, *row.details.blocks) if row.details else ()
    return any(_DIGEST.fullmatch(text) for _, text in shown)
