"""What a user's type checker makes of the public API."""

import re
import subprocess
import sys
from pathlib import Path

PROGRAM = """
import otel_agent_obs as obs
from otel_agent_obs.typing import CallRecord, Check, Display, Handle, StoreError

policy: Display = {"card": "mask"}
status: Check = obs.check("order", read=lambda order_id: order_id, expect="refunded")
handle: Handle = obs.current()
version: str = obs.__version__

@obs.tool(display=policy)
@status
def refund(order_id: str) -> int:
    return 1

try:
    calls: list[CallRecord] = obs.Store("agent.db").unsettled()
except StoreError:
    obs.configure(error_on=["blocked"], display={"a": "mask"})

refund(7)  # refused
obs.configure(error_on=["blokced"])  # refused
obs.configure(display={"a": "maks"})  # refused
obs.tool("refund", display={"a": "maks"})  # refused
"""


def test_mypy_accepts_right_use_and_refuses_each_typo(tmp_path):
    options = ["--strict", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--config-file=", *options, "-c", PROGRAM],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )

    refused = {int(line) for line in re.findall(r"<string>:(\d+): error", done.stdout)}
    lines = enumerate(PROGRAM.splitlines(), 1)
    assert refused == {n for n, line in lines if line.endswith("# refused")}, done.stdout
