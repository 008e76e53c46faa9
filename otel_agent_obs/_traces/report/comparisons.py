"""What was expected against what was read, cut down to where they differ."""

import re
from difflib import SequenceMatcher
from itertools import pairwise

from otel_agent_obs import _names as names
from otel_agent_obs._traces import differences, remarks, wording
from otel_agent_obs._traces.conventions import Kind
from otel_agent_obs._traces.differences import BEFORE, EXPECTED, READ, Difference
from otel_agent_obs._traces.report.records import FieldDiff
from otel_agent_obs._traces.spans import Span
from otel_agent_obs._traces.traces import Step

_PREDICATE = re.compile(r"<predicate ?(.*)>", re.DOTALL)
_WORD = re.compile(r"\w+|.", re.DOTALL)
_BROKEN_WORD = re.compile(r"^\w{0,12} ")
_MOST_WORDS = 400  # The matcher takes quadratic time, so longer middles differ as a whole.
_MOST_FIELDS = 50
_CONTEXT = 40  # characters kept on each side of a difference
_LONGEST_PIECE = 240


def comparisons_of(step: Step) -> tuple[FieldDiff, ...]:
    """Nothing for a check that passed, and nothing where only digests were recorded."""
    span = step.span
    passed = step.verdict is not None and step.verdict.status == "observed"
    if step.kind is not Kind.CHECK or passed:
        return ()
    if found := differences.side_effects(span):
        return _by_field(found, "before", "after")
    if found := differences.mismatches(span):
        return _by_field(found, "expected", "read")
    expected, before, read = (_legible(span, key) for key in (EXPECTED, BEFORE, READ))
    if read is None or step.finding or remarks.is_about_rows(span):
        return _by_field(differences.changes(span), "before", "after")
    predicate = _PREDICATE.fullmatch(expected or "")
    if expected is not None and not predicate:
        return (_compared(Difference("", expected, read), "expected", "read"),)
    # A function decided, so the best that can be shown is its code and what the action did.
    is_judged = span.text(names.VERDICT) != "blocked"
    rule = (_alone("expected", predicate[1]),) if predicate and predicate[1] and is_judged else ()
    if before is None or before == read:
        return (*rule, _alone("read", read))
    changes = differences.changes(span) or [Difference("", before, read)]
    return (*rule, *_by_field(changes, "before", "read"))


def _legible(span: Span, key: str) -> str | None:
    state = span.attributes.get(key)
    return None if state is None or str(state).startswith("sha256:") else str(state)


def _by_field(found: list[Difference], first: str, second: str) -> tuple[FieldDiff, ...]:
    shown = [_compared(difference, first, second) for difference in found[:_MOST_FIELDS]]
    if more := len(found) - len(shown):
        shown.append(FieldDiff(f"{more:,} more", ()))
    return tuple(shown)


def _alone(label: str, value: str) -> FieldDiff:
    return FieldDiff("", ((label, [wording.printable(wording.shortened(value, _LONGEST_PIECE))]),))


def _compared(difference: Difference, first: str, second: str) -> FieldDiff:
    field = wording.printable(difference.field)
    if difference.expected is None or difference.read is None:
        return FieldDiff(field, ())
    one, other = _pieces(difference.expected, difference.read)
    return FieldDiff(field, ((first, _cut(one)), (second, _cut(other))))


def _pieces(one: str, other: str) -> tuple[list[str], list[str]]:
    """Each text as pieces that are by turns shared and its own, beginning with a shared one."""
    left, right = _WORD.findall(one), _WORD.findall(other)
    start = _shared_start(left, right)
    end = _shared_start(left[start:][::-1], right[start:][::-1])
    middles = left[start : len(left) - end], right[start : len(right) - end]
    blocks = []
    if max(map(len, middles)) <= _MOST_WORDS:
        matches = SequenceMatcher(None, *middles, autojunk=False).get_matching_blocks()
        # A lone space or comma in common would only shred the two values.
        blocks = [(start + a, start + b, size) for a, b, size in matches if size > 2]
    blocks = [(0, 0, start), *blocks, (len(left) - end, len(right) - end, end)]
    return (
        _split(left, [(at, size) for at, _, size in blocks]),
        _split(right, [(at, size) for _, at, size in blocks]),
    )


def _shared_start(left: list[str], right: list[str]) -> int:
    shorter = min(len(left), len(right))
    return next((at for at in range(shorter) if left[at] != right[at]), shorter)


def _split(words: list[str], shared: list[tuple[int, int]]) -> list[str]:
    edges = [edge for at, size in shared for edge in (at, at + size)]
    return ["".join(words[begin:end]) for begin, end in pairwise(edges)]


def _cut(pieces: list[str]) -> list[str]:
    """Shorten what is shared to its ends, so that a difference is in view however deep it lies."""
    cut = []
    for position, piece in enumerate(pieces):
        keep = _LONGEST_PIECE // 2 if position % 2 else _CONTEXT
        is_at_an_end = position in (0, len(pieces) - 1)
        if len(piece) > (keep if is_at_an_end else 2 * keep) + 1:
            head = piece[:keep] if position > 0 else ""
            tail = _BROKEN_WORD.sub("", piece[-keep:]) if position < len(pieces) - 1 else ""
            piece = f"{head}…{tail}"
        cut.append(wording.printable(piece))
    return cut
