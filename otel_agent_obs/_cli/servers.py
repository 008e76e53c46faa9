"""The arguments that name an MCP server, shared by `proxy` and `suggest`."""

import argparse
import os
import string


def add_url_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--url", help="a server that speaks Streamable HTTP")
    command.add_argument(
        "--header",
        type=_header,
        action="append",
        default=[],
        help="'Name: value', sent to --url; $VARIABLE is taken from the environment",
    )


def command_of(arguments: argparse.Namespace) -> list[str]:
    """All that follows `--`. argparse drops that mark, and any in the server's own command."""
    argv: list[str] = arguments.argv
    return argv[argv.index("--") + 1 :] if "--" in argv else []


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not (colon and name.strip()):
        raise argparse.ArgumentTypeError("write it as 'Authorization: Bearer $TOKEN'")
    try:
        return name.strip(), string.Template(value.strip()).substitute(os.environ)
    except KeyError as unset:  # A host passes few variables on, and the server would only say 401.
        raise argparse.ArgumentTypeError(f"the variable {unset} is not set") from None
    except ValueError:
        raise argparse.ArgumentTypeError("write $$ for a dollar sign") from None
