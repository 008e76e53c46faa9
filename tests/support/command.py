"""Runs the `otel-agent-obs` command, in this process or in one of its own."""

import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from importlib.metadata import distribution
from io import StringIO

from tests.support.trace_files import otlp

COMMAND = [sys.executable, "-m", "otel_agent_obs"]
main = distribution("otel-agent-obs").entry_points["otel-agent-obs"].load()


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str


def run(*arguments):
    with redirect_stdout(StringIO()) as out, redirect_stderr(StringIO()) as err:
        code = main([str(argument) for argument in arguments])
    return Result(code, out.getvalue(), err.getvalue())


def run_on(folder, content, *arguments):
    """Run on a file that holds `content`: bytes, text, a JSON object or a list of spans."""
    if isinstance(content, list):
        content = otlp(content)
    if isinstance(content, dict):
        content = json.dumps(content)
    path = folder / "trace.json"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return run(*arguments, path)


def stats_of(folder, content):
    return json.loads(run_on(folder, content, "stats", "--json").out)


def environment(**variables):
    ignored = ("OTEL_", "NO_COLOR", "FORCE_COLOR", "TTY_")
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(ignored)}
    return inherited | {"PYTHONIOENCODING": "utf-8"} | variables


def spawn(*arguments, stdin="", **variables):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input=stdin,
        env=environment(**variables),
        capture_output=True,
        encoding="utf-8",
    )
    return Result(done.returncode, done.stdout, done.stderr)
