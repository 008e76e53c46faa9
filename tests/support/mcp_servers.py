"""Starts the reference MCP servers and our own, each on a folder of the test's own."""

import contextlib
import socket
import subprocess
import sys
from pathlib import Path

from tests.support.command import environment
from tests.support.programs import require
from tests.support.stores import eventually


def filesystem(folder):
    return [require("mcp-server-filesystem"), str(folder)]


def memory(folder):
    return ["env", f"MEMORY_FILE_PATH={folder / 'memory.jsonl'}", require("mcp-server-memory")]


def git(folder):
    """Makes `folder` a repository with one commit on `main`."""
    for arguments in (
        ["init", "--initial-branch=main"],
        ["config", "user.name", "Test"],
        ["config", "user.email", "test@example.com"],
        ["commit", "--allow-empty", "--message=Start"],
    ):
        subprocess.run([require("git"), "-C", folder, *arguments], check=True, capture_output=True)
    return [require("mcp-server-git"), "--repository", str(folder)]


def everything():
    return [require("mcp-server-everything")]


def mock():
    return [sys.executable, "-S", str(Path(__file__).with_name("mock_server.py"))]


def shop(folder):
    return [sys.executable, str(Path(__file__).with_name("shop_server.py")), str(folder)]


# The server has no option for its address, and would listen on every one.
_ON_LOOPBACK = """data:text/javascript,import { Server } from "node:net";
const listen = Server.prototype.listen;
Server.prototype.listen = function (port, then) {
  return listen.call(this, +port, "127.0.0.1", then);
};
"""


def everything_over_http():
    return _listening([require("node"), "--import", _ON_LOOPBACK, *everything(), "streamableHttp"])


def shop_over_http(folder):
    return _listening([*shop(folder), "http"])


@contextlib.contextmanager
def _listening(command):
    """The URL of a server that takes its port from PORT."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_up():
        assert server.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, env=environment(PORT=str(port))) as server:
        try:
            eventually(is_up)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            server.kill()
