"""Finds out whether checks are quiet on a right write, and raise an alarm on a wrong one."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from otel_agent_obs._assessment.counting import WriteResult, result_of_check, result_of_write
from otel_agent_obs._assessment.records import Verdict
from otel_agent_obs._checks.check import CheckDecorator, amended
from otel_agent_obs._checks.choice import Checker
from otel_agent_obs._checks.conclusion import Conclusion
from otel_agent_obs._checks.witness import Witnessed, witness
from otel_agent_obs._drafting.sandboxes import Ask, Response, SandboxError, plain
from otel_agent_obs._drafting.trials import Judgement, NotReplayed, Rehearsal, Stage, Trial
from otel_agent_obs._runtime.signatures import Arguments
from otel_agent_obs._toolsets.dispatch import Dispatch
from otel_agent_obs._toolsets.tool_set import ToolSet
from otel_agent_obs._toolsets.untraced import untraced

Problem = Literal["false_alarm", "missed_drop", "false_observed"]


@dataclass
class ToolProof:
    """What came of one tool's checks. Each counter has the results of one kind of replay."""

    is_checked: bool = True
    right: Counter[WriteResult] = field(default_factory=Counter)
    dropped: Counter[WriteResult] = field(default_factory=Counter)
    wrong: Counter[WriteResult] = field(default_factory=Counter)
    unseen: list[str] = field(default_factory=list)  # the wrong writes that raised no alarm
    problems: dict[Problem, str] = field(default_factory=dict)  # each with its first instance
    not_replayed: Sequence[NotReplayed] = ()


def verify(checks: ToolSet, stage: Stage) -> dict[str, ToolProof]:
    """For each tool that has a check, or that writes in the examples."""
    if missing := checks.missing(stage.tools):
        raise SandboxError(f"the checks name tools that the sandbox does not have: {missing}")
    stage.reads = [tool for name, tool in stage.tools.items() if checks.is_read_only(name)]
    checked = [tool for tool, each in checks.checks.items() if each]
    found = stage.rehearse(checked, RehearsedChecks(checks).judge)
    proofs = {tool: ToolProof(tool in checked) for tool in [*stage.cases(), *checked]}
    for tool, trials in found.items():
        proofs[tool] = proof_of(trials.rehearsals, lambda trial: trial.judgement)
        proofs[tool].not_replayed = trials.not_replayed
    return proofs


def proof_of(rehearsals: Iterable[Rehearsal], judged: Callable[[Trial], Judgement]) -> ToolProof:
    proof = ToolProof()
    for rehearsal in rehearsals:
        where = f"in {rehearsal.case.example.name!r}"
        judgements = [judged(trial) for trial in rehearsal.right]
        proof.right[result := result_of_write(each.result for each in judgements)] += 1
        if alarm := next((each.alarm for each in judgements if each.alarm), None):
            # A check that alarms on everything has caught nothing.
            proof.problems.setdefault("false_alarm", f"{where}, the right call got: {alarm}")
        for trial in filter(rehearsal.is_wrong, rehearsal.wrong):
            outcome: WriteResult = "unchecked" if alarm else judged(trial).result
            if trial.fault.kind == "dropped":
                proof.dropped[outcome] += 1
                if outcome != "alarm" and result not in ("alarm", "unchecked"):
                    what = f"{where}, a dropped call raised no alarm: it was {outcome}"
                    proof.problems.setdefault("missed_drop", what)
            elif outcome != "declined":
                proof.wrong[outcome] += 1
                if outcome == "observed":
                    what = f"{where}, {trial.fault.label} was observed"
                    proof.problems.setdefault("false_observed", what)
                if outcome != "alarm" and not alarm and trial.fault.label not in proof.unseen:
                    proof.unseen.append(trial.fault.label)
    if alarm := proof.problems.get("false_alarm"):
        proof.problems = {"false_alarm": alarm}
    return proof


class RehearsedChecks:
    """A tool set's checks alone. Nothing of a trial reaches a gate, a store or a trace."""

    def __init__(self, checks: ToolSet) -> None:
        bare = {
            tool: [_bare(c, checks.ignore) for c in each] for tool, each in checks.checks.items()
        }
        self._tools = ToolSet(bare, None, (), False)

    def judge(
        self, tool: str, arguments: Arguments, write: Callable[[], Response], ask: Ask
    ) -> Judgement:
        dispatch = Dispatch(self._tools, tool, arguments, lambda *request: ask(*request).again())
        seen = _Conclusions()
        responses: list[Response] = []

        def act(_: Arguments) -> Any:
            responses.append(write())
            return responses[0].again()

        try:
            with untraced(), witness(into=seen):
                _ = asyncio.run(dispatch.acall(act)) if self._is_async(tool) else dispatch.call(act)
        except Exception as error:  # Once the tool has been called, the checks have had their say.
            if not responses:
                return Judgement("alarm", f"{type(error).__name__}: {error}")
        results = [result_of_check(verdict.status) for verdict in seen]
        results += [result_of_check(finding.kind) for finding in seen.findings]
        alarms = (_described(verdict) for verdict in seen if verdict.status != "observed")
        return Judgement(result_of_write(results), next(alarms, ""), seen.states)

    def _is_async(self, tool: str) -> bool:
        try:
            self._tools.layers(tool, can_await=False)
        except TypeError:
            return True
        return False


def _bare(checker: Checker, ignored: frozenset[str]) -> Checker:
    if not isinstance(checker, CheckDecorator):
        return checker
    return amended(CheckDecorator(checker._check.ignoring(ignored), None, None), otherwise="record")


def _described(verdict: Verdict) -> str:
    differing = "; ".join(map(str, verdict.mismatches))
    return f"{verdict.status} from {verdict.check!r} ({differing or verdict.reason})"


class _Conclusions(Witnessed):
    """It also keeps what each check read, which may be more than any read-only tool shows."""

    def __init__(self) -> None:
        super().__init__()
        self.states: dict[str, Any] = {}

    def add(self, conclusion: Conclusion) -> None:
        super().add(conclusion)
        reading = conclusion.evidence.reading
        state = plain(reading.state.live) if reading and reading.state else ...
        self.states[f"{len(self.states)} {conclusion.check.name}"] = state
