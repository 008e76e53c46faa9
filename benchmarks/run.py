"""Run the benchmarks, and print their figures as the tables of docs/performance.md.

Each library runs in a process of its own. A peer also has its own environment, with its newest
release and the SDK that it allows; content capture is on, and nothing is sent to its vendor.
opentelemetry-util-genai has no decorator, so a minimal one wraps it. A run fails unless content
arrives from just those libraries that should capture it.
"""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))

from subjects import CONTENT_MARK, PEERS  # noqa: E402

from tests.support.receivers import HttpReceiver  # noqa: E402

OURS = {
    "floor": "Floor",
    "summary": "Summary",
    "transparent": "Transparent",
}
SIZES = ["200 B", "10 KB", "1 MB"]
PEER_ENVIRONMENTS = Path.home() / ".cache" / "otel-agent-obs" / "peers"


class CountingReceiver(HttpReceiver):
    """Has no size cap, because the peers do not keep to one."""

    def __init__(self):
        super().__init__(max_bytes=2**31)
        self.count = 0
        self.ids = set()
        self.saw_content = False

    def keep(self, body, headers):
        self.saw_content |= CONTENT_MARK.encode() in body
        for group in ExportTraceServiceRequest.FromString(body).resource_spans:
            for scope in group.scope_spans:
                self.count += len(scope.spans)
                self.ids.update(span.span_id for span in scope.spans)


def run_script(python, script, *arguments, env=None):
    """Run in an empty folder, without the settings and keys of whoever runs the benchmark."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("OTEL_", "LOGFIRE_", "TRACELOOP_"))
    }
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [python, HERE / script, *arguments],
            env=inherited | {"HOME": folder} | (env or {}),
            cwd=folder,
            stdout=subprocess.PIPE,
            check=True,
        )
    return json.loads(done.stdout.splitlines()[-1])


def measure(subject, scenario, python=sys.executable):
    """Time a scenario in a process of its own, and confirm what reached the receiver."""
    with CountingReceiver() as receiver:
        env = {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": receiver.endpoint + receiver.path}
        if scenario == "unsampled":
            env["OTEL_TRACES_SAMPLER"] = "always_off"
        result = run_script(python, "scenarios.py", subject, scenario, env=env)
    if not result["spans"] == receiver.count == len(receiver.ids):
        sys.exit(f"{subject}, {scenario}: made {result['spans']} spans; {receiver.count} arrived.")
    if scenario == "calls" and receiver.saw_content != (subject in ("transparent", *PEERS)):
        sys.exit(f"{subject}: content was {'' if receiver.saw_content else 'not '}exported.")
    return result["cases"]


def table(title, header, rows):
    print(f"\n### {title}\n")
    print("| " + " | ".join(header) + " |")
    print("|---|" + "---:|" * (len(header) - 1))
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)


def figure(number):
    return f"{number:,.0f}" if number >= 20 else f"{number:.1f}" if number >= 1 else f"{number:.2f}"


def peer_python(package):
    """A peer's own environment, made once. Each pins a different SDK."""
    folder = PEER_ENVIRONMENTS / package
    python, ready = folder / "bin" / "python", folder / "ready"
    if not ready.exists():
        print(f"Installing {package} in {folder}", file=sys.stderr)
        venv.create(folder, clear=True, with_pip=True)
        install = partial(subprocess.run, check=True, stdout=sys.stderr)
        # pip takes many minutes to resolve traceloop-sdk, which also omits to declare httpx.
        install([python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "uv"])
        others = ["opentelemetry-sdk", "opentelemetry-exporter-otlp-proto-http", "httpx"]
        install([python, "-m", "uv", "pip", "install", "--quiet", "-p", python, package, *others])
        ready.touch()
    return python


def calls(with_peers):
    subjects = [(subject, label, sys.executable) for subject, label in OURS.items()]
    for package in PEERS if with_peers else ():
        python = peer_python(package)
        ask = f"from importlib.metadata import version; print(version({package!r}))"
        release = subprocess.check_output([python, "-c", ask], text=True).strip()
        subjects.append((package, f"{package} {release}", python))
    thread, process, bare = [], [], []
    for subject, label, python in subjects:
        cases = measure(subject, "calls", python)
        off = ""
        if subject != "floor":
            off = figure(measure(subject, "no-provider", python)["200 B"]["thread"])
        thread.append([label, *(figure(cases[size]["thread"]) for size in SIZES), off])
        process.append([label, *(figure(cases[size]["process"]) for size in SIZES)])
        bare.append(cases["200 B"])
    table("The calling thread", ["", *SIZES, "Off"], thread)
    table("The whole process", ["", *SIZES], process)
    on_thread = statistics.median(case["bare_thread_us"] for case in bare)
    exported = statistics.median(case["bare_process_us"] for case in bare)
    print(
        f"\nA bare span took {on_thread:.0f} µs on its thread, and {exported:.0f} µs with export."
    )


def both_views(title, *scenarios):
    rows = []
    for scenario in scenarios:
        summary, transparent = measure("summary", scenario), measure("transparent", scenario)
        rows += [
            [case]
            + [
                figure(view[case][cpu])
                for cpu in ("thread", "process")
                for view in (summary, transparent)
            ]
            for case in summary
        ]
    header = ["Thread, summary", "Thread, transparent", "Process, summary", "Process, transparent"]
    table(title, ["", *header], rows)


def throughput():
    subjects = {
        "stock": "Bare spans, stock pipeline",
        "bare": "Bare spans, ours",
        "tool": "Tool calls, summary",
    }
    rates, lost = {subject: [] for subject in subjects}, dict.fromkeys(subjects, 0)
    made = lost.copy()
    for subject in [*subjects] * 3:
        with CountingReceiver() as receiver:
            result = run_script(sys.executable, "throughput.py", subject, env=receiver.env)
        rates[subject].append(len(receiver.ids) / result["seconds"])
        made[subject] += result["spans"]
        lost[subject] += result["spans"] - len(receiver.ids)
    rate = {subject: statistics.median(rates[subject]) for subject in subjects}
    rows = [
        [label, figure(rate[s]), figure(rate[s] / rate["stock"]), f"{lost[s] / made[s]:.0%}"]
        for s, label in subjects.items()
    ]
    table("Throughput", ["", "Delivered/s", "Ratio", "Lost"], rows)
    if lost["bare"] or lost["tool"]:
        sys.exit(f"We lost {lost['bare'] + lost['tool']} spans.")


def imports():
    def milliseconds(statement, cache):
        code = f"from time import process_time as t; s = t(); {statement}; print(t() - s)"
        # An installed package has its bytecode, which a checkout may lack.
        env = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        return float(subprocess.check_output([sys.executable, "-c", code], env=env)) * 1000

    # Names load on first use, so the bare import alone would flatter us.
    statements = [
        "import opentelemetry.trace",
        "import otel_agent_obs",
        "from otel_agent_obs import agent, tool, model, check",
    ]
    with tempfile.TemporaryDirectory() as cache:
        runs = [[milliseconds(statement, cache) for statement in statements] for _ in range(12)][1:]
    medians = map(statistics.median, zip(*runs, strict=True))
    rows = [[f"`{code}`", figure(ms)] for code, ms in zip(statements, medians, strict=True)]
    table("Import", ["", "CPU, ms"], rows)


def memory():
    runs = {
        "Every span ends": run_script(sys.executable, "memory.py", "0"),
        "One in ten never ends": run_script(sys.executable, "memory.py", "10"),
    }
    marks = next(iter(runs.values()))
    rows = [[label, *map(figure, peaks.values())] for label, peaks in runs.items()]
    table("Memory", ["After spans", *(f"{int(mark):,}" for mark in marks)], rows)


def script(name, needs=()):
    print(flush=True)
    if missing := [module for module in needs if not find_spec(module)]:
        print(f"Skipped {name}: it needs `pip install {' '.join(missing)}`.")
    else:
        subprocess.run([sys.executable, HERE / f"{name}.py"], check=True)


PARTS = {
    # First, because a child's peak memory starts at its parent's, and the receivers grow this one.
    "memory": memory,
    "ours": partial(calls, with_peers=False),
    "peers": partial(calls, with_peers=True),
    "features": partial(both_views, "Checks, streams and sampling", "features", "unsampled"),
    "scale": partial(both_views, "Large and deep traces", "scale"),
    "throughput": throughput,
    "import": imports,
    "soak": partial(script, "soak"),
    "reading": partial(script, "reading"),
    "gate": partial(script, "gate"),
    "recheck": partial(script, "recheck"),
    "replies": partial(script, "replies"),
    "states": partial(script, "states"),
    "pages": partial(script, "pages", needs=("playwright", "tokenizers")),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parts = parser.parse_args().parts or [part for part in PARTS if part != "ours"]
    if unknown := [part for part in parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}: choose from {', '.join(PARTS)}")
    print(
        f"Python {platform.python_version()}, OpenTelemetry SDK {version('opentelemetry-sdk')}, "
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores."
    )
    for part in sorted(parts, key=list(PARTS).index):
        began = time.monotonic()
        PARTS[part]()
        print(f"({part} took {time.monotonic() - began:.0f} s)", file=sys.stderr)


if __name__ == "__main__":
    main()
