"""Tables on a terminal. No cell is wrapped or shortened, so that the lines can be searched."""

from collections.abc import Sequence

from otel_agent_obs._cli import terminal
from otel_agent_obs._traces import wording


def print_table(
    heading: Sequence[str],
    rows: Sequence[Sequence[str]],
    *,
    words: Sequence[int] = (0,),
    tones: Sequence[wording.Tone] = (),
) -> None:
    """The columns of `words` are aligned left, and figures right. `tones` are the rows'."""
    if not rows:
        return
    table = [[wording.printable(cell) for cell in row] for row in (heading, *rows)]
    widths = [max(map(wording.width, column)) for column in zip(*table, strict=True)]
    lines = []
    for row in table:
        gaps = (
            " " * (width - wording.width(cell)) for cell, width in zip(row, widths, strict=True)
        )
        cells = enumerate(zip(row, gaps, strict=True))
        lines.append(
            "  ".join(cell + gap if n in words else gap + cell for n, (cell, gap) in cells)
        )
    terminal.write([[], [(lines[0], "strong")]])
    terminal.write([(line, tones[n] if tones else "plain")] for n, line in enumerate(lines[1:]))
