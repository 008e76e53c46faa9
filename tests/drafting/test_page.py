"""The manual's page on `learn` runs, and says what its commands really print."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.command import environment
from tests.support.programs import require
from tests.test_docs import ROOT, text_of


def test_the_walk_ends_with_a_proxy_that_catches_the_dropped_write(tmp_path):
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", text_of(ROOT / "docs" / "learn.md"), re.S | re.M)
    folders = Path(sys.executable).parent, Path(require("mcp-server-memory")).parent
    path = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
    printed = ""
    for kind, text in blocks:
        if kind == "python":
            (tmp_path / text.split()[1]).write_text(text)
        elif kind == "sh" and "benchmarks/" not in text:
            done = subprocess.run(
                ["sh", "-ec", text],
                cwd=tmp_path,
                env=environment(PATH=path),
                capture_output=True,
                encoding="utf-8",
            )
            assert done.returncode == 0, done.stdout + done.stderr
            printed = done.stdout or (tmp_path / "memory_checks.py").read_text()
        elif kind == "text":
            assert " ".join(text.split()) in " ".join(printed.split())
    assert "cancel_order  ✓ catches all" in printed
