"""`show`, and how the command behaves on a terminal and in a pipe."""

import os
import pty
import re
import subprocess
from contextlib import suppress
from importlib.metadata import version

import pytest

from tests.support.command import COMMAND, environment, run_on, spawn
from tests.support.trace_files import TOOL, checked_call, lines, refund_run, span


def on_a_terminal(*arguments, **variables):
    ours, theirs = pty.openpty()
    env = environment(TERM="xterm", **variables)
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen([*COMMAND, *arguments], env=env, **streams):
        os.close(theirs)
        seen = b""
        with suppress(OSError):  # Linux reports the end of a terminal's output as an error.
            while chunk := os.read(ours, 65536):
                seen += chunk
    os.close(ours)
    return seen.decode().replace("\r\n", "\n")


def test_colour_adds_nothing_that_the_words_do_not_say(tmp_path):
    plain = run_on(tmp_path, refund_run(), "show").out
    coloured = on_a_terminal("show", tmp_path / "trace.json")
    assert "\x1b[32m✓ observed" in coloured
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured).endswith(plain)
    assert on_a_terminal("show", tmp_path / "trace.json", NO_COLOR="1").endswith(plain)


def test_progress_is_shown_on_a_terminal_only(tmp_path):
    assert run_on(tmp_path, lines(span(n) for n in range(1, 4001)), "stats").err == ""
    assert "Reading: 4,000 spans" in on_a_terminal("stats", tmp_path / "trace.json")


def test_with_no_input_on_a_terminal_it_does_not_wait():
    assert "no input" in on_a_terminal("show")


@pytest.mark.parametrize("command", ["show", "check", "stats"])
def test_control_characters_and_markup_stay_text(tmp_path, command):
    text = "[red]退款\x1b[2J\r\n\x9b\u202e\ud800"
    out = run_on(tmp_path, checked_call(1, None, "blocked", tool=text, check=text), command).out
    assert out.count(r"[red]退款\x1b[2J\r\n\x9b\u202e\ud800") == (2 if command == "show" else 3)


def test_wide_and_missing_names_keep_the_columns_straight(tmp_path):
    out = run_on(tmp_path, [span(1, name="退款"), span(2, name="")], "show").out
    assert out.splitlines()[1:] == ["退款        5.0 ms", "(unnamed)   5.0 ms"]


def test_a_gates_decisions_are_shown(tmp_path):
    denied = {
        "agent_obs.outcome": "denied",
        "agent_obs.gate.decided_by": "spending_cap",
        "agent_obs.gate.reason": "over 100",
    }
    paused = {"agent_obs.outcome": "paused", "agent_obs.attempt": 2}
    spans = [span(1, None, None, TOOL | denied), span(2, None, None, TOOL | paused)]
    out = run_on(tmp_path, spans, "show").out
    assert "denied by spending_cap  (over 100)" in out
    assert "paused  attempt 2" in out


def test_an_old_success_is_told_from_a_dropped_write(tmp_path):
    spans = checked_call(1, None, "needs_evidence")
    spans[1]["attributes"] |= {"agent_obs.already_met": True, "agent_obs.snapshot.state": "done"}
    assert "(read: done)  (already so before the call)" in run_on(tmp_path, spans, "show").out


def test_output_that_cannot_hold_the_glyphs_still_has_the_words():
    result = spawn("show", stdin=lines(refund_run()), PYTHONIOENCODING="ascii")
    assert (result.code, result.err) == (0, "")
    assert "needs_evidence order_status" in result.out


def test_a_reader_that_leaves_early_causes_no_traceback(tmp_path):
    (tmp_path / "many").write_text(lines(span(n, name="x" * 200) for n in range(1, 2000)))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "show", tmp_path / "many"], **pipes) as process:
        assert process.stdout.readline().startswith(b"trace ")
        process.stdout.close()
        assert process.stderr.read() == b""


def test_version():
    assert spawn("--version").out == f"otel-agent-obs {version('otel-agent-obs')}\n"
