"""What the report says about one span when its row is opened."""

import json
from collections.abc import Iterator

from otel_agent_obs import _names as names
from otel_agent_obs._traces import conventions, remarks, wording
from otel_agent_obs._traces.approvals import is_wait
from otel_agent_obs._traces.conventions import Kind
from otel_agent_obs._traces.differences import BEFORE, EXPECTED, READ
from otel_agent_obs._traces.report.comparisons import comparisons_of
from otel_agent_obs._traces.report.conversations import Conversation
from otel_agent_obs._traces.report.records import Details
from otel_agent_obs._traces.spans import Span, quantity
from otel_agent_obs._traces.traces import Step

_LONGEST_FACT = 80  # A longer one gets a block, as a record does.

# Each label shows the first of its keys that the span has.
_FACTS = {
    "Provider": (names.PROVIDER, "gen_ai.system"),
    "Expected": (EXPECTED,),
    "Before": (BEFORE,),
    "Read back": (READ,),
    "Not compared": (names.UNCOMPARED_FIELDS,),
    "Rows": (names.ROWS,),
    "Target": (names.ACTION + "target",),
    "Baseline read": (names.BASELINE,),
    "Gate": (names.GATE_DECISION,),
    "Decided by": (names.GATE_DECIDED_BY,),
    "Gate's reason": (names.GATE_REASON,),
    "Gate's call id": (names.GATE_CALL_ID,),
    "Audit degraded": (names.GATE_AUDIT_DEGRADED,),
    "Approval id": (names.APPROVAL_ID,),
    "From": (names.MACHINE_FROM,),
    "To": (names.MACHINE_TO,),
    "Visit": (names.MACHINE_VISIT,),
    "Because": (names.MACHINE_REASON,),
    "Undeclared": (names.MACHINE_UNDECLARED,),
    "Fallback": (names.MACHINE_FALLBACK,),
    "Fields changed": (names.STATE_CHANGED,),
    "Page": (names.PAGE_URL,),
    "Warnings": (names.WARNINGS,),
    "Shortened": (names.CUT,),
}

# The keys of the content, and the digest and size that stand for it in a summary.
_BLOCKS = {
    "Instructions": ((names.SYSTEM_INSTRUCTIONS,), "", ""),
    "Input": (conventions.INPUT_KEYS, names.INPUT_DIGEST, names.INPUT_BYTES),
    "Output": (conventions.OUTPUT_KEYS, names.OUTPUT_DIGEST, names.OUTPUT_BYTES),
    "State delta": ((names.STATE_DELTA,), names.STATE_DELTA_DIGEST, ""),
    "Page text": ((names.PAGE_TEXT,), names.PAGE_FINGERPRINT, names.PAGE_BYTES),
}


def details_of(step: Step, conversation: Conversation | None) -> Details:
    span = step.span
    facts = [(label, text) for label, text in _measures(step) if text]
    blocks = []
    shown = set(conversation.keys if conversation else ())
    for label, keys in _FACTS.items():
        if key := _first_present(span, keys):
            text = _text(span, key)
            if len(text) <= _LONGEST_FACT and not text.startswith(("{", "[")):
                facts.append((label, text))
            else:
                blocks.append((label, _indented(text)))
            shown.add(key)
    for label, text, used in _blocks(span):
        if not (conversation and label in conversation.replaces):
            blocks.append((label, text))
            shown |= used
    rest = [(key, _text(span, key)) for key in sorted(span.attributes.keys() - shown)]
    return Details(
        quote=quote(span),
        diff=comparisons_of(step),
        facts=tuple(facts),
        turns=conversation.turns if conversation else (),
        blocks=(*blocks, *_errors(span)),
        rest=(("span id", span.span_id), *rest),
    )


def quote(span: Span) -> str:
    """The sentence of a reply that a span is about. It is whole, since any part may be false."""
    sentence = span.text(names.CLAIM)
    return wording.printable(f'"{sentence}"') if sentence else ""


def explanation(check: Step) -> str:
    """What a check found, and how many rows its SQL statement touched."""
    span = check.span
    found = wording.finding(span) if check.finding else remarks.explanation(span)
    return wording.joined(found, remarks.rows(span))


def _blocks(span: Span) -> Iterator[tuple[str, str, set[str]]]:
    """Each block's label and text, and the attributes that it shows."""
    for label, (keys, digest_key, size_key) in _BLOCKS.items():
        if key := _first_present(span, keys):
            yield label, _indented(span.attributes[key]), {key}
        elif digest := span.text(digest_key):
            size = quantity(span.attributes, size_key)
            note = "digest" if size is None else f"digest of {wording.count(int(size), 'byte')}"
            yield f"{label} ({note})", digest, {digest_key, size_key}


def _measures(step: Step) -> Iterator[tuple[str, str | None]]:
    span = step.span
    if step.kind is Kind.MODEL:
        yield "Model", span.text(*conventions.MODEL_KEYS)
    if step.kind is Kind.TOOL:
        yield "Tool", conventions.tool_name(span)
    yield from _verdict_facts(step)
    if step.kind is not Kind.CHECK and (ended := wording.outcome(span, step.approval)):
        yield "Outcome", ended[0]
    yield "Waited" if is_wait(span) else "Latency", wording.duration(step.duration)
    yield "Tokens", wording.tokens(step.usage)
    if step.usage:
        yield "Cost", wording.cost(step.usage.cost) or "not known"
    if (attempt := quantity(span.attributes, names.ATTEMPT) or 1) > 1:
        yield "Attempt", f"{attempt:.0f}"
    if step.orphaned:
        yield "Parent", f"{span.parent_id}, not found"


def _verdict_facts(step: Step) -> Iterator[tuple[str, str | None]]:
    span = step.span
    if verdict := step.verdict or step.superseded:
        label = "Verdict" if step.verdict else "Superseded verdict"
        yield label, wording.verdict(verdict.status)[0]
        yield "Reason", verdict.reason
        yield "Missing", remarks.missing_fields(span)
        yield "Read at", wording.moment(span.end) if verdict.is_later else None
    elif step.worst and names.VERDICT in span.attributes:
        # The call's own copy may be of a verdict that has been superseded.
        yield "Verdict", wording.verdict(step.worst)[0]
    elif step.unchecked:
        yield "Verdict", "none: nothing was read back"


def _errors(span: Span) -> list[tuple[str, str]]:
    texts = [
        event.attributes.get(names.EXCEPTION_STACKTRACE)
        or event.attributes.get(names.EXCEPTION_MESSAGE)
        for event in span.events
        if event.name == names.EXCEPTION_EVENT
    ]
    found = [("Exception", str(text)) for text in texts if text]
    return found or ([("Status", span.status_message)] if span.status_message else [])


def _first_present(span: Span, keys: tuple[str, ...]) -> str | None:
    return next((key for key in keys if span.attributes.get(key) is not None), None)


def _text(span: Span, key: str) -> str:
    value = span.attributes[key]
    if isinstance(value, bool):
        return "yes" if value else "no"
    return span.text(key) or ""


def _indented(value: object) -> str:
    """Content is usually JSON, which is laid out. Lines of text are shown as it is."""
    try:
        parsed = json.loads(value) if isinstance(value, str) else value
        if isinstance(parsed, str) and "\n" in parsed:
            return parsed
        return json.dumps(parsed, ensure_ascii=False, indent=2)
    except (ValueError, RecursionError):
        return str(value)
