"""The tutorial says what its program and the commands really print."""

import re
import subprocess
import sys

from tests.support.command import environment, run
from tests.test_docs import ROOT, program_of, text_of

PAGE = ROOT / "docs" / "tutorial.md"


def printed_by(program, folder):
    command = [sys.executable, "-c", program]
    return subprocess.check_output(command, cwd=folder, env=environment(), text=True)


def without_times(text):
    return re.sub(r" +[\d.]+ m?s\b", "", text)


def test_the_tutorial_fails_the_build_until_its_bug_is_fixed(tmp_path):
    program, trace = program_of(PAGE), tmp_path / "trace.jsonl"
    assert printed_by(program, tmp_path) == "claim_not_observed\n"
    [tree] = re.findall(r"```text\n(.*?)```", text_of(PAGE), re.S)
    assert without_times(tree) in without_times(run("show", trace).out)
    failed = run("check", trace)
    assert (failed.code, re.findall(r"✗ not_observed (\w+)", failed.out)) == (
        1,
        ["account", "account", "claim"],
    )

    assert printed_by('["plan"]'.join(program.rsplit('["note"]', 1)), tmp_path) == ""
    assert run("check", trace).code == 0
