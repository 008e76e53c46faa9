"""Prints a module of checks, laid out as ruff would leave it.

Names and descriptions come from a server, so each goes in through `literal` or a comment.
"""

import glob
import keyword
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

_WIDTH = 88  # the default of ruff and black
_STEP = "    "
_ENTRY = _STEP * 2  # the margin of an entry in the mapping of checks


@dataclass(frozen=True, slots=True)
class Brackets:
    """A call or a list: on one line if that fits, and otherwise with an item to a line."""

    opening: str  # such as `read=obs.read_tool(`
    items: Sequence["str | Brackets"]
    closing: str = ")"
    always_split: bool = False

    def __str__(self) -> str:
        return f"{self.opening}{', '.join(map(str, self.items))}{self.closing}"


@dataclass(frozen=True, slots=True)
class Entry:
    """A comment in the mapping of checks, and the check of the tool that it is about, if any."""

    comment: str
    tool: str = ""
    check: Brackets | None = None
    in_force: bool = True  # If not, the check is commented out.


def module(
    docstring: str,
    entries: Iterable[Entry],
    read_only: Iterable[str],
    *,
    imports: Iterable[str] = (),
    constants: Sequence[str] = (),
    functions: Sequence[str] = (),
) -> str:
    """The source of a module that defines `checks`. `imports` names standard modules."""
    head = [
        f'"""{docstring}"""',
        "\n".join(f"import {name}" for name in sorted(set(imports))),
        "import otel_agent_obs as obs",
        "\n".join(constants),
    ]
    mapping = [line for entry in entries for line in _entry(entry)]
    names = [literal(glob.escape(name)) for name in read_only]  # `read_only` takes patterns.
    checks = [
        "checks = obs.ToolChecks(",
        *([_STEP + "{", *mapping, _STEP + "},"] if mapping else [_STEP + "{},"]),
        *lines(Brackets("read_only=[", names, "]"), _STEP, ","),
        ")\n",
    ]
    parts = ["\n\n".join(filter(None, head)), *map(str.strip, functions), "\n".join(checks)]
    return ("\n\n\n" if functions else "\n\n").join(parts)


def _entry(entry: Entry) -> Iterator[str]:
    yield from comment(entry.comment, _ENTRY)
    if check := entry.check:
        opening = f"{literal(entry.tool)}: {check.opening}"
        keyed = Brackets(opening, check.items, check.closing, always_split=True)
        yield from lines(keyed, _ENTRY if entry.in_force else _ENTRY + "# ", ",")


def lines(code: str | Brackets, margin: str = "", end: str = "") -> Iterator[str]:
    line = f"{margin}{code}{end}"
    if isinstance(code, str) or (len(line) <= _WIDTH and not _must_split(code)):
        yield line
        return
    yield margin + code.opening
    for item in code.items:
        yield from lines(item, margin + _STEP, ",")
    yield margin + code.closing + end


def _must_split(code: str | Brackets) -> bool:
    return isinstance(code, Brackets) and (code.always_split or any(map(_must_split, code.items)))


def comment(text: str, margin: str = "") -> list[str]:
    wrapped = textwrap.wrap(_escaped(text), _WIDTH - len(margin + "# "), break_on_hyphens=False)
    return [f"{margin}# {line}" for line in wrapped]


def literal(text: str) -> str:
    escaped = _escaped(text)
    quote = "'" if escaped.count('"') > escaped.count("'") else '"'
    return quote + escaped.replace(quote, "\\" + quote) + quote


def is_python_name(name: str) -> bool:
    """Whether a name may be printed outside quotes. Python rewrites some letters beyond ASCII."""
    return bool(re.fullmatch(r"_?[A-Za-z][A-Za-z0-9_]*", name)) and not keyword.iskeyword(name)


def _escaped(text: str) -> str:
    """Printable ASCII, which can neither end a line nor depend on how the module is saved."""
    return text.encode("unicode_escape").decode()
