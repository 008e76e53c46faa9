"""A sandbox that fails gets a clear error, and nothing is touched or left behind."""

import asyncio
import contextlib
import importlib
import os
import signal
import subprocess
import sys
import time

import pytest

from tests.support import command
from tests.support.sandboxes import Shop, call, saved, tools_of

CANCEL = call("cancel_order", order_id="A1", reason="late")

# A stdio MCP server with no dependencies, so that it starts at once.
SERVER = """
import json, os, pathlib, sys, time

def answer(method, params):
    if method == "initialize":
        return params | {"serverInfo": {"name": "notes", "version": "1"}, "capabilities": {}}
    if method == "tools/list":
        needs = {"read_note": ["path"], "write_note": ["path", "text"]}
        schemas = {n: {"type": "object", "required": names} for n, names in needs.items()}
        return {"tools": [{"name": n, "inputSchema": schema} for n, schema in schemas.items()]}
    path, text = pathlib.Path(params["arguments"]["path"]), params["arguments"].get("text")
    if text == "crash":
        sys.exit("out of ink")
    if text == "hang":
        pathlib.Path(sys.argv[2]).write_text(str(os.getpid()))
        time.sleep(600)
    if text is not None:
        path.write_text(text)
    return {"content": [{"type": "text", "text": path.read_text() if path.exists() else ""}]}

for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        result = answer(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


@pytest.mark.parametrize(
    ("stage", "fail", "message"),
    [
        ("open", lambda: 1 / 0, "did not open for 'run 1': ZeroDivisionError: division by zero"),
        ("open", lambda: time.sleep(60), "did not open for 'run 1' within 0.5 s"),
        ("call", lambda: time.sleep(60), "did not answer a call of get_order within 0.5 s"),
        ("call", sys.exit, "the sandbox exited in a call of get_order"),
        ("call", lambda: 1 / 0, "it failed: ZeroDivisionError: division by zero"),
        ("close", lambda: 1 / 0, "did not close: ZeroDivisionError"),
    ],
)
def test_a_sandbox_that_raises_or_hangs_gets_a_clear_error(workbench, stage, fail, message):
    still_open = []

    @contextlib.contextmanager
    def sandbox(example):
        _ = stage == "open" and fail()
        still_open.append(example)
        yield tools_of(Shop), lambda name, arguments: fail()
        still_open.pop()
        _ = stage == "close" and fail()

    workbench.use(sandbox)
    result = workbench.run("learn", "--timeout", "0.5", examples=[CANCEL])
    assert (result.code, result.out, still_open) == (2, "", [])
    assert message in result.err


def test_a_sandbox_may_print_and_may_be_async(workbench):
    @contextlib.contextmanager
    def sandbox(example):
        print("Resetting")
        shop = Shop()

        async def run(name, arguments):
            await asyncio.sleep(0)
            return getattr(shop, name)(**arguments)

        yield tools_of(Shop), run

    workbench.use(sandbox)
    source = workbench.learn(CANCEL)
    assert "Resetting" not in source
    assert 'obs.has("reason")' in source


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "name one sandbox"),
        (["--", "server"], "writes could not be undone"),
        (["--fixture", ".", "--", "server", "."], "Put {fixture} in its command"),
        (["--reset", "true", "--", "server", "{fixture}"], "Name the folder with --fixture"),
        (["--fixture", "nowhere", "--", "server", "{fixture}"], "there is no such folder"),
        (["--sandbox", "json:nothing"], "json has no function named 'nothing'"),
        (["--sandbox", "json:dumps"], "the sandbox did not open"),
        (["--reset", "echo No database; exit 3", "--", "x"], "code 3. It printed: No database"),
        (["--reset", "true", "--", "no-such-server"], "no-such-server did not start"),
    ],
)
def test_a_sandbox_that_cannot_work_is_refused(tmp_path, options, message):
    result = command.run("learn", saved(tmp_path / "examples.jsonl", CANCEL), *options)
    assert (result.code, result.out) == (2, "")
    assert message in result.err


@pytest.fixture
def notes(tmp_path, monkeypatch):
    """A fixture whose file is a link to another of its files."""
    for folder in "notes", "temporary":
        (tmp_path / folder).mkdir()
    (tmp_path / "notes" / "real.txt").write_text("original")
    (tmp_path / "notes" / "link.txt").symlink_to(tmp_path / "notes" / "real.txt")
    (tmp_path / "server.py").write_text(SERVER)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))
    yield tmp_path / "notes"
    assert {path.name: path.read_text() for path in (tmp_path / "notes").iterdir()} == {
        "real.txt": "original",
        "link.txt": "original",
    }
    assert not list((tmp_path / "temporary").iterdir())


def learning(notes, *calls):
    examples = saved(notes.parent / "examples.jsonl", *calls)
    server = [sys.executable, "-S", "server.py", "{fixture}", "pid"]
    return ["learn", str(examples), "--fixture", "notes", "--", *server]


def test_no_path_leads_to_the_original_fixture(notes):
    paths = str(notes / "link.txt"), "notes/real.txt"
    result = command.run(*learning(notes, *(call("write_note", path=p, text="new") for p in paths)))
    assert "From 2 examples. verify: 2 observed" in result.out, result.err


def test_a_server_that_dies_is_reported_with_its_last_words(notes):
    result = command.run(*learning(notes, call("write_note", path="notes/a", text="crash")))
    assert result.code == 2
    assert "exited in a call of write_note. It printed: out of ink" in result.err


def assert_has_ended(pid):
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid.read_text()), 0)


def test_a_server_that_hangs_is_ended_in_time(notes):
    importlib.import_module("mcp")  # or else the first start would spend its time on that
    _, *arguments = learning(notes, call("write_note", path="notes/a", text="hang"))
    result = command.run("learn", "--timeout", "4", *arguments)
    assert result.code == 2
    assert "did not answer a call of write_note within 4 s" in result.err
    assert_has_ended(notes.parent / "pid")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_server_and_no_copy(notes, stop):
    arguments = learning(notes, call("write_note", path="notes/a", text="hang"))
    variables = command.environment(TMPDIR=str(notes.parent / "temporary"))
    pid = notes.parent / "pid"
    with subprocess.Popen(
        [*command.COMMAND, *arguments],
        env=variables,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        while not (pid.exists() and pid.read_text()) and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(stop)
        _, said = process.communicate(timeout=60)
    assert (process.returncode, "Traceback" in said) == (130, False), said
    assert_has_ended(pid)
