"""Runs `learn` and `verify` on a sandbox and checks that a test defines."""

import json
import sys
import types

import pytest

from tests.support import command, internals
from tests.support.sandboxes import Shop, sandbox_of, saved


class Workbench:
    def __init__(self, folder):
        self.folder = folder
        self.module = types.ModuleType("under_test")
        self.use(Shop)

    def use(self, tools):
        """A class whose methods are the tools, or else a sandbox."""
        self.module.sandbox = sandbox_of(tools) if isinstance(tools, type) else tools

    def run(self, *arguments, examples=()):
        files = [saved(self.folder / "examples.jsonl", *examples)] if examples else []
        return command.run(*arguments, *files, "--sandbox", "under_test:sandbox")

    def learn(self, *examples, options=()):
        """The printed module, whose checks `verify` then uses."""
        result = self.run("learn", *options, examples=examples)
        assert result.code == 0, result.err
        exec(result.out, vars(self.module))
        return result.out

    def verify(self, *examples, checks=None):
        """Each tool's figures. The exit code must agree with them."""
        self.module.checks = checks or self.module.checks
        result = self.run("verify", "--json", "under_test:checks", examples=examples)
        tools = json.loads(result.out)["tools"]
        assert result.code == any(tool["problems"] for tool in tools.values()), result.err
        return tools


@pytest.fixture
def workbench(tmp_path, monkeypatch):
    bench = Workbench(tmp_path)
    monkeypatch.setitem(sys.modules, "under_test", bench.module)
    monkeypatch.setattr(sys, "path", list(sys.path))
    internals.override(monkeypatch, trial_pause=0)  # These clocks count nanoseconds.
    return bench
