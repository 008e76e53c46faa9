"""The ways to call the read tools around one write, to see what it did."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from otel_agent_obs._assessment.matching import is_id_name
from otel_agent_obs._drafting.examples import ExampleCall
from otel_agent_obs._drafting.json_values import Keys, leaves, part_of
from otel_agent_obs._drafting.tool_lists import Parameter, Tool
from otel_agent_obs._payload.canonical import decode, encode
from otel_agent_obs._runtime.signatures import Arguments

_MAX_FILLED = 24  # ways to fill one read from a write
_MAX_COPIED = 3  # of the examples' own calls of one read
_QUOTED = re.compile(r"""["'`]([A-Za-z][A-Za-z_-]*)["'`]""")
_TYPES = {str: {"string"}, int: {"integer"}, list: {"array"}}


@dataclass(frozen=True, slots=True)
class Origin:
    """Where the value for a read's parameter comes from.

    A `choice` is a value that the schema names. An `example` is one that an example passed, which
    may name an entity, so no check is built on it.
    """

    kind: Literal["argument", "result", "choice", "example"]
    keys: Keys = ()  # into the write's arguments or its result
    json: str = ""  # of a choice or an example

    def value(self, arguments: Arguments, result: Any) -> Any:
        if self.json:
            return decode(self.json.encode())
        return part_of(arguments if self.kind == "argument" else result, self.keys)


@dataclass(frozen=True, slots=True)
class Lookup:
    """A read tool, and how each of its parameters is filled."""

    tool: str
    fills: tuple[tuple[str, Origin], ...]

    def takes(self, kind: str) -> bool:
        return any(origin.kind == kind for _, origin in self.fills)

    def request(self, arguments: Arguments, result: Any) -> Arguments | None:
        """None if this call of the write lacks a value that the read needs."""
        try:
            return {name: origin.value(arguments, result) for name, origin in self.fills}
        except LookupError:
            return None


def lookups_for(
    reads: Sequence[Tool], arguments: Arguments, result: Any, calls: Sequence[ExampleCall]
) -> list[Lookup]:
    """`calls` are those of the examples, with the write's own example first."""
    offered = [*_offered("argument", arguments), *_offered("result", result)]
    # A result that repeats an argument adds nothing.
    passed = [value for _, value in leaves(arguments)]
    offered = [(o, value) for o, value in offered if o.kind == "argument" or value not in passed]
    found: list[Lookup] = []
    for read in reads:
        found += itertools.islice(_filled(read, arguments, offered), _MAX_FILLED)
        copied = (_copied(call) for call in calls if call.tool == read.name and not call.flaw)
        found += list(dict.fromkeys(itertools.islice(copied, 10 * _MAX_COPIED)))[:_MAX_COPIED]
    return list(dict.fromkeys(found))


def _offered(kind: Literal["argument", "result"], value: Any) -> Iterator[tuple[Origin, Any]]:
    """The entries of a mapping, and of the mappings in it. Of a result, only what may be an id."""
    for key, part in value.items() if isinstance(value, dict) else ():
        inner = [((key, k), p) for k, p in part.items()] if isinstance(part, dict) else []
        for keys, each in inner or [((key,), part)]:
            if kind == "argument" or re.fullmatch(r"\S{1,100}", str(each)):
                yield Origin(kind, keys), each


def _filled(
    read: Tool, arguments: Arguments, offered: Sequence[tuple[Origin, Any]]
) -> Iterator[Lookup]:
    required = [parameter for parameter in read.parameters if parameter.required]
    ways = [[(p.name, origin) for origin in _origins(p, arguments, offered)] for p in required]
    # An optional namesake may say where to look, or may be a filter that hides the change.
    shared = [
        (parameter.name, Origin("argument", (parameter.name,)))
        for parameter in read.parameters
        if not parameter.required and parameter.name in arguments
    ]
    for fills in itertools.islice(itertools.product(*ways), 10 * _MAX_FILLED):
        taken = [origin for _, origin in fills if origin.keys]
        if len(set(taken)) < len(taken):
            continue
        if shared:
            yield Lookup(read.name, (*fills, *shared))
        yield Lookup(read.name, fills)
    for optional in (parameter for parameter in read.parameters if not parameter.required):
        if not required and optional.name not in arguments:
            for origin in _fitting(optional, offered):
                if is_id_name(origin.keys[-1]):
                    yield Lookup(read.name, ((optional.name, origin),))


def _origins(
    parameter: Parameter, arguments: Arguments, offered: Sequence[tuple[Origin, Any]]
) -> list[Origin]:
    if parameter.name in arguments:
        return [Origin("argument", (parameter.name,))]
    if parameter.nullable:
        return [_constant("choice", None)]
    choices = [_constant("choice", choice) for choice in choices_of(parameter)]
    return choices if parameter.choices else [*_fitting(parameter, offered), *choices]


def _fitting(parameter: Parameter, offered: Iterable[tuple[Origin, Any]]) -> list[Origin]:
    """The values of the right type, with a namesake first."""
    fitting = [
        origin
        for origin, value in offered
        if value != ""
        and _TYPES.get(type(value), set()) & (parameter.types or {"string", "integer"})
    ]
    return sorted(fitting, key=lambda origin: origin.keys[-1] != parameter.name)


def choices_of(parameter: Parameter) -> Sequence[Any]:
    """Its enum, or else the words that its description quotes, unless it names an entity."""
    quoted = list(dict.fromkeys(_QUOTED.findall(parameter.description)))
    is_choice = len(quoted) > 1 and not is_id_name(parameter.name)
    return parameter.choices or (quoted if is_choice else [])


def _copied(call: ExampleCall) -> Lookup:
    fills = ((name, _constant("example", value)) for name, value in call.arguments.items())
    return Lookup(call.tool, tuple(fills))


def _constant(kind: Literal["choice", "example"], value: Any) -> Origin:
    return Origin(kind, json=encode(value).decode())
