"""`learn`, and then `verify`, on the reference git server."""

import pytest

from tests.support import mcp_servers
from tests.support.sandboxes import call, learned_and_verified


@pytest.mark.timeout(900)  # The server is slow to start, and starts for each trial.
def test_learned_checks_hold_on_tools_that_answer_in_text(tmp_path):
    (repository := tmp_path / "repository").mkdir()
    server = [*mcp_servers.git(repository)[:-1], "{fixture}"]
    for name in "a.txt", "b.txt":
        (repository / name).write_text(name)

    def example(branch, files, message):
        here = {"repo_path": str(repository)}
        return [
            call("git_create_branch", **here, branch_name=branch),
            call("git_add", **here, files=files),
            call("git_commit", **here, message=message),
        ]

    seen = example("fix", ["a.txt"], "Add a")
    unseen = example("topic/two", ["a.txt", "b.txt"], "Add both\n\nThey belong together.")
    assert learned_and_verified(tmp_path, repository, server, [seen], [unseen]) == {
        "git_create_branch": 2,
        "git_add": 0,
        "git_commit": 1,  # A message of several lines is no one line of the log.
    }
