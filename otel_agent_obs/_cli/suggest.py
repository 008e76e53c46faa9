"""`suggest`: a draft of checks for a list of tools."""

import argparse
import re
import shutil
import sys
from pathlib import Path

from otel_agent_obs._cli import inputs, servers, terminal
from otel_agent_obs._drafting import tool_lists
from otel_agent_obs._drafting.suggest import suggested_module
from otel_agent_obs._drafting.tool_lists import BadToolList, Tool
from otel_agent_obs._toolsets.servers import Server, ServerError, list_tools

_NAME_ONE = "name one of: files of tools (- for standard input), --url URL, or -- COMMAND"


def add_parser(subparsers: inputs.Subparsers) -> None:
    command = subparsers.add_parser(
        "suggest",
        help="draft checks for a list of tools, or for an MCP server",
        usage="%(prog)s [-h] [--declined PATTERN] [--header HEADER] "
        "(FILE... | --url URL | -- COMMAND...)",
        description="Print a Python module with checks for the writes. No tool is called.",
    )
    command.add_argument(
        "source",
        nargs="*",
        metavar="FILE | -- COMMAND",
        help="files or folders with tools as JSON or JSON Lines, in MCP's form or a model "
        "provider's (- for standard input), or the command that starts an MCP server",
    )
    servers.add_url_options(command)
    add_declined_option(command)
    command.set_defaults(run=run)


def add_declined_option(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--declined",
        type=_pattern,
        metavar="PATTERN",
        help="a regular expression for a result by which a tool says that it did nothing",
    )


def run(arguments: argparse.Namespace) -> int:
    try:
        tools = _tools(arguments)
    except (BadToolList, ServerError) as error:
        terminal.complain("error", str(error))
        return 2
    print(suggested_module(tools, arguments.declined), end="")
    return 0


def _pattern(text: str) -> str:
    try:
        pattern = re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"not a regular expression: {error}") from None
    if pattern.search("") and pattern.search("Done."):
        raise argparse.ArgumentTypeError("it matches every result; try '^Error'")
    return text


def _tools(arguments: argparse.Namespace) -> list[Tool]:
    source: list[str] = arguments.source
    command = servers.command_of(arguments)
    if arguments.url and not source:
        return _served(Server(url=arguments.url, headers=dict(arguments.header)))
    if command and len(source) <= len(command) and not arguments.url:
        return _served(Server(command=command))
    if source and not (command or arguments.url):
        return _saved(source)
    raise BadToolList(_NAME_ONE)


def _served(server: Server) -> list[Tool]:
    try:
        return tool_lists.tools_of(list_tools(server))
    except BadToolList as error:
        raise BadToolList(f"{server}: {error}") from None


def _saved(paths: list[str]) -> list[Tool]:
    try:
        if paths == ["-"]:
            return tool_lists.parse(sys.stdin.buffer.read(), "standard input")
        return tool_lists.saved_tools([Path(path) for path in paths])
    except OSError as error:
        hint = ". For a server, use --url" if "://" in paths[0] else ""
        if shutil.which(paths[0]):
            hint = ". For a server's command, put -- before it"
        raise BadToolList(f"{error.filename}: {error.strerror}{hint}") from None
