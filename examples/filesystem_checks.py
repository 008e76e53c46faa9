"""Checks for every write of MCP's reference filesystem server, to run behind the proxy.

    pip install 'otel-agent-obs[mcp]'
    otel-agent-obs proxy --file traces.jsonl examples/filesystem_checks.py:checks \\
        -- npx -y @modelcontextprotocol/server-filesystem /srv/notes

docs/proxy.md has the lines for an MCP host's configuration.
"""

import otel_agent_obs as obs


def is_missing(error):
    return "ENOENT" in str(error)


def is_error(result):
    return result.is_error


text = obs.read_tool("read_text_file", "path", absent=is_missing)


def info(path):
    return obs.read_tool("get_file_info", path=path, absent=is_missing)


def is_edited(file, before, edits):
    """The server looks for an exact match, and then for one with other indentation."""

    def matches(tidy):
        expected = tidy(before["content"])
        for edit in edits:
            if tidy(edit["oldText"]) not in expected:
                return False
            expected = expected.replace(tidy(edit["oldText"]), tidy(edit["newText"]), 1)
        return expected == tidy(file["content"])

    return matches(lambda text: text.replace("\r\n", "\n")) or matches(
        lambda text: "\n".join(line.strip() for line in text.split("\n"))
    )


checks = obs.ToolChecks(
    {
        "write_file": obs.check("file", read=text, expect=obs.has("content"), declined=is_error),
        # A dry run changes nothing, and its verdict says so.
        "edit_file": obs.check("file", read=text, expect=is_edited, declined=is_error),
        "create_directory": obs.check(
            "directory",
            read=info(lambda path: path),
            expect=lambda found: found is not None and "isDirectory: true" in found["content"],
            baseline=False,  # It is fine if the directory was there already.
            declined=is_error,
        ),
        "move_file": [
            obs.check("source", read=info(lambda source: source), expect=None, declined=is_error),
            obs.check(
                "destination",
                read=info(lambda destination: destination),
                expect=lambda found: found is not None,
                declined=is_error,
            ),
        ],
    },
    read_only=["read_*", "list_*", "get_*", "search_files", "directory_tree"],
    tell=True,
)
