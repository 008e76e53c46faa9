"""Tables on a terminal. No cell is wrapped or shortened, so that the lines can be searched."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import starmap

from otel_agent_obs._cli import terminal
from otel_agent_obs._traces import wording
from otel_agent_obs._traces.writes import WriteCounts


def print_table(
    heading: list[str],
    rows: Sequence[list[str] | str],
    *,
    words: Sequence[int] = (0,),
    tones: Sequence[wording.Tone] = (),
    spaced: bool = True,
) -> None:
    """The columns of `words` are aligned left, and figures right. A row of bare text is a note.

    If `spaced`, a blank line comes first.
    """
    if not rows:
        return
    table = [heading, *(row for row in rows if isinstance(row, list))]
    widths = [max(map(_width, column)) for column in zip(*table, strict=True)]

    def aligned(column: int, cell: str) -> str:
        gap = " " * (widths[column] - _width(cell))
        return cell + gap if column in words else gap + cell

    def line(row: list[str] | str, tone: wording.Tone) -> list[wording.Phrase]:
        if isinstance(row, str):
            return [(row, "quiet")]
        return [("  ".join(starmap(aligned, enumerate(row))).rstrip(), tone)]

    body = (line(row, tones[n] if tones else "plain") for n, row in enumerate(rows))
    if spaced:
        terminal.say()
    terminal.write([line(heading, "strong"), *body])


def print_writes(whole: WriteCounts, by_tool: Mapping[str, WriteCounts]) -> None:
    """The observed share, overall and for each tool, with what the other writes were."""
    if not whole.total:
        return
    others = [kind for kind in asdict(whole) if kind != "observed"]
    columns = ["total", *(kind for kind in others if kind != "awaited" or whole.awaited)]
    rows: list[list[str] | str] = [
        [
            name,
            wording.percent(writes.observed_share),
            *(f"{getattr(writes, column):,}" for column in columns),
        ]
        for name, writes in [("all writes", whole), *sorted(by_tool.items())]
        if writes.total
    ]
    print_table(["", "observed", "writes", *columns[1:]], rows, spaced=False)
    terminal.say()


def _width(cell: str) -> int:
    return wording.width(wording.printable(cell))
