"""Commands that start the reference MCP servers, each on a folder of the test's own."""

import subprocess

from tests.support.programs import require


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
