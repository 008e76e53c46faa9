"""The rows of a report's timeline, and the pieces that both of its views build them from."""

from collections.abc import Iterator
from dataclasses import dataclass

from otel_agent_obs import _names as names
from otel_agent_obs._traces import wording
from otel_agent_obs._traces.report.details import Details
from otel_agent_obs._traces.spans import Event, Span, quantity
from otel_agent_obs._traces.traces import Trace
from otel_agent_obs._traces.wording import Phrase, Tone

# A browser cannot nest elements without end, so deeper rows are listed side by side.
_DEEPEST_ROW = 24


@dataclass(frozen=True, slots=True)
class Row:
    name: str
    kind: str = ""
    note: str = ""
    time: str = ""
    bar: tuple[float, float] | None = None  # start and length, in percent of the trace
    tone: Tone = "plain"
    chips: tuple[Phrase, ...] = ()
    details: Details | None = None
    is_group: bool = False  # opens into its rows, with its own details folded away
    is_open: bool = False


@dataclass(frozen=True, slots=True)
class Problem:
    """Something that went wrong, and the row that shows it."""

    row: int
    chip: Phrase
    title: str
    text: str


@dataclass(frozen=True, slots=True)
class Report:
    title: str
    subtitle: str
    figures: list[tuple[str, str]]
    problems: list[Problem]
    rows: list[Row]
    parents: list[int | None]
    hint: str = ""  # with code between backticks


class Timeline:
    """Collects rows. A row is known by its position, and comes after its parent."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.parents: list[int | None] = []
        self._depths: list[int] = []

    def add(self, row: Row, parent: int | None) -> int:
        if parent is not None and self._depths[parent] >= _DEEPEST_ROW:
            parent = self.parents[parent]
        self.rows.append(row)
        self.parents.append(parent)
        self._depths.append(0 if parent is None else self._depths[parent] + 1)
        return len(self.rows) - 1


def bar(trace: Trace, start: int, duration: int | None) -> tuple[float, float] | None:
    if not trace.duration or not start or duration is None:
        return None
    offset = min(max(start - trace.start, 0), trace.duration)
    return round(100 * offset / trace.duration, 2), round(100 * duration / trace.duration, 2)


def progress_events(span: Span) -> Iterator[Event]:
    return (event for event in span.events if event.name == names.PROGRESS_EVENT)


def progress_row(trace: Trace, event: Event) -> Row:
    done = quantity(event.attributes, names.PROGRESS_DONE)
    total = quantity(event.attributes, names.PROGRESS_TOTAL)
    amount = " of ".join(f"{number:,.15g}" for number in (done, total) if number is not None)
    message = wording.printable(str(event.attributes.get(names.PROGRESS_MESSAGE) or ""))
    return Row(
        name=message or "Progress",
        note=amount if done is not None else "",
        bar=bar(trace, event.time, 0),
        tone="quiet",
    )
