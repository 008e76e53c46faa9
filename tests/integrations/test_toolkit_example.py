"""The example of a prebuilt toolkit, run as a user would."""

import subprocess
import sys
from pathlib import Path

from tests.support.command import environment

EXAMPLE = Path(__file__).parents[2] / "examples/langchain_toolkit.py"


def test_the_model_is_told_of_the_lost_list_and_mends_it(tmp_path):
    env = environment(TMPDIR=str(tmp_path))
    out = subprocess.check_output([sys.executable, EXAMPLE], env=env, encoding="utf-8")
    assert "The list: milk bread eggs" in out
    assert out.index("✗ not_observed list") < out.index("✓ observed list")
