"""What the report says about one span when its row is opened."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from otel_agent_obs import _names as names
from otel_agent_obs._traces import conventions, remarks, wording
from otel_agent_obs._traces.conventions import Kind
from otel_agent_obs._traces.spans import Span, quantity
from otel_agent_obs._traces.traces import Step

_DIGEST = re.compile(r"sha256:[0-9a-f]+")


@dataclass(frozen=True, slots=True)
class Details:
    """Pairs of label and text: short facts, blocks of content, and every other attribute."""

    facts: list[tuple[str, str]]
    blocks: list[tuple[str, str]]
    rest: list[tuple[str, str]]

    @property
    def shows_a_digest(self) -> bool:
        return any(_DIGEST.fullmatch(text) for _, text in (*self.facts, *self.blocks))


# Each label shows the first of its keys that the span has.
_FACTS = {
    "Provider": (names.PROVIDER, "gen_ai.system"),
    "Expected": (names.ACTION + "expected_state",),
    "Read back": (names.SNAPSHOT + "state",),
    "Target": (names.ACTION + "target",),
    "Baseline read": (names.BASELINE,),
    "Gate": (names.GATE_DECISION,),
    "Decided by": (names.GATE_DECIDED_BY,),
    "Gate's reason": (names.GATE_REASON,),
    "Gate's call id": (names.GATE_CALL_ID,),
    "Audit degraded": (names.GATE_AUDIT_DEGRADED,),
    "Approval": (names.APPROVAL_DECISION,),
    "Approver": (names.APPROVAL_ACTOR,),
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


def details_of(step: Step) -> Details:
    span = step.span
    facts = [(label, text) for label, text in _measures(step) if text]
    blocks = []
    shown = set()
    for label, keys in _FACTS.items():
        if key := _first_present(span, keys):
            facts.append((label, _text(span, key)))
            shown.add(key)
    for label, (keys, digest_key, size_key) in _BLOCKS.items():
        if key := _first_present(span, keys):
            blocks.append((label, _indented(span.attributes[key])))
            shown.add(key)
        elif digest := span.text(digest_key):
            size = quantity(span.attributes, size_key)
            note = "digest" if size is None else f"digest of {wording.count(int(size), 'byte')}"
            blocks.append((f"{label} ({note})", digest))
            shown |= {digest_key, size_key}
    blocks += _errors(span)
    rest = [(key, _text(span, key)) for key in sorted(span.attributes.keys() - shown)]
    return Details(facts, blocks, [("span id", span.span_id), *rest])


def _measures(step: Step) -> Iterator[tuple[str, str | None]]:
    span = step.span
    if step.kind is Kind.MODEL:
        yield "Model", span.text(*conventions.MODEL_KEYS)
    if step.kind is Kind.TOOL:
        yield "Tool", conventions.tool_name(span)
    if verdict := span.text(names.VERDICT):
        yield "Verdict", wording.verdict(verdict)[0]
        yield "Reason", span.text(names.REASON)
        yield "Missing", remarks.missing_fields(span)
    elif step.unchecked:
        yield "Verdict", "none: nothing was read back"
    if step.kind is not Kind.CHECK and (ended := wording.outcome(span)):
        yield "Outcome", ended[0]
    yield "Latency", wording.duration(span.duration)
    yield "Tokens", wording.tokens(step.usage)
    if step.usage:
        yield "Cost", wording.cost(step.usage.cost) or "not known"
    if (attempt := quantity(span.attributes, names.ATTEMPT) or 1) > 1:
        yield "Attempt", f"{attempt:.0f}"
    if step.orphaned:
        yield "Parent", f"{span.parent_id}, not found"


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
    """Content is usually JSON, which is laid out. Anything else is shown as it is."""
    try:
        parsed = json.loads(value) if isinstance(value, str) else value
        return json.dumps(parsed, ensure_ascii=False, indent=2)
    except (ValueError, RecursionError):
        return str(value)
