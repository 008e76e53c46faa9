"""`proxy`: an MCP server with checks in between."""

import argparse
import asyncio
import os
import sys
from typing import BinaryIO

import otel_agent_obs as obs
from otel_agent_obs._cli import inputs, modules, servers, terminal
from otel_agent_obs._toolsets.servers import Server, ServerError
from otel_agent_obs._toolsets.tool_checks import tool_set_of

_SUMMARY = "serve an MCP server over stdio, with checks on its tool calls"


def add_parser(subparsers: inputs.Subparsers) -> None:
    command = subparsers.add_parser(
        "proxy",
        help=_SUMMARY,
        usage="%(prog)s [-h] [--file FILE] [--endpoint URL] [--header HEADER] "
        "MODULE:NAME (--url URL | -- COMMAND...)",
        description="Serve an MCP server over stdio, with checks on its tool calls. Spans go to "
        "--file and --endpoint, or else where the OTEL_* variables say. If the module calls "
        "obs.configure, that decides.",
        epilog="`suggest` drafts the checks. To record arguments and results, which `learn` needs, "
        "set OTEL_AGENT_OBS_DETAIL=transparent in the proxy's environment.",
    )
    command.add_argument(
        "checks",
        metavar="MODULE:NAME",
        help="an obs.ToolChecks in a module or a file, such as /srv/shop_checks.py:checks",
    )
    # Not "*", which before Python 3.12 is satisfied by nothing as soon as an option follows.
    words = command.add_argument("command", nargs="+", metavar="COMMAND", help="a stdio server")
    words.required = False
    servers.add_url_options(command)
    command.add_argument("--file", help="append the spans to this file")
    command.add_argument("--endpoint", metavar="URL", help="send the spans to this OTLP collector")
    command.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    command = servers.command_of(arguments) or arguments.command or []
    if bool(arguments.url) == bool(command):
        terminal.complain("error", "name the server: either --url URL, or -- COMMAND")
        return 2
    stdin, stdout = _claim_stdio()
    try:
        server = Server(command, arguments.url or "", dict(arguments.header))
        _configure(arguments.file, arguments.endpoint)
        tools = tool_set_of(modules.tool_checks(arguments.checks))
    except (ServerError, modules.NotLoaded, OSError, ValueError) as error:
        terminal.complain("error", str(error))
        return 2

    from otel_agent_obs._toolsets.proxy.serve import serve

    try:
        asyncio.run(serve(tools, server, stdin, stdout))
    except ServerError as error:
        terminal.complain("error", str(error))
        return 1
    except OSError as error:
        terminal.complain("error", f"Could not start {server}: {error.strerror}")
        return 2
    return 0


def _claim_stdio() -> tuple[BinaryIO, BinaryIO]:
    """Keep both for the protocol. Whatever else prints, in any language, goes to standard error."""
    stdin, stdout = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return stdin, stdout


def _configure(file: str | None, endpoint: str | None) -> None:
    is_named = os.environ.get("OTEL_SERVICE_NAME") or "service.name=" in os.environ.get(
        "OTEL_RESOURCE_ATTRIBUTES", ""
    )
    obs.configure(None if is_named else "mcp-proxy", file=file, endpoint=endpoint)
