"""`report`: write the traces as one HTML page."""

import argparse
from pathlib import Path

from otel_agent_obs._cli import inputs, terminal
from otel_agent_obs._traces import packing
from otel_agent_obs._traces.report import full_page, user_page

_PAGES = {"full": full_page, "user": user_page}
_HEAVY_PAGE_BYTES = 100 * 2**20


def add_parser(subparsers: inputs.Subparsers) -> None:
    command = inputs.add_reading_command(
        subparsers, "report", "write traces as one self-contained HTML page"
    )
    command.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("report.html"),
        metavar="FILE",
        help="where to write the page (default: %(default)s)",
    )
    command.add_argument(
        "--view",
        choices=_PAGES,
        default="full",
        help="'full' (the default) shows all that the traces hold. 'user' shows only the phases "
        "and the progress, for the person whom the agent served",
    )
    command.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    output: Path = arguments.output
    pieces = _PAGES[arguments.view](inputs.scan(arguments, packing.for_report))
    try:
        sources = (Path(source) for source in arguments.sources)
        if output.exists() and any(path.exists() and output.samefile(path) for path in sources):
            terminal.complain("error", f"{output} is also an input. Choose another --output")
            return 2
        output.parent.mkdir(parents=True, exist_ok=True)
        with output.open("wb") as file:
            size = sum(map(file.write, pieces))
    except OSError as error:
        terminal.complain("error", f"cannot write {output}: {error.strerror}")
        return 2
    terminal.say(f"Wrote {output}")
    if size > _HEAVY_PAGE_BYTES:
        advice = "which a browser may not open. Narrow it with --since or --trace-id"
        terminal.complain("warning", f"the page has {size // 2**20:,} MiB, {advice}")
    return 0
