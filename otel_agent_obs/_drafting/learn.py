"""Learns checks from what tools do in a sandbox, and prints them as a module."""

import ast
import contextlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from otel_agent_obs._drafting import printing
from otel_agent_obs._drafting.choosing import Chooser
from otel_agent_obs._drafting.drafts import (
    HELPERS,
    MODULES,
    declined_source,
    drafts_for,
    refusal_patterns,
)
from otel_agent_obs._drafting.meaning import meanings, reads_among
from otel_agent_obs._drafting.places import Write
from otel_agent_obs._drafting.printing import ModuleEntry
from otel_agent_obs._drafting.sandboxes import SandboxError
from otel_agent_obs._drafting.tool_lists import Tool
from otel_agent_obs._drafting.trials import Stage, ToolTrials
from otel_agent_obs._drafting.vetting import drop_moving_reads
from otel_agent_obs._runtime.faults import logger

_DOCSTRING = """Checks learned by `otel-agent-obs learn`, from what the tools did in a sandbox.

Read each one: what a tool always did was taken to be right, even if it is a bug.
After an edit, `otel-agent-obs verify` shows whether the checks still hold.
"""


@dataclass(frozen=True, slots=True)
class Learned:
    module: str
    trials: Mapping[str, ToolTrials]


def learn(stage: Stage, read_patterns: Sequence[str] = (), declined: str | None = None) -> Learned:
    """`declined` is a regular expression for a result that says no."""
    tools = list(stage.tools.values())
    for pattern in read_patterns:
        if not any(fnmatchcase(tool.name, pattern) for tool in tools):
            raise SandboxError(f"--reads {pattern!r} matches none of the sandbox's tools")
    named = [tool for tool in tools if any(fnmatchcase(tool.name, p) for p in read_patterns)]
    stage.reads = named or reads_among(tools)
    moving = drop_moving_reads(stage)
    trials = stage.rehearse(stage.cases(), vary_lists=True)

    writes = [
        _write(stage.tools[name], found) for name, found in trials.items() if found.rehearsals
    ]
    patterns = refusal_patterns(writes) if declined is None else [declined]
    labels = {each.tool.name: each.label or each.tool.name for each in meanings(tools)}
    entries = []
    for write in writes:
        stage.say(f"Choosing checks for {write.tool.name}")
        with _unlogged():
            entries.append(Chooser(write, patterns).entry(list(drafts_for(write, labels))))

    known = {*(read.name for read in stage.reads), *moving, *(write.tool.name for write in writes)}
    others = [tool.name for tool in tools if tool.name not in known]
    unseen = [name for name in others if name in trials and trials[name].ran_without_effect]
    for opening, names in (
        ("Not in READS, since calling it moved what a read shows:", moving),
        ("No read showed an effect; if it only reads, name it with --reads:", unseen),
        ("No example to replay:", [name for name in others if name not in unseen]),
    ):
        if names:
            entries.append(ModuleEntry(f"{opening} {', '.join(names)}."))
    return Learned(_module(entries, [read.name for read in stage.reads], patterns), trials)


@contextlib.contextmanager
def _unlogged() -> Iterator[None]:
    """A draft that fails is passed over, so its warning would be about nothing that is printed."""
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _write(tool: Tool, trials: ToolTrials) -> Write:
    further, refusals = [], []
    for rehearsal in trials.rehearsals:
        for trial in rehearsal.wrong[:-1]:
            if rehearsal.is_refusal(trial.real):
                refusals.append(trial.real)
            elif rehearsal.moved(trial.real):
                further.append(trial.real)
    idle = (each.effect for each in trials.not_replayed if each.effect)
    refusals += filter(trials.rehearsals[0].is_refusal, idle)
    return Write(tool, trials.rehearsals, further, refusals)


def _module(entries: Sequence[ModuleEntry], reads: Sequence[str], patterns: Sequence[str]) -> str:
    """With only the helpers and imports that the checks use."""
    code = "\n".join(str(entry.check) for entry in entries if entry.check)
    declined = [declined_source(patterns)] if "declined" in _names_in(code) else []
    used = _names_in("\n".join([code, *declined]))
    helpers = [source for name, source in HELPERS.items() if name in used]
    imports = (used | _names_in("".join(helpers))).intersection(MODULES)
    return printing.module(
        _DOCSTRING, entries, reads, imports=imports, functions=helpers + declined, reads_first=True
    )


def _names_in(source: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
