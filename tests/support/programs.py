"""Finds the programs that tests run, or skips the test and says how to get them."""

import os
import shutil
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "otel-agent-obs"


def require(name):
    """The path of a program that `.ci/install-tools` has cached, or else that is on PATH."""
    path = shutil.which(name, path=CACHE / "bin") or shutil.which(name)
    if path is None:
        pytest.skip(f"{name} is missing: put it on PATH, or run `.ci/install-tools {name}`")
    return path


def npm_file(name):
    """A file of one of the CSS libraries that `.ci/install-tools` has cached."""
    path = CACHE / "stylesheets" / "node_modules" / name
    if not path.exists():
        pytest.skip(f"{name} is missing: run `.ci/install-tools stylesheets`")
    return path
