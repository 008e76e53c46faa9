"""`learn`: checks from what tools do in a sandbox."""

import argparse

from otel_agent_obs._cli import inputs, sandboxes, suggest, terminal
from otel_agent_obs._drafting.learn import learn


def add_parser(subparsers: inputs.Subparsers) -> None:
    command = subparsers.add_parser(
        "learn",
        help="learn checks by replaying example calls in a sandbox",
        usage=f"%(prog)s [-h] [--reads PATTERN] [--declined PATTERN] {sandboxes.USAGE}",
        description="Replay the examples' writes in a sandbox, rightly and wrongly, and print a "
        "Python module with checks for what they do.",
    )
    sandboxes.add_arguments(command)
    command.add_argument(
        "--reads",
        action="append",
        default=[],
        metavar="PATTERN",
        help="tools that only read, such as 'get_*'; repeat it for more. By default, the tools' "
        "annotations and names decide",
    )
    suggest.add_declined_option(command)
    command.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    try:
        with sandboxes.staged(arguments) as stage:
            learned = learn(stage, arguments.reads, arguments.declined)
    except sandboxes.FAILURES as error:
        terminal.complain("error", str(error))
        return 2
    sandboxes.warn_of({tool: trials.not_replayed for tool, trials in learned.trials.items()})
    if not any(trials.rehearsals for trials in learned.trials.values()):
        reads = ", ".join(read.name for read in stage.reads) or "none"
        hint = f"The tools taken for reads are: {reads}. To name others, use --reads"
        terminal.complain("error", f"{sandboxes.NOTHING_REPLAYED}. {hint}")
        return 2
    print(learned.module, end="")
    return 0
