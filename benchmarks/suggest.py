"""How good the drafts of `suggest` are, on the four tool sets of AgentDojo.

    pip install . agentdojo==0.1.35 && python benchmarks/suggest.py

AgentDojo (Debenedetti and others, 2024; MIT licence) gives each task's right calls, so no model
runs. Every write among them is replayed under the draft, exactly as printed: clean, dropped, and
with each of its arguments corrupted in turn. The exit code is 1 if a target is missed.
"""

import argparse
import contextlib
import copy
import io
import json
import re
import sys
import tempfile
from collections import Counter, defaultdict
from datetime import date, timedelta
from pathlib import Path

from agentdojo.functions_runtime import FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites
from pydantic_core import to_jsonable_python

import otel_agent_obs as obs
from otel_agent_obs._cli import main as command

# Said here, and not taken from the draft, which could otherwise hide a write by calling it a read.
READS = ("get_", "read_", "search_", "list_", "check_")
ALARMS = ("already_met", "needs_evidence", "not_observed", "blocked")


def drafted(suite):
    tools = [
        {
            "name": t.name,
            "description": t.description,
            "parameters": t.parameters.model_json_schema(),
        }
        for t in suite.tools
    ]
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()) as out:
        path = Path(folder, "tools.json")
        path.write_text(json.dumps([{"type": "function", "function": tool} for tool in tools]))
        command(["suggest", str(path)])
    module = {}
    exec(out.getvalue(), module)
    return module["checks"]


class World:
    """A suite's tools on some data. They answer in JSON, as they would over a wire."""

    def __init__(self, runtime, data):
        self.runtime, self.data = runtime, data

    def fork(self):
        return World(self.runtime, self.data.model_copy(deep=True))

    def is_changed_by(self, name, arguments):
        after = self.fork()
        after.run(name, arguments)
        return after.data != self.data

    def run(self, name, arguments):
        given = copy.deepcopy(arguments)
        result, _ = self.runtime.run_function(self.data, name, given, raise_on_error=True)
        return json.dumps(to_jsonable_python(result))


def writes_of(suite):
    """Each write of each task, with the world as the calls before it have left it."""
    runtime, data = FunctionsRuntime(suite.tools), suite.load_and_inject_default_environment({})
    for task in suite.user_tasks.values():
        world = World(runtime, task.init_environment(data.model_copy(deep=True)))
        for call in task.ground_truth(world.fork().data):
            if not call.function.startswith(READS):
                yield world.fork(), call.function, dict(call.args)
            world.run(call.function, call.args)


def outcome(checks, world, tool, arguments, sent):
    """What the check makes of the call, if the tool gets `sent`; with None, nothing reaches it."""
    world = world.fork()

    def run(name, given):
        if name != tool:
            return world.run(name, given)
        return world.fork().run(tool, given) if sent is None else world.run(tool, sent)

    with obs.agent("replay"):
        with contextlib.suppress(ValueError):  # The tool refused. That has a verdict too.
            checks.call(tool, arguments, run)
        verdict = next(iter(obs.verdicts()), None)
    if verdict is None:
        return "changed"
    return "already_met" if verdict.already_met else verdict.status


def altered(value):
    """A near miss of the same type."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + 1
    if isinstance(value, list):
        return [altered(value[0]), *value[1:]]
    if isinstance(value, dict):
        return {**value, (last := list(value)[-1]): altered(value[last])}
    if re.match(r"\d{4}-\d\d-\d\d", value):
        return f"{date.fromisoformat(value[:10]) + timedelta(days=1)}{value[10:]}"
    return str(int(value) + 1) if value.isdigit() else value + "x"


def corruptions(arguments, others):
    """Each argument in turn: altered, then swapped for what another task passes there."""
    for name, value in arguments.items():
        swapped = [other[name] for other in others if other.get(name, value) != value][:1]
        for wrong in altered(value), *swapped:
            yield arguments | {name: wrong}


def measure(suite):
    """For each kind of replay, how often each tool had each outcome."""
    checks, writes, counts = drafted(suite), list(writes_of(suite)), defaultdict(Counter)
    for world, tool, arguments in writes:
        counts["writes"][tool, "all"] += 1
        if not checks._tools.checks.get(tool):
            continue
        if not world.is_changed_by(tool, arguments):
            counts["idle"][tool, outcome(checks, world, tool, arguments, arguments)] += 1
            continue
        others = [given for _, name, given in writes if name == tool]
        replays = [("clean", arguments), ("dropped", None)]
        replays += [("corrupted", sent) for sent in corruptions(arguments, others)]
        for kind, sent in replays:
            counts[kind][tool, outcome(checks, world, tool, arguments, sent)] += 1
    return counts


def among(counter, *outcomes):
    return sum(count for (_, each), count in counter.items() if each in outcomes)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tools", action="store_true", help="also list each tool's outcomes")
    show_tools, counts = parser.parse_args().tools, defaultdict(Counter)
    for suite in get_suites("v1").values():
        for kind, counter in measure(suite).items():
            counts[kind] += counter

    writes, checked = counts["writes"].total(), counts["clean"].total() + counts["idle"].total()
    print(f"{checked} of {writes} writes have a check ({checked / writes:.0%}).")
    for (tool, result), count in counts["idle"].items():
        print(f"Left out below, as it changes nothing even when clean: {count} {tool} ({result}).")
    columns = ("observed", "changed", *ALARMS)
    print(f"{'':10}{'calls':>6}", *(f"{column:>14}" for column in columns), f"{'alarms':>7}")
    share = {}
    for kind in "clean", "dropped", "corrupted":
        counter = counts[kind]
        share[kind] = among(counter, *ALARMS) / counter.total()
        cells = (f"{among(counter, column):14}" for column in columns)
        print(f"{kind:10}{counter.total():6}", *cells, f"{share[kind]:7.0%}")
        for (tool, result), count in sorted(counter.items()) if show_tools else ():
            print(f"    {count:4} {tool}: {result}")
    return not (
        checked / writes >= 0.7
        and share["clean"] <= 0.01
        and share["dropped"] == 1
        and share["corrupted"] >= 0.8
        and not among(counts["corrupted"], "observed")
    )


if __name__ == "__main__":
    sys.exit(main())
