"""Writes to the terminal: colour where there is one, and a span's text only ever as text."""

import sys
from collections.abc import Iterable, Sequence

from rich.color import ColorSystem
from rich.console import Console
from rich.style import Style

from otel_agent_obs._traces.wording import Phrase, Tone, printable

PROGRAM = "otel-agent-obs"

_STYLES: dict[Tone, Style] = {
    "plain": Style(),
    "strong": Style(bold=True),
    "quiet": Style(dim=True),
    "good": Style(color="green"),
    "unsure": Style(color="yellow"),
    "bad": Style(color="red"),
    "halted": Style(color="magenta"),
}


def write(lines: Iterable[Sequence[Phrase]]) -> None:
    """Print lines unwrapped, so that they can be searched. Rich's layout is too slow for many."""
    console = Console()
    coloured = console.color_system and not (console.no_color or console.legacy_windows)
    colours = ColorSystem.STANDARD if coloured else None
    for line in lines:
        styled = (
            _STYLES[tone].render(printable(text), color_system=colours) for text, tone in line
        )
        print("".join(styled).rstrip())


def say(text: str = "", tone: Tone = "plain") -> None:
    write([[(text, tone)]])


def complain(severity: str, message: str) -> None:
    print(f"{PROGRAM}: {severity}: {printable(message)}", file=sys.stderr)
