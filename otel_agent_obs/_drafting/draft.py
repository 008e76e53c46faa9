"""Writes the module that `suggest` prints. Every name from the tools goes in as a literal."""

import glob
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from otel_agent_obs._drafting.filling import Fill, is_origin
from otel_agent_obs._drafting.listing import Tool
from otel_agent_obs._drafting.meaning import Meaning, is_identifier, meanings
from otel_agent_obs._drafting.pairing import Fit, Pair, pair_up
from otel_agent_obs._drafting.vocabulary import Act, is_plural, words

_WIDTH = 88  # the default of ruff and black
_STEP = "    "
_MARGIN = _STEP * 2  # of an entry in the mapping of checks

_OPENING = '''\
"""Checks drafted by `otel-agent-obs suggest`. Each is a guess: read it, then edit."""
'''
_IMPORT = "import otel_agent_obs as obs\n"
_MISSING = r'''
def missing(error):
    """Whether a read failed because the thing is not there. Fit it to your tools."""
    text = f"{type(error).__name__} {error}".lower()
    if re.search(r"\benotfound|such host|(host|session|method|tool) not found", text):
        return False  # The read did not get through.
    said = r"not.?found|no such|(not|n't).?exist|(not|n't|unable to) find|no \w+ found"
    named = rf"\b(no|unknown) ({'|'.join(THINGS)})(:|\.?$| with | named | \S*[\d'])"
    return bool(re.search(f"{said}|{named}|enoent|keyerror|lookuperror", text))
'''
_DECLINED = '''
def declined(result):
    """Whether the tool says that it did nothing. A time-out must not match."""
    return bool(re.search(DECLINED, str(result)))
'''
_GONE = '''
def gone(state):
    """Whether the read raised, or answered, that the thing is not there."""
    is_error = %s
    return state in (None, {"result": None}) or (is_error and missing(state))
'''
_LOOKS_LIKE_AN_ERROR = 'str(state).lower().startswith("error")'


@dataclass(frozen=True, slots=True)
class _Expectation:
    code: str
    remark: str = ""
    ignored: Sequence[str] = ()


def draft(tools: Sequence[Tool], declined: str | None = None) -> str:
    """The module's source. `declined` is a regular expression for a result that says no."""
    known = meanings(tools)
    paired = pair_up(known)
    pairs = [pair for _, pair, _ in paired if pair]
    can_decline = declined is not None and bool(pairs)
    entries = [
        line
        for _, pair, fit in sorted(paired, key=lambda each: each[2] < Fit.WHOLE)
        if pair
        for line in _entry(pair, fit, can_decline)
    ]
    entries += _unpaired([write for write, pair, _ in paired if not pair])
    read_only = [_literal(glob.escape(tool.tool.name)) for tool in known if tool.reads]
    lines = [
        _preamble(pairs, declined if can_decline else None),
        "checks = obs.ToolChecks(",
        *([_STEP + "{", *entries, _STEP + "},"] if entries else [_STEP + "{},"]),
        *_wrapped("read_only=[", read_only, "],", _WIDTH),
        ")\n",
    ]
    return "\n".join(lines)


def _preamble(pairs: Sequence[Pair], declined: str | None) -> str:
    """Only what the checks use, since a linter objects to an idle import."""
    constants, helpers = [], []
    if keyed := [pair for pair in pairs if pair.sources]:
        things = sorted({_literal(_thing(pair)) for pair in keyed})
        constants.append('# What your tools call a thing, in an error such as "No order A-7".')
        constants += _wrapped("THINGS = [", things, "]", _WIDTH, indent="")
        helpers.append(_MISSING)
    if declined is not None:
        constants.append(f"DECLINED = {_literal(declined)}")
        helpers.append(_DECLINED)
    if any(map(_deletes, pairs)):
        helpers.append(_GONE % (_LOOKS_LIKE_AN_ERROR if declined is None else "declined(state)"))
    if not helpers:
        return "\n".join([_OPENING, _IMPORT])
    return "\n".join([_OPENING, "import re\n", _IMPORT, *constants, "", *helpers, ""])


def _thing(pair: Pair) -> str:
    """What an error would call the thing that is read. It has only letters and digits."""
    noun = (pair.read.label or pair.write.label or "item").split()[-1]
    return noun[:-1] if is_plural(noun) else noun


def _entry(pair: Pair, fit: Fit, can_decline: bool) -> Iterator[str]:
    expectation = _expectation(pair)
    is_sure = fit >= Fit.WHOLE
    remarks = [_guess(pair, fit), *([expectation.remark, *_cautions(pair)] if is_sure else [])]
    yield from _comment(" ".join(filter(None, remarks)))
    margin = _MARGIN if is_sure else _MARGIN + "# "
    yield from (margin + line for line in _check(pair, expectation, can_decline))


def _check(pair: Pair, expectation: _Expectation, can_decline: bool) -> Iterator[str]:
    room = _WIDTH - len(_MARGIN + "# ")
    yield f"{_literal(pair.write.tool.name)}: obs.check("
    yield f"{_STEP}{_literal(pair.read.label or pair.write.label or 'state')},"
    yield from _wrapped("read=obs.read_tool(", _read_arguments(pair), "),", room)
    yield f"{_STEP}expect={expectation.code},"
    if expectation.ignored:
        yield from _wrapped("ignore=[", [*map(_literal, expectation.ignored)], "],", room)
    if can_decline:
        yield f"{_STEP}declined=declined,"
    yield "),"


def _guess(pair: Pair, fit: Fit) -> str:
    read, write = _escaped(pair.read.tool.name), _escaped(pair.write.tool.name)
    if pair.write.act is Act.UNKNOWN:
        return f"Unsure: {write} may change nothing. If {read} shows its effect:"
    if fit is Fit.RELATED:
        return f"Unsure: {read} may not show what {write} does. If it does:"
    if fit is Fit.WHOLE:
        return f"Guess: {read} shows all that these tools change."
    if fit is Fit.OWNER:
        return f"Guess: what this changes is a part of what {read} returns."
    return f"Guess: {read} shows what this changes."


def _cautions(pair: Pair) -> Iterator[str]:
    if pair.is_search:
        yield "A search may lag behind a write; if so, add wait=."
    if pair.is_paged:
        yield "It returns one page; see that the item will be on it."
    if any(words(name) == ["dry", "run"] for name in pair.rest):
        yield "A dry run will raise an alarm."


def _expectation(pair: Pair) -> _Expectation:
    if _deletes(pair):
        remark = "If it still returns what was deleted, expect obs.reflects()."
        return _Expectation("gone", remark)
    if pair.rest and _arguments_mislead(pair):
        remark = "The arguments are not new values, so this only looks for a change."
        return _Expectation("obs.reflects()", remark, pair.rest)
    return _Expectation("obs.reflects()")


def _deletes(pair: Pair) -> bool:
    """Whether the read fetches exactly the thing that the write deletes."""
    write, read = pair.write, pair.read
    is_same = read.head == write.head and not write.place and not read.nouns - write.nouns
    narrows = any(p.always_given and p.name in pair.rest for p in write.tool.parameters)
    return write.act is Act.DELETE and is_same and pair.is_single and not narrows


def _arguments_mislead(pair: Pair) -> bool:
    """Whether a right write may leave fields unlike its arguments, or find them there already."""
    write = pair.write
    if write.act is Act.ADJUST:
        return write.verb not in pair.read.nouns  # A refund's amount is not the order's.
    if write.act is Act.ISSUE:
        return any(map(is_origin, pair.sources))  # The payer's books show a negative amount.
    if write.act is Act.CHANGE:  # `cancel_order(order_id)`, looked for in a list of orders
        is_listed = pair.read.plural and not pair.is_single and len(pair.rest) == 1
        return is_listed and is_identifier(pair.rest[0])
    return write.act in (Act.REMOVE, Act.DELETE)


def _read_arguments(pair: Pair) -> list[str]:
    names = [_literal(fill.parameter) for fill in pair.fills if fill.source == fill.parameter]
    keywords = [_keyword(fill) for fill in pair.fills if fill.source != fill.parameter]
    absent = ["absent=missing"] if pair.sources else []
    return [_literal(pair.read.tool.name), *names, *keywords, *absent]


def _keyword(fill: Fill) -> str:
    value = f"lambda {fill.source}: {fill.source}" if fill.source else "None"
    return f"{fill.parameter}={value}"


def _unpaired(writes: Sequence[Meaning]) -> Iterator[str]:
    for opening, acts in (
        ("No read found for", set(Act) - {Act.UNKNOWN}),
        ("Add to read_only if it changes nothing:", {Act.UNKNOWN}),
    ):
        if names := [_escaped(write.tool.name) for write in writes if write.act in acts]:
            yield from _comment(f"{opening} {', '.join(names)}.")


def _wrapped(
    opening: str, items: Sequence[str], closing: str, room: int, indent: str = _STEP
) -> list[str]:
    """An argument on one line if that fits, and else an item to a line, as formatters leave it."""
    line = f"{indent}{opening}{', '.join(items)}{closing}"
    if len(line) <= room:
        return [line]
    return [indent + opening, *(f"{indent}{_STEP}{item}," for item in items), indent + closing]


def _comment(text: str) -> list[str]:
    indent = _MARGIN + "# "
    return textwrap.wrap(
        text, _WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )


def _escaped(text: str) -> str:
    """Printable ASCII, which can neither end a line nor depend on how the module is saved."""
    return text.encode("unicode_escape").decode()


def _literal(text: str) -> str:
    escaped = _escaped(text)
    quote = "'" if escaped.count('"') > escaped.count("'") else '"'
    return quote + escaped.replace(quote, "\\" + quote) + quote
