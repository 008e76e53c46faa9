"""`verify`: whether checks are quiet on right writes, and catch wrong ones."""

import argparse
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from otel_agent_obs._assessment.counting import WriteResult
from otel_agent_obs._cli import inputs, modules, sandboxes, tables, terminal
from otel_agent_obs._drafting.verify import ToolProof, verify
from otel_agent_obs._toolsets.tool_checks import tool_set_of
from otel_agent_obs._traces.wording import Tone


def add_parser(subparsers: inputs.Subparsers) -> None:
    command = subparsers.add_parser(
        "verify",
        help="show in a sandbox which wrong writes your checks catch",
        usage=f"%(prog)s [-h] [--json] MODULE:NAME {sandboxes.USAGE}",
        description="Replay each example write under its checks: as it was, dropped, with each "
        "argument altered, and twice. The exit code is 1 if a check alarms on a right write, "
        "misses a dropped one, or observes a wrong one.",
    )
    command.add_argument(
        "checks",
        metavar="MODULE:NAME",
        help="an obs.ToolChecks in a module or a file, such as shop_checks.py:checks",
    )
    sandboxes.add_arguments(command)
    command.add_argument("--json", action="store_true", help="print JSON in place of the table")
    command.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    try:
        with sandboxes.staged(arguments) as stage:
            proofs = verify(tool_set_of(modules.tool_checks(arguments.checks)), stage)
    except sandboxes.FAILURES as error:
        terminal.complain("error", str(error))
        return 2
    if arguments.json:
        print(json.dumps({"tools": {tool: _figures(p) for tool, p in proofs.items()}}, indent=2))
    else:
        _print_table(proofs)
    if any(proof.problems for proof in proofs.values()):
        return 1
    has_writes = any(proof.not_replayed or not proof.is_checked for proof in proofs.values())
    is_stuck = any(proof.not_replayed for proof in proofs.values()) or not has_writes
    if is_stuck and not any(proof.right for proof in proofs.values()):
        terminal.complain("error", sandboxes.NOTHING_REPLAYED)
        return 2
    return 0


def _figures(proof: ToolProof) -> dict[str, Any]:
    return {
        "checked": proof.is_checked,
        "problems": list(proof.problems),
        "details": proof.problems,
        "right": {"total": proof.right.total(), "observed": proof.right["observed"]},
        "dropped": {"total": proof.dropped.total(), "caught": proof.dropped["alarm"]},
        "wrong": {"total": proof.wrong.total(), "caught": proof.wrong["alarm"]},
        "unseen": proof.unseen,
        "not_replayed": [{"example": e.example, "reason": e.reason} for e in proof.not_replayed],
    }


def _print_table(proofs: Mapping[str, ToolProof]) -> None:
    rows: list[list[str] | str] = []
    tones: list[Tone] = []
    for tool, proof in sorted(proofs.items()):
        result, tone = _result(proof)
        shares = (proof.right, "observed"), (proof.dropped, "alarm"), (proof.wrong, "alarm")
        notes = [f"    {note}" for note in _notes(proof)]
        rows += [[tool, result, *(_share(*each) for each in shares)], *notes]
        tones += [tone] * (1 + len(notes))
    heading = ["tool", "result", "right: observed", "dropped: caught", "wrong: caught"]
    tables.print_table(heading, rows, words=(0, 1), tones=tones, spaced=False)


def _result(proof: ToolProof) -> tuple[str, Tone]:
    if proof.problems:
        return "✗ " + ", ".join(problem.replace("_", " ") for problem in proof.problems), "bad"
    if not proof.right:
        untried = "not replayed" if proof.not_replayed else "no example"
        return f"- {untried if proof.is_checked else 'unchecked'}", "quiet"
    if proof.right.keys() == {"unchecked"}:
        return "- unchecked", "quiet"
    if proof.unseen or not proof.right["observed"]:
        return "~ catches some" if proof.unseen else "~ never observes", "unsure"
    return "✓ catches all", "good"


def _share(results: Counter[WriteResult], counted: Any) -> str:
    return f"{results[counted]} of {results.total()}" if results else ""


def _notes(proof: ToolProof) -> Iterator[str]:
    yield from (f"{problem.replace('_', ' ')}: {what}" for problem, what in proof.problems.items())
    if proof.unseen:
        yield f"passed unseen: {', '.join(proof.unseen)}"
    yield from (f"not replayed: {reason}" for reason in sandboxes.reasons(proof.not_replayed))
