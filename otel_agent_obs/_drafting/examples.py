"""Reads example calls, from JSON Lines or from transparent traces."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from otel_agent_obs._drafting.json_values import json_values, leaves
from otel_agent_obs._payload.canonical import TOO_DEEP, parsed
from otel_agent_obs._payload.cutting import CUT_MARK
from otel_agent_obs._payload.secrets import MASK
from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._toolsets.results import value_of
from otel_agent_obs._traces import sources
from otel_agent_obs._traces.conventions import INPUT_KEYS, OUTPUT_KEYS, tool_name
from otel_agent_obs._traces.spans import Unreadable
from otel_agent_obs._traces.traces import Step, Trace, assemble

_SHAPE = '{"name": "refund", "calls": [{"name": "get_order", "arguments": {...}}, ...]}'
_SNIFFED_BYTES = 2**16
_SPAN_KEY = re.compile(rb'"(resource_?spans|batches|span_?id|trace_?id)"\s*:', re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class ExampleCall:
    tool: str
    arguments: Arguments
    result: Any = None  # what the tool answered at the time, if that is known
    flaw: str = ""  # why it cannot be replayed
    inside: tuple[str, ...] = ()  # the tools whose calls made this one


@dataclass(frozen=True, slots=True)
class Example:
    """One run's calls, in order."""

    name: str
    calls: tuple[ExampleCall, ...]


def read_examples(names: Sequence[str], warn: Callable[[str], None]) -> list[Example]:
    """The examples in some files or folders. Each file has either examples or spans."""
    examples, traces = [], []
    for name in names:
        for source in _files_in(name):
            if _has_examples(Path(source)):
                examples += _examples_in(Path(source))
            else:
                traces.append(source)
    if traces:
        examples += _traced(assemble(sources.read(traces, warn=warn)))
    if not any(example.calls for example in examples):
        raise Unreadable(f"there is no tool call in {', '.join(names)}")
    return examples


def _files_in(name: str) -> list[str]:
    """A folder of traces alone stays whole, since its reader passes over an empty file."""
    files = list(sources.trace_files(name)) if Path(name).is_dir() else []
    return [*map(str, files)] if any(map(_has_examples, files)) else [name]


def _has_examples(path: Path) -> bool:
    if not path.is_file() or path.suffix.lower() == ".gz":
        return False
    try:
        with path.open("rb") as file:
            start = file.read(_SNIFFED_BYTES).replace(b"\0", b"")  # UTF-16 has a zero in each pair.
    except OSError as error:
        raise Unreadable(f"{path}: {error.strerror}") from None
    return b'"calls"' in start or (bool(start.strip()) and not _SPAN_KEY.search(start))


# --- From JSON Lines ---


def _examples_in(path: Path) -> list[Example]:
    if path.stat().st_size > sources.MAX_BYTES:
        raise Unreadable(f"{path}: it is larger than the limit of {sources.MAX_BYTES >> 20} MiB")
    try:
        values = list(json_values(path.read_bytes()))
    except ValueError as error:
        raise Unreadable(f"{path}: it is not JSON: {error}") from None
    entries = (e for value in values for e in (value if isinstance(value, list) else [value]))
    return [_example(entry, f"example {n}", path) for n, entry in enumerate(entries, 1)]


def _example(entry: Any, number: str, path: Path) -> Example:
    if not (isinstance(entry, dict) and isinstance(entry.get("calls"), list)):
        raise Unreadable(f'{path}: {number} has no list of "calls". Write it as {_SHAPE}')
    calls = (_call(c, f"{path}: call {n} of {number}") for n, c in enumerate(entry["calls"], 1))
    return Example(number if entry.get("name") is None else str(entry["name"]), tuple(calls))


def _call(call: Any, where: str) -> ExampleCall:
    if not (isinstance(call, dict) and isinstance(call.get("name"), str)):
        raise Unreadable(f'{where} has no "name". Write an example as {_SHAPE}')
    others = (key for key, value in call.items() if key != "result" and isinstance(value, dict))
    if "arguments" not in call and (key := next(others, None)):
        raise Unreadable(f'{where} has "{key}" and no "arguments". Write an example as {_SHAPE}')
    given = call.get("arguments") or {}
    arguments = parsed(given) if isinstance(given, str) else given  # as a model gives them
    if not isinstance(arguments, dict):
        raise Unreadable(f'{where} has "arguments" that are not a JSON object')
    return ExampleCall(call["name"], arguments, value_of(call.get("result")), _flaw(arguments))


def _flaw(arguments: Arguments) -> str:
    for path, value in leaves(arguments):
        if not isinstance(value, str):
            continue
        if value.endswith(CUT_MARK) or value == TOO_DEEP:
            return f"its argument {path[0]} was cut"
        if _is_masked(value):
            return f"its argument {path[0]} was masked"
    return ""


def _is_masked(text: str) -> bool:
    """In Markdown, three stars are a rule on a line of their own, or stand around some words."""
    lines = (line for line in text.splitlines() if line.strip("* "))
    return text == MASK or any(MASK in re.sub(r"\*{3}\w[^*]*\*{3}|\*{4,}", "", x) for x in lines)


# --- From traces ---


def _traced(traces: Sequence[Trace]) -> list[Example]:
    """The runs of one conversation are one example, since each builds on those before it.

    So are the calls that one process made outside any run, as the proxy does in a host's session.
    """
    calls: defaultdict[str, list[tuple[int, ExampleCall]]] = defaultdict(list)
    for trace in traces:
        top = trace.steps[0]
        process = top.tool and (top.span.resource or {}).get("service.instance.id")
        name = next(iter(trace.conversations), str(process or trace.trace_id))
        for step in trace.steps:
            if step.tool and not step.tool.stopped:
                calls[name].append((step.span.start, _traced_call(step, trace)))
    return [
        Example(name, tuple(call for _, call in sorted(timed, key=lambda each: each[0])))
        for name, timed in calls.items()
    ]


def _traced_call(step: Step, trace: Trace) -> ExampleCall:
    tool, inside = tool_name(step.span), tuple(_calls_around(step, trace))
    text = step.span.text(*INPUT_KEYS)
    if text is None:
        flaw = 'the trace has no arguments; record it with detail="transparent"'
        return ExampleCall(tool, {}, None, flaw, inside)
    arguments = parsed(text)
    if isinstance(arguments, dict) and arguments.keys() == {"args", "kwargs"}:
        arguments = None if arguments["args"] else arguments["kwargs"]  # a decorator's record
    if not isinstance(arguments, dict):
        flaw = "its arguments were cut" if CUT_MARK in text else "its arguments have no names"
        return ExampleCall(tool, {}, None, flaw, inside)
    result = value_of(step.span.text(*OUTPUT_KEYS))
    return ExampleCall(tool, arguments, result, _flaw(arguments), inside)


def _calls_around(step: Step, trace: Trace) -> Iterator[str]:
    while step.parent is not None:
        step = trace.steps[step.parent]
        if step.tool and not step.tool.stopped:
            yield tool_name(step.span)
