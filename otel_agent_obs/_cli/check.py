"""`check`: exit 1 on a verdict other than observed, or if too few writes were observed."""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress

from otel_agent_obs import _names as names
from otel_agent_obs._cli import inputs, terminal
from otel_agent_obs._cli.tables import print_writes
from otel_agent_obs._traces import Trace, packing, remarks, wording
from otel_agent_obs._traces.conventions import Kind, name_of, tool_name
from otel_agent_obs._traces.wording import Phrase
from otel_agent_obs._traces.writes import WriteCounts

_UNCHECKED: Phrase = (f"- {names.UNCHECKED}", "unsure")


def add_parser(subparsers: inputs.Subparsers) -> None:
    command = inputs.add_reading_command(
        subparsers, "check", "fail if any verdict is other than observed"
    )
    command.epilog = (
        "A write is any tool call that is not marked read-only. The exit code is 0 on a pass, "
        "1 on a failure, and 2 if the input is empty or damaged."
    )
    command.add_argument(
        "--min-observed",
        type=_percent,
        metavar="PERCENT",
        help="a percentage, such as 90. Also fail if a smaller share of the writes was observed, "
        "or if there were no writes",
    )
    command.add_argument(
        "--fail-on-unchecked", action="store_true", help="also fail on a write that has no check"
    )
    command.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    counts: Counter[str] = Counter()
    writes = WriteCounts()
    by_tool: defaultdict[str, WriteCounts] = defaultdict(WriteCounts)
    failed = False
    for trace in inputs.scan(arguments, packing.for_tree, strict=True):
        counts.update(trace.counts, traces=1)
        writes += trace.writes
        for step in trace.steps:
            if step.is_tool_call and step.write_result:
                by_tool[tool_name(step.span)] += WriteCounts.of([step.write_result])
        if lines := list(_failures(trace, arguments.fail_on_unchecked)):
            failed = True
            terminal.write([_heading(trace), *lines, []])

    print_writes(writes, by_tool)
    limit = arguments.min_observed
    if limit is not None and not writes.reaches(limit):
        failed = True
        terminal.say(wording.shortfall(writes, limit), "bad")
    elif not writes.observed:
        terminal.say("nothing was observed; --min-observed makes that a failure", "unsure")
    outcome: Phrase = ("FAILED", "bad") if failed else ("PASSED", "good")
    terminal.write([[outcome, (f"  {_summary(writes, counts)}", "plain")]])
    return int(failed)


def _percent(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (percent := float(text.removesuffix("%"))) <= 100:
            if 0 < percent <= 1 and not text.endswith("%"):
                raise argparse.ArgumentTypeError(
                    f"{text} would let nearly any run pass. For {percent:.0%}, write "
                    f"{percent * 100:.0f}. If you do mean {text}%, write the sign"
                )
            return percent
    raise argparse.ArgumentTypeError(f"{text!r} is not a percentage from 0 to 100, such as 90")


def _heading(trace: Trace) -> list[Phrase]:
    """With the time, since a file is appended to and the failure may be an old run's."""
    started = wording.moment(trace.start)
    conversations = ", ".join(trace.conversations)
    return [
        (f"trace {trace.trace_id}", "strong"),
        (started and f"  started {started}", "quiet"),
        (conversations and f"  conversation {conversations}", "plain"),
    ]


def _failures(trace: Trace, fail_on_unchecked: bool) -> Iterator[list[Phrase]]:
    for step in trace.steps:
        where = f"span {step.span.span_id}"
        if (verdict := step.verdict) and verdict.status != "observed":
            call = step
            if step.kind is Kind.CHECK and step.parent is not None:
                call = trace.steps[step.parent]
            what = ": ".join(filter(None, [verdict.check, verdict.reason]))
            what = "  ".join([what, *remarks.notes(step.span)])
            yield _line(wording.verdict(verdict.status), what, f"in {name_of(call.span)}, {where}")
        elif step.unchecked and fail_on_unchecked:
            yield _line(_UNCHECKED, name_of(step.span), where)
    for status, number in trace.lost_verdicts.items():
        if status != "observed":
            yield _lost(wording.verdict(status), number)
    if fail_on_unchecked and (number := trace.lost_unchecked):
        yield _lost(_UNCHECKED, number)


def _lost(label: Phrase, number: int) -> list[Phrase]:
    return _line(label, f"{number:,} counted by the run, whose spans are missing", "")


def _line(label: Phrase, what: str, where: str) -> list[Phrase]:
    return [(f"  {label[0]}", label[1]), (f" {what}", "plain"), (where and f"  ({where})", "quiet")]


def _summary(writes: WriteCounts, counts: Counter[str]) -> str:
    observed = f"{counts['observed']:,} of {wording.count(counts['verdicts'], 'verdict')} observed"
    return wording.joined(
        wording.observed(writes),
        wording.count(counts["traces"], "trace"),
        observed if counts["verdicts"] else "no verdicts, so nothing was verified",
        *(f"{counts[kind]:,} {kind}" for kind in ("awaited", *names.FINDINGS) if counts[kind]),
        wording.count(writes.unchecked, "unchecked tool call") if writes.unchecked else "",
    )
