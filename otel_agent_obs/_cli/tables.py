"""Tables on a terminal. No cell is wrapped or shortened, so that the lines can be searched."""

from collections.abc import Sequence
from itertools import starmap

from otel_agent_obs._cli import terminal
from otel_agent_obs._traces import wording


def print_table(
    heading: list[str],
    rows: Sequence[list[str] | str],
    *,
    words: Sequence[int] = (0,),
    tones: Sequence[wording.Tone] = (),
) -> None:
    """The columns of `words` are aligned left, and figures right. A row of bare text is a note."""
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
    terminal.write([[], line(heading, "strong"), *body])


def _width(cell: str) -> int:
    return wording.width(wording.printable(cell))
