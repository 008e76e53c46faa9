"""What the page's scripts are given, as JSON. A field left at its default is left out."""

from dataclasses import dataclass

Chip = tuple[str, str]  # the words, and the class in chips.css that gives them their look
Pairs = tuple[tuple[str, str], ...]  # each a label and its text


@dataclass(frozen=True, slots=True)
class FieldDiff:
    """One field's values side by side. Of a value's pieces, every second one is what differs."""

    field: str
    values: tuple[tuple[str, list[str]], ...]  # by label; a summary has none


@dataclass(frozen=True, slots=True)
class Part:
    """A piece of a turn: `text`, `reasoning`, `call`, `result` or `data`."""

    kind: str
    text: str  # of a call, its arguments
    tool: str = ""
    result: str | None = None
    is_error: bool = False  # of a result, or of a call's


@dataclass(frozen=True, slots=True)
class Turn:
    speaker: str
    parts: list[Part]


@dataclass(frozen=True, slots=True)
class Details:
    """What an open row shows, in this order."""

    quote: str = ""
    diff: tuple[FieldDiff, ...] = ()
    facts: Pairs = ()
    turns: tuple[Turn, ...] = ()
    blocks: Pairs = ()
    rest: Pairs = ()


@dataclass(frozen=True, slots=True)
class Row:
    """A line of the timeline: a trace, a span or a progress event."""

    name: str
    span: str = ""  # its id
    kind: str = ""
    note: str = ""
    time: str = ""
    bar: tuple[float, float] | None = None  # start and length, in percent of the trace
    tone: str = "plain"
    chips: tuple[Chip, ...] = ()
    details: Details | None = None
    is_group: bool = False  # opens into its rows, with its own details folded away
    is_open: bool = False
    # What the filters look at.
    labels: tuple[str, ...] = ()
    check: str = ""
    tool: str = ""


@dataclass(frozen=True, slots=True)
class Problem:
    """Something that went wrong, and the row that shows it."""

    row: int
    rank: int  # the lowest leads
    like: str  # the same for failures of one kind
    chip: Chip
    title: str
    text: str
    when: str = ""
    where: str = ""  # the conversation, and what was checked
    cause: str = ""  # the error behind a verdict
    quote: str = ""
    diff: tuple[FieldDiff, ...] = ()
    is_fatal: bool = False


@dataclass(frozen=True, slots=True)
class RunRecord:
    """A trace. Its own row is the first, and each row comes after its parent."""

    id: str
    name: str
    when: str
    conversation: str
    chips: tuple[Chip, ...]
    time: str
    cost: str
    rows: list[Row]
    parents: list[int | None]
    problems: list[Problem]
    version: str = ""  # of the service
    last_turn: int | None = None  # the row with the newest messages


@dataclass(frozen=True, slots=True)
class Figure:
    label: str
    value: str
    note: str = ""
    label_filter: str = ""  # the label of the rows that the figure leads to


@dataclass(frozen=True, slots=True)
class ToolShare:
    """What came of one tool's writes."""

    tool: str
    percent: str
    observed: str  # such as "3 of 4"
    rest: str  # such as "1 alarm"
    parts: tuple[tuple[str, int], ...]  # each result's name, and how many writes had it


@dataclass(frozen=True, slots=True)
class Report:
    """What is said of all the runs together."""

    title: str
    subtitle: str
    figures: list[Figure]
    tools: list[ToolShare]  # those with the most alarms first
    labels: Pairs  # each label that a row may have, and the words for it
    first_minor_rank: int  # Problems of a lower rank are not put behind "Show more".
    hint: str = ""  # with code between backticks
