"""What a comparison measures in each run: for the run itself, and each check, tool and model."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from otel_agent_obs import _names as names
from otel_agent_obs._traces.chance import Sample
from otel_agent_obs._traces.conventions import MODEL_KEYS, Usage, error_type, outcome_of, tool_name
from otel_agent_obs._traces.runs import Run
from otel_agent_obs._traces.traces import Step

Scope = Literal["check", "claim", "tool", "model", "run"]
Measure = Literal[
    "false_successes",
    "other_alarms",
    "unchecked_writes",
    "errors",
    "latency_ms",
    "tokens",
    "cost_usd",
]


class Subject(NamedTuple):
    scope: Scope
    name: str
    measure: Measure


_Values = Iterator[tuple[Measure, float]]


class Samples:
    """One side of a comparison."""

    def __init__(self) -> None:
        self.runs = 0
        self.first_start = math.inf
        self._values: defaultdict[Subject, list[tuple[float, ...]]] = defaultdict(list)

    @property
    def subjects(self) -> set[Subject]:
        return set(self._values)

    def add(self, run: Run) -> None:
        self.runs += 1
        self.first_start = min(self.first_start, run.steps[0].span.start)
        found: defaultdict[Subject, list[float]] = defaultdict(list)
        for subject, value in _measured(run):
            found[subject].append(value)
        for subject, values in found.items():
            self._values[subject].append(tuple(values))

    def of(self, subject: Subject) -> Sample:
        values = self._values.get(subject, [])
        if subject.scope != "claim":
            return values
        # A claim that nothing contradicts leaves no span, so these are a share of runs.
        return [(1,)] * len(values) + [(0,)] * (self.runs - len(values))


def _measured(run: Run) -> Iterator[tuple[Subject, float]]:
    steps = run.all_steps
    priced = not any(step.unpriced for step in steps)
    for measure, value in _of_work(run.failed, run.duration, run.usage, priced):
        yield Subject("run", "", measure), value
    for step in steps:
        yield from _of_check(run, step)
        if step.is_tool_call or step.is_model_call:
            yield from _of_call(step, priced)


def _of_check(run: Run, step: Step) -> Iterator[tuple[Subject, float]]:
    verdict = step.verdict
    if verdict and verdict.is_claim:
        yield Subject("claim", verdict.check.removeprefix("claim "), "false_successes"), 1
    elif (conclusion := verdict or step.finding) and not (verdict and verdict.awaited):
        call = run.call_of(step)
        is_false = _shows_no_effect(step) and (call is None or _said_done(call))
        is_alarm = verdict is not None and verdict.status != "observed"
        yield Subject("check", conclusion.check, "false_successes"), is_false
        yield Subject("check", conclusion.check, "other_alarms"), is_alarm and not is_false
        yield Subject("run", "", "false_successes"), is_false
        if call:
            yield Subject("tool", tool_name(call.span), "false_successes"), is_false


def _said_done(call: Step) -> bool:
    """Under `otherwise="raise"` it is the check that fails the call, after the tool returned."""
    return outcome_of(call.span) == "ok" or (error_type(call.span) or "").endswith("Unverified")


def _shows_no_effect(step: Step) -> bool:
    """The state is wrong, or a write left it as it was. A read that failed shows neither."""
    verdict = step.verdict
    if verdict is None or step.span.attributes.get(names.ALREADY_MET) is True:
        return False
    return verdict.status == "not_observed" or verdict.reason == "snapshot_not_advanced"


def _of_call(step: Step, priced: bool) -> Iterator[tuple[Subject, float]]:
    if step.tool and step.tool.stopped:
        return
    scope: Scope = "tool" if step.tool else "model"
    name = tool_name(step.span) if step.tool else step.span.text(*MODEL_KEYS) or step.span.name
    failed = outcome_of(step.span) == "error"
    for measure, value in _of_work(failed, step.duration, step.usage, priced or not step.tool):
        yield Subject(scope, name, measure), value
    if step.is_write:
        yield Subject(scope, name, "unchecked_writes"), step.unchecked
        yield Subject("run", "", "unchecked_writes"), step.unchecked


def _of_work(failed: bool, duration: int | None, usage: Usage, priced: bool) -> _Values:
    yield "errors", failed
    if duration is not None:
        yield "latency_ms", duration / 1e6
    if tokens := usage.input_tokens + usage.output_tokens:
        yield "tokens", tokens
    if priced and usage.cost is not None:
        yield "cost_usd", round(usage.cost, 10)
