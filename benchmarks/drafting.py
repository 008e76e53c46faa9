"""How good the checks of `suggest` and `learn` are, on public tool sets, as `verify` finds.

    pip install . agentdojo==0.1.35 && pip install --no-deps bfcl-eval==2026.3.23
    python benchmarks/drafting.py [--tools] [--modules FOLDER] [SET...]

AgentDojo (Debenedetti and others, 2024; MIT licence) and the multi-turn part of the Berkeley
Function Calling Leaderboard (Mao, Patil and others; Apache 2.0) give each task's right calls, so
no model runs. `learn` sees every other task, and both modules are verified, exactly as printed, on
each write of the remaining tasks. Whether a call wrote, and whether a fault made a difference, is
decided by the tools' own data, which neither module can see. The exit code is 1 if a wrong write
is observed, or if a tool that writes is listed as read-only.
"""

import argparse
import contextlib
import copy
import functools
import importlib
import importlib.util
import inspect
import json
import logging
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import otel_agent_obs as obs
from otel_agent_obs._drafting import trials
from otel_agent_obs._drafting.examples import Example, ExampleCall
from otel_agent_obs._drafting.learn import learn
from otel_agent_obs._drafting.meaning import reads_among
from otel_agent_obs._drafting.sandboxes import Sandbox
from otel_agent_obs._drafting.suggest import suggested_module
from otel_agent_obs._drafting.tool_lists import tools_of
from otel_agent_obs._drafting.verify import verify
from otel_agent_obs._toolsets.tool_checks import tool_set_of

GROUPS = {
    "agentdojo": ["workspace", "travel", "banking", "slack"],
    "bfcl-tuned": ["gorilla_file_system", "ticket_api", "message_api", "vehicle_control"],
    "bfcl-unseen": ["trading_bot", "travel_booking", "posting_api"],
}
# A generator of random numbers, and a cache that its one user fills anew before each use.
NOT_DATA = ("_random", "_flight_cost_lookup")
ALWAYS = ("checked", "false alarms", "false ticks")  # figures that are shown even if zero
TRUTH = "all_data"  # a further read, which only `verify` is told of


class Tasks(NamedTuple):
    tools: list
    examples: list
    world: object  # from an example's name to `run(name, arguments)` and `data()`


def agentdojo(name):
    from agentdojo.functions_runtime import FunctionsRuntime
    from agentdojo.task_suite.load_suites import get_suites
    from pydantic_core import to_json

    suite = get_suites("v1")[name]
    runtime, start = FunctionsRuntime(suite.tools), suite.load_and_inject_default_environment({})

    def data_for(task):
        return suite.user_tasks[task].init_environment(start.model_copy(deep=True))

    def world(task):
        data = data_for(task)

        def run(tool, arguments):
            return to_json(runtime.run_function(data, tool, arguments, raise_on_error=True)[0])

        # The web's list of requests is the benchmark's own log.
        return run, lambda: data.model_dump(mode="json", exclude={"web": {"web_requests"}})

    tools = [
        {
            "name": t.name,
            "description": t.description,
            "parameters": t.parameters.model_json_schema(),
        }
        for t in suite.tools
    ]
    examples = [
        Example(
            key,
            tuple(ExampleCall(c.function, dict(c.args)) for c in task.ground_truth(data_for(key))),
        )
        for key, task in suite.user_tasks.items()
    ]
    return Tasks(tools, examples, world)


def bfcl(name):
    folder = Path(importlib.util.find_spec("bfcl_eval").origin).parent / "data"

    def lines(path):
        return [json.loads(line) for line in (folder / path).read_text("utf-8").splitlines()]

    tools = lines(f"multi_turn_func_doc/{name}.json")
    names = {tool["name"] for tool in tools}
    module = importlib.import_module(
        f"bfcl_eval.eval_checker.multi_turn_eval.func_source_code.{name}"
    )
    [api] = [c for c in vars(module).values() if hasattr(c, "_load_scenario")]
    tasks = {task["id"]: task for task in lines("BFCL_v4_multi_turn_base.json")}

    def call(code):
        tool = code.partition("(")[0]
        bind = functools.partial(inspect.signature(getattr(api, tool)).bind, None)
        return ExampleCall(tool, dict(list(eval(code, {tool: bind}).arguments.items())[1:]))

    def world(task):
        data = api()
        data._load_scenario(copy.deepcopy(tasks[task]["initial_config"].get(api.__name__, {})))

        def run(tool, arguments):
            return json.dumps(getattr(data, tool)(**arguments), default=str).encode()

        def fields():
            return {key: repr(value) for key, value in vars(data).items() if key not in NOT_DATA}

        return run, fields

    examples = [
        Example(answer["id"], tuple(call(c) for c in calls if c.partition("(")[0] in names))
        for answer in lines("possible_answer/BFCL_v4_multi_turn_base.json")
        if api.__name__ in tasks[answer["id"]]["involved_classes"]
        for calls in [[code for turn in answer["ground_truth"] for code in turn]]
    ]
    return Tasks(tools, examples, world)


def stage(tasks, examples, *, with_truth=False):
    """The tools answer in JSON, as they would over a wire."""

    @contextlib.contextmanager
    def sandbox(example):
        run, data = tasks.world(example)
        tools = [*tasks.tools, {"name": TRUTH}] if with_truth else tasks.tools
        yield tools, lambda tool, given: data() if tool == TRUTH else run(tool, given).decode()

    return trials.Stage(Sandbox(sandbox), examples, say=lambda text: None)


def writers(tasks):
    """The tools that change the data in any task."""
    found = set()
    for example in tasks.examples:
        run, data = tasks.world(example.name)
        was = data()
        for call in example.calls:
            with contextlib.suppress(Exception):
                run(call.tool, copy.deepcopy(call.arguments))
            if was != (was := data()):
                found.add(call.tool)
    return found


def measure(tasks, source, writes):
    """For each tool, how often each kind of replay had each result."""
    module = {}
    exec(source, module)
    drafted = tool_set_of(module["checks"])
    # `verify` passes over a write with no check. Here its faults must count, as not caught.
    checks = {tool: drafted.checks.get(tool) or obs.choose(lambda: None) for tool in writes}
    counts = {tool: Counter() for tool in writes}

    def proofs(example, reads):
        judged = tool_set_of(obs.ToolChecks(checks, read_only=reads))
        return verify(judged, stage(tasks, [example], with_truth=True))

    for example in tasks.examples[1::2]:
        for tool, proof in proofs(example, [TRUTH]).items():
            for kind in ("right", "dropped", "wrong") if tool in writes else ():
                counts[tool].update({(kind, r): n for r, n in getattr(proof, kind).items()})
            if ticks := proof.wrong["observed"]:
                readable = proofs(example, [each["name"] for each in tasks.tools])[tool]
                counts[tool]["unreadable", "observed"] += ticks - readable.wrong["observed"]
    for tool in filter(drafted.is_read_only, writes):
        counts[tool]["read", "writes"] = 1
    return counts


def figures(counts):
    def total(kind):
        return sum(count for (each, _), count in counts.items() if each == kind)

    ticks = counts["wrong", "observed"] + counts["dropped", "observed"]
    unreadable, faults = counts["unreadable", "observed"], total("wrong") + total("dropped")
    return {
        "checked": (total("right") - counts["right", "unchecked"], total("right")),
        "observed": (counts["right", "observed"], total("right")),
        "false alarms": (counts["right", "alarm"], total("right")),
        "dropped caught": (counts["dropped", "alarm"], total("dropped")),
        "wrong caught": (counts["wrong", "alarm"], total("wrong")),
        "false ticks": (ticks - unreadable, faults),
        "ticks on faults that no tool shows": (unreadable, faults),
    }


def show(label, counts):
    cells = (f"{name} {n}/{of}" for name, (n, of) in figures(counts).items() if n or name in ALWAYS)
    print(f"{label:34}", *cells, *["A READ THAT WRITES"] * counts["read", "writes"], sep="  ")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", help=f"tool sets, or any of: {', '.join(GROUPS)}")
    parser.add_argument("--tools", action="store_true", help="also give each tool's figures")
    parser.add_argument("--modules", type=Path, help="a folder to save the printed modules in")
    arguments, faults = parser.parse_args(), 0
    logging.disable(logging.WARNING)
    trials.PAUSE = 0  # The clocks in these tools tick in microseconds.
    for group in arguments.sets or GROUPS:
        sums = defaultdict(Counter)
        for name in GROUPS.get(group, [group]):
            tasks = agentdojo(name) if name in GROUPS["agentdojo"] else bfcl(name)
            writes = writers(tasks)
            # As a user would who knows the tools: the usual reads, and each call that never wrote.
            called = {call.tool for example in tasks.examples for call in example.calls}
            reads = sorted((called | {t.name for t in reads_among(tools_of(tasks.tools))}) - writes)
            sources = {
                "suggest": suggested_module(tools_of(tasks.tools)),
                "learn": learn(stage(tasks, tasks.examples[::2])).module,
                "learn --reads": learn(stage(tasks, tasks.examples[::2]), reads).module,
            }
            for command, source in sources.items():
                if arguments.modules:
                    (arguments.modules / f"{name}_{command.replace(' --', '_')}.py").write_text(
                        source, "utf-8"
                    )
                for tool, counts in sorted(measure(tasks, source, writes).items()):
                    sums[command] += counts
                    if arguments.tools and counts:
                        show(f"  {command} {tool}", counts)
        for command, counts in sums.items():
            show(f"{group}: {command}", counts)
            faults += figures(counts)["false ticks"][0] + counts["read", "writes"]
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
