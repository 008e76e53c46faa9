"""What one run of an agent remembers: its ids, its tool calls and its verdicts."""

import itertools
from collections import OrderedDict, deque
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast
from weakref import ref

from otel_agent_obs._assessment.records import Verdict, is_label
from otel_agent_obs._payload.canonical import encode
from otel_agent_obs._runtime import faults
from otel_agent_obs._scopes.outcomes import Outcome

_MAX_REMEMBERED = 10_000  # verdicts, tool calls and distinct calls, each in one run
# Only the newest calls keep their arguments and results as JSON, and only up to a size.
_MAX_WITH_JSON = 256
_MAX_JSON_BYTES = 16 * 1024
_CONTAINERS = (dict, list, tuple)
_MAX_ARGUMENTS = 8  # of a call, and of a list or a dict among them
_MAX_STATES = 32  # A state may be a whole page or table, so only the newest verdicts keep theirs.


@dataclass(slots=True)
class ToolRecord:
    """One tool call. It is kept whether or not its span is sampled."""

    tool: str
    read_only: bool = False  # Such a call supports no claim.
    outcome: Outcome | None = None  # None while it runs
    verdicts: tuple[Verdict, ...] = ()
    declined: bool = False  # The tool said no, and a check found no sign that it had acted.
    arguments: tuple[str | int, ...] = ()  # the short ones, which a reply might quote
    by_framework: bool = False
    # What a reply's ids are looked up in. None where it is not known, too large or forgotten.
    arguments_json: bytes | None = None
    result_json: bytes | None = b""

    def keep_arguments(self, arguments: object, data: bytes | None = None) -> None:
        """`data` is the value as JSON, if the caller has encoded it already."""
        if arguments is not None and not self.read_only:
            self.arguments = tuple(_labels_in(arguments, depth=3))
            self.arguments_json = _small_json(arguments, data)

    def keep_result(self, result: object, data: bytes | None = None) -> None:
        if not self.read_only:
            self.result_json = _small_json(result, data)

    def add(self, verdict: Verdict) -> None:
        self.verdicts = (*self.verdicts[-_MAX_REMEMBERED:], _without_large_state(verdict))


class Run:
    """One invocation of an agent. It lives in OpenTelemetry's context, and travels with it.

    What a sub-agent's run records, the runs above it record too.
    """

    def __init__(self, ids: Mapping[str, str], parent: "Run | None" = None) -> None:
        self.ids = ids  # by attribute key
        # Weak, or an agent that starts its successor in a new task would hold every run so far.
        self._above: list[ref[Run]] = (
            [r for r in (*parent._above, ref(parent)) if r()] if parent else []
        )
        self.calls: deque[ToolRecord] = deque(maxlen=_MAX_REMEMBERED)
        self.verdicts: deque[Verdict] = deque(maxlen=_MAX_REMEMBERED)
        self._by_span: OrderedDict[int, ToolRecord] = OrderedDict()
        self._attempts: OrderedDict[Hashable, Iterator[int]] = OrderedDict()

    def attempt(self, call: Hashable) -> int:
        """How many times this call has been made, this time included."""
        count = next(self._attempts.setdefault(call, itertools.count(1)))  # atomic, with no lock
        if len(self._attempts) > _MAX_REMEMBERED:
            self._attempts.popitem(last=False)
        return count

    def add_call(self, call: ToolRecord) -> None:
        for run in self._lineage():
            run.calls.append(call)
            if len(run.calls) > _MAX_WITH_JSON:
                old = run.calls[-_MAX_WITH_JSON - 1]
                old.arguments_json = old.result_json = None

    def call_traced_as(self, span_id: int) -> ToolRecord:
        """The record for a framework's span, which is known to be a tool call only when it ends."""
        record = self._by_span.setdefault(span_id, ToolRecord("", by_framework=True))
        if len(self._by_span) > _MAX_REMEMBERED:
            self._by_span.popitem(last=False)
        return record

    def tool_calls(self) -> list[ToolRecord]:
        """Each call once, oldest first. A framework may trace a tool that we record too."""
        calls = list(self.calls)
        ours = {call.tool for call in calls if not call.by_framework}
        return [call for call in calls if not (call.by_framework and call.tool in ours)]

    def add_verdict(self, verdict: Verdict) -> None:
        for run in self._lineage():
            run.verdicts.append(verdict)
            if len(run.verdicts) > _MAX_STATES:
                old = -_MAX_STATES - 1
                run.verdicts[old] = _without_large_state(run.verdicts[old])

    def _lineage(self) -> list["Run"]:
        return (
            [self, *(run for above in self._above if (run := above()))] if self._above else [self]
        )


def _small_json(value: object, data: bytes | None) -> bytes | None:
    try:
        if data is None and not _is_plainly_large(value):
            data = encode(value)
    except Exception:
        faults.report("encoding a value")
    # orjson's bytes may sit in a buffer many times their size, so a copy is what is kept.
    return bytes(memoryview(data)) if data and len(data) <= _MAX_JSON_BYTES else None


def _is_plainly_large(value: object) -> bool:
    """Whether its JSON would be over the limit, found in a time that the limit bounds."""
    room, waiting = _MAX_JSON_BYTES, [value]
    while waiting and room >= 0:
        item = waiting.pop()
        if isinstance(item, str):
            room -= len(item)
        elif isinstance(item, _CONTAINERS) and (room := room - 2 * len(item)) >= 0:
            waiting += item.values() if isinstance(item, dict) else item
    return room < 0


def _labels_in(value: object, depth: int) -> list[str | int]:
    items = value.values() if isinstance(value, dict) else value
    if not isinstance(value, _CONTAINERS):
        items = [value]
    labels: list[str | int] = []
    for item in itertools.islice(cast("Iterable[Any]", items), _MAX_ARGUMENTS):
        if is_label(item) and type(item) is not bool:
            labels.append(item)
        elif depth > 1 and isinstance(item, _CONTAINERS):
            labels += _labels_in(item, depth - 1)
    return labels


def _without_large_state(verdict: Verdict) -> Verdict:
    state = verdict.observed_state
    return verdict if state is None or is_label(state) else replace(verdict, observed_state=None)
