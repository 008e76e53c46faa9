"""The ways in which a write is made to go wrong."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Literal

from otel_agent_obs._drafting.examples import ExampleCall
from otel_agent_obs._drafting.json_values import Keys, leaves, part_of, with_part
from otel_agent_obs._drafting.lookups import choices_of
from otel_agent_obs._drafting.tool_lists import Tool
from otel_agent_obs._runtime.signatures import Arguments

_MARK = "Xx"  # It has both cases, so that it also shows a tool that changes a text's case.


@dataclass(frozen=True, slots=True)
class Fault:
    """A `longer` list and a `next` call are nothing for a check to catch, but further examples."""

    kind: Literal["none", "dropped", "doubled", "altered", "longer", "next"]
    keys: Keys = ()  # to the part of the arguments that the tool gets another value for
    value: Any = None
    is_neighbour: bool = False  # The value is valid somewhere, and no near miss.

    def sent(self, arguments: Arguments) -> Arguments:
        return with_part(arguments, self.keys, self.value) if self.keys else arguments

    @property
    def label(self) -> str:
        return f"a wrong {self.keys[0]}" if self.keys else f"a {self.kind} call"


def faults_for(call: ExampleCall, tool: Tool, calls: Sequence[ExampleCall]) -> Iterator[Fault]:
    """A double, and each argument altered: by a near miss, and to a value that `calls` offer."""
    yield Fault("doubled")
    choices = {parameter.name: choices_of(parameter) for parameter in tool.parameters}
    for keys, value in leaves(call.arguments):
        if value is None or any(isinstance(key, int) and key for key in keys):
            continue  # A list's first item stands for the others.
        missed = near_miss(value)
        yield Fault("altered", keys, missed)
        taken = [missed, *(other for _, other in leaves(call.arguments[keys[0]]))]
        for other in (*choices.get(keys[0], ()), *_passed(keys, calls)):
            if other not in taken and isinstance(other, str) and isinstance(value, str):
                yield Fault("altered", keys, other, is_neighbour=True)
                break


def other_lists(call: ExampleCall, calls: Sequence[ExampleCall]) -> Iterator[Fault]:
    """Each list argument with one more item, and that item alone in a call after the right one.

    The item goes first, which shows a tool that sorts. The next call shows whether a tool adds to
    a list or replaces it.
    """
    for name, items in call.arguments.items():
        if isinstance(items, list) and items:
            valid = (other for other in _passed((name, 0), calls) if other not in items)
            item = next(valid, near_miss(items[0]))
            yield Fault("longer", (name,), [item, *items])
            yield Fault("next", (name,), [item])


def near_miss(value: Any) -> Any:
    """Another value of the same type and, as far as can be told, the same form."""
    if isinstance(value, dict):
        return {key: near_miss(part) for key, part in value.items()}
    if isinstance(value, list):
        return [near_miss(item) for item in value]
    if isinstance(value, bool):
        return not value
    if not isinstance(value, str):
        return value if value is None else value + 1
    with contextlib.suppress(ValueError, OverflowError):
        if re.match(r"\d{4}-\d\d-\d\d", value):
            return f"{date.fromisoformat(value[:10]) + timedelta(days=1)}{value[10:]}"
        if value.isdigit():
            return str(int(value) + 1).zfill(len(value))
    # Only a path's last part is altered, so that the path stays in its folder.
    path = re.fullmatch(r"(.*[/\\])([^/\\]+[/\\]*)", value)
    return f"{path[1]}{_MARK}{path[2]}" if path else _MARK + value


def _passed(keys: Keys, calls: Sequence[ExampleCall]) -> Iterator[Any]:
    for call in calls:
        with contextlib.suppress(LookupError):
            if not call.flaw:
                yield part_of(call.arguments, keys)
