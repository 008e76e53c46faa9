from pathlib import Path

from tests.support import forks

EXAMPLE = Path(__file__).parents[2] / "examples" / "rest_agent.py"


def test_the_rest_agent_learns_of_the_field_that_its_server_ignored(tmp_path):
    done = forks.run(EXAMPLE, tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "could not raise the priority" in done.stdout
    for line in "declined POST", "✓ observed POST", "✓ observed DELETE", "(differs: priority)":
        assert line in done.stdout
