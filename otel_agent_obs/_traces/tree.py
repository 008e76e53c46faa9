"""A trace as lines of text: the calls, their durations and tokens, and each verdict's reason."""

from collections.abc import Iterator

from otel_agent_obs import _names as names
from otel_agent_obs._traces import remarks, wording
from otel_agent_obs._traces.conventions import Kind, is_true_fact, name_of
from otel_agent_obs._traces.spans import quantity
from otel_agent_obs._traces.traces import Step, Trace
from otel_agent_obs._traces.wording import Phrase

# Deeper lines give their depth as a number, or a long chain would print a square of spaces.
_DEEPEST_INDENT = 24
_WIDEST_NAME_COLUMN = 56


def tree_text(trace: Trace) -> str:
    """The tree as plain text, safe to print whatever the spans hold."""
    return "\n".join("".join(text for text, _ in line) for line in tree_lines(trace))


def tree_lines(trace: Trace) -> Iterator[list[Phrase]]:
    """The tree as lines of phrases, for a caller that adds colour."""
    yield _heading(trace)
    labels = [
        (branch, wording.printable(name_of(step.span)) or "(unnamed)")
        for branch, step in zip(_branches(trace), trace.steps, strict=True)
    ]
    column = min(
        max(len(branch) + wording.width(name) for branch, name in labels), _WIDEST_NAME_COLUMN
    )
    for (branch, name), step in zip(labels, trace.steps, strict=True):
        padding = " " * (column - len(branch) - wording.width(name))
        line: list[Phrase] = [
            (branch, "quiet"),
            (name, _name_tone(step)),
            (f"{padding} {wording.duration(step.duration):>8}", "quiet"),
        ]
        line += [(f"  {wording.printable(text)}", tone) for text, tone in _notes(step) if text]
        yield line


def _heading(trace: Trace) -> list[Phrase]:
    tokens = wording.tokens(trace.usage)
    figures = wording.joined(
        ", ".join(trace.services),
        wording.count(len(trace.steps), "span"),
        wording.duration(trace.duration),
        tokens and f"{tokens} tokens",
        wording.cost(trace.usage.cost, trace.unpriced_calls),
    )
    return [(f"trace {trace.trace_id}", "strong"), (f"  {wording.printable(figures)}", "quiet")]


def _branches(trace: Trace) -> Iterator[str]:
    last_child = {step.parent: index for index, step in enumerate(trace.steps)}
    rails: list[str] = []
    for index, step in enumerate(trace.steps):
        if step.parent is None:
            yield ""
        elif step.depth > _DEEPEST_INDENT:
            yield f"{''.join(rails)}[depth {step.depth}] "
        else:
            is_last = last_child[step.parent] == index
            del rails[step.depth - 1 :]
            yield "".join(rails) + ("└─ " if is_last else "├─ ")
            rails.append("   " if is_last else "│  ")


def _name_tone(step: Step) -> wording.Tone:
    if step.verdict and step.kind is Kind.CHECK:
        return wording.verdict(step.verdict.status)[1]
    if step.superseded and step.kind is Kind.CHECK:
        return "quiet"
    return "strong" if step.kind in (Kind.AGENT, Kind.TOOL) else "plain"


def _notes(step: Step) -> Iterator[Phrase]:
    span = step.span
    if step.kind is Kind.MODEL:
        yield wording.joined(wording.tokens(step.usage), wording.cost(step.usage.cost)), "quiet"
    if step.kind is not Kind.CHECK and (ended := wording.outcome(span, step.approval)):
        yield ended
    yield from _conclusion(step)
    if reason := span.text(names.GATE_REASON):
        yield f"({reason})", "plain"
    if (decision := span.text(names.APPROVAL_DECISION)) and (
        not step.approval or step.approval.is_pending
    ):
        yield f"approval: {decision}", "plain"
    if span.attributes.get(names.GATE_AUDIT_DEGRADED) is True:
        yield "audit degraded", "unsure"
    if span.attributes.get(names.MACHINE_UNDECLARED) is True:
        yield "undeclared transition", "unsure"
    if (changed := quantity(span.attributes, names.STATE_CHANGED)) is not None:
        yield f"{wording.count(int(changed), 'field')} changed", "quiet"
    if (attempt := quantity(span.attributes, names.ATTEMPT) or 1) > 1:
        yield f"attempt {attempt:.0f}", "unsure"
    if step.unchecked:
        yield names.UNCHECKED, "quiet"
    if step.read_only:
        yield "read-only", "quiet"
    if step.orphaned:
        yield "(parent not found)", "quiet"


def _conclusion(step: Step) -> Iterator[Phrase]:
    """What a check made of the state."""
    if step.superseded and step.kind is Kind.CHECK:
        yield f"{step.superseded.reason}  (superseded)", "quiet"
    if is_true_fact(step.span):
        yield "holds", "quiet"
    if step.finding:
        yield from ((note, "quiet") for note in remarks.notes(step.span))
    if verdict := step.verdict:
        label, tone = wording.verdict(verdict.status)
        if not step.span.name.startswith(label):
            yield label, tone
        yield verdict.reason, "plain"
        for note in remarks.notes(step.span):
            yield note, "quiet" if verdict.status == "observed" else "plain"
        if verdict.awaited:
            yield "(not final)", "unsure"
        if verdict.is_later:
            yield "(read again later)", "quiet"
