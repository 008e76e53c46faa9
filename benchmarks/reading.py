"""Processor time and peak memory of the commands that read traces, at 10,000 and 100,000 spans.

The spans are recorded by the library itself. Each command runs in a new process, and the
same command on two short runs is subtracted as start-up.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import otel_agent_obs as obs

SPANS_PER_RUN = 10
SIZES = (10_000, 100_000)
COMMANDS = (
    ("show",),
    ("stats",),
    ("check",),
    ("compare", "--by", "gen_ai.agent.name"),
    ("report", "--output", os.devnull),
)


def record(path: Path, spans: int) -> None:
    obs.configure("benchmark", file=path)
    orders: dict[int, str] = {}

    @obs.tool
    @obs.check("order_status", read=lambda order: orders.get(order), expect="refunded")
    def refund(order: int) -> None:
        orders[order] = "refunded"

    for run in range(spans // SPANS_PER_RUN):
        with obs.agent(f"support {run % 2}"):
            for turn in range(3):
                with obs.model("scripted") as call:
                    call.set_usage(input_tokens=1200, output_tokens=30)
                refund(3 * run + turn)
        if run % 100 == 0:
            obs.flush(60)
    if not obs.shutdown(60):
        sys.exit("some spans were not written")


def recorded(folder: Path, spans: int) -> Path:
    # In another process, because a child's peak memory starts from that of its parent.
    path = folder / f"{spans}.jsonl"
    process = multiprocessing.get_context("spawn").Process(target=record, args=(path, spans))
    process.start()
    process.join()
    if process.exitcode:
        sys.exit("recording failed")
    return path


def measure(command: tuple[str, ...], path: Path) -> tuple[float, float]:
    """Processor seconds, and peak resident MiB."""
    arguments = [sys.executable, "-m", "otel_agent_obs", *command, path]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    unit = 1 if sys.platform == "darwin" else 1024
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 2**20


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = [recorded(Path(folder), spans) for spans in (2 * SPANS_PER_RUN, *SIZES)]
        print("Files:", ", ".join(f"{path.stat().st_size / 2**20:.0f} MiB" for path in paths[1:]))
        print(f"\n| Command | {SIZES[0]:,} spans | {SIZES[1]:,} spans | Time | Memory |")
        print("|---|---|---|---|---|")
        for command in COMMANDS:
            base, *sizes = (measure(command, path) for path in paths)
            small, large = ((seconds - base[0], memory - base[1]) for seconds, memory in sizes)
            cells = [f"{seconds:.2f} s, {memory:.0f} MiB" for seconds, memory in (small, large)]
            cells += [f"×{more / less:.1f}" for less, more in zip(small, large, strict=True)]
            print(f"| `{command[0]}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
