"""`suggest`: a draft of checks for a list of tools."""

import argparse
import re
import shutil
import sys
from pathlib import Path

from otel_agent_obs._cli import inputs, servers, terminal
from otel_agent_obs._drafting import listing
from otel_agent_obs._drafting.draft import draft
from otel_agent_obs._toolsets.servers import Server, ServerError, list_tools

_NAME_ONE = "name one of: a file of tools (- for standard input), --url URL, or -- COMMAND"


def add_parser(subparsers: inputs.Subparsers) -> None:
    command = subparsers.add_parser(
        "suggest",
        help="draft checks for a list of tools, or for an MCP server",
        usage="%(prog)s [-h] [--declined PATTERN] [--header HEADER] "
        "(FILE | --url URL | -- COMMAND...)",
        description="Print a Python module with a check for each write. No tool is called.",
    )
    command.add_argument(
        "source",
        nargs="*",
        metavar="FILE | -- COMMAND",
        help="tools as JSON in MCP's form or a model provider's (- for standard input), "
        "or the command that starts an MCP server",
    )
    servers.add_url_options(command)
    command.add_argument(
        "--declined",
        type=_pattern,
        metavar="PATTERN",
        help="a regular expression for a result by which a tool says that it did nothing",
    )
    command.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    try:
        tools = _tools(arguments)
    except (listing.BadListing, ServerError) as error:
        terminal.complain("error", str(error))
        return 2
    print(draft(tools, arguments.declined), end="")
    return 0


def _pattern(text: str) -> str:
    try:
        pattern = re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"not a regular expression: {error}") from None
    if pattern.search("") and pattern.search("Done."):
        raise argparse.ArgumentTypeError("it matches every result; try '^Error'")
    return text


def _tools(arguments: argparse.Namespace) -> list[listing.Tool]:
    source: list[str] = arguments.source
    command = servers.command_of(arguments)
    if arguments.url and not source:
        return _served(Server(url=arguments.url, headers=dict(arguments.header)))
    if command and len(source) <= len(command) and not arguments.url:
        return _served(Server(command=command))
    if len(source) == 1 and not arguments.url:
        return _saved(source[0])
    raise listing.BadListing(_NAME_ONE)


def _served(server: Server) -> list[listing.Tool]:
    try:
        return listing.tools_of(list_tools(server))
    except listing.BadListing as error:
        raise listing.BadListing(f"{server}: {error}") from None


def _saved(path: str) -> list[listing.Tool]:
    name = "standard input" if path == "-" else path
    try:
        return listing.parse(sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes())
    except OSError as error:
        hint = ". For a server, use --url" if "://" in path else ""
        if shutil.which(path):
            hint = ". For a server's command, put -- before it"
        raise listing.BadListing(f"{name}: {error.strerror}{hint}") from None
    except listing.BadListing as error:
        raise listing.BadListing(f"{name}: {error}") from None
