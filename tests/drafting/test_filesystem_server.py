"""`learn`, and then `verify`, on the reference filesystem server."""

import pytest

from tests.support import mcp_servers
from tests.support.sandboxes import call, learned_and_verified


@pytest.mark.timeout(900)  # The server starts anew for each trial.
def test_learned_checks_observe_every_write(tmp_path):
    (notes := tmp_path / "notes").mkdir()
    (notes / "todo.md").write_text("buy milk\ncall Ann\n")
    (notes / "plan.md").write_text("# Plan\n")

    def example(written, edits, folder, moved):
        pairs = [{"oldText": old, "newText": new} for old, new in edits.items()]
        return [
            call("edit_file", path=f"{notes}/todo.md", edits=pairs),
            call("write_file", path=f"{notes}/{written}", content=f"About {folder}\n"),
            call("create_directory", path=f"{notes}/{folder}"),
            call("move_file", source=f"{notes}/{moved}", destination=f"{notes}/{folder}/{moved}"),
        ]

    seen = example("new.md", {"milk": "bread"}, "old", "plan.md")
    unseen = example("plan.md", {"Ann": "Bob", "buy": "sell"}, "a/b", "todo.md")
    server = mcp_servers.filesystem("{fixture}")
    assert learned_and_verified(tmp_path, notes, server, [seen], [unseen]) == {
        "edit_file": 2,
        "write_file": 2,
        "create_directory": 2,
        "move_file": 2,
    }
