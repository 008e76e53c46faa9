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
    joined_by: str = ""  # an operator, in place of commas; the brackets come only with a split

    def __str__(self) -> str:
        gap = f" {self.joined_by} " if self.joined_by else ", "
        return f"{self.opening}{gap.join(map(str, self.items))}{self.closing}"

    def then(self, function: "Brackets") -> "Brackets":
        """This call, followed by `.then(function)`."""
        if len(f"{_ENTRY}{_STEP * 2}{self}.then(") <= _WIDTH:
            return Brackets(f"{self}.then(", [function])
        return Brackets(self.opening, self.items, f").then({function})")


@dataclass(frozen=True, slots=True)
class ModuleEntry:
    """A comment in the mapping of checks, and the check of the tool that it is about, if any."""

    comment: str
    tool: str = ""
    check: Brackets | None = None
    in_force: bool = True  # If not, the check is commented out.


def module(
    docstring: str,
    entries: Iterable[ModuleEntry],
    read_only: Iterable[str],
    *,
    imports: Iterable[str] = (),
    constants: Sequence[str] = (),
    functions: Sequence[str] = (),
    reads_first: bool = False,
) -> str:
    """The source of a module that defines `checks`. `imports` names standard modules."""
    names = [literal(glob.escape(name)) for name in read_only]  # `read_only` takes patterns.
    reads: str | Brackets = Brackets("read_only=[", names, "]")
    if reads_first:
        constants = [*lines(Brackets("READS = [", names, "]")), *constants]
        reads = "read_only=READS"
    head = [
        f'"""{docstring}"""',
        "\n".join(f"import {name}" for name in sorted(set(imports))),
        "import otel_agent_obs as obs",
        "\n".join(constants),
    ]
    mapping = [line for entry in entries for line in _entry(entry)]
    checks = [
        "checks = obs.ToolChecks(",
        *([_STEP + "{", *mapping, _STEP + "},"] if mapping else [_STEP + "{},"]),
        *lines(reads, _STEP, ","),
        ")\n",
    ]
    parts = ["\n\n".join(filter(None, head)), *map(str.strip, functions), "\n".join(checks)]
    return ("\n\n\n" if functions else "\n\n").join(parts)


def _entry(entry: ModuleEntry) -> Iterator[str]:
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
    if code.joined_by:
        inner = margin + _STEP
        body = Brackets(inner, code.items, "", joined_by=code.joined_by)
        split = f"\n{inner}{code.joined_by} ".join(map(str, code.items))
        yield f"{margin}{code.opening}("
        yield str(body) if len(str(body)) <= _WIDTH else inner + split
        yield f"{margin}){end}"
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


def constant(value: object) -> str:
    """The code for a JSON value."""
    return literal(value) if isinstance(value, str) else ascii(value)


def keyword_argument(name: str, code: str) -> str:
    return f"{name}={code}" if is_python_name(name) else f"**{{{literal(name)}: {code}}}"


def is_python_name(name: str) -> bool:
    """Whether a name may be printed outside quotes. Python rewrites some letters beyond ASCII."""
    return bool(re.fullmatch(r"_?[A-Za-z][A-Za-z0-9_]*", name)) and not keyword.iskeyword(name)


def _escaped(text: str) -> str:
    """Printable ASCII, which can neither end a line nor depend on how the module is saved."""
    return text.encode("unicode_escape").decode()
