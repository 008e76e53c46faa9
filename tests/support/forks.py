"""Runs Python programs as forks of one process that has done their imports already.

Each is a real process, which can be killed, and which runs its exit handlers.
"""

import atexit
import functools
import gc
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib import import_module
from pathlib import Path

_OURS = ("_cli", "_checks.check", "_configure.configure", "_gate.gate", "_store.postgres")
_LIMIT = 120


def run(*command, env=None, imports=()):
    """`command` is a script or a module, and its arguments. `imports` are slow ones of its own."""
    return run_together([command], env, imports)[0]


def run_together(commands, env=None, imports=()):
    with tempfile.TemporaryDirectory() as folder:
        jobs = {f"{folder}/{n}": list(map(str, command)) for n, command in enumerate(commands)}
        server = _server(imports)
        print(json.dumps([jobs, dict(env or os.environ)]), file=server.stdin, flush=True)
        codes = json.loads(server.stdout.readline())
        return [
            subprocess.CompletedProcess(command, code, _text(f"{to}.1"), _text(f"{to}.2"))
            for (to, command), code in zip(jobs.items(), codes, strict=True)
        ]


def _text(path):
    return Path(path).read_text(encoding="utf-8")


@functools.cache
def _server(imports):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-P", "-X", "utf8", __file__, *imports]
    server = subprocess.Popen(command, text=True, **pipes)
    atexit.register(server.communicate)
    return server


def _serve():
    for name in _OURS:
        with suppress(ImportError):  # psycopg is an extra.
            import_module(f"otel_agent_obs.{name}")
    for name in sys.argv[1:]:
        import_module(name)
    gc.freeze()  # Or each fork would copy every page to collect its garbage.
    while line := sys.stdin.readline():
        jobs, env = json.loads(line)
        children = [os.fork() or _become(command, to, env) for to, command in jobs.items()]
        codes = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
        print(json.dumps(codes), flush=True)


def _become(command, to, env):
    signal.alarm(_LIMIT)
    for stream in (1, 2):
        os.dup2(os.open(f"{to}.{stream}", os.O_WRONLY | os.O_CREAT), stream)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = command
    if command[0].endswith(".py"):
        sys.path.insert(0, os.path.dirname(command[0]))
        runpy.run_path(command[0], run_name="__main__")
    else:
        runpy.run_module(command[0], run_name="__main__")
    sys.exit()


if __name__ == "__main__":
    _serve()
